package stdlib_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"tc/compiler"
	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
	"tc/internal/runtime/device"
	"tc/internal/runtime/interp"
)

// evaluate compiles a program that may use nn, optim and the files in testdata.
func evaluate(text string) (*program.Program, []*diag.Diagnostic, error) {
	return compiler.Load("main.tl", compiler.Source{ReadFile: func(path string) ([]byte, error) {
		if path == "main.tl" {
			return []byte("import nn\nimport optim\n" + text), nil
		}
		return os.ReadFile(filepath.Join("testdata", path))
	}}, nil)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run initialises a program, runs its first block, and returns the last step's results by name.
func run(t *testing.T, p *program.Program, d device.Device, steps int) map[string]tensor.Tensor {
	t.Helper()
	values := map[string]tensor.Tensor{}
	step := func(g *graph.Graph, number int) {
		must(t, d.Submit(slices.Index(p.Graphs(), g), graph.Count{Seed: 7, Step: int32(number)}, nil))
		results, err := d.Collect()
		must(t, err)
		for i, r := range g.Results {
			value := tensor.New(r.Node.Type)
			copy(value.Data, results[i])
			if r.Kind == graph.BadIndex {
				if value.At(0) != math.MaxInt32 { // the position of a bad index, if there was one
					values["bad index"] = value
				}
				continue
			}
			values[r.Name] = value
		}
	}
	step(p.Init, 0)
	step(p.InitOptimizers, 0)
	for number := range steps {
		step(p.Blocks()[0].Main().Graph, number)
	}
	must(t, d.Close())
	return values
}

// interpret runs one step of a program.
func interpret(t *testing.T, text string) map[string]tensor.Tensor {
	t.Helper()
	p, _, err := evaluate(text)
	must(t, err)
	return run(t, p, interp.Open(p), 1)
}
