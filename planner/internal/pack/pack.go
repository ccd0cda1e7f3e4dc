// Package pack gives offsets to blocks of memory with known lifetimes, so that blocks which are live together
// never overlap, and the total size (the height) is small. A skyline places the blocks in a given order of
// priority, and Place searches for a good order.
package pack

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// A Piece needs Size bytes from time Start until just before End.
type Piece struct{ Start, End, Size int }

// A Block is pieces that share an offset. Each starts where the one before ends, and is no larger.
type Block []Piece

func (b Block) size() int  { return b[0].Size }
func (b Block) start() int { return b[0].Start }
func (b Block) end() int   { return b[len(b)-1].End }

// priorities give the first orders to try, highest first: by area, by lifetime and by size. The fractions break
// ties by the other measure.
var priorities = []func(size, length float64) float64{
	func(size, length float64) float64 { return size * length },
	func(size, length float64) float64 { return length - 1/(size+2) },
	func(size, length float64) float64 { return size - 1/(length+2) },
}

// The limits of the search. Waste is the height beyond the most bytes live at once, as a share of those.
const (
	negligibleWaste = 0.001 // a first order that wastes less needs no search
	wasteScale      = 20    // the effort is in proportion to the waste, and is all spent from 1/wasteScale on
	trialsPerBlock  = 40    // the most, so that a small problem ends early
	trialsPerTurn   = 128   // of one kind of change, before the other kind has its turn
	maxExcessRatio  = 1.01  // a shift is kept unless it makes the excess worse by more than this factor
)

// Place returns each block's offset, and the height of the whole. An offset is a sum of sizes, so it is aligned if
// they are. It searches for longer the more is wasted, and places at most about effort blocks over all its trials.
func Place(blocks []Block, effort int) (offsets []int, height int) {
	p := newPacker(blocks)
	for _, priority := range priorities {
		order := sortedBy(identity(len(blocks)), func(i int) float64 {
			return -priority(float64(blocks[i].size()), float64(blocks[i].end()-blocks[i].start()))
		})
		p.try(order)
		if p.waste() < negligibleWaste {
			return p.best.offsets, p.best.height
		}
	}
	// promote and shift escape different local minima, so they take turns, starting from the best so far.
	effort = min(effort, trialsPerBlock*len(blocks)*len(blocks))
	rng := rand.New(rand.NewPCG(1, 2))
	var current trial
	for n := 0; float64((n+1)*len(blocks)) < float64(effort)*min(1, wasteScale*p.waste()); n++ {
		if n%(2*trialsPerTurn) == 0 {
			current = p.best
		}
		if n/trialsPerTurn%2 == 0 {
			current = p.try(p.promote(rng, current))
		} else if next := p.try(p.shift(rng, current)); next.excess <= maxExcessRatio*current.excess {
			current = next
		}
	}
	return p.best.offsets, p.best.height
}

type packer struct {
	*skyline
	bound int // the most bytes live at once
	best  trial
}

// A trial is an order of the blocks, with the layout that follows from it.
type trial struct {
	order, offsets []int
	height         int
	excess         float64 // the sum of the squares of how far each block ends above the bound
}

func newPacker(blocks []Block) *packer {
	times := 0
	for _, b := range blocks {
		times = max(times, b.end())
	}
	change := make([]int, times+1)
	for _, b := range blocks {
		for _, p := range b {
			change[p.Start] += p.Size
			change[p.End] -= p.Size
		}
	}
	p := &packer{skyline: newSkyline(blocks, times), best: trial{height: math.MaxInt}}
	live := 0
	for _, c := range change {
		live += c
		p.bound = max(p.bound, live)
	}
	return p
}

func (p *packer) waste() float64 { return float64(p.best.height-p.bound) / float64(max(p.bound, 1)) }

// try lays the blocks out in an order, and remembers the result if it is the best so far.
func (p *packer) try(order []int) trial {
	t := trial{order: order, offsets: p.place(order)}
	for i, b := range p.blocks {
		top := t.offsets[i] + b.size()
		over := float64(max(top-p.bound, 0))
		t.height, t.excess = max(t.height, top), t.excess+float64(over*over)
	}
	if t.height <= p.best.height {
		p.best = t
	}
	return t
}

// promote moves some blocks towards the front of the order: those that ended in the top quarter of the waste,
// and on average two others.
func (p *packer) promote(rng *rand.Rand, t trial) []int {
	high := p.bound + (p.best.height-p.bound)*3/4
	rank := make([]float64, len(t.order))
	for r, i := range t.order {
		rank[i] = float64(r)
		if t.offsets[i]+p.blocks[i].size() > high || rng.IntN(len(rank)) < 2 {
			rank[i] *= rng.Float64()
		}
	}
	return sortedBy(slices.Clone(t.order), func(i int) float64 { return rank[i] })
}

// shift moves one block anywhere in the order.
func (p *packer) shift(rng *rand.Rand, t trial) []int {
	from := rng.IntN(len(t.order))
	order := slices.Delete(slices.Clone(t.order), from, from+1)
	return slices.Insert(order, rng.IntN(len(t.order)), t.order[from])
}

// sortedBy sorts in place by a key that it takes once per item, and then by the item.
func sortedBy[K cmp.Ordered](items []int, key func(item int) K) []int {
	type keyed struct {
		key  K
		item int
	}
	pairs := make([]keyed, len(items))
	for i, item := range items {
		pairs[i] = keyed{key(item), item}
	}
	slices.SortFunc(pairs, func(a, b keyed) int {
		switch {
		case a.key < b.key:
			return -1
		case a.key > b.key:
			return 1
		}
		return a.item - b.item
	})
	for i, pair := range pairs {
		items[i] = pair.item
	}
	return items
}

func identity(n int) []int {
	order := make([]int, n)
	for i := range order {
		order[i] = i
	}
	return order
}
