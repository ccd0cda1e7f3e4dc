package graph

import (
	"slices"

	"tc/internal/ir/tensor"
)

// Gather takes (table, index) to table[..., index[..., i, ...], ...]. An index out of range is clamped, so that
// no kernel reads outside the table; CheckIndex is what reports it.
type Gather struct{ Axis int }

// Name implements Op.
func (Gather) Name() string { return "gather" }

// Gather looks an i32 index up along one axis of a table of the same rank. On the other axes the
// index broadcasts to the table.
func (b *Builder) Gather(table, index *Node, axis int) *Node {
	require(index.DType == tensor.I32 && index.Rank() == table.Rank() && table.Shape[axis] > 0, "gather", table, index)
	requireIndexable(table.Shape[axis])
	shape := resized(table.Shape, axis, index.Shape[axis])
	return b.add(Gather{axis}, tensor.Type{DType: table.DType, Shape: shape}, table, b.Expand(index, shape))
}

// walkIndex visits each position i of an index, with the position in the table that it selects.
func walkIndex(table tensor.Shape, index tensor.Tensor, axis int, visit func(i, at int)) {
	strides := table.Strides()
	step := strides[axis]
	strides[axis] = 0
	walk(index.Shape, 0, strides, func(i, at int) { visit(i, at+step*min(max(int(index.At(i)), 0), table[axis]-1)) })
}

// Compute implements Computer.
func (g Gather) Compute(in, out []tensor.Tensor) {
	walkIndex(in[0].Shape, in[1], g.Axis, func(i, at int) { out[0].Set(i, in[0].At(at)) })
}

func (g Gather) wellTyped(n *Node) bool {
	if len(n.In) != 2 {
		return false
	}
	table, index := n.In[0], n.In[1]
	return isIndexFor(index, n) && n.Equal(table.resized(g.Axis, n.Shape[g.Axis]))
}

func (Gather) passesGradient(int) bool { return true }

func isIndexFor(index, values *Node) bool {
	return index.DType == tensor.I32 && slices.Equal(index.Shape, values.Shape)
}

func (op Gather) addGradient(b *Builder, n, g, sum *Node) *Node {
	return b.ScatterAdd(sum, n.In[1], g, op.Axis)
}

// ScatterAdd takes (base, index, values) to base with each value added where Gather would have
// read it, in order along the axis.
type ScatterAdd struct{ Axis int }

func init() { register(ScatterAdd{}) }

// Name implements Op.
func (ScatterAdd) Name() string { return "scatter_add" }

// Needs implements Standalone.
func (ScatterAdd) Needs() Needs { return Needs{InPlace: true} }

// ScatterAdd adds f32 values into a base of the same rank. The i32 index broadcasts to the values.
func (b *Builder) ScatterAdd(base, index, values *Node, axis int) *Node {
	fits := values.Rank() == base.Rank() && base.Equal(values.resized(axis, base.Shape[axis]))
	require(fits && base.DType == tensor.F32 && index.DType == tensor.I32, "scatter_add", base, index, values)
	if values.Shape.Elements() == 0 {
		return base
	}
	return b.add(ScatterAdd{axis}, base.Type, base, b.Expand(index, values.Shape), values)
}

func (s ScatterAdd) gradient(b *Builder, n, g *Node, operand int) *Node {
	if operand == 0 {
		return g
	}
	return b.Gather(g, n.In[1], s.Axis)
}

// Compute implements Computer.
func (s ScatterAdd) Compute(in, out []tensor.Tensor) {
	copy(out[0].Data, in[0].Data)
	walkIndex(in[0].Shape, in[1], s.Axis, func(i, at int) { out[0].Set(at, out[0].At(at)+in[2].At(i)) })
}

func (s ScatterAdd) wellTyped(n *Node) bool {
	if len(n.In) != 3 {
		return false
	}
	base, index, values := n.In[0], n.In[1], n.In[2]
	return n.Equal(base.Type) && isIndexFor(index, values) && n.Equal(values.resized(s.Axis, n.Shape[s.Axis]))
}

func (ScatterAdd) passesGradient(int) bool { return true }
