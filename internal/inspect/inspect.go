// Package inspect tells what a stream of packets holds, and what is wrong with it.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"sync"
	"time"

	"weir/capture"
	"weir/capture/packet"
	"weir/capture/sieve"
	"weir/internal/pipeline"
)

// A Report is the result of an inspection. Bytes are IP bytes.
type Report struct {
	pipeline.Account
	Start   time.Time `json:"start,omitzero"`
	End     time.Time `json:"end,omitzero"`
	Seconds float64   `json:"seconds"`
	Bytes   int64     `json:"bytes"`
	Mean    Rate      `json:"mean"`
	Peak    Rate      `json:"peak"` // the most in one second of the clock

	Links     []Share `json:"links"`
	Versions  []Share `json:"ip_versions"`
	Protocols []Share `json:"protocols"` // of the outermost headers, as are the talkers
	Tunnels   []Share `json:"tunnels"`
	Senders   []Share `json:"top_senders"`
	Receivers []Share `json:"top_receivers"`
	// Approximate says that there were too many addresses to keep. The counts of
	// talkers are then lower bounds, and OneWay is an estimate.
	Approximate bool `json:"approximate"`

	Fragments  int64 `json:"fragments"`
	Duplicates int64 `json:"duplicates"`
	Sliced     int64 `json:"sliced"`
	SliceSize  int   `json:"slice_bytes"`    // the most that was kept of a sliced frame
	Headless   int64 `json:"sliced_headers"` // sliced within the transport header
	Offloaded  int64 `json:"offloaded"`      // larger than a jumbo frame
	OneWay     int64 `json:"one_way"`        // unicast packets between addresses that only one of sent
	GapCount   int   `json:"gap_count"`
	Gaps       []Gap `json:"longest_gaps"`

	Problems []Problem `json:"problems"`
}

// A Rate is traffic a second.
type Rate struct {
	Packets float64 `json:"packets_per_second"`
	Bits    float64 `json:"bits_per_second"`
}

// A Share is the traffic of one kind or address.
type Share struct {
	Name    string `json:"name"`
	Packets int64  `json:"packets"`
	Bytes   int64  `json:"bytes"`
}

// A Gap is a stretch without packets.
type Gap struct {
	Start   time.Time `json:"start"`
	Seconds float64   `json:"seconds"`
}

const (
	top        = 5
	jumboFrame = 9216

	// A silence is a gap if it is longGap, or a second in which the traffic
	// before it would have brought gapPackets.
	longGap    = time.Minute
	gapPackets = 1000
)

type count struct{ packets, bytes int64 }

func (c *count) add(o count) { c.packets, c.bytes = c.packets+o.packets, c.bytes+o.bytes }

type inspection struct {
	Report
	decoded [packet.Skips]int64
	headers []packet.Header
	talkers talkers

	links     map[capture.Link]*count
	versions  [2]count
	protocols [256]count
	tunnels   [256]count

	step, first, last, previous int64 // previous is -1 before a run's first packet
	second                      count
	recent                      [2]int64 // packets of the last two seconds that had any
}

// Run reads all of source, or until ctx is done.
func Run(ctx context.Context, source capture.Source) (*Report, error) {
	in := &inspection{links: map[capture.Link]*count{}, talkers: newTalkers(), first: -1, previous: -1}
	var copies sieve.Copies
	for {
		chunk, err := source.Next(ctx)
		if interrupted := err != nil && errors.Is(err, ctx.Err()); interrupted || errors.Is(err, io.EOF) {
			in.finish(pipeline.NewAccount(source.Report(), in.decoded, interrupted))
			return &in.Report, nil
		} else if err != nil {
			return nil, err
		}
		var other sync.WaitGroup
		other.Go(func() {
			duplicates := int64(0)
			for i := range chunk.Records {
				if copies.Seen(&chunk.Records[i]) {
					duplicates++
				}
			}
			in.Duplicates += duplicates
		})
		_ = capture.Runs(chunk.Records, chunk.Marks, in.add, in.mark) // neither fails
		other.Wait()
	}
}

func (in *inspection) mark(m capture.Mark) error {
	const stepsPerSecond = int64(time.Second / capture.Step)
	if m.Step/stepsPerSecond != in.step/stepsPerSecond {
		in.closeSecond()
	}
	if in.step = m.Step; m.Restart {
		in.previous = -1
	}
	return nil
}

func (in *inspection) closeSecond() {
	in.Peak = Rate{max(in.Peak.Packets, float64(in.second.packets)), max(in.Peak.Bits, float64(8*in.second.bytes))}
	in.recent, in.second = [2]int64{in.recent[1], in.second.packets}, count{}
}

