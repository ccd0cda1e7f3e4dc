package graph

import (
	"math"
	"slices"

	"tc/internal/ir/tensor"
)

// A Fn is an elementwise primitive. Its operands all have the result's shape, and share one element type,
// except for Where's condition. Activation functions are compositions of these.
type Fn uint8

// The elementwise primitives.
const (
	Cast  Fn = iota // see tensor.DType.Round
	Round           // to the nearest bf16 number
	Neg
	Abs
	Exp
	Expm1
	Log
	Log1p
	Sqrt
	Sin
	Cos
	Atan
	Tanh
	Sigmoid
	Erf
	Floor
	Relu          // keeps a NaN
	Mix           // a hash of the 32 bits
	NF4Code       // see tensor.NF4Code
	RoundDithered // to a bf16 number, by a second operand that is a Dither
	Add
	Sub
	Mul
	Div
	FloorDiv // as in PyTorch, but 0 for an integer divisor of 0, which CheckDivisor reports
	Mod      // likewise
	Pow
	Max // NaN if either operand is
	Min // likewise
	Less
	LessEqual
	Equal
	NotEqual
	And
	Or
	Xor
	Where
)

// A set of element types.
type dtypes uint8

const (
	floats   dtypes = 1 << tensor.F32
	integers dtypes = 1 << tensor.I32
	numbers         = floats | integers
	bitwise         = integers | 1<<tensor.U8 | 1<<tensor.Bool
	anything        = numbers | bitwise
)

// A partial is the gradient by one operand, given the gradient g of the result n.
type partial func(b *Builder, n, g *Node) *Node

// A fnRule is one row of the table of elementwise primitives.
type fnRule struct {
	name     string
	arity    int
	takes    dtypes
	compares bool                          // the result is a bool
	cost     int                           // roughly, in additions
	value    func(x, y, z float64) float64 // the reference result
	partials []partial                     // by operand
}

var fns [Where + 1]fnRule

