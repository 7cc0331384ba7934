package livebench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"weir/internal/lab"
)

// A program runs on a host of the lab, with a folder of its own.
type program struct {
	name, dir string
	cmd       *exec.Cmd
	gone      chan struct{}
}

func (r *runner) newProgram(name string) (*program, error) {
	dir, err := os.MkdirTemp(r.dir, name)
	return &program{name: name, dir: dir, gone: make(chan struct{})}, err
}

func (p *program) path(name string) string { return filepath.Join(p.dir, name) }

func (p *program) read(name string) string {
	text, _ := os.ReadFile(p.path(name)) // it may have had nothing to write
	return string(text)
}

// start writes the program's files, in which DIR stands for its folder, and waits until it is ready.
func (p *program) start(ctx context.Context, host *lab.Host, files map[string]string, ready func() bool, args ...string) error {
	for name, text := range files {
		if err := os.WriteFile(p.path(name), []byte(strings.ReplaceAll(text, "DIR", p.dir)), 0o700); err != nil {
			return err
		}
	}
	log, err := os.Create(p.path("log"))
	if err != nil {
		return err
	}
	defer log.Close()
	p.cmd = exec.Command(args[0], args[1:]...)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = p.dir, log, log
	if err := host.Start(p.cmd); err != nil {
		return err
	}
	go func() { _ = p.cmd.Wait(); close(p.gone) }()
	for deadline := time.Now().Add(30 * time.Second); !ready(); pause(ctx, 10*time.Millisecond) {
		if err := errors.Join(ctx.Err(), p.alive()); err != nil || time.Now().After(deadline) {
			p.stop()
			return errors.Join(fmt.Errorf("%s did not start", p.name), err)
		}
	}
	return nil
}

func (p *program) says(words string) func() bool {
	return func() bool { return strings.Contains(p.read("log"), words) }
}

func (p *program) alive() error {
	select {
	case <-p.gone:
		return fmt.Errorf("%s has ended: %s", p.name, strings.TrimSpace(p.read("log")))
	default:
		return nil
	}
}

func (p *program) stop() {
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.gone:
	case <-time.After(3 * time.Second):
		_ = p.cmd.Process.Kill()
		<-p.gone
	}
}

// fastNetMonFiles has the settings of Debian's file that bear on capture and bans, with
// AF_PACKET on, and with the usage report, the API and the metrics' port off.
func fastNetMonFiles(networks string) map[string]string {
	settings := `logging_level=info disable_usage_report=on enable_api=off prometheus=off mirror_afpacket=on interfaces=wan
		mirror_af_packet_custom_sampling_rate=1 mirror_af_packet_fanout_mode=cpu process_incoming_traffic=on process_outgoing_traffic=on
		enable_connection_tracking=on enable_ban=on enable_ban_ipv6=on ban_time=1900 ban_details_records_count=20 unban_only_if_attack_finished=on
		ban_for_pps=on threshold_pps=20000 ban_for_bandwidth=on threshold_mbps=1000 ban_for_flows=off check_period=1 average_calculation_time=5 speed_calculation_delay=1
		monitor_local_ip_addresses=on sort_parameter=packets max_ips_in_list=7 networks_list_path=DIR/networks white_list_path=DIR/allowed
		notify_script_path=DIR/notify cli_stats_file_path=DIR/stats cli_stats_ipv6_file_path=DIR/stats6`
	return map[string]string{
		"conf":     strings.ReplaceAll(strings.Join(strings.Fields(settings), "\n"), "=", " = ") + "\n",
		"networks": strings.ReplaceAll(networks, ",", "\n") + "\n", "allowed": "",
		"notify": "#!/bin/sh\necho \"$4 $1 $(date +%s%N)\" >> 'DIR/bans'\ncat > /dev/null\n",
	}
}

