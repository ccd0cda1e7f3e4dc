package cpu_test

import (
	"math"
	"slices"

	"tc/internal/devicetest"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// cases reach each way in which a kernel is printed, at sizes that have tails and several tasks.
var cases = map[string]func(*devicetest.Case){
	"elementwise": elementwise, "transposes": transposes, "rows": rows, "columns": columns,
	"transposed rows": transposedRows, "indexes": indexes, "attention": attention, "masks": masks,
	"wide heads": wideHeads,
}

func elementwise(c *devicetest.Case) {
	for _, shape := range [][]int{{1}, {3}, {16}, {70_001}, {301, 2}, {9, 33, 131}} {
		x, bias := c.Floats(shape...), c.Floats(shape[len(shape)-1])
		c.Output(c.Apply(graph.Tanh, c.Apply(graph.Mul, c.Apply(graph.Add, x, bias), c.Random(1<<40, shape))))
	}
	for _, slice := range []struct{ start, step int }{{99, -2}, {47, -1}, {5, 2}} {
		c.Output(c.Slice(c.Floats(7, 100), 1, slice.start, 48, slice.step))
	}
	c.Output(c.Concat(1, c.Floats(5, 19), c.Floats(5, 1)), c.Positions(tensor.Shape{3, 21}, 1))
	bytes, flags := c.Ints(tensor.U8, 256, 37), c.Ints(tensor.Bool, 2, 37)
	c.Output(
		c.Apply(graph.Xor, bytes, c.Ints(tensor.U8, 256, 37)),
		c.Apply(graph.Less, flags, c.Ints(tensor.Bool, 2, 37)),
		c.Apply(graph.Where, flags, bytes, c.Scalar(tensor.U8, 200)),
		c.Cast(bytes, tensor.F32), c.Cast(flags, tensor.I32),
	)
}

func transposes(c *devicetest.Case) {
	c.Output(c.Transpose(c.Floats(3, 70, 130), 1, 2), c.Permute(c.Floats(4, 3, 40, 9), 0, 2, 3, 1),
		c.Apply(graph.Add, c.Transpose(c.Floats(300, 256), 0, 1), c.Floats(256, 300)),
		c.Transpose(c.Ints(tensor.U8, 256, 35, 50), 0, 1), c.Transpose(c.Ints(tensor.Bool, 2, 20, 18), 0, 1))
}

func rows(c *devicetest.Case) {
	for _, shape := range [][]int{{65, 2}, {130, 204}, {3, 50_257}} {
		x := c.Floats(shape...)
		c.OutputWithGradients(c.Softmax(x, 1), x)
	}
	x := c.Floats(5, 7, 33)
	y, _, _ := c.Standardize(x, graph.AxesOf(0, 2), 1e-5, true)
	c.OutputWithGradients(y, x)
	c.Output(c.ArgMax(c.Floats(9, 77), 1), c.Reduce(graph.Max, c.Ints(tensor.I32, 1000, 4, 19), graph.AxesOf(1)))
}

// transposedRows reduces views that are dense along different axes.
func transposedRows(c *devicetest.Case) {
	x, y := c.Floats(131, 70), c.Floats(70, 131)
	difference := c.Apply(graph.Sub, x, c.Transpose(y, 0, 1))
	c.OutputWithGradients(c.Softmax(difference, 1), x, y)
	c.Output(c.Reduce(graph.Max, c.Apply(graph.Mul, x, c.Transpose(y, 0, 1)), graph.AxesOf(0, 1)))
	pixels := c.Apply(graph.Add, c.Floats(3, 37, 50), c.Transpose(c.Floats(3, 50, 37), 1, 2))
	normal, _, _ := c.Standardize(pixels, graph.AxesOf(1, 2), 1e-5, true)
	c.Output(c.Transpose(normal, 1, 2))
}

func columns(c *devicetest.Case) {
	x := c.Floats(3000, 70)
	y, _, _ := c.Standardize(x, graph.AxesOf(0), 1e-5, true)
	c.OutputWithGradients(y, x)
	x = c.Floats(3, 20, 37)
	c.OutputWithGradients(c.Softmax(x, 1), x)
	c.Output(c.Reduce(graph.Add, c.Apply(graph.Mul, c.Floats(4, 107, 1), c.Floats(4, 107, 600)), graph.AxesOf(1)),
		c.Reduce(graph.Min, c.Floats(5, 3, 6, 16), graph.AxesOf(0, 2)))
}

func indexes(c *devicetest.Case) {
	table := c.Floats(50, 200)
	c.OutputWithGradients(c.Gather(table, c.Ints(tensor.I32, 60, 700, 1), 0), table)
	c.OutputWithGradients(c.Gather(table, c.Ints(tensor.I32, 220, 50, 19), 1), table)
	for _, shape := range [][]int{{100}, {37, 50}} {
		factors, terms := c.Apply(graph.Tanh, c.Floats(shape...)), c.Floats(shape...)
		c.OutputWithGradients(c.Scan(factors, terms), factors, terms)
	}
	ties := c.Ints(tensor.I32, 20, 40, 300)
	withNaNs := c.Apply(graph.Sqrt, c.Floats(3, 41)) // half are NaNs
	c.Output(c.Scan(c.Scalar(tensor.I32, 3), ties), c.TopK(ties, 7), c.TopK(withNaNs, 41), c.TopK(c.Floats(2, 999), 1))
	c.Output(c.BottomK(ties, 7), c.BottomK(withNaNs, 41))
}

type heads struct{ batch, heads, keyHeads, queries, keys, depth, width int }

func (h heads) attend(c *devicetest.Case, op graph.Attention, mask *graph.Node) {
	q := c.Transpose(c.Floats(h.batch, h.queries, h.heads, h.depth), 1, 2)
	k, v := c.Floats(h.batch, h.keyHeads, h.keys, h.depth), c.Floats(h.batch, h.keyHeads, h.keys, h.width)
	op.Scale = float32(1 / math.Sqrt(float64(h.depth)))
	c.OutputWithGradients(c.Attention(op, q, k, v, mask), q, k, v)
}

func attention(c *devicetest.Case) {
	heads{3, 4, 4, 64, 64, 32, 32}.attend(c, graph.Attention{Causal: true}, nil)
	heads{1, 2, 1, 301, 301, 20, 7}.attend(c, graph.Attention{Causal: true, Dropout: 0.25, Call: 1 << 50}, nil)
	heads{4, 4, 2, 1, 70, 51, 1}.attend(c, graph.Attention{}, nil)
}

func masks(c *devicetest.Case) {
	h := heads{2, 2, 2, 37, 70, 8, 8}
	h.attend(c, graph.Attention{}, c.Ints(tensor.Bool, 2, 2, 1, 1, 70))
	h.attend(c, graph.Attention{}, c.Transpose(c.Floats(70, 37), 0, 1))
	// Some rows have nothing to attend to.
	h.attend(c, graph.Attention{}, c.Apply(graph.And, c.Ints(tensor.Bool, 2, 37, 70), c.Ints(tensor.Bool, 2, 37, 1)))
}

func wideHeads(c *devicetest.Case) {
	heads{1, 2, 1, 18, 18, 2000, 1500}.attend(c, graph.Attention{Causal: true}, nil)
}

// largeShapes is random layouts, broadcasts and reductions, at sizes that are cut into tasks.
func largeShapes(c *devicetest.Case) {
	pick := func(choices ...int) int { return choices[c.Rand.IntN(len(choices))] }
	for range 4 {
		shape := tensor.Shape{}
		for len(shape) < 4 && shape.Elements() < 2000 {
			shape = append(shape, pick(2, 3, 9, 16, 17, 40, 65, 130))
		}
		operand := func() *graph.Node {
			order, stored := c.Rand.Perm(len(shape)), make([]int, len(shape))
			if pick(0, 1) == 0 {
				slices.Sort(order)
			}
			for axis, from := range order {
				stored[from] = pick(1, shape[axis], shape[axis], shape[axis])
			}
			return c.Expand(c.Permute(c.Floats(stored...), order...), shape)
		}
		x := c.Apply(graph.Mul, operand(), operand())
		axes := graph.Axes(c.Rand.IntN(1 << len(shape)))
		top := c.Reduce(graph.Max, x, axes)
		y := c.Apply(graph.Exp, c.Apply(graph.Sub, x, top))
		sum := c.Apply(graph.Add, operand(), c.Apply(graph.Div, y, c.Mean(y, axes)))
		c.Output(sum, top, c.Apply(graph.Sub, operand(), operand()))
	}
	h := heads{
		batch: pick(1, 3), heads: pick(2, 6), keyHeads: pick(1, 2),
		queries: pick(3, 16, 33, 100, 140), keys: pick(5, 64, 65, 150), depth: pick(1, 12, 33), width: pick(4, 24, 40),
	}
	op := graph.Attention{Causal: pick(0, 1) == 0, Dropout: float32(pick(0, 0, 1)) / 2}
	if op.Causal {
		h.keys = h.queries
	}
	masks := []*graph.Node{nil, c.Floats(h.queries, h.keys), c.Ints(tensor.Bool, 2, h.heads, 1, h.keys)}
	h.attend(c, op, masks[pick(0, 1, 2)])
}