// The table is filled at start-up because gradients refer back to it.
func init() {
	same := func(_ *Builder, _, g *Node) *Node { return g }
	negated := func(b *Builder, _, g *Node) *Node { return b.Apply(Neg, g) }
	flat := func(b *Builder, n, _ *Node) *Node { return b.Full(n.Type, 0) }
	unary := func(name string, takes dtypes, cost int, f func(float64) float64, p partial) fnRule {
		return fnRule{name, 1, takes, false, cost, func(x, _, _ float64) float64 { return f(x) }, []partial{p}}
	}
	binary := func(name string, takes dtypes, cost int, f func(x, y float64) float64, p ...partial) fnRule {
		return fnRule{name, 2, takes, false, cost, func(x, y, _ float64) float64 { return f(x, y) }, p}
	}
	comparison := func(name string, f func(x, y float64) bool) fnRule {
		return fnRule{name, 2, anything, true, 1, func(x, y, _ float64) float64 { return choose(f(x, y), 1, 0) }, nil}
	}
	logic := func(name string, f func(x, y int64) int64) fnRule {
		return binary(name, bitwise, 1, func(x, y float64) float64 { return float64(f(int64(x), int64(y))) })
	}
	fns = [...]fnRule{
		Cast:  unary("cast", anything, 1, func(x float64) float64 { return x }, same),
		Round: unary("round_bf16", floats, 2, tensor.BF16.Round, same),
		Neg:   unary("neg", numbers, 1, func(x float64) float64 { return -x }, negated),
		Abs: unary("abs", numbers, 1, math.Abs, func(b *Builder, n, g *Node) *Node {
			x, zero := n.In[0], b.f32(0)
			return b.Apply(Where, b.Apply(Less, x, zero), b.Apply(Neg, g), b.zeroUnless(b.Apply(Less, zero, x), g))
		}),
		Exp: unary("exp", floats, 12, math.Exp, func(b *Builder, n, g *Node) *Node { return b.Apply(Mul, g, n) }),
		Expm1: unary("expm1", floats, 20, math.Expm1, func(b *Builder, n, g *Node) *Node {
			return b.Apply(Mul, g, b.Apply(Exp, n.In[0]))
		}),
		Log: unary("log", floats, 16, math.Log, func(b *Builder, n, g *Node) *Node { return b.Apply(Div, g, n.In[0]) }),
		Log1p: unary("log1p", floats, 20, math.Log1p, func(b *Builder, n, g *Node) *Node {
			return b.Apply(Div, g, b.Apply(Add, n.In[0], b.f32(1)))
		}),
		Sqrt: unary("sqrt", floats, 6, math.Sqrt, func(b *Builder, n, g *Node) *Node {
			return b.Apply(Div, g, b.times(n, 2))
		}),
		Sin: unary("sin", floats, 20, math.Sin, func(b *Builder, n, g *Node) *Node {
			return b.Apply(Mul, g, b.Apply(Cos, n.In[0]))
		}),
		Cos: unary("cos", floats, 20, math.Cos, func(b *Builder, n, g *Node) *Node {
			return b.Apply(Neg, b.Apply(Mul, g, b.Apply(Sin, n.In[0])))
		}),
		Atan: unary("atan", floats, 20, math.Atan, func(b *Builder, n, g *Node) *Node {
			return b.Apply(Div, g, b.Apply(Add, b.f32(1), b.Apply(Mul, n.In[0], n.In[0])))
		}),
		Tanh: unary("tanh", floats, 16, math.Tanh, func(b *Builder, n, g *Node) *Node {
			return b.Apply(Mul, g, b.Apply(Sub, b.f32(1), b.Apply(Mul, n, n)))
		}),
		Sigmoid: unary("sigmoid", floats, 16, sigmoid, func(b *Builder, n, g *Node) *Node {
			return b.Apply(Mul, g, b.Apply(Mul, n, b.Apply(Sub, b.f32(1), n)))
		}),
		Erf: unary("erf", floats, 20, math.Erf, func(b *Builder, n, g *Node) *Node {
			bell := b.Apply(Exp, b.Apply(Neg, b.Apply(Mul, n.In[0], n.In[0])))
			return b.Apply(Mul, g, b.times(bell, 2/math.SqrtPi))
		}),
		Floor: unary("floor", floats, 1, math.Floor, flat),
		// The gradient reads the result, which the next layer keeps anyway.
		Relu: unary("relu", floats, 1, func(x float64) float64 { return max(x, 0) },
			func(b *Builder, n, g *Node) *Node { return b.zeroUnless(b.Apply(Less, b.f32(0), n), g) }),
		Mix: unary("mix", integers, 8, func(x float64) float64 { return float64(mix32(uint32(int32(x)))) }, nil),
		NF4Code: unary("nf4_code", floats, 30,
			func(x float64) float64 { return float64(tensor.NF4Code(float32(x))) }, flat),
		RoundDithered: binary("round_dithered", floats, 4, roundDithered, same, flat),

		Add: binary("add", numbers, 1, func(x, y float64) float64 { return x + y }, same, same),
		Sub: binary("sub", numbers, 1, func(x, y float64) float64 { return x - y }, same, negated),
		Mul: binary("mul", numbers, 1, func(x, y float64) float64 { return x * y },
			func(b *Builder, n, g *Node) *Node { return b.Apply(Mul, g, n.In[1]) },
			func(b *Builder, n, g *Node) *Node { return b.Apply(Mul, g, n.In[0]) }),
		Div: binary("div", floats, 4, func(x, y float64) float64 { return x / y },
			func(b *Builder, n, g *Node) *Node { return b.Apply(Div, g, n.In[1]) },
			func(b *Builder, n, g *Node) *Node { return b.Apply(Neg, b.Apply(Mul, b.Apply(Div, g, n.In[1]), n)) }),
		FloorDiv: binary("floordiv", numbers, 30, floorDiv, flat, flat),
		Mod: binary("mod", numbers, 30, floorMod, same, func(b *Builder, n, g *Node) *Node {
			return b.Apply(Neg, b.Apply(Mul, g, b.Apply(FloorDiv, n.In...)))
		}),
		Pow: binary("pow", floats, 40, math.Pow,
			func(b *Builder, n, g *Node) *Node {
				x, y := n.In[0], n.In[1]
				slope := b.Apply(Mul, y, b.Apply(Pow, x, b.Apply(Sub, y, b.f32(1))))
				return b.zeroUnless(b.Apply(NotEqual, y, b.f32(0)), b.Apply(Mul, g, slope))
			},
			func(b *Builder, n, g *Node) *Node {
				x := n.In[0]
				return b.zeroUnless(b.Apply(NotEqual, x, b.f32(0)), b.Apply(Mul, g, b.Apply(Mul, n, b.Apply(Log, x))))
			}),
		Max: binary("maximum", numbers, 2, func(x, y float64) float64 { return max(x, y) },
			ifBelow(1, 0), ifBelow(0, 1)),
		Min: binary("minimum", numbers, 2, func(x, y float64) float64 { return min(x, y) },
			ifBelow(0, 1), ifBelow(1, 0)),

		Less:      comparison("less", func(x, y float64) bool { return x < y }),
		LessEqual: comparison("less_equal", func(x, y float64) bool { return x <= y }),
		Equal:     comparison("equal", func(x, y float64) bool { return x == y }),
		NotEqual:  comparison("not_equal", func(x, y float64) bool { return x != y }),
		And:       logic("and", func(x, y int64) int64 { return x & y }),
		Or:        logic("or", func(x, y int64) int64 { return x | y }),
		Xor:       logic("xor", func(x, y int64) int64 { return x ^ y }),

		Where: {"where", 3, anything, false, 1, where, []partial{
			nil,
			func(b *Builder, n, g *Node) *Node { return b.zeroUnless(n.In[0], g) },
			func(b *Builder, n, g *Node) *Node { return b.Apply(Where, n.In[0], b.f32(0), g) },
		}},
	}
}

