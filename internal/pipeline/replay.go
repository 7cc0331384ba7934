package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"weir/capture"
	"weir/capture/files"
	"weir/capture/pcap"
	"weir/capture/topic"
	"weir/internal/kafka"
	"weir/internal/store"
)

// maxQuiet is the longest gap in packet time that a paced replay sits out.
const maxQuiet = int64(time.Minute / capture.Step)

// ReplayOptions say where packets go, and how.
type ReplayOptions struct {
	To        string    // a kafka:// location, a pcap file, or "-"
	Stdout    io.Writer // what "-" stands for
	Overwrite bool
	Probe     string  // the writer's name on a topic; by default the host's
	Snaplen   int     // bytes to keep of each frame; 0 keeps all
	Speed     float64 // seconds of packet time a second; 0 is as fast as can be
	// Live says that the input cannot wait. While a topic's broker is away, up to
	// Buffer bytes of it are kept (0 for the default), and the rest is dropped.
	Live   bool
	Buffer int64
}

// Replayed is the account of a replay.
type Replayed struct {
	To          string  `json:"to"`
	Packets     int64   `json:"packets"`
	Dropped     int64   `json:"dropped"` // of those, by a probe
	Bytes       int64   `json:"bytes"`   // of the frames, as sliced
	Seconds     float64 `json:"seconds"`
	Interrupted bool    `json:"interrupted"`
	capture.Report
}

// Replay copies a stream. When ctx is done it ends the copy in good order,
// without an error. If it fails, it leaves no file, and no end mark on a topic.
// Dropped packets are no failure.
func Replay(ctx context.Context, source capture.Source, o ReplayOptions) (Replayed, error) {
	r, start := replay{ReplayOptions: o, source: source, account: Replayed{To: o.To}}, time.Now()
	var err error
	switch {
	case o.Snaplen < 0:
		err = fmt.Errorf("the snap length is %d, and cannot be negative", o.Snaplen)
	case o.Speed != 0 && !(o.Speed >= 0.001):
		err = fmt.Errorf("the speed is %v, and must be 0 (as fast as can be) or at least 0.001", o.Speed)
	case kafka.IsLocation(o.To):
		err = r.toTopic(ctx)
	case o.To == "-":
		err = r.toPcap(ctx, o.Stdout)
	default:
		if err = store.Vacant(store.Anywhere, o.To, o.Overwrite); err == nil {
			err = store.WriteFile(store.Anywhere, o.To, func(w io.Writer) error { return r.toPcap(ctx, w) })
		}
	}
	r.account.Report, r.account.Seconds = source.Report(), time.Since(start).Seconds()
	return r.account, err
}

type replay struct {
	ReplayOptions
	source  capture.Source
	account Replayed

	step int64     // the open one, when pacing
	due  time.Time // when it opened
}

func (r *replay) toTopic(ctx context.Context) error {
	at, err := kafka.Parse(r.To)
	if err != nil {
		return err
	}
	r.account.To = at.String()
	if slices.ContainsFunc(r.source.Report().Inputs, func(in capture.Input) bool { return in.Name == r.account.To }) {
		return fmt.Errorf("%s is both the input and the output", at)
	}
	host, _ := os.Hostname()
	if r.Live && r.Speed == 0 { // pacing is waiting
		p, err := topic.NewProbe(r.To, cmp.Or(r.Probe, host), cmp.Or(r.Buffer, topic.DefaultBuffer))
		if err != nil {
			return err
		}
		write, finish := probeWriter(p, r.source)
		err = r.copyUntil(ctx, p.Failed(), write)
		finish()
		err = cmp.Or(err, p.Finish(ctx, err == nil))
		r.account.Dropped = p.Drops()
		return err
	}
	w, err := topic.NewWriter(ctx, r.To, cmp.Or(r.Probe, host))
	if err != nil {
		return err
	}
	if err := r.copyUntil(ctx, w.Failed(), w.Write); err != nil {
		_ = w.Abort()
		return err
	}
	return w.Close()
}

// Piped reports whether one of the inputs is a pipe or the like, whose writer may be unable to wait.
func Piped(locations []string) bool {
	return slices.ContainsFunc(locations, func(location string) bool {
		info, err := os.Stat(location)
		if location == files.Stdin {
			info, err = os.Stdin.Stat()
		}
		return err == nil && !info.Mode().IsRegular() && !info.IsDir()
	})
}

func (r *replay) copyUntil(ctx context.Context, failed <-chan struct{}, write func(capture.Chunk) error) error {
	// A lost broker must also end a wait for quiet input.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-failed:
			cancel()
		case <-ctx.Done():
		}
	}()
	return r.copy(ctx, write)
}

func (r *replay) toPcap(ctx context.Context, out io.Writer) error {
	var w *pcap.Writer
	err := r.copy(ctx, func(chunk capture.Chunk) error {
		if len(chunk.Records) == 0 {
			return nil
		}
		if w == nil {
			w = pcap.NewWriter(out, chunk.Records[0].Link)
		}
		for _, record := range chunk.Records {
			if err := w.Write(record); err != nil {
				return err
			}
		}
		return w.Flush() // the other end of a pipe may be waiting
	})
	if err == nil && w == nil {
		return pcap.NewWriter(out, capture.Ethernet).Flush()
	}
	return err
}

func (r *replay) copy(ctx context.Context, write func(capture.Chunk) error) error {
	var sliced []capture.Record
	send := func(chunk capture.Chunk) error {
		if r.Snaplen > 0 {
			sliced = append(sliced[:0], chunk.Records...)
			for i := range sliced {
				sliced[i].Data = sliced[i].Data[:min(len(sliced[i].Data), r.Snaplen)]
			}
			chunk.Records = sliced
		}
		for i := range chunk.Records {
			r.account.Bytes += int64(len(chunk.Records[i].Data))
		}
		r.account.Packets += int64(len(chunk.Records))
		return write(chunk)
	}
	for {
		chunk, err := r.source.Next(ctx)
		if err == nil && r.Speed == 0 {
			err = send(chunk)
		} else if err == nil {
			err = capture.Runs(chunk.Records, chunk.Marks,
				func(records []capture.Record) error { return send(capture.Chunk{Records: records}) },
				func(m capture.Mark) error { return r.pace(ctx, m, send) })
		}
		r.account.Interrupted = ctx.Err() != nil && errors.Is(err, ctx.Err())
		if r.account.Interrupted || errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// pace sends a mark when it is due. Like a live link it ticks through quiet
// steps, so that a reader can judge the last busy one on time.
func (r *replay) pace(ctx context.Context, m capture.Mark, send func(capture.Chunk) error) error {
	tick := func(m capture.Mark) error {
		r.step, r.due = m.Step, r.due.Add(time.Duration(float64(capture.Step)/r.Speed))
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Until(r.due)):
			return send(capture.Chunk{Marks: []capture.Mark{m}})
		}
	}
	if m.At = 0; r.due.IsZero() {
		r.step, r.due = m.Step, time.Now()
		return send(capture.Chunk{Marks: []capture.Mark{m}})
	}
	for last := min(m.Step-1, r.step+maxQuiet); !m.Restart && r.step < last; {
		if err := tick(capture.Mark{Step: r.step + 1}); err != nil {
			return err
		}
	}
	return tick(m)
}
