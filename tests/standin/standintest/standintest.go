// Package standintest runs Go tests against the stand-in for a GPU. Libraries are found when a
// process starts, so the test binary starts again under tests/standin/with.
package standintest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

// with is the path of tests/standin/with, or an error where the stand-in cannot be built.
func with() (string, error) {
	if _, err := exec.LookPath("g++"); err != nil || runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return "", fmt.Errorf("the stand-in needs g++ and Linux on x86-64")
	}
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "with"), nil
}

// Main is a TestMain that runs all of a package's tests with the checker on, unless they already
// run against the stand-in, or TC_TEST_GPU=1 asks for a real GPU.
func Main(m *testing.M) {
	if os.Getenv("STANDIN") != "" || os.Getenv("TC_TEST_GPU") == "1" {
		os.Exit(m.Run())
	}
	script, err := with()
	if err != nil {
		fmt.Println("skipped:", err)
		return
	}
	panic(syscall.Exec(script, append([]string{script, "--check"}, os.Args...), os.Environ()))
}

// Alone runs a test's body in a process of its own, because a fault leaves a process's context unusable. The checker is
// on, and `environment` is added to the process's. The test fails unless the output contains `says`.
func Alone(t *testing.T, says string, environment []string, body func()) {
	t.Helper()
	const marker = "STANDIN_TEST"
	if os.Getenv(marker) == t.Name() {
		body()
		return
	}
	script, err := with()
	if err != nil {
		t.Skip(err)
	}
	t.Parallel()
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	child := exec.Command(script, "--check", os.Args[0], "-test.v", "-test.run", pattern)
	child.Env = append(append(os.Environ(), environment...), marker+"="+t.Name())
	output, err := child.CombinedOutput()
	if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Fatalf("%v\n%s", err, output)
	}
	if !strings.Contains(string(output), says) {
		t.Fatalf("the stand-in did not say %q:\n%s", says, output)
	}
}
