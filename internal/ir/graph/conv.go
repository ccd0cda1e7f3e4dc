package graph

import "tc/internal/ir/tensor"

// A Window says how a two-dimensional convolution moves, by height and by width.
type Window struct {
	Stride, Padding, Dilation [2]int
	Groups                    int
}

// Conv relates an image [N, H, W, C], a filter [K, C/Groups, R, S] and features [N, P, Q, K]. It makes one of
// the three from the other two, which it takes in that order. So one primitive is the convolution, the
// transposed convolution and the filter's gradient, and the gradient of each is another Conv.
type Conv struct {
	Window
	Makes ConvPart
}

// A ConvPart is one of a convolution's three tensors.
type ConvPart int

// The parts.
const (
	Image ConvPart = iota
	Filter
	Features
)

// Name implements Op.
func (c Conv) Name() string {
	return [...]string{"conv_transpose", "conv_filter_grad", "conv"}[c.Makes]
}

// Positions is how many times a filter of the given size fits along an axis (0 or 1) of an image.
func (w Window) Positions(axis, image, filter int) int {
	room := image + 2*w.Padding[axis] - w.Dilation[axis]*(filter-1) - 1
	if room < 0 {
		return 0
	}
	return room/w.Stride[axis] + 1
}

// Conv makes features from a channels-last image.
func (b *Builder) Conv(w Window, image, filter *Node) *Node {
	require(image.Rank() == 4 && filter.Rank() == 4, "conv", image, filter)
	x, f := image.Shape, filter.Shape
	features := tensor.Shape{x[0], w.Positions(0, x[1], f[2]), w.Positions(1, x[2], f[3]), f[0]}
	return b.conv(Conv{w, Features}, features, image, filter)
}

// ConvTranspose makes a channels-last image of the given height and width from features.
func (b *Builder) ConvTranspose(w Window, features, filter *Node, height, width int) *Node {
	require(features.Rank() == 4 && filter.Rank() == 4, "conv_transpose", features, filter)
	image := tensor.Shape{features.Shape[0], height, width, filter.Shape[1] * w.Groups}
	return b.conv(Conv{w, Image}, image, filter, features)
}

func (b *Builder) conv(c Conv, shape tensor.Shape, first, second *Node) *Node {
	require(c.relates(shape, first, second), c.Name(), first, second)
	t := tensor.Type{DType: tensor.F32, Shape: shape}
	if first.Shape.Elements() == 0 || second.Shape.Elements() == 0 {
		return b.Full(t, 0)
	}
	if c.Makes == Image && c.spans(1, shape, first.Shape) && shape[2] > 1 {
		return b.imageByRows(c, shape, first, second)
	}
	return b.add(c, t, first, second)
}

// spans reports whether a filter covers an axis of the image exactly, so that it has one position there.
func (w Window) spans(axis int, image, filter tensor.Shape) bool {
	return w.Groups == 1 && w.Padding[axis] == 0 && image[1+axis] == filter[2+axis]
}

// imageByRows makes an image that is as wide as its filter, with each row as the channels of one pixel, or all rows if
// it is as high too. A pixel has one tap along such an axis, and a transposed convolution would try them all.
func (b *Builder) imageByRows(c Conv, image tensor.Shape, filter, features *Node) *Node {
	k, height, taps := filter.Shape[0], image[1], filter.Shape[2]
	c.Stride[1] = 1 // a filter with one position never moves, and a stride would multiply a back end's work
	if c.spans(0, image, filter.Shape) {
		height, taps, c.Stride[0] = 1, 1, 1
	}
	channels := filter.Shape[1:].Elements() / taps
	rows := b.Reshape(b.Permute(filter, 0, 2, 3, 1), tensor.Shape{k, taps, 1, channels})
	folded := b.conv(c, tensor.Shape{image[0], height, 1, channels}, b.Permute(rows, 0, 3, 1, 2), features)
	return b.Reshape(folded, image)
}

// ConvParts takes something about a convolution's result and about each of its two operands, such as their
// shapes, and returns the three in the order image, filter, features.
func ConvParts[T any](makes ConvPart, result, first, second T) (image, filter, features T) {
	switch makes {
	case Image:
		return result, first, second
	case Filter:
		return first, result, second
	}
	return first, second, result
}

// Compute implements Computer.
func (c Conv) Compute(in, out []tensor.Tensor) {
	x, f, y := ConvParts(c.Makes, out[0].Shape, in[0].Shape, in[1].Shape)
	first, second := tensor.As[float32](in[0].Data), tensor.As[float32](in[1].Data)
	sums := make([]float64, out[0].Shape.Elements())
	taps := f[2] * f[3]
	for pixel := range y[:3].Elements() {
		for tap := range taps {
			row := pixel/y[2]%y[1]*c.Stride[0] + tap/f[3]*c.Dilation[0] - c.Padding[0]
			column := pixel%y[2]*c.Stride[1] + tap%f[3]*c.Dilation[1] - c.Padding[1]
			if row < 0 || row >= x[1] || column < 0 || column >= x[2] {
				continue
			}
			source := ((pixel/(y[1]*y[2])*x[1]+row)*x[2] + column) * x[3]
			for k := range f[0] {
				// Positions in the image, the filter and the features, for the first channel of k's group.
				ix, iw, iy := source+k/(f[0]/c.Groups)*f[1], k*f[1]*taps+tap, pixel*f[0]+k
				for end := ix + f[1]; ix < end; ix, iw = ix+1, iw+taps {
					switch c.Makes {
					case Image:
						sums[ix] += float64(first[iw]) * float64(second[iy])
					case Filter:
						sums[iw] += float64(first[ix]) * float64(second[iy])
					case Features:
						sums[iy] += float64(first[ix]) * float64(second[iw])
					}
				}
			}
		}
	}
	for i, sum := range sums {
		out[0].Set(i, sum)
	}
}

func (c Conv) gradient(b *Builder, n, g *Node, operand int) *Node {
	image, filter, features := ConvParts(c.Makes, g, n.In[0], n.In[1])
	part := ConvPart(operand)
	if part >= c.Makes { // the operands skip the part that is made
		part++
	}
	others := [...][2]*Node{Image: {filter, features}, Filter: {image, features}, Features: {image, filter}}[part]
	return b.conv(Conv{c.Window, part}, n.In[operand].Shape, others[0], others[1])
}

func (c Conv) wellTyped(n *Node) bool {
	return len(n.In) == 2 && n.DType == tensor.F32 && c.relates(n.Shape, n.In[0], n.In[1])
}

func (Conv) passesGradient(int) bool { return true }

// relates reports whether two operands make a result of the given shape.
func (c Conv) relates(result tensor.Shape, first, second *Node) bool {
	x, f, y := ConvParts(c.Makes, result, first.Shape, second.Shape)
	return first.DType == tensor.F32 && second.DType == tensor.F32 &&
		x[3] == f[1]*c.Groups && f[0]%c.Groups == 0 && y[3] == f[0] &&
		y[1] == c.Positions(0, x[1], f[2]) && y[2] == c.Positions(1, x[2], f[3])
}
