package c

// This file chooses how to do a convolution, and prints the general methods. One kernel makes the features
// (the forward pass), the image's gradient or the filter's gradient. A tap is one position of the filter's window.
//
//	Image     [images, rows, columns, channels]         the layer's input
//	Features  [images, rows, columns, features]         its output, whose channels are called features
//	Filter    [features, channels of one group, rows, columns]

import (
	"fmt"
	"math"
	"math/bits"

	"tc/codegen/internal/clike"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

var convPrinter = printer{
	source:    func(k *kernel.Kernel) source { return convMethodOf(k).source() },
	workspace: func(k *kernel.Kernel) int { return convMethodOf(k).workspace() },
	seconds:   func(k *kernel.Kernel) float64 { return convMethodOf(k).seconds() },
}

// A convMethod is one way to do a convolution.
type convMethod interface {
	source() source
	workspace() int
	seconds() float64
}

func convMethodOf(k *kernel.Kernel) convMethod {
	c := conv{Conv: k.Heavy.(*kernel.Conv), kernel: k, merged: 1}
	if w, ok := c.winograd(); ok && !c.Direct {
		return w
	}
	switch {
	case c.taps() == 1 && c.Groups == 1 && c.Stride == [2]int{1, 1} && c.Padding == [2]int{}:
		return matMulOf(c.asMatMul())
	case c.Groups > 1 && c.groupChannels() == 1 && c.groupFeatures() == 1:
		return depthwiseConv{c}
	}
	if method, ok := c.narrow(); ok {
		return method
	}
	if c.Makes == graph.Filter {
		return filterConv{c.mergeGroups()}
	}
	return pixelConv{c.mergeGroups()}
}

// A conv is a convolution with its kernel.
type conv struct {
	*kernel.Conv
	kernel *kernel.Kernel
	merged int // how many of the program's groups mergeGroups has joined into each of Conv's
}

// mergeGroups joins groups that are narrower than the widest vector, as if the filter had zeros between them.
func (c conv) mergeGroups() conv {
	c.merged = max(1, maxLanes/max(c.groupChannels(), c.groupFeatures()))
	for c.Groups%c.merged != 0 {
		c.merged--
	}
	wider := *c.Conv
	wider.Groups /= c.merged
	wider.Filter = tensor.Shape{c.Filter[0], c.Filter[1] * c.merged, c.Filter[2], c.Filter[3]}
	c.Conv = &wider
	return c
}

func (c conv) taps() int           { return c.Filter[2] * c.Filter[3] }
func (c conv) groupChannels() int  { return c.Filter[1] }
func (c conv) groupFeatures() int  { return c.Filter[0] / c.Groups }
func (c conv) pixels() int         { return c.Features[:3].Elements() }
func (c conv) filterBytes() int    { return c.Filter.Elements() * tensor.F32.Size() }
func (c conv) dtype() tensor.DType { return c.kernel.Operands[c.First].DType }

// operands gives the kernel's operand for each part. The part that it makes has none.
func (c conv) operands() (image, filter, features int) {
	const none = -1
	return graph.ConvParts(c.Makes, none, c.First, c.Second)
}

// sourceAndResult returns the shape that the window slides over, and the shape that it fills.
func (c conv) sourceAndResult() (source, result tensor.Shape) {
	if c.Makes == graph.Image {
		return c.Features, c.Image
	}
	return c.Image, c.Features
}

// asMatMul restates a 1 x 1 convolution, with no stride, padding or groups, as a matrix product.
func (c conv) asMatMul() *kernel.Kernel {
	pixels, channels, features := c.pixels(), c.Filter[1], c.Filter[0]
	imageAt, filterAt, featuresAt := c.operands()
	view := func(operand int, strides ...int) kernel.View { return kernel.View{Operand: operand, Strides: strides} }
	var op kernel.MatMul
	switch c.Makes {
	case graph.Features:
		op = kernel.MatMul{M: pixels, N: features, K: channels}
		op.A, op.B = view(imageAt, channels, 1), view(filterAt, 1, channels)
	case graph.Image:
		op = kernel.MatMul{M: pixels, N: channels, K: features}
		op.A, op.B = view(featuresAt, features, 1), view(filterAt, channels, 1)
	case graph.Filter:
		op = kernel.MatMul{M: features, N: channels, K: pixels}
		op.A, op.B = view(featuresAt, 1, features), view(imageAt, channels, 1)
	}
	k := *c.kernel
	k.Heavy = &op
	return &k
}

// prologue prints what every method's source starts with: the kernel's fused loop, and the shapes as macros.
func (c conv) prologue() *text {
	var t text
	t.epilogueWithPrefetch(c.kernel)
	image, filter, features := c.operands()
	slidOver := image
	if c.Makes == graph.Image {
		slidOver = features
	}
	t.define("MAKES_IMAGE", c.Makes == graph.Image, "MAKES_FILTER", c.Makes == graph.Filter)
	t.define("ELEMENT", elementType(c.dtype()))
	t.define("SOURCE_OPERAND", slidOver, "FILTER_OPERAND", filter, "FEATURES_OPERAND", features)
	t.define("IMAGES", c.Image[0], "GROUPS", c.Groups, "MERGED", c.merged, "MERGES", c.merged > 1)
	t.define("GROUP_CHANNELS", c.groupChannels(), "GROUP_FEATURES", c.groupFeatures(), "TAPS", c.taps())
	source, result := c.sourceAndResult()
	t.defineAxes("IMAGE", c.Image[1:])
	t.defineAxes("FEATURES", c.Features[1:])
	t.defineAxes("SOURCE", source[1:])
	t.defineAxes("RESULT", result[1:])
	t.defineAxes("FILTER", c.Filter[2:])
	t.defineAxes("STRIDE", c.Stride[:])
	t.defineAxes("PADDING", c.Padding[:])
	t.defineAxes("DILATION", c.Dilation[:])
	return &t
}

// defineAxes defines NAME_H and NAME_W as the first two values.
func (t *text) defineAxes(name string, values []int) {
	t.define(name+"_H", values[0], name+"_W", values[1])
}

func convSource(t *text, phases ...phase) source {
	return source{[]string{"conv.h"}, t.String(), phases}
}

// patches describes what conv_patch.h gathers (im2col): for each pixel of a grid, some channels at each tap.
//
// The gradient of an image under a stride is split into cosets: sets of pixels whose positions are equal modulo the
// stride. With a stride of 2 and 3 taps, say, the even pixels get taps 0 and 2, and the odd ones get tap 1. Each
// coset is then a convolution of stride 1.
type patches struct {
	grid             [2]int // the pixels to make, in one image and one coset
	stride, dilation [2]int // in the source: from one pixel of the grid to the next, and from one tap to the next
	channels, cosets int
	period           [2]int // the distance in the filter from one tap of a coset to the next
	taps             int    // the most that a coset has
}

func (c conv) patches() patches {
	one := [2]int{1, 1}
	if c.Makes != graph.Image {
		return patches{
			grid: [2]int(c.Features[1:]), stride: c.Stride, dilation: c.Dilation,
			channels: c.groupChannels(), cosets: 1, period: one, taps: c.taps(),
		}
	}
	p := patches{stride: one, channels: c.groupFeatures(), cosets: c.Stride[0] * c.Stride[1], taps: 1}
	for axis, stride := range c.Stride {
		common := gcd(stride, c.Dilation[axis])
		p.grid[axis] = clike.CeilDiv(c.Image[1+axis], stride)
		p.dilation[axis], p.period[axis] = c.Dilation[axis]/common, stride/common
		p.taps *= clike.CeilDiv(c.Filter[2+axis], p.period[axis])
	}
	return p
}

// featuresRead gives the features that the first pixels of all cosets read along an axis, in an image's gradient.
// Pixel p reads feature f through position p + padding - f * stride of the window.
func featuresRead(window, stride, padding int) (first, count int) {
	first = clike.CeilDiv(padding+1+window*(stride-1), stride) - window // kept positive for the division
	return first, clike.CeilDiv(padding, stride) - first + 1
}

func (p patches) define(t *text) {
	t.define("PATCH_CHANNELS", p.channels, "COSETS", p.cosets)
	t.defineAxes("GRID", p.grid[:])
	t.defineAxes("PATCH_STRIDE", p.stride[:])
	t.defineAxes("PATCH_DILATION", p.dilation[:])
	t.defineAxes("PERIOD", p.period[:])
}

// A pixelConv makes features or an image's gradient, as a product of patches and the filter: see conv_pixels.h.
type pixelConv struct{ conv }

// repacksFilter reports whether a first phase must copy the filter to the workspace, in the layout of a product's B.
func (c pixelConv) repacksFilter() bool { return c.taps() > 1 || c.merged > 1 }

// product is of A [pixels, taps x channels], which is gathered, and B [taps x channels, result channels].
func (c pixelConv) product() product {
	patches := c.patches()
	_, result := c.sourceAndResult()
	p := product{
		jobs: c.Groups * patches.cosets,
		m:    c.Image[0] * patches.grid[0] * patches.grid[1],
		n:    result[3] / c.Groups,
		k:    patches.taps * patches.channels,
		a:    factor{dtype: c.dtype(), gathered: true},

		bytes: c.kernel.Bytes(), epilogue: len(c.kernel.Loop.Body),
	}
	p.b = factor{dtype: tensor.F32, step: p.n, outer: 1, rounded: c.dtype() == tensor.BF16}
	if !c.repacksFilter() {
		p.b.dtype = c.dtype()
		if c.Makes == graph.Features {
			p.b.step, p.b.outer = 1, p.k
		}
	}
	return p
}

func (c pixelConv) source() source {
	t := c.prologue()
	c.patches().define(t)
	multiply := c.product().print(t, "conv_cosets.h", "conv_pixels.h", "conv_patch.h")
	if !c.repacksFilter() {
		return convSource(t, multiply)
	}
	return convSource(t, phase{run: "k_arrange", tasks: "ARRANGE_TASKS"}, multiply)
}

func (c pixelConv) workspace() int { return oneIf(c.repacksFilter()) * c.filterBytes() }

func (c pixelConv) seconds() float64 { return c.product().seconds(c.kernel, c.FLOPs()) }

// A filterConv makes a filter's gradient, as a product of the features and patches: see conv_filter.h.
type filterConv struct{ conv }

// splits is the number of parts into which a filter's gradient cuts the pixels, so that threads can share them.
// Each part has partial sums of its own in the workspace. It is a power of two, and at most limit.
func (c conv) splits(limit int) int {
	const (
		maxSplits       = 32
		maxPartialBytes = 5 << 20 // of all the parts' sums
		minPixels       = 512     // in a part
	)
	splits := max(1, min(limit, maxSplits, maxPartialBytes/c.filterBytes(), c.pixels()/minPixels))
	return 1 << (bits.Len(uint(splits)) - 1)
}

// product is of A [features, pixels] and B [pixels, taps x channels], which is gathered.
func (c filterConv) product() product {
	depth := clike.CeilDiv(c.pixels(), c.splits(math.MaxInt))
	return product{
		jobs:  c.Groups * clike.CeilDiv(c.pixels(), depth),
		m:     c.groupFeatures(),
		n:     c.taps() * c.groupChannels(),
		k:     depth,
		a:     factor{dtype: c.dtype(), outer: 1, step: c.Filter[0]},
		b:     factor{dtype: c.dtype(), gathered: true},
		bytes: c.kernel.Bytes(),
	}
}

func (c filterConv) source() source {
	t, p := c.prologue(), c.product()
	c.patches().define(t)
	sum := c.sumSplits(t, p.jobs/c.Groups, 0)
	return convSource(t, p.print(t, "conv_filter.h", "conv_patch.h"), sum)
}

// sumSplits prints the phase that adds up the partial sums, which start offset floats into the workspace:
// after the operand that Winograd's method stores there.
func (c conv) sumSplits(t *text, splits, offset int) phase {
	t.define("SPLITS", splits, "STORED_FLOATS", offset)
	t.paste("conv_total.h")
	return phase{run: "k_total", tasks: fmt.Sprint(c.Filter[0])}
}

func (c filterConv) workspace() int { return c.product().jobs / c.Groups * c.filterBytes() }

func (c filterConv) seconds() float64 { return c.product().seconds(c.kernel, c.FLOPs()) }

// A depthwiseConv has one channel in each group: see conv_depthwise.h.
type depthwiseConv struct{ conv }

// parts is how many arrays of the filter's size the workspace holds: partial sums, or else the one repacked filter.
func (c depthwiseConv) parts() int {
	if c.Makes != graph.Filter {
		return 1
	}
	return c.splits(c.Features[0] * c.Features[1])
}

func (c depthwiseConv) source() source {
	t := c.prologue()
	phases := []phase{{run: "k_arrange", tasks: "1"}, {run: "k_depthwise", tasks: "IMAGES * RESULT_H"}}
	if c.Makes == graph.Filter {
		phases = []phase{{run: "k_depthwise", tasks: "SPLITS * TAPS"}, c.sumSplits(t, c.parts(), 0)}
	}
	t.paste("conv_depthwise.h")
	return convSource(t, phases...)
}

func (c depthwiseConv) workspace() int { return c.parts() * c.filterBytes() }

func (c depthwiseConv) seconds() float64 {
	const slowdown = 5 // for a FLOP, compared with a register tile, which needs far fewer loads
	return heavySeconds(c.kernel, slowdown*c.FLOPs())
}
