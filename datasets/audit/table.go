package audit

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"weir/datasets"
	"weir/datasets/internal/origin"
	"weir/datasets/internal/vector"
	"weir/features/column"
	"weir/label"
)

const (
	benignSample = 50_000  // rows; mislabeled ones are rare among them
	classSample  = 4_000   // rows of each other class
	otherSamples = 100_000 // and of all those together
	// A two-way flow of so many packets does not repeat another's timing by chance.
	distinctivePackets = 8
)

// A table is what the checks know of one view: a few hashes of every row, and
// the features of a sample.
type table struct {
	*origin.Index
	origin.Rows
	view     column.View
	sets     []*datasets.Dataset
	ends     []int // of each set's rows
	episodes []origin.Episode
	ofSpan   []int32

	columns     []column.Column // those that all sets have
	numeric     []int           // the features among them that are numbers
	features    []uint64        // each row's hash of its features
	whole       []uint64        // and of its identifiers too
	distinctive []bool          // whether equal features mean the same traffic
	classes     []*class        // by name
	byNumber    []*class
	replies     *replies
}

type class struct {
	label    string
	rows     int
	episodes map[int32]int // rows in each
	sample   [][]float32   // by numeric column
	sampled  []int         // the rows in it
	// What compareFeatures counts.
	distinct, repeats int
	rivals            map[*class]*conflict
}

func (c *class) name() string { return cmp.Or(c.label, "unlabeled") }
func (c *class) benign() bool { return label.Canonical(c.label) == label.Benign }
func (c *class) attack() bool { return c.label != "" && label.IsAttack(c.label) }

func (t *table) class(row int) *class { return t.byNumber[t.Class(&t.Rows, row)] }

func (t *table) side(row int) uint8 {
	side, _ := slices.BinarySearch(t.ends, row+1)
	return uint8(side)
}

func (t *table) readOrigins(ctx context.Context, progress func(int)) error {
	t.columns = t.sets[0].Columns(t.view)
	end := 0
	for _, d := range t.sets {
		end += int(d.Rows(t.view))
		t.ends = append(t.ends, end)
		own := column.NewBatch(d.Columns(t.view))
		t.columns = slices.DeleteFunc(t.columns, func(c column.Column) bool { return own.Index(c.Name) < 0 })
	}
	rows, err := t.Read(ctx, t.view, progress, t.sets...)
	if err == nil {
		t.Rows, t.Pair = *rows, nil
	}
	return err
}

// isFeature takes a number that the user added for a feature.
func isFeature(c column.Column) bool { return c.Role == column.Feature || c.Role == "" && c.Numeric() }

func (t *table) readValues(ctx context.Context, progress func(int)) error {
	var names []string
	for i, c := range t.columns {
		if names = append(names, c.Name); isFeature(c) && c.Numeric() {
			t.numeric = append(t.numeric, i)
		}
	}
	if len(t.numeric) == 0 {
		return fmt.Errorf("%s has no feature columns in its %s", t.sets[0].Path, t.view)
	}
	t.countClasses()
	n := len(t.Span)
	t.features, t.whole, t.distinctive = make([]uint64, n), make([]uint64, n), make([]bool, n)
	t.replies = newReplies(t)
	first := 0
	for _, d := range t.sets {
		err := d.Scan(ctx, t.view, names, func(b *column.Batch) error {
			if first+b.Len > n {
				return fmt.Errorf("%s changed while it was read", d.Path)
			}
			t.hash(b, first)
			t.sampleRows(b, first)
			t.replies.add(b, first)
			first += b.Len
			progress(b.Len)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *table) countClasses() {
	for _, name := range t.Classes {
		t.byNumber = append(t.byNumber, &class{
			label: name, episodes: map[int32]int{}, sample: make([][]float32, len(t.numeric)), rivals: map[*class]*conflict{},
		})
	}
	rows := make([]int, len(t.Spans))
	for _, span := range t.Span {
		rows[span]++
	}
	for span, n := range rows {
		c := t.byNumber[t.Spans[span].Class]
		if c.rows += n; n > 0 && !origin.Background(c.label) {
			c.episodes[t.ofSpan[span]] += n
		}
	}
	for _, number := range t.SortedClasses() {
		if c := t.byNumber[number]; c.rows > 0 {
			t.classes = append(t.classes, c)
		}
	}
}

func (t *table) hash(b *column.Batch, first int) {
	features, whole := t.features[first:][:b.Len], t.whole[first:][:b.Len]
	for i, c := range t.columns {
		if isFeature(c) {
			vector.HashInto(features, &b.Vectors[i], b.Columns[i].Type)
		}
	}
	copy(whole, features)
	for i, c := range t.columns {
		if c.Role == column.Identifier {
			vector.HashInto(whole, &b.Vectors[i], b.Columns[i].Type)
		}
	}
	fwd, bwd := number(b, "fwd_packets"), number(b, "bwd_packets")
	for row := range b.Len {
		if t.view == column.Flows {
			t.distinctive[first+row] = bwd(row) > 0 && fwd(row)+bwd(row) >= distinctivePackets
		} else { // a prefix with one busy host repeats that host's rows
			t.distinctive[first+row] = t.Lacks == "" && !strings.Contains(t.Targets[t.Target[first+row]], "/")
		}
	}
}

// number returns the reader of a numeric column, which gives 0 if there is none.
func number(b *column.Batch, name string) func(row int) float32 {
	if at := b.Index(name); at >= 0 && b.Columns[at].Numeric() {
		return b.Vectors[at].Number
	}
	return func(int) float32 { return 0 }
}

// sampleRows picks by a row's hash, so that the rows' order does not matter.
func (t *table) sampleRows(b *column.Batch, first int) {
	wanted := make([]float64, len(t.byNumber))
	for i, c := range t.byNumber {
		if wanted[i] = float64(min(classSample, otherSamples/len(t.classes))); c.benign() {
			wanted[i] = benignSample
		}
	}
	for row := range b.Len {
		n, key := t.Class(&t.Rows, first+row), t.whole[first+row]
		if t.Lacks != "" { // and many rows have one hash
			key = uint64(first + row)
		}
		c := t.byNumber[n]
		if float64(vector.Mix(key, 0))/math.MaxUint64*float64(c.rows) > wanted[n] || float64(len(c.sampled)) > 2*wanted[n] {
			continue
		}
		c.sampled = append(c.sampled, first+row)
		for i, at := range t.numeric {
			c.sample[i] = append(c.sample[i], b.Vectors[at].Number(row))
		}
	}
}
