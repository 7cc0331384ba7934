package audit

import (
	"slices"

	"weir/datasets/internal/origin"
	"weir/datasets/internal/vector"
	"weir/features/column"
	"weir/internal/report"
)

const (
	tcp         = 6
	failedShare = 0.99
	// Below this share of answered flows, the capture shows one direction.
	twoWayShare = 0.05
	mostTargets = 1024 // remembered of an episode
)

// replies tallies how the flows' targets answered. It is nil if the columns do not tell.
type replies struct {
	*table
	byEpisode []tally
	alive     map[uint64]bool // hosts that sent something outside an attack, or answered
	// Bursts are counted by hash, so that forged addresses cost no memory, and
	// named only once they are large.
	slots  []uint8
	bursts map[burstKey]*burst
}

type tally struct {
	flows, unanswered, attempted int
	failed                       int // TCP connections that got only resets, or nothing
	targets                      map[uint64]bool
}

func newReplies(t *table) *replies {
	b := column.NewBatch(t.columns)
	if t.view != column.Flows || b.Index("bwd_packets") < 0 {
		return nil
	}
	return &replies{
		table: t, byEpisode: make([]tally, len(t.episodes)), alive: map[uint64]bool{},
		slots: make([]uint8, burstSlots), bursts: map[burstKey]*burst{},
	}
}

func (r *replies) add(b *column.Batch, first int) {
	if r == nil {
		return
	}
	host := func(name string) func(int) []byte {
		if at := b.Index(name); at >= 0 && b.Columns[at].Type == column.Text {
			return b.Vectors[at].Text
		}
		return func(int) []byte { return nil }
	}
	src, dst := host("src_ip"), host("dst_ip")
	sent, answers, resets := number(b, "fwd_packets"), number(b, "bwd_packets"), number(b, "bwd_rst_packets")
	protocol, attempted := number(b, "protocol"), number(b, "attempted")
	// A SYN with other flags, as in a reflection or a flag flood, is not meant to open anything.
	syns, acks := number(b, "syn_packets"), number(b, "ack_packets")
	fins, pushes, aborts := number(b, "fin_packets"), number(b, "psh_packets"), number(b, "fwd_rst_packets")
	flagless := b.Index("syn_packets") < 0
	opens := func(row int) bool {
		return flagless || syns(row) > 0 && acks(row) <= answers(row) && fins(row)+pushes(row)+aborts(row) == 0
	}
	benign, background := make([]bool, len(r.byNumber)), make([]bool, len(r.byNumber))
	for n, c := range r.byNumber {
		benign[n], background[n] = c.benign(), origin.Background(c.label)
	}
	for row := range b.Len {
		class, e := r.Class(&r.Rows, first+row), &r.byEpisode[r.ofSpan[r.Span[first+row]]]
		target := vector.HashText(dst(row))
		e.flows++
		e.attempted += int(attempted(row))
		if answers(row) == 0 {
			e.unanswered++
		} else if r.alive[target] = true; background[class] {
			r.alive[vector.HashText(src(row))] = true
		}
		failed := answers(row) <= resets(row)
		if protocol(row) == tcp && failed && opens(row) {
			e.failed++
		}
		if e.targets == nil {
			e.targets = map[uint64]bool{}
		}
		if len(e.targets) < mostTargets {
			e.targets[target] = true
		}
		// A forged SYN draws SYN-ACKs, but never sends more.
		if benign[class] && r.Lacks == "" && (failed || protocol(row) == tcp && sent(row) == 1) {
			r.countBurst(dst(row), "to", r.Time[first+row])
			r.countBurst(src(row), "from", r.Time[first+row])
		}
	}
}

// twoWay reports whether replies were captured at all, judging by the background if there is any.
func (r *replies) twoWay() bool {
	var all, background tally
	for i, e := range r.byEpisode {
		all.add(e)
		if origin.Background(r.Classes[r.episodes[i].Class]) {
			background.add(e)
		}
	}
	if float64(background.flows-background.unanswered) > twoWayShare*float64(background.flows) {
		return true
	}
	// An unlabeled flood drowns the share, but leaves many hosts that talk.
	return len(r.alive) >= leastSample && background.flows >= burstFlows || background.flows == 0 && all.unanswered < all.flows
}

func (t *tally) add(other tally) {
	t.flows, t.unanswered = t.flows+other.flows, t.unanswered+other.unanswered
}

func neverLanded(t *table, check *Check) {
	r := t.replies
	switch {
	case r == nil:
		check.skip("it takes flows, with the column bwd_packets")
		return
	case !slices.ContainsFunc(t.classes, (*class).attack):
		check.skip("no rows are labeled as an attack")
		return
	case !r.twoWay():
		check.skip("hardly any flow has a reply, so the capture seems to show one direction")
		return
	}
	table := report.Table{Caption: t.caption("episodes"), Headings: []string{"class", "rule", "time", "flows", "unanswered", "attempted"}}
	totals := map[*class]tally{}
	for i, e := range r.byEpisode {
		episode := t.episodes[i]
		c := t.byNumber[episode.Class]
		total := totals[c]
		total.add(e)
		if totals[c] = total; !c.attack() || e.flows == 0 {
			continue
		}
		when := "at an unknown time"
		if t.Lacks == "" {
			when = period(episode.First, episode.Last)
		}
		table.Rows = append(table.Rows, []string{c.name(), episode.Rule, when, count(e.flows), percent(e.unanswered, e.flows), percent(e.attempted, e.flows)})
		if why := r.failure(e); why != "" {
			check.found(c.label, e.flows, "%s, %s: %s", c.name(), when, why)
		}
	}
	check.tables = append(check.tables, table)
	check.plots = append(check.plots, t.bars("unanswered flows, in percent", 100, func(c *class) float64 {
		return 100 * float64(totals[c].unanswered) / float64(totals[c].flows)
	}))
}

// failure says why an episode did not land, or is "". Nobody answers a UDP flood
// or stray TCP segments, so silence counts only from a host that never speaks.
func (r *replies) failure(e tally) string {
	most := func(n int) bool { return float64(n) >= failedShare*float64(e.flows) }
	alive := false
	for target := range e.targets {
		alive = alive || r.alive[target]
	}
	switch {
	case most(e.attempted):
		return "all of it is marked as attempted"
	case most(e.failed):
		return percent(e.failed, e.flows) + " of its connections were refused or got no reply"
	case most(e.unanswered) && !alive:
		return "nothing was answered, and its target shows no sign of life in the whole dataset"
	}
	return ""
}
