package tests

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func example(name string) string { return filepath.Join("..", "examples", name, "model.tl") }

// reports trains a program, and returns the values in the first and the last row of its metrics.
func reports(t *testing.T, file string, flags ...string) (first, last map[string]float64) {
	t.Helper()
	out := t.TempDir()
	tc(t, append([]string{"run", file, "--target", "cpu", "--out", out}, flags...)...)
	for line := range bytes.Lines(read(t, out, "metrics.jsonl")) {
		var row struct{ Values map[string]float64 }
		if err := json.Unmarshal(line, &row); err != nil {
			t.Fatal(err)
		}
		last = row.Values
		if first == nil {
			first = last
		}
	}
	return first, last
}

func TestExampleSortLearns(t *testing.T) {
	t.Parallel()
	if _, last := reports(t, example("sort"), "--set", "steps=200"); last["digits_right"] < 0.95 {
		t.Errorf("after training: %v", last)
	}
}

func TestExampleTwoEncoders(t *testing.T) {
	slow(t)
	t.Parallel()
	file := example("two_encoders")
	p := planOf(t, file, "--why", "model.tl:22")
	if len(p.Why) == 0 || len(p.Phases) != 6 || p.Phases[5].Minimize != 2 {
		t.Errorf("the phases are %+v, want three for each of two minimize", p.Phases)
	}
	for _, story := range p.Why {
		if story.Kind == "activations" && story.Freed.Launch > p.Launches*2/3 {
			t.Errorf("an output outlives its own backward pass: %+v", story)
		}
	}
	const budget = "48MiB"
	largest := planOf(t, file, "--fit", "batch", "--budget", budget).Fit.Value
	oneMore := command("plan", file, "--target", "cpu", "--budget", budget, "--set", fmt.Sprint("batch=", largest+1))
	if err := oneMore.Run(); err == nil || largest < 256 {
		t.Errorf("--fit found %d, and one more gives %v", largest, err)
	}
}

func TestExampleLongRecurrence(t *testing.T) {
	t.Parallel()
	flags := []string{"--set", "length=100", "--budget", "30%"}
	if p := planOf(t, example("long_recurrence"), flags...); p.Arena > p.Unbudgeted*3/10 {
		t.Errorf("an arena of %d of %d", p.Arena, p.Unbudgeted)
	}
	first, last := reports(t, example("long_recurrence"), flags...)
	if last["loss"] > first["loss"]/2 || last["sensitivity"] <= 0 {
		t.Errorf("from %v to %v", first, last)
	}
}

func TestExampleThreePeaksRise(t *testing.T) {
	t.Parallel()
	var arenas []int
	for _, work := range []string{"forward", "backward", "update"} {
		arenas = append(arenas, planOf(t, example("three_peaks"), "--set", "work="+work).Arena)
	}
	if 2*arenas[0] > arenas[1] || arenas[1] >= arenas[2] {
		t.Errorf("the arenas are %v", arenas)
	}
}

func TestExampleRunningSumKeepsNoGraph(t *testing.T) {
	t.Parallel()
	if p := planOf(t, example("running_sum")); p.ByKind["gradients"] != 0 || p.ByKind["state"] != 32*16*4 {
		t.Errorf("by kind: %v", p.ByKind)
	}
	withoutSet := strings.Replace(string(read(t, example("running_sum"))), "set total", "total", 1)
	wrong := write(t, filepath.Join(t.TempDir(), "model.tl"), withoutSet)
	output, err := command("check", wrong).CombinedOutput()
	if err == nil || !strings.Contains(string(output), "set total") {
		t.Errorf("`total += y` gives %v: %s", err, output)
	}
}

func TestExampleDecoderProjectsOnceAndFusesItsSum(t *testing.T) {
	t.Parallel()
	once := planOf(t, example("decoder")).ComputedOnce
	if len(once) == 0 || once[0].Path != "decoder.keys" || once[0].Times != 40 {
		t.Errorf("computed once: %+v", once)
	}
	sums := func(flags ...string) (count int) {
		for _, story := range planOf(t, example("decoder"), append(flags, "--why", "model.tl:23")...).Why {
			if story.Kind == "activations" && story.Type == "f32[16, 60, 64]" && story.Name == "add" {
				count += story.Tensors
			}
		}
		return count
	}
	if fused, apart := sums(), sums("--disable", "fuse"); fused != 0 || apart == 0 {
		t.Errorf("%d sums reach memory, and %d without fusion", fused, apart)
	}
}
