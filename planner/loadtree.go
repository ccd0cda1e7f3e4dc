package planner

import "math/bits"

// A loadTree is a binary tree over the bytes live at each step. It adds to a range of steps, or tests a
// range's peak, in logarithmic time. Node 1 is the root, and node i has the children 2i and 2i+1. A node's peak
// includes what was added to it, but not what was added to its ancestors.
type loadTree struct {
	leaves      int
	peak, added []int
}

func newLoadTree(profile []int) *loadTree {
	n := 1 << bits.Len(uint(len(profile)))
	t := &loadTree{leaves: n, peak: make([]int, 2*n), added: make([]int, 2*n)}
	copy(t.peak[n:], profile)
	for i := n - 1; i > 0; i-- {
		t.peak[i] = max(t.peak[2*i], t.peak[2*i+1])
	}
	return t
}

// reserve adds all the intervals if they stay within the limit, and otherwise none.
func (t *loadTree) reserve(intervals []interval, limit int) bool {
	for i, s := range intervals {
		if !t.fits(s, limit) {
			for _, undo := range intervals[:i] {
				undo.bytes = -undo.bytes
				t.add(1, 0, t.leaves, undo)
			}
			return false
		}
		t.add(1, 0, t.leaves, s)
	}
	return true
}

func (t *loadTree) fits(s interval, limit int) bool {
	return !t.exceeds(1, 0, t.leaves, s, limit-s.bytes)
}

// exceeds reports whether any step of s is over the limit, under a node that covers the steps [lo, hi).
func (t *loadTree) exceeds(node, lo, hi int, s interval, limit int) bool {
	if s.to <= lo || hi <= s.from || t.peak[node] <= limit {
		return false
	}
	if s.from <= lo && hi <= s.to {
		return true
	}
	mid, limit := (lo+hi)/2, limit-t.added[node]
	return t.exceeds(2*node, lo, mid, s, limit) || t.exceeds(2*node+1, mid, hi, s, limit)
}

func (t *loadTree) add(node, lo, hi int, s interval) {
	switch {
	case s.to <= lo || hi <= s.from:
	case s.from <= lo && hi <= s.to:
		t.peak[node] += s.bytes
		t.added[node] += s.bytes
	default:
		mid := (lo + hi) / 2
		t.add(2*node, lo, mid, s)
		t.add(2*node+1, mid, hi, s)
		t.peak[node] = t.added[node] + max(t.peak[2*node], t.peak[2*node+1])
	}
}

func (t *loadTree) highest() int { return t.peak[1] }