func sigmoid(x float64) float64     { return 1 / (1 + math.Exp(-x)) }
func where(c, x, y float64) float64 { return choose(c != 0, x, y) }

// floorMod is the exact remainder, with the sign of y.
func floorMod(x, y float64) float64 {
	rest := math.Mod(x, y)
	return choose(rest != 0 && (rest < 0) != (y < 0), rest+y, rest)
}

// floorDiv is the quotient that goes with that remainder. So 1 // 0.1 is 9, though 1 / 0.1 rounds to 10.
func floorDiv(x, y float64) float64 {
	if y == 0 {
		return x / y
	}
	rest := math.Mod(x, y)
	return math.Round((x-rest)/y) - choose(rest != 0 && (rest < 0) != (y < 0), 1, 0)
}

// ifBelow passes the gradient where one operand is below another, and half of it at a tie.
func ifBelow(low, high int) partial {
	return func(b *Builder, n, g *Node) *Node {
		x, y := n.In[low], n.In[high]
		return b.Apply(Where, b.Apply(Equal, x, y), b.times(g, 0.5), b.zeroUnless(b.Apply(Less, x, y), g))
	}
}

func choose(c bool, x, y float64) float64 {
	if c {
		return x
	}
	return y
}

// Name implements Op.
func (f Fn) Name() string { return fns[f].name }

// Cost is the work for one element, roughly, in additions.
func (f Fn) Cost() int { return fns[f].cost }

// Value applies f to one element of each operand, for a result of type d.
func (f Fn) Value(d tensor.DType, x, y, z float64) float64 {
	if f == Mul && d == tensor.I32 { // a float64 would round the product before it wraps
		return float64(int32(x) * int32(y))
	}
	if (f == FloorDiv || f == Mod) && d == tensor.I32 && y == 0 {
		return 0
	}
	return d.Round(fns[f].value(x, y, z))
}

