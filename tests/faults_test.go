package tests

import (
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"path/filepath"
	"testing"
)

type values = map[string]float64

// faults are programs that are easily computed wrongly, with their right reports.
var faults = []struct {
	name      string
	flags     []string
	want      values
	tolerance float64 // relative
	notInterp bool    // its tensors are too large to be made whole
}{
	{name: "bf16_amin", flags: inBF16, want: values{"nans": 0}},
	{name: "bf16_recursion", flags: inBF16, want: values{"loss": 1814.9}, tolerance: 0.001},
	{name: "bf16_running_sum", flags: inBF16, want: values{"acc": 601}},
	{name: "precision", flags: inBF16, want: values{
		"rounded": 0, "kept": 1.0 / 1024, "sum": 256, "widened": 257, "count": 300, "total": 300, "slope": 45150,
	}, tolerance: 1e-7},
	{name: "finite_mask", want: values{"fused": 0.25, "written": 0.25}, tolerance: 1e-6},
	{name: "numerics", want: values{
		"cumsum_1e6_tenths": 100000, "floordiv": 9, "mod": 0.1, "mod_big": 1, "negative": 0, "past": 0,
	}, tolerance: 1e-6},
	{name: "long_sums", want: values{"along": 0.1, "across": 0.1, "log_softmax": -math.Ln2}, tolerance: 1e-4},
	{name: "small_elu", want: values{"first": 1, "second": 1}, tolerance: 1e-6},
	{name: "many_draws", want: values{"repeats": 0, "mean": 0.5}, tolerance: 0.03, notInterp: true},
	{name: "groups", want: values{"nans": 72, "corner": 8, "gradient_nans": 72, "slope": 8}},
	{name: "state_under_attention", want: values{"loss": 0.15321}, tolerance: 1e-4},
	{name: "winograd_sign", flags: []string{"--disable=winograd"}, want: values{"negative": 0, "nans_in_root": 0}},
	{name: "mean_of_means", flags: []string{"--set=weigh=true"}, want: values{"w0": -0.25}, tolerance: 1e-6},
}

var inBF16 = []string{"--precision=bf16"}

func TestFaults(t *testing.T) {
	t.Parallel()
	checkFaults(t, "cpu")
	checkFaults(t, "interp")
}

func TestFaultsOnCUDA(t *testing.T) {
	needCUDA(t)
	checkFaults(t, "cuda")
}

func checkFaults(t *testing.T, target string) {
	for _, c := range faults {
		if c.notInterp && target == "interp" {
			continue
		}
		t.Run(target+"/"+c.name, func(t *testing.T) {
			t.Parallel()
			out, got := t.TempDir(), values{}
			tc(t, append([]string{"run", filepath.Join("faults", c.name+".tl"), "--target", target, "--out", out},
				c.flags...)...)
			for line := range bytes.Lines(read(t, out, "metrics.jsonl")) {
				var row struct{ Values values }
				if err := json.Unmarshal(line, &row); err != nil {
					t.Fatal(err)
				}
				maps.Copy(got, row.Values)
			}
			for name, want := range c.want {
				if value, ok := got[name]; !ok || math.Abs(value-want) > c.tolerance*math.Abs(want) {
					t.Errorf("%s is %v, want %v", name, value, want)
				}
			}
		})
	}
	say(t, 1, "integer division by zero: the divisor is 0 at position 2",
		"run", "faults/zero_divisor.tl", "--target", target, "--out", t.TempDir())
}

func TestMeanOfMeansIsWarnedOf(t *testing.T) {
	t.Parallel()
	run := func(flags ...string) []byte {
		flags = append(flags, "--target=interp", "--out", t.TempDir())
		output, _ := command(append([]string{"run", "faults/mean_of_means.tl"}, flags...)...).CombinedOutput()
		return output
	}
	if output := run(); !bytes.Contains(output, []byte("weight =")) {
		t.Errorf("no warning:\n%s", output)
	}
	if output := run("--set=weigh=true"); bytes.Contains(output, []byte("warning")) {
		t.Errorf("a warning, though the batches are weighed:\n%s", output)
	}
}
