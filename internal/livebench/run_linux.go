package livebench

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"weir/capture/live"
	"weir/internal/bench"
)

type runner struct {
	Options
	weir, dir string
	results   Results
}

// Run measures, and writes the report to out and with the results to a folder.
// If it is interrupted, they hold what was finished.
func Run(ctx context.Context, setup *bench.Setup, o Options, out io.Writer) error {
	weir, err := setup.Binary()
	if err = cmp.Or(err, o.check()); err != nil {
		return err
	}
	lock := flock.New("/run/lock/weir-bench-live")
	if locked, err := lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return errors.New("another weir-bench live is running, and two would spoil each other's figures")
	}
	defer lock.Close()
	if err := os.MkdirAll(o.Out, 0o755); err != nil {
		return err
	}
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease") // it only describes
	r := &runner{Options: o, results: Results{Version: 1, Options: o, Machine: fmt.Sprintf("%d cores, Linux %s", runtime.NumCPU(), strings.TrimSpace(string(release)))}}
	if r.weir, err = filepath.Abs(weir); err != nil {
		return err
	}
	err = setup.Scratch(func(dir string) (err error) {
		if r.dir, err = filepath.Abs(dir); err != nil {
			return err
		}
		return r.measure(ctx)
	})
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	if len(r.results.Phases)+len(r.results.Loads) == 0 {
		return err
	}
	r.results.Disagreements = disagreements(r.results.Phases)
	report := r.results.report()
	results, encodeErr := json.MarshalIndent(r.results, "", " ")
	_, printErr := io.WriteString(out, report)
	return errors.Join(err, encodeErr, printErr, os.WriteFile(filepath.Join(o.Out, "report.txt"), []byte(report), 0o644), os.WriteFile(filepath.Join(o.Out, "results.json"), results, 0o644))
}

func (o *Options) check() error {
	unknown := func(list []string, known ...string) bool {
		return slices.ContainsFunc(list, func(item string) bool { return !slices.Contains(known, item) })
	}
	switch {
	case len(o.Parts) == 0 || unknown(o.Parts, Phases, Loads, Ceiling):
		return errors.New("--parts takes phases, loads and ceiling")
	case len(o.Backends) == 0 || unknown(o.Backends, string(live.AFPacket), string(live.Pcap), string(live.XDP)):
		return errors.New("--backends takes afpacket, pcap and xdp")
	case unknown(o.Peers, fastNetMon, tcpdump):
		return errors.New("--peers takes fastnetmon and tcpdump")
	case min(o.Phase, o.Load) < time.Second || max(o.Phase, o.Load) > time.Minute:
		return errors.New("--phase and --load-time must be from 1s to 1m")
	case !(min(o.AttackRate, o.LoadRate) >= 1000 && max(o.AttackRate, o.LoadRate) <= 2e6):
		return errors.New("--attack-rate and --load-rate must be from 1000 to 2000000")
	case o.Variant < 1:
		return errors.New("--variant counts from 1")
	case len(o.phases()) == 0:
		return errors.New("--only matches no phase; they are named like normal, flash crowd and syn_flood mixed")
	case os.Geteuid() != 0:
		return errors.New("network namespaces take root: run it with sudo")
	}
	tools := append([]string{"ip"}, o.Peers...)
	if slices.Contains(o.Parts, Phases) {
		tools = append(tools, "nginx")
	}
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil {
			return fmt.Errorf("%s is not installed (on Debian: apt install iproute2 nginx fastnetmon tcpdump; --peers= leaves the last two out)", tool)
		}
	}
	return nil
}

func (r *runner) measure(ctx context.Context) error {
	if slices.Contains(r.Parts, Phases) {
		for repeat := range r.Repeats {
			// XDP would hide the packets that it drops from the peers, so they join another back end.
			host := max(slices.IndexFunc(r.Backends, func(b string) bool { return b != string(live.XDP) }), 0)
			for i, backend := range r.Backends {
				sensors := []string{backend}
				if i == host {
					sensors = append(sensors, r.Peers...)
				}
				slog.Info("phases", "repeat", repeat+1, "sensors", sensors)
				if err := r.pass(ctx, repeat, sensors); err != nil {
					return err
				}
			}
		}
	}
	if slices.Contains(r.Parts, Loads) {
		for _, load := range r.Loads {
			if err := r.costs(ctx, load, r.LoadRate); err != nil {
				return err
			}
		}
	}
	if slices.Contains(r.Parts, Ceiling) {
		return r.costs(ctx, "flood", 500_000, 0)
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
