package builtin

import (
	"tc/internal/ir/graph"
)

func (c *call) eps() float64 {
	eps := c.number("eps")
	if !(eps >= 0) {
		panic(c.wrong("eps", "at least 0", c.arg("eps")))
	}
	return eps
}

// applyAlongAxis returns f(y, argument), for an argument that has one value for each position of an axis. If the
// argument is none, it returns y.
func (c *call) applyAlongAxis(f graph.Fn, y node, name string, axis int) node {
	if v := c.optionalFloats(name, y.Shape[axis:axis+1], y); v != nil {
		return c.Apply(f, y, c.placeAt(v, axis, y.Rank()))
	}
	return y
}

// normLast normalizes x over its last axis, and multiplies it by `weight`.
func (c *call) normLast(centered bool) node {
	x := c.withMinRank("x", c.floats("x"), 1)
	if _, ok := c.arg("weight").([]Value); ok {
		panic(c.wrong("weight", "a tensor", c.arg("weight")).
			withHelp("%s acts on the last axis, and takes no normalized_shape", c.name))
	}
	y, _, _ := c.Standardize(x, graph.AxesOf(x.Rank()-1), c.eps(), centered)
	return c.applyAlongAxis(graph.Mul, y, "weight", x.Rank()-1)
}

func rmsNorm(c *call) Value { return c.normLast(false) }

func layerNorm(c *call) Value {
	y := c.normLast(true)
	return c.applyAlongAxis(graph.Add, y, "bias", y.Rank()-1)
}

func groupNorm(c *call) Value {
	x, groups := c.withMinRank("x", c.floats("x"), 2), c.intAtLeast("num_groups", 1)
	if x.Shape[1]%groups != 0 {
		panic(mistake("group_norm: the %d channels of %v do not divide into %d groups", x.Shape[1], x.Type, groups))
	}
	grouped := c.unflatten(x, 1, groups, x.Shape[1]/groups)
	y, _, _ := c.Standardize(grouped, graph.AxesOf(upTo(grouped.Rank())[2:]...), c.eps(), true)
	return c.applyAlongAxis(graph.Add, c.applyAlongAxis(graph.Mul, c.Reshape(y, x.Shape), "weight", 1), "bias", 1)
}

func standardize(c *call) Value {
	x := c.floats("x")
	axes := c.reducedAxes(x)
	y, mean, variance := c.Standardize(x, axes, c.eps(), true)
	return []Value{y, c.dropAxes(mean, axes), c.dropAxes(variance, axes)}
}
