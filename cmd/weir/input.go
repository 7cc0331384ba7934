package main

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"weir/capture/live"
	"weir/internal/config"
	"weir/internal/heap"
	"weir/internal/pipeline"
	"weir/internal/progress"
	"weir/label/stamp"
)

// inputFlags are those of every command that reads packets.
type inputFlags struct {
	pipeline.Input
	mirrors []string
	ring    string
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
		return errors.New("it has no time zone: write it like 2026-03-01T14:00Z or 2026-03-01T15:00+01:00")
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
	flags.StringSliceVarP(&in.Live.Interfaces, "interface", "i", nil, "capture the interface of this `name`, until Ctrl-C or SIGTERM")
	flags.StringVar((*string)(&in.Live.Backend), "backend", "", "`way` to capture an interface: afpacket (the default), pcap or xdp")
	flags.IntVar(&in.Live.Snaplen, "snaplen", 0, "`bytes` to keep of each frame from an interface; 0 is all (default 128, the headers)")
	flags.StringVar(&in.ring, "ring", "", "`size` of the kernel's buffer for each interface (default 64MiB, or 256MiB for whole packets)")
	flags.BoolVar(&in.Live.NoPromiscuous, "no-promiscuous", false, "leave interfaces to filter by their own addresses")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) > 0 && len(in.Live.Interfaces) > 0:
			return fmt.Errorf("-i cannot go with other inputs, such as %s; repeat it for each interface", args[0])
		case len(args) > 0 && in.Live.Backend != "":
			return errors.New("--backend goes with -i")
		// The configuration may name an interface. If it is faulty, the next stage says so.
		case len(args) == 0 && config.Apply(cmd) == nil && len(in.Live.Interfaces) == 0:
			return errors.New("name an input: files, directories, -, hdfs://HOST:PORT/PATH, kafka://HOST:PORT/TOPIC or -i IFACE")
		}
		return nil
	}
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		// A worker keeps up with over a million packets a second, and each more costs wake-ups at any rate.
		if workers := cmd.Flag("workers"); len(args) == 0 && !workers.Changed {
			return workers.Value.Set(strconv.Itoa(max(runtime.GOMAXPROCS(0)/4, 1)))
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

func (in *inputFlags) completeLive(cmd *cobra.Command, o *live.Options) error {
	if cmd.Flags().Changed("snaplen") && o.Snaplen == 0 {
		o.Snaplen = live.Whole
	}
	if size, err := humanize.ParseBytes(in.ring); in.ring != "" && (err != nil || size == 0) {
		return fmt.Errorf("--ring: %q is no size such as 256MiB", in.ring)
	} else if in.ring != "" {
		o.Ring = int64(size)
	}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		for _, location := range cluster.FindAllStringSubmatch(f.Value.String(), -1) {
			o.Servers = append(o.Servers, strings.Split(location[1], ",")...)
		}
	})
	return nil
}

// cluster finds the servers in a flag that says where something goes.
var cluster = regexp.MustCompile(`(?i)(?:kafka|hdfs)://([^/]*)`)

// read opens the inputs and calls use, with a progress bar that says what is being done.
func (in *inputFlags) read(cmd *cobra.Command, locations []string, what string, use func(*pipeline.Source) error) error {
	input, err := in.parse()
	if err == nil && len(locations) == 0 {
		err = in.completeLive(cmd, &input.Live)
	}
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
