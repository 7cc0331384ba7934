package accuracy

import (
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A Case is a capture, and the one target that must be named in it, if any.
type Case struct {
	Group, Name string
	Victim      netip.Prefix
	Trace       func() Trace
}

// The groups of cases.
const (
	Attacks      = "attacks, alone"
	MixedAttacks = "attacks, readdressed into benign traffic"
	WeakAttacks  = "attacks of about one packet a second"
	Benign       = "benign, as they are"
	OneDirection = "benign, one direction removed"
	Faster       = "benign, 20 times faster"
	AttackTools  = "attack tools, both directions and inbound"
	LoadTools    = "honest tools, both directions and inbound"
	Answers      = "the server's answers to those tools, alone"
)

// AllCases returns the plain cases, and those of each folder that is named.
func AllCases(ctx context.Context, captures, recordings string) (cases []Case, err error) {
	if captures != "" {
		if cases, err = PublicCases(ctx, captures); err != nil {
			return nil, err
		}
	}
	var recorded []Case
	if recordings != "" {
		recorded, err = RecordedCases(ctx, recordings)
	}
	return slices.Concat(cases, recorded, PlainCases()), err
}

// PublicCases reads the captures that dir's MANIFEST.tsv lists under attack/
// and benign/. Each attack is also aimed at the busiest host of every benign capture.
func PublicCases(ctx context.Context, dir string) ([]Case, error) {
	manifest := filepath.Join(dir, "MANIFEST.tsv")
	text, err := os.ReadFile(manifest)
	if err != nil {
		return nil, err
	}
	reader := csv.NewReader(strings.NewReader(string(text)))
	reader.Comma, reader.LazyQuotes = '\t', true
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", manifest, err)
	}
	if len(rows) == 0 || rows[0][0] != "path" || !slices.Contains(rows[0], "victim") {
		return nil, fmt.Errorf("%s must begin with the column path, and have one named victim", manifest)
	}
	var cases []Case
	for _, row := range rows[1:] {
		name, remarks := row[0], strings.Join(row[1:], " ")
		attack := strings.HasPrefix(name, "attack/")
		if !attack && !strings.HasPrefix(name, "benign/") {
			continue
		}
		trace, err := Load(ctx, filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		c := Case{Group: Benign, Name: name, Trace: func() Trace { return trace }}
		if !attack {
			cases = append(append(cases, c), variants(name, trace, !strings.Contains(remarks, "LOAD TEST"))...)
			continue
		}
		victim, err := netip.ParseAddr(row[slices.Index(rows[0], "victim")])
		if err != nil {
			return nil, fmt.Errorf("%s: the victim of %s: %w", manifest, name, err)
		}
		c.Victim = netip.PrefixFrom(victim, victim.BitLen())
		if c.Group = Attacks; strings.Contains(remarks, "WEAK") {
			c.Group = WeakAttacks
		}
		cases = append(cases, c)
	}
	return append(cases, mixtures(cases)...), nil
}

// RecordedCases reads what test/record-tools.sh wrote, and gives each recording with both directions and with either.
func RecordedCases(ctx context.Context, dir string) ([]Case, error) {
	server := netip.MustParsePrefix("198.51.100.20/32")
	paths, err := filepath.Glob(filepath.Join(dir, "*", "*.pcap"))
	if len(paths) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("%s holds no recordings", dir))
	}
	var cases []Case
	for _, path := range paths {
		t, err := Load(ctx, path)
		if err != nil {
			return nil, err
		}
		name, group, victim := filepath.Base(path), LoadTools, netip.Prefix{}
		if filepath.Base(filepath.Dir(path)) == "attack" {
			group, victim = AttackTools, server
		}
		cases = append(cases,
			Case{group, name, victim, func() Trace { return t }},
			Case{group, name + ", inbound", victim, func() Trace { return t.OneWay(server.Addr(), true) }},
			Case{Answers, name + ", outbound", netip.Prefix{}, func() Trace { return t.OneWay(server.Addr(), false) }})
	}
	return cases, nil
}

func variants(name string, t Trace, speedUp bool) []Case {
	busiest, _ := t.Busiest(false)
	cases := []Case{
		{Group: OneDirection, Name: name + ", clients only", Trace: func() Trace { return t.OneSide(true) }},
		{Group: OneDirection, Name: name + ", servers only", Trace: func() Trace { return t.OneSide(false) }},
		{Group: OneDirection, Name: name + ", inbound", Trace: func() Trace { return t.OneWay(busiest, true) }},
		{Group: OneDirection, Name: name + ", outbound", Trace: func() Trace { return t.OneWay(busiest, false) }},
	}
	if speedUp {
		cases = append(cases, Case{Group: Faster, Name: name + ", faster", Trace: func() Trace { return t.Faster(20) }})
	}
	return cases
}

func mixtures(cases []Case) (mixed []Case) {
	for _, benign := range cases {
		if benign.Group != Benign {
			continue
		}
		to, at := benign.Trace().Busiest(true)
		for _, attack := range cases {
			if attack.Group == Attacks && attack.Victim.Addr().Is4() && to.IsValid() {
				mixed = append(mixed, Case{MixedAttacks, attack.Name + " in " + benign.Name, netip.PrefixFrom(to, 32), func() Trace {
					return attack.Trace().Into(benign.Trace(), attack.Victim.Addr(), to, at)
				}})
			}
		}
	}
	return mixed
}
