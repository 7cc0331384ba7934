package evaluate

import (
	"cmp"
	"net/netip"
	"slices"
	"time"
)

// pause is the silence that ends an incident, in microseconds.
const pause = int64(30 * time.Second / time.Microsecond)

// Incidents is what an operator would see of a model of windows.
type Incidents struct {
	Attacks     []Incident `json:"attacks"`
	Caught      int        `json:"caught"`
	FalseAlarms []Incident `json:"false_alarms"`
	MedianDelay *float64   `json:"median_delay_seconds"`
	MaxDelay    *float64   `json:"max_delay_seconds"`
}

// An Incident is rows of one target with no long pause.
type Incident struct {
	Target string    `json:"target"`
	Class  string    `json:"class"` // its first row's label, or in a false alarm the model's class
	Start  time.Time `json:"start"`
	End    time.Time `json:"end"`
	Rows   int       `json:"rows"`
	Score  float32   `json:"score"` // the highest
	// Delay runs from an attack's first row to its first that the model flags.
	// It is nil if the attack was missed.
	Delay *float64 `json:"delay_seconds"`
}

// A victim is a target in one dataset.
type victim struct {
	set  int
	name string
}

// A mark is a window that is an attack, or is peaceful but flagged.
type mark struct {
	time    int64
	class   string
	score   float32
	packets float32 // of the attack
	flagged bool
}

type marks struct {
	attacks, alarms map[victim][]mark
}

func byTime(m mark, t int64) int { return cmp.Compare(m.time, t) }

func (m *marks) incidents() *Incidents {
	all := &Incidents{Attacks: join(m.attacks)} // which sorts the marks
	// An attack's tail is no false alarm: its windows still look back on it.
	for v, alarms := range m.alarms {
		attacks := m.attacks[v]
		m.alarms[v] = slices.DeleteFunc(alarms, func(alarm mark) bool {
			at, _ := slices.BinarySearchFunc(attacks, alarm.time-pause, byTime)
			return at < len(attacks) && attacks[at].time <= alarm.time
		})
	}
	all.FalseAlarms = join(m.alarms)
	var delays []float64
	for _, attack := range all.Attacks {
		if attack.Delay != nil {
			delays = append(delays, *attack.Delay)
		}
	}
	if all.Caught = len(delays); all.Caught > 0 {
		slices.Sort(delays)
		all.MedianDelay, all.MaxDelay = new((delays[(len(delays)-1)/2]+delays[len(delays)/2])/2), &delays[len(delays)-1]
	}
	return all
}

// A run is one target's marks with no long pause.
type run struct {
	Incident
	set     int
	prefix  netip.Prefix
	packets float32   // the attack's, at their peak
	flagged time.Time // first; zero if never
	merged  bool
}

func runs(byVictim map[victim][]mark) (all []*run) {
	for v, marks := range byVictim {
		prefix, err := netip.ParsePrefix(v.name)
		if addr, hostErr := netip.ParseAddr(v.name); err != nil && hostErr == nil {
			prefix = netip.PrefixFrom(addr, addr.BitLen())
		}
		slices.SortStableFunc(marks, func(a, b mark) int { return byTime(a, b.time) })
		for i, m := range marks {
			at := time.UnixMicro(m.time).UTC()
			if i == 0 || m.time-marks[i-1].time > pause {
				all = append(all, &run{Incident: Incident{Target: v.name, Class: m.class, Start: at}, set: v.set, prefix: prefix})
			}
			r := all[len(all)-1]
			r.End, r.Rows, r.Score, r.packets = at, r.Rows+1, max(r.Score, m.score), max(r.packets, m.packets)
			if m.flagged && r.flagged.IsZero() {
				r.flagged = at
			}
		}
	}
	// In this order, all that a prefix contains comes right after it.
	slices.SortFunc(all, func(a, b *run) int {
		return cmp.Or(a.set-b.set, a.prefix.Addr().Compare(b.prefix.Addr()), a.prefix.Bits()-b.prefix.Bits(), cmp.Compare(a.Target, b.Target), a.Start.Compare(b.Start))
	})
	return all
}

// join returns incidents in order of time, each on the narrowest target that
// explains it. A prefix's rows repeat its hosts', so it counts only if nothing
// inside it has half of its attack, and then it stands for all that is inside.
func join(byVictim map[victim][]mark) []Incident {
	all, incidents := runs(byVictim), []Incident{}
	for i, r := range all {
		var inside []*run
		for _, o := range all[i+1:] {
			if o.set != r.set || r.prefix.IsSingleIP() || !r.prefix.Contains(o.prefix.Addr()) {
				break
			}
			if !o.Start.After(r.End) && !o.End.Before(r.Start) {
				inside = append(inside, o)
			}
		}
		if r.merged || slices.ContainsFunc(inside, func(o *run) bool { return o.packets >= r.packets/2 }) {
			continue
		}
		for _, o := range inside {
			o.merged = true
			if !o.flagged.IsZero() && (r.flagged.IsZero() || o.flagged.Before(r.flagged)) {
				r.flagged = o.flagged
			}
		}
		if !r.flagged.IsZero() {
			r.Delay = new(max(0, r.flagged.Sub(r.Start).Seconds()))
		}
		incidents = append(incidents, r.Incident)
	}
	slices.SortStableFunc(incidents, func(a, b Incident) int { return a.Start.Compare(b.Start) })
	return incidents
}