// Compute implements Computer.
func (f Fn) Compute(in, out []tensor.Tensor) {
	var x [3]float64
	for i := range out[0].Shape.Elements() {
		for k := range in {
			x[k] = in[k].At(i)
		}
		out[0].Set(i, f.Value(out[0].DType, x[0], x[1], x[2]))
	}
}

func (f Fn) gradient(b *Builder, n, g *Node, operand int) *Node {
	partials := fns[f].partials
	if operand >= len(partials) || partials[operand] == nil {
		panic(errNoRule(n))
	}
	return partials[operand](b, n, g)
}

// Apply broadcasts the operands and applies f, which is not Cast. It promotes no types.
func (b *Builder) Apply(f Fn, operands ...*Node) *Node {
	rule := &fns[f]
	d := operands[len(operands)-1].DType
	ok := len(operands) == rule.arity && rule.takes&(1<<d) != 0
	shape := operands[0].Shape
	for i, x := range operands {
		if f == Where && i == 0 {
			ok = ok && x.DType == tensor.Bool
			continue
		}
		var fits bool
		shape, fits = Broadcast(shape, x.Shape)
		ok = ok && fits && x.DType == d
	}
	require(ok, rule.name, operands...)
	if rule.compares {
		d = tensor.Bool
	}
	return b.apply(f, tensor.Type{DType: d, Shape: shape}, operands)
}

// Cast converts each element.
func (b *Builder) Cast(x *Node, d tensor.DType) *Node {
	if x.DType == d {
		return x
	}
	return b.apply(Cast, tensor.Type{DType: d, Shape: x.Shape}, []*Node{x})
}

// apply is Apply for a result type that is already known.
func (b *Builder) apply(f Fn, t tensor.Type, operands []*Node) *Node {
	if b.simplify {
		if simpler := b.simplerFn(f, t, operands); simpler != nil {
			return simpler
		}
	}
	var full [3]*Node
	for i, x := range operands {
		full[i] = b.Expand(x, t.Shape)
	}
	return b.add(f, t, full[:len(operands)]...)
}

// Broadcast returns the shape that both broadcast to, if there is one.
func Broadcast(a, b tensor.Shape) (tensor.Shape, bool) {
	if len(a) < len(b) {
		a, b = b, a
	}
	shape, shared := a, true // a is copied only if it must change
	for i, size := range b {
		axis := i + len(a) - len(b)
		if size == 1 || size == a[axis] {
			continue
		}
		if a[axis] != 1 {
			return nil, false
		}
		if shared {
			shape, shared = slices.Clone(a), false
		}
		shape[axis] = size
	}
	return shape, true
}

func (b *Builder) f32(v float64) *Node            { return b.Scalar(tensor.F32, v) }
func (b *Builder) times(x *Node, v float64) *Node { return b.Apply(Mul, x, b.f32(v)) }

// zeroUnless is x where the condition holds, and 0 elsewhere.
func (b *Builder) zeroUnless(condition, x *Node) *Node {
	return b.Apply(Where, condition, x, b.Scalar(x.DType, 0))
}

func (f Fn) wellTyped(n *Node) bool {
	rule := &fns[f]
	if len(n.In) != rule.arity {
		return false
	}
	operandType := n.In[len(n.In)-1].DType
	for i, in := range n.In {
		want := operandType
		if f == Where && i == 0 {
			want = tensor.Bool
		}
		if in.DType != want || !slices.Equal(in.Shape, n.Shape) {
			return false
		}
	}
	if rule.compares {
		return n.DType == tensor.Bool
	}
	return rule.takes&(1<<operandType) != 0 && (f == Cast || n.DType == operandType)
}

func (Fn) passesGradient(int) bool { return true }
