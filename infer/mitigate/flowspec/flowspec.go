// Package flowspec is the process that ExaBGP runs. It announces the FlowSpec
// rules of a book, and withdraws each when it ends or expires, since BGP would not.
package flowspec

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"

	"weir/capture/match"
	"weir/infer/alert"
	"weir/infer/mitigate"
)

// MaxAllowed bounds the allowlist, since each prefix is a route for each victim.
const MaxAllowed = 100

const (
	accept = "accept"
	// leastRate is in bytes a second. ExaBGP warns that a lower one may not work.
	leastRate = 9600
)

// Routes spells a rule in the words of ExaBGP 5. The routes that accept the
// allowlist take precedence, since they have a source and the rule has none (RFC 8955, 5.1).
func Routes(r *mitigate.Rule) (routes []string) {
	if len(r.Allowed) > 0 && len(r.Match.Src) == 0 {
		routes = (&match.Match{Dst: r.Match.Dst, Src: r.Allowed}).FlowSpec(accept)
	}
	action := "discard"
	if r.Effect == alert.Limit {
		action = fmt.Sprint("rate-limit ", max(r.LimitBytes, leastRate))
	}
	return append(routes, r.Match.FlowSpec(action)...)
}

// A table holds routes by what they match, as BGP does: to withdraw one withdraws any like it.
type table map[string]string

func tableOf(rules []*mitigate.Rule) table {
	t := table{}
	for _, r := range rules {
		if r.Method != mitigate.FlowSpec {
			continue
		}
		for _, route := range Routes(r) {
			key, _, _ := strings.Cut(route, " then ")
			t[key] = route
		}
	}
	return t
}

// commands change one table into another, and never leave a rule without its allowlist.
func (t table) commands(next table) string {
	var first, middle, last string
	for _, key := range slices.Sorted(maps.Keys(next)) {
		if route := next[key]; route != t[key] && strings.Contains(route, accept) {
			first += "announce " + route + "\n"
		} else if route != t[key] {
			middle += "announce " + route + "\n"
		}
	}
	for _, key := range slices.Sorted(maps.Keys(t)) {
		if route := t[key]; next[key] == "" && strings.Contains(route, accept) {
			last += "withdraw " + route + "\n"
		} else if next[key] == "" {
			middle += "withdraw " + route + "\n"
		}
	}
	return first + middle + last
}

// Feed writes commands until ctx is done, and then withdraws all. It starts by
// withdrawing the rules that have lately ended, in case an earlier copy was killed.
func Feed(ctx context.Context, book mitigate.Book, out io.Writer) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	defer watcher.Close()
	_, past, _ := book.Read() // the loop reports errors
	announced, complaint := tableOf(past), ""
	for key := range announced {
		announced[key] += " " // unlike any route, so that one which is wanted again is announced
	}
	for ticks := time.Tick(250 * time.Millisecond); ; {
		if len(watcher.WatchList()) == 0 {
			_ = watcher.Add(string(book)) // a detector makes the folder; until then the ticks find it
		}
		var wanted table
		if ctx.Err() == nil {
			active, _, err := book.Read()
			if wanted = tableOf(active); err != nil && err.Error() != complaint {
				complaint = err.Error()
				slog.Warn("cannot read all rules", "cause", err)
			}
		}
		if commands := announced.commands(wanted); commands != "" {
			_, err = io.WriteString(out, commands)
		}
		if announced = wanted; err != nil || wanted == nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-ticks:
		case <-watcher.Events:
		case err := <-watcher.Errors:
			slog.Warn("cannot watch the rules, and will find changes a moment later", "cause", err)
		}
	}
}
