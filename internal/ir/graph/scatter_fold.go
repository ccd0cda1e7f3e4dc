package graph

import "tc/internal/ir/tensor"

// ScatterFold is ScatterAdd with Mul, Max or Min in place of the addition, or for i32 tensors with any of the four.
type ScatterFold struct {
	Axis int
	Fn   Fn
}

func init() { register(ScatterFold{}) }

// Name implements Op.
func (ScatterFold) Name() string { return "scatter_reduce" }

// Needs implements Standalone.
func (ScatterFold) Needs() Needs { return Needs{InPlace: true} }

// Scatter folds f32 or i32 values into a base of the same rank, with Add, Mul, Max or Min. The i32 index broadcasts to
// the values. Ties share the gradient of an extreme evenly.
func (b *Builder) Scatter(f Fn, base, index, values *Node, axis int) *Node {
	if f == Add && base.DType == tensor.F32 {
		return b.ScatterAdd(base, index, values, axis)
	}
	fits := values.Rank() == base.Rank() && base.Equal(values.resized(axis, base.Shape[axis]))
	require(fits && numbers&(1<<base.DType) != 0 && index.DType == tensor.I32, "scatter_reduce", base, index, values)
	if values.Shape.Elements() == 0 {
		return base
	}
	return b.add(ScatterFold{axis, f}, base.Type, base, b.Expand(index, values.Shape), values)
}

// Compute implements Computer.
func (s ScatterFold) Compute(in, out []tensor.Tensor) {
	copy(out[0].Data, in[0].Data)
	walkIndex(in[0].Shape, in[1], s.Axis, func(i, at int) {
		out[0].Set(at, s.Fn.Value(out[0].DType, out[0].At(at), in[2].At(i), 0))
	})
}

func (s ScatterFold) gradient(b *Builder, n, g *Node, operand int) *Node {
	base, index, values := n.In[0], n.In[1], n.In[2]
	// atOperand takes a tensor of the result's shape to where the operand's elements land in it.
	atOperand := func(x *Node) *Node {
		if operand == 0 {
			return x
		}
		return b.Gather(x, index, s.Axis)
	}
	count := func(inBase, inValues *Node) *Node {
		return b.ScatterAdd(b.Cast(inBase, tensor.F32), index, b.Cast(inValues, tensor.F32), s.Axis)
	}
	x := n.In[operand]
	if s.Fn != Mul {
		ties := count(b.Apply(Equal, base, n), b.Apply(Equal, values, b.Gather(n, index, s.Axis)))
		return b.zeroUnless(b.Apply(Equal, x, atOperand(n)), atOperand(b.Apply(Div, g, ties)))
	}
	// The product of the other factors: that of all but the zeros, over this one, unless another is 0. If just one is,
	// it stays a factor, for the sake of the second gradient.
	isZero := func(x *Node) *Node { return b.Apply(Equal, x, b.f32(0)) }
	orOne := func(x *Node) *Node { return b.Apply(Where, isZero(x), b.f32(1), x) }
	product := b.Scatter(Mul, orOne(base), index, orOne(values), s.Axis)
	others := func(of func(*Node) *Node) *Node {
		return b.Apply(Sub, atOperand(count(of(base), of(values))), b.Cast(of(x), tensor.F32))
	}
	zeros, zero := others(isZero), others(func(x *Node) *Node { return b.zeroUnless(isZero(x), x) })
	rest := b.Apply(Div, atOperand(b.Apply(Mul, g, product)), orOne(x))
	return b.Apply(Where, isZero(zeros), rest, b.zeroUnless(b.Apply(Equal, zeros, b.f32(1)), b.Apply(Mul, rest, zero)))
}

func (s ScatterFold) wellTyped(n *Node) bool { return ScatterAdd{s.Axis}.wellTyped(n) }

func (ScatterFold) passesGradient(int) bool { return true }
