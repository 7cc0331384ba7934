package origin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"weir/datasets"
	"weir/datasets/internal/vector"
	"weir/features/column"
	"weir/label"
)

// Second is in the microseconds that rows' times count.
const Second = 1_000_000

const (
	maxClasses = 1000
	// pause ends an episode whose rows name no rule of a schedule.
	pause = 60 * Second
)

// An Index numbers what the rows of any number of views and datasets share.
// Its zero value is empty.
type Index struct {
	Classes []string // "" for rows without a label
	Spans   []Span
	Targets []string

	classes, targets map[string]int32
	spans            map[spanKey]int32
	hits             map[hit]struct{}
	isRule           map[string]bool // true for a schedule's rule, false for a file of ground truth
}

// A Span is the rows of one class under one rule. Without a rule it is those of
// one minute, and of a background class all of them.
type Span struct {
	Class       int32
	Rule        string
	First, Last int64
}

type spanKey struct {
	class  int32
	rule   string
	minute int64
}

// A hit says that a span has rows for a host.
type hit struct {
	host uint64
	span int32
}

// Background reports whether a class goes on all the time, and so has no episodes.
func Background(class string) bool {
	class = label.Canonical(class)
	return class == "" || class == label.Benign || class == label.Unknown
}

// Class returns the class of a row.
func (x *Index) Class(r *Rows, row int) int32 { return x.Spans[r.Span[row]].Class }

// SortedClasses returns the classes' numbers in the order of their names.
func (x *Index) SortedClasses() []int32 {
	return slices.SortedFunc(maps.Values(x.classes), func(a, b int32) int { return cmp.Compare(x.Classes[a], x.Classes[b]) })
}

func intern(numbers *map[string]int32, names *[]string, name []byte) int32 {
	n, known := (*numbers)[string(name)]
	if !known {
		if *numbers == nil {
			*numbers = map[string]int32{}
		}
		n, *names = int32(len(*names)), append(*names, string(name))
		(*numbers)[(*names)[n]] = n
	}
	return n
}

func (x *Index) target(name []byte) int32 { return intern(&x.targets, &x.Targets, name) }

func text(v *column.Vector, row int) []byte {
	if v == nil {
		return nil
	}
	return v.Text(row)
}

func (x *Index) addSpans(to []int32, b *column.Batch, times []int64, targets *column.Vector) ([]int32, error) {
	labels, rules := find(b, "label", column.Text), find(b, "label_rule", column.Text)
	var key spanKey
	var background bool
	span := int32(-1)
	for i, t := range times {
		// Most rows are like the last one, which saves the look-ups.
		same := i > 0 && bytes.Equal(text(labels, i), text(labels, i-1)) && bytes.Equal(text(rules, i), text(rules, i-1))
		if !same {
			if key = (spanKey{class: intern(&x.classes, &x.Classes, text(labels, i))}); len(x.Classes) > maxClasses {
				return nil, fmt.Errorf("column \"label\" has more than %d classes", maxClasses)
			}
			if background = Background(x.Classes[key.class]); !background {
				key.rule = x.scheduled(text(rules, i))
			}
		}
		if !background && key.rule == "" && key.minute != t/pause {
			key.minute, same = t/pause, false
		}
		if !same {
			span = x.span(key, t)
		}
		s := &x.Spans[span]
		s.First, s.Last = min(s.First, t), max(s.Last, t)
		if host := text(targets, i); key.rule != "" && (!same || !bytes.Equal(host, text(targets, i-1))) && !bytes.ContainsRune(host, '/') {
			x.hits[hit{vector.HashText(host), span}] = struct{}{}
		}
		to = append(to, span)
	}
	return to, nil
}

func (x *Index) span(key spanKey, t int64) int32 {
	n, known := x.spans[key]
	if !known {
		n = int32(len(x.Spans))
		x.spans[key], x.Spans = n, append(x.Spans, Span{key.class, key.rule, t, t})
	}
	return n
}

// learnRules notes the names of a manifest's rules and label files.
func (x *Index) learnRules(m *datasets.Manifest) {
	if x.spans == nil {
		x.spans, x.hits, x.isRule = map[spanKey]int32{}, map[hit]struct{}{}, map[string]bool{label.DefaultRule: false}
	}
	var labels struct{ Rules, Sources []struct{ Name string } }
	_ = json.Unmarshal(m.Rules, &labels) // without them, scheduled goes by the names' form
	for _, source := range labels.Sources {
		x.isRule[filepath.Base(source.Name)] = false
	}
	for _, rule := range labels.Rules {
		x.isRule[rule.Name] = true
	}
}

// scheduled returns a label_rule if it is a schedule's, or else "". Imported
// ground truth has "FILE:LINE (DETAIL)" on each flow and "FILE (DETAIL)" on
// windows, and neither marks an episode.
func (x *Index) scheduled(rule []byte) string {
	if x.isRule[string(rule)] {
		return string(rule)
	}
	stem, _, _ := bytes.Cut(rule, []byte(" ("))
	unnumbered := bytes.TrimRight(stem, "0123456789")
	file, imported := bytes.CutSuffix(unnumbered, []byte(":"))
	if imported {
		stem = file
	}
	is, known := x.isRule[string(stem)]
	if imported && !known {
		x.isRule[string(stem)] = false
	}
	if imported || known && !is {
		return ""
	}
	return string(rule)
}
