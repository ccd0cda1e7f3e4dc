package c

// This file prints the convolutions that have only a few channels on one side, such as an image's colours. To gather
// their patches would take longer than to multiply them. So a task copies a rectangle of its source once, with the
// padding around it, and reads each patch there: see conv_band.h.

import (
	"fmt"

	"tc/codegen/internal/clike"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

const (
	fewChannels = 4
	bandColumns = 8        // a band's width is a multiple of this
	bandFloats  = 32 << 10 // what a band should read, so that it stays in the second-level cache
)

// A band is a rectangle of the patches' grid. Its patches lie in a larger rectangle of the source.
type band struct {
	patches
	images       int
	source       tensor.Shape
	size         [2]int // in the grid
	first, reach [2]int // the source's pixels that the grid's first pixel reads, in any coset
}

// band cuts a convolution's grid into bands. A task also reads pixelFloats for each pixel of the grid, outside the
// source. It returns false if even the smallest band is too large, or if to gather the patches would copy less: as
// under a large dilation, where most of a band lies between the taps, or in a grid much narrower than a band.
func (c conv) band(pixelFloats int) (band, bool) {
	const (
		wantedBands, minPixels = 32, 128
		aspect                 = 4 // long rows are read faster
	)
	b := band{patches: c.patches(), images: c.Image[0]}
	b.source, _ = c.sourceAndResult()
	for axis, padding := range c.Padding {
		window := (c.Filter[2+axis]-1)*c.Dilation[axis] + 1
		b.first[axis], b.reach[axis] = -padding, window
		if c.Makes == graph.Image {
			b.first[axis], b.reach[axis] = featuresRead(window, c.Stride[axis], padding)
		}
	}
	b.size = [2]int{b.grid[0], clike.RoundUp(b.grid[1], bandColumns)}
	for b.size != [2]int{1, bandColumns} {
		pixels := b.size[0] * b.size[1]
		if b.floats()+pixels*pixelFloats <= bandFloats && (b.count() >= wantedBands || pixels <= minPixels) {
			break
		}
		if b.size[1] == bandColumns || b.size[0] > 1 && aspect*b.size[0] > b.size[1] {
			b.size[0] = clike.CeilDiv(b.size[0], 2)
		} else {
			b.size[1] = clike.RoundUp(b.size[1]/2, bandColumns)
		}
	}
	pixels := b.size[0] * min(b.size[1], b.grid[1])
	gathered := pixels * c.taps() * max(b.channels, maxLanes) // a tap takes at least one vector
	return b, b.floats() <= min(2*bandFloats, gathered)
}

// extent is the pixels of the source that a band reads along an axis.
func (b band) extent(axis int) int { return (b.size[axis]-1)*b.stride[axis] + b.reach[axis] }

func (b band) floats() int { return b.extent(0) * b.extent(1) * b.channels }

func (b band) count() int {
	return b.images * clike.CeilDiv(b.grid[0], b.size[0]) * clike.CeilDiv(b.grid[1], b.size[1])
}

func (b band) print(t *text) {
	b.define(t)
	t.defineAxes("BAND", b.size[:])
	t.defineAxes("BAND_FIRST", b.first[:])
	t.defineAxes("BAND_EXTENT", []int{b.extent(0), b.extent(1)})
	t.defineAxes("BAND_SOURCE", b.source[1:])
	t.paste("conv_band.h")
}

// narrow returns the method for a convolution with few channels, if it is one that gains by that.
func (c conv) narrow() (convMethod, bool) {
	const (
		maxRows  = 256 // of taps x few channels. Longer patches are gathered quickly enough.
		maxWaste = 4   // about how many times faster a band is than gathering
	)
	_, result := c.sourceAndResult()
	if c.Groups > 1 || c.Filter.Elements() > 2*bandFloats || c.Image.Elements() == 0 {
		return nil, false
	}
	if c.Makes != graph.Filter {
		b, gains := c.band(0)
		return dotConv{c, b}, gains && result[3] <= fewChannels
	}
	f, slid := narrowFilterConv{conv: c, wide: c.groupFeatures()}, c
	if c.groupChannels() > fewChannels && c.Stride == [2]int{1, 1} && c.Image[:3].Elements() <= maxWaste*c.pixels() {
		// The window can slide over the features instead, as for an image's gradient. It then stops at each of the
		// image's pixels, which are far more if it covers most of the image.
		back := *c.Conv
		back.Makes = graph.Image
		slid.Conv, f.wide, f.overFeatures = &back, c.groupChannels(), true
	}
	var gains bool
	f.band, gains = slid.band(f.wide)
	return f, gains && f.band.channels <= fewChannels && f.rows() <= maxRows
}

// A dotConv makes a few channels, each as a dot product of a patch and the filter: see conv_dots.h.
type dotConv struct {
	conv
	band band
}

func (c dotConv) source() source {
	t := c.prologue()
	_, result := c.sourceAndResult()
	t.define("N", result[3])
	c.band.print(t)
	t.paste("conv_cosets.h")
	t.paste("conv_dots.h")
	return convSource(t, phase{run: "k_multiply", tasks: fmt.Sprint(c.band.count())})
}

func (dotConv) workspace() int { return 0 }

func (c dotConv) seconds() float64 {
	const slowdown = 2 // for a FLOP, compared with a register tile, which needs fewer loads and no sums across lanes
	run := c.Filter[3] * c.band.channels
	return heavySeconds(c.kernel, slowdown*c.FLOPs()*float64(clike.RoundUp(run, maxLanes))/float64(run))
}

// A narrowFilterConv makes a filter's gradient, with the lanes along the other side's channels: see conv_narrow.h.
type narrowFilterConv struct {
	conv
	band         band
	wide         int  // the channels along the lanes
	overFeatures bool // the features are the side with few channels
}

func (c narrowFilterConv) rows() int { return c.taps() * c.band.channels }

func (c narrowFilterConv) source() source {
	t, splits := c.prologue(), c.splits(c.band.count())
	t.define("M", c.rows(), "N", c.wide, "OVER_FEATURES", c.overFeatures, "BANDS", c.band.count())
	t.defineByMachine([]string{"MR", "NV"}, func(m machine) []int {
		m.pairs = false
		best := m.registerTiles(c.rows(), c.wide, func(registerTile) bool { return true })[0]
		return []int{best.rows, best.vectors}
	})
	c.band.print(t)
	sum := c.sumSplits(t, splits, 0)
	t.paste("conv_narrow.h")
	return convSource(t, phase{run: "k_multiply", tasks: "SPLITS"}, sum)
}

func (c narrowFilterConv) workspace() int { return c.splits(c.band.count()) * c.filterBytes() }

func (c narrowFilterConv) seconds() float64 {
	return heavySeconds(c.kernel, c.FLOPs()*float64(clike.RoundUp(c.wide, maxLanes))/float64(c.wide))
}
