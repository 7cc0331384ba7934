package pipeline

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/klauspost/compress/s2"

	"weir/capture"
	"weir/capture/archive"
	"weir/datasets"
	"weir/features/column"
	"weir/internal/store"
	"weir/internal/version"
)

// A Batch builds a dataset from an archive in stages that may run on different
// machines: Plan, then Meter for each share, then Judge. A stage may be run
// again, also beside an attempt that has not ended.
type Batch struct {
	Archive string
	Input   Input
	Options ExtractOptions
}

// A plan pins what all stages read, since the archive may grow meanwhile.
type plan struct {
	Terms    string
	Shares   int
	Segments []archive.Segment
}

// A metered step is a line in a share's file of summaries.
type metered struct {
	Number int64
	Last   bool
	Body   []byte
}

type batchStage struct {
	Batch
	*sharedExtraction
	dataset *datasets.Growing
	plan    plan
}

func (b Batch) begin(planned bool) (s *batchStage, err error) {
	s = &batchStage{Batch: b}
	if len(b.Input.Sieve.Mirrors) > 0 {
		return nil, errors.New("--mirror cannot go with --stage, since shares go by the outermost addresses")
	}
	if s.sharedExtraction, err = shareExtraction(b.Options); err != nil {
		return nil, err
	}
	if s.dataset, err = datasets.Grow(b.Options.Dir, "stages", false); err != nil {
		return nil, err
	}
	terms := digest(version.Number, s.shape(), b.Input.Sieve)
	if s.plan.Terms = terms; !planned {
		return s, nil
	}
	if err := s.read("plan", &s.plan); errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("--stage plan must come first")
	} else if err != nil || s.plan.Terms == terms {
		return s, err
	}
	return nil, errors.New("--stage plan was run with other settings, or by another version of Weir")
}

func (s *batchStage) write(name string, value any) error {
	return store.WriteFile(store.Anywhere, s.dataset.Scratch(name), func(w io.Writer) error { return gob.NewEncoder(w).Encode(value) })
}

func (s *batchStage) read(name string, into any) error {
	f, err := store.Anywhere.Open(s.dataset.Scratch(name))
	if err != nil {
		return err
	}
	defer f.Close()
	return gob.NewDecoder(f).Decode(into)
}

// Plan returns the number of shares. It drops what an earlier job left unfinished.
func (b Batch) Plan() (shares int, err error) {
	_, segments, err := listArchive(b.Archive, b.Input)
	if errors.Is(err, archive.ErrNone) {
		return 0, fmt.Errorf("%s is not a folder that weir archive wrote", b.Archive)
	} else if err != nil {
		return 0, err
	}
	s, err := b.begin(false)
	if err != nil {
		return 0, err
	}
	if err := s.dataset.Clear(); err != nil {
		return 0, err
	}
	s.plan.Segments, s.plan.Shares = segments, archive.Shares(segments)
	return s.plan.Shares, s.write("plan", s.plan)
}

func (s *batchStage) pieces(share string) *pieces {
	name := share + "-" + rand.Text()[:8]
	return &pieces{x: s.extraction, dataset: s.dataset, nextName: func() string { return name }}
}

// finish makes the piece its share's result, unless another attempt was first.
func (s *batchStage) finish(share string, p *pieces, account Account) error {
	piece, seal, err := p.cut(account)
	if err == nil {
		err = seal()
	}
	if err != nil {
		return err
	}
	// Of two folders that are given one name, the first keeps it.
	if err := s.write(piece+".done/piece", piece); err != nil {
		return err
	}
	if err := store.Anywhere.Rename(s.dataset.Scratch(piece+".done"), s.dataset.Scratch(share+".done")); !errors.Is(err, fs.ErrExist) {
		return err
	}
	s.dataset.Sweep(func(name string) bool { return strings.HasPrefix(name, piece) })
	return nil
}

// Meter turns a share's packets into flows and summaries.
func (b Batch) Meter(ctx context.Context, share int) (account Account, err error) {
	s, err := b.begin(true)
	if err != nil {
		return account, err
	}
	if share < 0 || share >= s.plan.Shares {
		return account, fmt.Errorf("--stage is %d, and the plan has shares 0 to %d", share, s.plan.Shares-1)
	}
	a, err := archive.Open(b.Archive)
	if err != nil {
		return account, err
	}
	source, err := b.Input.Sieve.Apply(a.Read(s.plan.Segments, archive.ReadOptions{Share: share, Shares: s.plan.Shares, Salvage: b.Input.Files.Salvage}))
	if err != nil {
		return account, err
	}
	defer source.Close()
	p := s.pieces(dutyName(share))
	defer p.abort()
	half, err := s.lanes(p)
	if err = cmp.Or(err, p.showColumns()); err != nil {
		return account, err
	}
	err = store.WriteFile(store.Anywhere.Private(), s.dataset.Scratch(p.nextName()+".summaries"), func(w io.Writer) error {
		packed := s2.NewWriter(w, s2.WriterConcurrency(1))
		return cmp.Or(half.drain(ctx, source, gob.NewEncoder(packed)), packed.Close())
	})
	if err != nil {
		return account, err
	}
	account = plainAccount(source.Report(), half.dealer.counts)
	return account, s.finish(dutyName(share), p, account)
}

