package builtin

// A 3-D convolution is a sum of 2-D ones, one for each depth of the filter, with the depth as a part of the batch.

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// A volume is the checked arguments of a 3-D convolution, with the input as [N, D, H, W, C].
type volume struct {
	x, input, weight          node
	plane                     graph.Window
	stride, padding, dilation int // along the depth
}

func (c *call) volume(filterLayout string, padding []int) volume {
	x := c.withLayout("x", c.floats("x"), imageLayouts[3]...)
	v := volume{x: x, input: x, weight: c.withLayout("weight", c.floats("weight"), filterLayout)}
	if x.Rank() == 4 {
		v.input = c.unsqueeze(x, 0)
	}
	v.input = c.Permute(v.input, 0, 2, 3, 4, 1)
	stride, dilation := c.perAxis("stride", 3, 1), c.perAxis("dilation", 3, 1)
	v.stride, v.padding, v.dilation = stride[0], padding[0], dilation[0]
	v.plane = graph.Window{
		Stride: [2]int(stride[1:]), Padding: [2]int(padding[1:]), Dilation: [2]int(dilation[1:]),
		Groups: c.intAtLeast("groups", 1),
	}
	return v
}

// eachTap calls visit for each depth of the filter that meets the volume, with its 2-D filter. It pairs count positions
// of the features, from first on, with those of the image from start on, which are a stride apart.
func (c *call) eachTap(v volume, image, features int, visit func(filter node, first, start, count int)) {
	const mostTaps = 1 << 10
	if v.weight.Shape[2] > mostTaps {
		panic(c.wrong("weight", "a filter of a depth of at most 1024", v.weight))
	}
	for tap := range v.weight.Shape[2] {
		shift := tap*v.dilation - v.padding
		first, end := ceilDiv(max(-shift, 0), v.stride), min(ceilDiv(max(image-shift, 0), v.stride), features)
		if first < end {
			visit(c.unflatten(c.narrow(v.weight, 2, tap, 1), 2), first, first*v.stride+shift, end-first)
		}
	}
}

// byPlane applies a 2-D operation to each depth of [N, D, H, W, C].
func (c *call) byPlane(x node, apply func(images node) node) node {
	y := apply(c.Reshape(x, slices.Concat(tensor.Shape{x.Shape[:2].Elements()}, x.Shape[2:])))
	return c.unflatten(y, 0, x.Shape[:2]...)
}

// finishVolume adds the bias to [N, D, H, W, C], and gives it the layout of the input.
func (c *call) finishVolume(v volume, y node) node {
	if bias := c.optionalFloats("bias", y.Shape[4:], v.weight); bias != nil {
		y = c.add(y, c.Hint(graph.Bias, bias))
	}
	y = c.Permute(y, 0, 4, 1, 2, 3)
	return c.Reshape(y, y.Shape[y.Rank()-v.x.Rank():])
}

func conv3d(c *call) Value {
	_, named := c.arg("padding").(string)
	padding := make([]int, 3)
	if !named {
		padding = c.perAxis("padding", 3, 0)
	}
	v := c.volume("[out, in / groups, kd, kh, kw]", padding)
	x, filter := v.input, v.weight.Shape
	c.checkFilter(v.x, v.weight, x.Shape[4], cappedProduct([]int{filter[1], v.plane.Groups}), v.plane.Groups)
	depth := graph.Window{Stride: [2]int{v.stride}, Padding: [2]int{v.padding}, Dilation: [2]int{v.dilation}}
	shape := tensor.Shape{x.Shape[0], 0, 0, 0, filter[0]}
	for i, w := range []*graph.Window{&depth, &v.plane, &v.plane} {
		x, shape[1+i] = c.fitWindow(w, max(i-1, 0), x, 1+i, filter[2+i], v.x, v.weight)
	}
	v.padding = depth.Padding[0]
	y := c.Full(tensor.Type{DType: tensor.F32, Shape: shape}, 0)
	c.eachTap(v, x.Shape[1], shape[1], func(filter node, first, start, count int) {
		convolve := func(images node) node { return c.Conv(v.plane, images, filter) }
		if v.stride == 1 { // a few planes too many cost less than a copy of the others
			y = c.AddAt(y, c.narrow(c.byPlane(x, convolve), 1, start, count), 1, first, 1)
		} else {
			y = c.AddAt(y, c.byPlane(c.Slice(x, 1, start, count, v.stride), convolve), 1, first, 1)
		}
	})
	return c.finishVolume(v, y)
}

func convTranspose3d(c *call) Value {
	v := c.volume("[in, out / groups, kd, kh, kw]", c.perAxis("padding", 3, 0))
	x, extra := v.input, c.perAxis("output_padding", 3, 0)
	c.checkFilter(v.x, v.weight, x.Shape[4], v.weight.Shape[0], v.plane.Groups)
	depth := graph.Window{Stride: [2]int{v.stride}, Padding: [2]int{v.padding}, Dilation: [2]int{v.dilation}}
	shape := tensor.Shape{x.Shape[0], 0, 0, 0, cappedProduct([]int{v.weight.Shape[1], v.plane.Groups})}
	for i, w := range []graph.Window{depth, v.plane, v.plane} {
		x, shape[1+i] = c.fitTransposed(w, max(i-1, 0), x, 1+i, v.weight.Shape[2+i], extra[i], v.x, v.weight)
	}
	y := c.Full(tensor.Type{DType: tensor.F32, Shape: shape}, 0)
	c.eachTap(v, shape[1], x.Shape[1], func(filter node, first, start, count int) {
		planes := c.byPlane(x, func(features node) node {
			return c.ConvTranspose(v.plane, features, filter, shape[2], shape[3])
		})
		y = c.AddAt(y, c.narrow(planes, 1, first, count), 1, start, v.stride)
	})
	return c.finishVolume(v, y)
}
