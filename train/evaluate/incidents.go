package evaluate

import (
	"cmp"
	"slices"
	"time"

	"weir/train/corpus"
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

// An Incident is rows of one network, a /24 or a /48, with no long pause.
type Incident struct {
	Target string    `json:"target"` // of its first row
	Class  string    `json:"class"`  // that row's label, or in a false alarm the model's class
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
	flagged bool
}

type marks struct {
	attacks, alarms map[victim][]mark
}

func byTime(m mark, t int64) int { return cmp.Compare(m.time, t) }

func (m *marks) incidents() *Incidents {
	// An attack's tail is no false alarm: its windows still look back on it.
	for v, alarms := range m.alarms {
		attacks := m.attacks[v]
		slices.SortStableFunc(attacks, func(a, b mark) int { return byTime(a, b.time) })
		m.alarms[v] = slices.DeleteFunc(alarms, func(alarm mark) bool {
			at, _ := slices.BinarySearchFunc(attacks, alarm.time-pause, byTime)
			return at < len(attacks) && attacks[at].time <= alarm.time
		})
	}
	all := &Incidents{Attacks: join(m.attacks), FalseAlarms: join(m.alarms)}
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

// join chains marks into incidents, and returns them in order of time.
func join(byVictim map[victim][]mark) []Incident {
	type placed struct {
		*mark
		victim
		network uint64
	}
	var all []placed
	for v, marks := range byVictim {
		network := corpus.Network([]byte(v.name)) + uint64(v.set)
		for i := range marks {
			all = append(all, placed{&marks[i], v, network})
		}
	}
	// Of a host and its prefix at the same time, the host has the shorter name.
	slices.SortFunc(all, func(a, b placed) int {
		if order := cmp.Or(cmp.Compare(a.network, b.network), cmp.Compare(a.time, b.time), len(a.name)-len(b.name)); order != 0 {
			return order
		}
		return cmp.Compare(a.name, b.name)
	})
	incidents := []Incident{}
	for i, m := range all {
		at := time.UnixMicro(m.time).UTC()
		if i == 0 || m.network != all[i-1].network || m.time-all[i-1].time > pause {
			incidents = append(incidents, Incident{Target: m.name, Class: m.class, Start: at})
		}
		last := &incidents[len(incidents)-1]
		last.End, last.Rows, last.Score = at, last.Rows+1, max(last.Score, m.score)
		if m.flagged && last.Delay == nil {
			last.Delay = new(at.Sub(last.Start).Seconds())
		}
	}
	slices.SortStableFunc(incidents, func(a, b Incident) int { return a.Start.Compare(b.Start) })
	return incidents
}
