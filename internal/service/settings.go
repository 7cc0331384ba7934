package service

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"weir/internal/checkpoint"
	"weir/internal/store"
)

// A charter is what a group's state records of the group.
type charter struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Settings
}

// Settings are what a group's members have in common, by the names that users know.
type Settings struct {
	// Fixed settings shape the state, and stay for the group's life.
	Fixed map[string]string `json:"fixed"`
	// Shared settings may change while no member runs.
	Shared map[string]string `json:"shared"`
}

func (g *Group) charterDir() string  { return filepath.Join(g.dir, "group") }
func (g *Group) charterFile() string { return filepath.Join(g.charterDir(), "settings.json") }

// admit founds the group, or checks that this member fits it.
func (g *Group) admit() error {
	old, err := g.readCharter()
	if errors.Is(err, fs.ErrNotExist) {
		if err = g.found(); err == nil {
			old, err = g.readCharter()
		}
	}
	if err != nil {
		return err
	}
	if g.ID = old.ID; !maps.Equal(old.Fixed, g.Fixed) {
		return fmt.Errorf("the state in %s was made with other settings (%s): give the same, or start afresh under another --group", g.State, differences(old.Fixed, g.Fixed))
	}
	return nil
}

// found lets the first of several members that start together name the group.
func (g *Group) found() error {
	g.ID = strings.ToLower(rand.Text()[:8])
	draft := g.charterDir() + "." + g.ID
	defer g.fs.RemoveAll(draft) //nolint:errcheck // it is in nobody's way
	if err := g.writeCharter(filepath.Join(draft, filepath.Base(g.charterFile()))); err != nil {
		return err
	}
	if err := g.fs.Rename(draft, g.charterDir()); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return g.fs.Sync(g.dir)
}

func (g *Group) readCharter() (c charter, err error) {
	data, err := store.ReadFile(g.fs, g.charterFile())
	if err != nil {
		return c, err
	}
	if err = json.Unmarshal(data, &c); c.Version > checkpoint.Version {
		return c, fmt.Errorf("%s has format version %d, and this Weir reads up to %d: use a newer Weir", g.charterFile(), c.Version, checkpoint.Version)
	}
	if err != nil || c.ID == "" {
		return c, fmt.Errorf("%s is damaged: %w", g.charterFile(), cmp.Or(err, errors.New("it has no id")))
	}
	return c, nil
}

func (g *Group) writeCharter(path string) error {
	return store.WriteFile(g.fs, path, func(w io.Writer) error {
		out := json.NewEncoder(w)
		out.SetIndent("", "  ")
		return out.Encode(charter{checkpoint.Version, g.ID, g.Settings})
	})
}

// terms differ between members with other settings, or with states of their own.
func (g *Group) terms() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s %q", checkpoint.Version, g.ID, g.Shared))
	return fmt.Sprintf("%x", sum[:8])
}

// refusal explains why the broker did not admit this member.
func (g *Group) refusal() error {
	why := "their --state is not the same folder as " + g.State + ", or they are another program"
	if theirs, err := g.readCharter(); err == nil && !maps.Equal(theirs.Shared, g.Shared) {
		why = differences(theirs.Shared, g.Shared)
	}
	return fmt.Errorf("group %q has running members with other settings (%s): give the same, stop them all first, or name another --group", g.Name, why)
}

func differences(theirs, ours map[string]string) string {
	all := map[string]string{}
	maps.Copy(all, theirs)
	maps.Copy(all, ours)
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if theirs[name] != ours[name] {
			parts = append(parts, fmt.Sprintf("%s is %q there and %q here", name, theirs[name], ours[name]))
		}
	}
	return strings.Join(parts, "; ")
}
