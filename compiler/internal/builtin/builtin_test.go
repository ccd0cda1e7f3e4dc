package builtin

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/runtime/interp"
)

// The tests of package stdlib compare the built-ins' values and gradients with PyTorch's.

// A fuzzer makes random arguments, biased towards valid ones so that calls get past their first checks.
type fuzzer struct {
	*rand.Rand
	*Context
}

func pick[T any](f fuzzer, choices ...T) T { return choices[f.IntN(len(choices))] }

func (f fuzzer) int() Value {
	if f.IntN(12) == 0 {
		return pick[int64](f, math.MaxInt32, 1<<31, 1<<40, -1<<40, 1e9, math.MaxInt64, math.MinInt64)
	}
	return pick[int64](f, -2, -1, 0, 0, 1, 1, 1, 2, 2, 3, 4, 9)
}

func (f fuzzer) tensor() node {
	shape := make(tensor.Shape, pick(f, 0, 1, 1, 2, 2, 3, 4, 4, 4, 5))
	for i := range shape {
		shape[i] = pick(f, 0, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 3, 4)
	}
	if len(shape) > 0 && f.IntN(30) == 0 {
		shape[f.IntN(len(shape))] = 1 << 31
	}
	dtype := pick(f, tensor.F32, tensor.F32, tensor.I32, tensor.U8, tensor.Bool)
	return f.Input(graph.Field{Type: tensor.Type{DType: dtype, Shape: shape}})
}

func (f fuzzer) list(item func() Value) Value {
	list := make([]Value, f.IntN(5))
	for i := range list {
		list[i] = item()
	}
	return list
}

func (f fuzzer) string() Value {
	return pick(f, "same", "reflect", "circular", "replicate", "area", "bicubic", "linear", "none", "", "amax", "prod",
		"mean", "bilinear", "reflection",
		"ij,jk", "...i,...i->...", "ii", "aab,b->a",
		"a b -> b a", "... (a 1) -> a (...)", "(...) -> ...", "a ... -> (a ...)", "->", "é -> é")
}

func (f fuzzer) any() Value {
	return pick(f, f.int, f.string, func() Value { return f.tensor() }, func() Value { return f.list(f.int) },
		func() Value {
			return f.list(func() Value { return pick(f, f.int(), f.list(f.int), Value(f.tensor()), nil) })
		},
		func() Value { return pick[Value](f, nil, true, false, tensor.U8, tensor.I32, tensor.Bool, struct{}{}) },
		func() Value { return pick(f, 0, 0.5, 1, -1, 2.5, 1e30, 1e-30, math.NaN(), math.Inf(1), math.Inf(-1)) })()
}

const tensorParams = "x other weight bias logits target q v index ids mask condition src source grid"

func (f fuzzer) argument(name string, fallback Value) Value {
	_, needed := fallback.(required)
	switch {
	case f.IntN(8) == 0:
		return f.any()
	case !needed && f.IntN(2) == 0:
		return fallback
	case slices.Contains(strings.Fields(tensorParams), name):
		return f.tensor()
	case name == "tensors" || name == "operands":
		return f.list(func() Value { return f.tensor() })
	case slices.Contains(strings.Fields("pattern equation mode reduction reduce padding_mode"), name):
		return f.string()
	case fallback == true || fallback == false:
		return f.IntN(2) == 0
	}
	return pick(f, f.int(), f.int(), f.list(f.int), f.any())
}

// attempt picks an operator, an indexing or a function. It returns a description, and a func that makes the call.
func (f fuzzer) attempt() (string, func() (Value, error)) {
	switch f.IntN(10) {
	case 0:
		op := pick(f, append(slices.Sorted(maps.Keys(operators)), "@")...)
		x, y := f.tensor(), pick(f, Value(f.tensor()), f.any())
		return fmt.Sprint(x, op, y), func() (Value, error) { return Binary(f.Context, op, x, y) }
	case 1:
		x, subscripts := f.tensor(), make([]Subscript, f.IntN(4))
		bound := func() Value { return pick(f, nil, nil, f.int(), f.int(), f.any()) }
		for i := range subscripts {
			subscripts[i] = pick(f, Subscript{Ellipsis: true}, Subscript{Value: bound()}, Subscript{Value: f.tensor()},
				Subscript{IsSlice: true, Start: bound(), Stop: bound(), Step: bound()})
		}
		return fmt.Sprint(x, subscripts), func() (Value, error) { return Index(f.Context, x, subscripts) }
	}
	function := functions[pick(f, names...)]
	args := make([]Value, len(function.params))
	for i, name := range function.params {
		args[i] = f.argument(name, function.defaults[i])
	}
	return fmt.Sprint(function.name, args), func() (Value, error) { return function.call(f.Context, args, nil) }
}

var names = Names()

// isOverLimit reports whether a recovered panic says that a tensor exceeds one of the graph's limits.
func isOverLimit(recovered any) bool {
	misuse, ok := recovered.(graph.Misuse)
	return ok && (strings.Contains(string(misuse), "at most") || strings.Contains(string(misuse), "2^31"))
}

// isTooLargeToRun keeps the test fast.
func isTooLargeToRun(n node) bool { return n.Shape.Elements() > 1000 }

// Whatever the arguments, a call gives an Error or a graph that can run, unless a tensor is over the limits.
func TestNoArgumentsBreakABuiltIn(t *testing.T) {
	attempts := uint64(20_000)
	if os.Getenv("TC_LONG_TESTS") != "" {
		attempts *= 25
	}
	for seed := uint64(0); seed < attempts && !t.Failed(); seed++ {
		context := &Context{
			Builder:  graph.NewBuilder(),
			Training: true,
			Draw:     func() uint64 { return 1 },
			Warn:     func(_, _ string) {},
		}
		text, attempt := fuzzer{rand.New(rand.NewPCG(seed, 0)), context}.attempt()
		func() {
			defer func() {
				if r := recover(); r != nil && !isOverLimit(r) {
					t.Errorf("%s: %v\n%s", text, r, debug.Stack())
				}
			}()
			v, err := attempt()
			if e := (*Error)(nil); err != nil && (!errors.As(err, &e) || strings.Contains(e.Message+e.Help, "%!")) {
				t.Errorf("%s: %v", text, err)
			}
			if y, ok := v.(node); ok && err == nil && !slices.ContainsFunc(graph.Ancestors(y), isTooLargeToRun) {
				interp.Values(y)
			}
		}()
	}
}

func TestTheManualHasEverySignature(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/stdlib.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range names {
		if !strings.Contains(string(manual), "`"+Signature(name)+"`") {
			t.Errorf("docs/stdlib.md lacks `%s`", Signature(name))
		}
	}
}
