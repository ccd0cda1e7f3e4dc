package pack

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"tc/planner/internal/minheap"
)

// A skyline fills memory from the bottom. On the lowest ledge it puts the first block, in some
// order, whose time fits; a ledge on which none fits is raised to its lower neighbour.
type skyline struct {
	blocks []Block
	times  int

	byStart []int // blocks
	from    []int // per time, the index in byStart of the first block that starts then or later
	leaves  int
	waiting []waiting // a tree over byStart

	// Ledges are known by their start time. Neighbours differ in height.
	height, end []int
	startOf     []int                  // the ledge that ends at a time
	lowest      minheap.Heap[int, int] // starts by height, outdated ones among them
}

// waiting summarises the blocks under a node that have no place yet.
type waiting struct{ rank, end int32 }

var nobody = waiting{math.MaxInt32, math.MaxInt32}

func newSkyline(blocks []Block, times int) *skyline {
	s := &skyline{
		blocks: blocks, times: times, byStart: identity(len(blocks)), from: make([]int, times+1), leaves: 1 << bits.Len(uint(len(blocks))),
		height: make([]int, times+1), end: make([]int, times+1), startOf: make([]int, times+1),
	}
	slices.SortStableFunc(s.byStart, func(i, j int) int { return cmp.Compare(blocks[i].start(), blocks[j].start()) })
	for _, b := range blocks {
		s.from[b.start()+1]++
	}
	for t := range times {
		s.from[t+1] += s.from[t]
	}
	s.waiting = slices.Repeat([]waiting{nobody}, 2*s.leaves)
	return s
}

// place returns the offsets that follow from an order.
func (s *skyline) place(order []int) []int {
	ranks, offsets := make([]int32, len(order)), make([]int, len(order))
	for rank, i := range order {
		ranks[i] = int32(rank)
	}
	for at, i := range s.byStart {
		s.waiting[s.leaves+at] = waiting{ranks[i], int32(s.blocks[i].end())}
	}
	for node := s.leaves - 1; node > 0; node-- {
		s.summarise(node)
	}
	s.lowest = s.lowest[:0]
	clear(s.end)
	s.raise(0, s.times, 0)
	for s.waiting[1] != nobody {
		height, start := s.lowest.Pop()
		end := s.end[start]
		if end == 0 || s.height[start] != height {
			continue
		}
		leaf := s.first(1, 0, s.leaves, start, end, 0)
		if leaf == 0 {
			s.raise(start, end, s.lowerNeighbour(start, end))
			continue
		}
		i := s.byStart[leaf-s.leaves]
		offsets[i], s.waiting[leaf] = height, nobody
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
	s.waiting[node] = waiting{min(l.rank, r.rank), min(l.end, r.end)}
}

// first returns the leaf of the first waiting block within a time, looking under one node for a
// better one than best. Leaf 0 stands for none.
func (s *skyline) first(node, lo, hi, start, end, best int) int {
	if w := s.waiting[node]; hi <= s.from[start] || lo >= s.from[end] || int(w.end) > end || w.rank >= s.waiting[best].rank {
		return best
	}
	if node >= s.leaves {
		return node
	}
	mid := (lo + hi) / 2
	if s.waiting[2*node].rank < s.waiting[2*node+1].rank {
		return s.first(2*node+1, mid, hi, start, end, s.first(2*node, lo, mid, start, end, best))
	}
	return s.first(2*node, lo, mid, start, end, s.first(2*node+1, mid, hi, start, end, best))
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
