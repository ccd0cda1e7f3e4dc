package builtin

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// takeSeveral looks up one index for each of some axes of x, in ascending order. The indexes broadcast. As in NumPy,
// their shape replaces those axes if they are neighbours, and otherwise comes first.
func (c *call) takeSeveral(x node, axes []int, indexes []node) node {
	var shape tensor.Shape
	for _, index := range indexes {
		joint, ok := graph.Broadcast(shape, index.Shape)
		if !ok {
			panic(mistake("the subscripts of the shapes %v and %v do not broadcast", shape, index.Shape).
				withHelp("they are paired element by element; for every pair, write x[rows[:, none], columns]"))
		}
		shape = joint
	}
	first := axes[0]
	if axes[len(axes)-1]-first >= len(axes) {
		others := slices.DeleteFunc(upTo(x.Rank()), func(axis int) bool { return slices.Contains(axes, axis) })
		x, first = c.Permute(x, slices.Concat(axes, others)...), 0
	}
	before, sizes, after := x.Shape[:first], x.Shape[first:][:len(axes)], x.Shape[first+len(axes):]
	result := slices.Concat(before, shape, after)
	if cappedProduct(result) == 0 || sizes.Elements() == 0 {
		return c.Full(tensor.Type{DType: x.DType, Shape: result}, 0)
	}
	// An index that only counts, as in logp[arange(n), y], leaves a lookup in each row, which can run in tiles.
	rows, most := 0, min(len(indexes)-1, len(shape))
	for rows < most && countsAlong(indexes[rows], rows, shape) && sizes[rows] == shape[rows] {
		rows++
	}
	table := c.Reshape(x, slices.Concat(before, sizes[:rows], tensor.Shape{sizes[rows:].Elements()}, after))
	position := indexes[rows]
	for i := rows + 1; i < len(indexes); i++ {
		position = c.add(c.mul(position, c.i32(sizes[i])), indexes[i])
	}
	position = c.Reshape(c.Expand(position, shape), slices.Concat(shape[:rows], tensor.Shape{shape[rows:].Elements()}))
	return c.Reshape(c.Gather(table, c.placeAt(position, first, table.Rank()), first+rows), result)
}

// countsAlong reports whether an index, broadcast to a shape, is each element's own position along an axis.
func countsAlong(index node, axis int, shape tensor.Shape) bool {
	own := axis - (len(shape) - index.Rank())
	if own < 0 || index.Shape[own] != shape[axis] || index.Shape.Elements() != shape[axis] {
		return false
	}
	for graph.Is[graph.Reshape](index) {
		index = index.In[0]
	}
	return graph.Is[graph.Iota](index)
}
