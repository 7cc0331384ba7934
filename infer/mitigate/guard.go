package mitigate

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"sync"
	"time"

	"weir/capture"
	"weir/infer/alert"
)

// The default and limits of a rule's life.
const DefaultTTL, MinTTL, MaxTTL = 30 * time.Second, time.Second, time.Hour

const (
	// Traffic is live while its time is no further than this behind the wall clock, or ahead of it.
	maxAge, maxAhead = 3 * time.Second, time.Second
	// hold outlasts the 32 s after which a quiet incident ends. It is for one whose end does not come here.
	hold = 35 * time.Second
)

// Options configure a guard.
type Options struct {
	Policy
	Method   string
	Firewall Firewall
	Book     Book
	TTL      time.Duration // how long a rule outlives a detector that dies
	// DryRun only tells what would be done, and needs neither firewall nor book.
	// With Stored it does so for packets of any age.
	DryRun, Stored bool
	// Settle is how long a stream must have kept up with the wall clock to be taken
	// as live. A replay whose timestamps rush past the present does not.
	Settle time.Duration
	// Send gets each alert, and one for each action. It may be called from any goroutine.
	Send func(*alert.Alert) error
}

// Stats count what a guard has done.
type Stats struct {
	Active  int64 `json:"active"`
	Added   int64 `json:"added"`
	Removed int64 `json:"removed"`
	Failed  int64 `json:"failed"`
	Stale   int64 `json:"stale"`           // alerts that were too old to act on
	Dropped int64 `json:"dropped_packets"` // until each rule's last renewal
}

// A Guard keeps rules in force while their attacks last. It is safe for concurrent use.
type Guard struct {
	o       Options
	stop    chan struct{}
	tending sync.WaitGroup

	mu        sync.Mutex
	incidents map[string]*incident
	stats     Stats
	liveSince time.Time // zero while the stream is not
	looked    time.Time // in packet time
	outbox    []*alert.Alert
}

type incident struct {
	earliest, latest *alert.Alert
	seen             time.Time
	rules            []*Rule // the least lately wanted first
	cleared          bool    // by the operator, so it gets no more
	said             []string
}

// NewGuard starts a guard, which must be closed.
func NewGuard(o Options) (*Guard, error) {
	if o.Protect == nil {
		return nil, errors.New("mitigation needs protected prefixes")
	}
	if o.DryRun {
		o.Firewall = NoFirewall{}
	} else if err := o.Book.Prepare(); err != nil {
		return nil, fmt.Errorf("cannot keep rules in %s: %w; name another folder with --rules", o.Book, err)
	}
	g := &Guard{o: o, stop: make(chan struct{}), incidents: map[string]*incident{}}
	g.tending.Go(func() {
		for ticks := time.Tick(2 * capture.Step); ; {
			select {
			case <-g.stop:
				return
			case <-ticks:
				_ = g.do(g.tend) // the next alert meets the same error
			}
		}
	})
	return g, nil
}

// Stats returns the counts so far.
func (g *Guard) Stats() Stats {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.stats
}

// do makes some changes, and only then tells of them.
func (g *Guard) do(change func()) (err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change()
	for _, a := range g.outbox {
		if a.Action != nil {
			slog.Info("mitigation", "incident", a.ID, "rule", a.Action.Rule, "method", a.Action.Method, "action", a.Action.String())
		}
		err = cmp.Or(err, g.o.Send(a))
	}
	g.outbox = nil
	return err
}

// Alert acts on an alert and sends it on. A repeat changes nothing.
func (g *Guard) Alert(a *alert.Alert) error {
	return g.do(func() {
		if g.outbox = append(g.outbox, a); a.Event != alert.End {
			g.consider(a)
		} else if in := g.incidents[a.ID]; in != nil {
			in.latest = a
			g.end(in, "the incident has ended")
		}
	})
}

// Step is told the end of each step that this process judges. Once a second it looks
// at the ongoing attacks: so it follows one that changes its shape, takes over those
// of another member of a group, and keeps no rule for a judge that has moved away.
func (g *Guard) Step(at time.Time, ongoing func() []*alert.Alert) error {
	return g.do(func() {
		if !fresh(at) {
			g.liveSince = time.Time{}
		} else if g.liveSince.IsZero() {
			g.liveSince = time.Now()
		}
		if !g.live(at) {
			return
		}
		for _, in := range g.incidents { // a source's proof may come a moment after the alert
			if len(in.rules) == 0 && at.Sub(in.earliest.Time).Abs() < time.Second {
				g.consider(in.earliest)
			}
		}
		if at.Sub(g.looked).Abs() >= time.Second {
			g.looked = at
			for _, a := range ongoing() {
				g.consider(a)
			}
		}
	})
}

func fresh(t time.Time) bool { return time.Since(t) < maxAge && time.Until(t) < maxAhead }

func (g *Guard) live(t time.Time) bool {
	return g.o.DryRun && g.o.Stored || fresh(t) && (g.o.Settle == 0 || !g.liveSince.IsZero() && time.Since(g.liveSince) >= g.o.Settle)
}

func (g *Guard) consider(a *alert.Alert) {
	if a.Verdict != alert.DDoS {
		return
	}
	if !g.live(a.Time) {
		if g.stats.Stale++; g.stats.Stale&(g.stats.Stale-1) == 0 { // ever more seldom
			slog.Warn("not mitigating, since the traffic is not live: it is a backlog, or a probe's clock is wrong", "incident", a.ID, "age", time.Since(a.Time).Round(time.Millisecond))
		}
		return
	}
	in := g.incidents[a.ID]
	if in == nil {
		in = &incident{earliest: a}
		g.incidents[a.ID] = in
	}
	if in.latest, in.seen = a, time.Now(); in.cleared {
		return
	}
	rules, declined := g.o.Rules(a)
	for i := range rules {
		g.want(in, &rules[i])
	}
	for _, reason := range declined {
		if len(in.rules) == 0 && in.first(reason) {
			slog.Info("no rule for an attack", "incident", a.ID, "target", a.Target, "reason", reason)
		}
	}
}

