// Package split divides a dataset into training, validation and test rows, so
// that no attack episode, conversation or overlapping window is on two sides.
package split

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"weir/datasets"
	"weir/datasets/internal/origin"
	"weir/features/column"
	"weir/internal/store"
)

// The positions of datasets.Sides, and after them why a row is on none.
const (
	train uint8 = iota
	validation
	test
	inGap
	shared
	rebalanced
)

const sides = len(datasets.Sides)

// Options are the choices of Run.
type Options struct {
	// Shares weigh training, validation and test. Whole episodes only come near them.
	Shares []float64 `json:"shares"`
	// Gap is left out between sides that are cut by time. If it is 0, flows leave
	// 10 s or a twentieth of a short episode. Windows always leave at least 10 s.
	Gap time.Duration `json:"gap_ns,omitempty"`
	// Rebalance, unless 0, thins each class of the training side to at most so
	// many times the rows of the rarest.
	Rebalance float64 `json:"rebalance,omitempty"`
	Seed      uint64  `json:"seed"`
	Overwrite bool    `json:"-"`
	// Done, if set, counts rows as they are read. Each is read twice.
	Done *atomic.Int64 `json:"-"`
}

// DefaultOptions returns the options that apply when none are given.
func DefaultOptions() Options { return Options{Shares: []float64{70, 15, 15}, Seed: 1} }

// shares checks the options, and returns the shares as fractions of one.
func (o *Options) shares() (fractions [sides]float64, err error) {
	var sum float64
	for _, share := range o.Shares {
		sum += share
	}
	switch {
	case len(o.Shares) != sides || !(slices.Min(o.Shares) >= 0) || math.IsInf(sum, 0) || o.Shares[train] == 0 || o.Shares[train] == sum:
		return fractions, errors.New("--shares takes three numbers, for training, validation and test, such as 70,15,15; one of the last two may be 0")
	case o.Gap < 0:
		return fractions, fmt.Errorf("--gap is %v, and cannot be negative", o.Gap)
	case o.Rebalance != 0 && !(o.Rebalance >= 1) || math.IsInf(o.Rebalance, 0):
		return fractions, fmt.Errorf("--rebalance is %v, and must be at least 1, which makes the classes equal", o.Rebalance)
	}
	for i, share := range o.Shares {
		fractions[i] = share / sum
	}
	return fractions, nil
}

// A plan gives each row of each view its side.
type plan struct {
	Options
	shares   [sides]float64
	index    origin.Index
	tables   []*table
	episodes []origin.Episode
	ofSpan   []int32
}

type table struct {
	*origin.Rows
	view    column.View
	side    []uint8
	methods map[int32]string // by class
}

// Run writes the sides of d to the folders train, validation and test in out.
// Each is a dataset. The result does not depend on the order of d's rows.
func Run(ctx context.Context, d *datasets.Dataset, out string, options Options) (*Summary, error) {
	p := &plan{Options: options}
	if p.Done == nil {
		p.Done = new(atomic.Int64)
	}
	var err error
	if p.shares, err = options.shares(); err != nil {
		return nil, err
	}
	if out == "-" {
		return nil, store.ErrStdout
	}
	var writers [sides]*datasets.Writer
	for i, name := range datasets.Sides {
		writers[i], err = datasets.Create(store.Join(out, name), datasets.Options{Overwrite: options.Overwrite, Pinned: d.Settings})
		if err != nil {
			return nil, err
		}
		defer writers[i].Abort()
	}
	if err := p.read(ctx, d); err != nil {
		return nil, err
	}
	p.assign()
	summary := p.summarize(d.Path, out)
	return summary, p.write(ctx, d, writers, summary)
}

func (p *plan) read(ctx context.Context, d *datasets.Dataset) error {
	var total int64
	for _, view := range d.Views() {
		rows, err := p.index.Read(ctx, view, func(n int) { p.Done.Add(int64(n)) }, d)
		if err != nil {
			return err
		}
		if rows.Lacks != "" {
			return fmt.Errorf("%s: its %s have no column %q of Weir's type, without which related rows cannot be kept together", d.Path, view, rows.Lacks)
		}
		p.tables = append(p.tables, &table{rows, view, make([]uint8, len(rows.Span)), map[int32]string{}})
		total += d.Rows(view)
	}
	if total == 0 {
		return fmt.Errorf("%s has no rows to split", d.Path)
	}
	return nil
}

func (p *plan) assign() {
	p.episodes, p.ofSpan = p.index.Episodes()
	whole := p.dealEpisodes()
	for _, t := range p.tables {
		for i, span := range t.Span {
			t.side[i] = whole[p.ofSpan[span]]
		}
		p.cutByTime(t)
		if t.view == column.Flows {
			p.dealConversations(t)
			p.separateConversations(t)
		} else {
			p.separateWindows(t)
		}
		if p.Rebalance > 0 {
			p.rebalance(t)
		}
	}
}
