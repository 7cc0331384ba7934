package services_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"weir/capture/query"
	"weir/internal/store"
	"weir/internal/testenv"
)

func TestPacketsAreIndexedAndFoundOnHDFS(t *testing.T) {
	remote, local := hdfsDir(t), t.TempDir()
	weir := func(args ...string) []byte {
		t.Helper()
		cmd := exec.Command(testenv.Weir(t), args...)
		cmd.Dir, cmd.Stderr = local, t.Output()
		out, err := cmd.Output()
		check(t, err)
		return out
	}
	weir("simulate", "-o", "t.pcap")
	weir("replay", "t.pcap", "--to", remote+"/captures/t.pcap")
	alerts := weir("detect", "t.pcap", "--evidence", remote+"/evidence")
	check(t, os.WriteFile(filepath.Join(local, "alerts.jsonl"), alerts, 0o600))
	var first struct{ ID string }
	check(t, json.NewDecoder(bytes.NewReader(alerts)).Decode(&first))
	if info, err := store.Anywhere.Stat(remote + "/evidence/" + first.ID + ".pcap"); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the evidence: %v, %v", info, err)
	}

	search := []string{"packets", "--alert", "alerts.jsonl", "--id", first.ID}
	want := weir(append(search, "t.pcap", "-w", "-")...)
	var read [2]int64
	for indexed := range 2 {
		var found query.Found
		check(t, json.Unmarshal(weir(append(search, remote+"/captures", "-w", remote+"/found.pcap", "--overwrite", "--json")...), &found))
		got, err := store.ReadFile(store.Anywhere, remote+"/found.pcap")
		check(t, err)
		if read[indexed] = found.BytesRead; !bytes.Equal(got, want) || found.Packets < 1000 || found.Scanned != 1-indexed || len(found.Warnings) > 0 {
			t.Errorf("%d bytes, want %d: %+v", len(got), len(want), found)
		}
		weir("index", remote+"/captures")
	}
	if read[1] > read[0]/2 {
		t.Errorf("read %d bytes with the index, and %d without", read[1], read[0])
	}
}
