package pipeline

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"weir/internal/relay"
	"weir/internal/service"
)

// A judgeTask judges the steps of all partitions.
type judgeTask struct {
	turn
	saved savedJudge

	half     *judgeHalf
	receiver *relay.Receiver
	changed  bool
	late     int64 // as last logged
}

type savedJudge struct {
	Match relay.Match
	State spool
	Piece string
}

func (t *judgeTask) Restore(dec *gob.Decoder) error { return dec.Decode(&t.saved) }

func (t *judgeTask) Start(ctx context.Context) (err error) {
	saved, fresh := t.saved, t.saved.State == nil
	t.saved, t.changed, t.late = savedJudge{}, fresh, saved.Match.Late
	if err := t.takeOver(saved.Piece); err != nil {
		return err
	}
	if t.half, err = t.judging(t.pieces, fresh); err != nil {
		return service.Fatal(err)
	}
	if fresh {
		err = t.pieces.showColumns()
	} else {
		err = service.Fatal(decode(saved.State, t.half.state...))
	}
	if err == nil {
		t.receiver, err = relay.NewReceiver(ctx, t.summaries, t.At, saved.Match)
	}
	return brokerFault(err)
}

// brokerFault marks a refusal that will not change, such as a missing right.
func brokerFault(err error) error {
	if answer, ok := errors.AsType[*kerr.Error](err); ok && !answer.Retriable {
		return service.Fatal(err)
	}
	return err
}

func (t *judgeTask) Work(ctx context.Context) error {
	var bodies [][]byte
	for {
		parts, last, err := t.receiver.Next(ctx)
		if err != nil && errors.Is(err, ctx.Err()) {
			return nil
		} else if err != nil {
			return service.Fatal(err)
		}
		bodies, t.changed = bodies[:0], true
		for _, part := range parts {
			bodies = append(bodies, part.Body)
		}
		if err := t.half.step(parts[0].Number, last, bodies); err != nil || last && t.receiver.Drained() {
			return err
		}
	}
}

func (t *judgeTask) account() (a Account) {
	if late := t.receiver.Late; late > 0 {
		a.Warnings = []string{fmt.Sprintf("%d times a partition's 100 ms step came too late to be judged, as when a probe returns from a silence", late)}
	}
	return a
}

func (t *judgeTask) Checkpoint() (*service.Checkpoint, error) {
	if !t.changed {
		return nil, nil
	}
	account := t.account()
	if t.changed = false; t.late != t.receiver.Late {
		t.late = t.receiver.Late
		slog.Warn(account.Warnings[0], "group", t.Name)
	}
	state, err := encode(t.half.state...)
	if err != nil {
		return nil, err
	}
	piece, seal, err := t.pieces.cut(account)
	saved := savedJudge{t.receiver.Copy(), state, piece}
	return &service.Checkpoint{
		Save: func(enc *gob.Encoder) error { return cmp.Or(seal(), t.half.flush(), enc.Encode(saved)) },
		Publish: func() error {
			err := t.publish(piece)
			ctx, cancel := context.WithTimeout(t.ctx, 5*time.Second)
			defer cancel()
			if err := t.receiver.Trim(ctx, saved.Match); err != nil {
				slog.Warn("cannot delete the summaries that are judged, so their topic grows", "topic", t.summaries, "cause", err)
			}
			return err
		},
		Offset: -1,
	}, err
}

func (t *judgeTask) Close() {
	t.pieces.abort()
	if t.receiver != nil {
		t.count(t.account(), t.half.totals())
		t.receiver.Close()
	}
	if t.half != nil {
		_ = t.half.close()
	}
}
