// Package label gives rows their class, from schedules of rules and from
// imported ground truth. A Tagger marks packets before features are extracted,
// a Labeler turns each row's marks into columns, and Review checks afterwards
// that the rules fit the traffic.
package label

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"weir/capture/packet"
	"weir/features/tag"
	"weir/label/schedule"
	"weir/label/stamp"
)

// A Rule is one entry of a schedule.
type Rule = schedule.Rule

// Options settle what label files leave open.
type Options struct {
	Timezone string `json:"timezone,omitempty"`
}

// Rules are the labels of one run.
type Rules struct {
	rules    []Rule
	meanings []meaning
	fallback meaning
}

type meaning struct {
	label, rule, detail string
	kind                kind
	attempted           schedule.Attempted
}

// New returns the labels of a schedule that was built in code.
func New(rules []Rule) (*Rules, error) {
	r := &Rules{rules: rules, fallback: meaning{label: Benign, rule: DefaultRule, kind: benign}}
	for i, rule := range rules {
		if err := rule.Check(); err != nil {
			return nil, fmt.Errorf("rule %d: %w", i+1, err)
		}
		r.meanings = append(r.meanings, meaning{label: rule.Label, rule: cmp.Or(rule.Name, fmt.Sprintf("%s#%d", rule.Label, i+1)), kind: kindOf(rule.Label), attempted: rule.Attempted})
	}
	return r, nil
}

// WriteSchedule writes rules as a CSV schedule.
func WriteSchedule(w io.Writer, rules []Rule) error { return schedule.Write(w, rules) }

// Load reads one label file.
func Load(path string, o Options) (*Rules, error) { return LoadAll([]string{path}, o) }

// LoadAll reads label files. Earlier ones win.
func LoadAll(paths []string, o Options) (*Rules, error) {
	var times stamp.Parser
	var err error
	if o.Timezone != "" {
		if times.Zone, err = stamp.Zone(o.Timezone); err != nil {
			return nil, err
		}
	}
	var all []Rule
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		rules, err := schedule.Parse(path, string(text), times)
		if err != nil {
			return nil, err
		}
		all = append(all, rules...)
	}
	return New(all)
}

// A Manifest is what a dataset records of its labels.
type Manifest struct {
	Default string `json:"default"`
	Rules   []Rule `json:"rules,omitempty"`
}

// Manifest returns what is needed to label the same rows again.
func (r *Rules) Manifest() Manifest { return Manifest{r.fallback.label, r.rules} }

// A Report says what the rules matched.
type Report struct {
	Warnings []string `json:"warnings,omitempty"`
}

// Review reports on the rules once all taggers have finished.
func (r *Rules) Review() (*Report, error) { return &Report{}, nil }

// Tagger returns a new tagger.
func (r *Rules) Tagger() tag.Tagger { return tagger{r} }

type tagger struct{ *Rules }

func (t tagger) Tag(headers []packet.Header, tags []tag.Pair) {
	for i := range headers {
		h, pair := &headers[i], tag.Pair{Flow: tag.None, Window: tag.None}
		back := h.Reverse()
		for n := len(t.rules) - 1; n >= 0; n-- {
			if from, to := t.rules[n].Span(); h.Time < from || h.Time >= to {
				continue
			}
			if t.rules[n].Tuple(&h.Tuple) {
				pair = tag.Pair{Flow: tag.Tag(n), Window: tag.Tag(n)}
			} else if t.rules[n].Tuple(&back) {
				pair.Flow = tag.Tag(n)
			}
		}
		tags[i] = pair
	}
}

func (r *Rules) flowMeaning(t tag.Tag) (*meaning, int) { return r.windowMeaning(t), 0 }

func (r *Rules) windowMeaning(t tag.Tag) *meaning {
	if t == tag.None {
		return &r.fallback
	}
	return &r.meanings[t]
}
