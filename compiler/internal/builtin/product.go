package builtin

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

func matmul(c *call) Value { return c.product(c.operand("x"), c.operand("other")) }

// product follows NumPy: a vector is a row on the left and a column on the right.
func (c *call) product(left, right Value) node {
	d := arithmeticType(left, right)
	x, y := c.as(left, d), c.as(right, d)
	cannot := func() *Error { return mistake("%s cannot multiply %s by %s", c.name, describe(left), describe(right)) }
	if x.Rank() == 0 || y.Rank() == 0 {
		panic(cannot().withHelp("scale with `*`"))
	}
	rows, columns := x, y
	if x.Rank() == 1 {
		rows = c.unsqueeze(x, 0)
	}
	if y.Rank() == 1 {
		columns = c.unsqueeze(y, 1)
	}
	if k, other := x.Shape[x.Rank()-1], columns.Shape[columns.Rank()-2]; k != other {
		e := cannot().withHelp("the left side's last axis must equal the right side's rows")
		if y.Shape[y.Rank()-1] == k {
			e = e.withHelp("transpose the right side with `.T`")
		}
		e.Message += ": the inner sizes are " + describe(int64(k)) + " and " + describe(int64(other))
		panic(e)
	}
	if _, ok := graph.Broadcast(rows.Shape[:rows.Rank()-2], columns.Shape[:columns.Rank()-2]); !ok {
		panic(cannot().withHelp("the axes before the last two must be equal or 1"))
	}
	z := c.matrixProduct(rows, columns)
	var added graph.Axes
	if x.Rank() == 1 {
		added |= graph.AxesOf(z.Rank() - 2)
	}
	if y.Rank() == 1 {
		added |= graph.AxesOf(z.Rank() - 1)
	}
	return c.dropAxes(z, added)
}

// matrixProduct is MatMul, for integers too.
func (c *call) matrixProduct(x, y node) node {
	if x.DType == tensor.F32 {
		return c.MatMul(x, y)
	}
	terms := c.mul(c.unsqueeze(x, x.Rank()), c.unsqueeze(y, y.Rank()-2))
	return c.unflatten(c.sum(terms, terms.Rank()-2), terms.Rank()-2)
}

// linear adds the bias while the product is still a matrix, so that the sum can fuse into the product's kernel.
func linear(c *call) Value {
	x, weight := c.withMinRank("x", c.floats("x"), 1), c.withLayout("weight", c.floats("weight"), "[out, in]")
	leading, in, out := x.Shape[:x.Rank()-1], x.Shape[x.Rank()-1], weight.Shape[0]
	if in != weight.Shape[1] {
		panic(mistake("linear: the input is %v, but the weight, %v, takes a last axis of %d, not %d",
			describe(c.arg("x")), weight.Type, weight.Shape[1], in).
			withHelp("make the layer nn.Linear(%d, %d), or give it an input that ends in %d", in, out, weight.Shape[1]))
	}
	y := c.MatMul(c.Reshape(x, tensor.Shape{leading.Elements(), in}), c.Transpose(weight, 0, 1))
	if bias := c.optionalFloats("bias", tensor.Shape{out}, weight); bias != nil {
		y = c.add(y, c.Hint(graph.Bias, bias))
	}
	return c.Reshape(y, slices.Concat(leading, tensor.Shape{out}))
}
