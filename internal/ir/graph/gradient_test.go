package graph_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/runtime/interp"
)

// Short names, so that the table reads as formulas.
type (
	Builder = graph.Builder
	Node    = graph.Node
	shapes  = []tensor.Shape
)

// A formula is a function of f32 operands, whose elements are distinct and away from 0.
type formula struct {
	shapes shapes
	build  func(b *Builder, x []*Node) *Node
}

func formulas() map[string]formula {
	window := graph.Window{Stride: [2]int{2, 1}, Padding: [2]int{1, 0}, Dilation: [2]int{1, 2}, Groups: 2}
	one := [2]int{1, 1}
	matrix := func(build func(b *Builder, x *Node) *Node) formula {
		return formula{shapes{{3, 4}}, func(b *Builder, x []*Node) *Node { return build(b, x[0]) }}
	}
	gather := func(shape tensor.Shape, modulus float64, axis int) formula {
		return matrix(func(b *Builder, x *Node) *Node {
			index := b.Reshape(b.Apply(graph.Mod, b.Iota(shape.Elements()), b.Scalar(tensor.I32, modulus)), shape)
			return b.Gather(x, index, axis)
		})
	}
	product := func(x, y tensor.Shape) formula {
		return formula{shapes{x, y}, func(b *Builder, x []*Node) *Node { return b.MatMul(x[0], x[1]) }}
	}
	standardize := func(centered bool) formula {
		return matrix(func(b *Builder, x *Node) *Node {
			y, _, _ := b.Standardize(x, graph.AxesOf(1), 1e-2, centered)
			return y
		})
	}
	all := map[string]formula{
		"pow": {shapes{{2, 3}, {3}}, func(b *Builder, x []*Node) *Node {
			return b.Apply(graph.Pow, b.Apply(graph.Abs, x[0]), x[1])
		}},
		"where": {shapes{{2, 3}, {3}}, func(b *Builder, x []*Node) *Node {
			return b.Apply(graph.Where, b.Apply(graph.Less, x[0], x[1]), x[0], x[1])
		}},
		"views": matrix(func(b *Builder, x *Node) *Node {
			permuted := b.Permute(b.Reshape(x, tensor.Shape{2, 1, 2, 3}), 3, 1, 0, 2)
			return b.Expand(b.Slice(permuted, 0, 2, 2, -2), tensor.Shape{2, 5, 2, 2})
		}),
		"split": matrix(func(b *Builder, x *Node) *Node {
			return b.Apply(graph.Mul, b.Slice(x, 1, 0, 2, 1), b.Slice(x, 1, 2, 2, 1))
		}),
		"cat":    {shapes{{2, 3}, {2, 1}}, func(b *Builder, x []*Node) *Node { return b.Concat(1, x[0], x[1], x[0]) }},
		"add_at": {shapes{{2, 5}, {2, 2}}, func(b *Builder, x []*Node) *Node { return b.AddAt(x[0], x[1], 1, 1, 2) }},
		"scan":   {shapes{{2, 5}, {2, 5}}, func(b *Builder, x []*Node) *Node { return b.Scan(x[0], x[1]) }},
		"cumsum": matrix(func(b *Builder, x *Node) *Node { return b.Scan(b.Scalar(tensor.F32, 1), x) }),
		"gather": gather(tensor.Shape{3, 5}, 3, 1),
		"lookup": gather(tensor.Shape{5, 1}, 2, 0),

		"matmul":           product(tensor.Shape{2, 3, 4}, tensor.Shape{4, 2}),
		"batched matmul":   product(tensor.Shape{2, 1, 3, 2}, tensor.Shape{2, 2, 4}),
		"vector by matrix": product(tensor.Shape{2, 1, 3}, tensor.Shape{2, 3, 4}),
		"matrix by vector": product(tensor.Shape{4, 3}, tensor.Shape{3, 1}),
		"linear": {shapes{{3, 4}, {2, 4}}, func(b *Builder, x []*Node) *Node {
			return b.MatMul(x[0], b.Transpose(x[1], 0, 1))
		}},
		"conv": {shapes{{1, 4, 4, 2}, {4, 1, 3, 2}}, func(b *Builder, x []*Node) *Node {
			return b.Conv(window, x[0], x[1])
		}},
		"conv of whole rows": {shapes{{1, 4, 3, 2}, {2, 2, 3, 3}}, func(b *Builder, x []*Node) *Node {
			w := graph.Window{Stride: [2]int{2, 2}, Padding: [2]int{1, 0}, Dilation: one, Groups: 1}
			return b.Conv(w, x[0], x[1])
		}},
		"conv of whole images": {shapes{{2, 2, 3, 2}, {2, 2, 2, 3}}, func(b *Builder, x []*Node) *Node {
			return b.Conv(graph.Window{Stride: one, Dilation: one, Groups: 1}, x[0], x[1])
		}},
		"conv_transpose": {shapes{{1, 2, 2, 4}, {4, 1, 3, 2}}, func(b *Builder, x []*Node) *Node {
			return b.ConvTranspose(window, x[0], x[1], 4, 4)
		}},
		"attention": {shapes{{1, 4, 3, 2}, {1, 2, 3, 2}, {1, 2, 3, 3}, {3, 3}}, func(b *Builder, x []*Node) *Node {
			op := graph.Attention{Scale: 0.7, Causal: true, Dropout: 0.25, Call: 1}
			return b.Attention(op, x[0], x[1], x[2], x[3])
		}},

		"attention with a bool mask": {shapes{{1, 2, 3, 2}, {1, 2, 4, 2}}, func(b *Builder, x []*Node) *Node {
			scores := tensor.Shape{3, 4} // the first row has nothing to attend to
			return b.Attention(graph.Attention{Scale: 0.7}, x[0], x[1], x[1],
				b.Apply(graph.Less, b.Positions(scores, 1), b.Positions(scores, 0)))
		}},
		"loop": {shapes{{2, 2}, {3, 2, 2}, {2, 2}}, func(b *Builder, x []*Node) *Node {
			return loop(b, x[0], x[1], x[2], false, func(h *Node) *Node { return h })
		}},
		"loop in a reversed loop": {shapes{{2, 2}, {3, 2, 2}, {2, 2}}, func(b *Builder, x []*Node) *Node {
			return loop(b, x[0], x[1], x[2], true, func(h *Node) *Node {
				return b.Reshape(b.Mean(loop(b, h, x[1], x[2], false, func(h *Node) *Node { return h }), 1), h.Shape)
			})
		}},

		"softmax":       matrix(func(b *Builder, x *Node) *Node { return b.Softmax(x, 0) }),
		"log_softmax":   matrix(func(b *Builder, x *Node) *Node { return b.LogSoftmax(x, 1) }),
		"logsumexp":     matrix(func(b *Builder, x *Node) *Node { return b.LogSumExp(x, graph.AxesOf(0, 1)) }),
		"cross_entropy": matrix(func(b *Builder, x *Node) *Node { return b.CrossEntropy(x, b.Iota(3), 0.1) }),
		"root":          matrix(func(b *Builder, x *Node) *Node { return b.Root(b.Apply(graph.Abs, x)) }),
		"layer norm":    standardize(true),
		"rms norm":      standardize(false),
	}
	for _, f := range []graph.Fn{
		graph.Neg, graph.Abs, graph.Exp, graph.Expm1, graph.Sin, graph.Cos, graph.Atan,
		graph.Tanh, graph.Sigmoid, graph.Erf, graph.Floor, graph.Relu,
	} {
		all[f.Name()] = matrix(func(b *Builder, x *Node) *Node { return b.Apply(f, x) })
	}
	for _, f := range []graph.Fn{graph.Log, graph.Log1p, graph.Sqrt} {
		all[f.Name()] = matrix(func(b *Builder, x *Node) *Node { return b.Apply(f, b.Apply(graph.Abs, x)) })
	}
	for _, f := range []graph.Fn{graph.Add, graph.Sub, graph.Mul, graph.Div, graph.Mod, graph.Max, graph.Min} {
		apply := func(b *Builder, x []*Node) *Node { return b.Apply(f, x[0], x[1]) }
		all[f.Name()] = formula{shapes{{2, 3}, {2, 1}}, apply}
	}
	for _, f := range []graph.Fn{graph.Add, graph.Mul, graph.Max, graph.Min} {
		all["scatter "+f.Name()] = formula{shapes{{2, 3}, {4, 3}}, func(b *Builder, x []*Node) *Node {
			return b.Scatter(f, x[0], b.Apply(graph.Mod, b.Positions(x[1].Shape, 0), b.Scalar(tensor.I32, 2)), x[1], 0)
		}}
	}
	for _, f := range []graph.Fn{graph.Add, graph.Max, graph.Min} {
		reduce := func(b *Builder, x *Node) *Node { return b.Reduce(f, x, graph.AxesOf(0)) }
		all["reduce "+f.Name()] = matrix(reduce)
	}
	return all
}

