package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"weir/internal/testenv"
)

func TestTheWalkThroughNamesTheVictimsOfUnseenTraffic(t *testing.T) {
	python, shell, w := testenv.Python(t), testenv.Tool(t, "sh"), workshop{t, t.TempDir()}
	page, err := os.ReadFile("../docs/walkthrough.md")
	w.must(err)
	script := `PATH=$1:$PATH` + "\n"
	for _, block := range regexp.MustCompile("(?ms)^```(sh|python)\n(.*?)^```").FindAllStringSubmatch(string(page), -1) {
		if block[1] == "python" {
			block[2] = fmt.Sprintf("\"$2\" - <<'END'\n%sEND\n", block[2])
		}
		script += block[2]
	}
	out, err := w.try(shell, "-exc", script, "walkthrough", filepath.Dir(testenv.Weir(t)), python)
	w.must(err)
	if t.Log(out); !regexp.MustCompile(`passed +Train/test overlap`).MatchString(out) || !strings.Contains(out, "3 of 3 attacks caught") {
		t.Error("the split leaks, or the model misses an attack of its test side")
	}
	if got, want := victims(alerts(w.read("alerts.jsonl"))), w.attacked("unseen.labels.csv"); len(want) != 3 || !slices.Equal(got, want) {
		t.Errorf("the alerts name %v, want %v", got, want)
	}
}
