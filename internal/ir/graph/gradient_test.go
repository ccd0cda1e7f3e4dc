package graph_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	. "tc/internal/ir/graph" //nolint:staticcheck // the table reads as formulas
	"tc/internal/ir/tensor"
	"tc/internal/runtime/interp"
)

type shapes = []tensor.Shape

// A formula is a function of f32 operands, whose elements are distinct and away from 0.
type formula struct {
	shapes shapes
	build  func(b *Builder, x []*Node) *Node
}

func formulas() map[string]formula {
	window := Window{Stride: [2]int{2, 1}, Padding: [2]int{1, 0}, Dilation: [2]int{1, 2}, Groups: 2}
	positions := func(b *Builder, shape tensor.Shape, modulus float64) *Node {
		return b.Reshape(b.Apply(Mod, b.Iota(shape.Elements()), b.Scalar(tensor.I32, modulus)), shape)
	}
	matrix := func(build func(b *Builder, x *Node) *Node) formula {
		return formula{shapes{{3, 4}}, func(b *Builder, x []*Node) *Node { return build(b, x[0]) }}
	}
	product := func(x, y tensor.Shape) formula {
		return formula{shapes{x, y}, func(b *Builder, x []*Node) *Node { return b.MatMul(x[0], x[1]) }}
	}
	standardize := func(centered bool) formula {
		return matrix(func(b *Builder, x *Node) *Node {
			y, _, _ := b.Standardize(x, AxesOf(1), 1e-2, centered)
			return y
		})
	}
	all := map[string]formula{
		"pow": {shapes{{2, 3}, {3}}, func(b *Builder, x []*Node) *Node { return b.Apply(Pow, b.Apply(Abs, x[0]), x[1]) }},
		"where": {shapes{{2, 3}, {3}}, func(b *Builder, x []*Node) *Node {
			return b.Apply(Where, b.Apply(Less, x[0], x[1]), x[0], x[1])
		}},
		"views": matrix(func(b *Builder, x *Node) *Node {
			return b.Expand(b.Slice(b.Permute(b.Reshape(x, tensor.Shape{2, 1, 2, 3}), 3, 1, 0, 2), 0, 2, 2, -2), tensor.Shape{2, 5, 2, 2})
		}),
		"split":  matrix(func(b *Builder, x *Node) *Node { return b.Apply(Mul, b.Slice(x, 1, 0, 2, 1), b.Slice(x, 1, 2, 2, 1)) }),
		"cat":    {shapes{{2, 3}, {2, 1}}, func(b *Builder, x []*Node) *Node { return b.Concat(1, x[0], x[1], x[0]) }},
		"add_at": {shapes{{2, 5}, {2, 2}}, func(b *Builder, x []*Node) *Node { return b.AddAt(x[0], x[1], 1, 1, 2) }},
		"scan":   {shapes{{2, 5}, {2, 5}}, func(b *Builder, x []*Node) *Node { return b.Scan(x[0], x[1]) }},
		"cumsum": matrix(func(b *Builder, x *Node) *Node { return b.Scan(b.Scalar(tensor.F32, 1), x) }),
		"gather": matrix(func(b *Builder, x *Node) *Node { return b.Gather(x, positions(b, tensor.Shape{3, 5}, 3), 1) }),
		"lookup": matrix(func(b *Builder, x *Node) *Node { return b.Gather(x, positions(b, tensor.Shape{5, 1}, 2), 0) }),

		"matmul":           product(tensor.Shape{2, 3, 4}, tensor.Shape{4, 2}),
		"batched matmul":   product(tensor.Shape{2, 1, 3, 2}, tensor.Shape{2, 2, 4}),
		"vector by matrix": product(tensor.Shape{2, 1, 3}, tensor.Shape{2, 3, 4}),
		"matrix by vector": product(tensor.Shape{4, 3}, tensor.Shape{3, 1}),
		"linear":           {shapes{{3, 4}, {2, 4}}, func(b *Builder, x []*Node) *Node { return b.MatMul(x[0], b.Transpose(x[1], 0, 1)) }},
		"conv":             {shapes{{1, 4, 4, 2}, {4, 1, 3, 2}}, func(b *Builder, x []*Node) *Node { return b.Conv(window, x[0], x[1]) }},
		"conv_transpose": {shapes{{1, 2, 2, 4}, {4, 1, 3, 2}}, func(b *Builder, x []*Node) *Node {
			return b.ConvTranspose(window, x[0], x[1], 4, 4)
		}},
		"attention": {shapes{{1, 4, 3, 2}, {1, 2, 3, 2}, {1, 2, 3, 3}, {3, 3}}, func(b *Builder, x []*Node) *Node {
			return b.Attention(Attention{Scale: 0.7, Causal: true, Dropout: 0.25, Call: 1}, x[0], x[1], x[2], x[3])
		}},

		"softmax":       matrix(func(b *Builder, x *Node) *Node { return b.Softmax(x, 0) }),
		"log_softmax":   matrix(func(b *Builder, x *Node) *Node { return b.LogSoftmax(x, 1) }),
		"logsumexp":     matrix(func(b *Builder, x *Node) *Node { return b.LogSumExp(x, AxesOf(0, 1)) }),
		"cross_entropy": matrix(func(b *Builder, x *Node) *Node { return b.CrossEntropy(x, b.Iota(3), 0.1) }),
		"root":          matrix(func(b *Builder, x *Node) *Node { return b.Root(b.Apply(Abs, x)) }),
		"layer norm":    standardize(true),
		"rms norm":      standardize(false),
	}
	for _, f := range []Fn{Neg, Abs, Exp, Sin, Cos, Tanh, Sigmoid, Erf, Floor, Relu} {
		all[f.Name()] = matrix(func(b *Builder, x *Node) *Node { return b.Apply(f, x) })
	}
	for _, f := range []Fn{Log, Log1p, Sqrt} {
		all[f.Name()] = matrix(func(b *Builder, x *Node) *Node { return b.Apply(f, b.Apply(Abs, x)) })
	}
	for _, f := range []Fn{Add, Sub, Mul, Div, Max, Min} {
		all[f.Name()] = formula{shapes{{2, 3}, {2, 1}}, func(b *Builder, x []*Node) *Node { return b.Apply(f, x[0], x[1]) }}
	}
	for _, f := range []Fn{Add, Max, Min} {
		all["reduce "+f.Name()] = matrix(func(b *Builder, x *Node) *Node { return b.Reduce(f, x, AxesOf(0)) })
	}
	return all
}

