package train

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"weir/features/column"
	"weir/train/corpus"
)

// A Summary says how a run went.
type Summary struct {
	View      column.View      `json:"view"`
	Rows      map[string]int64 `json:"rows"`     // by class
	LeftOut   map[string]int64 `json:"left_out"` // by reason
	Columns   int              `json:"columns"`
	Rounds    int              `json:"rounds"`
	Trees     int              `json:"trees"`
	Threshold float32          `json:"threshold"`
	Held      *Held            `json:"held_out,omitempty"`
	Notes     []string         `json:"notes,omitempty"`
}

// Held is the result on the held-out rows, at the threshold.
type Held struct {
	Rows   int     `json:"rows"`
	Recall float64 `json:"recall"`
	FPR    float64 `json:"false_positive_rate"`
	// Refitted says that the model was then fitted again, on these rows too.
	Refitted bool `json:"refitted"`
}

func (s *Summary) String() string {
	lines := []string{
		fmt.Sprintf("%d trees on %d columns, threshold %.4g", s.Trees, s.Columns, s.Threshold),
		fmt.Sprintf("  %-9s %s", s.View, corpus.Tell(s.Rows)),
	}
	if len(s.LeftOut) > 0 {
		lines = append(lines, "  left out  "+corpus.Tell(s.LeftOut))
	}
	if h := s.Held; h != nil {
		line := fmt.Sprintf("  held out  %s rows: recall %.4g%%, false positives %.3g%%", humanize.Comma(int64(h.Rows)), 100*h.Recall, 100*h.FPR)
		if h.Refitted {
			line += "; then fitted again on all rows"
		}
		lines = append(lines, line)
	}
	for _, note := range s.Notes {
		lines = append(lines, "  note      "+note)
	}
	return strings.Join(lines, "\n")
}
