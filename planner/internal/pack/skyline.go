package pack

import (
	"math"
	"math/bits"
	"slices"

	"tc/planner/internal/minheap"
)

// A skyline fills memory from the bottom, with time running across and offsets up. The top edge of what has
// been placed is a row of flat ledges. On the lowest ledge it puts the first block, in a given order, whose
// lifetime lies within the ledge. If there is none, it raises the ledge to the lower of its two neighbours.
type skyline struct {
	blocks []Block
	times  int

	// The blocks that have no place yet are the leaves of a binary tree. They lie along a Z-order curve over
	// (start, end), so the blocks under a node have similar lifetimes, and a search can skip most nodes.
	blockAt []int
	leaves  int
	waiting []waiting

	// A ledge is indexed by its start time. Where none starts, end is 0. Neighbours differ in height.
	height, end []int
	startOf     []int                  // the ledge that ends at a time
	lowest      minheap.Heap[int, int] // the ledges' starts by height; some entries are outdated
}

// waiting holds the best rank, the latest start and the earliest end under a node.
type waiting struct{ rank, start, end int32 }

var noneWaiting = waiting{math.MaxInt32, -1, math.MaxInt32}

func newSkyline(blocks []Block, times int) *skyline {
	leaves := 1 << bits.Len(uint(len(blocks)))
	zOrder := func(i int) uint64 { return interleaveZeros(blocks[i].start())<<1 | interleaveZeros(blocks[i].end()) }
	return &skyline{
		blocks: blocks, times: times, leaves: leaves, waiting: slices.Repeat([]waiting{noneWaiting}, 2*leaves),
		blockAt: sortedBy(identity(len(blocks)), zOrder),
		height:  make([]int, times+1), end: make([]int, times+1), startOf: make([]int, times+1),
	}
}

// interleaveZeros puts a zero bit before each bit of x.
func interleaveZeros(x int) uint64 {
	z := uint64(x)
	masks := [...]uint64{
		0x0000ffff0000ffff, 0x00ff00ff00ff00ff, 0x0f0f0f0f0f0f0f0f, 0x3333333333333333, 0x5555555555555555,
	}
	for i, mask := range masks {
		z = (z | z<<(16>>i)) & mask
	}
	return z
}

// place returns the offsets that follow from an order.
func (s *skyline) place(order []int) []int {
	ranks, offsets := make([]int32, len(order)), make([]int, len(order))
	for rank, i := range order {
		ranks[i] = int32(rank)
	}
	for at, i := range s.blockAt {
		s.waiting[s.leaves+at] = waiting{ranks[i], int32(s.blocks[i].start()), int32(s.blocks[i].end())}
	}
	for node := s.leaves - 1; node > 0; node-- {
		s.summarise(node)
	}
	s.lowest = s.lowest[:0]
	clear(s.end)
	s.raise(0, s.times, 0)
	for s.waiting[1] != noneWaiting {
		height, start := s.lowest.Pop()
		end := s.end[start]
		if end == 0 || s.height[start] != height { // an outdated entry
			continue
		}
		leaf := s.first(1, int32(start), int32(end), 0)
		if leaf == 0 {
			s.raise(start, end, s.lowerNeighbour(start, end))
			continue
		}
		i := s.blockAt[leaf-s.leaves]
		offsets[i], s.waiting[leaf] = height, noneWaiting
		for node := leaf / 2; node > 0; node /= 2 {
			s.summarise(node)
		}
		s.end[start] = 0
		s.raise(start, s.blocks[i].start(), height)
		for _, p := range s.blocks[i] {
			s.raise(p.Start, p.End, height+p.Size)
		}
		s.raise(s.blocks[i].end(), end, height)
	}
	return offsets
}

func (s *skyline) summarise(node int) {
	l, r := s.waiting[2*node], s.waiting[2*node+1]
	s.waiting[node] = waiting{min(l.rank, r.rank), max(l.start, r.start), min(l.end, r.end)}
}

// first returns the leaf of the best-ranked waiting block that lives within [start, end). It looks under one
// node for a better leaf than best. Leaf 0 stands for none.
func (s *skyline) first(node int, start, end int32, best int) int {
	if w := s.waiting[node]; w.start < start || w.end > end || w.rank >= s.waiting[best].rank {
		return best
	}
	if node >= s.leaves {
		return node
	}
	child := 2 * node
	if s.waiting[child+1].rank < s.waiting[child].rank {
		child++
	}
	return s.first(child^1, start, end, s.first(child, start, end, best))
}

func (s *skyline) lowerNeighbour(start, end int) int {
	height := math.MaxInt
	if start > 0 {
		height = s.height[s.startOf[start]]
	}
	if end < s.times {
		height = min(height, s.height[end])
	}
	return height
}

// raise makes a ledge, and joins it to neighbours of its height.
func (s *skyline) raise(start, end, height int) {
	if start == end {
		return
	}
	if next := s.end[end]; next != 0 && s.height[end] == height {
		s.end[end], end = 0, next
	}
	if left := s.startOf[start]; start > 0 && s.height[left] == height {
		s.end[start], start = 0, left
	}
	s.height[start], s.end[start], s.startOf[end] = height, end, start
	s.lowest.Push(height, start)
}
