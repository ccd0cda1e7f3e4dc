package pack

import (
	"math/rand/v2"
	"testing"
)

func TestLivePiecesNeverOverlap(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for n := range 80 {
		blocks := make([]Block, n)
		for i := range blocks {
			start, size := rng.IntN(30), rng.IntN(50)
			for range 1 + rng.IntN(3) {
				end := start + 1 + rng.IntN(8)
				blocks[i] = append(blocks[i], Piece{start, end, size})
				start, size = end, rng.IntN(size+1)
			}
		}
		offsets, height := Place(blocks, 2000)
		taken := map[[2]int]bool{}
		for i, b := range blocks {
			for _, p := range b {
				for now := p.Start; now < p.End; now++ {
					for at := offsets[i]; at < offsets[i]+p.Size; at++ {
						if taken[[2]int{now, at}] || at >= height {
							t.Fatalf("block %d of %d has no room at offset %d and time %d", i, n, at, now)
						}
						taken[[2]int{now, at}] = true
					}
				}
			}
		}
	}
}

func TestABlockThatShrinksLeavesRoom(t *testing.T) {
	if _, height := Place([]Block{{{0, 2, 8}, {2, 6, 2}}, {{2, 6, 6}}}, 0); height != 8 {
		t.Errorf("the height is %d, want 8", height)
	}
}
