package devicetest

import (
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// ReadStored fills a case with each way of reading a variable in some format. Rows of 70 start anywhere in a block.
func ReadStored(format tensor.DType) func(*Case) {
	return func(c *Case) {
		even, odd := c.Read(c.Stored(format, 48, 128)), c.Read(c.Stored(format, 37, 70))
		part := c.Slice(c.Slice(odd, 0, 3, 30, 1), 1, 69, 50, -1)
		c.Output(
			c.MatMul(c.Floats(9, 128), c.Transpose(even, 0, 1)), c.MatMul(c.Floats(9, 37), odd),
			c.MatMul(c.Slice(odd, 0, 5, 20, 1), c.Floats(70, 19)), c.MatMul(c.Floats(1, 128), c.Transpose(even, 0, 1)),
			c.Gather(odd, c.Ints(tensor.I32, 37, 6, 1), 0), c.Gather(even, c.Ints(tensor.I32, 128, 48, 5), 1),
			c.Apply(graph.Add, c.Transpose(part, 0, 1), c.Floats(50, 30)), even,
		)
	}
}

// WriteStored fills a case with each way of writing a variable in some format, from numbers that every back end
// computes exactly.
func WriteStored(format tensor.DType) func(*Case) {
	return func(c *Case) {
		for i, shape := range []tensor.Shape{{3, 128}, {7, 31}, {5}} {
			v := c.Stored(format, shape...)
			x := c.Apply(graph.Sub, c.Random(uint64(i), shape), c.Scalar(tensor.F32, 0.5))
			if format == tensor.BF16 {
				x = c.Apply(graph.RoundDithered, x, c.Dither(uint64(i), 2, shape))
			}
			before := c.Read(v)
			c.Assign(v, x)
			c.Output(c.Apply(graph.Sub, c.Read(v), before))
		}
	}
}
