package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"weir/internal/heap"
	"weir/internal/kafka"
	"weir/internal/pipeline"
	"weir/internal/service"
)

// groupFlags are those of every command that can run as a service.
type groupFlags struct{ service.Options }

func (f *groupFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.Name, "group", "", "run as a member of the consumer group of this `name`; another copy shares the work")
	flags.StringVar(&f.State, "state", "", "`directory` of the group's checkpoints, on disk or HDFS, which all members share; an archive keeps its own")
	flags.DurationVar(&f.Every, "checkpoint", 0, "`time` between checkpoints (default 1m, and 10s for an archive)")
}

// parse completes the options of a command that reads a topic, and reports whether it does.
func (f *groupFlags) parse(locations []string, input *inputFlags) (topic bool, err error) {
	if topic = len(locations) == 1 && kafka.IsLocation(locations[0]); topic {
		f.Topic = locations[0]
		heap.ExpectGarbage()
	}
	f.UntilEnd = input.Topic.UntilEnd
	switch {
	case f.Every < 0 || f.Every > 0 && f.Every < 100*time.Millisecond:
		err = errors.New("--checkpoint must be 100ms or more")
	case f.Name != "" && !topic:
		err = errors.New("--group needs one kafka:// topic as its input")
	case f.Name != "" && f.UntilEnd:
		err = errors.New("--until-end is for a run by itself, which leaves every group alone: leave it out, or leave out --group")
	}
	return topic, err
}

// options returns nil unless an analysis is to run as a service.
func (f *groupFlags) options(locations []string, input *inputFlags) (*pipeline.ServeOptions, error) {
	switch _, err := f.parse(locations, input); {
	case err != nil:
		return nil, err
	case f.Name == "" && f.State != "":
		return nil, errors.New("--state is for a service: name its --group too")
	case f.Name == "":
		return nil, nil
	case f.State == "":
		return nil, errors.New("--group needs --state DIR, a folder on disk or HDFS that all members share")
	}
	in, err := input.parse()
	return &pipeline.ServeOptions{Options: f.Options, Sieve: in.Sieve}, err
}
