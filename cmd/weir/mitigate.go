package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"weir/infer/alert"
	"weir/infer/mitigate"
	"weir/infer/mitigate/flowspec"
	"weir/infer/mitigate/nft"
)

func mitigateCommand(g *globals) *cobra.Command {
	var book mitigate.Book
	cmd := &cobra.Command{
		Use:   "mitigate",
		Short: "Show and remove the rules of detect --mitigate, or feed them to ExaBGP",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	for _, sub := range []*cobra.Command{{
		Use:   "list",
		Short: "Show the rules that are in force",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return listRules(cmd, g, bookOr(book)) },
	}, {
		Use:   "clear [RULE...]",
		Short: "Remove some rules, or all; their incidents get no new ones",
		Args:  cobra.ArbitraryArgs,
		RunE:  func(cmd *cobra.Command, ids []string) error { return clearRules(cmd, g, bookOr(book), ids) },
	}, {
		Use:   "exabgp",
		Short: "Announce and withdraw FlowSpec rules, as a process that ExaBGP 5 runs",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := context.WithCancel(cmd.Context())
			go func() { // ExaBGP answers each command, and would block if nothing read that
				defer stop()
				_, _ = io.Copy(io.Discard, cmd.InOrStdin())
			}()
			return flowspec.Feed(ctx, bookOr(book), cmd.OutOrStdout())
		},
	}} {
		registerBook(sub, &book)
		cmd.AddCommand(sub)
	}
	return cmd
}

// inForce leaves out the rules in XDP whose process has gone, since they went with it.
func inForce(book mitigate.Book) ([]*mitigate.Rule, error) {
	rules, _, err := book.Read()
	return slices.DeleteFunc(append([]*mitigate.Rule{}, rules...), func(r *mitigate.Rule) bool {
		process, err := os.FindProcess(r.Process)
		return r.Method == mitigate.XDP && (err != nil || errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone))
	}), err
}

func listRules(cmd *cobra.Command, g *globals, book mitigate.Book) error {
	rules, err := inForce(book)
	if g.json || len(rules) == 0 {
		return errors.Join(err, g.summarize(cmd, map[string]any{"rules": rules}, "No rule is in force."))
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RULE\tINCIDENT\tMETHOD\tEFFECT\tAGE\tEXPIRES IN\tDROPPED\tPACKETS")
	for _, r := range rules {
		effect := alert.Plain(string(r.Effect))
		if r.Effect == alert.Limit {
			effect += " " + humanize.Comma(r.Limit) + "/s"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%v\t%v\t%s\t%s\n", r.ID, alert.Plain(r.Incident), alert.Plain(r.Method), effect,
			time.Since(r.Since).Round(time.Second), time.Until(r.Expires).Round(time.Second), humanize.Comma(r.Dropped), r.Match.Tcpdump(0))
	}
	return errors.Join(err, table.Flush())
}

func clearRules(cmd *cobra.Command, g *globals, book mitigate.Book, ids []string) error {
	rules, err := inForce(book)
	rules = slices.DeleteFunc(rules, func(r *mitigate.Rule) bool { return len(ids) > 0 && !slices.Contains(ids, r.ID) })
	for _, id := range ids {
		if !slices.ContainsFunc(rules, func(r *mitigate.Rule) bool { return r.ID == id }) {
			return errors.Join(err, fmt.Errorf("no rule %q is in force; weir mitigate list shows them", id))
		}
	}
	uses := func(method string) bool {
		return slices.ContainsFunc(rules, func(r *mitigate.Rule) bool { return r.Method == method })
	}
	for _, r := range rules {
		err = errors.Join(err, book.End(r))
	}
	// This also finds rules whose detector and files are gone. Who has only FlowSpec needs no right to it.
	if failure := nft.Clear(ids...); uses(mitigate.Nftables) || !errors.Is(failure, os.ErrPermission) && !errors.Is(failure, errors.ErrUnsupported) {
		err = errors.Join(err, failure)
	}
	if err != nil {
		return err
	}
	if uses(mitigate.XDP) {
		time.Sleep(500 * time.Millisecond) // only its detector can remove it, and looks five times a second
	}
	return g.summarize(cmd, map[string]any{"cleared": rules}, fmt.Sprintf("Cleared %s.", english.Plural(len(rules), "rule", "")))
}
