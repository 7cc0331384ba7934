package services_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"weir/capture"
	"weir/capture/pcap"
	"weir/capture/topic"
	"weir/internal/kafka"
	"weir/internal/pipeline"
	"weir/internal/testenv"
	"weir/internal/testservice"
)

// A replayer is a weir replay that is under way.
type replayer struct {
	*exec.Cmd
	topic    string
	out, log bytes.Buffer
}

// startReplay returns once the run has begun on the topic.
func startReplay(t *testing.T, stdin io.Reader, location string, args ...string) *replayer {
	t.Helper()
	r := &replayer{topic: location}
	r.Cmd = exec.CommandContext(t.Context(), testenv.Weir(t), append([]string{"replay", "--json", "--to", location}, args...)...)
	r.Stdin, r.Stdout, r.Stderr = stdin, &r.out, &r.log
	check(t, r.Start())
	at, err := kafka.Parse(location)
	check(t, err)
	wantIs(t, kafka.Read(t.Context(), at, true, func([]byte) error { return io.EOF }), io.EOF)
	return r
}

// finish returns the replay's account, the topic's packets and its reader's warnings.
func (r *replayer) finish(t *testing.T, exitCode int) (done pipeline.Replayed, packets int64, warnings []string) {
	t.Helper()
	if err := r.Wait(); r.ProcessState.ExitCode() != exitCode {
		t.Fatalf("replay: %v, want exit status %d\n%s", err, exitCode, &r.log)
	}
	check(t, json.Unmarshal(r.out.Bytes(), &done))
	source, err := topic.Open(t.Context(), r.topic, topic.Options{UntilEnd: true})
	check(t, err)
	defer source.Close()
	for step := int64(0); ; {
		chunk, err := source.Next(t.Context())
		if errors.Is(err, io.EOF) {
			return done, packets, source.Report().Warnings
		}
		check(t, err)
		check(t, capture.Runs(chunk.Records, chunk.Marks, func(records []capture.Record) error {
			for _, r := range records {
				if packets++; r.Time/int64(capture.Step) != step {
					return fmt.Errorf("a packet of time %d is in step %d", r.Time, step)
				}
			}
			return nil
		}, func(m capture.Mark) error {
			step = m.Step
			return nil
		}))
	}
}

func (r *replayer) losesNothing(t *testing.T, want int64) {
	t.Helper()
	if done, packets, warnings := r.finish(t, 0); done.Packets != want || packets != want || warnings != nil {
		t.Errorf("of %d packets, %d were read and %d are on the topic: %q", want, done.Packets, packets, warnings)
	}
}

// frames returns the records from up to to of a capture that has one of 1,400 bytes each millisecond.
func frames(from, to int) (data []byte) {
	if from == 0 {
		data = pcap.AppendHeader(nil, capture.Ethernet)
	}
	frame := noise(1400)
	for i := from; i < to; i++ {
		data = pcap.AppendRecord(data, capture.Record{Data: frame, Wire: 1400, Time: 1e18 + int64(i)*1e6})
	}
	return data
}

// tcpdump captures, as root, in a network namespace that has only loopback. Each call of
// send makes 100 datagrams there, and tcpdump ends after so many calls.
func tcpdump(t *testing.T, calls int) (captured io.Reader, send func()) {
	t.Helper()
	testenv.Tool(t, "tcpdump")
	testenv.Tool(t, "ip")
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "unshare"), "--net", "--pid", "--kill-child", "bash", "-ec", fmt.Sprintf(`
		ip link set lo up
		tcpdump -i lo -Z root -U -c %d -w - udp &
		exec >&-
		while read -r; do for i in {1..100}; do echo $i >/dev/udp/127.0.0.1/9; done; done
		wait`, 100*calls))
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	log, logErr := cmd.StderrPipe()
	check(t, errors.Join(inErr, outErr, logErr, cmd.Start()))
	t.Cleanup(func() { _ = cmd.Wait() })
	if line, _ := bufio.NewReader(log).ReadString('\n'); !strings.Contains(line, "listening") {
		testenv.Missing(t, "tcpdump cannot run in a namespace: "+line)
	}
	return out, func() {
		_, err := io.WriteString(in, "\n")
		if check(t, err); calls == 1 {
			check(t, in.Close())
		}
		calls--
	}
}

