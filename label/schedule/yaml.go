package schedule

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// version is the newest format of YAML schedules.
const version = "1"

// readYAML reads a list of rules, bare or under the key "rules". Values are
// taken as text, since YAML's own types would read a local time as UTC.
func readYAML(file, text string) ([]draft, error) {
	var y yamlReader
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return y.drafts, nil
		}
		if err != nil && strings.Contains(text, "\n\t") {
			err = fmt.Errorf("%w; indent with spaces, not tabs", err)
		}
		if err != nil {
			return nil, fmt.Errorf("%s is not valid YAML: %s", file, strings.TrimPrefix(err.Error(), "yaml: "))
		}
		if err := y.document(document.Content[0]); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, y.line, err)
		}
	}
}

type yamlReader struct {
	drafts []draft
	line   int // of the node that was read last
}

func (y *yamlReader) document(top *yaml.Node) error {
	var shared draft
	list := top
	if top.Kind == yaml.MappingNode {
		entries, err := y.entries(top)
		if err != nil {
			return err
		}
		for key, value := range entries {
			switch strings.ToLower(key) {
			case "rules", "schedule", "attacks", "labels":
				if list == top {
					list = &value
					delete(entries, key)
				}
			case "version":
				if strings.TrimSuffix(value.Value, ".0") != version {
					return fmt.Errorf("the schedule has version %s, and this Weir reads version %s", value.Value, version)
				}
				delete(entries, key)
			}
		}
		if list == top {
			return y.rule(draft{line: top.Line}, entries)
		}
		// Keys beside the list hold for every rule that does not set them.
		if err := y.fill(&shared, entries); err != nil {
			return err
		}
	}
	if y.line = list.Line; list.Kind != yaml.SequenceNode && list.Tag != "!!null" {
		return errors.New(`expected a list of rules, each starting like "- label: syn"`)
	}
	for _, item := range list.Content {
		if item.Tag == "!!null" {
			continue
		}
		entries, err := y.entries(item)
		if err == nil {
			shared.line = item.Line
			err = y.rule(shared, entries)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// entries decodes a mapping, which resolves merge keys and refuses repeated ones.
func (y *yamlReader) entries(node *yaml.Node) (map[string]yaml.Node, error) {
	if y.line = node.Line; node.Kind != yaml.MappingNode && node.Kind != yaml.AliasNode {
		return nil, errors.New(`expected a rule, with keys as in "label: syn"`)
	}
	var entries map[string]yaml.Node
	if err := node.Decode(&entries); err != nil {
		return nil, errors.New(strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: unmarshal errors:")), " "))
	}
	return entries, nil
}

func (y *yamlReader) rule(d draft, entries map[string]yaml.Node) error {
	err := y.fill(&d, entries)
	y.drafts = append(y.drafts, d)
	return err
}

func (y *yamlReader) fill(d *draft, entries map[string]yaml.Node) error {
	var keys [fields]string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		value := entries[key]
		y.line = value.Line
		f, ok := fieldOf(key)
		switch {
		case !ok:
			return errUnknown("key", key)
		case f == fieldNote:
			continue
		case keys[f] != "":
			return fmt.Errorf("keys %q and %q both give the %s; keep one", keys[f], key, fieldNames[f])
		}
		keys[f] = key
		var items []string
		if err := value.Decode(&d.cells[f]); value.Tag == "!!null" {
			d.cells[f] = ""
		} else if err != nil {
			if f < fieldSrc || f > fieldDstPort || value.Decode(&items) != nil {
				return fmt.Errorf("%s takes plain values, one or (for addresses, protocols and ports) a list", key)
			}
			d.cells[f] = strings.Join(items, " ")
		}
		d.cells[f] = strings.TrimSpace(d.cells[f])
	}
	return nil
}
