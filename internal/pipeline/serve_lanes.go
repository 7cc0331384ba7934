package pipeline

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"

	"weir/capture"
	"weir/capture/topic"
	"weir/datasets"
	"weir/infer/incident"
	"weir/internal/relay"
	"weir/internal/service"
)

// A lanesTask meters one partition.
type lanesTask struct {
	turn
	partition int
	saved     savedPartition

	half   *lanesHalf
	topic  *topic.Source
	source capture.Source // the topic through the sieve
	sender *relay.Sender  // nil if nothing is judged

	origin  topic.Origin // of the open step, with what has ended since the last one was sent
	changed bool
	counted datasets.Packets // up to the last checkpoint
}

type savedPartition struct {
	Source *topic.Saved
	Origin topic.Origin
	Lanes  savedLanes
	Piece  string
}

func (t *lanesTask) Restore(dec *gob.Decoder) error { return dec.Decode(&t.saved) }

func (t *lanesTask) Start(ctx context.Context) (err error) {
	saved := t.saved
	t.saved, t.origin, t.changed = savedPartition{}, saved.Origin, saved.Source == nil
	if err := t.takeOver(saved.Piece); err != nil {
		return err
	}
	if t.half, err = t.lanes(t.pieces); err != nil {
		return service.Fatal(err)
	}
	if saved.Source != nil {
		err = service.Fatal(t.half.restore(saved.Lanes))
	} else if saved.Source = topic.Start(t.member.Start(t.partition), t.Midway); t.partition == 0 {
		err = t.pieces.showColumns()
	}
	if err != nil {
		return err
	}
	if t.topic, err = topic.OpenPartition(ctx, t.At, t.partition, saved.Source); err != nil {
		return err
	}
	if t.source, err = t.sieve.Apply(t.topic); err != nil {
		return service.Fatal(err)
	}
	if t.counted = t.account().Packets; !t.judged() {
		return nil
	}
	if t.sender, err = relay.NewSender(ctx, t.summaries, t.partition); err == nil {
		context.AfterFunc(t.ctx, t.sender.Close)
	}
	return brokerFault(err)
}

func (t *lanesTask) Work(ctx context.Context) error {
	for {
		chunk, err := t.source.Next(ctx)
		if err != nil && errors.Is(err, ctx.Err()) {
			return nil
		} else if err != nil {
			return service.Fatal(err)
		}
		t.changed = true
		origins := t.topic.Origins()
		err = t.half.add(chunk, func(mark int, step int64, body []byte) (err error) {
			done := append(t.origin.Done, origins[mark].Done...)
			if t.origin.Done = done; body != nil && t.origin.Stretches != nil {
				done, err = nil, t.sender.Send(relay.Step{Number: step, Last: chunk.Marks[mark].Restart, Origin: t.origin, Body: body})
			} else if t.sender == nil {
				done = nil
			}
			t.origin = origins[mark]
			t.origin.Done = done
			return err
		})
		// When the probes have ended, their last rows should not wait.
		if err != nil || len(origins) > 0 && t.origin.Stretches == nil {
			return err
		}
	}
}

func (t *lanesTask) account() Account { return plainAccount(t.source.Report(), t.half.dealer.counts) }

func (t *lanesTask) Checkpoint() (*service.Checkpoint, error) {
	if !t.changed {
		return nil, nil
	}
	lanes, err := t.half.save()
	if err != nil {
		return nil, err
	}
	account := t.account()
	account.Packets, t.counted, t.changed = account.Packets.Plus(t.counted, -1), account.Packets, false
	piece, seal, err := t.pieces.cut(account)
	saved, sent := savedPartition{t.topic.Save(), t.origin, lanes, piece}, nothing
	if t.sender != nil {
		sent = t.sender.Barrier()
	}
	return &service.Checkpoint{
		Save: func(enc *gob.Encoder) error { return cmp.Or(seal(), enc.Encode(saved), sent()) },
		Publish: func() error {
			t.count(account, incident.Totals{})
			return t.publish(piece)
		},
		Offset: saved.Source.Offset(),
	}, err
}

func (t *lanesTask) Close() {
	t.pieces.abort()
	if t.topic != nil {
		_ = t.topic.Close() // it only reads
	}
	if t.half != nil {
		t.half.meter.Release()
		_ = t.half.close()
	}
}
