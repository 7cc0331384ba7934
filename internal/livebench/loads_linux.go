package livebench

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"weir/capture"
	"weir/capture/files"
	"weir/internal/lab"
	"weir/internal/simulate"
)

// loadNetworks hold the loads' servers.
const loadNetworks = "172.16.0.0/20,203.0.113.0/24,2001:db8::/112"

// fastest is about what two cores can send, and maxFrames are held in memory and sent over again.
const fastest, maxFrames = 1e6, 3e6

// costs sends a load past each sensor alone, at each rate.
func (r *runner) costs(ctx context.Context, load string, rates ...float64) error {
	frames, err := loadFrames(ctx, load, int(min(slices.Max(rates)*r.Load.Seconds(), maxFrames)))
	if err != nil {
		return err
	}
	for _, rate := range rates {
		for repeat := range r.Repeats {
			slog.Info("load", "name", load, "pps", rate, "repeat", repeat+1)
			var bare float64 // seconds that the sender takes for a packet, with no sensor
			for _, sensor := range slices.Concat([]string{nothing}, r.Backends, r.Peers) {
				sent, usage, err := r.cost(ctx, sensor, frames, rate)
				if err != nil {
					return err
				}
				each, achieved := sent.CPU.Seconds()/float64(sent.Packets), float64(sent.Packets)/sent.Took.Seconds()
				bare = cmp.Or(bare, each)
				r.results.Loads = append(r.results.Loads, Cost{
					Load: filepath.Base(load), Asked: rate, Repeat: repeat + 1, Sensor: sensor, Packets: sent.Packets, Rate: achieved, Usage: usage, Kernel: 100 * (each - bare) * achieved,
				})
			}
		}
	}
	return nil
}

func (r *runner) cost(ctx context.Context, sensor string, frames []capture.Record, rate float64) (sent lab.Sent, u Usage, err error) {
	var hosts [2]*lab.Host
	for i := range hosts {
		if hosts[i], err = lab.NewHost(); err != nil {
			return sent, u, err
		}
		defer hosts[i].Close()
	}
	if err := hosts[0].Join("out", hosts[1], "wan"); err != nil {
		return sent, u, err
	}
	if sensor == nothing {
		sent, err = r.send(ctx, hosts[0], frames, rate)
		return sent, u, err
	}
	p, err := r.startSensor(ctx, hosts[1], sensor, loadNetworks)
	if err != nil {
		return sent, u, err
	}
	defer p.stop()
	pause(ctx, 700*time.Millisecond) // its start is not measured
	from := p.begin()
	sent, err = r.send(ctx, hosts[0], frames, rate)
	to := p.measure()
	pause(ctx, 1100*time.Millisecond) // Weir tells of drops once a second
	return sent, p.usage(from, to), errors.Join(err, p.alive())
}

// send takes two threads for a rate that one may not reach.
func (r *runner) send(ctx context.Context, from *lab.Host, frames []capture.Record, rate float64) (all lab.Sent, err error) {
	parts := make([]lab.Sent, 1)
	if rate == 0 || rate > 250_000 {
		parts = make([]lab.Sent, 2)
	}
	var senders errgroup.Group
	for i := range parts {
		senders.Go(func() error {
			wire, err := from.Wire("out")
			if err != nil {
				return err
			}
			defer wire.Close()
			n := float64(len(parts))
			parts[i], err = wire.Send(ctx, frames[i*len(frames)/len(parts):], int64(cmp.Or(rate, fastest)*r.Load.Seconds()/n), rate/n)
			return err
		})
	}
	err = senders.Wait()
	for _, part := range parts {
		all.Packets, all.CPU, all.Took = all.Packets+part.Packets, all.CPU+part.CPU, max(all.Took, part.Took)
	}
	return all, err
}

func loadFrames(ctx context.Context, load string, count int) (frames []capture.Record, err error) {
	var source capture.Source
	if load == "mixed" || load == "flood" {
		sim, err := simulate.New(simulate.Options{Seed: 1, Scenario: load, Packets: int64(count)})
		if err != nil {
			return nil, err
		}
		source = sim.Source()
	} else if source, err = files.Open(load); err != nil {
		return nil, err
	}
	defer source.Close()
	for len(frames) < count {
		chunk, err := source.Next(ctx)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		for _, r := range chunk.Records {
			const header, mtu, kept = 14, 1500, 128
			if r.Link == capture.Ethernet && len(r.Data) >= header && r.Wire <= header+mtu {
				r.Data = bytes.Clone(r.Data[:min(len(r.Data), kept)])
				frames = append(frames, r)
			}
		}
	}
	if len(frames) == 0 {
		return nil, fmt.Errorf("%s has no Ethernet frame that fits a link", load)
	}
	return frames, nil
}