// loop runs three iterations, with two carries, a slice of xs, an invariant and random draws.
func loop(b *Builder, first, xs, weight *Node, reverse bool, inner func(h *Node) *Node) *Node {
	l := b.OpenLoop(3, reverse)
	h, older := l.Carry(first), l.Carry(b.Full(first.Type, 0.5))
	l.DrawAnew(7)
	next := b.Apply(graph.Add, b.MatMul(h, weight), b.Apply(graph.Mul, older, l.Slice(xs)))
	next = inner(b.Apply(graph.Tanh, b.Apply(graph.Mul, next, b.Random(1, h.Shape))))
	out := l.Close([]*Node{next, h, b.Apply(graph.Sin, next)}, 0)
	return b.Apply(graph.Add, out[1], out[2])
}

// weighted is a scalar that depends on each element of y, and not linearly, so that it has gradients of any order.
func weighted(b *Builder, y *Node) *Node {
	flat := b.Reshape(y, tensor.Shape{y.Shape.Elements()})
	phases := b.Cast(b.Iota(flat.Shape[0]), tensor.F32)
	terms := b.Apply(graph.Sin, b.Apply(graph.Add, b.Apply(graph.Mul, flat, b.Scalar(tensor.F32, 0.5)), phases))
	return b.Reshape(b.Reduce(graph.Add, terms, graph.AxesOf(0)), nil)
}

