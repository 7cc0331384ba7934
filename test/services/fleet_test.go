package services_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"weir/internal/testenv"
	"weir/internal/testrows"
)

// A process is a weir that runs beside the test.
type process struct {
	*exec.Cmd
	t    *testing.T
	done chan struct{}
	err  error

	mu  sync.Mutex
	log bytes.Buffer
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Write(b)
}

func (p *process) said() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.String()
}

func launch(t *testing.T, args ...string) *process {
	t.Helper()
	p := &process{Cmd: exec.Command(testenv.Weir(t), args...), t: t, done: make(chan struct{})}
	p.Stderr, p.Env = p, append(os.Environ(), "STATE_DIRECTORY="+filepath.Join(filepath.Dir(t.TempDir()), "queues"))
	check(t, p.Start())
	go func() {
		p.err = p.Wait()
		close(p.done)
	}()
	t.Cleanup(func() {
		if p.kill(); t.Failed() {
			t.Logf("weir %s (%v):\n%s", strings.Join(args, " "), p.err, p.said())
		}
	})
	return p
}

func (p *process) kill() {
	_ = p.Process.Kill()
	<-p.done
}

func (p *process) signal(s syscall.Signal) { check(p.t, p.Process.Signal(s)) }

func (p *process) wait() {
	p.t.Helper()
	<-p.done
	check(p.t, p.err)
}

func (p *process) stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	p.wait()
}

// owns reports whether the member has a partition, which may be "" for any.
func (p *process) owns(partition string) bool {
	lines := func(what string) (n int) {
		for line := range strings.Lines(p.said()) {
			if strings.Contains(line, what) && strings.Contains(line, "partition="+partition) {
				n++
			}
		}
		return n
	}
	return lines("took a partition") > lines("gave up a partition")
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !holds(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain until " + what)
		}
	}
}

// A story is simulated traffic, and what comes of it as a file.
type story struct {
	pcap, labels string
	rows         testrows.Sum
	alerts       map[string]string
}

func tell(t *testing.T, seconds string) story {
	dir := t.TempDir()
	s := story{pcap: filepath.Join(dir, "story.pcap"), labels: filepath.Join(dir, "story.labels.csv")}
	launch(t, "simulate", "--duration", seconds, "-o", s.pcap).wait()
	s.rows, s.alerts = s.extract(t, s.pcap), detectIn(t, s.pcap)
	if s.rows.Flows.Rows < 1000 || s.rows.Windows.Rows < 100 || len(s.alerts) < 4 {
		t.Fatalf("%+v and %d alerts prove little", s.rows, len(s.alerts))
	}
	return s
}

func (s story) extract(t *testing.T, input ...string) testrows.Sum {
	dir := filepath.Join(t.TempDir(), "dataset")
	launch(t, append([]string{"extract", "-o", dir, "--labels", s.labels}, input...)...).wait()
	return testrows.Must(t, dir)
}

func detectIn(t *testing.T, input ...string) map[string]string {
	file := filepath.Join(t.TempDir(), "alerts.jsonl")
	launch(t, append([]string{"detect", "--sensor", "s", "--sink", file}, input...)...).wait()
	return alertsIn(t, file)
}

// alertsIn returns the alerts by their event_id. One that is repeated must be the same.
func alertsIn(t *testing.T, file string) map[string]string {
	text, _ := os.ReadFile(file)
	all := map[string]string{}
	for line := range strings.Lines(string(text)) {
		var a struct {
			ID string `json:"event_id"`
		}
		if json.Unmarshal([]byte(line), &a) != nil {
			continue // it is being written
		}
		if first, ok := all[a.ID]; ok && first != line {
			t.Fatalf("an alert came again as another:\n%s%s", first, line)
		}
		all[a.ID] = line
	}
	return all
}

// A fleet is the three services on a topic.
type fleet struct {
	story
	t                            *testing.T
	topic, name, state           string
	dataset, archive, alertsFile string
}

func (s story) fleet(t *testing.T, topic, shared string) *fleet {
	return &fleet{s, t, topic, unique(t), shared + "/state", shared + "/dataset", shared + "/archive", filepath.Join(t.TempDir(), "alerts.jsonl")}
}

var roles = []string{"extract", "detect", "archive"}

func (f *fleet) member(role string, more ...string) *process {
	args := map[string][]string{
		"extract": {"--state", f.state, "-o", f.dataset, "--labels", f.labels},
		"detect":  {"--state", f.state, "--sensor", "s", "--sink", f.alertsFile},
		"archive": {"--to", f.archive},
	}[role]
	return launch(f.t, append(append([]string{role, f.topic, "--group", role + "-" + f.name}, args...), more...)...)
}

// settle waits for the services to have done all that a file gives.
func (f *fleet) settle() {
	f.t.Helper()
	var rows testrows.Sum
	defer func() {
		if f.t.Failed() {
			f.t.Logf("rows %+v, want %+v; %d alerts, want %d", rows, f.rows, len(alertsIn(f.t, f.alertsFile)), len(f.alerts))
		}
	}()
	eventually(f.t, "the alerts are the file's", func() bool { return maps.Equal(alertsIn(f.t, f.alertsFile), f.alerts) })
	eventually(f.t, "the rows are the file's", func() bool {
		rows, _ = testrows.Of(f.dataset)
		return rows == f.rows
	})
	eventually(f.t, "all is archived", func() bool {
		out, _ := exec.Command(testenv.Weir(f.t), "replay", f.archive, "--json", "--overwrite", "--to", filepath.Join(f.t.TempDir(), "copy.pcap")).Output()
		var copied struct{ Packets int64 }
		return json.Unmarshal(out, &copied) == nil && copied.Packets >= f.rows.Packets
	})
}

// verify is for when all have stopped.
func (f *fleet) verify() {
	f.t.Helper()
	if got := testrows.Must(f.t, f.dataset); got != f.rows {
		f.t.Errorf("the service wrote %+v, want %+v", got, f.rows)
	}
	if got := f.extract(f.t, f.archive); got != f.rows {
		f.t.Errorf("the archive gives %+v, want %+v", got, f.rows)
	}
	if !maps.Equal(alertsIn(f.t, f.alertsFile), f.alerts) || !maps.Equal(detectIn(f.t, f.archive), f.alerts) {
		f.t.Error("the service's or the archive's alerts are not the file's")
	}
}
