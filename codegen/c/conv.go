package c

import (
	"fmt"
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
	c := conv{k.Heavy.(*kernel.Conv), k, 1}
	if w, ok := c.winograd(); ok && !c.Direct {
		return w
	}
	switch {
	case c.taps() == 1 && c.Groups == 1 && c.Stride == [2]int{1, 1} && c.Padding == [2]int{}:
		return matMulOf(c.asMatMul())
	case c.Groups > 1 && c.groupChannels() == 1 && c.groupFeatures() == 1:
		return depthwiseConv{c}
	case c.Makes == graph.Filter:
		return filterConv{c.merge()}
	}
	return pixelConv{c.merge()}
}

// A conv is a convolution with its kernel.
type conv struct {
	*kernel.Conv
	kernel *kernel.Kernel
	merged int // of the kernel's groups in each of this one's
}

// merge joins groups that are narrower than a vector, as if the filter had zeros between them.
func (c conv) merge() conv {
	c.merged = max(1, lineFloats/max(c.groupChannels(), c.groupFeatures()))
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

// ends are the shapes that the window slides over, and that it fills.
func (c conv) ends() (source, result tensor.Shape) {
	if c.Makes == graph.Image {
		return c.Features, c.Image
	}
	return c.Image, c.Features
}

// asMatMul restates a convolution that looks at each pixel alone.
func (c conv) asMatMul() *kernel.Kernel {
	pixels, channels, features := c.pixels(), c.Filter[1], c.Filter[0]
	image, filter, made := graph.ConvParts(c.Makes, -1, c.First, c.Second)
	view := func(operand int, strides ...int) kernel.View { return kernel.View{Operand: operand, Strides: strides} }
	k := *c.kernel
	k.Heavy = [...]*kernel.MatMul{
		graph.Features: {M: pixels, N: features, K: channels, A: view(image, channels, 1), B: view(filter, 1, channels)},
		graph.Image:    {M: pixels, N: channels, K: features, A: view(made, features, 1), B: view(filter, channels, 1)},
		graph.Filter:   {M: features, N: channels, K: pixels, A: view(made, 1, features), B: view(image, channels, 1)},
	}[c.Makes]
	return &k
}

// start prints the epilogue, and the macros that every method reads.
func (c conv) start() *text {
	var t text
	t.epilogueWithPrefetch(c.kernel)
	image, filter, features := graph.ConvParts(c.Makes, -1, c.First, c.Second)
	if c.Makes == graph.Image {
		image = features
	}
	t.define("MAKES_IMAGE", c.Makes == graph.Image, "MAKES_FILTER", c.Makes == graph.Filter, "ELEMENT", elementType(c.dtype()),
		"SOURCE_OPERAND", image, "FILTER_OPERAND", filter, "FEATURES_OPERAND", features,
		"IMAGES", c.Image[0], "GROUPS", c.Groups, "MERGED", c.merged, "MERGES", c.merged > 1,
		"GROUP_CHANNELS", c.groupChannels(), "GROUP_FEATURES", c.groupFeatures())
	source, result := c.ends()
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

func (t *text) defineAxes(name string, values []int) {
	t.define(name+"_H", values[0], name+"_W", values[1])
}

func convSource(t *text, phases ...phase) source {
	return source{[]string{"conv.h"}, t.String(), phases}
}

// patches is what conv_patch.h gathers: for each pixel of a grid, some channels at each tap.
type patches struct {
	grid, stride, dilation [2]int
	channels, phases       int
	period                 [2]int // from one tap of a phase to the next
	taps                   int    // the most that a phase has
}

func (c conv) patches() patches {
	if c.Makes != graph.Image {
		return patches{[2]int(c.Features[1:]), c.Stride, c.Dilation, c.groupChannels(), 1, [2]int{1, 1}, c.taps()}
	}
	p := patches{stride: [2]int{1, 1}, channels: c.groupFeatures(), phases: c.Stride[0] * c.Stride[1], taps: 1}
	for axis, stride := range c.Stride {
		common := gcd(stride, c.Dilation[axis])
		p.grid[axis], p.dilation[axis], p.period[axis] = clike.CeilDiv(c.Image[1+axis], stride), c.Dilation[axis]/common, stride/common
		p.taps *= clike.CeilDiv(c.Filter[2+axis], p.period[axis])
	}
	return p
}

func (p patches) define(t *text) {
	t.define("PATCH_CHANNELS", p.channels, "PHASES", p.phases)
	t.defineAxes("GRID", p.grid[:])
	t.defineAxes("PATCH_STRIDE", p.stride[:])
	t.defineAxes("PATCH_DILATION", p.dilation[:])
	t.defineAxes("PERIOD", p.period[:])
}

// A pixelConv makes features or an image: see conv_pixels.h.
type pixelConv struct{ conv }

// arranges reports whether the filter must be laid out anew, in the workspace.
func (c pixelConv) arranges() bool { return c.taps() > 1 || c.merged > 1 }

func (c pixelConv) product() product {
	patches := c.patches()
	_, result := c.ends()
	p := product{
		jobs: c.Groups * patches.phases,
		m:    c.Image[0] * patches.grid[0] * patches.grid[1], n: result[3] / c.Groups, k: patches.taps * patches.channels,
		a: factor{dtype: c.dtype(), gathered: true}, bytes: c.kernel.Bytes(), epilogue: len(c.kernel.Loop.Body),
	}
	p.b = factor{dtype: tensor.F32, step: p.n, outer: 1}
	if !c.arranges() {
		p.b.dtype = c.dtype()
		if c.Makes == graph.Features {
			p.b.step, p.b.outer = 1, p.k
		}
	}
	return p
}

func (c pixelConv) source() source {
	t := c.start()
	c.patches().define(t)
	multiply := c.product().print(t, "conv_pixels.h", "conv_patch.h")
	if !c.arranges() {
		return convSource(t, multiply)
	}
	return convSource(t, phase{"k_arrange", "ARRANGE_TASKS"}, multiply)
}

func (c pixelConv) workspace() int { return oneIf(c.arranges()) * c.filterBytes() }

func (c pixelConv) seconds() float64 { return c.product().seconds(c.kernel, c.FLOPs()) }

// A filterConv makes a filter: see conv_filter.h.
type filterConv struct{ conv }

// splits is the number of parts into which the pixels are cut, each with partial sums of its own.
func (c conv) splits(most int) int {
	const partialBytes, leastPixels = 5 << 20, 512
	splits := max(1, min(most, 32, partialBytes/c.filterBytes(), c.pixels()/leastPixels))
	return 1 << (bits.Len(uint(splits)) - 1)
}

func (c filterConv) product() product {
	depth := clike.CeilDiv(c.pixels(), c.splits(c.pixels()))
	return product{
		jobs: c.Groups * clike.CeilDiv(c.pixels(), depth), m: c.groupFeatures(), n: c.taps() * c.groupChannels(), k: depth,
		a:     factor{dtype: c.dtype(), outer: 1, step: c.Filter[0]},
		b:     factor{dtype: c.dtype(), gathered: true},
		bytes: c.kernel.Bytes(),
	}
}

func (c filterConv) source() source {
	t, p := c.start(), c.product()
	c.patches().define(t)
	total := c.total(t, p.jobs/c.Groups, 0)
	return convSource(t, p.print(t, "conv_filter.h", "conv_patch.h"), total)
}

// total prints the phase that adds up partial sums, which lie so many floats into the workspace.
func (c conv) total(t *text, splits, offset int) phase {
	t.define("SPLITS", splits, "STORED_FLOATS", offset)
	t.paste("conv_total.h")
	return phase{"k_total", fmt.Sprint(c.Filter[0])}
}

func (c filterConv) workspace() int { return c.product().jobs / c.Groups * c.filterBytes() }

func (c filterConv) seconds() float64 { return c.product().seconds(c.kernel, c.FLOPs()) }

// A depthwiseConv has one channel in each group: see conv_depthwise.h.
type depthwiseConv struct{ conv }

func (c depthwiseConv) parts() int {
	if c.Makes != graph.Filter {
		return 1
	}
	return c.splits(c.Features[0] * c.Features[1])
}

func (c depthwiseConv) source() source {
	t := c.start()
	phases := []phase{{"k_arrange", "1"}, {"k_depthwise", "IMAGES * RESULT_H"}}
	if c.Makes == graph.Filter {
		phases = []phase{{"k_depthwise", "SPLITS * TAPS"}, c.total(t, c.parts(), 0)}
	}
	t.paste("conv_depthwise.h")
	return convSource(t, phases...)
}

func (c depthwiseConv) workspace() int { return c.parts() * c.filterBytes() }

func (c depthwiseConv) seconds() float64 {
	const loadsForEachFLOP = 5 // slower than a tile, which loads little
	return heavySeconds(c.kernel, loadsForEachFLOP*c.FLOPs())
}
