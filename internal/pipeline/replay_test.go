package pipeline_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"weir/capture"
	"weir/capture/pcap"
	"weir/capture/topic"
	"weir/internal/broker"
	"weir/internal/pipeline"
)

// A script is a source of one chunk, and then of what end returns.
type script struct {
	chunk *capture.Chunk
	end   func(context.Context) error
}

func (s *script) Next(ctx context.Context) (capture.Chunk, error) {
	if chunk := s.chunk; chunk != nil {
		s.chunk = nil
		return *chunk, nil
	}
	return capture.Chunk{}, s.end(ctx)
}

func (*script) Report() capture.Report { return capture.Report{} }
func (*script) Close() error           { return nil }

// scripted has a frame of 100 bytes in each step.
func scripted(end func(context.Context) error, steps ...int64) *script {
	chunk := &capture.Chunk{}
	for i, step := range steps {
		chunk.Marks = append(chunk.Marks, capture.Mark{At: i, Step: step})
		chunk.Records = append(chunk.Records, capture.Record{
			Data: bytes.Repeat([]byte{byte(i)}, 100), Time: step * int64(capture.Step), Wire: 100, Link: capture.Ethernet,
		})
	}
	return &script{chunk, end}
}

func endsWell(context.Context) error  { return io.EOF }
func endsBadly(context.Context) error { return errors.New("torn") }

func replayBroker(t *testing.T) *broker.Broker {
	b, err := broker.Start(broker.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() })
	return b
}

func replayedTopic(t *testing.T, location string) *topic.Source {
	source, err := topic.Open(t.Context(), location, topic.Options{UntilEnd: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = source.Close() })
	return source
}

func replayWell(t *testing.T, source capture.Source, o pipeline.ReplayOptions) pipeline.Replayed {
	t.Helper()
	done, err := pipeline.Replay(t.Context(), source, o)
	if err != nil {
		t.Fatal(err)
	}
	return done
}

func replayFails(t *testing.T, source capture.Source, o pipeline.ReplayOptions, problem string) {
	t.Helper()
	if _, err := pipeline.Replay(t.Context(), source, o); err == nil || !strings.Contains(err.Error(), problem) {
		t.Errorf("got %v, want %q", err, problem)
	}
}

func TestReplaySlicesThroughATopicToStdout(t *testing.T) {
	location := replayBroker(t).Location("packets")
	done := replayWell(t, scripted(endsWell, 5, 6), pipeline.ReplayOptions{To: location, Snaplen: 60})
	if done.Packets != 2 || done.Bytes != 120 {
		t.Errorf("the account is %+v", done)
	}
	var out bytes.Buffer
	replayWell(t, replayedTopic(t, location), pipeline.ReplayOptions{To: "-", Stdout: &out})
	want := scripted(endsWell, 5, 6).chunk.Records
	for i := range want {
		want[i].Data = want[i].Data[:60]
	}
	got, err := pcap.Parse(out.Bytes(), nil)
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
	replayFails(t, replayedTopic(t, location), pipeline.ReplayOptions{To: location}, "both the input and the output")
}

func TestPacedReplayTicksThroughAMinuteOfQuietAtMost(t *testing.T) {
	location := replayBroker(t).Location("packets")
	replayWell(t, scripted(endsWell, 1, 4, 1e9), pipeline.ReplayOptions{To: location, Speed: 1e4})
	var got, want []int64
	for step := range int64(604) {
		want = append(want, step+1)
	}
	source := replayedTopic(t, location)
	for chunk, err := source.Next(t.Context()); err == nil; chunk, err = source.Next(t.Context()) {
		for _, m := range chunk.Marks {
			got = append(got, m.Step)
		}
	}
	if !slices.Equal(got, append(want, 1e9)) || source.Report().Inputs[0].Packets != 3 {
		t.Errorf("the steps are %v", got)
	}
}

func TestReplayReplacesAFileOnlyIfAskedAndSuccessful(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.pcap")
	replayWell(t, scripted(endsWell, 1), pipeline.ReplayOptions{To: path})
	replayFails(t, scripted(endsWell, 1, 2), pipeline.ReplayOptions{To: path}, "--overwrite")
	replayFails(t, scripted(endsBadly, 1, 2), pipeline.ReplayOptions{To: path, Overwrite: true}, "torn")
	data, _ := os.ReadFile(path)
	if records, err := pcap.Parse(data, nil); err != nil || len(records) != 1 {
		t.Errorf("the file has %d records: %v", len(records), err)
	}
}

func TestOnlyAFailedReplayLacksItsEndMark(t *testing.T) {
	location := replayBroker(t).Location("packets")
	ctx, interrupt := context.WithCancel(t.Context())
	done, err := pipeline.Replay(ctx, scripted(func(ctx context.Context) error { interrupt(); return ctx.Err() }, 1),
		pipeline.ReplayOptions{To: location, Probe: "interrupted"})
	if err != nil || !done.Interrupted {
		t.Errorf("%+v, %v", done, err)
	}
	replayFails(t, scripted(endsBadly, 1), pipeline.ReplayOptions{To: location, Probe: "failed"}, "torn")
	read := replayWell(t, replayedTopic(t, location), pipeline.ReplayOptions{To: "-", Stdout: io.Discard})
	if read.Packets != 2 || len(read.Warnings) != 1 || !strings.Contains(read.Warnings[0], `"failed"`) {
		t.Errorf("%+v", read)
	}
}

func TestALostBrokerEndsAReplayThatWaitsForInput(t *testing.T) {
	t.Parallel()
	b := replayBroker(t)
	quiet := scripted(func(ctx context.Context) error {
		_ = b.Close()
		<-ctx.Done()
		return ctx.Err()
	}, 1)
	replayFails(t, quiet, pipeline.ReplayOptions{To: b.Location("packets?timeout=2s")}, "has not answered")
}
