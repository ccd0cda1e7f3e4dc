package tests

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tc/internal/format/safetensors"
	"tc/internal/ir/tensor"
)

// Each case's expected results are PyTorch's, in float64.
func TestConformance(t *testing.T) {
	models, _ := filepath.Glob("conformance/*/model.tl")
	if len(models) == 0 {
		t.Fatal("there are no cases")
	}
	for _, model := range models {
		dir := filepath.Dir(model)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			expected, _ := filepath.Glob(filepath.Join(dir, "expected.*.safetensors"))
			var files []string
			for _, path := range expected {
				files = append(files, strings.TrimPrefix(filepath.Base(path), "expected."))
			}
			run := func(target string, flags ...string) string {
				out := filepath.Join(t.TempDir(), target+strings.Join(flags, ""))
				weights := filepath.Join(dir, "init.safetensors")
				args := []string{"run", model, "--weights", weights, "--out", out, "--target", target}
				tc(t, append(args, flags...)...)
				return out
			}
			cpu := run("cpu", "--threads=3")
			for _, out := range []string{cpu, run("interp")} {
				compareMetrics(t, out, dir)
				for _, name := range files {
					compareTensors(t, out, dir, name)
				}
			}
			offloaded := []string{"--budget=min", "--offload", t.TempDir()}
			for _, flags := range [][]string{{"--threads=1"}, {"--budget=min"}, offloaded} {
				requireSameFiles(t, cpu, run("cpu", flags...), append(files, "metrics.jsonl")...)
			}
		})
	}
}

// readMetrics returns the values of a metrics file, by keys such as "fit 3 loss".
func readMetrics(t *testing.T, path ...string) map[string]float64 {
	t.Helper()
	values := map[string]float64{}
	for line := range bytes.Lines(read(t, path...)) {
		var row struct {
			Block  string
			Step   int
			Values map[string]float64
		}
		if err := json.Unmarshal(line, &row); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		for name, value := range row.Values {
			key := fmt.Sprintf("%s %d %s", row.Block, row.Step, name)
			if _, twice := values[key]; twice {
				t.Errorf("%s is reported twice", key)
			}
			values[key] = value
		}
	}
	return values
}

func requireSameKeys[V any](t *testing.T, what string, got, want map[string]V) {
	t.Helper()
	if a, b := slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)); !slices.Equal(a, b) {
		t.Fatalf("%s has %q, want %q", what, a, b)
	}
}

func compareMetrics(t *testing.T, out, dir string) {
	t.Helper()
	compareMetricsWithin(t, out, dir, func(string) float64 { return 1e-4 })
}

// compareMetricsWithin allows each metric an error of a share of its expected size. 0.1 is added to that
// size, so that a value near zero has some tolerance too.
func compareMetricsWithin(t *testing.T, out, dir string, share func(metric string) float64) {
	t.Helper()
	got, want := readMetrics(t, out, "metrics.jsonl"), readMetrics(t, dir, "expected.jsonl")
	requireSameKeys(t, filepath.Base(out), got, want)
	for key, value := range want {
		if !(math.Abs(got[key]-value) <= share(key)*(math.Abs(value)+0.1)) {
			t.Errorf("%s: %s is %v, want %v", filepath.Base(out), key, got[key], value)
		}
	}
}

func readTensors(t *testing.T, path ...string) map[string]tensor.Tensor {
	t.Helper()
	file, err := safetensors.Open(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	dtypes := map[safetensors.DType]tensor.DType{
		safetensors.F32: tensor.F32, safetensors.I32: tensor.I32,
		safetensors.U8: tensor.U8, safetensors.Bool: tensor.Bool,
	}
	tensors := map[string]tensor.Tensor{}
	for _, entry := range file.Entries {
		if tensors[entry.Name], err = entry.Read(dtypes[entry.DType]); err != nil {
			t.Fatal(err)
		}
	}
	return tensors
}

func distance(a, b tensor.Tensor) (sum float64) {
	for i := range a.Shape.Elements() {
		sum += (a.At(i) - b.At(i)) * (a.At(i) - b.At(i))
	}
	return math.Sqrt(sum)
}

// compareTensors compares a file of a run with the expected one. A trained tensor's tolerance is relative to
// how far it moved, so that a large initial value cannot hide a wrong gradient.
func compareTensors(t *testing.T, out, dir, file string) {
	t.Helper()
	got, want := readTensors(t, out, file), readTensors(t, dir, "expected."+file)
	var initial map[string]tensor.Tensor
	if file == "weights.safetensors" {
		initial = readTensors(t, dir, "init.safetensors")
	}
	requireSameKeys(t, filepath.Base(out)+": "+file, got, want)
	for name, w := range want {
		if !got[name].Equal(w.Type) {
			t.Fatalf("%s: %s is %v, want %v", filepath.Base(out), name, got[name].Type, w.Type)
		}
		size := distance(w, tensor.New(w.Type))
		allowed := 1e-4*size + 1e-5
		if start, trained := initial[name]; w.DType != tensor.F32 {
			allowed = 0
		} else if trained {
			allowed = 1e-3*distance(w, start) + 2e-6*(size+0.1)
		}
		if off := distance(got[name], w); !(off <= allowed) {
			t.Errorf("%s: %s is off by %.3g, and at most %.3g is allowed", filepath.Base(out), name, off, allowed)
		}
	}
}
