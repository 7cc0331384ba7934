package pipeline

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"weir/capture"
	"weir/capture/packet"
	"weir/capture/sieve"
	"weir/datasets"
	"weir/features/column"
	"weir/infer/incident"
	"weir/internal/kafka"
	"weir/internal/service"
	"weir/internal/store"
)

// ServeOptions make a command a member of a consumer group.
type ServeOptions struct {
	service.Options
	Sieve sieve.Options
}

// Served is what one member has done, from its start to its stop.
type Served struct {
	Group string `json:"group"`
	Account
	incident.Totals
}

// ServeExtract adds a topic's rows to a dataset, with the group's other members, until ctx is done.
func ServeExtract(ctx context.Context, s ServeOptions, o ExtractOptions) (*Served, error) {
	x, err := shareExtraction(o)
	if err != nil {
		return nil, err
	}
	s.Fixed, s.Shared = x.shape(), map[string]string{"--output": o.Dir}
	if !store.IsRemote(o.Dir) {
		s.Shared["--output"], _ = filepath.Abs(o.Dir) // if that fails, so will writing
	}
	return serve(ctx, s, x, &x.extraction)
}

// ServeDetect judges a topic, with the group's other members, until ctx is done.
// Flush returns once a crash could lose none of the alerts so far.
func ServeDetect(ctx context.Context, s ServeOptions, o DetectOptions, flush func() error) (*Served, error) {
	d, err := shareDetection(o, flush)
	if err != nil {
		return nil, err
	}
	card := &d.Model.Card
	s.Fixed = map[string]string{"the command": "detect", "the model's view": string(card.View)}
	if card.View == column.Flows { // its open flows hold only what it reads
		s.Fixed["the model's inputs and classes"] = digest(definitions(card.Columns), card.Classes, card.Settings)
	}
	s.Shared = map[string]string{"the digest of --model": digest(d.Model.Bytes), "the digest of --protect and --groups": digest(d.Site.String()), "--sensor": d.Sensor}
	return serve(ctx, s, d, nil)
}

// digest stands for values that are too long to show.
func digest(values ...any) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(values) // they are plain data
	return fmt.Sprintf("%x", sum.Sum(nil)[:6])
}

func definitions(columns []column.Column) (names []string) {
	for _, c := range columns {
		names = append(names, fmt.Sprint(c.Name, c.Revision))
	}
	return names
}

// A member does its part of an analysis.
type member struct {
	*service.Group
	analysis
	sieve sieve.Options
	// summaries is the group's own topic.
	summaries kafka.Location

	dataset    *datasets.Growing // nil for detection
	extraction *extraction

	mu     sync.Mutex
	served Served
}

// serve runs an analysis, which has a dataset if x is set.
func serve(ctx context.Context, s ServeOptions, a analysis, x *extraction) (*Served, error) {
	if len(s.Sieve.Mirrors) > 0 {
		return nil, errors.New("give --mirror to the probe: partitions go by the outermost addresses, so a group cannot strip tunnels")
	}
	if !s.Sieve.From.IsZero() || !s.Sieve.Until.IsZero() {
		return nil, errors.New("--from and --until cannot go with --group; read the topic with --until-end, or its archive")
	}
	shared := map[string]string{"--filter": s.Sieve.Filter, "--dedup": fmt.Sprint(s.Sieve.Dedup)}
	maps.Copy(shared, s.Shared)
	s.Shared = shared
	g, err := service.Open(ctx, s.Options)
	served := Served{Group: s.Name, Account: plainAccount(capture.Report{}, [packet.Skips]int64{})}
	if errors.Is(err, service.ErrStopped) {
		return &served, nil
	} else if err != nil {
		return nil, err
	}
	m := &member{Group: g, analysis: a, sieve: s.Sieve, summaries: g.At, extraction: x, served: served}
	m.summaries.Topic = fmt.Sprintf("weir-summaries.%s.%s", g.Name, g.ID)
	m.summaries.Partitions, m.summaries.Replicas, m.summaries.Compression = g.Partitions, g.Replicas, "snappy"
	if x != nil {
		if m.dataset, err = datasets.Grow(x.Dir, m.ID, g.Begun); err != nil {
			return nil, err
		}
	}
	err = m.Run(ctx, func(partition int) []service.Duty {
		name := dutyName(partition)
		duties := []service.Duty{{Name: name, New: func(ctx context.Context, claim service.Claim) service.Task {
			return &lanesTask{turn: m.newTurn(ctx, name, claim), partition: partition}
		}}}
		if partition == 0 && m.judged() {
			duties = append(duties, service.Duty{Name: "judge", New: func(ctx context.Context, claim service.Claim) service.Task {
				return &judgeTask{turn: m.newTurn(ctx, "judge", claim)}
			}})
		}
		return duties
	})
	return &m.served, err
}

func dutyName(partition int) string { return fmt.Sprintf("p%02d", partition) }

// count adds what a task has done.
func (m *member) count(a Account, totals incident.Totals) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &m.served
	s.Packets = s.Packets.Plus(a.Packets, 1)
	for _, warning := range a.Warnings {
		if !slices.Contains(s.Warnings, warning) {
			s.Warnings = append(s.Warnings, warning)
		}
	}
	s.Rows, s.Attacks, s.FlashCrowds = s.Rows+totals.Rows, s.Attacks+totals.Attacks, s.FlashCrowds+totals.FlashCrowds
	s.Alerts, s.Untracked = s.Alerts+totals.Alerts, s.Untracked+totals.Untracked
}

// A turn is what both kinds of task have.
type turn struct {
	*member
	ctx    context.Context
	duty   string
	prefix string  // of its pieces' names, which sort by turn
	pieces *pieces // nil for detection
}

func (m *member) newTurn(ctx context.Context, duty string, claim service.Claim) turn {
	t := turn{member: m, ctx: ctx, duty: duty, prefix: fmt.Sprintf("%s-%09d-", duty, claim.Owner())}
	if n := 0; m.dataset != nil {
		t.pieces = &pieces{x: *m.extraction, dataset: m.dataset, nextName: func() string {
			n++
			return fmt.Sprintf("%s%06d", t.prefix, n)
		}}
	}
	return t
}

// publish shows a piece's rows, in a folder for the day.
func (t *turn) publish(piece string) error {
	if piece == "" {
		return nil
	}
	return t.dataset.Join(t.duty, piece, time.Now().UTC().Format(time.DateOnly))
}

// takeOver publishes the last checkpoint's piece, and deletes those that came after it.
func (t *turn) takeOver(piece string) error {
	if err := t.publish(piece); err != nil || t.dataset == nil {
		return err
	}
	t.dataset.Sweep(func(name string) bool { return strings.HasPrefix(name, t.duty+"-") && name < t.prefix })
	return nil
}
