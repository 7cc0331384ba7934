package boost

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"weir/internal/testenv"
)

// noisy returns rows whose class is the product of two signs, wrong a tenth of
// the time, with every fifth row held out.
func noisy(t *testing.T, rows, columns int) Data {
	random := rand.New(rand.NewPCG(1, 1))
	d, values := Data{Weights: []float64{1, 1}, Labels: make([]uint8, rows)}, make([][]float32, columns)
	for row := range int32(rows) {
		for c := range values {
			values[c] = append(values[c], random.Float32()-0.4)
		}
		if (values[0][row]*values[columns-1][row] > 0) != (random.IntN(10) == 0) {
			d.Labels[row] = 1
		}
		if row%5 == 0 {
			d.Held = append(d.Held, row)
		} else {
			d.Rows = append(d.Rows, row)
		}
	}
	var err error
	d.Matrix, err = NewMatrix(d.Labels, columns, 3, func(c int, into []float32) error {
		copy(into, values[c])
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestStopsNearTheBestPossibleLoss(t *testing.T) {
	d := noisy(t, 8000, 18)
	r, err := Fit(t.Context(), d, DefaultParams(), nil)
	if err != nil {
		t.Fatal(err)
	}
	var loss float64
	for i, row := range d.Held {
		loss -= math.Log(float64(r.Held[2*i+int(d.Labels[row])])) / float64(len(d.Held))
	}
	if best := -0.9*math.Log(0.9) - 0.1*math.Log(0.1); loss > best+0.04 || r.Rounds > 120 || len(r.Forest.Trees) != r.Rounds {
		t.Errorf("loss %v after %d rounds; the best is %v", loss, r.Rounds, best)
	}
	if noise := slices.Max(r.Gains[1:17]); min(r.Gains[0], r.Gains[17]) < 10*noise {
		t.Errorf("gains %v", r.Gains)
	}
}

// The rows outnumber what one tally holds, and the second run has no room to
// copy columns.
func TestWorkersAndMemoryChangeNothing(t *testing.T) {
	params, d := DefaultParams(), noisy(t, 3*tallyRows, 2)
	params.Rounds, params.Leaves = 2, 6
	one, _ := Fit(t.Context(), d, params, nil)
	params.Workers, d.Matrix.spare, d.Matrix.copies = 5, 0, make([][]byte, 2)
	if five, err := Fit(t.Context(), d, params, nil); err != nil || !reflect.DeepEqual(one, five) {
		t.Errorf("the results differ: %v", err)
	}
}

func TestCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := Fit(ctx, noisy(t, 100, 2), DefaultParams(), cancel); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// A model compares values with cuts, and training compares bins.
func TestBinsAgreeWithCuts(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.Float32(), 1, 700).Draw(t, "values")
		cuts, binned := findCuts(slices.Clone(values)), make([][group]byte, len(values))
		assign(binned, 0, values, cuts)
		for i, v := range values {
			if want, _ := slices.BinarySearch(cuts, v); int(binned[i][0]) != want {
				t.Fatalf("%v is in bin %d, not %d", v, binned[i][0], want)
			}
		}
		if distinct := len(slices.Compact(slices.Sorted(slices.Values(values)))); distinct <= bins && len(cuts) != distinct-1 {
			t.Fatalf("%d cuts for %d values", len(cuts), distinct)
		}
	})
}

func TestExp(t *testing.T) {
	for x := float32(-80); x < 80; x += 0.013 {
		if got, want := exp(x), math.Exp(float64(x)); math.Abs(got/want-1) > 1e-6 {
			t.Fatalf("exp(%v) is %v, not %v", x, got, want)
		}
	}
}
