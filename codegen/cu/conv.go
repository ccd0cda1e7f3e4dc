package cu

// This file prints a convolution, or one of its gradients, as a batch of matrix products whose operands are gathered
// as they are read (an implicit GEMM). The code is in kernels/conv.cuh.

import (
	"fmt"

	"tc/codegen/internal/clike"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// A convolution has the sizes that conv.cuh names.
type convolution struct {
	*kernel.Conv
	inputs, outputs int // channels of one group
	taps, pixels    int // positions in the filter's window, and in all the features' images
}

func newConvolution(k *kernel.Kernel) convolution {
	c := k.Heavy.(*kernel.Conv)
	return convolution{c, c.Filter[1], c.Filter[0] / c.Groups, c.Filter[2] * c.Filter[3], c.Features[:3].Elements()}
}

// thin reports whether a group has too few channels to be worth tiles.
func (c convolution) thin() bool {
	const maxChannelPairs = 16
	return c.Groups > 1 && c.inputs*c.outputs <= maxChannelPairs
}

// repacks reports whether a first launch must copy the filter to the workspace, channels-last.
func (c convolution) repacks() bool { return c.Makes != graph.Filter && c.taps > 1 && c.inputs > 1 }

// partPixels is how many pixels each part of a filter's gradient sums. The filter alone has too few tiles to fill a
// GPU, so the pixels are cut into enough parts to fill it twice, and a second launch adds up the parts.
func (c convolution) partPixels() int {
	const (
		step         = 64 // a part is whole steps of the product, in any element type
		minTiledPart = 4 * step
		maxThinParts = 1024
	)
	tiles := c.Groups * clike.CeilDiv(c.outputs, maxTile) * clike.CeilDiv(c.taps*c.inputs, maxTile)
	parts, least := 2*processors/tiles, minTiledPart
	if c.thin() {
		parts, least = min(2*busyThreads/c.Filter.Elements(), maxThinParts), step
	}
	return max(clike.RoundUp(clike.CeilDiv(c.pixels, max(parts, 1)), step), least)
}

func (c convolution) parts() int { return clike.CeilDiv(c.pixels, c.partPixels()) }

// convWorkspace is the bytes of each part's sums, or of the channels-last filter.
func convWorkspace(k *kernel.Kernel, _ Arch) int {
	switch c := newConvolution(k); {
	case c.Makes == graph.Filter:
		return c.parts() * c.Filter.Elements() * tensor.F32.Size()
	case c.repacks():
		return c.Filter.Elements() * k.Operands[c.First].DType.Size()
	}
	return 0
}

// convProduct describes a convolution as the product that conv.cuh makes of it. The caller sets its run.
func (w *writer) convProduct(c convolution) product {
	image, filter, features := graph.ConvParts(c.Makes, None, c.First, c.Second)
	p := product{batches: c.Groups, element: w.k.Operands[c.First].DType, direct: c.thin()}
	whole := func(operand, channels int) bool {
		aligned := w.k.Operands[operand].Aligned || operand == filter && c.repacks()
		return channels*p.element.Size()%packBytes == 0 && aligned
	}
	switch c.Makes {
	case graph.Features:
		p.rows, p.columns, p.depth = c.pixels, c.outputs, c.taps*c.inputs
		p.left, p.right = factor{true, whole(image, c.inputs)}, factor{true, whole(filter, p.depth)}
	case graph.Image:
		p.batches *= c.Stride[0] * c.Stride[1]
		p.rows = c.Image[0] * clike.CeilDiv(c.Image[1], c.Stride[0]) * clike.CeilDiv(c.Image[2], c.Stride[1])
		p.columns, p.depth = c.inputs, c.taps*c.outputs
		p.left, p.right = factor{true, whole(features, c.outputs)}, factor{false, whole(filter, c.inputs)}
	case graph.Filter:
		p.batches *= c.parts()
		p.rows, p.columns, p.depth = c.outputs, c.taps*c.inputs, min(c.partPixels(), c.pixels)
		p.left, p.right = factor{false, whole(features, c.outputs)}, factor{false, whole(image, c.inputs)}
	}
	return p
}

func convCost(k *kernel.Kernel, card Card, precision kernel.Precision) cost {
	c := newConvolution(k)
	work := card.productCost(k, c.First, precision, false)
	if c.Makes == graph.Filter || c.repacks() {
		work.launches++
	}
	return work
}

func (w *writer) conv() {
	c := newConvolution(w.k)
	p, b := w.convProduct(c), w.body(1, 1)
	switch {
	case p.direct:
		p.run = 1
	case c.Makes == graph.Filter:
		p.run = min(p.columns&-p.columns, maxEpilogueRun) // a power of two that divides the columns
	default:
		b = w.vectorBody(1, p.columns, maxEpilogueRun)
		p.run = b.run
	}
	blocks, shared := w.beginProduct(p)
	w.constants("Count", "Samples", c.Image[0], "Groups", c.Groups, "Inputs", c.inputs, "Outputs", c.outputs,
		"Part", c.partPixels())
	for axis, side := range []string{"H", "W"} {
		w.constants("int",
			"Image"+side, c.Image[1+axis], "Feature"+side, c.Features[1+axis], "Filter"+side, c.Filter[2+axis],
			"Stride"+side, c.Stride[axis], "Padding"+side, c.Padding[axis], "Dilation"+side, c.Dilation[axis])
	}
	w.include("conv")
	b.includeFunctions()

	image, filter, features := graph.ConvParts(c.Makes, "", fmt.Sprint("p", c.First), fmt.Sprint("p", c.Second))
	if c.repacks() {
		packed := "static_cast<Element*>(workspace)"
		w.call("_pack", w.blocksFor(c.Filter.Elements()), 0, "pack_filter(%s, %s);", filter, packed)
		filter = packed
	}
	// finish prints the last entry, whose statement calls the epilogue.
	finish := func(blocks, shared int, statement string) {
		w.entry("", blocks, shared, func() {
			b.epilogue([]int{0}, []int{1})
			w.Line("%s", statement)
		})
	}
	switch c.Makes {
	case graph.Features:
		finish(blocks, shared, fmt.Sprintf("product<MakeFeatures>(%s, %s, epilogue);", image, filter))
	case graph.Image:
		finish(blocks, shared, fmt.Sprintf("product<MakeImage>(%s, %s, epilogue);", features, filter))
	case graph.Filter:
		w.call("_parts", blocks, shared,
			"product<MakeFilter>(%s, %s, static_cast<float*>(workspace));", features, image)
		finish(w.blocksFor(c.Filter.Elements()), 0, "add_parts(static_cast<float*>(workspace), epilogue);")
	}
}
