package main

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/spf13/cobra"

	"weir/internal/heap"
	"weir/internal/pipeline"
	"weir/internal/progress"
	"weir/label/stamp"
)

// inputFlags are those of every command that reads packets.
type inputFlags struct {
	pipeline.Input
	mirrors []string
}

// A moment is a flag for a time.
type moment struct{ *time.Time }

func (moment) Type() string { return "time" }

func (m moment) String() string {
	if m.IsZero() {
		return ""
	}
	return m.UTC().Format(time.RFC3339Nano)
}

func (m moment) Set(text string) (err error) {
	if *m.Time, err = (stamp.Parser{}).Parse(text); errors.Is(err, stamp.ErrNoZone) {
		return fmt.Errorf("%w: end it with Z or an offset such as +01:00", err)
	}
	return err
}

func (in *inputFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&in.Sieve.Filter, "filter", "", "keep only the packets that a tcpdump `expression` matches")
	flags.Var(moment{&in.Sieve.From}, "from", "keep only the packets from this time on, such as 2026-03-01T14:00:00Z")
	flags.Var(moment{&in.Sieve.Until}, "until", "keep only the packets before this time")
	flags.StringSliceVar(&in.mirrors, "mirror", nil, "strip the tunnels that end at this `address`, as from ERSPAN or a cloud mirror")
	flags.BoolVar(&in.Sieve.Dedup, "dedup", false, "drop and count the copies that a mirror port makes; retransmissions stay")
	flags.BoolVar(&in.Files.Salvage, "salvage", false, "keep a corrupt file's packets up to the damage, and go on")
	flags.BoolVar(&in.Topic.UntilEnd, "until-end", false, "read a topic from its oldest message, and stop at its newest")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("name an input: files, directories, -, hdfs://HOST:PORT/PATH or kafka://HOST:PORT/TOPIC")
		}
		return nil
	}
}

func (in *inputFlags) parse() (pipeline.Input, error) {
	input := in.Input
	for _, text := range in.mirrors {
		addr, err := netip.ParseAddr(text)
		if err != nil {
			return input, fmt.Errorf("--mirror: %q is not an IP address", text)
		}
		input.Sieve.Mirrors = append(input.Sieve.Mirrors, addr)
	}
	if s := input.Sieve; !s.Until.IsZero() && !s.Until.After(s.From) {
		return input, errors.New("--until must be later than --from")
	}
	return input, nil
}

// read opens the inputs and calls use, with a progress bar that says what is being done.
func (in *inputFlags) read(cmd *cobra.Command, locations []string, what string, use func(*pipeline.Source) error) error {
	input, err := in.parse()
	if err != nil {
		return err
	}
	source, err := pipeline.Open(cmd.Context(), locations, input)
	if err != nil {
		return err
	}
	defer source.Close()
	if _, total := source.Progress(); total == 0 || total > 32<<20 { // clearing huge pages would slow a small run
		heap.PreferHugePages(512 << 20)
	}
	if what != "" {
		defer progress.Watch(cmd.ErrOrStderr(), what, source.Progress)()
	}
	return use(source)
}
