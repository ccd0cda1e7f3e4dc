package builtin

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// The functions that extend or rotate an axis: pad, roll and repeat_interleave.

func pad(c *call) Value {
	x, amounts := c.tensor("x"), c.ints("pad")
	mode := c.choice("mode", "constant", "reflect", "replicate", "circular")
	if len(amounts)%2 != 0 || len(amounts) > 2*x.Rank() {
		panic(mistake("pad: %v is not a pair of amounts for each of the last axes of %v",
			tensor.Shape(amounts), x.Type).
			withHelp("write [left, right] or [left, right, top, bottom]: the last axis comes first"))
	}
	value := c.Scalar(x.DType, 0)
	if c.has("value") {
		value = c.broadcastable("value", c.as(c.operand("value"), x.DType), nil)
		if mode != "constant" {
			panic(mistake("pad: `value` has no meaning with mode %q", mode))
		}
	}
	for i := range len(amounts) / 2 {
		axis, before, after := x.Rank()-1-i, amounts[2*i], amounts[2*i+1]
		size := x.Shape[axis]
		most, limited := map[string]int{"reflect": max(size-1, 0), "circular": size}[mode]
		cutsTooMuch := min(before, 0)+min(after, 0) < -size
		addsTooMuch := limited && max(before, after) > most
		if cutsTooMuch || addsTooMuch || mode == "replicate" && size == 0 {
			panic(mistake("pad: axis %d of %v is too short to take [%d, %d] with mode %q",
				axis, x.Type, before, after, mode))
		}
		x = c.padAxis(x, axis, before, after, mode, value)
	}
	return x
}

// padAxis lengthens an axis at both ends. A negative amount shortens it.
func (c *call) padAxis(x node, axis, before, after int, mode string, value node) node {
	size := x.Shape[axis]
	kept := c.narrow(x, axis, max(-before, 0), size+min(before, 0)+min(after, 0))
	// margin makes the n positions to add at one end. edge is the position at that end, and inward is the direction
	// from there into the axis: 1 or -1.
	margin := func(n, edge, inward int) node {
		switch {
		case n <= 0:
			return c.narrow(x, axis, 0, 0)
		case mode == "replicate":
			return c.Expand(c.narrow(x, axis, edge, 1), replaceAxis(x.Shape, axis, n))
		case mode == "reflect":
			return c.Slice(x, axis, max(edge+inward*n, edge+inward), n, -1)
		case mode == "circular":
			return c.narrow(x, axis, max(inward*(size-n), 0), n)
		}
		return c.Expand(value, replaceAxis(x.Shape, axis, n))
	}
	return c.Concat(axis, margin(before, 0, 1), kept, margin(after, size-1, -1))
}

func roll(c *call) Value {
	whole, shifts, dims := c.tensor("x"), c.ints("shifts"), c.ints("dims")
	x := whole
	if len(dims) == 0 {
		x, dims = c.flat(x), []int{0}
	}
	if len(shifts) != len(dims) {
		panic(mistake("roll has %s for %s", plural(len(shifts), "shift"), plural(len(dims), "axis")).
			withHelp("give one of `dims` for each of `shifts`"))
	}
	for i, dim := range dims {
		axis := c.resolveAxis("dims", dim, x.Rank(), x)
		if size := x.Shape[axis]; size > 0 {
			shift := (shifts[i]%size + size) % size
			x = c.Concat(axis, c.narrow(x, axis, size-shift, shift), c.narrow(x, axis, 0, size-shift))
		}
	}
	return c.Reshape(x, whole.Shape)
}

func repeatInterleave(c *call) Value {
	x, axis := c.alongOrFlat(c.tensor("x"))
	repeats := c.shape("repeats")
	if len(repeats) == 1 && x.DType == tensor.Bool && repeats[0] > 0 { // a mask, which as a lookup can be made in tiles
		positions := c.Iota(x.Shape[axis] * repeats[0])
		return c.take(x, axis, c.Apply(graph.FloorDiv, positions, c.i32(repeats[0])))
	}
	if len(repeats) == 1 {
		return c.repeatEach(x, axis, repeats[0])
	}
	if len(repeats) != x.Shape[axis] {
		panic(mistake("repeat_interleave has %s for axis %d of %v", plural(len(repeats), "repeat"), axis, x.Type).
			withHelp("give one int, or one for each position"))
	}
	total := 0
	// Replace repeats with its running totals, in which a binary search finds each output position's source.
	for i, n := range repeats {
		total = min(total+n, graph.MaxElements)
		repeats[i] = total
	}
	return c.take(x, axis, c.constants(tensor.I32, tensor.Shape{total}, func(i int) float64 {
		source, _ := slices.BinarySearch(repeats, i+1)
		return float64(source)
	}))
}

// repeatEach repeats each position of an axis n times.
func (c *call) repeatEach(x node, axis, n int) node {
	size := x.Shape[axis]
	copies := c.Expand(c.unflatten(x, axis, size, 1), replaceAxis(x.Shape, axis, size, n))
	return c.Reshape(copies, replaceAxis(x.Shape, axis, size*n))
}