// probe returns a scalar with its gradients. It follows from the formula at order 1, and at each higher order from the
// gradients of the one before.
func (f formula) probe(operands []tensor.Tensor, order int, differentiate bool) (float64, []tensor.Tensor) {
	b := graph.NewBuilder()
	var x []*Node
	for _, operand := range operands {
		x = append(x, b.Literal(operand))
	}
	gradients := func(sum *Node) []*Node {
		all := b.Gradients(sum, x)
		for i, g := range all {
			all[i] = cmp.Or(g, b.Full(x[i].Type, 0))
		}
		return all
	}
	sum := weighted(b, f.build(b, x))
	for range order - 1 {
		next := b.Scalar(tensor.F32, 0)
		for _, g := range gradients(sum) {
			next = b.Apply(graph.Add, next, weighted(b, g))
		}
		sum = next
	}
	if !differentiate {
		return interp.Values(sum)[0].At(0), nil
	}
	return 0, interp.Values(gradients(sum)...)
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	for order := 1; order <= 3; order++ {
		checkGradients(t, order)
	}
}

func checkGradients(t *testing.T, order int) {
	const step = 1.0 / 256
	tolerance := 1e-3 * float64(order*order) // each order rounds more, and bends more within a step
	for name, f := range formulas() {
		t.Run(fmt.Sprint(name, " ", order), func(t *testing.T) {
			grid := rand.New(rand.NewPCG(1, 2)).Perm(128)
			var operands []tensor.Tensor
			for _, shape := range f.shapes {
				operand := tensor.New(tensor.Type{DType: tensor.F32, Shape: shape})
				for i := range shape.Elements() {
					// Each draw gives a different value: one of 64 sizes from 0.4 up, with either sign.
					operand.Set(i, (0.4+float64(grid[0]/2)/64)*float64(grid[0]%2*2-1))
					grid = grid[1:]
				}
				operands = append(operands, operand)
			}
			_, gradients := f.probe(operands, order, true)
			for k, operand := range operands {
				for i := range operand.Shape.Elements() {
					x := operand.At(i)
					operand.Set(i, x+step)
					above, _ := f.probe(operands, order, false)
					operand.Set(i, x-step)
					below, _ := f.probe(operands, order, false)
					operand.Set(i, x)
					got, want := gradients[k].At(i), (above-below)/(2*step)
					if !(math.Abs(got-want) <= tolerance*(1+math.Abs(want))) {
						t.Fatalf("by element %d of operand %d: %v, want %v", i, k, got, want)
					}
				}
			}
		})
	}
}

func TestAMissingRuleIsAnError(t *testing.T) {
	defer func() {
		if misuse, _ := recover().(graph.Misuse); !strings.Contains(string(misuse), "all_reduce, which has no rule") {
			t.Errorf("got %q", misuse)
		}
	}()
	b := graph.NewBuilder()
	x := b.Input(graph.Field{Type: tensor.Type{DType: tensor.F32}})
	b.Gradients(b.Collective(graph.AllReduce, x, 2), []*Node{x})
}
