package match

import (
	"weir/capture/packet"
)

// A Query selects packets by their time and headers. The zero value selects all.
type Query struct {
	// From and To are Unix nanoseconds. To is left out, and 0 stands for no end.
	From, To int64
	// A packet's outermost or innermost header must meet one of Any, and have
	// one of the Community IDs. An empty list is always met.
	Any []Match
	IDs []string
	// Fragments adds the later fragments of a datagram whose first one is selected.
	Fragments bool
}

// Overlaps reports whether any time from first to last, both included, is asked for.
func (q *Query) Overlaps(first, last int64) bool {
	return last >= q.From && (q.To == 0 || first < q.To)
}

// Header reports whether h meets one of Any. A header that lacks its ports meets no condition on them.
func (q *Query) Header(h *packet.Header) bool {
	portless := h.Traits&packet.NoTransport != 0 && h.SrcPort|h.DstPort == 0
	for i := range q.Any {
		if m := &q.Any[i]; m.Header(h) && (!portless || len(m.SrcPorts)+len(m.DstPorts) == 0) {
			return true
		}
	}
	return len(q.Any) == 0
}