func (in *inspection) add(records []capture.Record) error {
	var link *count
	for i := range records {
		rec := &records[i]
		if capture.Believed(rec.Time, in.step) {
			in.time(rec.Time)
		}
		if i == 0 || rec.Link != records[i-1].Link {
			if link = in.links[rec.Link]; link == nil {
				link = &count{}
				in.links[rec.Link] = link
			}
		}
		sliced := len(rec.Data) < int(rec.Wire)
		if sliced {
			in.Sliced, in.SliceSize = in.Sliced+1, max(in.SliceSize, len(rec.Data))
		}
		var skip packet.Skip
		in.headers, skip = packet.Decode(in.headers[:0], rec)
		in.decoded[skip]++
		one := count{packets: 1}
		if skip == packet.Used {
			one.bytes = int64(in.headers[0].Length)
			in.header(&in.headers[0], one, sliced)
		}
		link.add(one)
		in.second.add(one)
	}
	return nil
}

func (in *inspection) header(h *packet.Header, one count, sliced bool) {
	in.Bytes += one.bytes
	in.versions[h.Traits&packet.V6].add(one)
	in.protocols[h.Protocol].add(one)
	in.tunnels[h.Tunnel].add(one)
	in.talkers.add(h.Src, h.Dst, one)
	if h.Traits&(packet.FirstFragment|packet.LaterFragment) != 0 {
		in.Fragments++
	} else if sliced && h.Traits&packet.NoTransport != 0 {
		in.Headless++
	}
	if h.Length > jumboFrame {
		in.Offloaded++
	}
}

func (in *inspection) time(t int64) {
	if silence := time.Duration(t - in.previous); silence >= time.Second && in.previous >= 0 &&
		(silence >= longGap || silence.Seconds()*float64(max(in.recent[0], in.recent[1])) >= gapPackets) {
		in.GapCount++
		in.Gaps = append(in.Gaps, Gap{time.Unix(0, in.previous).UTC(), silence.Seconds()})
		slices.SortStableFunc(in.Gaps, func(a, b Gap) int { return cmp.Compare(b.Seconds, a.Seconds) })
		in.Gaps = in.Gaps[:min(len(in.Gaps), top)]
	}
	if in.first < 0 || t < in.first {
		in.first = t
	}
	in.previous, in.last = max(in.previous, t), max(in.last, t)
}

var protocolNames = map[int]string{
	1: "ICMP", 2: "IGMP", 4: "IP in IP", 6: "TCP", 17: "UDP", 41: "IPv6 in IP", 46: "RSVP", 47: "GRE", 50: "ESP",
	58: "ICMPv6", 89: "OSPF", 103: "PIM", 112: "VRRP", 132: "SCTP",
}

func (in *inspection) finish(account pipeline.Account) {
	in.Account = account
	in.closeSecond()
	if in.first >= 0 {
		in.Start, in.End = time.Unix(0, in.first).UTC(), time.Unix(0, in.last).UTC()
		in.Seconds = in.End.Sub(in.Start).Seconds()
	}
	var frames int64
	for link, c := range in.links {
		in.Links, frames = append(in.Links, Share{link.String(), c.packets, c.bytes}), frames+c.packets
	}
	if in.Seconds > 0 {
		in.Mean = Rate{float64(frames) / in.Seconds, float64(8*in.Bytes) / in.Seconds}
	}
	in.Links = busiest(in.Links, len(in.Links))
	in.Versions = shares(in.versions[:], func(i int) string { return [...]string{"IPv4", "IPv6"}[i] })
	in.Protocols = shares(in.protocols[:], func(i int) string { return cmp.Or(protocolNames[i], "protocol "+strconv.Itoa(i)) })
	in.Tunnels = shares(in.tunnels[1:], func(i int) string { return packet.Tunnel(i + 1).String() })
	in.talkers.report(&in.Report)
	in.diagnose()
}

func shares(counts []count, name func(int) string) (list []Share) {
	for i, c := range counts {
		if c.packets > 0 {
			list = append(list, Share{name(i), c.packets, c.bytes})
		}
	}
	return busiest(list, len(list))
}

func busiest(list []Share, n int) []Share {
	slices.SortFunc(list, func(a, b Share) int { return cmp.Or(cmp.Compare(b.Packets, a.Packets), cmp.Compare(a.Name, b.Name)) })
	return append([]Share{}, list[:min(len(list), n)]...)
}
