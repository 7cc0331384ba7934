package site

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"weir/internal/testpacket"
)

func protected(t *testing.T, content string) (string, error) {
	t.Helper()
	var s Site
	if err := s.Protect(testpacket.File(t, "ours.txt", []byte(content))); err != nil {
		return "", err
	}
	return fmt.Sprint(s.protected.Prefixes()), nil
}

func TestListsAsPeopleSaveThem(t *testing.T) {
	for _, content := range []string{
		"192.0.2.0/24\n2001:db8::/32\n",
		"\ufeff# ours\r\n\r\n 192.0.2.7/24 # web\r\n2001:DB8::/32",
		"192.0.2.0/24, 2001:db8::/32",
		"192.0.2.0 - 192.0.2.255 web\r2001:db8::/32 lab",
		"Our networks, 02.01.2027 12:30:00\nname;prefix;vlan\nweb;\"192.0.2.0/24\";7\n;;\nlab;2001:db8::/32;8\n",
		"name,prefix\n,192.0.2.0/24\n\"lab #2\",2001:db8::/32\n",
		"protect:\n  - 192.0.2.0/24\n  - '2001:db8::/32'\n",
		`["192.0.2.0/24", "2001:db8::/32"]`,
	} {
		if got, err := protected(t, content); got != "[192.0.2.0/24 2001:db8::/32]" {
			t.Errorf("%q gives %s, %v", content, got, err)
		}
	}
}

func TestDoubtfulListsAreRefusedByLine(t *testing.T) {
	for _, line := range []string{
		"192.0.2.0/33", "192.0.2.300", "192.0.2", "192.0.2.*", "192.0.2.0 255.255.255.0", "192.0.2.0,24", "192.0.2.0 /24",
		"www.example.org", "any", "2001:db8:::1", "10.1.0.0/16, 192.0.2.O/24",
	} {
		if got, err := protected(t, "10.0.0.0/24\n"+line); err == nil || !strings.Contains(err.Error(), "ours.txt:2: ") {
			t.Errorf("%q gives %s, %v", line, got, err)
		}
	}
	if _, err := protected(t, "# nothing yet\n"); err == nil {
		t.Error("an empty list is taken")
	}
	if err := new(Site).Protect("192.0.2.0/244"); err == nil || !strings.Contains(err.Error(), "no such file") {
		t.Error(err)
	}
}

func groups(t *testing.T, content string) (*Site, error) {
	t.Helper()
	s := new(Site)
	return s, s.LoadGroups(testpacket.File(t, "groups.yaml", []byte(content)))
}

func TestGroupsInEitherForm(t *testing.T) {
	for _, content := range []string{
		"dns:\n  prefixes: [192.0.2.0/24]\n  sensitivity: low\n  min_rate: [20k pps, 1.5 Gbit/s]\nlab:\n  prefixes: 192.0.2.8/29\n  ignore: true\n",
		"groups:\n- name: dns\n  Prefixes: 192.0.2.0/24\n  sensitivity: Low\n  min-rate:\n  - 20,000\n  - 1500Mbps\n- {name: lab, prefixes: 192.0.2.8-192.0.2.15, ignore: yes}\n",
	} {
		s, err := groups(t, content)
		if err != nil {
			t.Fatal(err)
		}
		for target, want := range map[string]Group{
			"192.0.2.0/25": {Name: "dns", Sensitivity: 0.1, MinPackets: 20_000, MinBits: 1.5e9},
			"192.0.2.9/32": {Name: "lab", Ignore: true}, "192.0.0.0/16": {},
		} {
			if got := *s.Group(netip.MustParsePrefix(target)); got != want {
				t.Errorf("%s is in %+v", target, got)
			}
		}
	}
}

func TestFaultyGroupsAreRefused(t *testing.T) {
	const good = "a:\n  prefixes: 192.0.2.0/24\n"
	for content, problem := range map[string]string{
		good + "  ignored: true":               `:3: unknown key "ignored"`,
		good + "  min_rate: 5.000":             ":3: min_rate",
		good + "  min_rate: 10 MB/s":           ":3: min_rate",
		good + "  sensitivity: 3":              ":3: sensitivity",
		good + "b:\n  prefixes: 192.0.2.0/24":  `:4: 192.0.2.0/24 is in group "a"`,
		good + "a:\n  prefixes: 192.0.2.0/25":  "two groups",
		good + "b:\n  ignore: true":            `"b" has no prefixes`,
		good + "b: {prefixes: any, ignore: 1}": `"any" is not`,
		"# none\n":                             "no group",
		"a: [":                                 "not valid YAML",
	} {
		if _, err := groups(t, content); err == nil || !strings.Contains(err.Error(), problem) {
			t.Errorf("%q gives %v, want %q", content, err, problem)
		}
	}
}

func FuzzFiles(f *testing.F) {
	f.Add("a: &x {prefixes: [192.0.2.0/24], min_rate: 5k}\nb: *x")
	f.Add("name,prefix\nweb,2001:db8::/32 # ours")
	f.Fuzz(func(t *testing.T, content string) {
		if list, err := protected(t, content); err == nil && list == "[]" {
			t.Error("nothing is protected")
		}
		if s, err := groups(t, content); err == nil && len(s.groups) == 0 {
			t.Error("there is no group")
		}
	})
}
