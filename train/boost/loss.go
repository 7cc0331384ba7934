package boost

import "math"

// A margin holds every row's scores under the trees so far.
type margin struct {
	scores  [][]float32 // by score, then row; one score stands for the second of two classes
	logSums []float32   // with many classes, the log of each row's softmax denominator
}

func newMargin(rows int, base []float32) *margin {
	m := &margin{scores: make([][]float32, len(base))}
	for k, v := range base {
		m.scores[k] = make([]float32, rows)
		for r := range m.scores[k] {
			m.scores[k][r] = v
		}
	}
	if len(base) > 1 {
		m.logSums = make([]float32, rows)
	}
	return m
}

// normalize brings logSums up to date. A round's trees all fit the
// probabilities at its start.
func (m *margin) normalize(team team) {
	team.ranges(len(m.logSums), func(_, start, end int) {
		for r := start; r < end; r++ {
			top, total := m.scores[0][r], 0.0
			for _, scores := range m.scores {
				top = max(top, scores[r])
			}
			for _, scores := range m.scores {
				total += exp(scores[r] - top)
			}
			m.logSums[r] = top + float32(math.Log(total)) // no score is above it
		}
	})
}

// probability returns a row's probability of a class.
func (m *margin) probability(row int32, class int) float64 {
	var p [1]float64
	m.probabilities(p[:], []int32{row}, class)
	return p[0]
}

// probabilities does the same for many rows, in loops that the processor overlaps.
func (m *margin) probabilities(out []float64, rows []int32, class int) {
	if m.logSums != nil {
		for i, row := range rows {
			out[i] = exp(m.scores[class][row] - m.logSums[row])
		}
		return
	}
	scores, sign := m.scores[0], float32(1-2*class)
	for i, row := range rows {
		out[i] = 1 / (1 + exp(sign*scores[row]))
	}
}

// exp is right to six digits, and several times as fast as math.Exp.
func exp(x float32) float64 {
	const limit, round = 80, 3 << 51 // adding round leaves the nearest integer in the low bits
	if x < -limit {
		x = -limit
	} else if x > limit {
		x = limit
	}
	shifted := float64(x)*math.Log2E + round
	f := float64(x) - (shifted-round)*math.Ln2
	ff := f * f
	series := 1 + f + ff*(1./2+f*(1./6)+ff*(1./24+f*(1./120)+ff*(1./720)))
	return series * math.Float64frombits((math.Float64bits(shifted)+1023)<<52)
}

// gradients fills items with the log loss's derivatives for a class, and
// returns their total.
func (b *booster) gradients(class int, salt uint64) (total sum) {
	totals := make([]sum, b.team.parts(len(b.items)))
	loss := &logLoss{labels: b.data.Labels, salt: salt}
	for label, w := range b.data.Weights {
		loss.classes[label].slope, loss.classes[label].curve = w*b.gradientScale, w*b.hessianScale*b.curvature()
	}
	loss.classes[class].truth = 1
	b.team.ranges(len(b.items), func(part, start, end int) {
		var ps [256]float64
		for ; start < end; start += len(ps) {
			rows := b.data.Rows[start:min(end, start+len(ps))]
			b.margin.probabilities(ps[:], rows, class)
			totals[part] = totals[part].plus(loss.derive(b.items[start:], rows, ps[:]))
		}
	})
	for _, s := range totals {
		total = total.plus(s)
	}
	return total
}

// A logLoss has what one tree's derivatives need, by a row's label.
type logLoss struct {
	labels  []uint8
	classes [256]struct{ truth, slope, curve float64 }
	salt    uint64
}

func (l *logLoss) derive(items []item, rows []int32, probabilities []float64) (total sum) {
	for i, row := range rows {
		p, c := probabilities[i], &l.classes[l.labels[row]]
		// Rounding at random keeps the sums of small values true.
		noise := (uint64(row) + l.salt) * 0x9e3779b97f4a7c15
		noise = (noise ^ noise>>32) * 0xd6e8feb86659fd93
		dither := float64(int64(noise>>40)) / (1 << 24)
		const lift = 1 << 16 // so that conversion rounds down
		g, h := int64((p-c.truth)*c.slope+dither+lift)-lift, int64(p*(1-p)*c.curve+dither)
		items[i], total = newItem(row, int16(g), uint16(h)), total.plus(sum{g, h})
	}
	return total
}

// curvature makes up for the softmax's one score too many.
func (b *booster) curvature() float64 {
	if k := float64(len(b.margin.scores)); k > 1 {
		return k / (k - 1)
	}
	return 1
}

// heldLoss returns the weighted mean log loss of the held-out rows.
func (b *booster) heldLoss() float64 {
	var loss, weight float64
	for _, row := range b.data.Held {
		label := b.data.Labels[row]
		// The floor keeps a few mislabelled rows from deciding when to stop.
		loss -= b.data.Weights[label] * math.Log(max(b.margin.probability(row, int(label)), 1e-3))
		weight += b.data.Weights[label]
	}
	return loss / weight
}