// drain meters all of a stream, and writes its summaries.
func (h *lanesHalf) drain(ctx context.Context, source capture.Source, out *gob.Encoder) error {
	for ended := false; !ended; {
		chunk, err := source.Next(ctx)
		if ended = errors.Is(err, io.EOF); ended {
			chunk = h.dealer.ending()
		} else if err != nil {
			return err
		}
		if err := h.add(chunk, func(mark int, step int64, body []byte) error {
			if body == nil {
				return nil
			}
			return out.Encode(metered{step, chunk.Marks[mark].Restart, body})
		}); err != nil {
			return err
		}
	}
	return h.meter.Flush()
}

// Judge turns all shares' summaries into windows, and makes the dataset appear.
func (b Batch) Judge(ctx context.Context) (*Extracted, error) {
	s, err := b.begin(true)
	if err != nil {
		return nil, err
	}
	pieces := make([]string, s.plan.Shares+1)
	for share := range s.plan.Shares {
		if err := s.read(dutyName(share)+".done/piece", &pieces[share]); err != nil {
			return nil, fmt.Errorf("--stage %d has not finished: %w", share, err)
		}
	}
	last := &pieces[s.plan.Shares]
	if err = s.read("judge.done/piece", last); errors.Is(err, fs.ErrNotExist) {
		failure := s.judge(ctx, pieces[:s.plan.Shares]) // which is none if another attempt has succeeded
		if err = s.read("judge.done/piece", last); err != nil {
			err = cmp.Or(failure, err)
		}
	}
	for _, piece := range pieces {
		if err == nil {
			err = s.dataset.Join(piece, piece, "")
		}
	}
	if err != nil {
		return nil, err
	}
	m, err := s.dataset.Finish()
	if err != nil {
		return nil, err
	}
	s.dataset.Sweep(func(name string) bool { return strings.HasSuffix(name, ".summaries") })
	done := extracted(b.Options.Dir, Account{Packets: m.Packets, Report: capture.Report{Warnings: m.Warnings}}, m)
	if b.Options.Rules != nil && !slices.ContainsFunc([]column.View{column.Flows, column.Windows}, func(v column.View) bool { return len(done.Views[v].Classes) > 1 }) {
		done.Warnings = append(done.Warnings, "all rows have one label; weir label check says whether the rules fit these packets")
	}
	return done, nil
}

func (s *batchStage) judge(ctx context.Context, shares []string) error {
	p := s.pieces("judge")
	defer p.abort()
	if !s.judged() {
		return s.finish("judge", p, Account{})
	}
	half, err := s.judging(p, true)
	if err = cmp.Or(err, p.showColumns()); err != nil {
		return err
	}
	var files []*gob.Decoder
	for _, piece := range shares {
		f, err := store.Anywhere.Open(s.dataset.Scratch(piece + ".summaries"))
		if err != nil {
			return err
		}
		defer f.Close()
		files = append(files, gob.NewDecoder(s2.NewReader(bufio.NewReader(f))))
	}
	steps, bodies := make([]metered, len(files)), make([][]byte, len(files))
	for ctx.Err() == nil {
		ended := 0
		for i, f := range files {
			steps[i] = metered{Body: steps[i].Body[:0]}
			if err := f.Decode(&steps[i]); errors.Is(err, io.EOF) {
				ended++
			} else if err != nil {
				return fmt.Errorf("the summaries of share %d: %w", i, err)
			}
			if bodies[i] = steps[i].Body; steps[i].Number != steps[0].Number || steps[i].Last != steps[0].Last {
				return errors.New("the shares saw different steps, as when segments expire during the job: plan again, with a later --from")
			}
		}
		if ended == len(files) {
			return s.finish("judge", p, Account{})
		}
		if err := half.step(steps[0].Number, steps[0].Last, bodies); err != nil {
			return err
		}
	}
	return ctx.Err()
}
