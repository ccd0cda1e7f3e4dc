package builtin

import (
	"math"
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// The functions that make a tensor from a shape or from numbers.

func filled(v float64) func(*call) Value {
	return func(c *call) Value { return c.Full(tensor.Type{DType: c.dtype(tensor.F32), Shape: c.shape("size")}, v) }
}

func filledLike(v float64) func(*call) Value {
	return func(c *call) Value {
		x := c.tensor("x")
		return c.Full(tensor.Type{DType: c.dtype(x.DType), Shape: x.Shape}, v)
	}
}

func full(c *call) Value {
	t := tensor.Type{DType: c.dtype(tensor.F32), Shape: c.shape("size")}
	if x, ok := c.operand("fill_value").(node); ok {
		return c.Expand(c.Cast(c.broadcastable("fill_value", x, t.Shape), t.DType), t.Shape)
	}
	return c.Full(t, mustFit(c.arg("fill_value"), t.DType))
}

func arange(c *call) Value {
	start, end, step := c.arg("start"), c.arg("end"), c.arg("step")
	if end == nil {
		start, end = end, start
	}
	if start == nil {
		start = int64(0)
	}
	from, by := c.toNumber("start", start), c.number("step")
	n := math.Ceil((c.toNumber("end", end) - from) / by)
	if by == 0 {
		panic(c.wrong("step", "other than 0", step))
	}
	if !(n <= math.MaxInt32) {
		panic(mistake("arange from %s to %s by %s has 2^31 elements or more",
			describe(start), describe(end), describe(step)))
	}
	n = max(n, 0)
	d := c.dtype(arithmeticType(start, end, step))
	exact := max(arithmeticType(start, step), d) // the type to compute in, before the cast to d
	if n > 0 {
		mustFit(folded(from+(n-1)*by, exact), exact) // the last element
	}
	x := c.Cast(c.Iota(int(n)), exact)
	if by != 1 {
		x = c.mul(x, c.as(step, exact))
	}
	if from != 0 {
		x = c.add(x, c.as(start, exact))
	}
	return c.Cast(x, d)
}

// linspace computes each element from the nearer end, so that both ends are exact.
func linspace(c *call) Value {
	start, end, n := c.number("start"), c.number("end"), c.intAtLeast("steps", 0)
	step, i := (end-start)/float64(max(n-1, 1)), c.Iota(n)
	from := func(v float64, position int) node {
		return c.add(c.f32(v), c.times(c.Cast(c.sub(i, c.i32(position)), tensor.F32), step))
	}
	return c.Cast(c.where(c.less(i, c.i32(max(n/2, 1))), from(start, 0), from(end, n-1)), c.dtype(tensor.F32))
}

func eye(c *call) Value {
	shape := slices.Repeat(tensor.Shape{c.intAtLeast("n", 0)}, 2)
	if c.has("m") {
		shape[1] = c.intAtLeast("m", 0)
	}
	return c.Cast(c.equal(c.Positions(shape, 0), c.Positions(shape, 1)), c.dtype(tensor.F32))
}

// literal is `tensor`.
func literal(c *call) Value {
	list, ok := c.arg("data").([]Value)
	if !ok {
		v := c.operand("data")
		return c.as(v, c.dtype(promote(v)))
	}
	d := tensor.F32
	if _, items := c.unnest(list); len(items) > 0 {
		d = promote(items...)
	}
	return c.fromList(list, c.dtype(d))
}

// unnest returns the shape of nested lists, and their innermost items in row-major order.
func (c *call) unnest(list []Value) (tensor.Shape, []Value) {
	const mostItems = 1 << 22
	shape := tensor.Shape{len(list)}
	for len(list) > 0 {
		first, ok := list[0].([]Value)
		if !ok {
			break
		}
		shape = append(shape, len(first))
		if len(shape) > graph.MaxRank || cappedProduct(shape) > mostItems {
			panic(mistake("%s takes at most %d items, in lists nested %d deep", c.name, mostItems, graph.MaxRank))
		}
		var inner []Value
		for _, v := range list {
			row, ok := v.([]Value)
			if !ok || len(row) != len(first) {
				panic(mistake("%s needs rows of equal length, but has %s and %s", c.name, describe(first), describe(v)))
			}
			inner = append(inner, row...)
		}
		list = inner
	}
	for _, v := range list {
		if _, ok := dtypeOf(v); !ok {
			panic(mistake("%s takes numbers, in lists nested equally deep, but one item is %s", c.name, describe(v)))
		}
	}
	return shape, list
}

// fromList makes a tensor of nested lists: a literal if they hold only numbers, and otherwise a stack.
func (c *call) fromList(list []Value, d tensor.DType) node {
	shape, items := c.unnest(list)
	if !slices.ContainsFunc(items, func(v Value) bool { _, ok := v.(node); return ok }) {
		return c.constants(d, shape, func(i int) float64 { return mustFit(items[i], d) })
	}
	parts := make([]node, len(items))
	for i, v := range items {
		parts[i] = c.as(v, d)
	}
	return c.unflatten(c.stack(parts, 0), 0, shape...)
}
