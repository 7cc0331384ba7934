package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"weir/capture"
	"weir/capture/anonymize"
	"weir/datasets"
	"weir/features"
	"weir/features/column"
	"weir/features/flow"
	"weir/features/window"
	"weir/label"
)

// DefaultMemory is the flow table's cap, in bytes, unless one is given.
const DefaultMemory = 192 << 20

// ExtractOptions describe a dataset.
type ExtractOptions struct {
	Dir       string
	Overwrite bool
	Format    datasets.Format
	Views     []column.View
	Columns   []string // sets and names; nil for the defaults
	Headings  string   // another program's, for flows as CSV
	Settings  features.Settings
	Rules     *label.Rules      // nil for no labels
	Anonymize *anonymize.Mapper // nil keeps the addresses
	Memory    int64
	Workers   int
	SHA256    bool
	// Recorded goes into the manifest as the settings that rebuild the dataset.
	Recorded map[string]string
}

// Extracted is the account of a new dataset.
type Extracted struct {
	Dataset string `json:"dataset"`
	Account
	Views map[column.View]Rows `json:"views"`
}

// Rows counts a view's rows.
type Rows struct {
	Rows    int64            `json:"rows"`
	Classes map[string]int64 `json:"classes,omitempty"`
}

// Extract builds a dataset. When ctx is done it finishes the dataset with what
// has been read. If it fails, it leaves nothing.
func Extract(ctx context.Context, source capture.Source, o ExtractOptions) (*Extracted, error) {
	if err := o.Settings.Check(); err != nil {
		return nil, err
	}
	x := extraction{ExtractOptions: o}
	job, err := x.plan()
	if err != nil {
		return nil, err
	}
	if x.writer, err = datasets.Create(o.Dir, datasets.Options{Format: o.Format, Overwrite: o.Overwrite, Pinned: o.Settings.Pinned}); err != nil {
		return nil, err
	}
	defer x.writer.Abort()
	if err := x.connect(&job); err != nil {
		return nil, err
	}
	account, err := Run(ctx, source, job)
	if err != nil {
		return nil, err
	}
	return x.commit(context.WithoutCancel(ctx), account)
}

type extraction struct {
	ExtractOptions
	columns map[column.View][]column.Column
	writer  *datasets.Writer
	budget  *flow.Budget
	windows window.Options
}

// plan chooses the columns and sets up the views.
func (x *extraction) plan() (Job, error) {
	job := Job{Workers: x.Workers, Config: features.Config{Settings: x.Settings}}
	if x.Anonymize != nil {
		// A row's worker shows in its file and place, and follows from the real addresses.
		job.Workers, job.Config.Disguise = 1, flow.Disguise{Addr: x.Anonymize.Addr, MAC: x.Anonymize.MAC}
	}
	names, err := features.Choose(x.Views, x.Columns)
	if err != nil {
		return job, fmt.Errorf("--columns: %w", err)
	}
	if x.Rules != nil {
		job.Tagger = x.Rules.Tagger
		for view := range names {
			names[view] = append(names[view], x.Rules.Needs(view)...)
		}
	}
	x.columns = map[column.View][]column.Column{}
	if names[column.Flows] != nil {
		x.budget = flow.NewBudget(x.Memory)
		job.Config.Flows, job.Config.Budget = flow.Select(names[column.Flows]), x.budget
		if x.Headings != "" {
			if job.Config.Flows, err = x.headed(); err != nil {
				return job, err
			}
		}
		x.columns[column.Flows] = job.Config.Flows.Columns()
	}
	if names[column.Windows] != nil {
		x.windows = window.Options{Columns: names[column.Windows], Tagged: x.Rules != nil, Disguise: job.Config.Disguise.Addr}
		job.Judge = window.NewJudge(x.windows)
		x.columns[column.Windows] = job.Judge.Columns()
	}
	if x.Headings != "" && job.Config.Flows == nil {
		return job, errors.New("--headings is for the flows view")
	}
	return job, nil
}

// connect leads the job's rows to the dataset.
func (x *extraction) connect(job *Job) error {
	for view, columns := range x.columns {
		// A view without rows still has a file that shows its columns.
		if err := x.output(view, 0)(column.NewBatch(columns)); err != nil {
			return err
		}
	}
	if job.Config.Flows != nil {
		job.Flows = func(worker int) func(*column.Batch) error { return x.output(column.Flows, worker) }
	}
	if job.Judge != nil {
		job.Windows = gather(x.output(column.Windows, 0))
	}
	return nil
}

// gather leaves out the steps without rows.
func gather(write func(*column.Batch) error) func([]*window.Row, *column.Batch) error {
	return func(_ []*window.Row, b *column.Batch) error {
		if b.Len == 0 {
			return nil
		}
		return write(b)
	}
}

// output returns the function that labels rows and writes them to one part of a view.
func (x *extraction) output(view column.View, n int) func(*column.Batch) error {
	write := x.writer.Part(view, n).Write
	if view == column.Flows && x.Headings != "" {
		write = relabel(x.Headings, write)
	}
	if x.Anonymize != nil {
		write = anonymizeRows(x.Anonymize, write)
	}
	if x.Rules == nil {
		return write
	}
	labeler := x.Rules.Labeler(view)
	return func(b *column.Batch) error { return write(labeler.Label(b)) }
}

func (x *extraction) commit(ctx context.Context, account Account) (*Extracted, error) {
	m := &datasets.Manifest{Interrupted: account.Interrupted, Packets: account.Packets, Clock: datasets.Clock(account.Clock), Settings: x.Recorded}
	if x.Rules != nil {
		report, err := x.Rules.Review()
		switch {
		case err != nil && !account.Interrupted: // else its traffic may lie in the unread part
			return nil, err
		case err != nil:
			account.Warnings = append(account.Warnings, err.Error())
		default:
			account.Warnings = append(account.Warnings, report.Warnings...)
		}
		if m.Rules, err = json.Marshal(x.Rules.Manifest()); err != nil {
			return nil, err
		}
	}
	for _, in := range account.Inputs {
		input := datasets.Input{Name: in.Name, Format: in.Format, Packets: in.Packets, Damage: in.Damage}
		if err := input.Hash(ctx, x.SHA256); err != nil {
			return nil, err
		}
		m.Inputs = append(m.Inputs, input)
	}
	x.warnOfEvictions(&account)
	m.Warnings = slices.Clone(account.Warnings)
	if x.Anonymize != nil {
		if err := anonymizeManifest(x.Anonymize, m); err != nil {
			return nil, err
		}
	}
	if err := x.writer.Commit(m); err != nil {
		return nil, err
	}
	return extracted(x.Dir, account, m), nil
}

func extracted(dir string, account Account, m *datasets.Manifest) *Extracted {
	done := &Extracted{Dataset: dir, Account: account, Views: map[column.View]Rows{}}
	for view, v := range m.Views {
		done.Views[view] = Rows{v.Rows, v.Classes}
	}
	if v := m.Views[column.Windows]; v != nil && v.Rows == 0 && account.Packets.Used > 0 {
		done.Warnings = append(done.Warnings, fmt.Sprintf("the windows view is empty, since no target got %d packets in a second or %d connections in ten", window.FloorPackets, window.FloorConnections))
	}
	return done
}

func (x *extraction) warnOfEvictions(account *Account) {
	if x.budget != nil && x.budget.Evicted() > 0 {
		account.Warnings = append(account.Warnings,
			"the flow table was full, so some flows were written early, with end_reason \"evicted\"; no packet is missing, and --memory makes room")
	}
}
