package pipeline

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"weir/capture/anonymize"
	"weir/datasets"
	"weir/features/column"
)

// anonymizeRows covers what features.Config.Disguise cannot: addresses in labels
// and rules' names, and the order of a step's windows, which follows the real targets.
func anonymizeRows(m *anonymize.Mapper, write func(*column.Batch) error) func(*column.Batch) error {
	var out column.Batch
	var own []column.Vector
	var order []int
	return func(b *column.Batch) error {
		if own == nil {
			own = make([]column.Vector, len(b.Columns))
		}
		out = column.Batch{Columns: b.Columns, Vectors: append(out.Vectors[:0], b.Vectors...), Len: b.Len}
		order = order[:0]
		for row := range b.Len {
			order = append(order, row)
		}
		target := b.Index("target")
		if target >= 0 {
			slices.SortFunc(order, func(i, j int) int { return bytes.Compare(b.Vectors[target].Text(i), b.Vectors[target].Text(j)) })
		}
		for i, c := range b.Columns {
			if c.Role == column.Label && c.Type == column.Text {
				out.Vectors[i] = replaceTexts(&own[i], &b.Vectors[i], order, m.Text)
			} else if target >= 0 {
				out.Vectors[i] = reorder(&own[i], &b.Vectors[i], c.Type, order)
			}
		}
		return write(&out)
	}
}

func replaceTexts(to, from *column.Vector, order []int, replace func(string) string) column.Vector {
	to.Reset()
	var last, replaced string
	for _, row := range order {
		if text := from.Text(row); string(text) != last {
			last = string(text)
			replaced = replace(last)
		}
		to.AppendText(replaced)
	}
	return *to
}

func reorder(to, from *column.Vector, t column.Type, order []int) column.Vector {
	to.Reset()
	for _, row := range order {
		switch t {
		case column.Text:
			to.AppendText(string(from.Text(row)))
		case column.Float32:
			to.Floats = append(to.Floats, from.Floats[row])
		default:
			to.Ints = append(to.Ints, from.Ints[row])
		}
	}
	return *to
}

// anonymizeManifest replaces the addresses in a manifest. Paths and filters can
// name hosts in too many ways, so they are hidden whole.
func anonymizeManifest(m *anonymize.Mapper, manifest *datasets.Manifest) error {
	var rules any
	if manifest.Rules != nil {
		decoder := json.NewDecoder(bytes.NewReader(manifest.Rules))
		decoder.UseNumber()
		if err := decoder.Decode(&rules); err != nil {
			return err
		}
	}
	paths := strings.Split(manifest.Settings["labels"], ",")
	for _, in := range manifest.Inputs {
		paths = append(paths, in.Name)
	}
	hide := pathHider(m, paths)
	for i, in := range manifest.Inputs {
		manifest.Inputs[i].Name, manifest.Inputs[i].Damage = m.Token(in.Name), hide(in.Damage)
	}
	for i, warning := range manifest.Warnings {
		manifest.Warnings[i] = hide(warning)
	}
	settings := map[string]string{"anonymize": m.Token("the key")}
	for name, value := range manifest.Settings {
		switch name {
		case "anonymize":
		case "filter", "labels":
			settings[name] = m.Token(value)
		default:
			settings[name] = m.Text(value)
		}
	}
	manifest.Settings = settings
	if rules == nil {
		return nil
	}
	var err error
	manifest.Rules, err = json.Marshal(replaceStrings(rules, func(s string) string {
		if slices.Contains(paths, s) {
			return m.Token(s)
		}
		return m.Text(s)
	}))
	return err
}

// pathHider returns a function that replaces the paths and addresses in a sentence.
func pathHider(m *anonymize.Mapper, paths []string) func(string) string {
	var pairs []string
	for _, path := range slices.SortedFunc(slices.Values(paths), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		if path != "" { // a sentence names its file before a colon
			pairs = append(pairs, path+":", m.Token(path)+":")
		}
	}
	replacer := strings.NewReplacer(pairs...)
	return func(s string) string { return m.Text(replacer.Replace(s)) }
}

func replaceStrings(value any, replace func(string) string) any {
	switch v := value.(type) {
	case string:
		return replace(v)
	case []any:
		for i := range v {
			v[i] = replaceStrings(v[i], replace)
		}
	case map[string]any:
		for key := range v {
			v[key] = replaceStrings(v[key], replace)
		}
	}
	return value
}
