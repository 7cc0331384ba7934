package mitigate_test

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"weir/capture"
	"weir/infer/alert"
	"weir/infer/mitigate"
)

// A post is a guard on a made-up clock, with a firewall that can fail.
type post struct {
	*testing.T
	*mitigate.Guard
	mitigate.NoFirewall
	book mitigate.Book

	mu      sync.Mutex
	broken  error
	changes []string
}

func (p *post) Install(*mitigate.Rule) error { return p.Renew(nil) }

func (p *post) Renew(*mitigate.Rule) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.broken
}

func (p *post) fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.broken = err
}

func guarding(t *testing.T, o mitigate.Options, test func(*post)) {
	synctest.Test(t, func(t *testing.T) {
		p := &post{T: t, book: mitigate.Book(filepath.Join(t.TempDir(), "rules"))}
		o.Policy, o.Firewall, o.Book, o.TTL = policy(), p, p.book, 3*time.Second
		o.Send = func(a *alert.Alert) error {
			p.mu.Lock()
			defer p.mu.Unlock()
			if a.Action != nil {
				p.changes = append(p.changes, string(a.Action.Change))
			}
			return nil
		}
		p.Guard = must(mitigate.NewGuard(o))
		test(p)
		if must(0, p.Close()); p.Stats().Active != 0 || len(p.active()) != 0 {
			t.Error("rules outlive the guard")
		}
	})
}

func (p *post) active() []*mitigate.Rule {
	active, _, err := p.book.Read()
	return must(active, err)
}

// judge makes steps for a time, whose packets are so old, with some attacks going on.
func (p *post) judge(lasts, age time.Duration, attacks ...*alert.Alert) {
	for range lasts / capture.Step {
		time.Sleep(capture.Step)
		at := time.Now().Add(-age)
		must(0, p.Step(at, func() (now []*alert.Alert) {
			for _, a := range attacks {
				fresh := *a
				fresh.Time = at
				now = append(now, &fresh)
			}
			return now
		}))
	}
}

func (p *post) expect(changes string, rules int) {
	p.Helper()
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	if got := strings.Join(p.changes, " "); got != changes || len(p.active()) != rules {
		p.Errorf("changes %q and %d rules, want %q and %d", got, len(p.active()), changes, rules)
	}
}

func TestARuleLastsAsLongAsItsIncident(t *testing.T) {
	guarding(t, mitigate.Options{}, func(p *post) {
		a := attack("syn_flood", bareSYN)
		must(0, errors.Join(p.Alert(a), p.Alert(a)))
		p.judge(2*time.Minute, 0, a)
		p.expect("add", 1)
		p.judge(2*time.Second, 0, attack("ntp_amplification", ntp))
		p.expect("add add", 2)
		must(0, p.Alert(&alert.Alert{ID: a.ID, Event: alert.End}))
		p.expect("add add remove remove", 0)
	})
}

func TestRulesMoveWithTheJudge(t *testing.T) {
	guarding(t, mitigate.Options{Settle: time.Second}, func(p *post) {
		p.judge(3*time.Second, 0, attack("syn_flood", bareSYN)) // whose start another member has sent
		p.expect("add", 1)
		time.Sleep(40 * time.Second)
		p.expect("add remove", 0)
	})
}

func TestOnlyLiveTrafficIsActedOn(t *testing.T) {
	guarding(t, mitigate.Options{Settle: time.Second}, func(p *post) {
		a := attack("syn_flood", bareSYN)
		for age := time.Minute; age > -time.Minute; age -= time.Second { // a replay that rushes past the present
			p.judge(capture.Step, age, a)
			a.Time = time.Now().Add(-age)
			must(0, p.Alert(a))
		}
		p.judge(time.Minute, 10*time.Second, a) // a backlog that does not shrink
		if p.expect("", 0); p.Stats().Stale != 120 {
			t.Errorf("%+v", p.Stats())
		}
	})
}

func TestAClearedIncidentGetsNoMoreRules(t *testing.T) {
	guarding(t, mitigate.Options{}, func(p *post) {
		must(0, p.Alert(attack("syn_flood", bareSYN)))
		must(0, p.book.End(p.active()[0]))
		time.Sleep(time.Second)
		p.judge(10*time.Second, 0, attack("ntp_amplification", ntp))
		p.expect("add remove", 0)
	})
}

func TestAFailingFirewallIsReportedOnceAndTriedAgain(t *testing.T) {
	guarding(t, mitigate.Options{}, func(p *post) {
		a := attack("syn_flood", bareSYN)
		p.judge(time.Second, 0, a)
		p.fail(errors.New("flushed"))
		p.judge(10*time.Second, 0, a)
		p.expect("add remove fail", 0)
		p.fail(nil)
		p.judge(2*time.Second, 0, a)
		p.expect("add remove fail add", 1)
	})
}

func TestADryRunTouchesNothing(t *testing.T) {
	guarding(t, mitigate.Options{DryRun: true}, func(p *post) {
		p.fail(errors.New("touched"))
		p.judge(10*time.Second, 0, attack("syn_flood", bareSYN))
		p.expect("add", 0)
	})
}

func TestRulesAreBounded(t *testing.T) {
	guarding(t, mitigate.Options{}, func(p *post) {
		for port := range 20 {
			must(0, p.Alert(attack("udp_flood", fmt.Sprintf(`"protocol": "udp", "src_port": ["%d"]`, port))))
		}
		if n := len(p.active()); n != 8 {
			t.Errorf("an incident has %d rules", n)
		}
		for i := range 128 {
			a := attack("syn_flood", bareSYN)
			a.ID, a.Target.Prefix = fmt.Sprint(i), netip.MustParsePrefix(fmt.Sprintf("192.0.2.%d/32", i))
			must(0, p.Alert(a))
		}
		if stats := p.Stats(); len(p.active()) != mitigate.MaxRules || stats.Failed != 8 {
			t.Errorf("%+v", stats)
		}
	})
}

func TestABookReadsVersion1AndRefusesLaterOnes(t *testing.T) {
	if _, past, err := mitigate.Book("testdata/v1").Read(); err != nil || len(past) != 1 || past[0].Match.Nftables() != "ip daddr 192.0.2.10 meta l4proto udp th sport 123" {
		t.Errorf("%v, %v", past, err)
	}
	dir := t.TempDir()
	must(0, os.WriteFile(filepath.Join(dir, "r0123456789.json"), []byte(`{"version": 2, "match": 1}`), 0o600))
	if _, _, err := mitigate.Book(dir).Read(); err == nil || !strings.Contains(err.Error(), "has version 2") {
		t.Error(err)
	}
}