// startSensor starts a back end's detect, or a peer, on the gateway's "wan".
func (r *runner) startSensor(ctx context.Context, gateway *lab.Host, name, networks string, flags ...string) (*program, error) {
	p, err := r.newProgram(name)
	switch {
	case err != nil:
	case name == tcpdump:
		err = p.start(ctx, gateway, nil, p.says("listening on"), tcpdump, "-i", "wan", "-n", "-s", "128", "-B", "65536", "-Z", "root", "-w", os.DevNull)
	case name == fastNetMon:
		before := packetSockets(gateway)
		err = p.start(ctx, gateway, fastNetMonFiles(networks), func() bool { return packetSockets(gateway) > before },
			fastNetMon, "--configuration_file", p.path("conf"), "--log_file", p.path("own.log"), "--disable_pid_logic")
	default:
		err = p.start(ctx, gateway, nil, p.says("msg=capturing"),
			append([]string{r.weir, "detect", "-i", "wan", "--backend", name, "--protect", networks, "--sink", "alerts", "--rules", "rules"}, flags...)...)
	}
	return p, err
}

func packetSockets(h *lab.Host) int { return strings.Count(procNet(h, "packet"), "\n") }

func procNet(h *lab.Host, name string) string {
	var text []byte
	_ = h.Do(func() (err error) { text, err = os.ReadFile("/proc/thread-self/net/" + name); return err }) // every Linux has those that are asked for
	return string(text)
}

// A reading is a process's counters at some time.
type reading struct {
	at       time.Time
	cpu      time.Duration
	switches int64
	drops    *int64
}

var (
	switches     = regexp.MustCompile(`ctxt_switches:\s+(\d+)`)
	resident     = regexp.MustCompile(`VmRSS:\s+(\d+)`)
	droppedSoFar = regexp.MustCompile(`(\d+) packets? dropped by kernel|kernel has dropped packets.* total=(\d+)`)
)

func numbers(pattern *regexp.Regexp, text string) (found []int64) {
	for _, m := range pattern.FindAllStringSubmatch(text, -1) {
		n, _ := strconv.ParseInt(strings.Join(m[1:], ""), 10, 64) // it is digits
		found = append(found, n)
	}
	return found
}

func sumOf(pattern *regexp.Regexp, glob string) (sum int64) {
	paths, _ := filepath.Glob(glob) // the pattern is sound
	for _, path := range paths {
		text, _ := os.ReadFile(path) // a thread may have ended
		for _, n := range numbers(pattern, string(text)) {
			sum += n
		}
	}
	return sum
}

func (p *program) measure() reading {
	const scheduled = 2 // the clock that counts a process's nanoseconds, as clock_getcpuclockid makes it
	pid := p.cmd.Process.Pid
	return reading{at: time.Now(), cpu: lab.CPUTime(int32(^pid<<3 | scheduled)), switches: sumOf(switches, fmt.Sprintf("/proc/%d/task/*/status", pid))}
}

// dropped returns what the sensor has told of the kernel's drops so far.
func (p *program) dropped() *int64 {
	switch p.name {
	case fastNetMon:
		return nil
	case tcpdump:
		_ = p.cmd.Process.Signal(syscall.SIGUSR1)
		time.Sleep(50 * time.Millisecond)
	}
	all := append([]int64{0}, numbers(droppedSoFar, p.read("log"))...)
	return &all[len(all)-1]
}

func (p *program) begin() reading {
	drops := p.dropped()
	r := p.measure()
	r.drops = drops
	return r
}

// usage is that between two readings, with the drops until now.
func (p *program) usage(from, to reading) Usage {
	seconds := to.at.Sub(from.at).Seconds()
	u := Usage{
		CPU: 100 * (to.cpu - from.cpu).Seconds() / seconds, Switches: float64(to.switches-from.switches) / seconds,
		Memory: float64(sumOf(resident, fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))) * 1024 / 1e6, Drops: p.dropped(),
	}
	if u.Drops != nil {
		*u.Drops -= *from.drops
	}
	return u
}
