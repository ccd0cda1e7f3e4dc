package cu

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
	taps, pixels    int // of the filter, and of the features
}

func newConvolution(k *kernel.Kernel) convolution {
	c := k.Heavy.(*kernel.Conv)
	return convolution{c, c.Filter[1], c.Filter[0] / c.Groups, c.Filter[2] * c.Filter[3], c.Features[:3].Elements()}
}

// thin reports whether a group has too few channels to be worth tiles.
func (c convolution) thin() bool { return c.Groups > 1 && c.inputs*c.outputs <= 16 }

// repacks reports whether the filter is read, and is not already channels-last.
func (c convolution) repacks() bool { return c.Makes != graph.Filter && c.taps > 1 && c.inputs > 1 }

// part is how many pixels one batch of a filter's gradient sums. A filter alone has too few tiles to fill a GPU.
func (c convolution) part() int {
	const tile, step = 128, 64
	parts, least := 2*processors/(c.Groups*clike.CeilDiv(c.outputs, tile)*clike.CeilDiv(c.taps*c.inputs, tile)), 4*step
	if c.thin() {
		parts, least = min(2*busyThreads/c.Filter.Elements(), 1024), step
	}
	return max(clike.RoundUp(clike.CeilDiv(c.pixels, max(parts, 1)), step), least)
}

func (c convolution) parts() int { return clike.CeilDiv(c.pixels, c.part()) }

// convWorkspace holds a channels-last filter, or each part's sums.
func convWorkspace(k *kernel.Kernel, _ Arch) int {
	switch c := newConvolution(k); {
	case c.Makes == graph.Filter:
		return c.parts() * c.Filter.Elements() * tensor.F32.Size()
	case c.repacks():
		return c.Filter.Elements() * k.Operands[c.First].DType.Size()
	}
	return 0
}

// convProduct is a convolution as the product that conv.cuh makes of it, but for its run.
func (w *writer) convProduct(c convolution) product {
	image, filter, features := graph.ConvParts(c.Makes, None, c.First, c.Second)
	p := product{batches: c.Groups, element: w.k.Operands[c.First].DType, direct: c.thin()}
	whole := func(operand, channels int) bool {
		return channels*p.element.Size()%packBytes == 0 && (w.k.Operands[operand].Aligned || operand == filter && c.repacks())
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
		p.rows, p.columns, p.depth = c.outputs, c.taps*c.inputs, min(c.part(), c.pixels)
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
		p.run = min(p.columns&-p.columns, longestEpilogue)
	default:
		b = w.widest(1, p.columns, longestEpilogue)
		p.run = b.run
	}
	blocks, shared := w.beginProduct(p)
	w.constants("Count", "Samples", c.Image[0], "Groups", c.Groups, "Inputs", c.inputs, "Outputs", c.outputs, "Part", c.part())
	for axis, side := range []string{"H", "W"} {
		w.constants("int", "Image"+side, c.Image[1+axis], "Feature"+side, c.Features[1+axis], "Filter"+side, c.Filter[2+axis],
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
	finish := func(part string, blocks, shared int, statement string) {
		w.entry(part, blocks, shared, func() {
			b.epilogue([]int{0}, []int{1})
			w.Line("%s", statement)
		})
	}
	switch c.Makes {
	case graph.Features:
		finish("", blocks, shared, fmt.Sprintf("product<MakeFeatures>(%s, %s, epilogue);", image, filter))
	case graph.Image:
		finish("", blocks, shared, fmt.Sprintf("product<MakeImage>(%s, %s, epilogue);", features, filter))
	case graph.Filter:
		w.call("_parts", blocks, shared, "product<MakeFilter>(%s, %s, static_cast<float*>(workspace));", features, image)
		finish("", w.blocksFor(c.Filter.Elements()), 0, "add_parts(static_cast<float*>(workspace), epilogue);")
	}
}
