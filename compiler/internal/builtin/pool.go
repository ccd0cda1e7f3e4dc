package builtin

import (
	"math"
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// maxTaps is the longest window that is computed as one strided slice (a tap) for each of its positions.
const maxTaps = 8

// A pooling is how a window moves along one axis. Pooling in several dimensions is one of these for each.
type pooling struct {
	axis, size, positions             int // size is the input's length, and positions the output's
	kernel, stride, padding, dilation int
}

// poolings returns the pooling of the last axes. The width comes first, so that a maximum chooses the first of
// equal values in row-major order.
func (c *call) poolings(x node, dilation []int) []pooling {
	axes := len(dilation)
	kernel, padding := c.perAxis("kernel_size", axes, 1), c.perAxis("padding", axes, 0)
	stride := kernel
	if len(c.list("stride")) > 0 {
		stride = c.perAxis("stride", axes, 1)
	}
	var all []pooling
	for i := axes - 1; i >= 0; i-- {
		axis := x.Rank() - axes + i
		p := pooling{
			axis: axis, size: x.Shape[axis],
			kernel: kernel[i], stride: stride[i], padding: padding[i], dilation: dilation[i],
		}
		if 2*p.padding > p.kernel {
			panic(mistake("%s: a padding of %d is more than half the kernel's size, %d", c.name, p.padding, p.kernel))
		}
		room := p.size + 2*p.padding - p.span() // how far the window can move
		if c.bool("ceil_mode") {
			// One more window may extend past the end, if it starts before the padding there.
			room = min(room+p.stride-1, p.size+p.padding-1)
		}
		if room < 0 || p.size == 0 {
			panic(mistake("%s: the window, %v, is larger than the padded input, %v",
				c.name, tensor.Shape(kernel), x.Type).withHelp("use a smaller kernel, or pool fewer times"))
		}
		p.positions = room/p.stride + 1
		all = append(all, p)
	}
	return all
}

// span is how many input positions one window extends over.
func (p pooling) span() int { return p.dilation*(p.kernel-1) + 1 }

// isTiling reports whether the windows neither overlap nor leave gaps.
func (p pooling) isTiling() bool { return p.stride == p.kernel && p.dilation == 1 }

// padToWindows pads or cuts the axis to just what the windows cover.
func (c *call) padToWindows(x node, p pooling, fill float64) node {
	covered := (p.positions-1)*p.stride + p.span()
	return c.padAxis(x, p.axis, p.padding, covered-p.padding-p.size, "constant", c.Scalar(x.DType, fill))
}

// windows replaces the axis, after padToWindows, with two: [positions, kernel].
func (c *call) windows(x node, p pooling) node {
	if p.isTiling() {
		return c.unflatten(x, p.axis, p.positions, p.kernel)
	}
	shape := tensor.Shape{p.positions, p.kernel}
	starts := c.mul(c.Positions(shape, 0), c.i32(p.stride))
	offsets := c.mul(c.Positions(shape, 1), c.i32(p.dilation))
	return c.take(x, p.axis, c.add(starts, offsets))
}

// foldTaps combines the elements of each window in order. x comes from padToWindows.
func (c *call) foldTaps(x node, p pooling, combine func(sofar, next node) node) node {
	tap := func(i int) node {
		if p.isTiling() { // the gradients of these slices are concatenated, rather than added into zeros
			return c.unflatten(c.narrow(c.windows(x, p), p.axis+1, i, 1), p.axis+1)
		}
		return c.Slice(x, p.axis, i*p.dilation, p.positions, p.stride)
	}
	y := tap(0)
	for i := 1; i < p.kernel; i++ {
		y = combine(y, tap(i))
	}
	return y
}

// maxPool selects an element instead of using Max, so that the first of equal values gets all the gradient. A
// window with a NaN gives NaN.
func (c *call) maxPool(axes int) Value {
	x := c.withLayout("x", c.summable(), imageLayouts[axes]...)
	for _, p := range c.poolings(x, c.perAxis("dilation", axes, 1)) {
		x = c.padToWindows(x, p, graph.Max.Identity(x.DType))
		if p.kernel <= maxTaps {
			x = c.foldTaps(x, p, func(best, next node) node {
				return c.where(c.Apply(graph.Or, c.less(best, next), c.Apply(graph.NotEqual, next, next)), next, best)
			})
			continue
		}
		x = c.firstLargest(c.windows(x, p), p.axis+1)
	}
	return c.Cast(x, promote(c.arg("x")))
}

// firstLargest replaces an axis by the first of its largest elements.
func (c *call) firstLargest(x node, axis int) node {
	chosen := c.equal(c.Positions(x.Shape, axis), c.ArgMax(x, axis))
	return c.unflatten(c.sum(c.zeroUnless(chosen, x), axis), axis)
}

// inDimensions returns a built-in that works on a number of axes.
func inDimensions(axes int, f func(*call, int) Value) func(*call) Value {
	return func(c *call) Value { return f(c, axes) }
}

func (c *call) avgPool(axes int) Value {
	x := c.withLayout("x", c.floats("x"), imageLayouts[axes]...)
	all := c.poolings(x, unitShape(axes))
	for _, p := range all {
		x = c.padToWindows(x, p, 0)
		if p.kernel <= maxTaps && !p.isTiling() {
			x = c.foldTaps(x, p, c.add)
		} else {
			x = c.unflatten(c.sum(c.windows(x, p), p.axis+1), p.axis+1)
		}
	}
	if axes > 1 && c.has("divisor_override") {
		return c.times(x, 1/float64(c.intAtLeast("divisor_override", 1)))
	}
	counts := c.windowCounts(x, all[0])
	for _, p := range all[1:] {
		counts = c.mul(counts, c.windowCounts(x, p))
	}
	return c.mul(x, c.div(c.f32(1), counts))
}

// windowCounts returns how many positions each window averages over, in a shape that broadcasts to the result y.
func (c *call) windowCounts(y node, p pooling) node {
	low, high := 0, p.size
	if c.bool("count_include_pad") {
		low, high = -p.padding, p.size+p.padding
	}
	if low == -p.padding && (p.positions-1)*p.stride-p.padding+p.kernel <= high {
		return c.f32(float64(p.kernel))
	}
	shape := slices.Concat(tensor.Shape{p.positions}, unitShape(y.Rank()-1-p.axis))
	return c.constants(tensor.F32, shape, func(i int) float64 {
		start := i*p.stride - p.padding
		return math.Max(float64(min(start+p.kernel, high)-max(start, low)), 1)
	})
}
