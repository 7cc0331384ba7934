package main

import (
	"errors"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"weir/infer/evidence"
)

// registerEvidence adds the flags of a command that can save the packets behind its alerts.
func registerEvidence(cmd *cobra.Command, o *evidence.Options) {
	flags := cmd.Flags()
	flags.StringVar(&o.Dir, "evidence", "", "`directory` that gets a pcap of each incident's start, named by its id")
	flags.DurationVar(&o.Before, "evidence-before", evidence.DefaultBefore, "time that evidence reaches back from an incident's first packet")
	flags.DurationVar(&o.After, "evidence-after", evidence.DefaultAfter, "time that evidence goes on after the first alert")
	o.Size, o.Buffer = evidence.DefaultSize, evidence.DefaultBuffer
	flags.Var((*evidenceSize)(&o.Size), "evidence-size", "cap of one incident's file; the busiest moments are thinned to fit")
	flags.Var((*memorySize)(&o.Buffer), "evidence-buffer", "memory for the latest packets, from which evidence is taken; a topic needs none")
}

type evidenceSize int64

func (*evidenceSize) Type() string     { return "size" }
func (s *evidenceSize) String() string { return humanize.Bytes(uint64(*s)) }

func (s *evidenceSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n < evidence.MinSize || n > 4e9 {
		return errors.New("give a size from 64kB to 4GB, such as 10MB")
	}
	*s = evidenceSize(n)
	return nil
}
