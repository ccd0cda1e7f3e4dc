package builtin

import (
	"math"
	"strings"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// interpolatedLayouts has the input's layout, for the modes that take a fixed number of axes.
var interpolatedLayouts = map[string]string{
	"linear": "[N, C, L]", "bilinear": "[N, C, H, W]", "bicubic": "[N, C, H, W]", "trilinear": "[N, C, D, H, W]",
}

// A resizing takes one axis from one size to another. Positions are computed in f32, as PyTorch's are.
type resizing struct {
	from, to int
	scale    float32 // input positions per output position
	corners  bool    // align_corners
}

// interpolate resizes the axes after [N, C], one at a time.
func interpolate(c *call) Value {
	x := c.withMinRank("x", c.tensor("x"), 3)
	mode := c.choice("mode", "nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear", "area")
	if layout, ok := interpolatedLayouts[mode]; ok {
		c.withLayout("x", x, layout)
	} else if c.has("align_corners") {
		panic(mistake("interpolate: `align_corners` has no meaning with mode %q", mode))
	}
	resizings := c.resizings(x)
	if !strings.HasPrefix(mode, "nearest") {
		x = c.Cast(x, tensor.F32)
	}
	for i, r := range resizings {
		x = c.resize(x, 2+i, r, mode)
	}
	return x
}

func (c *call) resizings(x node) []resizing {
	if c.has("size") == c.has("scale_factor") {
		panic(mistake("interpolate needs either `size` or `scale_factor`").
			withHelp("write interpolate(x, scale_factor = 2)"))
	}
	all, factors := make([]resizing, x.Rank()-2), c.list("scale_factor")
	if !c.has("size") && len(factors) != 1 && len(factors) != len(all) {
		panic(c.wrong("scale_factor", "a number or a list of "+plural(len(all), "number"), c.arg("scale_factor")))
	}
	for i := range all {
		r := resizing{from: x.Shape[2+i], corners: c.has("align_corners") && c.bool("align_corners")}
		if c.has("size") {
			r.to = c.perAxis("size", len(all), 1)[i]
			r.scale = float32(r.from) / float32(r.to)
		} else if factor := c.toNumber("scale_factor", factors[i%len(factors)]); factor > 0 {
			r.to, r.scale = int(min(float64(r.from)*factor, graph.MaxElements)), float32(1/factor)
		}
		if r.from == 0 || r.to == 0 {
			panic(mistake("interpolate would take axis %d of %v from size %d to %d", 2+i, x.Type, r.from, r.to))
		}
		if r.corners {
			r.scale = float32(r.from-1) / float32(max(r.to-1, 1))
		}
		all[i] = r
	}
	return all
}

// How many input positions contribute to one output position.
const (
	linearTaps = 2
	cubicTaps  = 4
)

func (c *call) resize(x node, axis int, r resizing, mode string) node {
	multiple := r.to%r.from == 0 && r.scale == float32(r.from)/float32(r.to)
	switch {
	case r.to == r.from && (multiple || mode != "bicubic" && mode != "nearest-exact"):
		return x
	case mode == "area" && r.from%r.to == 0:
		return c.unflatten(c.Mean(c.unflatten(x, axis, r.to, r.from/r.to), graph.AxesOf(axis+1)), axis+1)
	case mode == "area":
		return c.blend(x, axis, r, r.from/r.to+2, r.area) // a window may partly cover a position at each end
	case mode == "bicubic":
		return c.blend(x, axis, r, cubicTaps, r.cubic)
	case strings.HasSuffix(mode, "linear"):
		return c.blend(x, axis, r, linearTaps, r.linear)
	case multiple:
		return c.repeatEach(x, axis, r.to/r.from)
	}
	offset := map[string]float32{"nearest-exact": 0.5}[mode]
	return c.take(x, axis, c.constants(tensor.I32, tensor.Shape{r.to}, func(i int) float64 {
		return float64(min(int((float32(i)+offset)*r.scale), r.from-1))
	}))
}

// blend makes each output position i a weighted sum of `taps` input positions. tap gives the kth of those, which is
// then clamped to the axis.
func (c *call) blend(x node, axis int, r resizing, taps int, tap func(i, k int) (source int, weight float64)) node {
	shape := tensor.Shape{r.to, taps}
	sources := c.constants(tensor.I32, shape, func(i int) float64 {
		source, _ := tap(i/taps, i%taps)
		return float64(min(max(source, 0), r.from-1))
	})
	weights := c.constants(tensor.F32, shape, func(i int) float64 {
		_, weight := tap(i/taps, i%taps)
		return weight
	})
	return c.unflatten(c.sum(c.mul(c.take(x, axis, sources), c.placeAt(weights, axis, x.Rank()+1)), axis+1), axis+1)
}

// centre is where output position i lies in the input.
func (r resizing) centre(i int) float64 {
	if r.corners {
		return float64(r.scale * float32(i))
	}
	return float64(float32(r.scale*(float32(i)+0.5)) - 0.5)
}

func (r resizing) linear(i, k int) (int, float64) {
	at := max(r.centre(i), 0)
	source := int(at) + k
	return source, 1 - math.Abs(at-float64(source))
}

// cubicCoefficient is the a of Keys's cubic convolution kernel, as PyTorch has it.
const cubicCoefficient = -0.75

func (r resizing) cubic(i, k int) (int, float64) {
	const a = cubicCoefficient
	source := math.Floor(r.centre(i)) + float64(k-1)
	d := math.Abs(r.centre(i) - source)
	if d <= 1 {
		return int(source), ((a+2)*d-(a+3))*d*d + 1
	}
	return int(source), a * (((d-5)*d+8)*d - 4)
}

func (r resizing) area(i, k int) (int, float64) {
	start, end := i*r.from/r.to, ceilDiv((i+1)*r.from, r.to)
	if start+k >= end {
		return start, 0
	}
	return start + k, 1 / float64(end-start)
}
