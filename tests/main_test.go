// Package tests uses tc as its users do: through the binary.
package tests

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// binary is tc, built from this checkout unless TC_BINARY names one.
var binary string

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	scratch, err := os.MkdirTemp("", "tc-tests-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	binary = os.Getenv("TC_BINARY")
	if binary == "" {
		binary = filepath.Join(scratch, "bin", "tc")
		build := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "../cmd/tc")
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("building tc: %w\n%s", err, output)
		}
	}
	if os.Getenv("TC_CACHE") == "" {
		if err := os.Setenv("TC_CACHE", filepath.Join(scratch, "cache")); err != nil {
			return err
		}
	}
	if err := os.Setenv("TC_VERIFY", "1"); err != nil {
		return err
	}
	m.Run()
	return nil
}

// dependOnSources lists the checkout's folders. `go test` records what a test reads, so it then discards
// its cached result when a source of the binary changes.
var dependOnSources = sync.OnceFunc(func() {
	_ = filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != ".." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return nil
	})
})

func command(args ...string) *exec.Cmd {
	dependOnSources()
	return exec.Command(binary, args...)
}

// tc runs a command that must succeed.
func tc(t *testing.T, args ...string) {
	t.Helper()
	if output, err := command(args...).CombinedOutput(); err != nil {
		t.Fatalf("tc %s: %v\n%s", strings.Join(args, " "), err, output)
	}
}

// slow keeps a test out of a plain `go test`, unless -run names it or TC_LONG_TESTS is set. .ci/run runs each test that
// starts with this call.
func slow(t *testing.T) {
	t.Helper()
	if flag.Lookup("test.run").Value.String() == "" {
		long(t)
	}
}

// long skips a very slow test, unless TC_LONG_TESTS is set.
func long(t *testing.T) {
	t.Helper()
	if os.Getenv("TC_LONG_TESTS") == "" {
		t.Skip("set TC_LONG_TESTS=1")
	}
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func write(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func requireSameFiles(t *testing.T, a, b string, names ...string) {
	t.Helper()
	for _, name := range names {
		if !bytes.Equal(read(t, a, name), read(t, b, name)) {
			t.Errorf("%s differs between %s and %s", name, filepath.Base(a), filepath.Base(b))
		}
	}
}

// A summary is what the tests read of run.json.
type summary struct {
	Steps     int `json:"steps"`
	Arena     int `json:"arena_bytes"`
	Offloaded int `json:"offloaded_bytes"`
	PeakRSS   int `json:"peak_rss_bytes"`
}

func readSummary(t *testing.T, out string) (s summary) {
	t.Helper()
	if err := json.Unmarshal(read(t, out, "run.json"), &s); err != nil {
		t.Fatal(err)
	}
	return s
}
