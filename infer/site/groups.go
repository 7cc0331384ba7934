package site

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// LoadGroups adds the groups of a YAML file: a map from each name to its keys,
// or a list of groups that have a name key.
func (s *Site) LoadGroups(path string) error {
	text, err := readText(path)
	if err != nil {
		return err
	}
	if s.groups == nil {
		s.groups = map[netip.Prefix]*Group{}
	}
	r := groupReader{Site: s, names: map[string]bool{}}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("%s is not valid YAML: %s", path, strings.TrimPrefix(err.Error(), "yaml: "))
		}
		if err := r.document(document.Content[0]); err != nil {
			return fmt.Errorf("%s:%d: %w", path, r.line, err)
		}
	}
	if len(r.names) == 0 {
		return fmt.Errorf("%s holds no group", path)
	}
	return nil
}

type groupReader struct {
	*Site
	names map[string]bool
	line  int // of what is being read
	read  int // prefixes, which aliases can multiply
}

const maxPrefixes = 1 << 21

// at follows an alias, and notes the line.
func (r *groupReader) at(n *yaml.Node) *yaml.Node {
	if r.line = n.Line; n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func (r *groupReader) document(n *yaml.Node) error {
	if n = r.at(n); n.Kind == yaml.MappingNode && len(n.Content) == 2 && keyOf(n.Content[0]) == "groups" {
		n = r.at(n.Content[1])
	}
	switch {
	case n.Kind == yaml.SequenceNode:
		for _, item := range n.Content {
			if err := r.group("", item); err != nil {
				return err
			}
		}
	case n.Kind == yaml.MappingNode:
		for i := 0; i < len(n.Content); i += 2 {
			if err := r.group(n.Content[i].Value, n.Content[i+1]); err != nil {
				return err
			}
		}
	case n.Tag != "!!null":
		return errors.New("expected groups, each a name with prefixes under it")
	}
	return nil
}

func keyOf(n *yaml.Node) string {
	return strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(strings.TrimSpace(n.Value)))
}

func (r *groupReader) group(name string, n *yaml.Node) error {
	if n = r.at(n); n.Kind != yaml.MappingNode {
		return fmt.Errorf("group %q needs keys under it: prefixes, and any of sensitivity, min_rate and ignore", name)
	}
	g, before, seen := &Group{Name: name}, r.read, map[string]bool{}
	for i := 0; i < len(n.Content); i += 2 {
		key := keyOf(r.at(n.Content[i]))
		if seen[key] {
			return fmt.Errorf("%s stands twice in one group", key)
		}
		seen[key] = true
		values := []*yaml.Node{n.Content[i+1]}
		if list := r.at(values[0]); list.Kind == yaml.SequenceNode && (key == "prefixes" || key == "min_rate") {
			values = list.Content
		}
		for _, value := range values {
			if value = r.at(value); value.Kind != yaml.ScalarNode {
				return fmt.Errorf("%s needs a plain value; an IPv6 prefix may need quotes", key)
			}
			if err := r.set(g, key, strings.TrimSpace(value.Value)); err != nil {
				return err
			}
		}
	}
	switch r.line, g.Name = n.Line, strings.TrimSpace(g.Name); {
	case g.Name == "":
		return errors.New("the group has no name")
	case r.names[g.Name]:
		return fmt.Errorf("there are two groups named %q", g.Name)
	case r.read == before:
		return fmt.Errorf("group %q has no prefixes", g.Name)
	}
	r.names[g.Name] = true
	return nil
}

var (
	sensitivities = map[string]float64{"low": 0.1, "normal": 0, "medium": 0, "": 0, "high": 10}
	truths        = map[string]bool{"true": true, "yes": true, "on": true, "1": true, "false": false, "no": false, "off": false, "0": false, "": false}
)

func (r *groupReader) set(g *Group, key, value string) error {
	var known bool
	switch key {
	case "name":
		g.Name = value
	case "description":
	case "prefixes":
		return r.claim(g, value)
	case "min_rate":
		return g.setRate(value)
	case "sensitivity":
		if g.Sensitivity, known = sensitivities[strings.ToLower(value)]; !known {
			return fmt.Errorf("sensitivity is %q, and must be low, normal or high", value)
		}
	case "ignore":
		if g.Ignore, known = truths[strings.ToLower(value)]; !known {
			return fmt.Errorf("ignore is %q, and must be true or false", value)
		}
	default:
		return fmt.Errorf("unknown key %q; a group has prefixes, sensitivity, min_rate, ignore and description", key)
	}
	return nil
}

func (r *groupReader) claim(g *Group, text string) error {
	prefixes, err := parsePrefixes(text)
	if r.read += len(prefixes); r.read > maxPrefixes {
		return fmt.Errorf("the groups have over %d prefixes", maxPrefixes)
	}
	for _, p := range prefixes {
		if other := r.groups[p]; other != nil && other != g {
			return fmt.Errorf("%v is in group %q already", p, other.Name)
		}
		r.groups[p] = g
	}
	return err
}

var rate = regexp.MustCompile(`^(\d{1,3}(?:[,_' \x{a0}\x{202f}]\d{3})+|\d+)(\.\d+)?\pZ*([kKMG]?)\pZ*(|pps|packets/s|bps|bit/s|bits/s|b/s)$`)

func (g *Group) setRate(text string) error {
	if text == "" {
		return nil
	}
	m := rate.FindStringSubmatch(text)
	const thousands = len(".000") // as some countries write them
	if m == nil || m[3] == "" && len(m[2]) == thousands {
		return fmt.Errorf("min_rate is %q; write packets or bits a second, such as 5000 pps, 20k pps or 100 Mbit/s", text)
	}
	digits := strings.Map(func(r rune) rune {
		if r < '0' || r > '9' {
			return -1
		}
		return r
	}, m[1])
	n, err := strconv.ParseFloat(digits+m[2], 64)
	if n *= map[string]float64{"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}[m[3]]; strings.HasPrefix(m[4], "b") {
		g.MinBits = n
	} else {
		g.MinPackets = n
	}
	return err
}
