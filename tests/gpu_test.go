package tests

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func needCUDA(t *testing.T) {
	t.Helper()
	if os.Getenv("STANDIN") == "" && os.Getenv("TC_TEST_GPU") != "1" {
		t.Skip("run it under tests/standin/with, or with a GPU and TC_TEST_GPU=1")
	}
}

// In f32, every result must match PyTorch's. Tensor cores round their operands, so in bf16 and tf32 only the
// reported values and the movement of the weights are compared, with wider tolerances. A budget changes no bit
// in any precision.
func TestConformanceOnCUDA(t *testing.T) {
	needCUDA(t)
	models, _ := filepath.Glob("conformance/*/model.tl")
	if len(models) == 0 {
		t.Fatal("there are no cases")
	}
	for _, precision := range []struct {
		name      string
		tolerance float64
	}{{"f32", 1e-4}, {"bf16", 4e-2}, {"tf32", 1.5e-2}} {
		t.Run(precision.name, func(t *testing.T) {
			for _, model := range models {
				t.Run(filepath.Base(filepath.Dir(model)), func(t *testing.T) {
					t.Parallel()
					conformOnCUDA(t, model, precision.name, precision.tolerance)
				})
			}
		})
	}
}

// These are about three times the largest errors on the stand-in. A run that did not train is off by 1.
var movementTolerances = map[string]float64{"f32": 0.001, "tf32": 0.03, "bf16": 0.1}

// compareMovement limits the error of all trained tensors together to a share of how far they should have moved.
func compareMovement(t *testing.T, out, dir string, share float64) {
	t.Helper()
	got, want := readTensors(t, out, "weights.safetensors"), readTensors(t, dir, "expected.weights.safetensors")
	var off, moved float64
	for name, start := range readTensors(t, dir, "init.safetensors") {
		off, moved = math.Hypot(off, distance(got[name], want[name])), math.Hypot(moved, distance(start, want[name]))
	}
	if !(off <= share*moved) {
		t.Errorf("the weights are off by %.3g of their movement", off/moved)
	}
}

// isShareOfRows recognises metrics that count the rows with the right answer. They jump when rounding flips a near tie.
func isShareOfRows(metric string) bool {
	return strings.Contains(metric, "top1") || strings.Contains(metric, "accuracy")
}

func conformOnCUDA(t *testing.T, model, precision string, tolerance float64) {
	dir := filepath.Dir(model)
	run := func(flags ...string) string {
		out := filepath.Join(t.TempDir(), "cuda"+strings.Join(flags, ""))
		tc(t, append([]string{"run", model, "--weights", filepath.Join(dir, "init.safetensors"), "--out", out,
			"--target", "cuda", "--precision", precision}, flags...)...)
		return out
	}
	first, least := run(), run("--budget=min")
	compareMetricsWithin(t, first, dir, func(name string) float64 {
		if precision != "f32" && isShareOfRows(name) {
			return math.Inf(1)
		}
		return tolerance
	})
	requireSameFiles(t, first, least, "metrics.jsonl")
	if precision == "f32" {
		requireSameFiles(t, first, run("--budget=min", "--offload=host"), "metrics.jsonl", "weights.safetensors")
	}
	compareMovement(t, first, dir, movementTolerances[precision])
	expected, _ := filepath.Glob(filepath.Join(dir, "expected.*.safetensors"))
	for _, path := range expected {
		name := strings.TrimPrefix(filepath.Base(path), "expected.")
		if precision == "f32" {
			compareTensors(t, first, dir, name)
		}
		requireSameFiles(t, first, least, name)
	}
}

func TestDigitsTrainOnAGPUAsOnTheCPU(t *testing.T) {
	needCUDA(t)
	data, _ := filepath.Abs("../../shared/data")
	if _, err := os.Stat(filepath.Join(data, "digits_train.csv")); err != nil {
		t.Skip(err)
	}
	metrics := func(target string) map[string]float64 {
		out := filepath.Join(t.TempDir(), target)
		tc(t, "run", workload("digits"), "--target", target, "--steps", "20", "--out", out,
			"--set", "train_file="+filepath.Join(data, "digits_train.csv"),
			"--set", "test_file="+filepath.Join(data, "digits_test.csv"))
		return readMetrics(t, out, "metrics.jsonl")
	}
	got, want := metrics("cuda"), metrics("cpu")
	requireSameKeys(t, "the run on CUDA", got, want)
	if len(want) < 20 {
		t.Fatalf("only %v were reported", want)
	}
	for key, value := range want {
		allowed := 1e-3 * math.Abs(value)
		if isShareOfRows(key) {
			allowed = 0.01
		}
		if !(math.Abs(got[key]-value) <= allowed) {
			t.Errorf("%s is %v, and %v on the CPU", key, got[key], value)
		}
	}
}
