package builtin

import (
	"math"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// The functions that work along axes: reductions, softmax, cumulative sums and products, topk and sort.

// reducedAxes are those that `dim` names, or all.
func (c *call) reducedAxes(x node) graph.Axes {
	axes := c.axes("dim", x)
	if len(axes) == 0 {
		axes = upTo(x.Rank())
	}
	return graph.AxesOf(axes...)
}

// reduce folds the axes that `dim` names, and then drops them unless `keepdim`.
func (c *call) reduce(x node, fold func(node, graph.Axes) node) node {
	axes := c.reducedAxes(x)
	if c.bool("keepdim") {
		return fold(x, axes)
	}
	return c.dropAxes(fold(x, axes), axes)
}

// dropAxes removes the given axes, which have size 1.
func (c *call) dropAxes(x node, axes graph.Axes) node {
	var shape tensor.Shape
	for axis, size := range x.Shape {
		if !axes.Has(axis) {
			shape = append(shape, size)
		}
	}
	return c.Reshape(x, shape)
}

// extent is the product of the sizes of the given axes.
func extent(x node, axes graph.Axes) int {
	n := 1
	for axis, size := range x.Shape {
		if axes.Has(axis) {
			n *= size
		}
	}
	return n
}

func (c *call) needElements(x node, axes graph.Axes) {
	if extent(x, axes) == 0 {
		panic(mistake("%s has nothing to choose from in %v", c.name, x.Type))
	}
}

// summable is the argument `x`, as f32 or i32.
func (c *call) summable() node { return c.as(c.operand("x"), arithmeticType(c.arg("x"))) }

func sum(c *call) Value {
	return c.reduce(c.summable(), func(x node, axes graph.Axes) node { return c.Reduce(graph.Add, x, axes) })
}

func mean(c *call) Value { return c.reduce(c.floats("x"), c.Mean) }

func logSumExp(c *call) Value { return c.reduce(c.floats("x"), c.LogSumExp) }

// extremeAlong returns `amax` or `amin`.
func extremeAlong(f graph.Fn) func(*call) Value {
	return func(c *call) Value {
		return c.reduce(c.summable(), func(x node, axes graph.Axes) node {
			c.needElements(x, axes)
			return c.Cast(c.Reduce(f, x, axes), promote(c.arg("x")))
		})
	}
}

func variance(c *call) Value { return c.reduce(c.floats("x"), c.variance) }

func deviation(c *call) Value { return c.Root(c.reduce(c.floats("x"), c.variance)) }

func (c *call) variance(x node, axes graph.Axes) node {
	correction, _ := number(c.bool("unbiased"))
	if c.has("correction") {
		correction = c.number("correction")
	}
	d := c.sub(x, c.Mean(x, axes))
	return c.div(c.Reduce(graph.Add, c.mul(d, d), axes), c.f32(max(float64(extent(x, axes))-correction, 0)))
}

func norm(c *call) Value { return c.reduce(c.floats("x"), c.norm) }

func (c *call) norm(x node, axes graph.Axes) node {
	p := c.number("p")
	if !(p > 0) {
		panic(c.wrong("p", "above 0", c.arg("p")).withHelp("to name an axis, write dim = %s", describe(c.arg("p"))))
	}
	if p == 2 {
		return c.Root(c.Reduce(graph.Add, c.mul(x, x), axes))
	}
	x = c.Apply(graph.Abs, x)
	if math.IsInf(p, 1) {
		return c.Reduce(graph.Max, x, axes)
	}
	total := c.Reduce(graph.Add, c.power(x, p), axes)
	if p == 1 {
		return total
	}
	// The root's slope at 0 is infinite, and a norm's is taken to be 0.
	isZero := c.equal(total, c.f32(0))
	return c.where(isZero, c.f32(0), c.power(c.where(isZero, c.f32(1), total), 1/p))
}

func normalize(c *call) Value {
	x, eps := c.floats("x"), c.f32(c.number("eps"))
	length := c.norm(x, c.reducedAxes(x))
	return c.div(x, c.where(c.less(length, eps), eps, length))
}

// along returns x with at least one axis, and the axis that `dim` names.
func (c *call) along(x node) (node, int) {
	axis := c.resolveAxis("dim", c.int("dim"), max(x.Rank(), 1), x)
	if x.Rank() == 0 {
		x = c.flat(x)
	}
	return x, axis
}

// alongOrFlat is along, but takes all elements in row-major order if `dim` is none.
func (c *call) alongOrFlat(x node) (node, int) {
	if !c.has("dim") {
		return c.flat(x), 0
	}
	return c.along(x)
}

func softmax(f func(*graph.Builder, node, int) node) func(*call) Value {
	return func(c *call) Value {
		x := c.floats("x")
		rows, axis := c.along(x)
		return c.Reshape(f(c.Builder, rows, axis), x.Shape)
	}
}

// reverseOrder maps larger values to smaller ones: -x for floats, and -1-x for integers, which cannot overflow.
func (c *call) reverseOrder(x node) node {
	if x.DType == tensor.F32 {
		return c.Apply(graph.Neg, x)
	}
	return c.sub(c.i32(-1), x)
}

// argExtreme returns `argmax` or `argmin`.
func argExtreme(f graph.Fn) func(*call) Value {
	return func(c *call) Value {
		return c.reduce(c.summable(), func(x node, axes graph.Axes) node {
			c.needElements(x, axes)
			rows, axis := c.alongOrFlat(x)
			if f == graph.Min {
				rows = c.reverseOrder(rows)
			}
			best := c.ArgMax(rows, axis)
			if best.Rank() != x.Rank() {
				return c.Reshape(best, unitShape(x.Rank()))
			}
			return best
		})
	}
}

// cumulative returns `cumsum` or `cumprod`. Both are the scan y[i] = factor[i]*y[i-1] + term[i] along the last
// axis. A sum has factors of 1, and a product has terms of 0 after the first.
func cumulative(f graph.Fn) func(*call) Value {
	return func(c *call) Value {
		whole := c.summable()
		x, axis := c.alongOrFlat(whole)
		last := x.Rank() - 1
		x = c.Transpose(x, axis, last)
		if f == graph.Add {
			x = c.Scan(c.Scalar(x.DType, 1), x)
		} else {
			x = c.Scan(x, c.zeroUnless(c.equal(c.Positions(x.Shape, last), c.i32(0)), x))
		}
		x = c.Transpose(x, axis, last)
		if whole.Rank() == 0 {
			return c.Reshape(x, nil)
		}
		return x
	}
}

func topK(c *call) Value {
	x := c.withMinRank("x", c.tensor("x"), 1)
	k, axis := c.intAtLeast("k", 0), c.axis("dim", x)
	c.bool("sorted") // only checked: the result is always sorted
	if k > x.Shape[axis] {
		panic(mistake("topk: `k` is %d, but axis %d of %v has only %d", k, axis, x.Type, x.Shape[axis]))
	}
	return c.sorted(x, axis, k, c.bool("largest"))
}

func sort(c *call) Value {
	x := c.withMinRank("x", c.tensor("x"), 1)
	axis := c.axis("dim", x)
	c.bool("stable") // only checked: it always is
	return c.sorted(x, axis, x.Shape[axis], c.bool("descending"))
}

func argsort(c *call) Value { return sort(c).([]Value)[1] }

// sorted returns the first k values of an axis in order, and their positions. A NaN is larger than any number.
func (c *call) sorted(x node, axis, k int, descending bool) []Value {
	last := x.Rank() - 1
	rows := c.Transpose(x, axis, last)
	find := c.BottomK
	if descending {
		find = c.TopK
	}
	index := find(c.as(rows, arithmeticType(x)), k)
	if k > 0 {
		rows = c.Gather(rows, index, last)
	}
	return []Value{c.Transpose(c.narrow(rows, last, 0, k), axis, last), c.Transpose(index, axis, last)}
}