func TestWritersOutliveABrokerRestart(t *testing.T) {
	s, k := services(t), realKafka(t)
	captured, send := tcpdump(t, 3)
	send()
	live := startReplay(t, captured, k.TLSLocation(unique(t)), "-")

	// Without the broker, this pipe brings more than all buffers hold.
	const first, during, all = 20, 40_000, 41_000
	pipe, feed, err := os.Pipe()
	check(t, err)
	defer pipe.Close()
	write := func(from, to int) {
		_, err := feed.Write(frames(from, to))
		check(t, err)
	}
	write(0, first)
	small := startReplay(t, pipe, k.TLSLocation(unique(t)), "-", "--buffer", "1MB")

	path := filepath.Join(t.TempDir(), "file.pcap")
	check(t, os.WriteFile(path, frames(0, during), 0o600))
	file := startReplay(t, nil, k.TLSLocation(unique(t)), path, "--speed", "8")

	check(t, s.Stop(testservice.Broker))
	send()
	write(first, during) // which would never return if the probe waited
	check(t, s.Start(testservice.Broker))
	send()
	live.losesNothing(t, 300)
	file.losesNothing(t, during)
	write(during, all)
	check(t, feed.Close())

	done, packets, warnings := small.finish(t, 1)
	if done.Packets != all || done.Dropped == 0 || done.Dropped > during-first || packets != all-done.Dropped {
		t.Errorf("the topic has %d packets, and the account is %+v", packets, done)
	}
	if len(warnings) != 1 || !strings.Contains(warnings[0], fmt.Sprintf("dropped %d packets", done.Dropped)) {
		t.Errorf("the reader warns %q", warnings)
	}
	wantText(t, errors.New(small.log.String()), "cannot reach a broker", "dropping packets", "stores packets again", "were dropped")
}

func TestAFileInAPipeLosesNothingInFullMessages(t *testing.T) {
	k, name := realKafka(t), unique(t)
	location := k.TLSLocation(name, "compression=none", "partitions=1")
	startReplay(t, bytes.NewReader(frames(0, 50_000)), location, "-", "--buffer", "1MB").losesNothing(t, 50_000)

	at, err := kafka.Parse(location)
	check(t, err)
	var largest int
	check(t, kafka.Read(t.Context(), at, false, func(value []byte) error {
		largest = max(largest, len(value))
		return nil
	}))
	if largest < 510<<10 {
		t.Errorf("the largest message has %d bytes", largest)
	}
}

func TestATopicIsMadeAsAsked(t *testing.T) {
	k, name := realKafka(t), unique(t)
	check(t, roundTrip(t, k.Location(name, "partitions=3", "replicas=1", "retention=2h"), kafka.Forever))
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(k.Plain))
	check(t, err)
	defer admin.Close()
	topics, topicsErr := admin.ListTopics(t.Context(), name)
	configs, err := admin.DescribeTopicConfigs(t.Context(), name)
	check(t, errors.Join(topicsErr, err))
	settings := map[string]string{}
	for _, c := range configs[0].Configs {
		settings[c.Key] = c.MaybeValue()
	}
	if n := len(topics[name].Partitions); n != 3 || settings["retention.ms"] != "7200000" {
		t.Errorf("the topic has %d partitions and keeps messages for %s ms", n, settings["retention.ms"])
	}
	wantText(t, roundTrip(t, k.Location(unique(t), "replicas=2"), kafka.Forever), "INVALID_REPLICATION_FACTOR")
}
