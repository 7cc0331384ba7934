package incident

import (
	"net/netip"
	"slices"

	"weir/features/window"
	"weir/infer/alert"
)

// MaxOpen is the most incidents of one verdict that are open at once.
const MaxOpen = 20_000

// A book holds the open incidents of one verdict. Their targets do not overlap.
type book struct {
	*teller
	verdict alert.Verdict
	hold    int64
	open    []*incident // by address
	// samples changes with the number of incidents, between steps only, so that
	// the samples that are kept do not depend on the order of work.
	samples int
}

func newBook(t *teller, verdict alert.Verdict, hold int64) *book {
	return &book{teller: t, verdict: verdict, hold: hold, samples: maxSamples}
}

// Each incident keeps maxSamples headers, or fewer so that all keep about allSamples.
const maxSamples, minSamples, allSamples = 2048, 16, 1 << 16

func (b *book) ration() { b.samples = min(max(allSamples/(len(b.open)+1), minSamples), maxSamples) }

// span returns where in the book the incidents are that overlap a prefix.
func (b *book) span(p netip.Prefix) (from, to int) {
	from, _ = slices.BinarySearchFunc(b.open, p.Addr(), func(in *incident, a netip.Addr) int { return in.Target.Addr().Compare(a) })
	if from > 0 && b.open[from-1].Target.Overlaps(p) {
		from--
	}
	for to = from; to < len(b.open) && b.open[to].Target.Overlaps(p); {
		to++
	}
	return from, to
}

// overlapping is valid until the book changes.
func (b *book) overlapping(p netip.Prefix) []*incident {
	from, to := b.span(p)
	return b.open[from:to]
}

// covering returns the incident whose target holds all of p, or nil.
func (b *book) covering(p netip.Prefix) *incident {
	if near := b.overlapping(p); len(near) == 1 && near[0].Target.Bits() <= p.Bits() {
		return near[0]
	}
	return nil
}

// insert puts an incident in place of all that it overlaps. It reports false if the book is full.
func (b *book) insert(in *incident) bool {
	from, to := b.span(in.Target)
	if from == to && len(b.open) >= MaxOpen {
		b.totals.Untracked++
		return false
	}
	b.open = slices.Replace(b.open, from, to, in)
	return true
}

// absorb makes a new, wider incident the heir of some that it replaced. It goes on
// under the name of the oldest that has started, and the others end. Trim takes out
// of a part what the heir has counted itself.
func (b *book) absorb(in *incident, parts []*incident, now int64, trim func(part *incident)) {
	var heir *incident
	for _, p := range parts {
		if p.ID != "" && (heir == nil || p.Opened < heir.Opened) {
			heir = p
		}
	}
	if heir != nil {
		in.ID, in.Sent, in.Told, in.Settled = heir.ID, heir.Sent, heir.Told, true
	}
	for _, p := range parts {
		if p != heir {
			b.end(p, now, alert.Merged, in.ID)
		}
		trim(p)
		in.Earlier.merge(&p.Earlier, b.samples)
		in.Earlier.merge(&p.Recent, b.samples)
		in.Earlier.Steps = max(in.Earlier.Steps, p.Earlier.Steps+p.Recent.Steps)
		in.Opened, in.First = min(in.Opened, p.Opened), min(in.First, p.First)
		in.Peak.raise(p.Peak)
		in.flag(p.Top, max(in.Flagged, p.Flagged))
	}
}

// expire ends the incidents that have been quiet for too long before a step.
func (b *book) expire(now int64) {
	b.open = slices.DeleteFunc(b.open, func(in *incident) bool {
		quiet := now-in.Flagged > b.hold
		if quiet {
			b.end(in, in.Flagged+b.hold, alert.Quiet, "")
		}
		return quiet
	})
}

func (b *book) endAll(now int64) {
	for _, in := range b.open {
		b.end(in, now, alert.InputEnds, "")
	}
	b.open = nil
}

// carpetParts incidents in one network, of the same kind of packet, are one attack on a prefix.
const carpetParts = 4

// carpet returns the prefix that holds the incidents near one and like it, if
// there are enough of them. Within a host's network, one on a prefix is enough.
func (b *book) carpet(in *incident, now int64) (netip.Prefix, bool) {
	network, ok := window.Wider(in.Target)
	if !ok {
		return network, false
	}
	whole, parts := in.Target, 0
	for _, other := range b.overlapping(network) {
		if its, _ := window.Wider(other.Target); its != network || other.Lead != in.Lead || now-other.Flagged > b.hold/3 {
			continue
		}
		whole, parts = cover(whole, other.Target.Addr()), parts+1
		if _, narrow := window.Wider(network); narrow && !other.Target.IsSingleIP() {
			parts += carpetParts
		}
	}
	return window.Answerable(whole), parts >= carpetParts
}

// cover widens a prefix until it holds an address of its family.
func cover(p netip.Prefix, a netip.Addr) netip.Prefix {
	for !p.Contains(a) {
		p = netip.PrefixFrom(p.Addr(), p.Bits()-1).Masked()
	}
	return p
}
