package main

import (
	"sync/atomic"

	"github.com/spf13/cobra"

	"weir/internal/progress"
	"weir/label"
)

// labelFlags are those of every command that reads labels.
type labelFlags struct {
	cmd   *cobra.Command
	paths []string
	label.Options
}

func (l *labelFlags) register(cmd *cobra.Command) {
	l.cmd = cmd
	flags := cmd.Flags()
	flags.StringArrayVar(&l.paths, "labels", nil, "`file` or folder of labels: a CSV or YAML schedule, or ground truth of CIC, UNSW-NB15, Zeek or Suricata; may be repeated")
	flags.StringVar(&l.Timezone, "timezone", "", "`zone` of the labels' times that have none, such as UTC, UTC-3 or America/Moncton")
	flags.StringVar(&l.DateOrder, "date-order", "", "`order` of the labels' dates such as 05/07/2017: dmy or mdy")
	flags.DurationVar(&l.Offset, "label-offset", 0, "`duration` to add to the labels' times, such as 3h or -90s")
	flags.StringVar(&l.Default, "default-label", "", "`label` of traffic that nothing matches (default benign, or unknown with imported ground truth)")
	flags.BoolVar(&l.AllowUnmatched, "allow-unmatched", false, "only warn if no label matches, or if one would with another clock")
}

// load returns nil if no labels were named.
func (l *labelFlags) load() (*label.Rules, error) {
	if len(l.paths) == 0 {
		return nil, nil
	}
	var read, size atomic.Int64
	l.Progress = func(done, total int64) error {
		read.Store(done)
		size.Store(total)
		return l.cmd.Context().Err()
	}
	defer progress.Watch(l.cmd.ErrOrStderr(), "reading labels", func() (int64, int64) { return read.Load(), size.Load() })()
	return label.LoadAll(l.paths, l.Options)
}
