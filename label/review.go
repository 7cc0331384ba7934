package label

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"weir/label/schedule"
	"weir/label/truth"
)

// A Report says what the labels matched.
type Report struct {
	Rules    []RuleReport   `json:"rules,omitempty"`
	Imports  []ImportReport `json:"imports,omitempty"`
	Warnings []string       `json:"warnings,omitempty"`
}

// A RuleReport counts one rule's packets.
type RuleReport struct {
	Rule     string   `json:"rule"` // as label_rule has it
	Label    string   `json:"label"`
	Origin   string   `json:"origin"`
	Packets  uint64   `json:"packets"` // that travel the rule's way
	Replies  uint64   `json:"replies"`
	Labelled uint64   `json:"labelled"`           // those of both that no earlier rule took
	Overlaps []string `json:"overlaps,omitempty"` // up to five earlier rules that took the others
}

// An ImportReport counts the rows of one file of ground truth.
type ImportReport struct {
	File   string `json:"file"`
	Format string `json:"format"`
	truth.Count
	Unreadable     int                    `json:"unreadable"`
	Labels         map[string]truth.Count `json:"labels"`
	UnmatchedLines []int                  `json:"unmatched_lines,omitempty"` // the first five
}

// maxWarnings is how many rules of a schedule are warned of one by one.
const maxWarnings = 10

// A review gathers findings.
type review struct {
	Report
	matched   bool   // something matched that is not a mere fallback
	misfit    string // the first sign of a wrong clock
	unmatched string // the best account of why nothing matches
}

// Review reports on the labels once all taggers have finished. It also returns
// an error if they are likely wrong: if nothing matches, or if what matches
// nothing would fit with another clock.
func (r *Rules) Review() (*Report, error) {
	var v review
	if r.index != nil {
		r.reviewRules(&v)
	}
	if r.table != nil {
		r.reviewImports(&v)
	}
	refusal := v.misfit
	if refusal == "" && !v.matched && v.unmatched != "" {
		refusal = v.unmatched + continued + r.span()
	}
	if refusal == "" {
		return &v.Report, nil
	}
	if r.options.AllowUnmatched {
		first, _, _ := strings.Cut(refusal, continued)
		v.Warnings = append(slices.DeleteFunc(v.Warnings, func(w string) bool { return strings.HasPrefix(w, first) }), refusal)
		return &v.Report, nil
	}
	return &v.Report, errors.New(refusal + continued + "if the labels are right as they are, pass --allow-unmatched")
}

func (r *Rules) reviewRules(v *review) {
	var warnings []string
	var best *schedule.Fit
	for n, o := range r.index.Review() {
		rule := &r.rules[n]
		report := RuleReport{r.meanings[n].rule, rule.Label, rule.Origin, o.Packets, o.Replies, o.Labelled, nil}
		for _, other := range o.Overlaps {
			report.Overlaps = append(report.Overlaps, r.meanings[other].rule)
		}
		v.Rules = append(v.Rules, report)
		v.matched = v.matched || o.Packets+o.Replies > 0 && (!catchAll(rule) || IsAttack(rule.Label))
		warning := fmt.Sprintf("%s: rule %q ", rule.Origin, cmp.Or(rule.Name, rule.Label))
		switch {
		case o.Packets+o.Replies == 0:
			warning += "matches no packet" + during(rule.Start, rule.End)
			v.unmatched = cmp.Or(v.unmatched, warning)
			if fit := o.Fit; fit != nil && fit.Beats(best) {
				best, v.unmatched = fit, warning+continued+traffic(rule, fit.First, fit.Last)+"; "+r.cure(fit.Slip, cmp.Or(rule.Start, rule.End))
			}
		case o.Labelled == 0:
			warning += "labels nothing: its packets go to the earlier " + strings.Join(report.Overlaps, ", ")
		case o.Packets == 0:
			warning += "matches only packets that travel the other way, so it labels flows and no window; are src and dst swapped?"
		default:
			continue
		}
		warnings = append(warnings, warning)
	}
	if more := len(warnings) - maxWarnings; more > 0 {
		warnings = append(warnings[:maxWarnings], fmt.Sprintf("%d more rules label nothing or only replies; weir label check lists them", more))
	}
	if v.Warnings = warnings; best != nil && best.Convincing {
		v.misfit = v.unmatched
	}
}

func (r *Rules) reviewImports(v *review) {
	for n, o := range r.table.Review() {
		f := &r.table.Files[n]
		v.Imports = append(v.Imports, ImportReport{f.Name, f.Format, truth.Count{Rows: f.Rows, Matched: o.Matched}, f.Unreadable, o.Labels, o.Unmatched})
		v.matched = v.matched || o.Matched > 0
		if f.Unreadable > 0 {
			v.Warnings = append(v.Warnings, fmt.Sprintf("%s; unreadable rows left out: %d", f.Problem, f.Unreadable))
		}
		if o.Matched == f.Rows {
			continue
		}
		warning := fmt.Sprintf("%s: %d of %d rows match no traffic, the first on line %d", f.Name, f.Rows-o.Matched, f.Rows, slices.Min(o.Unmatched))
		if fit := o.Fit; fit != nil {
			warning += fmt.Sprintf("%sline %d starts at %s and its packets at %s; %s", continued, fit.Line,
				fit.Written.UTC().Format(time.DateTime), fit.Seen.UTC().Format(time.DateTime+" MST"), r.cure(fit.Slip, fit.Written))
			v.misfit = cmp.Or(v.misfit, warning)
		}
		v.Warnings, v.unmatched = append(v.Warnings, warning), cmp.Or(v.unmatched, warning)
	}
}

// span says when the traffic was, since nothing matched it.
func (r *Rules) span() string {
	first, last := int64(math.MaxInt64), int64(math.MinInt64)
	for _, t := range r.taggers {
		first, last = min(first, t.first), max(last, t.last)
	}
	if first == math.MaxInt64 {
		return "no label matches anything: the input has no IP packets"
	}
	return "no label matches anything; the input's packets lie" + during(time.Unix(0, first), time.Unix(1, last))
}
