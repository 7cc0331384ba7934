// Package testenv finds what tests need beyond Go. A missing thing skips the
// test on a developer's machine, and fails it in CI.
package testenv

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

// required is set by .ci/run, which installs everything.
const required = "WEIR_TEST_REQUIRE_ALL"

// Missing ends a test for want of something.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv(required) != "" {
		t.Fatal(what)
	}
	t.Skip(what)
}

// Var returns an environment variable.
func Var(t testing.TB, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		Missing(t, name+" is not set")
	}
	return value
}

// Captures returns the folder of public captures.
func Captures(t testing.TB) string {
	t.Helper()
	return Var(t, "WEIR_CAPTURES")
}

// Python returns an interpreter that has the packages of test/requirements.txt.
func Python(t testing.TB) string {
	t.Helper()
	return Var(t, "WEIR_TEST_PYTHON")
}

// Tool returns the path of a program.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" is not installed")
	}
	return path
}

// Weir builds the command, once a process, and returns its path.
func Weir(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatalf("building weir: %v", err)
	}
	return path
}

var build = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", err
	}
	// In the checkout, where an up-to-date binary is not linked again.
	path := filepath.Join(filepath.Dir(string(out)), ".cache", "bin", "weir")
	cmd := exec.Command("go", "build", "-o", path, "weir/cmd/weir")
	cmd.Stderr = os.Stderr
	return path, cmd.Run()
})

// Check is rapid.Check with a fixed seed, unless RAPID_SEED or -rapid.seed gives another.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	seedRapid()
	rapid.Check(t, property)
}

var seedRapid = sync.OnceFunc(func() {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1") // it is a number
	}
})
