package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// Session is how long a dead member keeps its partitions: the least that brokers allow by default.
	Session = 6 * time.Second
	// A member hears of a new one with its next heartbeat.
	groupHeartbeat = 500 * time.Millisecond
)

// ErrOtherTerms says that a group's members have joined on other terms.
var ErrOtherTerms = errors.New("the group's members have other settings")

// A Membership is a place in a consumer group. It only shares out the partitions;
// their owner reads them with a Log, from offsets that it keeps itself.
type Membership struct {
	Group string
	// Terms names all that members must agree on. The broker admits none with others.
	Terms string
	// Own works on a partition until ctx is done. An error ends the membership.
	Own func(ctx context.Context, partition int, commit func(offset int64)) error
}

// balancer carries the terms in the name of its protocol.
type balancer struct {
	kgo.GroupBalancer
	terms string
}

func (b balancer) ProtocolName() string { return b.GroupBalancer.ProtocolName() + "-" + b.terms }

type member struct {
	Membership
	at   Location
	ctx  context.Context
	fail context.CancelCauseFunc

	mu    sync.Mutex
	owned map[int32]owner
}

type owner struct {
	stop func()
	done chan struct{}
}

// Hold stays in the group until ctx is done, and leaves once every Own has returned.
func (m Membership) Hold(ctx context.Context, at Location) error {
	running, fail := context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { fail(nil) })()
	g := &member{Membership: m, at: at, ctx: running, fail: fail, owned: map[int32]owner{}}
	c, err := connect(ctx, at,
		kgo.ConsumerGroup(m.Group),
		kgo.Balancers(balancer{kgo.CooperativeStickyBalancer(), m.Terms}),
		kgo.DisableAutoCommit(),
		kgo.SessionTimeout(Session),
		kgo.HeartbeatInterval(groupHeartbeat),
		kgo.MetadataMaxAge(Session), // to notice added partitions
		kgo.OnPartitionsAssigned(g.start), kgo.OnPartitionsRevoked(g.stop), kgo.OnPartitionsLost(g.stop),
	)
	if err != nil {
		if fail(nil); ctx.Err() != nil {
			return nil
		}
		return err
	}
	c.PauseFetchTopics(at.Topic)
	c.AddConsumeTopics(at.Topic)
	g.watch(c)
	g.await(func(int32) bool { return true })
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), Session)
	defer cancel()
	_ = c.LeaveGroupContext(leaving) // else the session ends by itself
	c.Close()
	if err := context.Cause(running); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// watch takes the group's errors, which are all that a paused client yields.
func (g *member) watch(c client) {
	var refused, logged time.Time
	for g.ctx.Err() == nil {
		for _, e := range c.PollFetches(g.ctx).Errors() {
			switch {
			case g.ctx.Err() != nil:
			case errors.Is(e.Err, kerr.InconsistentGroupProtocol):
				if refused.IsZero() {
					refused = time.Now()
					slog.Info("the group has members with other settings; waiting in case they have just died", "group", g.Group)
				} else if time.Since(refused) > Session+time.Second {
					g.fail(ErrOtherTerms)
				}
			case errors.Is(e.Err, kerr.GroupAuthorizationFailed), errors.Is(e.Err, kerr.InvalidSessionTimeout), errors.Is(e.Err, kerr.InvalidGroupID):
				g.fail(fmt.Errorf("%s: cannot join group %q: %w", g.at, g.Group, e.Err))
			case time.Since(logged) > time.Minute:
				logged = time.Now()
				slog.Warn("out of the group, and joining again", "group", g.Group, "cause", e.Err)
			}
		}
	}
}

func (g *member) start(_ context.Context, c *kgo.Client, assigned map[string][]int32) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, p := range assigned[g.at.Topic] {
		if _, has := g.owned[p]; has || g.ctx.Err() != nil {
			continue
		}
		ctx, stop := context.WithCancel(g.ctx)
		o := owner{stop, make(chan struct{})}
		g.owned[p] = o
		go func() {
			defer close(o.done)
			if err := g.Own(ctx, int(p), func(offset int64) { g.commit(c, p, offset) }); err != nil {
				g.fail(err)
			}
		}()
	}
}

func (g *member) stop(_ context.Context, _ *kgo.Client, taken map[string][]int32) {
	g.await(func(p int32) bool { return slices.Contains(taken[g.at.Topic], p) })
}

// await stops some partitions' owners, all at once, and waits for them.
func (g *member) await(which func(partition int32) bool) {
	var stopped []owner
	g.mu.Lock()
	for p, o := range g.owned {
		if which(p) {
			o.stop()
			stopped = append(stopped, o)
		}
	}
	g.mu.Unlock()
	for _, o := range stopped {
		<-o.done
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.owned, func(p int32, _ owner) bool { return which(p) })
}

// commit is for tools that show a group's lag. Weir never reads it, so it may fail.
func (g *member) commit(c *kgo.Client, partition int32, offset int64) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(g.ctx), time.Second)
	defer cancel()
	offsets := map[string]map[int32]kgo.EpochOffset{g.at.Topic: {partition: {Epoch: -1, Offset: offset}}}
	c.CommitOffsetsSync(ctx, offsets, func(*kgo.Client, *kmsg.OffsetCommitRequest, *kmsg.OffsetCommitResponse, error) {})
}
