package builtin

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// Index is x[subscripts].
func Index(context *Context, x *graph.Node, subscripts []Subscript) (_ Value, err error) {
	defer catch(&err)
	c := &call{Context: context, name: "indexing"}
	skipped := skippedAxes(x, subscripts)
	var shape tensor.Shape // of the result so far: axes are dropped and added in one reshape
	var indexes []node
	var indexed []int // the axis of the result that each index applies to
	y, axis := x, 0
	for _, s := range subscripts {
		switch position, isInt := s.Value.(int64); {
		case s.Ellipsis:
			shape = append(shape, x.Shape[axis:axis+skipped]...)
			axis += skipped
			continue
		case s.IsSlice:
			y = c.slice(y, axis, s)
			shape = append(shape, y.Shape[axis])
		case s.Value == nil:
			shape = append(shape, 1)
			continue
		case isInt:
			y = c.narrow(y, axis, inRange(x, axis, position), 1)
		default:
			indexes, indexed = append(indexes, c.subscriptIndex(x, axis, s.Value)), append(indexed, len(shape))
			shape = append(shape, x.Shape[axis])
		}
		axis++
	}
	y = c.Reshape(y, append(shape, x.Shape[axis:]...))
	if len(indexes) == 1 {
		y = c.take(y, indexed[0], indexes[0])
	} else if len(indexes) > 1 {
		y = c.takeSeveral(y, indexed, indexes)
	}
	return y, nil
}

// skippedAxes counts the axes that `...` stands for.
func skippedAxes(x node, subscripts []Subscript) int {
	used, ellipses := 0, 0
	for _, s := range subscripts {
		if s.Ellipsis {
			ellipses++
		} else if s.IsSlice || s.Value != nil {
			used++
		}
	}
	if ellipses > 1 {
		panic(mistake("only one subscript can be `...`"))
	}
	if used > x.Rank() {
		panic(mistake("%v has %s, but is indexed along %d", x.Type, plural(x.Rank(), "axis"), used))
	}
	return x.Rank() - used
}

// inRange checks a position, which may count from the end, and makes it non-negative.
func inRange(x node, axis int, position int64) int {
	size := int64(x.Shape[axis])
	if position < -size || position >= size {
		panic(mistake("the index %d is out of range for axis %d of %v, which has size %d",
			position, axis, x.Type, size))
	}
	return int((position + size) % size)
}

// slice follows Python: bounds count from the end if negative, and stop at the ends of the axis.
func (c *call) slice(x node, axis int, s Subscript) node {
	part := func(v Value) int {
		switch n := v.(type) {
		case int64:
			return int(min(max(n, -2*graph.MaxElements), 2*graph.MaxElements)) // past any axis, but safe to add to
		case node:
			panic(mistake("a slice's bounds must be known at compile time, but one is %v", n.Type).
				withHelp("for a window that moves, index by a tensor: x[start + arange(n)]"))
		}
		panic(mistake("a slice takes ints, not %s", describe(v)).withHelp("`/` always gives a float: divide with `//`"))
	}
	size, step := x.Shape[axis], 1
	if s.Step != nil {
		step = part(s.Step)
		if step == 0 {
			panic(mistake("a slice's step cannot be 0"))
		}
	}
	// low is 0 for a forward slice, and -1 for a backward one, which stops before position 0.
	bound := func(v Value, absent, low int) int {
		if v == nil {
			return absent
		}
		n := part(v)
		if n < 0 {
			n += size
		}
		return min(max(n, low), size+low)
	}
	if step > 0 {
		start := bound(s.Start, 0, 0)
		return c.Slice(x, axis, start, ceilDiv(max(bound(s.Stop, size, 0)-start, 0), step), step)
	}
	start := bound(s.Start, size-1, -1)
	return c.Slice(x, axis, start, ceilDiv(max(start-bound(s.Stop, -1, -1), 0), -step), step)
}

// subscriptIndex converts a list or a tensor that indexes an axis of x to a checked i32 tensor.
func (c *call) subscriptIndex(x node, axis int, v Value) node {
	switch v := v.(type) {
	case []Value:
		return c.constants(tensor.I32, tensor.Shape{len(v)}, func(i int) float64 {
			position, ok := v[i].(int64)
			if !ok {
				panic(mistake("a list that indexes %v must hold ints, not %s", x.Type, describe(v[i])))
			}
			return float64(inRange(x, axis, position))
		})
	case node:
		switch v.DType {
		case tensor.Bool:
			panic(mistake("indexing by %v would give a shape that is not known at compile time", v.Type).
				withHelp("keep the shape with where(mask, x, 0)"))
		case tensor.F32:
			panic(mistake("an index must be an i32 tensor, not %v", v.Type).
				withHelp("declare it as i32, or cast it with i32(...)"))
		}
		return c.checkedIndex(c.Cast(v, tensor.I32), x.Shape[axis])
	case float64:
		panic(mistake("an index must be an int, not %s", describe(v)).
			withHelp("`/` always gives a float: divide with `//`"))
	}
	panic(mistake("%v cannot be indexed by %s", x.Type, describe(v)).
		withHelp("use an int, a slice, none, `...` or an i32 tensor"))
}

// checkedIndex returns index, and makes a run stop at an element that is outside [0, limit) and not in allowed. It
// checks the operand of a broadcast, so that no element is checked twice.
func (c *call) checkedIndex(index node, limit int, allowed ...int) node {
	distinct := index
	for graph.Is[graph.Expand](distinct) {
		distinct = distinct.In[0]
	}
	c.CheckIndex(distinct, limit, allowed...)
	return index
}

func gather(c *call) Value {
	x, index := c.tensor("x"), c.indexes("index")
	axis := c.axis("dim", x)
	if index.Rank() != x.Rank() {
		panic(mistake("gather: `index` is %v, but must have as many axes as %v", index.Type, x.Type).
			withHelp("add an axis, as in index[..., none]"))
	}
	table := x
	for other, size := range index.Shape {
		if other == axis {
			continue
		}
		if size > x.Shape[other] {
			panic(mistake("gather: `index` is %v, which is longer than %v on axis %d", index.Type, x.Type, other).
				withHelp("only axis `dim` may be longer"))
		}
		table = c.narrow(table, other, 0, size)
	}
	c.checkedIndex(index, x.Shape[axis])
	if x.Shape[axis] == 0 {
		return c.Full(tensor.Type{DType: x.DType, Shape: index.Shape}, 0)
	}
	return c.Gather(table, index, axis)
}

func oneHot(c *call) Value {
	n := c.intAtLeast("n", 1)
	ids := c.checkedIndex(c.indexes("ids"), n)
	return c.Cast(c.equal(c.Reshape(ids, slices.Concat(ids.Shape, tensor.Shape{1})), c.Iota(n)), tensor.F32)
}
