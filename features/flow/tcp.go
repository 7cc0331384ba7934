package flow

import "weir/capture/packet"

const controlFlags = packet.SYN | packet.FIN | packet.RST

func (f *state) addTCP(h *packet.Header, side int, t int64) {
	s, counts := &f.Sides[side], &flagCounts[h.Flags]
	s.Flags[0] += counts[0]
	s.Flags[1] += counts[1]
	s.Flags[2] += counts[2]
	s.Flags[3] += counts[3]
	s.MaxWindow = max(s.MaxWindow, h.Window)
	if !s.HasWindow {
		s.HasWindow, s.FirstWindow = true, h.Window
	}
	f.Seen[side] |= h.Flags

	span := h.Payload
	if h.Flags&controlFlags != 0 || f.Stage == 2 {
		span += uint32(h.Flags&packet.FIN + h.Flags&packet.SYN/packet.SYN)
		if f.control(h, side, t); h.Flags&packet.RST != 0 {
			return
		}
	}
	if span == 0 {
		return
	}
	end := h.Seq + span
	if f.Numbered[side] && int32(h.Seq-f.Next[side]) < 0 && f.repeats(h, side) {
		f.Events[side].Retransmissions++
		f.Events[side].RetransmittedBytes += int64(h.Length)
	}
	if !f.Numbered[side] || int32(end-f.Next[side]) > 0 || h.Flags&packet.SYN != 0 && f.Stage < 3 {
		f.Next[side], f.Numbered[side] = end, true
	}
}

// repeats reports whether a segment below the highest number is a
// retransmission. A keep-alive is not, and neither is a SYN with a new number.
func (f *state) repeats(h *packet.Header, side int) bool {
	last := h.Seq+1 == f.Next[side]
	if h.Flags&packet.SYN != 0 {
		return f.Stage == 3 || f.Next[side]-h.Seq <= h.Payload+1
	}
	return !last || h.Payload != 1 || h.Flags&packet.FIN != 0
}

// control follows the handshake and the teardown.
func (f *state) control(h *packet.Header, side int, t int64) {
	switch flags := h.Flags & (packet.SYN | packet.ACK | packet.RST); {
	case flags == packet.SYN && side == fwd && f.Stage <= 1:
		f.Stage, f.SYN, f.ISN = 1, t, h.Seq
	case flags == packet.SYN|packet.ACK && side == bwd && f.Stage == 1:
		f.Stage, f.SYNACK = 2, t
	case flags == packet.ACK && side == fwd && f.Stage == 2:
		f.Stage, f.Shaken = 3, t
	}
	switch {
	case f.Closed != open:
	case h.Flags&packet.RST != 0:
		f.Closed = byRST
	case f.Seen[fwd]&f.Seen[bwd]&packet.FIN != 0:
		f.Closed = byFIN
	}
}

// reopenedBy reports whether h is the SYN of a new connection on the same ports.
// A SYN that is sent again keeps its number, even after a reset.
func (f *state) reopenedBy(h *packet.Header) bool {
	if h.Flags&(packet.SYN|packet.ACK) != packet.SYN {
		return false
	}
	if (f.Seen[fwd]|f.Seen[bwd])&packet.FIN != 0 && f.Seen[fwd]&packet.ACK != 0 {
		return true
	}
	return (f.Closed != open || f.Seen[fwd]&packet.ACK != 0) && (h.Seq != f.ISN || f.Stage == 0)
}
