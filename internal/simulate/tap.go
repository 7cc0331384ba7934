package simulate

import "cmp"

// Taps lists what a capture point can see: both directions, what enters or
// leaves the network, or what one side of each conversation sends.
var Taps = []string{"both", "inbound", "outbound", "clients", "servers"}

// A tap is the capture point, with its faults.
type tap struct {
	sees       string
	asymmetric float64 // share of conversations with one direction routed elsewhere
	loss       float64
	duplicates float64
	offload    bool // it sits on a host, and sees segments before they are cut
	dataOnly   bool // a filter keeps only packets with payload
}

// randomTap draws a tap's faults and, if sees is empty, what it sees.
func (w *world) randomTap(sees string) tap {
	t := tap{sees: cmp.Or(sees, pick(w.dice, "both", "both", "both", "both", "both", "inbound", "inbound", "inbound", "outbound", "clients", "servers"))}
	if sees == "" && w.chance(0.1) {
		t.asymmetric = w.between(0.1, 0.7)
	}
	if w.chance(0.2) {
		t.loss = w.scale(0.001, 0.1)
	}
	if w.chance(0.12) {
		t.duplicates = pick(w.dice, 1, 1, w.Float64())
	}
	t.offload = w.chance(0.2)
	return t
}

// blind reports whether the tap misses attacks, and sees only their victims' answers.
func (t *tap) blind() bool { return t.sees == "outbound" || t.sees == "servers" }

// hidden says which sides of a conversation the tap misses.
func (w *world) hidden(from, to *host) (hidden [2]bool) {
	entering := to.local || !from.local
	switch w.tap.sees {
	case "inbound":
		hidden[client], hidden[server] = !entering, entering
	case "outbound":
		hidden[client], hidden[server] = entering, !entering
	case "clients":
		hidden[server] = true
	case "servers":
		hidden[client] = true
	default:
		if w.tap.asymmetric > 0 && from.quits == 0 {
			route := from.addr.Hash(to.addr.Lo)
			hidden[route&1] = float64(route>>48) < w.tap.asymmetric*(1<<16)
		}
	}
	return hidden
}

// record puts a packet that passes the tap at t into the capture.
func (w *world) record(t float64, d *datagram) {
	if w.tap.loss > 0 && w.chance(w.tap.loss) || w.tap.dataOnly && d.payload == 0 {
		return
	}
	w.add(t, d)
	if w.tap.duplicates > 0 && w.chance(w.tap.duplicates) {
		w.add(t+1e-6, d)
	}
}
