package builtin

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// A gridAxis is one axis of an image that grid_sample reads.
type gridAxis struct {
	*call
	size    float64
	corners bool   // align_corners
	padding string // padding_mode
}

// A tap is one of the positions that contribute to each sample, with its weight.
type tap struct{ position, weight node }

// gridSample reads x [N, C, H, W] at the points of a grid [N, P, Q, 2], or the same in three dimensions.
func gridSample(c *call) Value {
	x, grid := c.withLayout("x", c.floats("x"), "[N, C, H, W]", "[N, C, D, H, W]"), c.floats("grid")
	mode, axes := c.choice("mode", "bilinear", "nearest", "bicubic"), x.Rank()-2
	if grid.Rank() != x.Rank() || grid.Shape[0] != x.Shape[0] || grid.Shape[axes+1] != axes {
		panic(mistake("grid_sample: for %v, `grid` must have %d axes, with %d first and %d last, but it is %v",
			x.Type, x.Rank(), x.Shape[0], axes, grid.Type))
	}
	if pixels := x.Shape[2:].Elements(); pixels == 0 || mode == "bicubic" && axes != 2 {
		panic(mistake("grid_sample cannot sample %v with mode %q", x.Type, mode))
	}
	a := gridAxis{call: c, padding: c.choice("padding_mode", "zeros", "border", "reflection")}
	a.corners = c.has("align_corners") && c.bool("align_corners")
	points := c.Reshape(grid, tensor.Shape{x.Shape[0], 1, grid.Shape[1 : axes+1].Elements(), axes})
	taps := []tap{{c.i32(0), c.f32(1)}}
	for axis, size := range x.Shape[2:] { // a point lists the axes from the last to the first
		a.size = float64(size)
		var joint []tap
		for _, own := range a.taps(c.unflatten(c.narrow(points, 3, axes-1-axis, 1), 3), mode) {
			for _, t := range taps {
				position := c.add(c.mul(t.position, c.i32(size)), own.position)
				joint = append(joint, tap{position, c.mul(t.weight, own.weight)})
			}
		}
		taps = joint
	}
	pixels, y := c.Reshape(x, tensor.Shape{x.Shape[0], x.Shape[1], x.Shape[2:].Elements()}), c.f32(0)
	for _, t := range taps {
		y = c.add(y, c.mul(c.Gather(pixels, t.position, 2), t.weight))
	}
	return c.Reshape(y, slices.Concat(x.Shape[:2], grid.Shape[1:axes+1]))
}

// taps takes coordinates, which run from -1 to 1 over the axis, to the positions around each.
func (a gridAxis) taps(coordinate node, mode string) []tap {
	at := a.times(a.sub(a.times(a.add(coordinate, a.f32(1)), a.size), a.f32(1)), 0.5)
	if a.corners {
		at = a.times(a.add(coordinate, a.f32(1)), (a.size-1)/2)
	}
	if mode != "bicubic" {
		at = a.padded(at)
	}
	low := a.Detach(a.Apply(graph.Floor, at), "grid_sample")
	t, next := a.sub(at, low), a.add(low, a.f32(1))
	switch mode {
	case "bilinear":
		return []tap{a.tapAt(low, a.sub(a.f32(1), t)), a.tapAt(next, t)}
	case "nearest": // a tie goes to the even position
		isOdd := a.equal(a.Apply(graph.Mod, low, a.f32(2)), a.f32(1))
		up := a.where(isOdd, a.Apply(graph.LessEqual, a.f32(0.5), t), a.less(a.f32(0.5), t))
		return []tap{a.tapAt(a.where(up, next, low), a.f32(1))}
	}
	const k = cubicCoefficient
	near, far := []float64{k + 2, -(k + 3), 0, 1}, []float64{k, -5 * k, 8 * k, -4 * k} // polynomials of the distance
	var taps []tap
	for i, coefficients := range [][]float64{far, near, near, far} {
		distance, weight := a.sub(t, a.f32(float64(i-1))), a.f32(0)
		if i > 1 {
			distance = a.Apply(graph.Neg, distance)
		}
		for _, coefficient := range coefficients {
			weight = a.add(a.mul(weight, distance), a.f32(coefficient))
		}
		taps = append(taps, a.tapAt(a.padded(a.add(low, a.f32(float64(i-1)))), weight))
	}
	return taps
}

// padded brings a position inside the axis, unless what is outside is zeros.
func (a gridAxis) padded(at node) node {
	if a.padding == "zeros" {
		return at
	}
	low, span := -0.5, a.size
	if a.corners {
		low, span = 0, a.size-1
	}
	if a.padding == "reflection" && span > 0 {
		phase := a.Apply(graph.Mod, a.sub(at, a.f32(low)), a.f32(2*span))
		at = a.add(a.where(a.less(phase, a.f32(span)), phase, a.sub(a.f32(2*span), phase)), a.f32(low))
	}
	return a.clampSide(graph.Min, a.clampSide(graph.Max, at, 0.0), a.size-1).(node)
}

// tapAt gives no weight to a position outside the axis.
func (a gridAxis) tapAt(position, weight node) tap {
	inside := a.Apply(graph.And, a.Apply(graph.LessEqual, a.f32(0), position), a.less(position, a.f32(a.size)))
	return tap{a.Cast(a.zeroUnless(inside, position), tensor.I32), a.zeroUnless(inside, weight)}
}
