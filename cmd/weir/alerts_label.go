package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"weir/infer/alert"
	"weir/infer/feedback"
	"weir/infer/format"
	"weir/internal/store"
	"weir/label"
)

func alertsLabelCommand(g *globals) *cobra.Command {
	var (
		confirm, reject []string
		output          string
		overwrite       bool
	)
	cmd := &cobra.Command{
		Use:   "label IN... --confirm ID --reject ID -o FILE",
		Short: "Turn confirmed and rejected alerts into label rules",
		Long: `Write a schedule for extract --labels. A confirmed attack's packets become ddos, a
rejected one's benign, and a confirmed flash crowd's flash_crowd. All other traffic
stays unknown. Without --confirm and --reject, list the incidents and their ids.`,
		Example: `  weir alerts label alerts.jsonl
  weir alerts label alerts.jsonl --confirm all --reject 9d1c07e2b6a84f30c5e1 -o reviewed.csv`,
		Args: someAlerts,
		RunE: func(cmd *cobra.Command, args []string) error {
			review, err := readReview(cmd, args)
			if err != nil {
				return err
			}
			if len(confirm)+len(reject) == 0 && output == "-" {
				if g.json {
					return g.summarize(cmd, map[string]any{"incidents": review.Incidents()}, "")
				}
				return listIncidents(cmd.OutOrStdout(), review.Incidents())
			}
			if len(confirm)+len(reject) == 0 {
				return errors.New("name incidents with --confirm or --reject; without -o, this command lists them")
			}
			words := func(lists []string) []string {
				return strings.Fields(strings.ReplaceAll(strings.Join(lists, " "), ",", " "))
			}
			if err := review.Judge(words(confirm), words(reject)); err != nil {
				return err
			}
			rules, notes, err := review.Rules()
			if err != nil {
				return err
			}
			write := func(w io.Writer) error { return label.WriteSchedule(w, rules) }
			if output == "-" {
				err = write(cmd.OutOrStdout())
			} else if err = store.Vacant(store.Local, output, overwrite); err == nil {
				err = store.WriteFile(store.Local, output, write)
			}
			if err != nil {
				return err
			}
			count := map[feedback.Ruling]int{feedback.Confirmed: 0, feedback.Rejected: 0, feedback.Unreviewed: 0}
			for _, in := range review.Incidents() {
				count[in.Ruling]++
			}
			return g.summarize(cmd, map[string]any{"rules": len(rules), "incidents": count, "warnings": notes}, strings.Join(append(notes, fmt.Sprintf(
				"Wrote %d rules. Incidents: %d confirmed, %d rejected, %d unreviewed. Other traffic stays unknown.",
				len(rules), count[feedback.Confirmed], count[feedback.Rejected], count[feedback.Unreviewed])), "\n"))
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&confirm, "confirm", nil, "`ids` of incidents whose verdict was right, or all for those not rejected")
	flags.StringArrayVar(&reject, "reject", nil, "`ids` of false alarms, or all for those not confirmed")
	flags.StringVarP(&output, "output", "o", "-", "CSV `file` for the rules")
	flags.BoolVar(&overwrite, "overwrite", false, "replace that file if it exists")
	return cmd
}

// readReview passes over damaged lines, such as a killed run leaves, with a warning.
func readReview(cmd *cobra.Command, inputs []string) (*feedback.Review, error) {
	review := &feedback.Review{}
	for _, input := range inputs {
		var (
			read, damaged int
			first         error
		)
		err := scanAlerts(cmd, input, func(text []byte) error {
			a, err := format.Parse(text)
			if read++; err == nil {
				review.Add(a)
			} else if damaged, first = damaged+1, cmp.Or(first, fmt.Errorf("alert %d: %w", read, err)); errors.Is(err, alert.ErrNewer) {
				return err
			}
			return nil
		})
		switch name := inputName(input); {
		case err != nil:
			return nil, err
		case damaged > 0 && damaged == read:
			return nil, fmt.Errorf("%s: %w", name, first)
		case damaged > 0:
			slog.Warn("unreadable alerts are left out", "input", name, "count", damaged, "first", first)
		}
	}
	if len(review.Incidents()) == 0 {
		return nil, errors.New("the input holds no incident")
	}
	return review, nil
}

func listIncidents(w io.Writer, incidents []*feedback.Incident) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tBEGAN (UTC)\tLASTED\tTARGET\tVERDICT\tVECTORS")
	for _, in := range incidents {
		fmt.Fprintf(table, "%s\t%s\t%v\t%v\t%s\t%s\n", alert.Plain(in.ID), in.FirstSeen.UTC().Format(time.DateTime), in.LastSeen.Sub(in.FirstSeen),
			in.Target, alert.Plain(string(in.Verdict)), alert.Plain(strings.Join(in.Vectors, ", ")))
	}
	return table.Flush()
}
