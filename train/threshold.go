package train

import (
	"math"
	"slices"
)

const evenOdds = 0.5

// threshold picks a threshold from the scores of held-out attacks and of other
// rows: the one with the best Matthews correlation, which a flood's share of the
// rows does not sway, less a small price for leaving even odds. If maxFPR is not
// 0 it is then raised until at most that share of the others reach it.
func threshold(attacks, others []float32, maxFPR float64) float32 {
	slices.Sort(attacks)
	slices.Sort(others)
	const price = 0.05
	merit := func(t float32) float64 {
		missed, _ := slices.BinarySearch(attacks, t)
		passed, _ := slices.BinarySearch(others, t)
		fn, tn := float64(missed), float64(passed)
		tp, fp := float64(len(attacks))-fn, float64(len(others))-tn
		return (tp*tn-fp*fn)/math.Sqrt(max(1, (tp+fp)*(tp+fn)*(tn+fp)*(tn+fn))) - price*math.Abs(float64(t)-evenOdds)
	}
	// Further from even odds, a threshold fits the quirks of a few episodes.
	const steps, step = 40, 0.01
	best := float32(evenOdds)
	for i := 1.0; i <= steps; i++ {
		for _, t := range []float32{float32(evenOdds + i*step), float32(evenOdds - i*step)} {
			if merit(t) > merit(best) {
				best = t
			}
		}
	}
	if maxFPR > 0 {
		highestPassed := others[len(others)-1-int(maxFPR*float64(len(others)))]
		const rounding = 1e-5 // by which runtimes may differ
		best = max(best, min(1, highestPassed+rounding))
	}
	return best
}
