package incident

import (
	"math"
	"net/netip"
	"slices"

	"weir/capture"
	"weir/capture/packet"
	"weir/features/window"
	"weir/infer/alert"
)

// A watch follows an incident's traffic step by step.
type watch struct {
	lead   window.Counter // the attack's commonest kind of packet
	kinds  [kinds]bool    // all of its kinds
	pace   float64        // its packets a step, when it was last flagged
	since  int64          // the first step of the present pulse
	moving [second]struct {
		step int64
		volume
	}
}

// begin returns a new incident, with its traffic from the onset on.
func (l *locator) begin(target netip.Prefix, now int64) *incident {
	row := l.windows.Row(target)
	in := &incident{target: target, opened: now, last: now - second, held: row.Long[window.Connections10]}
	var body anatomy
	in.usual, body = appraise(row)
	in.aim(&body, int64(row.SecondSteps))
	step := excessOf(&row.Now, in.usual, 1/float64(second), 0)
	in.pace = max(in.pace, min(total(step[:kinds]), body.total())) // it may have filled just this step
	in.first = l.onset(in, now)
	if in.usual != nil {
		var before reservoir
		l.windows.Samples(target, 0, func(h *packet.Header, weight float64) {
			if h.Time < in.first*int64(capture.Step) {
				before.offer(h, weight, l.samples)
			}
		})
		before.trim(l.samples)
		in.before = before.samples
	}
	l.count(in, in.first, now)
	return in
}

// appraise returns a row's usual traffic, or nil if that is unknown, and the attack in its last second.
func appraise(row *window.Row) (*rates, anatomy) {
	steps, held := int64(row.SecondSteps), row.Long[window.Connections10]
	bare := dissect(&row.Second, nil, steps, held)
	if row.Watched == 0 && int64(row.LongSteps) < steps+second/2 {
		return nil, bare
	}
	usual := new(rates)
	for c := range usual {
		usual[c] = float32(row.Usual(window.Counter(c)))
	}
	// If nothing is left over, or less than is wrong with the usual traffic itself, the attack was there all along.
	body := dissect(&row.Second, usual, steps, held)
	// So it was if it holds connections, and the usual traffic is mostly their opening.
	opening := body.slow && 2*usual[window.Hoarded] > usual[window.Connections10]
	if (row.Watched == 0 || row.Baseline.Doubted) && (body.faint || opening || bare.unnatural()-body.unnatural() > max(body.total(), window.FloorPackets)) {
		return nil, bare
	}
	return usual, body
}

func (in *incident) aim(body *anatomy, steps int64) {
	in.lead, in.pace = body.lead(), body.total()/float64(steps)
	for k := range in.kinds {
		in.kinds[k] = in.kinds[k] || body.of(window.Counter(k)) > 0
	}
}

// surplus is the packets of the attack's kinds above the usual, in so many steps.
func (in *incident) surplus(sums *window.Sums, steps int64) (packets float64) {
	for k, ours := range in.kinds {
		if ours {
			if packets += float64(sums[k]); in.usual != nil {
				packets -= float64(in.usual[k]) * float64(steps) / float64(second)
			}
		}
	}
	return packets
}

// chance is by how many packets the usual traffic of the attack's kinds may exceed itself in a step.
func (in *incident) chance() float64 {
	usual := -in.surplus(&window.Sums{}, 1)
	return min(usual/4+3*math.Sqrt(usual), in.pace/4)
}

// onset returns the step in which the present pulse began, as far as the last second shows.
func (l *locator) onset(in *incident, now int64) int64 {
	onset, most := now, math.Inf(-1)
	for from := now; from > max(now-second, in.last); from-- {
		sums, steps := l.windows.Traffic(in.target, from), now-from+1
		if surplus := in.surplus(&sums, steps) - in.chance()*float64(steps); surplus > most {
			onset, most = from, surplus
		}
	}
	return onset
}

// follow counts a step of an incident unless the attack has paused. It goes on
// between rows, and while the model wavers, as long as its packets do.
func (l *locator) follow(in *incident, now int64) {
	gap, flagged := now-in.last, in.flagged == now
	if gap == 0 || gap > second && !flagged {
		return
	}
	if flagged {
		sums := l.windows.Traffic(in.target, 0)
		if body := dissect(&sums, in.usual, second, in.held); !body.faint || gap > second {
			in.aim(&body, second)
		}
	}
	if gap > second {
		in.since = l.onset(in, now)
		l.count(in, in.since, now)
		return
	}
	sums, least := l.windows.Traffic(in.target, now), in.pace/4
	if now-in.flagged <= second {
		least = in.chance()
	}
	if in.surplus(&sums, 1) > least {
		l.count(in, in.last+1, now)
	}
}

// count adds the steps from one up to now.
func (l *locator) count(in *incident, from, now int64) {
	var later volume
	for step := now; step >= from; step-- {
		sums := l.windows.Traffic(in.target, step)
		if step == from {
			in.recent.add(&sums)
		}
		all := volumeOf(&sums)
		slot := &in.moving[(step%second+second)%second]
		slot.step, slot.volume, later = step, volume{all.packets - later.packets, all.bytes - later.bytes}, all
	}
	var moving volume
	for _, slot := range in.moving {
		if slot.step > now-second {
			moving.add(slot.volume)
		}
	}
	in.peak.raise(moving)
	in.since = max(in.since, in.first)
	in.rate, in.last = moving.over(min(second, now-in.since+1)), now
	in.recent.steps += now - from + 1
	if l.verdict == alert.DDoS || in.flagged == now || in.opened == now { // a crowd needs no fingerprint
		l.windows.Samples(in.target, from, func(h *packet.Header, weight float64) { in.recent.offer(h, weight, l.samples) })
	}
}

// forget takes the steps from one on out of an incident whose heir has counted them.
func (l *locator) forget(in *incident, from, now int64) {
	from = max(from, in.since)
	if from > in.last {
		return
	}
	counted, later := evidence{sums: l.windows.Traffic(in.target, from)}, l.windows.Traffic(in.target, in.last+1)
	counted.subtract(&later)
	in.earlier.merge(&in.recent, l.samples)
	in.earlier.subtract(&counted.sums)
	in.earlier.steps = max(in.earlier.steps+in.recent.steps-(min(now, in.last)-from+1), 0)
	in.earlier.samples = slices.DeleteFunc(in.earlier.samples, func(s sample) bool { return s.Time >= from*int64(capture.Step) })
	in.recent = evidence{}
}
