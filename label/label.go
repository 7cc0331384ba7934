// Package label gives rows their class, from schedules of rules and from
// imported ground truth. A Tagger marks packets before features are extracted,
// a Labeler turns each row's marks into columns, and Review checks afterwards
// that the labels fit the traffic.
package label

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"weir/features/tag"
	"weir/label/internal/class"
	"weir/label/schedule"
	"weir/label/truth"
)

// A Rule is one entry of a schedule.
type Rule = schedule.Rule

// Options settle what label files leave open. They are named after their flags.
type Options struct {
	// Timezone is that of times without one: a name, or an offset such as UTC-3.
	Timezone string
	// DateOrder is "dmy" or "mdy", for dates such as 05/07/2017.
	DateOrder string
	// Offset is added to every time.
	Offset time.Duration
	// Default is the label of traffic that nothing matches. If empty, it is
	// Unknown when ground truth is imported or a rule calls everything so, and otherwise Benign.
	Default string
	// AllowUnmatched makes Review report what it would refuse.
	AllowUnmatched bool
	// Progress, if set, is told how many bytes have been read. Its error stops Load.
	Progress func(done, total int64) error
}

// Rules are the labels of one run. Their methods are safe for concurrent use,
// but for Review.
//
// The tags below len(rules) are the schedules' rules, and the others the table's.
type Rules struct {
	options  Options
	sources  []Source
	rules    []Rule
	index    *schedule.Index // nil without rules
	table    *truth.Table    // nil without imported rows
	meanings []meaning       // by window tag
	fallback meaning
	labels   int // the different ones

	mu      sync.Mutex
	taggers []*tagger
}

// A meaning is what a tag puts in the label columns.
type meaning struct {
	label, rule, detail string
	kind                class.Kind
	number              int // is the same for the same label
	attempted           schedule.Attempted
}

// New returns the labels of a schedule that was built in code.
func New(rules []Rule) (*Rules, error) {
	r := &Rules{rules: slices.Clone(rules)}
	for i := range r.rules {
		rule := &r.rules[i]
		rule.Origin = cmp.Or(rule.Origin, fmt.Sprintf("rule %d", i+1))
		if err := rule.Check(); err != nil {
			return nil, fmt.Errorf("%s: %w", rule.Origin, err)
		}
	}
	return r, r.prepare()
}

// WriteSchedule writes rules as a CSV schedule.
func WriteSchedule(w io.Writer, rules []Rule) error { return schedule.Write(w, rules) }

func (r *Rules) prepare() error {
	fallback := Benign
	for i := range r.rules {
		rule := &r.rules[i]
		if r.table != nil && catchAll(rule) {
			return fmt.Errorf("%s: the rule matches everything, and would hide the imported ground truth; use --default-label instead", rule.Origin)
		}
		if catchAll(rule) && class.Of(rule.Label) == class.Unknown { // also for a window without packets
			fallback = Unknown
		}
		name := cmp.Or(rule.Name, fmt.Sprintf("%s#%d", rule.Label, i+1))
		r.meanings = append(r.meanings, meaning{label: rule.Label, rule: name, kind: class.Of(rule.Label), attempted: rule.Attempted})
	}
	if len(r.rules) > 0 {
		r.index = schedule.NewIndex(r.rules)
	}
	if r.table != nil {
		fallback = Unknown
		if r.table.Seal(); len(r.table.Classes) == 0 {
			return errors.New(r.table.Files[0].Name + " labels no traffic: it has no alerts or rows")
		}
		for _, c := range r.table.Classes {
			m := meaning{label: c.Label, rule: filepath.Base(r.table.Files[c.File].Name), kind: class.Of(c.Label)}
			if c.Detail != "" {
				m.detail = " (" + c.Detail + ")"
			}
			if c.Attempted {
				m.attempted = schedule.Always
			}
			r.meanings = append(r.meanings, m)
		}
		r.meanings = append(r.meanings, meaning{label: Benign, rule: ReplyRule, kind: class.Benign})
	}
	fallback = cmp.Or(r.options.Default, fallback)
	r.fallback = meaning{label: fallback, rule: DefaultRule, kind: class.Of(fallback)}
	numbers := map[string]int{fallback: 0}
	for i := range r.meanings {
		m := &r.meanings[i]
		if _, ok := numbers[m.label]; !ok {
			numbers[m.label] = len(numbers)
		}
		m.number = numbers[m.label]
	}
	r.labels = len(numbers)
	return nil
}

func catchAll(r *Rule) bool { return r.All() && !r.Timed() }

// flowMeaning also returns the line of an imported row, or 0.
func (r *Rules) flowMeaning(t tag.Tag) (*meaning, int) {
	if base := tag.Tag(len(r.rules)); t >= base && t != tag.None {
		c, line := r.table.Row(t - base)
		return &r.meanings[len(r.rules)+c], line
	}
	return r.windowMeaning(t), 0
}

func (r *Rules) windowMeaning(t tag.Tag) *meaning {
	if t == tag.None {
		return &r.fallback
	}
	return &r.meanings[t]
}

// A Manifest is what a dataset records of its labels: every rule, with its times
// resolved, and which ground truth was imported and how.
type Manifest struct {
	Sources   []Source `json:"sources,omitempty"`
	Timezone  string   `json:"timezone,omitempty"`
	DateOrder string   `json:"date_order,omitempty"`
	Offset    string   `json:"offset,omitempty"` // is part of the rules' times already
	Default   string   `json:"default"`
	Rules     []Rule   `json:"rules,omitempty"`
}

// Manifest returns what is needed to label the same rows again.
func (r *Rules) Manifest() Manifest {
	m := Manifest{Sources: r.sources, Timezone: r.options.Timezone, DateOrder: r.options.DateOrder, Default: r.fallback.label, Rules: r.rules}
	if r.options.Offset != 0 {
		m.Offset = r.options.Offset.String()
	}
	return m
}
