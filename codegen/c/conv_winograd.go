package c

import (
	"tc/codegen/internal/clike"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// points is the multiplications that a tile of 4 x 4 results takes for each pair of channels.
const points = 36

// A winogradConv is a convolution by conv_points.h, whose names its fields have. The blocks are the
// same on every machine, because they shape the workspace.
type winogradConv struct {
	conv
	m, n, k          int
	mc, nc, kc       int
	splits           int
	storesA, storesB bool
}

// winograd reports whether a convolution can be done in that way, and gains by it.
func (c conv) winograd() (winogradConv, bool) {
	one := [2]int{1, 1}
	if [2]int(c.Filter[2:]) != [2]int{3, 3} || c.Stride != one || c.Dilation != one || c.Groups != 1 {
		return winogradConv{}, false
	}
	source, result := c.ends()
	ins, outs := source[3], result[3]
	tiles := result[0] * clike.CeilDiv(result[1], 4) * clike.CeilDiv(result[2], 4)
	const filterCost = 8 // to take the filter to the points, in tiles
	if ins%lineFloats != 0 || outs%lineFloats != 0 || min(ins, outs) < 32 || 3*points*(tiles+filterCost) > 2*c.taps()*c.pixels() {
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

// storedBytes is the most that an operand may take at the points, in the workspace.
const storedBytes = 10 << 20

// channelBlock is the largest number of whole cache lines that divides the channels, up to most.
func channelBlock(channels, most int) int {
	for channels%most != 0 {
		most -= lineFloats
	}
	return most
}

func stores(floats int) bool { return points*floats*tensor.F32.Size() <= storedBytes }

// planPixels stores the smaller operand. The other is made again for each block of the sums, so the
// blocks are long on the stored one's side.
func (w *winogradConv) planPixels() {
	if w.n < w.m && stores(w.k*w.n) {
		w.storesB = true
		w.mc, w.nc, w.kc = 24, channelBlock(w.n, 64), channelBlock(w.k, 128)
		return
	}
	w.storesA = stores(w.m * w.k)
	w.mc = clike.RoundUp(clike.CeilDiv(w.m, clike.CeilDiv(w.m, 64)), mostRows)
	w.nc, w.kc = channelBlock(w.n, 32), channelBlock(w.k, 32<<oneIf(w.storesA))
}

// planFilter takes square blocks, over short passes. It stores the features if several strips read
// them, and cuts the tiles into splits if the blocks are few.
func (w *winogradConv) planFilter() {
	w.storesA = w.n > 64 && stores(w.m*w.k)
	w.mc, w.nc, w.kc = channelBlock(w.m, 64), channelBlock(w.n, 64), min(w.k, 16<<oneIf(w.storesA))
	w.splits = w.conv.splits(min(clike.CeilDiv(32, w.m/w.mc*w.n/w.nc), clike.CeilDiv(w.k, w.kc)))
}

// storedFloats leaves room for the rows that a register tile reads past the last block's end.
func (w winogradConv) storedFloats() int {
	passes := clike.CeilDiv(w.k, w.kc)
	switch {
	case w.storesA:
		return clike.CeilDiv(w.m, w.mc)*passes*points*(w.mc*w.kc+lineFloats) + clike.RoundUp(mostRows*w.kc, lineFloats)
	case w.storesB:
		return w.n / w.nc * passes * points * (w.kc*w.nc + lineFloats)
	}
	return 0
}

func (w winogradConv) workspace() int {
	return w.storedFloats()*tensor.F32.Size() + oneIf(w.splits > 1)*w.splits*w.filterBytes()
}

func (w winogradConv) source() source {
	t := w.start()
	t.define("M", w.m, "N", w.n, "K", w.k, "MC", w.mc, "NC", w.nc, "KC", w.kc, "STORES_A", w.storesA, "STORES_B", w.storesB)
	t.defineByMachine([]string{"MR", "NV"}, func(m machine) []int {
		best := m.registerTiles(w.mc, w.nc, func(t registerTile) bool { return w.nc%(t.vectors*m.lanes) == 0 })[0]
		return []int{best.rows, best.vectors}
	})
	var phases []phase
	if w.storesA || w.storesB {
		phases = append(phases, phase{"k_store", "STORE_TASKS"})
	}
	phases = append(phases, phase{"k_multiply", "SPLITS * ROW_BLOCKS * STRIPS"})
	if w.Makes != graph.Filter {
		t.define("SPLITS", 1)
	} else if total := w.total(t, w.splits, w.storedFloats()); w.splits > 1 {
		phases = append(phases, total)
	}
	for _, name := range []string{"conv_points.h", "conv_ahead.h", "matmul_tile.h", "conv_products.h"} {
		t.paste(name)
	}
	return source{[]string{"conv_winograd.h"}, t.String(), phases}
}

func (w winogradConv) seconds() float64 {
	const transforms = 1.25
	return heavySeconds(w.kernel, transforms*2*points*float64(w.m)*float64(w.n)*float64(w.k))
}
