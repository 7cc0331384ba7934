package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"weir/infer/alert"
	"weir/infer/sink"
	"weir/internal/kafka"
	"weir/internal/progress"
)

// sinkFlags are those of every command that sends alerts.
type sinkFlags struct {
	locations []string
	queue     string
	limit     memorySize
	sink.Options
	// Once send has returned:
	stats       []sink.Stats
	undelivered error
}

func (s *sinkFlags) register(cmd *cobra.Command) {
	s.registerDelivery(cmd)
	flags := cmd.Flags()
	flags.StringVar(&s.queue, "queue", "", "local `folder` in which undelivered alerts wait for the next run (default: with --group, the user's state folder)")
	flags.Var(&s.limit, "queue-size", "limit of each sink's queue while following a topic, a pipe or an interface")
}

// registerDelivery leaves out the queues, for a command whose input keeps the alerts.
func (s *sinkFlags) registerDelivery(cmd *cobra.Command) {
	s.registerLocations(cmd)
	s.limit = 1 << 30
	flags := cmd.Flags()
	flags.DurationVar(&s.Patience, "sink-wait", 15*time.Second, "how long a run that has ended waits for a sink that keeps failing")
	flags.DurationVar(&s.Heartbeat, "heartbeat", 0, "send the sinks a heartbeat this often, such as 1m")
}

func (s *sinkFlags) registerLocations(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&s.locations, "sink", nil, "`location` that gets the alerts: "+sink.Kinds+"; ?format=json|ecs|ocsf|cef|leef may follow")
}

// piped reports whether alerts go to stdout for a program to read.
func (s *sinkFlags) piped(cmd *cobra.Command, g *globals) bool {
	formatted := slices.ContainsFunc(s.locations, func(location string) bool { return strings.HasPrefix(location, "-?") })
	return (len(s.locations) == 0 || formatted || slices.Contains(s.locations, "-")) && (g.json || !progress.IsTerminal(cmd.OutOrStdout()))
}

// send opens the sinks, calls use, and waits for them. A service, which runs until it is stopped, has a name.
// With --json, summarize reports what the sinks lack, so that a program gets the counts too.
func (s *sinkFlags) send(cmd *cobra.Command, g *globals, service, sensor string, use func(*sink.Set) error) error {
	o, err := s.options(cmd, service)
	if err != nil {
		return err
	}
	if o.Sensor, o.Stdout = sensor, cmd.OutOrStdout(); progress.IsTerminal(o.Stdout) && !g.json {
		o.Stdout, o.StdoutFormat = progress.Above(o.Stdout), alert.Table()
	}
	locations := s.locations
	if len(locations) == 0 {
		locations = []string{"-"}
	}
	set, err := sink.Open(cmd.Context(), locations, o)
	if err != nil {
		return err
	}
	err = use(set)
	s.undelivered = set.Close()
	if s.stats = set.Stats(); s.undelivered == nil || err == nil && g.json {
		return err
	}
	return errors.Join(err, s.undelivered)
}

func (s *sinkFlags) options(cmd *cobra.Command, service string) (sink.Options, error) {
	o, state := s.Options, stateDir()
	switch {
	case o.Patience < 0:
		return o, fmt.Errorf("--sink-wait is %v, and must not be negative", o.Patience)
	case o.Heartbeat != 0 && o.Heartbeat < 100*time.Millisecond:
		return o, fmt.Errorf("--heartbeat is %v, and must be 100ms or more", o.Heartbeat)
	case strings.Contains(s.queue, "://"):
		return o, errors.New("--queue takes a folder on this machine")
	case service != "" && s.queue+state == "":
		return o, errors.New("this user has no home to keep undelivered alerts in: name a folder with --queue")
	case service != "":
		o.Queues, o.DropRepeats = filepath.Join(cmp.Or(s.queue, filepath.Join(state, "queues")), "group-"+url.QueryEscape(service)), true
	default:
		o.Queues = s.queue
	}
	if state != "" {
		o.Undelivered = filepath.Join(state, "undelivered")
	}
	if endless(cmd) { // other runs' queues are bounded by their input
		o.Limit = int64(s.limit)
	}
	return o, nil
}

// endless reports whether a command reads an interface, a pipe, or a topic as it grows.
func endless(cmd *cobra.Command) bool {
	inputs := cmd.Flags().Args()
	untilEnd, _ := cmd.Flags().GetBool("until-end")
	return len(inputs) == 0 || slices.ContainsFunc(inputs, func(input string) bool {
		info, err := os.Stat(input)
		return input == "-" || kafka.IsLocation(input) && !untilEnd || err == nil && info.Mode()&os.ModeNamedPipe != 0
	})
}

// stateDir is systemd's folder for the service, or the user's. It is empty if there is neither.
func stateDir() string {
	if dirs := filepath.SplitList(os.Getenv("STATE_DIRECTORY")); len(dirs) > 0 {
		return dirs[0]
	}
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "weir")
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".local", "state", "weir")
	}
	return ""
}

// summarize is that of globals, with each named sink's counts. Value must be a JSON object with a key.
func (s *sinkFlags) summarize(cmd *cobra.Command, g *globals, value any, text string) error {
	if len(s.locations) == 0 {
		return cmp.Or(s.undelivered, g.summarize(cmd, value, text))
	}
	for _, stats := range s.stats {
		text += fmt.Sprintf("\n%s: %s delivered", stats.Sink, humanize.Comma(stats.Delivered))
		for i, n := range []int64{stats.Repeats, stats.Failures} {
			if n > 0 {
				text += fmt.Sprintf(", %s %s", humanize.Comma(n), []string{"passed over as repeats", "tries failed"}[i])
			}
		}
		text += "."
	}
	own, err := json.Marshal(value)
	if err != nil {
		return err
	}
	sinks, _ := json.Marshal(s.stats) // numbers and text
	return cmp.Or(s.undelivered, g.summarize(cmd, json.RawMessage(fmt.Appendf(own[:len(own)-1], `,"sinks":%s}`, sinks)), text))
}
