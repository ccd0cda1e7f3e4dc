package graph

// This file has the Builder's algebraic simplifications. See Builder.simplify for when they apply.

import (
	"slices"

	"tc/internal/ir/tensor"
)

// simplerFn returns a cheaper node with the value of f on the operands, or nil.
func (b *Builder) simplerFn(f Fn, t tensor.Type, operands []*Node) *Node {
	var values [3]float64
	var known [3]bool
	for i, x := range operands {
		values[i], known[i] = ConstValue(x)
	}
	is := func(i int, v float64) bool { return known[i] && values[i] == v }
	switch {
	case !slices.Contains(known[:len(operands)], false):
		return b.Full(t, f.Value(t.DType, values[0], values[1], values[2]))
	case f == Round && operands[0].Rounded:
		return operands[0]
	case f == Where && known[0]:
		return b.Expand(operands[2-int(values[0])], t.Shape)
	case f == Mul && b.Site.Stage == Update:
		// A factor of 1 stays, so that a rate of 1, or one whose weight decay rounds to that, needs no other kernel.
	case (f == Add || f == Sub) && is(1, 0), (f == Mul || f == Div || f == Pow) && is(1, 1):
		return b.Expand(operands[0], t.Shape)
	case f == Add && is(0, 0), f == Mul && is(0, 1):
		return b.Expand(operands[1], t.Shape)
	case f == Pow && is(1, 2):
		return b.apply(Mul, t, []*Node{operands[0], operands[0]})
	}

	// Along an axis on which no operand varies, compute once and expand.
	var unexpanded [3]*Node
	var shape tensor.Shape
	for i, x := range operands {
		unexpanded[i] = x
		if known[i] {
			unexpanded[i] = b.Scalar(x.DType, values[i])
		} else if Is[Expand](x) {
			unexpanded[i] = x.In[0]
		}
		shape, _ = Broadcast(shape, unexpanded[i].Shape)
	}
	if shape.Elements() < t.Shape.Elements() {
		return b.Expand(b.apply(f, tensor.Type{DType: t.DType, Shape: shape}, unexpanded[:len(operands)]), t.Shape)
	}
	return nil
}

// view adds a view of x. When simplifying, a view of a constant is just a constant of the new shape.
func (b *Builder) view(op Op, shape tensor.Shape, x *Node) *Node {
	t := tensor.Type{DType: x.DType, Shape: shape}
	if c, ok := x.Op.(Const); ok && b.simplify {
		return b.add(c, t)
	}
	return b.add(op, t, x)
}

// reshapeExpanded turns a reshape of an Expand into an Expand of a reshape, which needs no copy. That works if
// each new axis is made only of expanded axes, or only of others. Otherwise it returns nil.
func (b *Builder) reshapeExpanded(x *Node, shape tensor.Shape) *Node {
	core := x.In[0]
	inner := slices.Clone(shape)
	// The axes of x form runs that are all expanded, or all not. left is the size that remains of the current run.
	from, left, expanded := 0, 1, false
	for axis, size := range shape {
		if size == 1 {
			continue
		}
		for first := left == 1; from < x.Rank(); from++ {
			if x.Shape[from] == 1 {
				continue
			}
			if !first && expanded != (core.Shape[from] == 1) {
				break
			}
			left, expanded, first = left*x.Shape[from], core.Shape[from] == 1, false
		}
		if left%size != 0 {
			return nil
		}
		left /= size
		if expanded {
			inner[axis] = 1
		}
	}
	return b.Expand(b.Reshape(core, inner), shape)
}

// concatParts simplifies the gradient of a tensor that was split into slices. If sum is zeros with parts added
// by AddAt, and the parts cover an axis exactly once, it returns their concatenation, which need not clear or
// read the sum. Otherwise it returns sum.
func (b *Builder) concatParts(sum *Node) *Node {
	last, ok := sum.Op.(AddAt)
	if !ok {
		return sum
	}
	var parts []*Node
	n := sum
	for ; Is[AddAt](n); n = n.In[0] {
		if at := n.Op.(AddAt); at.Axis != last.Axis || at.Step != 1 {
			return sum
		}
		parts = append(parts, n)
	}
	if !isConst(n, 0) {
		return sum
	}
	slices.SortFunc(parts, func(x, y *Node) int { return x.Op.(AddAt).Start - y.Op.(AddAt).Start })
	end := 0
	for i, part := range parts {
		if part.Op.(AddAt).Start != end {
			return sum
		}
		parts[i] = part.In[1]
		end += parts[i].Shape[last.Axis]
	}
	if end != sum.Shape[last.Axis] {
		return sum
	}
	return b.Concat(last.Axis, parts...)
}
