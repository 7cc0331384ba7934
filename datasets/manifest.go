package datasets

import (
	"encoding/json"
	"fmt"
	"io"

	"weir/features/column"
	"weir/internal/store"
)

const (
	// ManifestName is the manifest's file, in a dataset's folder.
	ManifestName = "manifest.json"
	// Version is that of the manifest and of the files' metadata. Newer ones are refused.
	Version = 1
)

// The folders of a split, each a dataset.
const Train, Validation, Test = "train", "validation", "test"

// Sides are those folders in order.
var Sides = [...]string{Train, Validation, Test}

// A Manifest says what a dataset holds, and all that is needed to build it again.
// Commit fills in the versions, the format and what it counted of each view.
type Manifest struct {
	Version int    `json:"manifest_version"`
	Weir    string `json:"weir_version"`
	Format  Format `json:"format"`
	// Interrupted says that the run was stopped before the input's end.
	Interrupted bool     `json:"interrupted"`
	Packets     Packets  `json:"packets"`
	Inputs      []Input  `json:"inputs"`
	Clock       Clock    `json:"clock"`
	Warnings    []string `json:"warnings,omitempty"`
	// Settings maps flags' names to their values.
	Settings map[string]string `json:"settings"`
	// Rules are the label rules, as package label spells them.
	Rules json.RawMessage `json:"rules,omitempty"`
	// Split is present if the dataset is one side of a split.
	Split json.RawMessage       `json:"split,omitempty"`
	Views map[column.View]*View `json:"views"`
}

// Packets accounts for every packet: Read is Used plus all of Skipped.
type Packets struct {
	Read    int64            `json:"read"`
	Used    int64            `json:"used"`
	Skipped map[string]int64 `json:"skipped"` // by reason
}

// Clock counts what was wrong with the timestamps. A capture.Disorder converts to it.
type Clock struct {
	Reordered int64 `json:"reordered"`
	Late      int64 `json:"late"`
	Wild      int64 `json:"wild"`
	Restarts  int64 `json:"restarts"`
}

// A View describes one kind of rows.
type View struct {
	Rows    int64            `json:"rows"`
	Classes map[string]int64 `json:"classes,omitempty"` // rows by label
	Files   []string         `json:"files"`             // relative to the dataset, with slashes
	// Settings are those that change what the columns mean.
	Settings map[string]string `json:"settings"`
	Columns  []column.Column   `json:"columns"`
}

// metadataKey holds a fileMetadata in each Parquet file, so that one taken out
// of its folder still explains itself.
const metadataKey = "weir"

type fileMetadata struct {
	Version  int               `json:"version"`
	View     column.View       `json:"view"`
	Settings map[string]string `json:"settings"`
	Columns  []column.Column   `json:"columns"`
}

func checkVersion(path string, version int) error {
	if version > Version {
		return fmt.Errorf("%s has format version %d, and this Weir reads up to %d: use a newer Weir", path, version, Version)
	}
	return nil
}

func (m *Manifest) write(out io.Writer) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(m)
}

func readManifest(fsys store.FS, dir string) (*Manifest, error) {
	path := store.Join(dir, ManifestName)
	data, err := store.ReadFile(fsys, path)
	if err != nil {
		return nil, err
	}
	var m Manifest
	err = json.Unmarshal(data, &m)
	// A newer manifest may not fit the struct, which is then not its fault.
	if err := checkVersion(path, m.Version); err != nil {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a Weir manifest: %w", path, err)
	}
	if m.Version < 1 {
		return nil, fmt.Errorf("%s is not a Weir manifest: it has no manifest_version", path)
	}
	for name, view := range m.Views {
		if view == nil {
			delete(m.Views, name)
		}
	}
	return &m, nil
}
