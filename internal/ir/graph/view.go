package graph

import (
	"slices"

	"tc/internal/ir/tensor"
)

// Reshape gives the same elements, in row-major order, another shape.
type Reshape struct{}

// Permute reorders axes: axis i of the result is axis Order[i] of the operand.
type Permute struct{ Order [MaxRank]uint8 }

// Expand repeats axes of size 1. It keeps the rank.
type Expand struct{}

// Slice takes positions Start, Start+Step, ... of one axis. Step may be negative.
type Slice struct{ Axis, Start, Step int }

// Name implements Op.
func (Reshape) Name() string { return "reshape" }

// Name implements Op.
func (Permute) Name() string { return "permute" }

// Name implements Op.
func (Expand) Name() string { return "expand" }

// Name implements Op.
func (Slice) Name() string { return "slice" }

// IsView reports whether a node only rearranges its operand's elements.
func IsView(n *Node) bool {
	switch n.Op.(type) {
	case Reshape, Permute, Expand, Slice:
		return true
	}
	return false
}

// Reshape gives x a shape with as many elements.
func (b *Builder) Reshape(x *Node, shape tensor.Shape) *Node {
	if b.simplify && Is[Reshape](x) {
		x = x.In[0]
	}
	if slices.Equal(x.Shape, shape) {
		return x
	}
	checkSize(shape)
	require(shape.Elements() == x.Shape.Elements(), "this reshape", x)
	if b.simplify && Is[Expand](x) {
		if n := b.reshapeExpanded(x, shape); n != nil {
			return n
		}
	}
	return b.view(Reshape{}, shape, x)
}

// Permute makes axis order[i] of x the result's axis i.
func (b *Builder) Permute(x *Node, order ...int) *Node {
	require(len(order) == x.Rank(), "this permute", x)
	var op Permute
	var seen Axes
	shape := make(tensor.Shape, len(order))
	for i, axis := range order {
		require(axis >= 0 && axis < len(order) && !seen.Has(axis), "this permute", x)
		op.Order[i], shape[i], seen = uint8(axis), x.Shape[axis], seen|AxesOf(axis)
	}
	if slices.IsSorted(order) {
		return x
	}
	if inner, ok := x.Op.(Permute); ok && b.simplify {
		both := make([]int, len(order))
		for i, axis := range order {
			both[i] = int(inner.Order[axis])
		}
		return b.Permute(x.In[0], both...)
	}
	if Is[Expand](x) && b.simplify {
		return b.Expand(b.Permute(x.In[0], order...), shape)
	}
	return b.view(op, shape, x)
}

// Transpose swaps two axes.
func (b *Builder) Transpose(x *Node, i, j int) *Node {
	order := make([]int, x.Rank())
	for axis := range order {
		order[axis] = axis
	}
	order[i], order[j] = j, i
	return b.Permute(x, order...)
}

// Expand broadcasts x to a shape, which may have more axes in front.
func (b *Builder) Expand(x *Node, shape tensor.Shape) *Node {
	if slices.Equal(x.Shape, shape) {
		return x
	}
	joint, ok := Broadcast(shape, x.Shape)
	require(ok && slices.Equal(joint, shape), "this expand", x)
	if b.simplify && Is[Const](x) {
		return b.view(Expand{}, shape, x)
	}
	if b.simplify && Is[Expand](x) {
		x = x.In[0]
	}
	if extra := len(shape) - x.Rank(); extra > 0 {
		return b.Expand(b.Reshape(x, append(slices.Repeat(tensor.Shape{1}, extra), x.Shape...)), shape)
	}
	return b.view(Expand{}, shape, x)
}

// Slice takes count positions of an axis, from start, step apart.
func (b *Builder) Slice(x *Node, axis, start, count, step int) *Node {
	size, last := x.Shape[axis], start+(count-1)*step
	require(step != 0 && (count == 0 || min(start, last) >= 0 && max(start, last) < size), "this slice", x)
	if count <= 1 {
		step = 1
	}
	if count == size && step == 1 {
		return x
	}
	shape := resized(x.Shape, axis, count)
	if b.simplify && Is[Expand](x) && count > 0 {
		x = x.In[0]
		if x.Shape[axis] > 1 {
			x = b.Slice(x, axis, start, count, step)
		}
		return b.Expand(x, shape)
	}
	return b.view(Slice{axis, start, step}, shape, x)
}

// resized is the node's type with another size on one axis.
func (n *Node) resized(axis, size int) tensor.Type {
	return tensor.Type{DType: n.DType, Shape: resized(n.Shape, axis, size)}
}

func resized(shape tensor.Shape, axis, size int) tensor.Shape {
	shape = slices.Clone(shape)
	shape[axis] = size
	return shape
}

