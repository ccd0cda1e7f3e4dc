package builtin

import (
	"fmt"
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// maxParts bounds the lists that split, chunk and unbind make.
const maxParts = 1 << 18

// tensors is a list of tensors or numbers, in the type that they promote to.
func (c *call) tensors(name string) []node {
	list, ok := c.arg(name).([]Value)
	if !ok {
		panic(c.wrong(name, "a list of tensors", c.arg(name)).try("write %s([a, b], ...)", c.name))
	}
	if len(list) == 0 {
		panic(mistake("%s needs at least one tensor, but the list is empty", c.name))
	}
	parts, d := make([]node, len(list)), promote(list...)
	for i, v := range list {
		if _, ok := dtypeOf(v); !ok {
			panic(c.wrong(fmt.Sprintf("%s[%d]", name, i), "a tensor", v))
		}
		parts[i] = c.as(v, d)
	}
	return parts
}

func cat(c *call) Value {
	parts := c.tensors("tensors")
	first := parts[0]
	if first.Rank() == 0 {
		panic(mistake("cat cannot join %v, which has no axes", first.Type).try("join scalars with stack"))
	}
	axis := c.axis("dim", first)
	for i, x := range parts {
		if x.Rank() != first.Rank() || !slices.Equal(replaced(x.Shape, axis), replaced(first.Shape, axis)) {
			panic(mistake("cat cannot join %v and %v (items 0 and %d) along axis %d", first.Type, x.Type, i, axis).
				try("all other axes must be equal; `dim` chooses the one that may differ"))
		}
	}
	return c.Concat(axis, parts...)
}

func stack(c *call) Value {
	parts := c.tensors("tensors")
	return c.stack(parts, c.wrap("dim", c.int("dim"), parts[0].Rank()+1, parts[0]))
}

func (c *call) stack(parts []node, axis int) node {
	slabs := make([]node, len(parts))
	for i, x := range parts {
		if !x.Equal(parts[0].Type) {
			panic(mistake("%s needs equal shapes, but items 0 and %d are %v and %v", c.name, i, parts[0].Type, x.Type).
				try("to join along an axis that they have, use cat"))
		}
		slabs[i] = c.unsqueeze(x, axis)
	}
	return c.Concat(axis, slabs...)
}

// pieces cuts an axis into n parts of a size, the last of which may fall short.
func (c *call) pieces(x node, axis, n, size int) []Value {
	if n > maxParts {
		panic(mistake("%s would make %d tensors of %v, and the most is %d", c.name, n, x.Type, maxParts).try("reshape it, and work on all the parts at once"))
	}
	parts := make([]Value, n)
	for i := range parts {
		parts[i] = c.narrow(x, axis, i*size, min(size, x.Shape[axis]-i*size))
	}
	return parts
}

func split(c *call) Value {
	const name = "split_size_or_sections"
	x := c.tensor("x")
	axis := c.axis("dim", x)
	if _, ok := c.arg(name).([]Value); !ok {
		size := c.intFrom(name, 1)
		return c.pieces(x, axis, max(ceilDiv(x.Shape[axis], size), 1), size)
	}
	sizes, total := c.shape(name), 0
	for _, size := range sizes {
		total += size
	}
	if total != x.Shape[axis] {
		panic(mistake("split: the sizes %v add up to %d, but axis %d of %v has %d", sizes, total, axis, x.Type, x.Shape[axis]))
	}
	parts, start := make([]Value, len(sizes)), 0
	for i, size := range sizes {
		parts[i] = c.narrow(x, axis, start, size)
		start += size
	}
	return parts
}

func chunk(c *call) Value {
	x := c.tensor("x")
	axis, n := c.axis("dim", x), c.intFrom("chunks", 1)
	size := ceilDiv(x.Shape[axis], n)
	if size > 0 {
		n = ceilDiv(x.Shape[axis], size)
	}
	return c.pieces(x, axis, n, size)
}

func unbind(c *call) Value {
	x := c.tensor("x")
	axis := c.axis("dim", x)
	parts := c.pieces(x, axis, x.Shape[axis], 1)
	for i, part := range parts {
		parts[i] = c.unflatten(part.(node), axis)
	}
	return parts
}

func pad(c *call) Value {
	x, amounts := c.tensor("x"), c.ints("pad")
	mode := c.choice("mode", "constant", "reflect", "replicate", "circular")
	if len(amounts)%2 != 0 || len(amounts) > 2*x.Rank() {
		panic(mistake("pad: %v is not a pair of amounts for each of the last axes of %v", tensor.Shape(amounts), x.Type).
			try("write [left, right] or [left, right, top, bottom]: the last axis comes first"))
	}
	value := c.Scalar(x.DType, 0)
	if c.has("value") {
		if value = c.fits("value", c.as(c.operand("value"), x.DType), nil); mode != "constant" {
			panic(mistake("pad: `value` has no meaning with mode %q", mode))
		}
	}
	for i := range len(amounts) / 2 {
		axis, before, after := x.Rank()-1-i, amounts[2*i], amounts[2*i+1]
		size := x.Shape[axis]
		most, limited := map[string]int{"reflect": max(size-1, 0), "circular": size}[mode]
		if min(before, 0)+min(after, 0) < -size || limited && max(before, after) > most || mode == "replicate" && size == 0 {
			panic(mistake("pad: axis %d of %v is too short to take [%d, %d] with mode %q", axis, x.Type, before, after, mode))
		}
		x = c.padAxis(x, axis, before, after, mode, value)
	}
	return x
}

// padAxis lengthens an axis at both ends. A negative amount shortens it.
func (c *call) padAxis(x node, axis, before, after int, mode string, value node) node {
	size := x.Shape[axis]
	kept := c.narrow(x, axis, max(-before, 0), size+min(before, 0)+min(after, 0))
	margin := func(n, edge, inward int) node {
		switch {
		case n <= 0:
			return c.narrow(x, axis, 0, 0)
		case mode == "replicate":
			return c.Expand(c.narrow(x, axis, edge, 1), replaced(x.Shape, axis, n))
		case mode == "reflect":
			return c.Slice(x, axis, max(edge+inward*n, edge+inward), n, -1)
		case mode == "circular":
			return c.narrow(x, axis, max(inward*(size-n), 0), n)
		}
		return c.Expand(value, replaced(x.Shape, axis, n))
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
		panic(mistake("roll has %s for %s", count(len(shifts), "shift"), count(len(dims), "axis")).try("give one of `dims` for each of `shifts`"))
	}
	for i, dim := range dims {
		axis := c.wrap("dims", dim, x.Rank(), x)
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
	if len(repeats) == 1 {
		return c.repeatEach(x, axis, repeats[0])
	}
	if len(repeats) != x.Shape[axis] {
		panic(mistake("repeat_interleave has %s for axis %d of %v", count(len(repeats), "repeat"), axis, x.Type).try("give one int, or one for each position"))
	}
	total := 0
	for i, n := range repeats {
		total = min(total+n, graph.MaxElements)
		repeats[i] = total
	}
	return c.take(x, axis, c.constants(tensor.I32, tensor.Shape{total}, func(i int) float64 {
		source, _ := slices.BinarySearch(repeats, i+1)
		return float64(source)
	}))
}

func (c *call) repeatEach(x node, axis, n int) node {
	size := x.Shape[axis]
	copies := c.Expand(c.unflatten(x, axis, size, 1), replaced(x.Shape, axis, size, n))
	return c.Reshape(copies, replaced(x.Shape, axis, size*n))
}
