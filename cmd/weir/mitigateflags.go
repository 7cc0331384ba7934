package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"weir/capture"
	"weir/capture/live"
	"weir/features/column"
	"weir/infer/alert"
	"weir/infer/evidence"
	"weir/infer/mitigate"
	"weir/infer/mitigate/flowspec"
	"weir/infer/mitigate/nft"
	"weir/infer/mitigate/xdp"
	"weir/infer/site"
	"weir/internal/kafka"
	"weir/internal/pipeline"
)

// mitigateFlags are those of a command that can act on its alerts.
type mitigateFlags struct {
	mitigate.Options
	allow      []string
	blackhole  string
	interfaces []string // nil for other inputs
}

func (m *mitigateFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&m.Method, "mitigate", "", "drop or limit attacks on what --protect names, by this `method`: nftables, xdp or flowspec")
	flags.BoolVar(&m.DryRun, "dry-run", false, "only report the rules that --mitigate would add")
	flags.StringArrayVar(&m.allow, "allow", nil, "`prefixes`, or a file of them, whose packets no rule touches, in either direction")
	flags.DurationVar(&m.TTL, "rule-ttl", mitigate.DefaultTTL, "`time` after which a rule expires unless the detector renews it")
	flags.Float64Var(&m.Collateral, "max-collateral", mitigate.DefaultCollateral, "`share` of a target's other packets above which a rule limits instead of dropping")
	flags.Int64Var(&m.Limit, "min-limit", mitigate.DefaultLimit, "`packets` a second that a limit lets through at the least")
	flags.StringVar(&m.blackhole, "blackhole", "", "drop all traffic to a host that is attacked at this `rate`, such as 2Mpps or 5Gbit/s")
	registerBook(cmd, &m.Book)
}

func registerBook(cmd *cobra.Command, book *mitigate.Book) {
	cmd.Flags().StringVar((*string)(book), "rules", "", "`folder` with a file for each rule (default: one in /run/weir for each network namespace)")
}

func bookOr(book mitigate.Book) mitigate.Book {
	namespace, _ := os.Readlink("/proc/self/ns/net") // such as net:[4026531840]; other systems have none
	return cmp.Or(book, mitigate.Book("/run/weir/rules-"+strings.Trim(namespace, "net:[]")))
}

// check completes the options, before anything is opened.
func (m *mitigateFlags) check(locations []string, input *inputFlags, o *pipeline.DetectOptions) (err error) {
	if m.Method == "" {
		if m.DryRun || m.blackhole != "" {
			return errors.New("--dry-run and --blackhole go with --mitigate nftables, xdp or flowspec")
		}
		return nil
	}
	if m.Allow, err = site.ParseList(m.allow...); err != nil {
		return fmt.Errorf("--allow: %w", err)
	}
	if m.blackhole != "" {
		packets, bits, err := site.ParseRate(m.blackhole)
		if err != nil {
			return fmt.Errorf("--blackhole: %w", err)
		}
		m.Blackhole = alert.Rate{Packets: int64(packets), Bits: int64(bits)}
	}
	if m.Protect, m.Book = o.Site.Protected(), bookOr(m.Book); len(locations) == 0 {
		m.interfaces = input.Live.Interfaces
	} else {
		m.Stored, m.Settle = !kafka.IsLocation(locations[0]) || input.Topic.UntilEnd, time.Second
	}
	maxAllowed := nft.MaxAllowed
	if m.Method == mitigate.FlowSpec {
		maxAllowed = flowspec.MaxAllowed
	}
	switch {
	case !slices.Contains([]string{mitigate.Nftables, mitigate.XDP, mitigate.FlowSpec}, m.Method):
		return fmt.Errorf("--mitigate: %q is none of nftables, xdp and flowspec", m.Method)
	case m.Protect == nil:
		return errors.New("--mitigate needs --protect, which names the prefixes that rules may cover")
	case m.Stored && !m.DryRun:
		return errors.New("--mitigate acts on live traffic only, from -i or a topic as it grows; --dry-run shows the rules for other input")
	case m.Method == mitigate.XDP && !m.DryRun && (m.interfaces == nil || input.Live.Backend != live.XDP):
		return errors.New("--mitigate xdp needs -i with --backend xdp")
	case o.Model != nil && o.Model.Card.View != column.Windows:
		return errors.New("--mitigate needs a model of windows; one of flows judges too late, and sees no packets to fit a rule to")
	case m.TTL < mitigate.MinTTL || m.TTL > mitigate.MaxTTL:
		return fmt.Errorf("--rule-ttl must be from %v to %v", mitigate.MinTTL, mitigate.MaxTTL)
	case !(m.Collateral >= 0 && m.Collateral <= 1):
		return errors.New("--max-collateral is a share from 0 to 1, such as 0.02")
	case m.Limit < 1 || m.Limit > 1e9:
		return errors.New("--min-limit must be from 1 to 1000000000")
	case m.Allow != nil && len(m.Allow.Prefixes()) > maxAllowed:
		return fmt.Errorf("--allow has %d prefixes, and %s takes up to %d; give wider ones", len(m.Allow.Prefixes()), m.Method, maxAllowed)
	}
	return nil
}

// guard is DetectOptions.WithEvidence within WithLive, with the firewall that was asked for.
func (m *mitigateFlags) guard(o *pipeline.DetectOptions, keep evidence.Options, locations []string, source *pipeline.Source, run func(capture.Source) error) error {
	detect := func(source capture.Source) error { return o.WithEvidence(keep, locations, source, run) }
	switch m.Firewall = (mitigate.NoFirewall{}); {
	case m.Method == "":
		return o.WithLive(nil, source, detect)
	case m.DryRun:
	case m.Method == mitigate.Nftables:
		firewall, err := nft.Open(m.interfaces)
		if err != nil {
			return err
		}
		defer firewall.Close()
		m.Firewall = firewall
	case m.Method == mitigate.XDP:
		firewall, err := xdp.Open(source.Live)
		if err != nil {
			return err
		}
		defer firewall.Close()
		m.Firewall = firewall
	}
	return o.WithLive(&m.Options, source, detect)
}
