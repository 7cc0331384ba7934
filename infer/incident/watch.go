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

// begin returns a new incident, with its traffic from the onset on.
func (l *locator) begin(target netip.Prefix, now int64) *incident {
	row := l.windows.Row(target)
	in := &incident{Target: target, Opened: now, Last: now - second, Held: row.Long[window.Connections10]}
	var body anatomy
	in.Usual, body = appraise(row)
	in.aim(&body, int64(row.SecondSteps))
	step := excessOf(&row.Now, in.Usual, 1/float64(second), 0)
	in.Pace = max(in.Pace, min(total(step[:kinds]), body.total())) // it may have filled just this step
	in.First = l.onset(in, now)
	if in.Usual != nil {
		var before reservoir
		l.windows.Samples(target, 0, func(h *packet.Header, weight float64) {
			if h.Time < in.First*int64(capture.Step) {
				before.offer(h, weight, l.samples)
			}
		})
		before.trim(l.samples)
		in.Before = before.Samples
	}
	l.count(in, in.First, now)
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
	in.Lead, in.Pace = body.lead(), body.total()/float64(steps)
	for k := range in.Kinds {
		in.Kinds[k] = in.Kinds[k] || body.of(window.Counter(k)) > 0
	}
}

// surplus is the packets of the attack's kinds above the usual, in so many steps.
func (in *incident) surplus(sums *window.Sums, steps int64) (packets float64) {
	for k, ours := range in.Kinds {
		if ours {
			if packets += float64(sums[k]); in.Usual != nil {
				packets -= float64(in.Usual[k]) * float64(steps) / float64(second)
			}
		}
	}
	return packets
}

// chance is by how many packets the usual traffic of the attack's kinds may exceed itself in a step.
func (in *incident) chance() float64 {
	usual := -in.surplus(&window.Sums{}, 1)
	return min(usual/4+3*math.Sqrt(usual), in.Pace/4)
}

// onset returns the step in which the present pulse began, as far as the last second shows.
func (l *locator) onset(in *incident, now int64) int64 {
	onset, most := now, math.Inf(-1)
	for from := now; from > max(now-second, in.Last); from-- {
		sums, steps := l.windows.Traffic(in.Target, from), now-from+1
		if surplus := in.surplus(&sums, steps) - in.chance()*float64(steps); surplus > most {
			onset, most = from, surplus
		}
	}
	return onset
}

// follow counts a step of an incident unless the attack has paused. It goes on
// between rows, and while the model wavers, as long as its packets do.
func (l *locator) follow(in *incident, now int64) {
	gap, flagged := now-in.Last, in.Flagged == now
	if gap == 0 || gap > second && !flagged {
		return
	}
	if flagged {
		sums := l.windows.Traffic(in.Target, 0)
		if body := dissect(&sums, in.Usual, second, in.Held); !body.faint || gap > second {
			in.aim(&body, second)
		}
	}
	if gap > second {
		in.Since = l.onset(in, now)
		l.count(in, in.Since, now)
		return
	}
	sums, least := l.windows.Traffic(in.Target, now), in.Pace/4
	if now-in.Flagged <= second {
		least = in.chance()
	}
	if in.surplus(&sums, 1) > least {
		l.count(in, in.Last+1, now)
	}
}

// count adds the steps from one up to now.
func (l *locator) count(in *incident, from, now int64) {
	var later volume
	for step := now; step >= from; step-- {
		sums := l.windows.Traffic(in.Target, step)
		if step == from {
			in.Recent.add(&sums)
		}
		all := volumeOf(&sums)
		slot := &in.Moving[(step%second+second)%second]
		slot.Step, slot.Volume, later = step, volume{all.Packets - later.Packets, all.Bytes - later.Bytes}, all
	}
	var moving volume
	for _, slot := range in.Moving {
		if slot.Step > now-second {
			moving.add(slot.Volume)
		}
	}
	in.Peak.raise(moving)
	in.Since = max(in.Since, in.First)
	in.Rate, in.Last = moving.over(min(second, now-in.Since+1)), now
	in.Recent.Steps += now - from + 1
	if l.verdict == alert.DDoS || in.Flagged == now || in.Opened == now { // a crowd needs no fingerprint
		l.windows.Samples(in.Target, from, func(h *packet.Header, weight float64) { in.Recent.Reservoir.offer(h, weight, l.samples) })
	}
}

// forget takes the steps from one on out of an incident whose heir has counted them.
func (l *locator) forget(in *incident, from, now int64) {
	from = max(from, in.Since)
	if from > in.Last {
		return
	}
	counted, later := evidence{Sums: l.windows.Traffic(in.Target, from)}, l.windows.Traffic(in.Target, in.Last+1)
	counted.subtract(&later)
	in.Earlier.merge(&in.Recent, l.samples)
	in.Earlier.subtract(&counted.Sums)
	in.Earlier.Steps = max(in.Earlier.Steps+in.Recent.Steps-(min(now, in.Last)-from+1), 0)
	in.Earlier.Reservoir.Samples = slices.DeleteFunc(in.Earlier.Reservoir.Samples, func(s sample) bool { return s.Time >= from*int64(capture.Step) })
	in.Recent = evidence{}
}
