package builtin

import (
	"math"
	"strings"

	"tc/internal/ir/graph"
)

// Convolutions. The language's images are channels-first, as PyTorch's are, and the primitives take [N, H, W, C].

// The layouts of an input and a weight, by the number of axes that the filter moves along.
var (
	imageLayouts = [...][]string{
		1: {"[N, C, L]", "[C, L]"}, 2: {"[N, C, H, W]", "[C, H, W]"}, 3: {"[N, C, D, H, W]", "[C, D, H, W]"},
	}
	filterLayouts     = [...]string{1: "[out, in / groups, k]", 2: "[out, in / groups, kh, kw]"}
	transposedLayouts = [...]string{1: "[in, out / groups, k]", 2: "[in, out / groups, kh, kw]"}
)

// heightAndWidth reads an option, such as `stride`, for both axes. A 1-D convolution is a 2-D one of height 1,
// whose option for the height is the smallest allowed value.
func (c *call) heightAndWidth(name string, axes, least int) [2]int {
	both := [2]int{least, least}
	copy(both[2-axes:], c.perAxis(name, axes, least))
	return both
}

// window reads the options of a convolution. A padding given as "same" or "valid" is left at 0, for conv to set.
func (c *call) window(axes int) graph.Window {
	w := graph.Window{
		Stride:   c.heightAndWidth("stride", axes, 1),
		Dilation: c.heightAndWidth("dilation", axes, 1),
		Groups:   c.intAtLeast("groups", 1),
	}
	if _, named := c.arg("padding").(string); !named || strings.HasPrefix(c.name, "conv_transpose") {
		w.Padding = c.heightAndWidth("padding", axes, 0)
	}
	return w
}

// channelsLast takes x, with or without a batch axis, to [N, H, W, C].
func (c *call) channelsLast(x node, axes int) node {
	if x.Rank() == axes+1 {
		x = c.unsqueeze(x, 0)
	}
	if axes == 1 {
		return c.unsqueeze(c.Transpose(x, 1, 2), 1)
	}
	return c.Permute(x, 0, 2, 3, 1)
}

// channelsFirst adds the bias to [N, H, W, C], and gives it the layout of the input x.
func (c *call) channelsFirst(y, x, weight node, axes int) node {
	if bias := c.optionalFloats("bias", y.Shape[3:], weight); bias != nil {
		y = c.add(y, c.Hint(graph.Bias, bias))
	}
	if axes == 1 {
		y = c.Transpose(c.unflatten(y, 1), 1, 2)
	} else {
		y = c.Permute(y, 0, 3, 1, 2)
	}
	return c.Reshape(y, y.Shape[y.Rank()-x.Rank():])
}

// checkFilter checks a weight, and that the input's number of channels is the number that the weight takes.
func (c *call) checkFilter(x, weight node, channels, takes, groups int) {
	for _, size := range weight.Shape[2:] {
		if size < 1 || size > math.MaxInt32 {
			panic(c.wrong("weight", "a filter of at least 1 and less than 2^31 positions on each axis", weight))
		}
	}
	if weight.Shape[0]%groups != 0 {
		panic(mistake("%s: the first axis of the weight, %v, does not divide into %d groups",
			c.name, weight.Type, groups))
	}
	if channels != takes {
		const help = "channels come right after the batch axis: " +
			"move them there with permute, or make the layer take %d"
		panic(mistake("%s: the input, %v, has %s, but the weight, %v, takes %d",
			c.name, x.Type, plural(channels, "channel"), weight.Type, takes).withHelp(help, channels))
	}
}

// conv returns conv1d or conv2d.
func conv(axes int) func(*call) Value {
	return func(c *call) Value {
		x := c.withLayout("x", c.floats("x"), imageLayouts[axes]...)
		weight := c.withLayout("weight", c.floats("weight"), filterLayouts[axes])
		w, image, filter := c.window(axes), c.channelsLast(x, axes), weight
		c.checkFilter(x, weight, image.Shape[3], cappedProduct([]int{weight.Shape[1], w.Groups}), w.Groups)
		if axes == 1 {
			filter = c.unsqueeze(weight, 2)
		}
		for i := range 2 {
			image, _ = c.fitWindow(&w, i, image, 1+i, filter.Shape[2+i], x, weight)
		}
		return c.channelsFirst(c.Conv(w, image, filter), x, weight, axes)
	}
}

// fitWindow applies a padding of "same" to axis i of a window, which moves a filter of some size along an axis of an
// image. It returns the image to convolve, and the filter's positions. x and weight are the arguments, for errors.
func (c *call) fitWindow(w *graph.Window, i int, image node, axis, size int, x, weight node) (node, int) {
	_, named := c.arg("padding").(string)
	if reach := w.Dilation[i] * (size - 1); named && c.choice("padding", "same", "valid") == "same" {
		if w.Stride[i] != 1 {
			panic(mistake(`%s: padding = "same" needs a stride of 1`, c.name).
				withHelp("give the padding as a number, such as %d", reach/2))
		}
		// The primitive pads both ends equally, so an odd position is added at the end here.
		w.Padding[i] = reach / 2
		image = c.padAxis(image, axis, 0, reach%2, "constant", c.f32(0))
	}
	positions := w.Positions(i, image.Shape[axis], size)
	if positions == 0 {
		panic(mistake("%s: the filter, %v, is larger than the padded input, %v", c.name, weight.Type, x.Type).
			withHelp("add padding, or use a smaller kernel"))
	}
	return image, positions
}

// convTranspose returns conv_transpose1d or conv_transpose2d.
func convTranspose(axes int) func(*call) Value {
	return func(c *call) Value {
		x := c.withLayout("x", c.floats("x"), imageLayouts[axes]...)
		weight := c.withLayout("weight", c.floats("weight"), transposedLayouts[axes])
		w, features, extra := c.window(axes), c.channelsLast(x, axes), c.heightAndWidth("output_padding", axes, 0)
		c.checkFilter(x, weight, features.Shape[3], weight.Shape[0], w.Groups)
		filter := weight
		if axes == 1 {
			filter = c.unsqueeze(weight, 2)
		}
		var size [2]int
		for i := range size {
			features, size[i] = c.fitTransposed(w, i, features, 1+i, filter.Shape[2+i], extra[i], x, weight)
		}
		return c.channelsFirst(c.ConvTranspose(w, features, filter, size[0], size[1]), x, weight, axes)
	}
}

// fitTransposed is fitWindow for a transposed convolution, with an output padding of extra. It returns the features to
// convolve, and the length of the result.
func (c *call) fitTransposed(w graph.Window, i int, features node, axis, size, extra int, x, weight node) (node, int) {
	if extra >= max(w.Stride[i], w.Dilation[i]) {
		panic(c.wrong("output_padding", "less than the stride or the dilation", int64(extra)))
	}
	lastStart := cappedProduct([]int{features.Shape[axis], w.Stride[i]}) - w.Stride[i]
	length := lastStart + w.Dilation[i]*(size-1) + 1 - 2*w.Padding[i] + extra
	if length < 1 || features.Shape[axis] == 0 {
		panic(mistake("%s: a padding of %d leaves nothing of %v under the filter %v",
			c.name, w.Padding[i], x.Type, weight.Type))
	}
	// An output padding of a stride or more makes room for further positions of the filter.
	return c.padAxis(features, axis, 0, extra/w.Stride[i], "constant", c.f32(0)), length
}
