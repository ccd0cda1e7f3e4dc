package builtin

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// Short forms of the Builder's calls, for operands that have been checked.

func (c *call) f32(v float64) node { return c.Scalar(tensor.F32, v) }
func (c *call) i32(v int) node     { return c.as(int64(v), tensor.I32) }

func (c *call) add(x, y node) node      { return c.Apply(graph.Add, x, y) }
func (c *call) sub(x, y node) node      { return c.Apply(graph.Sub, x, y) }
func (c *call) mul(x, y node) node      { return c.Apply(graph.Mul, x, y) }
func (c *call) div(x, y node) node      { return c.Apply(graph.Div, x, y) }
func (c *call) less(x, y node) node     { return c.Apply(graph.Less, x, y) }
func (c *call) equal(x, y node) node    { return c.Apply(graph.Equal, x, y) }
func (c *call) where(b, x, y node) node { return c.Apply(graph.Where, b, x, y) }

func (c *call) times(x node, factor float64) node {
	if factor == 1 {
		return x
	}
	return c.mul(x, c.f32(factor))
}

// zeroUnless is x where the condition holds, and 0 elsewhere.
func (c *call) zeroUnless(condition, x node) node { return c.where(condition, x, c.Scalar(x.DType, 0)) }

func (c *call) sum(x node, axes ...int) node { return c.Reduce(graph.Add, x, graph.AxesOf(axes...)) }

func (c *call) flat(x node) node { return c.Reshape(x, tensor.Shape{x.Shape.Elements()}) }

func (c *call) narrow(x node, axis, start, count int) node { return c.Slice(x, axis, start, count, 1) }

func (c *call) reversed(x node, axis int) node {
	return c.Slice(x, axis, x.Shape[axis]-1, x.Shape[axis], -1)
}

// unflatten replaces one axis with any number of others.
func (c *call) unflatten(x node, axis int, sizes ...int) node {
	return c.Reshape(x, replaceAxis(x.Shape, axis, sizes...))
}

func (c *call) unsqueeze(x node, axis int) node {
	return c.Reshape(x, slices.Concat(x.Shape[:axis], tensor.Shape{1}, x.Shape[axis:]))
}

// placeAt adds axes of size 1 on both sides of x, so that it has the given rank and its own axes start at axis.
func (c *call) placeAt(x node, axis, rank int) node {
	return c.Reshape(x, slices.Concat(unitShape(axis), x.Shape, unitShape(rank-axis-x.Rank())))
}

// take looks up an index along one axis of x, which it replaces with the axes of the index. The index must be known
// to be in range.
func (c *call) take(x node, axis int, index node) node {
	shape := replaceAxis(x.Shape, axis, index.Shape...)
	if x.Shape[axis] == 0 {
		return c.Full(tensor.Type{DType: x.DType, Shape: shape}, 0)
	}
	return c.Reshape(c.Gather(x, c.placeAt(c.flat(index), axis, x.Rank()), axis), shape)
}

// constants is a literal whose element i is at(i).
func (c *call) constants(d tensor.DType, shape tensor.Shape, at func(i int) float64) node {
	const most = 1 << 24
	if cappedProduct(shape) > most {
		panic(mistake("%s would need a table of shape %v in the program, and the most is 2^24 elements", c.name, shape))
	}
	t := tensor.New(tensor.Type{DType: d, Shape: shape})
	for i := range shape.Elements() {
		t.Set(i, at(i))
	}
	return c.Literal(t)
}

// replaceAxis returns a copy of shape with the given sizes, which may be none, in place of one axis.
func replaceAxis(shape tensor.Shape, axis int, sizes ...int) tensor.Shape {
	return slices.Concat(shape[:axis], sizes, shape[axis+1:])
}

func unitShape(rank int) tensor.Shape { return slices.Repeat(tensor.Shape{1}, rank) }

// cappedProduct multiplies sizes that are not negative. It cannot overflow: any product over graph.MaxElements is
// returned as graph.MaxElements + 1.
func cappedProduct(sizes []int) int {
	n := 1
	for _, size := range sizes {
		if size > 0 && n > graph.MaxElements/size {
			n = graph.MaxElements + 1
		} else {
			n *= size
		}
	}
	return n
}

// upTo returns 0, 1, ..., n-1.
func upTo(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }
