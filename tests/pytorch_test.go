package tests

// These tests import the archives in pytorch/, and compare with the results that pytorch/record.py has recorded.
// scripts/pytorch.txtar has the messages and the reports.

import (
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"tc/internal/format/safetensors"
	"tc/internal/ir/tensor"
)

type recordedResults struct {
	Operators map[string][]struct {
		Line     int
		Values   []float64
		Gradient float64
	}
	Training   map[string][]float64
	Evaluation float64
}

func readRecorded(t *testing.T) (r recordedResults) {
	if err := json.Unmarshal(read(t, "pytorch/expected.json"), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

// importing writes a program, with the path of an archive for its %q.
func importing(t *testing.T, text, archive string) string {
	path, err := filepath.Abs(filepath.Join("pytorch", archive))
	if err != nil {
		t.Fatal(err)
	}
	return write(t, filepath.Join(t.TempDir(), "model.tl"), fmt.Sprintf(text, path))
}

func floatsIn(t *testing.T, path, name string) []float32 {
	t.Helper()
	file, err := safetensors.Open(path)
	if err != nil || file.Lookup(name) == nil {
		t.Fatalf("%s has no %s: %v", path, name, err)
	}
	defer file.Close()
	values, err := file.Lookup(name).Read(tensor.F32)
	if err != nil {
		t.Fatal(err)
	}
	return tensor.As[float32](values.Data)
}

func withinRounding(got float32, want float64) bool {
	return math.Abs(float64(got)-want) <= 2e-5*(1+math.Abs(want))
}

const allOperators = `import pytorch
net = pytorch.model(%q)

fn digest(x) { return sum(flatten(f32(x)) * cos(0.3 + 0.7 * arange(flatten(x).shape[0]))) }

fn gradient(results) {
    total = sum([digest(y) * (1 + i / 8) for i, y in enumerate(results)]) + 0 * sum(net.floats.v)
    return sum([digest(g) for g in grad(total, parameters(net))])
}

eval check {
    cases = net()
    output(values = stack([digest(y) for results in cases for y in results]),
           gradients = stack([gradient(results) for results in cases]))
}
`

func TestPyTorchOperators(t *testing.T) {
	t.Parallel()
	for archive, cases := range readRecorded(t).Operators {
		t.Run(archive, func(t *testing.T) {
			t.Parallel()
			out := t.TempDir()
			tc(t, "run", importing(t, allOperators, archive), "--target", "interp", "--out", out)
			path := filepath.Join(out, "check.safetensors")
			values, gradients := floatsIn(t, path, "values"), floatsIn(t, path, "gradients")
			for i, c := range cases {
				for k, want := range c.Values {
					if !withinRounding(values[k], want) {
						t.Errorf("operators.txt:%d: value %d sums to %v, want %v", c.Line, k+1, values[k], want)
					}
				}
				values = values[len(c.Values):]
				if !withinRounding(gradients[i], c.Gradient) {
					t.Errorf("operators.txt:%d: the gradients sum to %v, want %v", c.Line, gradients[i], c.Gradient)
				}
			}
		})
	}
}

const threeSteps = `import optim
import pytorch
net = pytorch.model(%q)
opt = optim.SGD(net, lr = 0.1, momentum = 0.9)
ids = reshape(arange(15), 3, 5) * 7 %% 16
state losses = zeros(3)

train fit(steps = 3) {
    loss = cross_entropy(net(ids).logits, flip(ids, 1))
    minimize(loss, opt)
    set losses = where(arange(3) == step, loss, losses)
}

eval check {
    output(size = net(ids, shift = 1).size)
}
`

func TestPyTorchTraining(t *testing.T) {
	slow(t)
	t.Parallel()
	recorded := readRecorded(t)
	train := func(archive, target string) (program, out string) {
		program, out = importing(t, threeSteps, archive), t.TempDir()
		tc(t, "run", program, "--out", out, "--target", target)
		saved := func(name string) []float32 { return floatsIn(t, filepath.Join(out, "weights.safetensors"), name) }
		got, want := slices.Concat(saved("losses"), saved("net.blocks.1.running_var")), recorded.Training[archive]
		if archive == "net.pt2" {
			// The evaluation counts as a call, but not as a batch.
			size := floatsIn(t, filepath.Join(out, "check.safetensors"), "size")
			got = slices.Concat(got, size, saved("net.calls"), saved("net.blocks.1.num_batches_tracked"))
			want = slices.Concat(want, []float64{recorded.Evaluation, 4, 3})
		}
		if !slices.EqualFunc(got, want, withinRounding) {
			t.Errorf("%s on %s gives %v, want %v", archive, target, got, want)
		}
		return program, out
	}
	train("net.pt2", "interp")
	train("net_core.pt2", "interp")
	program, whole := train("net.pt2", "cpu")
	least := t.TempDir()
	tc(t, "run", program, "--target", "cpu", "--out", least, "--steps", "1")
	tc(t, "run", program, "--target", "cpu", "--out", least, "--steps", "3", "--resume", "--budget", "min")
	requireSameFiles(t, whole, least, "weights.safetensors")
}