// Axes are the first rank entries of Order.
func (p Permute) Axes(rank int) []int {
	order := make([]int, rank)
	for i := range order {
		order[i] = int(p.Order[i])
	}
	return order
}

// Compute implements Computer.
func (Reshape) Compute(in, out []tensor.Tensor) { copy(out[0].Data, in[0].Data) }

// Compute implements Computer.
func (p Permute) Compute(in, out []tensor.Tensor) {
	from, strides := in[0].Shape.Strides(), make([]int, len(in[0].Shape))
	for i := range strides {
		strides[i] = from[p.Order[i]]
	}
	walk(out[0].Shape, 0, strides, func(i, at int) { out[0].Set(i, in[0].At(at)) })
}

// Compute implements Computer.
func (Expand) Compute(in, out []tensor.Tensor) {
	walk(out[0].Shape, 0, broadcastStrides(in[0].Shape), func(i, at int) { out[0].Set(i, in[0].At(at)) })
}

// Compute implements Computer.
func (s Slice) Compute(in, out []tensor.Tensor) {
	s.walk(in[0].Shape, out[0].Shape, func(i, at int) { out[0].Set(i, in[0].At(at)) })
}

// walk visits each position i of the part that s takes, with its position in the whole.
func (s Slice) walk(whole, part tensor.Shape, visit func(i, at int)) {
	strides := whole.Strides()
	start := s.Start * strides[s.Axis]
	strides[s.Axis] *= s.Step
	walk(part, start, strides, visit)
}

// walk visits each row-major position i of shape, with the position that the strides map it to.
func walk(shape tensor.Shape, at int, strides []int, visit func(i, at int)) {
	index := make([]int, len(shape))
	for i := range shape.Elements() {
		visit(i, at)
		for axis := len(shape) - 1; axis >= 0; axis-- {
			index[axis]++
			at += strides[axis]
			if index[axis] < shape[axis] {
				break
			}
			at -= strides[axis] * shape[axis]
			index[axis] = 0
		}
	}
}

func broadcastStrides(shape tensor.Shape) []int {
	strides := shape.Strides()
	for axis, size := range shape {
		if size == 1 {
			strides[axis] = 0
		}
	}
	return strides
}

func (Reshape) gradient(b *Builder, n, g *Node, _ int) *Node { return b.Reshape(g, n.In[0].Shape) }

func (p Permute) gradient(b *Builder, n, g *Node, _ int) *Node {
	inverse := make([]int, n.Rank())
	for i := range inverse {
		inverse[p.Order[i]] = i
	}
	return b.Permute(g, inverse...)
}

func (Expand) gradient(b *Builder, n, g *Node, _ int) *Node {
	var axes Axes
	for axis, size := range n.In[0].Shape {
		if size != n.Shape[axis] {
			axes |= AxesOf(axis)
		}
	}
	return b.Reduce(Add, g, axes)
}

func (s Slice) addGradient(b *Builder, _, g, sum *Node) *Node {
	return b.AddAt(sum, g, s.Axis, s.Start, s.Step)
}

func (Reshape) wellTyped(n *Node) bool {
	return len(n.In) == 1 && n.DType == n.In[0].DType && n.Shape.Elements() == n.In[0].Shape.Elements()
}

func (p Permute) wellTyped(n *Node) bool {
	if len(n.In) != 1 || n.Rank() != n.In[0].Rank() {
		return false
	}
	for axis, from := range p.Axes(n.Rank()) {
		if n.Shape[axis] != n.In[0].Shape[from] {
			return false
		}
	}
	return n.DType == n.In[0].DType
}

func (Expand) wellTyped(n *Node) bool {
	if len(n.In) != 1 || n.Rank() != n.In[0].Rank() {
		return false
	}
	joint, ok := Broadcast(n.Shape, n.In[0].Shape)
	return ok && n.Equal(tensor.Type{DType: n.In[0].DType, Shape: joint})
}

func (s Slice) wellTyped(n *Node) bool { return len(n.In) == 1 && s.selects(n.In[0], n) }

func (Reshape) passesGradient(int) bool { return true }
func (Permute) passesGradient(int) bool { return true }
func (Expand) passesGradient(int) bool  { return true }
func (Slice) passesGradient(int) bool   { return true }

// selects reports whether part has the type of this slice of whole, and lies within it.
func (s Slice) selects(whole, part *Node) bool {
	count := part.Shape[s.Axis]
	last := s.Start + (count-1)*s.Step
	inRange := min(s.Start, last) >= 0 && max(s.Start, last) < whole.Shape[s.Axis]
	return inRange && part.Equal(whole.resized(s.Axis, count))
}
