package graph_test

import (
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
		"conv_transpose": {shapes{{1, 2, 2, 4}, {4, 1, 3, 2}}, func(b *Builder, x []*Node) *Node {
			return b.ConvTranspose(window, x[0], x[1], 4, 4)
		}},
		"attention": {shapes{{1, 4, 3, 2}, {1, 2, 3, 2}, {1, 2, 3, 3}, {3, 3}}, func(b *Builder, x []*Node) *Node {
			op := graph.Attention{Scale: 0.7, Causal: true, Dropout: 0.25, Call: 1}
			return b.Attention(op, x[0], x[1], x[2], x[3])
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
		graph.Neg, graph.Abs, graph.Exp, graph.Sin, graph.Cos,
		graph.Tanh, graph.Sigmoid, graph.Erf, graph.Floor, graph.Relu,
	} {
		all[f.Name()] = matrix(func(b *Builder, x *Node) *Node { return b.Apply(f, x) })
	}
	for _, f := range []graph.Fn{graph.Log, graph.Log1p, graph.Sqrt} {
		all[f.Name()] = matrix(func(b *Builder, x *Node) *Node { return b.Apply(f, b.Apply(graph.Abs, x)) })
	}
	for _, f := range []graph.Fn{graph.Add, graph.Sub, graph.Mul, graph.Div, graph.Max, graph.Min} {
		apply := func(b *Builder, x []*Node) *Node { return b.Apply(f, x[0], x[1]) }
		all[f.Name()] = formula{shapes{{2, 3}, {2, 1}}, apply}
	}
	for _, f := range []graph.Fn{graph.Add, graph.Max, graph.Min} {
		reduce := func(b *Builder, x *Node) *Node { return b.Reduce(f, x, graph.AxesOf(0)) }
		all["reduce "+f.Name()] = matrix(reduce)
	}
	return all
}

// probe is a weighted sum of the formula, with its gradients.
func (f formula) probe(operands []tensor.Tensor) (float64, []tensor.Tensor) {
	b := graph.NewBuilder()
	var x []*Node
	for _, operand := range operands {
		x = append(x, b.Literal(operand))
	}
	y := f.build(b, x)
	flat := b.Reshape(y, tensor.Shape{y.Shape.Elements()})
	weights := b.Apply(graph.Cos, b.Cast(b.Iota(flat.Shape[0]), tensor.F32))
	sum := b.Reshape(b.Reduce(graph.Add, b.Apply(graph.Mul, flat, weights), graph.AxesOf(0)), nil)
	values := interp.Values(append(b.Gradients(sum, x), sum)...)
	return values[len(x)].At(0), values[:len(x)]
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	const step = 1.0 / 512
	for name, f := range formulas() {
		t.Run(name, func(t *testing.T) {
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
			_, gradients := f.probe(operands)
			for k, operand := range operands {
				for i := range operand.Shape.Elements() {
					x := operand.At(i)
					operand.Set(i, x+step)
					above, _ := f.probe(operands)
					operand.Set(i, x-step)
					below, _ := f.probe(operands)
					operand.Set(i, x)
					got, want := gradients[k].At(i), (above-below)/(2*step)
					if !(math.Abs(got-want) <= 1e-3*(1+math.Abs(want))) {
						t.Fatalf("by element %d of operand %d: %v, want %v", i, k, got, want)
					}
				}
			}
		})
	}
}

func TestAMissingRuleIsAnError(t *testing.T) {
	sum := func(b *Builder, x *Node) *Node { return b.Reshape(b.Reduce(graph.Add, x, 1<<x.Rank()-1), nil) }
	for name, through := range map[string]func(b *Builder, x *Node) *Node{
		"all_reduce": func(b *Builder, x *Node) *Node { return b.Collective(graph.AllReduce, x, 2) },
		"attention_grad": func(b *Builder, x *Node) *Node {
			return b.Gradients(sum(b, b.Attention(graph.Attention{Scale: 1}, x, x, x, nil)), []*Node{x})[0]
		},
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				misuse, _ := recover().(graph.Misuse)
				if !strings.Contains(string(misuse), name+", which has no rule") {
					t.Errorf("got %q", misuse)
				}
			}()
			b := graph.NewBuilder()
			x := b.Input(graph.Field{Type: tensor.Type{DType: tensor.F32, Shape: tensor.Shape{1, 1, 2, 2}}})
			b.Gradients(sum(b, through(b, x)), []*Node{x})
		})
	}
}
