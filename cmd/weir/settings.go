package main

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"weir/features"
	"weir/internal/pipeline"
)

// registerSettings adds the flags of every command that computes flows.
func registerSettings(cmd *cobra.Command, s *features.Settings, memory *int64) {
	flags, usual := cmd.Flags(), features.DefaultSettings()
	flags.DurationVar(&s.IdleTimeout, "idle-timeout", usual.IdleTimeout, "silence that ends a flow")
	flags.DurationVar(&s.ActiveTimeout, "active-timeout", usual.ActiveTimeout, "age at which a flow goes on in a new row")
	flags.DurationVar(&s.ActivityGap, "activity-gap", usual.ActivityGap, "silence that counts as idle time within a flow")
	flags.DurationVar(&s.FlowWindow, "flow-window", usual.FlowWindow, "cut all flows at each multiple of this time")
	flags.IntVar(&s.FirstPackets, "first-packets", usual.FirstPackets, "length of the lists in the sequence columns")
	*memory = pipeline.DefaultMemory
	flags.Var((*memorySize)(memory), "memory", "cap of the flow table; at the cap the oldest flows are written early, and marked")
}

type memorySize int64

const minMemory, maxMemory = 1_000_000, 128 << 30

func (m *memorySize) Type() string { return "size" }

// String does not round, since the manifest's value must give the same rows again.
func (m *memorySize) String() string {
	if *m%(1<<20) == 0 {
		return fmt.Sprintf("%d MiB", *m>>20)
	}
	return fmt.Sprintf("%d B", *m)
}

func (m *memorySize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n < minMemory || n > maxMemory {
		return fmt.Errorf("give a size from 1MB to %s, such as 512MB", humanize.IBytes(maxMemory))
	}
	*m = memorySize(n)
	return nil
}
