package graph

import (
	"slices"

	"tc/internal/ir/tensor"
)

// A Tile says that a value is a part of a larger one, or why it is not.
type Tile struct {
	Part, Whole tensor.Shape // nil if the value is whole
	// Pass counts the loops over tiles, from 1. What two of them compute never merges, or it would have to be kept.
	Pass int
	// Wide marks a product that is much larger than its operands, as logits are, and what follows from it element by
	// element. Only the product should be stored.
	Wide       bool
	Replayable bool // it may be computed again, even in the backward pass
	Obstacle   *Obstacle
}

// An Obstacle is an operation that needs all of a large tensor at once. With Between, it needs only something of each
// tile, such as a sum, but the tensor is read both before and after it.
type Obstacle struct {
	Op      string // or "output", for a result of the block
	Origin  *Origin
	Between bool
}

// WholeOf returns the shape of the tensor that a value is a tile of, or nil. What is made on the way to a tile, such
// as a copy of the weights, has the tile's site but another shape.
func (s *Site) WholeOf(shape tensor.Shape) tensor.Shape {
	const mostPadding = 16
	isPadded := func(size, part int) bool { return part <= size && size < part+mostPadding }
	if s.Tile == nil || !slices.EqualFunc(shape, s.Tile.Part, isPadded) {
		return nil
	}
	return s.Tile.Whole
}

func (s *Site) pass() int {
	if s.Tile == nil {
		return 0
	}
	return s.Tile.Pass
}
