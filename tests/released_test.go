package tests

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// stored copies what the first release wrote.
func stored(t *testing.T) string {
	t.Helper()
	t.Parallel()
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS("released/stored")); err != nil {
		t.Fatal(err)
	}
	return folder
}

// requireSameRun allows for rounding, since a later release may sum in another order.
func requireSameRun(t *testing.T, out, released string) {
	t.Helper()
	got, want := readMetrics(t, out, "metrics.jsonl"), readMetrics(t, released, "metrics.jsonl")
	requireSameKeys(t, "metrics.jsonl", got, want)
	for key, value := range want {
		if !(math.Abs(got[key]-value) <= 1e-3) {
			t.Errorf("%s is %v, and was %v", key, got[key], value)
		}
	}
	requireSameFiles(t, out, released, "classes.json")
}

func TestARunOfTheFirstReleaseGoesOn(t *testing.T) {
	folder := stored(t)
	out := filepath.Join(folder, "stopped")
	tc(t, "run", filepath.Join(folder, "model.tl"), "--target", "interp", "--resume", "--out", out)
	requireSameRun(t, out, filepath.Join(folder, "finished"))
}

func TestWeightsOfTheFirstReleaseLoad(t *testing.T) {
	folder := stored(t)
	out, finished := filepath.Join(folder, "out"), filepath.Join(folder, "finished")
	tc(t, "run", filepath.Join(folder, "model.tl"), "--target", "cpu", "--only", "test", "--out", out,
		"--weights", filepath.Join(finished, "weights.safetensors"))
	got := readTensors(t, out, "test.safetensors")["logits"]
	want := readTensors(t, finished, "test.safetensors")["logits"]
	if !got.Equal(want.Type) || !(distance(got, want) < 1e-5) {
		t.Errorf("the logits are a %v, and not the %v that they were", got.Type, want.Type)
	}
}

func TestAnArchiveOfTheFirstReleaseRuns(t *testing.T) {
	folder := stored(t)
	out := filepath.Join(folder, "out")
	tc(t, "run", filepath.Join(folder, "model.tcx"), "--out", out)
	requireSameRun(t, out, filepath.Join(folder, "from-tcx"))
}

func TestAGoProgramForTheFirstReleaseWorks(t *testing.T) {
	t.Parallel()
	dependOnSources()
	root, _ := filepath.Abs("..")
	caller := filepath.Join(root, "tests", "released", "caller")
	modules := fmt.Sprintf("go 1.26.0\nuse %q\nuse %q\n", root, caller)
	workspace := write(t, filepath.Join(t.TempDir(), "go.work"), modules)
	run := exec.Command("go", "run", ".")
	run.Dir, run.Env = caller, append(os.Environ(), "GOWORK="+workspace, "GOFLAGS=-buildvcs=false")
	output, err := run.CombinedOutput()
	if want := read(t, caller, "printed.txt"); err != nil || string(output) != string(want) {
		t.Errorf("%v: it prints\n%s\nand printed\n%s", err, output, want)
	}
}
