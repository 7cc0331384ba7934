package test

import (
	"encoding/json"
	"io/fs"
	"os/exec"
	"path/filepath"
	"testing"

	"weir/internal/testenv"
)

func TestStatisticsAgreeWithNFStream(t *testing.T) {
	w := workshop{t, t.TempDir()}
	args := []string{"-P", "testdata/meters.py", testenv.Weir(t), w.path("d")}
	w.must(filepath.WalkDir(testenv.Captures(t)+"/", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && refusal(path) == "" {
			args = append(args, path)
		}
		return err
	}))
	out, err := exec.Command(testenv.Python(t), args...).Output()
	w.must(err)
	var result struct {
		Counts      map[string]int
		Unexplained []string
	}
	w.must(json.Unmarshal(out, &result))
	all := 0
	for reason, n := range result.Counts {
		t.Logf("%6d %s", n, reason)
		all += n
	}
	if result.Counts["agree"] < all*95/100 || all == 0 {
		t.Errorf("only %d of %d conversations agree", result.Counts["agree"], all)
	}
	for _, line := range result.Unexplained {
		t.Error(line)
	}
}
