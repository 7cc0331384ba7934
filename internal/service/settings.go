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
	Group   string `json:"group"`
	// Begun is set once a member has been let in. Until then the settings are only a proposal.
	Begun bool `json:"begun"`
	// Starts are the offsets at which the partitions were first read, and Midway says that earlier ones were left out.
	Starts []int64 `json:"starts"`
	Midway bool    `json:"midway"`
	Settings
}

// Settings are what a group's members have in common, by the names that users know.
type Settings struct {
	// Fixed settings shape the state, and stay for the group's life.
	Fixed map[string]string `json:"fixed"`
	// Shared settings may change while no member runs.
	Shared map[string]string `json:"shared"`
}

func (s Settings) all() map[string]string {
	all := maps.Clone(s.Fixed)
	maps.Insert(all, maps.All(s.Shared))
	return all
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
	if g.ID, g.Begun = old.ID, old.Begun; maps.Equal(old.Fixed, g.Fixed) {
		g.starts, g.Midway = old.Starts, old.Midway
	}
	return g.fits(old)
}

func (g *Group) fits(old charter) error {
	switch {
	case old.Begun && old.Group != "" && old.Group != g.Name:
		return fmt.Errorf("group %q does this work here, as %s shows: join it with --group, or choose another output", old.Group, g.State)
	case old.Begun && !maps.Equal(old.Fixed, g.Fixed):
		return fmt.Errorf("the state in %s was made with other settings (%s): give the same, or start afresh under another --group", g.State, differences(old.Fixed, g.Fixed))
	}
	return nil
}

// record makes the settings of a member that was let in the group's.
func (g *Group) record() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	old, err := g.readCharter()
	if err = cmp.Or(err, Fatal(g.fits(old))); err != nil || old.Begun && old.Group == g.Name && maps.Equal(old.Shared, g.Shared) {
		return err
	}
	return g.writeCharter(g.charterFile(), true)
}

// found lets the first of several members that start together name the group.
func (g *Group) found() error {
	g.ID = strings.ToLower(rand.Text()[:8])
	draft := g.charterDir() + "." + g.ID
	defer g.fs.RemoveAll(draft) //nolint:errcheck // it is in nobody's way
	if err := g.writeCharter(filepath.Join(draft, filepath.Base(g.charterFile())), false); err != nil {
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
	if err != nil || c.ID == "" || c.Fixed == nil {
		return c, fmt.Errorf("%s is damaged: %w", g.charterFile(), cmp.Or(err, errors.New("it has no id")))
	}
	return c, nil
}

func (g *Group) writeCharter(path string, begun bool) error {
	return store.WriteFile(g.fs, path, func(w io.Writer) error {
		out := json.NewEncoder(w)
		out.SetIndent("", "  ")
		return out.Encode(charter{checkpoint.Version, g.ID, g.Name, begun, g.starts, g.Midway, g.Settings})
	})
}

// terms differ between members with other settings, or with states of their own.
func (g *Group) terms() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s %q", checkpoint.Version, g.ID, g.all()))
	return fmt.Sprintf("%x", sum[:8])
}

// refusal explains why the broker did not admit this member.
func (g *Group) refusal() error {
	why := "their --state is not the same folder as " + g.State + ", or they are another program"
	if theirs, err := g.readCharter(); err == nil && !maps.Equal(theirs.all(), g.all()) {
		why = differences(theirs.all(), g.all())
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
