package mitigate

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// A Book is a folder with a file for each rule. Detectors write it, weir mitigate
// reads it, and to take a file away asks its detector to drop the rule.
type Book string

// A rule that has ended keeps its file for a while under another name, so that
// a FlowSpec process which was not running can still withdraw it.
const current, ended, endedKept = ".json", ".ended", time.Hour

var ruleFile = regexp.MustCompile(`^r[0-9a-f]{10}\.(json|ended)$`)

func (b Book) path(r *Rule, state string) string { return filepath.Join(string(b), r.ID+state) }

// Prepare makes the folder, checks that it can be written, and deletes old files.
func (b Book) Prepare() error {
	if err := os.MkdirAll(string(b), 0o755); err != nil {
		return err
	}
	trial, err := os.CreateTemp(string(b), ".trial")
	if err != nil {
		return err
	}
	return errors.Join(trial.Close(), os.Remove(trial.Name()), b.sweep())
}

func (b Book) sweep() error {
	_, past, err := b.Read()
	for _, r := range past {
		if time.Since(r.Expires) > endedKept {
			_, _ = os.Remove(b.path(r, current)), os.Remove(b.path(r, ended)) // it is one or the other
		}
	}
	return err
}

// Put writes a rule's file in one step. ExaBGP's user must be able to read it.
func (b Book) Put(r *Rule) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	draft := b.path(r, ".draft")
	if err := errors.Join(os.MkdirAll(string(b), 0o755), os.WriteFile(draft, append(text, '\n'), 0o644)); err != nil {
		return err
	}
	return os.Rename(draft, b.path(r, current))
}

// End marks a rule as ended, if it is not already.
func (b Book) End(r *Rule) error {
	if err := os.Rename(b.path(r, current), b.path(r, ended)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (b Book) has(r *Rule) bool {
	_, err := os.Stat(b.path(r, current))
	return !errors.Is(err, fs.ErrNotExist)
}

// Read returns the rules that are in force and those that lately were, oldest
// first. A file that cannot be read is an error, and does not hide the others.
func (b Book) Read() (active, past []*Rule, err error) {
	entries, err := os.ReadDir(string(b))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	}
	for _, entry := range entries {
		if !ruleFile.MatchString(entry.Name()) {
			continue
		}
		path := filepath.Join(string(b), entry.Name())
		switch r, failure := readRule(path); {
		case errors.Is(failure, fs.ErrNotExist): // it has just ended
		case failure != nil:
			err = errors.Join(err, fmt.Errorf("%s: %w", path, failure))
		case filepath.Ext(path) == current && time.Now().Before(r.Expires):
			active = append(active, r)
		default:
			past = append(past, r)
		}
	}
	for _, rules := range [][]*Rule{active, past} {
		slices.SortStableFunc(rules, func(a, b *Rule) int { return a.Since.Compare(b.Since) })
	}
	return active, past, err
}

func readRule(path string) (*Rule, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	r := &Rule{}
	switch err = json.Unmarshal(text, r); {
	case r.Version > Version:
		return nil, fmt.Errorf("the rule has version %d, and this Weir reads up to %d", r.Version, Version)
	case err != nil:
		return nil, fmt.Errorf("not a rule: %w", err)
	case len(r.Match.Dst) == 0 || r.ID+filepath.Ext(path) != filepath.Base(path):
		return nil, errors.New("not a rule: it has no destination, or another's id")
	}
	return r, nil
}
