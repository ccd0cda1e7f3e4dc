package train

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"tc/compiler"
	"tc/internal/driver"
	"tc/internal/driver/build"
	"tc/internal/format/tensorboard"
	"tc/internal/ir/graph"
	"tc/internal/program"
	"tc/internal/runtime/device"
	"tc/internal/runtime/interp"
)

const source = `
import optim
param w = ones(2)
state seen = zeros(1)
opt = optim.SGD(w, lr = 0.1)
train fit(accumulate = 2) {
    input x: f32[4, 2]
    minimize(mean((x * w + seen) ** 2), opt)
}
eval look(every = 3, steps = 2) { report(size = sum(w)) }
eval count(every = 5, steps = 2) { set seen += 0.1 }
`

func evaluate(t *testing.T) *program.Program {
	t.Helper()
	readFile := func(string) ([]byte, error) { return []byte(source), nil }
	p, _, err := compiler.Load("model.tl", compiler.Source{ReadFile: readFile}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func trainOn(ctx context.Context, p *program.Program, d device.Device, options Options) error {
	options.Results, options.Progress = io.Discard, io.Discard
	r, err := Open(p, options)
	if err != nil {
		return err
	}
	return errors.Join(r.Train(ctx, driver.Attach(&build.Plan{Program: p}, d)), r.Close())
}

// An interrupter cancels a run after a given number of submissions.
type interrupter struct {
	device.Device
	left   int
	cancel func()
}

func (i *interrupter) Submit(routine int, count graph.Count, inputs [][]byte) error {
	i.left--
	if i.left == 0 {
		i.cancel()
	}
	return i.Device.Submit(routine, count, inputs)
}

// A run resumes to the same results whichever batch it is interrupted in, even a batch of an
// evaluation that changes a state.
func TestInterruptedAtEachBatch(t *testing.T) {
	p := evaluate(t)
	results := func(out string) (text string) {
		for _, name := range []string{weightsFile, metricsFile} {
			content, err := os.ReadFile(filepath.Join(out, name))
			if err != nil {
				t.Fatal(err)
			}
			text += string(content)
		}
		return text
	}
	alone, counter := t.TempDir(), &interrupter{Device: interp.Open(p)}
	if err := trainOn(t.Context(), p, counter, Options{Out: alone, Steps: new(7)}); err != nil {
		t.Fatal(err)
	}
	for at := 1; at <= -counter.left; at++ {
		options := Options{Out: t.TempDir(), Steps: new(7), Resume: true}
		ctx, cancel := context.WithCancel(t.Context())
		interrupting := &interrupter{interp.Open(p), at, cancel}
		if err := trainOn(ctx, p, interrupting, options); !errors.Is(err, context.Canceled) {
			t.Fatalf("interrupted in batch %d: %v", at, err)
		}
		if err := trainOn(t.Context(), p, interp.Open(p), options); err != nil {
			t.Fatal(err)
		}
		if results(options.Out) != results(alone) {
			t.Errorf("an interruption in batch %d changed the results", at)
		}
	}
}

// An idle device computes nothing, so all that a run allocates is the host's.
type idle struct {
	device.Device
	results [][]byte
}

func (idle) Submit(int, graph.Count, [][]byte) error { return nil }
func (d idle) Collect() ([][]byte, error)            { return d.results, nil }

func TestAStepAllocatesOnlyForItsCurves(t *testing.T) {
	curves, _ := tensorboard.NewWriter(io.Discard, 0)
	point := int(testing.AllocsPerRun(10, func() { _ = curves.Scalar("fit/loss", 1000, 0) }))
	p := evaluate(t)
	p.Evals = nil
	d := idle{Device: interp.Open(p)}
	for range p.Train.Main().Results {
		d.results = append(d.results, make([]byte, 4))
	}
	allocations := func(steps int) int {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if err := trainOn(t.Context(), p, d, Options{Out: t.TempDir(), Steps: &steps}); err != nil {
			t.Fatal(err)
		}
		runtime.ReadMemStats(&after)
		return int(after.Mallocs - before.Mallocs)
	}
	if few, many := allocations(100), allocations(10_100); many-few > 10_000*point+500 {
		t.Errorf("10,000 more steps made %d more allocations, and a point of a curve takes %d", many-few, point)
	}
}
