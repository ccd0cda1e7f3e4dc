package c

import (
	"tc/codegen/internal/clike"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// Winograd's F(4 x 4, 3 x 3) makes a tile of 4 x 4 results from 36 multiplications for each pair of channels. The
// operands are first transformed: evaluated at 36 points. See conv_winograd.h.
const tileSide, points = 4, 36

// A winogradConv is a convolution as one product [m, k] x [k, n] for each point. Its fields have the names of the
// macros in conv_points.h. The blocks are the same on every machine, because they set the workspace's size.
type winogradConv struct {
	conv
	m, n, k          int
	mc, nc, kc       int  // a block's size on each of those axes
	splits           int  // parts of k with partial sums of their own, in a filter's gradient
	storesA, storesB bool // a first phase transforms all of that operand, into the workspace
}

// winograd plans a convolution by Winograd's method. It returns false if that cannot do it, or would save too little.
func (c conv) winograd() (winogradConv, bool) {
	one := [2]int{1, 1}
	if [2]int(c.Filter[2:]) != [2]int{3, 3} || c.Stride != one || c.Dilation != one || c.Groups != 1 {
		return winogradConv{}, false
	}
	source, result := c.sourceAndResult()
	ins, outs := source[3], result[3]
	const (
		minChannels = 32
		filterCost  = 8 // transforming the filter takes as long as this many more tiles
	)
	tiles := result[0] * clike.CeilDiv(result[1], tileSide) * clike.CeilDiv(result[2], tileSide)
	savesAThird := 3*points*(tiles+filterCost) <= 2*c.taps()*c.pixels() // of the multiplications
	if ins%lineFloats != 0 || outs%lineFloats != 0 || min(ins, outs) < minChannels || !savesAThird {
		return winogradConv{}, false
	}
	w := winogradConv{conv: c, m: tiles, n: outs, k: ins, splits: 1}
	if c.Makes == graph.Filter {
		w.m, w.n, w.k = outs, ins, tiles
		w.planFilter()
	} else {
		w.planPixels()
	}
	return w, true
}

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
func fitsWorkspace(floats int) bool { return points*floats*tensor.F32.Size() <= maxStoredBytes }

// planPixels chooses the blocks for features or an image's gradient. It stores the smaller operand. The other is
// transformed again for each block of the result, so the blocks are long on the stored operand's side.
func (w *winogradConv) planPixels() {
	if w.n < w.m && fitsWorkspace(w.k*w.n) {
		const rows, maxColumns, maxDepth = 24, 64, 128 // of a block
		w.storesB = true
		w.mc, w.nc, w.kc = rows, channelBlock(w.n, maxColumns), channelBlock(w.k, maxDepth)
		return
	}
	const maxRows, maxColumns, maxDepth = 64, 32, 32 // of a block; twice as deep if A's needs no scratch
	w.storesA = fitsWorkspace(w.m * w.k)
	w.mc = clike.RoundUp(clike.CeilDiv(w.m, clike.CeilDiv(w.m, maxRows)), maxTileRows)
	w.nc, w.kc = channelBlock(w.n, maxColumns), channelBlock(w.k, maxDepth<<oneIf(w.storesA))
}

// planFilter chooses the blocks for a filter's gradient: square and shallow. It stores the transformed features if
// several strips of columns read them, and splits the depth if the blocks alone make too few tasks.
func (w *winogradConv) planFilter() {
	const (
		maxSide, maxDepth = 64, 16 // of a block; twice as deep if A's needs no scratch
		wantedTasks       = 32
	)
	w.storesA = w.n > maxSide && fitsWorkspace(w.m*w.k)
	w.mc, w.nc = channelBlock(w.m, maxSide), channelBlock(w.n, maxSide)
	w.kc = min(w.k, maxDepth<<oneIf(w.storesA))
	blocks, passes := w.m/w.mc*w.n/w.nc, clike.CeilDiv(w.k, w.kc)
	w.splits = w.conv.splits(min(clike.CeilDiv(wantedTasks, blocks), passes))
}

// storedFloats is the size of the stored operand. It includes the rows that a register tile reads past the last block.
func (w winogradConv) storedFloats() int {
	passes := clike.CeilDiv(w.k, w.kc)
	switch {
	case w.storesA:
		overrun := clike.RoundUp(maxTileRows*w.kc, lineFloats)
		return clike.CeilDiv(w.m, w.mc)*passes*points*(w.mc*w.kc+lineFloats) + overrun
	case w.storesB:
		return w.n / w.nc * passes * points * (w.kc*w.nc + lineFloats)
	}
	return 0
}

func (w winogradConv) workspace() int {
	return w.storedFloats()*tensor.F32.Size() + oneIf(w.splits > 1)*w.splits*w.filterBytes()
}

func (w winogradConv) source() source {
	t := w.prologue()
	t.define("M", w.m, "N", w.n, "K", w.k, "MC", w.mc, "NC", w.nc, "KC", w.kc)
	t.define("STORES_A", w.storesA, "STORES_B", w.storesB)
	t.defineByMachine([]string{"MR", "NV"}, func(m machine) []int {
		m.pairs = false
		best := m.registerTiles(w.mc, w.nc, func(t registerTile) bool { return w.nc%(t.vectors*m.lanes) == 0 })[0]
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
		if w.splits > 1 {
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
	return heavySeconds(w.kernel, withTransforms*2*points*float64(w.m)*float64(w.n)*float64(w.k))
}
