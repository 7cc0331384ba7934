package livebench

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"weir/capture"
	"weir/capture/live"
	"weir/infer/alert"
	"weir/infer/mitigate"
	"weir/internal/lab"
)

// The usual visitors come for so long to calibrate, and before the first phase.
const calibration, leadIn = 4 * time.Second, 2 * time.Second

var nginxFiles = map[string]string{
	"page": strings.Repeat("x", 8000), "file": strings.Repeat("x", 2<<20),
	"conf": `daemon off; master_process off; pid DIR/pid; error_log stderr; events { worker_connections 4096; }
		http { access_log off; client_body_temp_path DIR; server { listen 80 backlog=4096; root DIR; } }`,
}

// pass takes some sensors through all phases, on a new network. The first is a back end.
func (r *runner) pass(ctx context.Context, repeat int, names []string) error {
	n, err := lab.NewNetwork()
	if err != nil {
		return err
	}
	defer n.Close()
	web, err := r.newProgram("nginx")
	if err == nil {
		listening := func() bool { return strings.Contains(procNet(n.Inside, "tcp"), ":0050 ") }
		err = web.start(ctx, n.Inside, nginxFiles, listening, "nginx", "-e", "stderr", "-c", web.path("conf"))
	}
	if err != nil {
		return err
	}
	defer web.stop()
	before, _ := traffic(n)
	pause(ctx, 500*time.Millisecond)
	if after, _ := traffic(n); after != before {
		return fmt.Errorf("the link is not idle: %d packets passed before any was sent", after-before)
	}
	baselines, err := r.calibrate(ctx, n, names[0])
	if err != nil {
		return err
	}
	method, networks := mitigate.Nftables, []string{}
	if names[0] == string(live.XDP) {
		method = mitigate.XDP
	}
	for _, p := range r.phases() {
		networks = append(networks, netip.PrefixFrom(p.victim, 24).Masked().String())
	}
	var sensors []*program
	for _, name := range names {
		sensor, err := r.startSensor(ctx, n.Gateway, name, strings.Join(networks, ","), "--baselines", baselines, "--mitigate", method)
		if err != nil {
			return err
		}
		defer sensor.stop()
		sensors = append(sensors, sensor)
	}
	// A victim has its usual visitors until its phase, in which they are counted.
	var usual sync.WaitGroup
	defer usual.Wait()
	var stops []func()
	for _, p := range r.phases() {
		visiting, stop := context.WithCancel(ctx)
		defer stop()
		if stops = append(stops, stop); p.regulars {
			usual.Go(func() { n.Visit(visiting, regulars, p.victim, time.Hour) })
		}
	}
	pause(ctx, leadIn)
	for i, p := range r.phases() {
		stops[i]()
		if err := errors.Join(r.play(ctx, n, p, repeat, sensors), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

var wanCounters, digits = regexp.MustCompile(`wan:.*`), regexp.MustCompile(`(\d+)`)

// traffic counts the packets and bytes on the gateway's "wan", in both directions.
func traffic(n *lab.Network) (packets, bytes int64) {
	c := numbers(digits, wanCounters.FindString(procNet(n.Gateway, "dev")))
	return c[1] + c[9], c[0] + c[8]
}

// calibrate returns a file of baselines, from the usual visitors of each victim that has some.
func (r *runner) calibrate(ctx context.Context, n *lab.Network, backend string) (string, error) {
	p, err := r.newProgram("calibrate")
	if err == nil {
		err = p.start(ctx, n.Gateway, nil, p.says("msg=capturing"), r.weir, "calibrate", "-i", "wan", "--backend", backend, "-o", "baselines")
	}
	if err != nil {
		return "", err
	}
	var all sync.WaitGroup
	for i, phase := range r.phases() {
		if phase.regulars || i == 0 {
			all.Go(func() { n.Visit(ctx, regulars, phase.victim, calibration) })
		}
	}
	all.Wait()
	if p.stop(); p.read("baselines") == "" {
		return "", errors.Join(ctx.Err(), p.alive())
	}
	return p.path("baselines"), nil
}

func (r *runner) play(ctx context.Context, n *lab.Network, p phase, repeat int, sensors []*program) (err error) {
	v := p.variants[(r.Variant-1+repeat)%len(p.variants)]
	var frames []capture.Record
	if v.flood.Protocol != 0 {
		frames = v.flood.Frames(p.victim, int(min(r.AttackRate*r.Phase.Seconds(), maxFrames)), uint64(repeat))
	}
	var all sync.WaitGroup
	var requests, served, hostile, fed atomic.Int64
	visit := func(visitors lab.Visitors, lasts time.Duration) {
		all.Go(func() {
			if asked, got := n.Visit(ctx, visitors, p.victim, lasts); lab.Clients.Contains(visitors.First) {
				requests.Add(asked)
				served.Add(got)
			} else {
				hostile.Add(asked)
				fed.Add(got)
			}
		})
	}
	var from, to []reading
	for _, s := range sensors {
		from = append(from, s.begin())
	}
	packets, bytes := traffic(n)
	attacked, reached, start := n.Attacked.Count(), n.Reached.Count(), time.Now()
	for _, visitors := range v.visitors {
		if p.regulars && lab.Attackers.Contains(visitors.First) { // not those that the phase before has cut off
			visitors.First = lab.Nth(lab.Attackers, 101)
		}
		visit(visitors, r.Phase)
	}
	if p.regulars {
		visit(regulars, r.Phase)
	}
	if frames != nil {
		var sent lab.Sent
		sent, err = n.Flood(ctx, frames, r.AttackRate, r.Phase)
		start = sent.First
	}
	pause(ctx, time.Until(start.Add(r.Phase)))
	for _, s := range sensors {
		to = append(to, s.measure())
	}
	laterPackets, laterBytes := traffic(n)
	seconds := time.Since(start).Seconds()
	all.Wait()
	pause(ctx, 200*time.Millisecond) // for the last step's alerts
	for i, s := range sensors {
		o := Outcome{
			Phase: p.name, Variant: v.name, Repeat: repeat + 1, Sensor: s.name, Verdict: "none", Actions: []string{}, Usage: s.usage(from[i], to[i]),
			Rate: float64(laterPackets-packets) / seconds, Mbits: float64(laterBytes-bytes) * 8 / 1e6 / seconds,
			Requests: requests.Load(), Served: served.Load(), Attack: n.Attacked.Count() - attacked, Reached: n.Reached.Count() - reached,
		}
		if hostile.Load() > 0 { // bots that are cut off send few packets
			o.Attack, o.Reached = hostile.Load(), fed.Load()
		}
		if err = errors.Join(err, s.alive(), o.learn(s, p.victim, start)); err == nil && ctx.Err() == nil {
			r.results.Phases = append(r.results.Phases, o)
		}
	}
	return err
}

func milliseconds(from, to time.Time) float64 { return to.Sub(from).Seconds() * 1000 }

// learn reads what a sensor has said of a phase that began at some time.
func (o *Outcome) learn(s *program, victim netip.Addr, start time.Time) error {
	switch s.name {
	case tcpdump:
		o.Verdict = "-"
	case fastNetMon:
		for line := range strings.Lines(s.read("bans")) {
			var at int64
			if _, err := fmt.Sscanf(line, "ban "+victim.String()+" %d", &at); err == nil {
				o.Verdict, o.Actions, o.Latency = string(alert.DDoS), []string{"ban of the victim"}, &Latency{Total: milliseconds(start, time.Unix(0, at))}
			}
		}
	}
	return alert.Scan(strings.NewReader(s.read("alerts")), func(text []byte) error {
		a, err := alert.Parse(text)
		switch {
		case err != nil:
			return nil //nolint:nilerr // the last line may be half written
		case !a.Target.Contains(victim):
			if a.Event == alert.Start && a.Verdict == alert.DDoS && a.Time.After(start) && !slices.Contains(o.Strays, a.Target.String()) {
				o.Strays = append(o.Strays, a.Target.String())
			}
		case a.Action != nil && a.Action.Change != alert.Removed:
			if o.Actions = append(o.Actions, a.Action.String()); o.Latency == nil && a.Action.Change == alert.Added {
				o.Latency = &Latency{milliseconds(start, a.Time), milliseconds(a.Time, a.Action.Decided), milliseconds(a.Action.Decided, a.Action.Done), milliseconds(start, a.Action.Done)}
			}
		case a.Event == alert.Start && o.Verdict != string(alert.DDoS):
			o.Verdict, o.Vectors = string(a.Verdict), a.Vectors
		}
		return nil
	})
}
