package builtin

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// Attribute is x.shape, x.ndim, x.dtype or x.T. For any other name it returns false.
func Attribute(c *Context, x *graph.Node, name string) (Value, bool, error) {
	switch name {
	case "shape":
		sizes := make([]Value, x.Rank())
		for axis, size := range x.Shape {
			sizes[axis] = int64(size)
		}
		return sizes, true, nil
	case "ndim":
		return int64(x.Rank()), true, nil
	case "dtype":
		return x.DType, true, nil
	case "T":
		if x.Rank() < 2 {
			return nil, true, mistake("`.T` swaps the last two axes, but %v has %s", x.Type, plural(x.Rank(), "axis")).
				withHelp("for a column, write x[:, none]")
		}
		return c.Transpose(x, x.Rank()-2, x.Rank()-1), true, nil
	}
	return nil, false, nil
}

func reshape(c *call) Value {
	x, asked := c.tensor("x"), tensor.Shape(c.ints("shape"))
	shape, have := slices.Clone(asked), x.Shape.Elements()
	free := slices.Index(shape, -1)
	if free >= 0 {
		shape[free] = 1
	}
	if slices.ContainsFunc(shape, func(size int) bool { return size < 0 }) {
		panic(mistake("cannot reshape %v to %v: only one size may be -1, and no other negative", x.Type, asked))
	}
	switch want := cappedProduct(shape); {
	case free >= 0 && (want == 0 || have%want != 0):
		panic(mistake("cannot reshape %v to %v: its %d elements do not divide by %d", x.Type, asked, have, want))
	case free >= 0:
		shape[free] = have / want
	case want != have && want <= graph.MaxElements:
		panic(mistake("cannot reshape %v to %v: it has %d elements, not %d", x.Type, asked, have, want).
			withHelp("write -1 for the one size that follows from the others"))
	}
	return c.Reshape(x, shape)
}

func flatten(c *call) Value {
	x := c.tensor("x")
	if x.Rank() == 0 {
		x = c.flat(x)
	}
	first, last := c.axis("start_dim", x), c.axis("end_dim", x)
	if first > last {
		panic(mistake("flatten: `start_dim` is axis %d of %v, which is after `end_dim`, axis %d", first, x.Type, last))
	}
	merged := x.Shape[first : last+1].Elements()
	return c.Reshape(x, slices.Concat(x.Shape[:first], tensor.Shape{merged}, x.Shape[last+1:]))
}

func transpose(c *call) Value {
	x := c.tensor("x")
	return c.Transpose(x, c.axis("dim0", x), c.axis("dim1", x))
}

func permute(c *call) Value {
	x := c.tensor("x")
	order := c.axes("dims", x)
	if len(order) != x.Rank() {
		panic(mistake("permute: %v has %s, but %v names %d",
			x.Type, plural(x.Rank(), "axis"), tensor.Shape(c.ints("dims")), len(order)).
			withHelp("name every axis once, or swap two with transpose(x, i, j)"))
	}
	return c.Permute(x, order...)
}

func squeeze(c *call) Value {
	x := c.tensor("x")
	axes := upTo(x.Rank())
	if c.has("dim") {
		axes = c.axes("dim", x)
	}
	return c.dropAxes(x, graph.AxesOf(slices.DeleteFunc(axes, func(axis int) bool { return x.Shape[axis] != 1 })...))
}

func unsqueeze(c *call) Value {
	x := c.tensor("x")
	return c.unsqueeze(x, c.resolveAxis("dim", c.int("dim"), x.Rank()+1, x))
}

func expand(c *call) Value {
	x, asked := c.tensor("x"), tensor.Shape(c.ints("size"))
	shape, extra := slices.Clone(asked), len(asked)-x.Rank()
	if extra < 0 {
		panic(mistake("cannot expand %v to %v, which has fewer axes", x.Type, asked))
	}
	for axis, size := range asked {
		if axis >= extra && size == -1 {
			shape[axis] = x.Shape[axis-extra]
		} else if size < 0 || axis >= extra && x.Shape[axis-extra] != 1 && x.Shape[axis-extra] != size {
			panic(mistake("cannot expand %v to %v", x.Type, asked).
				withHelp("only an axis of size 1 grows, new axes go in front, and -1 keeps a size"))
		}
	}
	return c.Expand(x, shape)
}

func flip(c *call) Value {
	x := c.tensor("x")
	if !c.has("dims") {
		panic(mistake("flip needs the argument `dims`").withHelp("name the axes, as in flip(x, [-1])"))
	}
	for _, axis := range c.axes("dims", x) {
		x = c.reversed(x, axis)
	}
	return x
}

// triangle returns `tril` or `triu`.
func triangle(lower bool) func(*call) Value {
	return func(c *call) Value {
		x := c.withMinRank("x", c.tensor("x"), 2)
		matrix := x.Shape[x.Rank()-2:]
		diagonal := min(max(c.int("diagonal"), -matrix[0]), matrix[1])
		edge, column := c.add(c.Positions(matrix, 0), c.i32(diagonal)), c.Positions(matrix, 1)
		if lower {
			return c.zeroUnless(c.Apply(graph.LessEqual, column, edge), x)
		}
		return c.zeroUnless(c.Apply(graph.LessEqual, edge, column), x)
	}
}
