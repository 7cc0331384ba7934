package evaluate

import "math"

// Metrics say how well a model finds one class, or attacks of any class. A ratio
// is nil if there is nothing to divide by.
type Metrics struct {
	Name      string   `json:"name"`
	Rows      int64    `json:"rows"`
	Precision *float64 `json:"precision"`
	Recall    *float64 `json:"recall"`
	FPR       *float64 `json:"false_positive_rate"`
	AUC       *float64 `json:"auc"`
	// Brier is the probability's mean squared error. CalibrationError is its mean
	// distance from the observed share, over ten bands of probability.
	Brier            float64 `json:"brier"`
	CalibrationError float64 `json:"calibration_error"`

	curve *curve
}

// Probabilities are counted in fine steps of log odds, so that memory does not
// grow with the rows. Beyond maxOdds a float32 rounds to 1.
const (
	maxOdds = 17
	steps   = 4096
	bands   = 10
)

// A curve gathers one question's probabilities and answers. Index 1 is yes.
type curve struct {
	counts  [steps][2]int64 // by truth
	decided [2][2]int64     // by truth, then by the model's decision
	bands   [bands]struct{ rows, yes, probability float64 }
	squares float64
}

func index(yes bool) int {
	if yes {
		return 1
	}
	return 0
}

func (c *curve) add(probability float32, truth, decision bool) {
	p, y := max(0, min(1, float64(probability))), index(truth)
	odds := max(-maxOdds, min(maxOdds, math.Log(p/(1-p))))
	c.counts[int((odds+maxOdds)/(2*maxOdds)*(steps-1))][y]++
	c.decided[y][index(decision)]++
	band := &c.bands[min(bands-1, int(p*bands))]
	band.rows, band.yes, band.probability = band.rows+1, band.yes+float64(y), band.probability+p
	c.squares += (p - float64(y)) * (p - float64(y))
}

func ratio(part, whole float64) *float64 {
	if whole == 0 {
		return nil
	}
	return new(part / whole)
}

// A point is the outcome of one threshold.
type point struct{ threshold, found, falseAlarms float64 }

// sweep returns the outcomes from the highest threshold down.
func (c *curve) sweep() []point {
	points := []point{{threshold: 1}}
	for step := steps - 1; step >= 0; step-- {
		if n, last := c.counts[step], points[len(points)-1]; n != [2]int64{} {
			odds := float64(step)/(steps-1)*2*maxOdds - maxOdds
			points = append(points, point{1 / (1 + math.Exp(-odds)), last.found + float64(n[1]), last.falseAlarms + float64(n[0])})
		}
	}
	return points
}

func (c *curve) metrics(name string) Metrics {
	tn, fp, fn, tp := float64(c.decided[0][0]), float64(c.decided[0][1]), float64(c.decided[1][0]), float64(c.decided[1][1])
	var area, gap float64
	points := c.sweep()
	for i, p := range points[1:] {
		area += (p.falseAlarms - points[i].falseAlarms) * (p.found + points[i].found) / 2
	}
	for _, band := range c.bands {
		gap += math.Abs(band.probability - band.yes)
	}
	rows := max(1, tn+fp+fn+tp)
	return Metrics{
		Name: name, Rows: int64(tp + fn), curve: c,
		Precision: ratio(tp, tp+fp), Recall: ratio(tp, tp+fn), FPR: ratio(fp, fp+tn), AUC: ratio(area, (tp+fn)*(fp+tn)),
		Brier: c.squares / rows, CalibrationError: gap / rows,
	}
}
