package pack

import (
	"math/bits"
	"slices"
)

// An extent is the offsets from lo to just below hi.
type extent struct{ lo, hi int }

// extents are sorted, and neither overlap nor touch. Dense packing keeps them few.
type extents []extent

// above returns the index of the first extent that ends above offset.
func (e extents) above(offset int) int {
	lo, hi := 0, len(e)
	for lo < hi {
		if mid := (lo + hi) / 2; e[mid].hi > offset {
			hi = mid
		} else {
			lo = mid + 1
		}
	}
	return lo
}

// add reports whether x held anything new.
func (e *extents) add(x extent) bool {
	s := *e
	i := s.above(x.lo - 1)
	if i < len(s) && s[i].lo <= x.lo && x.hi <= s[i].hi {
		return false
	}
	j := i
	for ; j < len(s) && s[j].lo <= x.hi; j++ {
		x = extent{min(x.lo, s[j].lo), max(x.hi, s[j].hi)}
	}
	if j == i+1 {
		s[i] = x
	} else {
		*e = slices.Replace(s, i, j, x)
	}
	return true
}

// An occupancy is a segment tree over time that records which offsets are taken.
type occupancy struct {
	leaves    int
	always    []extents // taken during all of a node's time
	sometimes []extents // taken at this node or below it
	obstacles []obstacle
}

// An obstacle is offsets that size bytes, from a block's own offset up, must avoid.
type obstacle struct {
	taken extents
	size  int
}

func newOccupancy(times int) *occupancy {
	leaves := 1 << bits.Len(uint(times))
	return &occupancy{leaves: leaves, always: make([]extents, 2*leaves), sometimes: make([]extents, 2*leaves)}
}

// firstFit puts the blocks, in order, each at the lowest offset that is free, and returns the height.
func (o *occupancy) firstFit(blocks []Block, order, offsets []int) int {
	for i := range o.always {
		o.always[i], o.sometimes[i] = o.always[i][:0], o.sometimes[i][:0]
	}
	height := 0
	for _, i := range order {
		offsets[i] = o.lowest(blocks[i])
		height = max(height, offsets[i]+blocks[i].size())
		for _, p := range blocks[i] {
			o.take(p, offsets[i])
		}
	}
	return height
}

// cover visits the fewest nodes that make up the piece's time.
func (o *occupancy) cover(p Piece, visit func(node int)) {
	for l, r := p.Start+o.leaves, p.End+o.leaves; l < r; l, r = (l+1)/2, r/2 {
		if l&1 == 1 {
			visit(l)
		}
		if r&1 == 1 {
			visit(r - 1)
		}
	}
}

func (o *occupancy) take(p Piece, offset int) {
	if p.Size == 0 {
		return
	}
	x := extent{offset, offset + p.Size}
	o.cover(p, func(node int) {
		if node < o.leaves {
			o.always[node].add(x)
		}
		for node > 0 && o.sometimes[node].add(x) {
			node /= 2
		}
	})
}

func (o *occupancy) lowest(b Block) int {
	o.obstacles = o.obstacles[:0]
	for _, p := range b {
		avoid := func(taken extents) {
			if len(taken) > 0 && p.Size > 0 {
				o.obstacles = append(o.obstacles, obstacle{taken, p.Size})
			}
		}
		for l, r := (p.Start+o.leaves)/2, (p.End-1+o.leaves)/2; l > 0; l, r = l/2, r/2 {
			if avoid(o.always[l]); r != l {
				avoid(o.always[r])
			}
		}
		o.cover(p, func(node int) { avoid(o.sometimes[node]) })
	}
	offset := 0
	for moved := true; moved; {
		moved = false
		for i := len(o.obstacles) - 1; i >= 0; i-- {
			ob := &o.obstacles[i]
			if len(ob.taken) == 0 || ob.taken[0].lo >= offset+ob.size {
				continue
			}
			ob.taken = ob.taken[ob.taken.above(offset):]
			for len(ob.taken) > 0 && ob.taken[0].lo < offset+ob.size {
				offset, ob.taken, moved = ob.taken[0].hi, ob.taken[1:], true
			}
		}
	}
	return offset
}