// probe is a weighted sum of the formula, with its gradients.
func (f formula) probe(operands []tensor.Tensor) (float64, []tensor.Tensor) {
	b := NewBuilder()
	var x []*Node
	for _, operand := range operands {
		x = append(x, b.Literal(operand))
	}
	y := f.build(b, x)
	flat := b.Reshape(y, tensor.Shape{y.Shape.Elements()})
	weights := b.Apply(Cos, b.Cast(b.Iota(flat.Shape[0]), tensor.F32))
	sum := b.Reshape(b.Reduce(Add, b.Apply(Mul, flat, weights), AxesOf(0)), nil)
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
					if got, want := gradients[k].At(i), (above-below)/(2*step); !(math.Abs(got-want) <= 1e-3*(1+math.Abs(want))) {
						t.Fatalf("by element %d of operand %d: %v, want %v", i, k, got, want)
					}
				}
			}
		})
	}
}

func TestAMissingRuleIsAnError(t *testing.T) {
	sum := func(b *Builder, x *Node) *Node { return b.Reshape(b.Reduce(Add, x, 1<<x.Rank()-1), nil) }
	for name, through := range map[string]func(b *Builder, x *Node) *Node{
		"all_reduce": func(b *Builder, x *Node) *Node { return b.Collective(AllReduce, x, 2) },
		"attention_grad": func(b *Builder, x *Node) *Node {
			return b.Gradients(sum(b, b.Attention(Attention{Scale: 1}, x, x, x, nil)), []*Node{x})[0]
		},
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if misuse, _ := recover().(Misuse); !strings.Contains(string(misuse), name+", which has no rule") {
					t.Errorf("got %q", misuse)
				}
			}()
			b := NewBuilder()
			x := b.Input(Field{Type: tensor.Type{DType: tensor.F32, Shape: tensor.Shape{1, 1, 2, 2}}})
			b.Gradients(sum(b, through(b, x)), []*Node{x})
		})
	}
}
