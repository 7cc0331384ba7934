// Package service runs work on a topic's partitions so that it survives crashes,
// and is shared among the members of a consumer group.
package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"regexp"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"weir/internal/kafka"
	"weir/internal/store"
)

// DefaultEvery is the time between checkpoints unless another is given.
const DefaultEvery = time.Minute

// Options describe a member.
type Options struct {
	Topic string // its location
	// Name is the group's. Without one the process works on all partitions alone.
	Name string
	// UntilEnd stops a process that works alone once its tasks are done.
	UntilEnd bool
	State    string // the location that all members share
	// ByTopic keeps one state for each topic, whatever the group's name, so that one group at most does the work.
	ByTopic bool
	Every   time.Duration
	Settings
}

// A Group is a member's view of its group.
type Group struct {
	Options
	// ID tells the group's state from any other, also one of the same name.
	ID string
	// At is the topic. Its clients wait for a broker for as long as it takes.
	At kafka.Location
	// Partitions and Replicas are the topic's, when the member started.
	Partitions, Replicas int
	// Begun says that members have worked before, and Midway that they left out the topic's history.
	Begun, Midway bool

	starts []int64
	mu     sync.Mutex // over the charter
	fs     store.FS
	dir    string
}

// ErrStopped says that a member was stopped before it began, which is no failure.
var ErrStopped = errors.New("stopped before it began")

var groupName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]*$`)

// Open waits for the topic, and checks the member's settings against the state.
func Open(ctx context.Context, o Options) (*Group, error) {
	if o.Name != "" && (!groupName.MatchString(o.Name) || len(o.Name) > 200) {
		return nil, errors.New("a group's name is up to 200 letters, digits, dots, dashes and underscores, and starts with a letter or digit")
	}
	at, err := kafka.Parse(o.Topic)
	if err != nil {
		return nil, err
	}
	fsys, dir, err := store.At(o.State)
	if err != nil {
		return nil, fmt.Errorf("--state: %w", err)
	}
	if o.Name != "" && at.Outage == 0 { // a service may start before its brokers
		at.Timeout = kafka.Forever
	}
	log, spans, err := kafka.OpenLog(ctx, at, !o.UntilEnd)
	if err != nil && ctx.Err() != nil && !o.UntilEnd {
		return nil, ErrStopped
	} else if err != nil {
		return nil, err
	}
	defer log.Close()
	// The state holds addresses and headers.
	g := &Group{Options: o, At: at, Partitions: len(spans), Replicas: log.Replicas(), fs: fsys.Private(), dir: filepath.Join(dir, o.Name)}
	if g.Midway = at.Newest && !o.UntilEnd; o.ByTopic {
		g.dir = filepath.Join(dir, log.ID())
	}
	for _, span := range spans {
		g.starts = append(g.starts, span.Start)
	}
	g.Every, g.Fixed["the topic"] = cmp.Or(o.Every, DefaultEvery), at.Topic+" with id "+log.ID()
	if !o.UntilEnd {
		g.At.Timeout = kafka.Forever
	}
	return g, g.admit()
}

// Start returns the offset at which a partition is first read.
func (g *Group) Start(partition int) int64 {
	if partition < len(g.starts) {
		return g.starts[partition]
	}
	return 0
}

// Run works until ctx is done, and then saves its state. Duties lists what the owner of a partition does.
func (g *Group) Run(ctx context.Context, duties func(partition int) []Duty) error {
	own := func(ctx context.Context, partition int, commit func(int64)) error {
		slog.Info("took a partition", "topic", g.At, "partition", partition)
		defer slog.Info("gave up a partition", "topic", g.At, "partition", partition)
		all, ctx := errgroup.WithContext(ctx)
		for _, duty := range duties(partition) {
			all.Go(func() error { return g.attend(ctx, duty, commit) })
		}
		return all.Wait()
	}
	if g.Name == "" {
		return g.alone(ctx, own)
	}
	err := kafka.Membership{Group: g.Name, Terms: g.terms(), Own: own}.Hold(ctx, g.At)
	if errors.Is(err, kafka.ErrOtherTerms) {
		return g.refusal()
	}
	return err
}

func (g *Group) alone(ctx context.Context, own func(context.Context, int, func(int64)) error) error {
	all, ctx := errgroup.WithContext(ctx)
	taken := 0
	take := func(partitions int) {
		for ; taken < partitions; taken++ {
			p := taken
			all.Go(func() error { return own(ctx, p, func(int64) {}) })
		}
	}
	if take(g.Partitions); g.UntilEnd {
		return all.Wait()
	}
	for { // the topic may grow
		select {
		case <-ctx.Done():
			return all.Wait()
		case <-time.After(kafka.Session):
		}
		if log, spans, err := kafka.OpenLog(ctx, g.At, false); err == nil {
			log.Close()
			take(len(spans))
		}
	}
}