// first reports whether something has yet to be said of an incident.
func (in *incident) first(words string) bool {
	if slices.Contains(in.said, words) {
		return false
	}
	in.said = append(in.said, words)
	return true
}

// want adds a rule, unless one has its match.
func (g *Guard) want(in *incident, r *Rule) {
	var replaced *Rule
	if at := slices.IndexFunc(in.rules, func(old *Rule) bool { return reflect.DeepEqual(old.Match, r.Match) }); at >= 0 {
		old := in.rules[at]
		in.rules = append(slices.Delete(in.rules, at, at+1), old)
		return
	} else if len(in.rules) == maxPerIncident {
		replaced = in.rules[0]
	}
	var id [5]byte
	rand.Read(id[:])
	r.Version, r.ID, r.Incident, r.Method, r.Process = Version, fmt.Sprintf("r%x", id), in.latest.ID, g.o.Method, os.Getpid()
	r.Since = time.Now()
	r.Expires = r.Since.Add(g.o.TTL)
	if err := g.install(r, replaced != nil); err != nil {
		if in.first("failed") { // it is tried again each second
			g.stats.Failed++
			g.tell(in, r, alert.Failed, err.Error(), r.Since, time.Now())
		}
		return
	}
	in.rules, g.stats.Active, g.stats.Added = append(in.rules, r), g.stats.Active+1, g.stats.Added+1
	if g.tell(in, r, alert.Added, r.Reason, r.Since, time.Now()); replaced != nil {
		g.remove(in, replaced, "another rule takes its place")
	}
}

func (g *Guard) install(r *Rule, replacing bool) error {
	if g.stats.Active >= MaxRules && !replacing {
		return fmt.Errorf("the limit of %d rules is reached", MaxRules)
	}
	if err := g.o.Firewall.Install(r); err != nil || g.o.DryRun {
		return err
	}
	if err := g.o.Book.Put(r); err != nil { // nobody could see or clear it
		return errors.Join(err, g.o.Firewall.Remove(r))
	}
	return nil
}

func (g *Guard) count(r *Rule) {
	more := max(g.o.Firewall.Dropped(r)-r.Dropped, 0)
	r.Dropped, g.stats.Dropped = r.Dropped+more, g.stats.Dropped+more
}

func (g *Guard) remove(in *incident, r *Rule, reason string) {
	decided := time.Now()
	g.count(r)
	if err := g.o.Firewall.Remove(r); err != nil {
		slog.Warn("cannot remove a rule, which will expire", "rule", r.ID, "cause", err)
	}
	if !g.o.DryRun {
		if err := g.o.Book.End(r); err != nil {
			slog.Warn("cannot end a rule's file, which will expire", "rule", r.ID, "cause", err)
		}
	}
	in.rules = slices.DeleteFunc(in.rules, func(other *Rule) bool { return other == r })
	g.stats.Active, g.stats.Removed = g.stats.Active-1, g.stats.Removed+1
	g.tell(in, r, alert.Removed, reason, decided, time.Now())
}

func (g *Guard) end(in *incident, reason string) {
	had := len(in.rules) > 0
	for len(in.rules) > 0 {
		g.remove(in, in.rules[0], reason)
	}
	if delete(g.incidents, in.latest.ID); had && !g.o.DryRun && len(g.incidents) == 0 {
		_ = g.o.Book.sweep() // Prepare has reported what it cannot read
	}
}

func (g *Guard) tell(in *incident, r *Rule, change alert.Change, reason string, decided, done time.Time) {
	a := *in.latest
	a.Event, a.EventID, a.Ending, a.MergedInto = alert.Acted, fmt.Sprintf("%s-%s-%s", a.ID, r.ID, change), "", ""
	a.Action = &alert.Action{
		Change: change, Rule: r.ID, Method: r.Method, Effect: r.Effect, Match: r.Match, Tcpdump: r.Match.Tcpdump(0), Limit: r.Limit,
		Reason: reason, DryRun: g.o.DryRun, Dropped: r.Dropped, Decided: decided.UTC(), Done: done.UTC(),
	}
	g.outbox = append(g.outbox, &a)
}

// tend renews the rules, and removes those that are cleared or no longer vouched for.
func (g *Guard) tend() {
	for _, in := range g.incidents {
		if time.Since(in.seen) > hold {
			g.end(in, "no live traffic has shown the attack for "+hold.String())
		}
		for _, r := range slices.Clone(in.rules) {
			switch {
			case g.o.DryRun:
			case !g.o.Book.has(r):
				in.cleared = true
				g.remove(in, r, "it was cleared")
			case time.Until(r.Expires) < g.o.TTL*2/3:
				g.renew(in, r)
			}
		}
	}
}

func (g *Guard) renew(in *incident, r *Rule) {
	g.count(r)
	r.Expires = time.Now().Add(g.o.TTL)
	// A reload of the machine's firewall may have taken it. The next look then adds it again.
	if err := g.o.Firewall.Renew(r); err != nil {
		g.remove(in, r, "it is gone from the firewall")
	} else if !g.o.Book.has(r) { // cleared a moment ago
		return
	} else if err := g.o.Book.Put(r); err != nil {
		g.remove(in, r, err.Error())
	}
}

// Close removes the guard's rules.
func (g *Guard) Close() error {
	close(g.stop)
	g.tending.Wait()
	return g.do(func() {
		for _, in := range g.incidents {
			g.end(in, "the detector stops")
		}
	})
}
