package main

import (
	"cmp"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"weir/capture/files"
	"weir/capture/match"
	"weir/infer/evidence"
)

// queryFlags are the conditions of a search for packets.
type queryFlags struct {
	match.Terms
	from, until time.Time
	fragments   bool

	alerts, id string
	before     time.Duration
}

func (f *queryFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.Hosts, "host", nil, "`addresses` or prefixes at either end; give it twice for both ends")
	flags.StringArrayVar(&f.Ports, "port", nil, "`ports` or ranges at either end; give it twice for both ends")
	flags.StringArrayVar(&f.Src, "src", nil, "source `addresses` or prefixes")
	flags.StringArrayVar(&f.Dst, "dst", nil, "destination `addresses` or prefixes")
	flags.StringArrayVar(&f.SrcPorts, "src-port", nil, "source `ports` or ranges")
	flags.StringArrayVar(&f.DstPorts, "dst-port", nil, "destination `ports` or ranges")
	flags.StringArrayVar(&f.Protocols, "protocol", nil, "IP `protocols`, by name or number")
	flags.StringArrayVar(&f.IDs, "community-id", nil, "flows' Community `IDs`, as in a dataset, Zeek or Suricata")
	flags.BoolVar(&f.fragments, "fragments", false, "add the later fragments of a datagram whose first one matches (default with --community-id)")
	flags.Var(moment{&f.from}, "from", "find only the packets from this time on, such as 2026-03-01T14:00:00Z")
	flags.Var(moment{&f.until}, "until", "find only the packets before this time")
	flags.StringVar(&f.alerts, "alert", "", "`file` or topic of alerts, or -: find what was sent to the target during the incident")
	flags.StringVar(&f.id, "id", "", "`id` of the incident, or event_id of one alert, if the file holds several")
	flags.DurationVar(&f.before, "before", evidence.DefaultBefore, "time to add before an incident's first packet")
}

func (f *queryFlags) query(cmd *cobra.Command) (*match.Query, error) {
	from, until := f.from, f.until
	if f.alerts != "" {
		incident, err := f.incident(cmd)
		if err != nil {
			return nil, err
		}
		f.Target, from, until = incident.Target, cmp.Or(from, incident.First.Add(-f.before)), cmp.Or(until, incident.Last)
	} else if f.id != "" {
		return nil, errors.New("--id picks from the alerts that --alert names")
	}
	q, err := f.Query()
	if err != nil {
		return nil, err
	}
	if q.Fragments = f.fragments; !cmd.Flags().Changed("fragments") {
		q.Fragments = len(q.IDs) > 0
	}
	if !from.IsZero() {
		q.From = from.UnixNano()
	}
	if !until.IsZero() {
		if q.To = until.UnixNano(); q.To <= max(q.From, 0) {
			return nil, errors.New("the time asked for does not end after it starts")
		}
	}
	return q, nil
}

func (f *queryFlags) incident(cmd *cobra.Command) (evidence.Incident, error) {
	if f.before < 0 {
		return evidence.Incident{}, errors.New("--before cannot be negative")
	}
	var unread error
	incident, err := evidence.Pick(func(each func([]byte) error) error {
		unread = scanAlerts(cmd, f.alerts, each)
		return unread
	}, f.id)
	if err != nil && unread == nil {
		err = files.Named(inputName(f.alerts), err)
	}
	return incident, err
}
