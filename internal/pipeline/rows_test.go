package pipeline_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"weir/capture"
	"weir/features"
	"weir/features/column"
	"weir/features/flow"
	"weir/features/window"
	"weir/internal/pipeline"
	. "weir/internal/testpacket"
)

const (
	us  = time.Microsecond
	ms  = time.Millisecond
	sec = time.Second
)

// A row holds numbers as float64, text as string and lists as []int64.
type row map[string]any

func rowsOf(t rapid.TB, b *column.Batch) []row {
	rows := make([]row, b.Len)
	for i := range rows {
		rows[i] = row{}
		for c, col := range b.Columns {
			switch v := &b.Vectors[c]; col.Type {
			case column.Text:
				rows[i][col.Name] = string(v.Text(i))
			case column.List:
				rows[i][col.Name] = slices.Clone(v.List(i))
			case column.Float32:
				rows[i][col.Name] = float64(v.Floats[i])
			default:
				rows[i][col.Name] = float64(v.Ints[i])
			}
			if n, ok := rows[i][col.Name].(float64); ok && (math.IsNaN(n) || math.IsInf(n, 0) || b.Vectors[c].Zero && n != 0) {
				t.Errorf("%s is %v, in a vector with Zero %v", col.Name, n, b.Vectors[c].Zero)
			}
		}
	}
	return rows
}

// A setup is how a test meters its packets. The zero value has the defaults.
type setup struct {
	change  func(*features.Settings)
	columns []string // of flows; nil for all
	workers int
	memory  int64
}

type metered struct {
	flows, windows []row
	pipeline.Account
}

func (s setup) config() features.Config {
	c := features.Config{Settings: features.DefaultSettings(), Flows: flow.Select(s.columns), Budget: flow.NewBudget(pipeline.DefaultMemory), Windows: true}
	if s.change != nil {
		s.change(&c.Settings)
	}
	if s.memory > 0 {
		c.Budget = flow.NewBudget(s.memory)
	}
	return c
}

func (s setup) run(t rapid.TB, source capture.Source) (m metered) {
	t.Helper()
	var mu sync.Mutex
	var err error
	m.Account, err = pipeline.Run(context.Background(), source, pipeline.Job{
		Config: s.config(), Workers: s.workers, Judge: window.NewJudge(window.Options{}),
		Flows: func(int) func(*column.Batch) error {
			return func(b *column.Batch) error {
				mu.Lock()
				defer mu.Unlock()
				m.flows = append(m.flows, rowsOf(t, b)...)
				return nil
			}
		},
		Windows: func(_ []*window.Row, b *column.Batch) error {
			m.windows = append(m.windows, rowsOf(t, b)...)
			return nil
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	sortFlows(m.flows)
	return m
}

// sortFlows orders rows by start and sender, and then by all else.
func sortFlows(rows []row) {
	key := func(r row) string {
		return fmt.Sprintf("%017.0f %v %v", r["start_time"], r["src_ip"], r["community_id"])
	}
	for _, r := range rows {
		r[""] = key(r)
	}
	slices.SortFunc(rows, func(a, b row) int {
		if order := strings.Compare(a[""].(string), b[""].(string)); order != 0 {
			return order
		}
		return strings.Compare(fmt.Sprint(a), fmt.Sprint(b))
	})
}

func (s setup) extract(t *testing.T, records ...capture.Record) []row {
	t.Helper()
	return s.run(t, Source(3, records...)).flows
}

func extract(t *testing.T, records ...capture.Record) []row {
	t.Helper()
	return setup{}.extract(t, records...)
}

// expect checks the number of rows, and the columns that want names.
func expect(t *testing.T, got []row, want ...row) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d rows, want %d", len(got), len(want))
	}
	for i := range want {
		for name, value := range want[i] {
			switch n := value.(type) {
			case float64: // as the real columns hold it
				value = float64(float32(n))
			case int:
				value = float64(n)
			case time.Duration:
				value = float64(n.Microseconds())
			case time.Time:
				value = float64(n.UnixMicro())
			}
			if !cmp.Equal(got[i][name], value) {
				t.Errorf("row %d: %s is %v, want %v", i, name, got[i][name], value)
			}
		}
	}
}

func total(rows []row, names ...string) (sum int64) {
	for _, r := range rows {
		for _, name := range names {
			sum += int64(r[name].(float64))
		}
	}
	return sum
}
