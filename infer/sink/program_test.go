//go:build unix

package sink_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"weir/infer/sink"
)

// script makes a program in a folder whose name a shell would split, and returns its location and its output.
func script(t *testing.T, body string) (location, out string) {
	dir := filepath.Join(t.TempDir(), "two words; $HOME")
	must(t, os.Mkdir(dir, 0o700))
	path := filepath.Join(dir, "notify")
	must(t, os.WriteFile(path, []byte("#!/bin/sh\nout=$0.out\nIFS= read -r line\n"+body), 0o700))
	return "exec:" + path, path + ".out"
}

func TestAProgramGetsItsArgumentsAndNoSecret(t *testing.T) {
	t.Setenv("WEIR_SPLUNK_TOKEN", "hunter2")
	location, out := script(t, `printf '%s\n' "$1|$2|$WEIR_SPLUNK_TOKEN|$line" >>"$out"`)
	_, err := run(t, patient, 2, location+"?arg=$(id)%20*&arg=b&format=cef")
	must(t, err)
	if written, _ := os.ReadFile(out); strings.Count(string(written), "$(id) *|b||CEF:0|") != 2 {
		t.Errorf("%s", written)
	}
}

func TestAProgramsExitStatus(t *testing.T) {
	location, out := script(t, `case $line in
*'"event_id":"0"'*) [ -e "$0.up" ] || { : >"$0.up"; exit 1; } ;;
*'"event_id":"1"'*) echo cannot parse >&2; exit 65 ;;
*'"event_id":"2"'*) exit 1 ;;
esac
printf '%s\n' "$line" >>"$out"`)
	_, err := run(t, patient, 5, location)
	expectError(t, err, "2 alerts were rejected", "cannot parse")
	expectIDs(t, keptIDs(t, err), []string{"1", "2"})
	expectIDs(t, idsInFile(t, out), []string{"0", "3", "4"})
}

func TestAProgramThatHangsIsStopped(t *testing.T) {
	location, _ := script(t, "sleep 600")
	_, err := run(t, sink.Options{}, 1, location+"?timeout=50ms")
	expectError(t, err, "not delivered", "stopped after 50ms")
}
