package builtin

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// The functions that put values at positions: scatter_add, scatter_reduce and index_add.

// A scattering is the checked arguments of one of those. The index broadcasts to the values.
type scattering struct {
	base, index, values node
	axis                int
}

// scatterOperands returns `x`, and the named values in its type.
func (c *call) scatterOperands(name string) (s scattering) {
	s.base, s.values = c.withMinRank("x", c.summable(), 1), c.tensor(name)
	if s.values.DType == tensor.F32 && s.base.DType != tensor.F32 {
		panic(mistake("%s cannot put %v into %v", c.name, s.values.Type, s.base.Type).withHelp("cast one of them"))
	}
	s.values, s.axis = c.Cast(s.values, s.base.DType), c.axis("dim", s.base)
	s.index = c.checkedIndex(c.indexes("index"), s.base.Shape[s.axis])
	return s
}

// scattering reads the arguments of scatter_add or scatter_reduce. As in PyTorch, the index may be shorter than `src`.
func (c *call) scattering() scattering {
	s := c.scatterOperands("src")
	if s.index.Rank() != s.base.Rank() || s.values.Rank() != s.base.Rank() {
		panic(mistake("%s: `index` and `src` are %v and %v, but must have as many axes as %v",
			c.name, s.index.Type, s.values.Type, s.base.Type).
			withHelp("to put whole rows, write index_add(x, 0, index, src), or expand(index[:, none], src.shape)"))
	}
	given := s.values
	for axis, size := range s.index.Shape {
		if size > given.Shape[axis] || axis != s.axis && size > s.base.Shape[axis] {
			panic(mistake("%s: `index` is %v, which on axis %d is longer than `src`, %v, or than `x`, %v",
				c.name, s.index.Type, axis, given.Type, s.base.Type))
		}
		s.values = c.narrow(s.values, axis, 0, size)
	}
	return s
}

// scatter folds values into a base. Where the index is shorter than that on another axis, the rest stays as it is.
func (c *call) scatter(f graph.Fn, base node, s scattering, values node) node {
	for axis, size := range s.values.Shape {
		if rest := base.Shape[axis] - size; axis != s.axis && rest > 0 {
			changed := c.scatter(f, c.narrow(base, axis, 0, size), s, values)
			return c.Concat(axis, changed, c.narrow(base, axis, size, rest))
		}
	}
	return c.Scatter(f, base, s.index, values, s.axis)
}

func scatterAdd(c *call) Value {
	s := c.scattering()
	return c.scatter(graph.Add, s.base, s, s.values)
}

func indexAdd(c *call) Value {
	s := c.scatterOperands("source")
	if want := replaceAxis(s.base.Shape, s.axis, s.index.Shape.Elements()); s.index.Rank() > 1 {
		panic(c.wrong("index", "a vector", s.index))
	} else if !slices.Equal(s.values.Shape, want) {
		panic(mistake("index_add: for %v and an `index` of %v, `source` must have the shape %v, but it is %v",
			s.base.Type, s.index.Type, want, s.values.Type))
	}
	if c.number("alpha") != 1 {
		s.values = c.mul(s.values, c.as(c.arg("alpha"), s.base.DType))
	}
	return c.Scatter(graph.Add, s.base, c.placeAt(c.flat(s.index), s.axis, s.base.Rank()), s.values, s.axis)
}

func scatterReduce(c *call) Value {
	s, how := c.scattering(), c.choice("reduce", "sum", "prod", "mean", "amax", "amin")
	f := map[string]graph.Fn{
		"sum": graph.Add, "prod": graph.Mul, "mean": graph.Add, "amax": graph.Max, "amin": graph.Min,
	}[how]
	d, counts := s.base.DType, c.scatterCounts(s)
	base := s.base
	if c.bool("include_self") {
		counts = c.add(counts, c.i32(1))
	} else {
		identity := f.Identity(d)
		if f == graph.Mul {
			identity = 1
		}
		base = c.where(c.less(c.i32(0), counts), c.Scalar(d, identity), base)
	}
	y := c.scatter(f, base, s, s.values)
	if how != "mean" {
		return y
	}
	divide := graph.Div
	if d == tensor.I32 {
		divide = graph.FloorDiv
	}
	return c.Apply(divide, y, c.Cast(c.Apply(graph.Max, counts, c.i32(1)), d))
}

// scatterCounts is how many values land on each element of the base. It has size 1 where the index only repeats.
func (c *call) scatterCounts(s scattering) node {
	index, shape := s.index, slices.Clone(s.base.Shape)
	for graph.Is[graph.Expand](index) {
		index = index.In[0]
	}
	for axis, size := range index.Shape {
		if axis != s.axis && size == 1 && s.index.Shape[axis] == shape[axis] && shape[axis] > 0 {
			s.index, shape[axis] = c.narrow(s.index, axis, 0, 1), 1
		}
	}
	s.values = c.Full(s.index.Type, 1)
	return c.scatter(graph.Add, c.Full(tensor.Type{DType: tensor.I32, Shape: shape}, 0), s, s.values)
}
