// Package devicetest compares a back end, and all that leads to it, with the interpreter.
package devicetest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"tc/compiler"
	"tc/internal/driver/build"
	"tc/internal/ir/graph"
	"tc/internal/ir/launch"
	"tc/internal/ir/tensor"
	"tc/internal/program"
	"tc/internal/runtime/device"
	"tc/internal/runtime/interp"
)

// A Backend is a way to plan and run a program.
type Backend struct {
	build.Options
	Open func(*launch.Program) (device.Device, error)
	// Tolerance is the error allowed in an element, as a share of 1 + the largest in its tensor. By
	// default it is what f32 needs.
	Tolerance float64
}

// A Case is a graph being built, with data for it. One case may hold many unrelated outputs, which
// costs less than as many cases.
type Case struct {
	*graph.Builder
	Rand *rand.Rand

	inputs  [][]byte
	vars    []*graph.Var
	initial [][]byte
	results []graph.Result
}

// NewCase starts a case.
func NewCase(seed uint64) *Case {
	return &Case{Builder: graph.NewBuilder(), Rand: rand.New(rand.NewPCG(seed, 0))}
}

func filled(d tensor.DType, shape tensor.Shape, next func() float64) tensor.Tensor {
	t := tensor.New(tensor.Type{DType: d, Shape: shape})
	for i := range shape.Elements() {
		t.Set(i, next())
	}
	return t
}

// Given is an input with the given value.
func (c *Case) Given(t tensor.Tensor) *graph.Node {
	c.inputs = append(c.inputs, t.Data)
	return c.Input(graph.Field{Name: fmt.Sprint("x", len(c.inputs)), Type: t.Type})
}

// Floats is an input of normally distributed numbers.
func (c *Case) Floats(shape ...int) *graph.Node {
	return c.Given(filled(tensor.F32, shape, c.Rand.NormFloat64))
}

// Ints is an input of numbers below limit, of any element type.
func (c *Case) Ints(d tensor.DType, limit int, shape ...int) *graph.Node {
	return c.Given(filled(d, shape, func() float64 { return float64(c.Rand.IntN(limit)) }))
}

// Var is a variable that starts as normally distributed numbers. Its last value is compared too.
func (c *Case) Var(shape ...int) *graph.Var { return c.Stored(tensor.F32, shape...) }

// Stored is a Var in any format.
func (c *Case) Stored(format tensor.DType, shape ...int) *graph.Var {
	t := filled(tensor.F32, shape, c.Rand.NormFloat64).To(format)
	v := &graph.Var{Name: fmt.Sprint("w", len(c.vars)), Type: t.Type, Use: graph.Trained}
	c.vars, c.initial = append(c.vars, v), append(c.initial, t.Data)
	return v
}

// Output adds values to compare.
func (c *Case) Output(nodes ...*graph.Node) {
	for _, n := range nodes {
		if n != nil {
			c.results = append(c.results, graph.Result{Kind: graph.Output, Name: n.String(), Node: n})
		}
	}
}

// Probe is a scalar that weighs each element of y by a random number.
func (c *Case) Probe(y *graph.Node) *graph.Node {
	weighted := c.Apply(graph.Mul, y, c.Floats(y.Shape...))
	return c.Reshape(c.Reduce(graph.Add, weighted, 1<<y.Rank()-1), nil)
}

// OutputWithGradients compares y, and the gradients of its probe by xs.
func (c *Case) OutputWithGradients(y *graph.Node, xs ...*graph.Node) {
	c.Output(y)
	c.Output(c.Gradients(c.Probe(y), xs)...)
}

// Program is the case as a train block, which is its only routine.
func (c *Case) Program() *program.Program {
	variants := []*program.Variant{{Graph: c.Finish(c.results)}}
	return &program.Program{Vars: c.vars, Train: &program.Block{Name: "case", Accumulate: 1, Variants: variants}}
}

// Run runs a case's program for two steps, and returns all results and then the variables.
func (c *Case) Run(t testing.TB, p *program.Program, d device.Device) (values []tensor.Tensor, names []string) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	for i, initial := range c.initial {
		must(d.Write(i, 0, initial))
	}
	for step := range int32(2) {
		must(d.Submit(0, graph.Count{Seed: 0x1234567890, Step: step, Batch: 3}, c.inputs))
		results, err := d.Collect()
		must(err)
		for i, r := range p.Train.Main().Results {
			value := tensor.New(r.Node.Type)
			copy(value.Data, results[i])
			values = append(values, value)
			names = append(names, fmt.Sprintf("step %d, result %d (%s)", step, i, r.Name))
		}
	}
	for i, v := range c.vars {
		value := tensor.New(v.Type)
		must(d.Read(i, 0, value.Data))
		values, names = append(values, value), append(names, "variable "+v.Name)
	}
	must(d.Close())
	return values, names
}

// Compare fails the test unless the back end agrees with the interpreter. It returns the plan.
func (c *Case) Compare(t testing.TB, backend Backend) *build.Plan {
	t.Helper()
	p := c.Program()
	plan, err := build.New(p, backend.Options)
	if err != nil {
		t.Fatal(err)
	}
	d, err := backend.Open(plan.Launch)
	if err != nil {
		t.Fatal(err)
	}
	got, names := c.Run(t, p, d)
	want, _ := c.Run(t, p, interp.OpenGraphs(p, compiler.Reference(p, backend.Precision), nil))
	if backend.Tolerance == 0 {
		backend.Tolerance = 1e-4
	}
	for i := range want {
		if at := firstDifference(got[i], want[i], backend.Tolerance); at >= 0 {
			t.Errorf("%s: element %d is %v, want %v", names[i], at, got[i].At(at), want[i].At(at))
			break
		}
	}
	return plan
}

// firstDifference returns the position of the first element that differs by more than the tolerance, or -1.
func firstDifference(got, want tensor.Tensor, tolerance float64) int {
	allowed := 0.0
	if want.DType.Computed() == tensor.F32 {
		for i := range want.Shape.Elements() {
			if size := math.Abs(want.At(i)); size < math.MaxFloat32 {
				allowed = max(allowed, tolerance*(1+size))
			}
		}
	}
	for i := range want.Shape.Elements() {
		x, y := got.At(i), want.At(i)
		if x != y && (!math.IsNaN(x) || !math.IsNaN(y)) && !(math.Abs(x-y) <= allowed) {
			return i
		}
	}
	return -1
}
