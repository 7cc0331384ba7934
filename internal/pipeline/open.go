package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"weir/capture"
	"weir/capture/archive"
	"weir/capture/files"
	"weir/capture/live"
	"weir/capture/sieve"
	"weir/capture/topic"
	"weir/internal/kafka"
)

// Input says how packets are read, wherever they are.
type Input struct {
	Files files.Options
	Topic topic.Options
	Live  live.Options // for a stream without locations
	Sieve sieve.Options
}

// A Source is a stream that can tell how far it has come.
type Source struct {
	capture.Source
	// Progress is safe to call from any goroutine. Its total is 0 if unknown.
	Progress func() (done, total int64)
	Live     *live.Source // nil unless it reads interfaces
}

// Open returns the packets at some locations, or else on interfaces, as one stream.
func Open(ctx context.Context, locations []string, in Input) (*Source, error) {
	source, err := open(ctx, locations, in)
	if err != nil {
		return nil, err
	}
	sieved, err := in.Sieve.Apply(source.Source)
	if err != nil {
		return nil, errors.Join(err, source.Close())
	}
	source.Source = sieved
	return source, nil
}

func open(ctx context.Context, locations []string, in Input) (*Source, error) {
	if len(locations) == 0 && len(in.Live.Interfaces) > 0 {
		source, err := live.Open(in.Live)
		if err != nil {
			return nil, err
		}
		return &Source{source, source.Progress, source}, nil
	}
	for _, location := range locations {
		if scheme, _, ok := strings.Cut(location, "://"); ok && !kafka.IsLocation(location) && !strings.EqualFold(scheme, "hdfs") {
			return nil, fmt.Errorf("%s:// is not a kind of input; give files, directories, -, hdfs://HOST:PORT/PATH or kafka://HOST:PORT/TOPIC", scheme)
		}
	}
	if !slices.ContainsFunc(locations, kafka.IsLocation) {
		return openStored(locations, in)
	}
	if len(locations) > 1 {
		return nil, errors.New("a topic must be the only input; replay the others into it")
	}
	source, err := topic.Open(ctx, locations[0], in.Topic)
	if err != nil {
		return nil, err
	}
	return &Source{Source: source, Progress: source.Progress}, nil
}

// openStored reads files, unless the one location is an archive.
func openStored(locations []string, in Input) (*Source, error) {
	if len(locations) == 1 {
		if a, segments, err := listArchive(locations[0], in); err == nil {
			source := a.Read(segments, archive.ReadOptions{Salvage: in.Files.Salvage})
			return &Source{Source: source, Progress: source.Progress}, nil
		} else if !errors.Is(err, archive.ErrNone) {
			return nil, err
		}
	}
	source, err := in.Files.Open(locations...)
	if err != nil {
		return nil, err
	}
	return &Source{Source: source, Progress: source.Progress}, nil
}

func listArchive(location string, in Input) (*archive.Archive, []archive.Segment, error) {
	a, err := archive.Open(location)
	if err != nil {
		return nil, nil, err
	}
	until := in.Sieve.Until
	if !until.IsZero() {
		until = until.Add(capture.MaxLag) // a straggler lies in a later step
	}
	segments, err := a.List(in.Sieve.From, until)
	return a, segments, err
}
