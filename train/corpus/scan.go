package corpus

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"weir/features/column"
	"weir/label"
	"weir/models"
)

// A Standing says how far a row's label can be trusted.
type Standing uint8

// The standings. Only sound rows teach or test a model.
const (
	Sound     Standing = iota
	Unknown            // nobody vouches for it
	Attempted          // a flow of an attack that carried nothing
	Evicted            // a flow that the meter cut short for lack of memory
	Faint              // a window that holds too little of its attack to show it
)

func (s Standing) String() string {
	return [...]string{"sound", "unknown", "attempted", "evicted", "faint"}[s]
}

// A window is faint below either of these, in its last second.
const (
	faintShare   = 0.05
	faintPackets = 10
)

// A Row is what the columns beside the features say.
type Row struct {
	Class    int // in the corpus's Classes; meaningless if the standing is Unknown
	Standing Standing
	Time     int64 // a window's end or a flow's start in microseconds, or 0 if that column is missing
	// Source and Target are nil if the column is missing. A window has no source.
	Source, Target []byte
	AttackPackets  float32 // of a window's last second, or 0
}

const labelColumn = "label"

// A Part is a batch of one dataset's rows, valid during the call that gets it.
type Part struct {
	Set   int
	Batch *column.Batch
	Rows  []Row
	// Placed says that the rows have their time and target.
	Placed bool
}

// Scan calls fn with all rows, always in the same order. The batches start with
// the named columns.
func (c *Corpus) Scan(ctx context.Context, names []string, fn func(Part) error) error {
	for i, set := range c.Sets {
		s := scanner{corpus: c, columns: set.Columns(c.View), names: slices.Clone(names)}
		if err := s.plan(); err != nil {
			return fmt.Errorf("%s: %w", set.Path, err)
		}
		var rows []Row
		described := make([]column.Column, len(s.names))
		for k, name := range s.names {
			described[k], _ = find(s.columns, name)
		}
		err := set.Scan(ctx, c.View, s.names, func(b *column.Batch) (err error) {
			if rows, err = s.read(b, rows[:0]); err != nil {
				return fmt.Errorf("%s: %w", set.Path, err)
			}
			return fn(Part{i, &column.Batch{Columns: described, Vectors: b.Vectors, Len: b.Len}, rows, s.time >= 0 && s.target >= 0})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// A scanner reads one dataset. Its positions are -1 for a missing column.
type scanner struct {
	corpus  *Corpus
	columns []column.Column
	names   []string

	label, time, source, target          int
	attempted, endReason, share, packets int
}

func (s *scanner) plan() error {
	text := func(c column.Column) bool { return c.Type == column.Text }
	instant := func(c column.Column) bool { return c.Type == column.Time }
	number := column.Column.Numeric
	s.label = s.want(labelColumn, text)
	if _, labeled := find(s.columns, labelColumn); labeled && s.label < 0 {
		return fmt.Errorf("column %q must hold text, such as benign or syn_flood", labelColumn)
	}
	s.attempted, s.endReason = s.want("attempted", number), s.want("end_reason", text)
	s.share, s.packets = s.want("attack_share", number), s.want("attack_packets", number)
	if s.corpus.View == column.Flows {
		s.time, s.source, s.target = s.want("start_time", instant), s.want("src_ip", text), s.want("dst_ip", text)
	} else {
		s.time, s.source, s.target = s.want("time", instant), -1, s.want("target", text)
	}
	return nil
}

func (s *scanner) want(name string, usable func(column.Column) bool) int {
	if c, ok := find(s.columns, name); !ok || !usable(c) {
		return -1
	}
	if !slices.Contains(s.names, name) {
		s.names = append(s.names, name)
	}
	return slices.Index(s.names, name)
}

func (s *scanner) read(b *column.Batch, rows []Row) ([]Row, error) {
	text := func(at, i int) []byte {
		if at < 0 {
			return nil
		}
		return b.Vectors[at].Text(i)
	}
	below := func(at, i int, limit float32) bool { return at >= 0 && b.Vectors[at].Number(i) < limit }
	benign := []byte(label.Benign)
	for i := range b.Len {
		name := benign
		if s.label >= 0 {
			name = text(s.label, i)
		}
		class, err := s.corpus.class(name)
		if err != nil {
			return nil, err
		}
		row := Row{Class: class, Source: text(s.source, i), Target: text(s.target, i)}
		if s.time >= 0 {
			row.Time = b.Vectors[s.time].Ints[i]
		}
		if s.packets >= 0 {
			row.AttackPackets = b.Vectors[s.packets].Number(i)
		}
		switch {
		case class < 0:
			row.Standing = Unknown
		case s.attempted >= 0 && !below(s.attempted, i, 1):
			row.Standing = Attempted
		case string(text(s.endReason, i)) == "evicted":
			row.Standing = Evicted
		case models.IsAttack(s.corpus.Classes[class]) && (below(s.share, i, faintShare) || below(s.packets, i, faintPackets)):
			row.Standing = Faint
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// class returns a label's number, or -1 for an unknown or empty one.
func (c *Corpus) class(text []byte) (int, error) {
	if class, ok := c.classOf[string(text)]; ok {
		return class, nil
	}
	name, class := label.Canonical(strings.TrimSpace(string(text))), -1
	if name != label.Unknown && name != "" {
		if class = slices.Index(c.Classes, name); class < 0 {
			class, c.Classes = len(c.Classes), append(c.Classes, name)
		}
	}
	if len(c.Classes) > models.MaxClasses {
		return 0, fmt.Errorf("it has more than %d different labels, the most that a model tells apart", models.MaxClasses)
	}
	c.classOf[string(text)] = class
	return class, nil
}

// A Census counts rows by class and standing, and settles which of them count.
type Census struct {
	unknown int64
	rows    [models.MaxClasses][Faint + 1]int64
}

// Add counts a row.
func (c *Census) Add(class int, s Standing) {
	if s == Unknown {
		c.unknown++
	} else {
		c.rows[class][s]++
	}
}

// Counts reports whether such rows are used, once all are added: the sound
// ones, and the evicted or faint ones of a class that has nothing better.
func (c *Census) Counts(class int, s Standing) bool {
	return s == Sound || (s == Evicted || s == Faint) && c.rows[class][Sound] == 0
}

// Used returns the number of a class's rows that count.
func (c *Census) Used(class int) (rows int64) {
	for s, n := range c.rows[class] {
		if c.Counts(class, Standing(s)) {
			rows += n
		}
	}
	return rows
}

// LeftOut returns the number of rows that do not count, by standing.
func (c *Census) LeftOut() map[string]int64 {
	left := map[string]int64{}
	if c.unknown > 0 {
		left[Unknown.String()] = c.unknown
	}
	for class := range c.rows {
		for s, n := range c.rows[class] {
			if n > 0 && !c.Counts(class, Standing(s)) {
				left[Standing(s).String()] += n
			}
		}
	}
	return left
}

// Tell spells counts of rows for a person, such as "12 benign, 3 syn".
func Tell(counts map[string]int64) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, humanize.Comma(counts[name])+" "+models.Printable(name))
	}
	return strings.Join(parts, ", ")
}
