package c

// This file plans and prints a convolution by Winograd's method. Its operands are transformed along both axes, as
// winograd_axis.go describes. Then the sum over channels is a matrix product for each point.

import (
	"tc/codegen/internal/clike"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// maxPoints is those of F(4 x 4, 3 x 3). With more, the blocks would not fit the cache, and rounding errors grow.
const maxPoints = 36

// A winogradConv is a convolution as one product [m, k] x [k, n] for each point. Its fields have the names of the
// macros in conv_points.h. The blocks are the same on every machine, because they set the workspace's size.
type winogradConv struct {
	conv
	axes             [2]winogradAxis
	m, n, k          int  // the image's channels count once for each phase
	mc, nc, kc       int  // a block's size on each of those axes; it lies in one phase
	splits           int  // parts of k with partial sums of their own, in a filter's gradient
	storesA, storesB bool // a first phase transforms all of that operand, into the workspace
}

// winograd plans a convolution by Winograd's method. It returns false if that cannot do it, or would save too little.
func (c conv) winograd() (winogradConv, bool) {
	const (
		minChannels = 32
		maxTaps     = 49 // a block's taps are transposed on the stack
	)
	channels, features := c.Filter[1], c.Filter[0]
	if c.Groups != 1 || c.Dilation != [2]int{1, 1} || c.taps() > maxTaps ||
		c.Stride[0] > c.Filter[2] || c.Stride[1] > c.Filter[3] ||
		channels%lineFloats != 0 || features%lineFloats != 0 || min(channels, features) < minChannels {
		return winogradConv{}, false
	}
	for _, tile := range [...]int{4, 2} {
		w := winogradConv{conv: c, axes: [2]winogradAxis{c.winogradAxis(0, tile), c.winogradAxis(1, tile)}, splits: 1}
		if w.points() > maxPoints || max(w.axes[0].points(), w.axes[1].points()) > maxAxisPoints || !w.savesEnough() {
			continue
		}
		switch phased := w.phases() * channels; c.Makes {
		case graph.Features:
			w.m, w.n, w.k = w.tiles(), features, phased
			w.planPixels(features, channels)
		case graph.Image:
			w.m, w.n, w.k = w.tiles(), phased, features
			w.planPixels(channels, features)
		case graph.Filter:
			w.m, w.n, w.k = features, phased, w.tiles()
			w.planFilter()
		}
		return w, true
	}
	return winogradConv{}, false
}

func (w winogradConv) points() int { return w.axes[0].points() * w.axes[1].points() }
func (w winogradConv) phases() int { return w.Stride[0] * w.Stride[1] }
func (w winogradConv) tiles() int  { return w.Image[0] * w.axes[0].tiles * w.axes[1].tiles }

// multiplications counts those of one tile, for one channel and one feature.
func (w winogradConv) multiplications() int {
	return w.axes[0].multiplications() * w.axes[1].multiplications()
}

// savesEnough reports whether the method saves a third of a plain product's time. In bf16 it must also be no slower
// than a product in pairs. Most processors lack those, so it need not be faster.
func (w winogradConv) savesEnough() bool {
	const (
		filterCost  = 8    // transforming the filter takes as long as this many more tiles
		arrangeCost = 48   // arranging it for pairs takes as long as this many pixels of a plain product
		efficiency  = 0.85 // the share of its time that the method spends multiplying
	)
	share := float64(w.multiplications()*(w.tiles()+filterCost)) / float64(w.taps()*w.pixels())
	inPairs := pairedTime + arrangeCost/float64(w.pixels())
	return 3*share <= 2 && (w.dtype() != tensor.BF16 || share/efficiency <= inPairs)
}

// stretch is how many times longer a block's sides may be than with the most points.
func (w winogradConv) stretch() int { return 1 + oneIf(4*w.points() <= maxPoints) }

// maxStoredBytes is the most workspace that a transformed operand may take.
const maxStoredBytes = 10 << 20

// channelBlock is the largest multiple of a cache line, up to limit, that divides the channels.
func channelBlock(channels, limit int) int {
	for channels%limit != 0 {
		limit -= lineFloats
	}
	return limit
}

// fitsWorkspace reports whether an operand with this many floats at each point is small enough to be stored.
func (w winogradConv) fitsWorkspace(floats int) bool {
	return tensor.F32.Bytes(w.points()*floats) <= maxStoredBytes
}

// planPixels chooses the blocks for features or an image's gradient, given the channels of the result and the source.
// It stores the smaller operand. The other is transformed again for each block of the result, so the blocks are long
// on the stored operand's side.
func (w *winogradConv) planPixels(outs, ins int) {
	s := w.stretch()
	if w.n < w.m && w.fitsWorkspace(w.k*w.n) {
		const rows, maxSide, maxArea = 24, 128, 8 << 10 // of a block of A, and of one of B
		w.storesB, w.mc, w.nc = true, s*rows, channelBlock(outs, s*maxSide)
		w.kc = channelBlock(ins, min(s*maxSide, s*s*maxArea/w.nc&^(lineFloats-1)))
		return
	}
	const maxRows, maxColumns, maxDepth = 64, 32, 32 // of a block; twice as deep if A's needs no scratch
	w.storesA = w.fitsWorkspace(w.m * w.k)
	w.mc = clike.RoundUp(clike.CeilDiv(w.m, clike.CeilDiv(w.m, s*maxRows)), maxTileRows)
	w.nc, w.kc = channelBlock(outs, s*maxColumns), channelBlock(ins, s*maxDepth<<oneIf(w.storesA))
	wider := *w // so that an A which is not stored is transformed half as often
	if wider.nc = channelBlock(outs, 2*s*maxColumns); !w.storesA && wider.fitsScratch() {
		*w = wider
	}
}

// fitsScratch reports whether a thread's scratch holds a block of A, of B and of the sums.
func (w winogradConv) fitsScratch() bool {
	return w.points()*(w.mc*w.kc+w.kc*w.nc+(w.mc+maxTileRows)*w.nc+3*lineFloats) <= scratchFloats
}

// planFilter chooses the blocks for a filter's gradient: square and shallow. It stores the transformed features if
// several strips of columns read them, and splits the depth if the blocks alone make too few tasks.
func (w *winogradConv) planFilter() {
	const (
		maxSide, maxDepth = 64, 16 // of a block; twice as deep if A's needs no scratch
		wantedTasks       = 32
	)
	s := w.stretch()
	w.mc, w.nc = channelBlock(w.m, s*maxSide), channelBlock(w.groupChannels(), s*maxSide)
	w.storesA = w.n > s*maxSide && w.fitsWorkspace(w.m*w.k)
	w.kc = min(w.k, s*maxDepth<<oneIf(w.storesA))
	blocks, passes := w.m/w.mc*w.n/w.nc, clike.CeilDiv(w.k, w.kc)
	w.splits = w.conv.splits(min(clike.CeilDiv(wantedTasks, blocks), passes))
}

// keepsPartials reports whether a filter's gradient goes through the workspace, because no one task has all the taps
// and all the terms of a result.
func (w winogradConv) keepsPartials() bool {
	return w.Makes == graph.Filter && (w.splits > 1 || w.phases() > 1)
}

// storedFloats is the size of the stored operand. It includes the rows that a register tile reads past the last block.
func (w winogradConv) storedFloats() int {
	passes := clike.CeilDiv(w.k, w.kc)
	switch {
	case w.storesA:
		overrun := clike.RoundUp(maxTileRows*w.kc, lineFloats)
		return clike.CeilDiv(w.m, w.mc)*passes*w.points()*(w.mc*w.kc+lineFloats) + overrun
	case w.storesB:
		return w.n / w.nc * passes * w.points() * (w.kc*w.nc + lineFloats)
	}
	return 0
}

func (w winogradConv) workspace() int {
	return w.storedFloats()*tensor.F32.Size() + oneIf(w.keepsPartials())*w.splits*w.filterBytes()
}

func (w winogradConv) source() source {
	t := w.prologue()
	t.define("M", w.m, "N", w.n, "K", w.k, "MC", w.mc, "NC", w.nc, "KC", w.kc)
	t.define("STORES_A", w.storesA, "STORES_B", w.storesB, "KEEPS_PARTIALS", w.keepsPartials())
	for axis, suffix := range [...]string{"_h", "_w"} {
		w.axes[axis].print(t, suffix, w.Makes == graph.Filter)
	}
	t.defineByMachine([]string{"MR", "NV"}, func(m machine) []int {
		m.pairs = false
		// A filter's passes are so shallow that a tile's start and end count, and no row should be wasted.
		best := m.registerTiles(w.mc, w.nc, func(t registerTile) bool {
			return w.nc%(t.vectors*m.lanes) == 0 && (w.Makes != graph.Filter || w.mc%t.rows == 0)
		})[0]
		return []int{best.rows, best.vectors}
	})
	var phases []phase
	if w.storesA || w.storesB {
		phases = append(phases, phase{run: "k_store", tasks: "STORE_TASKS"})
	}
	phases = append(phases, phase{run: "k_multiply", tasks: "SPLITS * ROW_BLOCKS * STRIPS"})
	if w.Makes != graph.Filter {
		t.define("SPLITS", 1)
	} else {
		sum := w.sumSplits(t, w.splits, w.storedFloats()) // even one split needs its k_finish_piece
		if w.keepsPartials() {
			phases = append(phases, sum)
		}
	}
	for _, name := range []string{"conv_points.h", "conv_ahead.h", "matmul_tile.h", "conv_products.h"} {
		t.paste(name)
	}
	return source{[]string{"conv_winograd.h"}, t.String(), phases}
}

func (w winogradConv) seconds() float64 {
	const withTransforms = 1.25 // they are taken to add a quarter to the products' time
	products := float64(w.multiplications()*w.tiles()) * float64(w.Filter[0]*w.Filter[1])
	return heavySeconds(w.kernel, withTransforms*2*products)
}
