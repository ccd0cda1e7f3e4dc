package graph

import (
	"slices"

	"tc/internal/ir/tensor"
)

// Concat joins its operands along an axis.
type Concat struct{ Axis int }

// AddAt is its first operand with the second added into a slice of it.
type AddAt Slice

// Name implements Op.
func (Concat) Name() string { return "cat" }

// Name implements Op.
func (AddAt) Name() string { return "add_at" }

// Concat joins parts that differ only in the size of one axis.
func (b *Builder) Concat(axis int, parts ...*Node) *Node {
	t := tensor.Type{DType: parts[0].DType, Shape: resized(parts[0].Shape, axis, 0)}
	size := 0
	for _, part := range parts {
		require(part.Rank() == len(t.Shape) && t.Equal(part.resized(axis, 0)), "cat", parts[0], part)
		size += part.Shape[axis]
	}
	t.Shape[axis] = size
	parts = slices.DeleteFunc(slices.Clone(parts), func(part *Node) bool { return part.Shape.Elements() == 0 })
	switch len(parts) {
	case 0:
		return b.Full(t, 0)
	case 1:
		return parts[0]
	}
	return b.add(Concat{axis}, t, parts...)
}

// AddAt adds part into positions start, start+step, ... of an axis of base.
func (b *Builder) AddAt(base, part *Node, axis, start, step int) *Node {
	require(b.Slice(base, axis, start, part.Shape[axis], step).Equal(part.Type), "add_at", base, part)
	if part.Shape.Elements() == 0 {
		return base
	}
	return b.add(AddAt{axis, start, step}, base.Type, base, part)
}

// Compute implements Computer.
func (c Concat) Compute(in, out []tensor.Tensor) {
	start := 0
	for _, part := range in {
		Slice{c.Axis, start, 1}.walk(out[0].Shape, part.Shape, func(i, at int) { out[0].Set(at, part.At(i)) })
		start += part.Shape[c.Axis]
	}
}

// Compute implements Computer.
func (a AddAt) Compute(in, out []tensor.Tensor) {
	copy(out[0].Data, in[0].Data)
	Slice(a).walk(in[0].Shape, in[1].Shape, func(i, at int) { out[0].Set(at, in[0].At(at)+in[1].At(i)) })
}

func (c Concat) gradient(b *Builder, n, g *Node, operand int) *Node {
	start := 0
	for _, part := range n.In[:operand] {
		start += part.Shape[c.Axis]
	}
	return b.Slice(g, c.Axis, start, n.In[operand].Shape[c.Axis], 1)
}

func (a AddAt) gradient(b *Builder, n, g *Node, operand int) *Node {
	if operand == 0 {
		return g
	}
	return b.Slice(g, a.Axis, a.Start, n.In[1].Shape[a.Axis], a.Step)
}

func (c Concat) wellTyped(n *Node) bool {
	size := 0
	for _, part := range n.In {
		if part.Rank() != n.Rank() || !part.Equal(n.resized(c.Axis, part.Shape[c.Axis])) {
			return false
		}
		size += part.Shape[c.Axis]
	}
	return size == n.Shape[c.Axis]
}

func (a AddAt) wellTyped(n *Node) bool {
	return len(n.In) == 2 && n.Equal(n.In[0].Type) && Slice(a).selects(n, n.In[1])
}

func (Concat) passesGradient(int) bool { return true }
func (AddAt) passesGradient(int) bool  { return true }
