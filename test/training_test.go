package test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"weir/internal/testenv"
)

// The flood lasts 0.7 s, and gives a handful of windows.
func TestAModelOfAFewCapturesNamesTheirVictim(t *testing.T) {
	const victim = "192.168.50.4"
	captures, w := testenv.Captures(t), workshop{t, t.TempDir()}
	flood, benign := filepath.Join(captures, "attack/lucid/CIC-DDoS-2019-SynFlood.pcap"), filepath.Join(captures, "benign/zeek")
	w.must(os.WriteFile(w.path("schedule.csv"), []byte("label,src,dst\nsyn,172.16.0.5,"+victim+"\n"), 0o666))
	w.weir("extract", flood, benign, "-o", "d", "--labels", "schedule.csv")
	for _, view := range []string{"windows", "flows"} {
		w.weir("train", "d", "-o", view+".onnx", "--view", view)
		named := 0
		for line := range strings.Lines(w.weir("detect", flood, benign, "--model", view+".onnx")) {
			var alert struct{ Target string }
			if json.Unmarshal([]byte(line), &alert) != nil {
				continue // the summary
			}
			if named++; alert.Target != victim {
				t.Errorf("the model of %s names %s", view, alert.Target)
			}
		}
		if named == 0 {
			t.Errorf("the model of %s names nobody", view)
		}
	}
}
