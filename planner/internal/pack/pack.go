// Package pack gives offsets to blocks of memory with known lifetimes, so that blocks which are
// live together never overlap and the highest one ends low.
package pack

import (
	"cmp"
	"slices"
)

// A Piece needs Size bytes from time Start until just before End.
type Piece struct{ Start, End, Size int }

// A Block is pieces that share an offset. Each starts where the one before ends, and is no larger.
type Block []Piece

func (b Block) size() int   { return b[0].Size }
func (b Block) length() int { return b[len(b)-1].End - b[0].Start }

// Place returns each block's offset, which is a sum of sizes, and the height of the whole.
func Place(blocks []Block, effort int) (offsets []int, height int) {
	times := 0
	for _, b := range blocks {
		times = max(times, b[len(b)-1].End)
	}
	order := make([]int, len(blocks))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int {
		return cmp.Or(cmp.Compare(blocks[j].size(), blocks[i].size()), cmp.Compare(blocks[j].length(), blocks[i].length()))
	})
	offsets = make([]int, len(blocks))
	return offsets, newOccupancy(times).firstFit(blocks, order, offsets)
}
