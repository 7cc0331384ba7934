package audit

import (
	"fmt"
	"math"
	"slices"

	"weir/internal/report"
)

const (
	bins = 16
	// alikeShare of the benign rows may look like an attack by chance.
	alikeShare = 0.001
)

func attackLikeBenign(t *table, check *Check) {
	at := slices.IndexFunc(t.classes, (*class).benign)
	if at < 0 {
		check.skip("no rows are labeled benign")
		return
	}
	benign, sorted := t.classes[at], t.sorted((*class).benign)
	table := report.Table{
		Caption:  t.caption("benign rows that are more like an attack than half of its own rows"),
		Headings: []string{"attack", "in the sample", "sample", "share"},
	}
	for _, c := range t.classes {
		if !c.attack() || min(len(c.sampled), len(benign.sampled)) < leastSample {
			continue
		}
		rows, spread := alike(t.score(c, benign, sorted))
		sample := len(benign.sampled)
		table.Rows = append(table.Rows, []string{c.name(), count(len(rows)), count(sample), percent(len(rows), sample)})
		if spread && len(rows) >= leastRows/2 && float64(len(rows)) >= alikeShare*float64(sample) {
			for i, n := range rows {
				rows[i] = benign.sampled[n]
			}
			n := len(rows) * benign.rows / sample
			check.found(benign.label, n, "at least %s labeled benign look like %s%s", benign.portion(n), c.name(), t.when(rows))
		}
	}
	check.tables = append(check.tables, table)
	if searched := t.replies.findBursts(check, benign); !searched && len(table.Rows) == 0 {
		check.skip(fmt.Sprintf("it takes an attack and benign traffic, of %d rows each", leastSample))
	}
}

// score says how much more each sampled row is like the attack than like benign
// traffic: naive Bayes over the quantiles of both. It tolerates some wrong labels.
func (t *table) score(attack, benign *class, sortedBenign [][]float32) (own, others []float64) {
	own, others = make([]float64, len(attack.sampled)), make([]float64, len(benign.sampled))
	ownBins, otherBins := make([]uint8, len(own)), make([]uint8, len(others))
	for i, sorted := range t.sorted(func(c *class) bool { return c == attack }) {
		var edges []float32
		for _, values := range [][]float32{sorted, sortedBenign[i]} {
			for q := range bins + 1 {
				edges = append(edges, values[q*(len(values)-1)/bins])
			}
		}
		slices.Sort(edges)
		edges = slices.Compact(edges)
		ownCounts, otherCounts := bin(attack.sample[i], edges, ownBins), bin(benign.sample[i], edges, otherBins)
		// A row does not vote for itself, or a small class would learn its rows by heart.
		ratio := func(own, other int) float64 {
			return math.Log((float64(max(own, 0))+0.5)/float64(len(ownBins))) - math.Log((float64(max(other, 0))+0.5)/float64(len(otherBins)))
		}
		forOwn, forOther := make([]float64, len(ownCounts)), make([]float64, len(ownCounts))
		for b := range ownCounts {
			forOwn[b], forOther[b] = ratio(ownCounts[b]-1, otherCounts[b]), ratio(ownCounts[b], otherCounts[b]-1)
		}
		for row, b := range ownBins {
			own[row] += forOwn[b]
		}
		for row, b := range otherBins {
			others[row] += forOther[b]
		}
	}
	return own, others
}

// bin gives each edge a bin of its own, since floods repeat one value, and one
// to what lies between.
func bin(values, edges []float32, into []uint8) (counts []int) {
	counts = make([]int, 2*len(edges)+1)
	for row, x := range values {
		n, hit := slices.BinarySearch(edges, x)
		if n *= 2; hit {
			n++
		}
		into[row] = uint8(n)
		counts[n]++
	}
	return counts
}

// alike returns the benign rows that score at least the attack's median. Mislabeled
// rows are spread like the attack's own, whereas the tail of truly benign traffic
// thins out: spread reports that the top quarter is not much emptier than the second.
func alike(own, benign []float64) (rows []int, spread bool) {
	slices.Sort(own)
	var second, top int
	for row, score := range benign {
		if score >= own[len(own)/2] {
			rows = append(rows, row)
		} else if score >= own[len(own)/4] {
			second++
		}
		if score >= own[3*len(own)/4] {
			top++
		}
	}
	return rows, 3*top > second
}

// when tells where most of the rows lie in time.
func (t *table) when(rows []int) string {
	if t.Lacks != "" {
		return ""
	}
	times := make([]int64, len(rows))
	for i, row := range rows {
		times[i] = t.Time[row]
	}
	slices.Sort(times)
	return ", mostly " + period(times[len(times)/20], times[len(times)-1-len(times)/20])
}
