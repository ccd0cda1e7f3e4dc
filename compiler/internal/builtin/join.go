package builtin

import (
	"fmt"
	"slices"
)

// maxParts bounds the lists that split, chunk and unbind make.
const maxParts = 1 << 18

// tensors is a list of tensors or numbers, in the type that they promote to.
func (c *call) tensors(name string) []node {
	list, ok := c.arg(name).([]Value)
	if !ok {
		panic(c.wrong(name, "a list of tensors", c.arg(name)).withHelp("write %s([a, b], ...)", c.name))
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
		panic(mistake("cat cannot join %v, which has no axes", first.Type).withHelp("join scalars with stack"))
	}
	axis := c.axis("dim", first)
	for i, x := range parts {
		if x.Rank() != first.Rank() || !slices.Equal(replaceAxis(x.Shape, axis), replaceAxis(first.Shape, axis)) {
			panic(mistake("cat cannot join %v and %v (items 0 and %d) along axis %d", first.Type, x.Type, i, axis).
				withHelp("all other axes must be equal; `dim` chooses the one that may differ"))
		}
	}
	return c.Concat(axis, parts...)
}

func stack(c *call) Value {
	parts := c.tensors("tensors")
	return c.stack(parts, c.resolveAxis("dim", c.int("dim"), parts[0].Rank()+1, parts[0]))
}

func (c *call) stack(parts []node, axis int) node {
	slabs := make([]node, len(parts))
	for i, x := range parts {
		if !x.Equal(parts[0].Type) {
			panic(mistake("%s needs equal shapes, but items 0 and %d are %v and %v", c.name, i, parts[0].Type, x.Type).
				withHelp("to join along an axis that they have, use cat"))
		}
		slabs[i] = c.unsqueeze(x, axis)
	}
	return c.Concat(axis, slabs...)
}

// pieces cuts an axis into n parts of the given size. The last may be shorter.
func (c *call) pieces(x node, axis, n, size int) []Value {
	if n > maxParts {
		panic(mistake("%s would make %d tensors of %v, and the most is %d", c.name, n, x.Type, maxParts).
			withHelp("reshape it, and work on all the parts at once"))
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
		size := c.intAtLeast(name, 1)
		return c.pieces(x, axis, max(ceilDiv(x.Shape[axis], size), 1), size)
	}
	sizes, total := c.shape(name), 0
	for _, size := range sizes {
		total += size
	}
	if total != x.Shape[axis] {
		panic(mistake("split: the sizes %v add up to %d, but axis %d of %v has %d",
			sizes, total, axis, x.Type, x.Shape[axis]))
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
	axis, n := c.axis("dim", x), c.intAtLeast("chunks", 1)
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
