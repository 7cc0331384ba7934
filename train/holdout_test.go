package train

import (
	"net/netip"
	"testing"
	"time"

	"pgregory.net/rapid"

	"weir/features/column"
	"weir/internal/testenv"
	"weir/train/corpus"
)

func TestHeldWindowsShareNoPacketWithFittedOnes(t *testing.T) {
	targets := []string{"10.0.0.1/32", "10.0.0.2/32", "10.0.0.0/24", "10.0.1.1/32", "10.0.0.0/16", "10.1.0.1/32", "2001:db8::1/128", "2001:db8::/48"}
	c := &corpus.Corpus{View: column.Windows, Classes: []string{"benign", "syn", "udp"}}
	everHeld := false
	testenv.Check(t, func(t *rapid.T) {
		type window struct {
			target netip.Prefix
			at     time.Duration
			cell   int32
		}
		var windows []window
		g := grid{index: map[cell]int32{}}
		for range rapid.IntRange(1, 12).Draw(t, "stretches") {
			target, class := rapid.SampledFrom(targets).Draw(t, "target"), rapid.IntRange(0, 2).Draw(t, "class")
			at := time.Duration(rapid.IntRange(0, 300).Draw(t, "start")) * time.Second
			for range rapid.IntRange(1, 40).Draw(t, "rows") {
				at += 3 * time.Second
				id := g.locate(c, 0, &corpus.Row{Class: class, Time: at.Microseconds(), Target: []byte(target)})
				g.cells[id].rows++
				windows = append(windows, window{netip.MustParsePrefix(target), at, id})
			}
		}
		g.holdOut(c.Classes, 0.3, rapid.Uint64().Draw(t, "seed"))
		for _, a := range windows {
			if g.cells[a.cell].use != held {
				continue
			}
			everHeld = true
			for _, b := range windows {
				if g.cells[b.cell].use == fitted && a.target.Overlaps(b.target) && (a.at-b.at).Abs() <= 10*time.Second {
					t.Fatalf("held %v overlaps fitted %v", a, b)
				}
			}
		}
	})
	if !everHeld {
		t.Error("nothing was held out")
	}
}

func TestEpisodesStayWholeUnlessThereIsOne(t *testing.T) {
	c := &corpus.Corpus{View: column.Flows, Classes: []string{"syn", "udp"}}
	g := grid{index: map[cell]int32{}}
	const hour = 360 // slots
	for slot := range int64(20) {
		for i, class := range []int{0, 0, 0, 1} {
			g.cells[g.locate(c, 0, &corpus.Row{Class: class, Time: (int64(i)*hour + slot) * slotLength, Target: []byte("10.0.0.1")})].rows++
		}
	}
	byTime := g.holdOut(c.Classes, 0.2, 1)
	var heldSlots [4]int
	for _, cell := range g.cells {
		if cell.use == held {
			heldSlots[cell.slot/hour]++
		}
	}
	if a, b, c := heldSlots[0], heldSlots[1], heldSlots[2]; a+b+c != 20 || max(a, b, c) != 20 || heldSlots[3] != 3 || len(byTime) != 1 || byTime[0] != "udp" {
		t.Errorf("held %v slots of each episode, and split %q by time", heldSlots, byTime)
	}
}

func TestThreshold(t *testing.T) {
	for _, c := range []struct {
		attacks, others []float32
		maxFPR          float64
		low, high       float32
	}{
		{[]float32{0.99, 0.9}, []float32{0.01, 0.02}, 0, 0.5, 0.5},
		{[]float32{0.99, 0.9}, []float32{0.01, 0.705}, 0, 0.706, 0.72},
		{[]float32{0.99, 0.305}, []float32{0.01, 0.02}, 0, 0.29, 0.305},
		{[]float32{0.004, 0.003}, []float32{0.001, 0.002}, 0, 0.5, 0.5},
		{[]float32{0.99, 0.9}, []float32{0.01, 0.02, 0.95, 0.97}, 0.25, 0.95000005, 0.951},
	} {
		if got := threshold(c.attacks, c.others, c.maxFPR); got < c.low || got > c.high {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
