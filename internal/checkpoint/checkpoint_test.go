package checkpoint_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"weir/internal/checkpoint"
	"weir/internal/store"
)

func claim(t *testing.T, dir string) *checkpoint.Log {
	t.Helper()
	log, err := checkpoint.Claim(store.Local, dir)
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func commit(log *checkpoint.Log, text string) error {
	return log.Commit(func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
}

func load(log *checkpoint.Log) (text string, err error) {
	err = log.Load(func(r io.Reader) error {
		data, err := io.ReadAll(r)
		text = string(data)
		return err
	})
	return text, err
}

func TestAnOldOwnerCannotCommit(t *testing.T) {
	// With two commits, the number that the old owner wants has been deleted again.
	for commits := range 3 {
		dir := t.TempDir()
		old, want := claim(t, dir), "old"
		if err := commit(old, want); err != nil {
			t.Fatal(err)
		}
		heir := claim(t, dir)
		for range commits {
			if want = "new"; commit(heir, want) != nil {
				t.Fatal("the new owner cannot commit")
			}
		}
		if err := commit(old, "stale"); !errors.Is(err, checkpoint.ErrFenced) || heir.Held() != nil || heir.Owner() <= old.Owner() {
			t.Errorf("after %d commits the old owner gets %v", commits, err)
		}
		if got, err := load(claim(t, dir)); got != want || err != nil {
			t.Errorf("after %d commits the state is %q, %v", commits, got, err)
		}
	}
}

func TestRacingOwnersLoseNoCommit(t *testing.T) {
	dir := t.TempDir()
	var mu sync.Mutex
	var group sync.WaitGroup
	won := map[int]bool{}
	for range 3 {
		group.Go(func() {
			for range 40 {
				log := claim(t, dir)
				text, err := load(log)
				n, _ := strconv.Atoi(text)
				if err == nil {
					err = commit(log, strconv.Itoa(n+1))
				}
				mu.Lock()
				if err == nil && won[n] || err != nil && !errors.Is(err, checkpoint.ErrFenced) {
					t.Errorf("from state %d: %v; another went on from it: %v", n, err, won[n])
				}
				won[n] = won[n] || err == nil
				mu.Unlock()
			}
		})
	}
	group.Wait()
}

func TestAFailedCommitLeavesTheLastOne(t *testing.T) {
	dir, full := t.TempDir(), errors.New("the disk is full")
	log := claim(t, dir)
	if err := errors.Join(commit(log, "first"), commit(log, "second")); err != nil {
		t.Fatal(err)
	}
	if err := log.Commit(func(io.Writer) error { return full }); !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the folder holds %v", entries)
	}
	if got, err := load(claim(t, dir)); got != "second" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestADamagedOrNewerCheckpointIsRefused(t *testing.T) {
	for want, change := range map[string][2]string{"format version 2": {"point 1", "point 2"}, "corrupt": {"sound", "sOund"}, "damaged": {"weir", "\x00"}} {
		dir := t.TempDir()
		if err := commit(claim(t, dir), "sound"); err != nil {
			t.Fatal(err)
		}
		paths, _ := filepath.Glob(filepath.Join(dir, "*", "state"))
		data, _ := os.ReadFile(paths[0])
		if err := os.WriteFile(paths[0], []byte(strings.Replace(string(data), change[0], change[1], 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := load(claim(t, dir)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
