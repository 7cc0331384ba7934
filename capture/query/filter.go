package query

import (
	"net/netip"
	"slices"

	"weir/capture"
	"weir/capture/match"
	"weir/capture/packet"
)

// A hit is a packet that is selected, or a fragment that may be.
type hit struct {
	capture.Record
	selected bool
	// Only a fragment has these: the datagrams that it begins, and the one that it continues.
	begins, continues []datagram
}

// A filter tests packets.
type filter struct {
	*match.Query
	hosts   *hosts
	headers []packet.Header
	found   []hit

	verdicts []verdict // of recent flows, since a Community ID takes ten times as long as all else
	text     []byte
}

type verdict struct {
	packet.Tuple
	known, wanted bool
}

func newFilter(q *match.Query) filter { return filter{Query: q, hosts: hostsOf(q)} }

// fresh returns the same filter without its buffers.
func (f *filter) fresh() filter { return filter{Query: f.Query, hosts: f.hosts} }

// hosts has a mark for the last bits of some addresses, one of which a selected packet must have.
type hosts [1 << 10]bool

// hostsOf returns nil unless each of q's matches names single addresses for one end.
func hostsOf(q *match.Query) *hosts {
	var h *hosts
	single := func(list []netip.Prefix) bool {
		return len(list) > 0 && !slices.ContainsFunc(list, func(p netip.Prefix) bool { return !p.IsSingleIP() })
	}
	for _, m := range q.Any {
		list := m.Src
		if !single(list) {
			list = m.Dst
		}
		if !single(list) {
			return nil
		} else if h == nil {
			h = &hosts{}
		}
		for _, p := range list {
			*h.mark(packet.AddrOf(p.Addr())) = true
		}
	}
	return h
}

func (h *hosts) mark(a packet.Addr) *bool { return &h[a.Lo%uint64(len(h))] }

// mayMeet rules most packets out in a tenth of the time that a match takes.
func (h *hosts) mayMeet(t *packet.Tuple) bool { return h == nil || *h.mark(t.Src) || *h.mark(t.Dst) }

// hits returns those among some records. They are valid until the next call.
func (f *filter) hits(records []capture.Record) []hit {
	f.found = f.found[:0]
	var plain packet.Tuple
	for i := range records {
		if !f.Overlaps(records[i].Time, records[i].Time) {
			continue
		}
		selected, traits := len(f.Any)+len(f.IDs) == 0, packet.Traits(0)
		if selected {
			f.found = append(f.found, hit{Record: records[i], selected: true})
			continue
		}
		if plain.Plain(&records[i]) && (!f.hosts.mayMeet(&plain) || !f.hasID(&plain)) {
			continue
		}
		f.headers, _ = packet.Decode(f.headers[:0], &records[i])
		for j := range f.headers {
			h := &f.headers[j]
			selected, traits = selected || f.Header(h) && f.hasID(&h.Tuple), traits|h.Traits
		}
		if selected || f.Fragments && traits&(packet.FirstFragment|packet.LaterFragment) != 0 {
			f.found = append(f.found, newHit(records[i], selected, f.headers))
		}
	}
	return f.found
}

func newHit(rec capture.Record, selected bool, headers []packet.Header) hit {
	h := hit{Record: rec, selected: selected}
	for i := range headers {
		switch d := (datagram{headers[i].Src, headers[i].Dst, headers[i].FragmentID}); {
		case headers[i].Traits&packet.FirstFragment != 0:
			h.begins = append(h.begins, d)
		case headers[i].Traits&packet.LaterFragment != 0:
			h.continues = append(h.continues, d)
		}
	}
	return h
}

func (f *filter) hasID(t *packet.Tuple) bool {
	const slots = 1 << 10
	if len(f.IDs) == 0 {
		return true
	} else if f.verdicts == nil {
		f.verdicts = make([]verdict, slots)
	}
	v := &f.verdicts[t.Src.Hash(t.Dst.Lo^uint64(t.SrcPort)<<48^uint64(t.DstPort)<<32)%slots]
	if !v.known || v.Tuple != *t {
		f.text = t.AppendCommunityID(f.text[:0])
		*v = verdict{*t, true, slices.ContainsFunc(f.IDs, func(id string) bool { return id == string(f.text) })}
	}
	return v.wanted
}
