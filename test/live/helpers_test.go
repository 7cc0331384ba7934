//go:build linux

// Package live tests capture and mitigation on veth pairs, in namespaces with no way out.
package live

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"weir/capture"
	"weir/capture/live"
	"weir/capture/pcap"
	"weir/internal/lab"
	"weir/internal/testenv"
)

// A bench is two hosts, with a link from "out" on the first to "wan" on the second.
type bench struct {
	*testing.T
	outside, gateway *lab.Host
	dir              string
}

func newBench(t *testing.T) *bench {
	t.Helper()
	testenv.Tool(t, "ip")
	b := &bench{T: t, dir: t.TempDir()}
	b.outside, b.gateway = b.host(), b.host()
	b.must(b.outside.Join("out", b.gateway, "wan"))
	return b
}

func eachBackend(t *testing.T, test func(b *bench, backend string)) {
	for _, backend := range live.Backends {
		t.Run(string(backend), func(t *testing.T) {
			t.Parallel()
			test(newBench(t), string(backend))
		})
	}
}

func (b *bench) host() *lab.Host {
	h, err := lab.NewHost()
	if err != nil {
		testenv.Missing(b, err.Error())
	}
	b.Cleanup(h.Close)
	return h
}

func (b *bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }

func (b *bench) read(name string) string {
	text, _ := os.ReadFile(b.path(name)) // it may be yet to come
	return string(text)
}

// await has a deadline that only a failure reaches.
func (b *bench) await(what string, done func() bool) {
	b.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("waited in vain for %s; the log says:\n%s", what, b.read("log"))
		}
	}
}

func (b *bench) command(args ...string) *exec.Cmd {
	if args[0] == "weir" {
		args[0] = testenv.Weir(b)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = b.dir, append(os.Environ(), "WEIR_RULES="+b.path("rules"), "XDG_STATE_HOME="+b.path("state"))
	return cmd
}

// run returns the output of a program on the gateway.
func (b *bench) run(args ...string) string {
	b.Helper()
	out, err := b.gateway.Run(b.command(args...))
	b.must(err)
	return out
}

// refuses checks that a program on the gateway fails with some words.
func (b *bench) refuses(words string, args ...string) {
	b.Helper()
	if out, err := b.gateway.Run(b.command(args...)); err == nil || !strings.Contains(out, words) {
		b.Errorf("%v: %v, want %q in: %s", args[1:], err, words, out)
	}
}

type process struct {
	*bench
	*exec.Cmd
}

// spawn starts a program whose stdout goes to a file, and whose stderr goes to the log.
func (b *bench) spawn(h *lab.Host, stdout string, args ...string) process {
	b.Helper()
	cmd := b.command(args...)
	open := func(name string) *os.File {
		f, err := os.OpenFile(b.path(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		b.must(err)
		b.Cleanup(func() { f.Close() })
		return f
	}
	cmd.Stdout, cmd.Stderr = open(stdout), open("log")
	b.must(h.Start(cmd))
	p := process{b, cmd}
	b.Cleanup(p.kill)
	return p
}

// start runs weir on the gateway, and returns once it captures each interface.
func (b *bench) start(args ...string) process {
	b.Helper()
	want := b.logged("msg=capturing") + strings.Count(strings.Join(args, " "), " -i ")
	p := b.spawn(b.gateway, "stdout", append([]string{"weir"}, args...)...)
	b.await("the capture's start", func() bool { return b.logged("msg=capturing") >= want })
	return p
}

func (b *bench) logged(words string) int { return strings.Count(b.read("log"), words) }

// stop sends SIGTERM, which must end the process with status 0.
func (p process) stop() {
	p.Helper()
	p.must(p.Process.Signal(syscall.SIGTERM))
	if err := p.Wait(); err != nil {
		p.Fatalf("after SIGTERM: %v\n%s", err, p.read("log"))
	}
}

func (p process) kill() { _, _ = p.Process.Kill(), p.Wait() }

func whole(frames ...[]byte) (records []capture.Record) {
	for _, frame := range frames {
		records = append(records, capture.Record{Data: frame, Wire: uint32(len(frame)), Link: capture.Ethernet})
	}
	return records
}

// send puts frames on a link, slowly enough for the queue that XDP gives a veth.
func (b *bench) send(h *lab.Host, name string, frames ...[]byte) {
	b.Helper()
	wire, err := h.Wire(name)
	b.must(err)
	_, err = wire.Send(b.Context(), whole(frames...), int64(len(frames)), 50_000)
	wire.Close()
	b.must(err)
}

func (b *bench) records(name string) []capture.Record {
	b.Helper()
	records, err := pcap.Parse([]byte(b.read(name)), nil)
	b.must(err)
	return records
}

// tagged puts VLAN tags, each with its protocol, into a frame.
func tagged(frame []byte, tags ...byte) []byte {
	return bytes.Join([][]byte{frame[:12], tags, frame[12:]}, nil)
}
