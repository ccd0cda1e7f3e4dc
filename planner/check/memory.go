package check

import (
	"fmt"
	"math/bits"
	"slices"

	"tc/planner"
)

// checkMemory checks that live spans never overlap, and that the stated peak is the real one.
func checkMemory(_ *planner.Problem, plan *planner.Plan) error {
	peak, atPeak, err := measure(plan)
	if err == nil && (peak != plan.Live || atPeak != peak) {
		return fmt.Errorf("it claims a peak of %d bytes at step %d, where %d are live; the peak is %d",
			plan.Live, plan.Peak, atPeak, peak)
	}
	return err
}

// measure returns the most bytes that are live, and those at the stated peak, or an error if spans overlap. It
// goes through
// the steps with the live spans ordered by offset. They are disjoint, so a new one can only collide with the
// last that starts below its end.
func measure(plan *planner.Plan) (peak, atPeak int, err error) {
	starting, ending := make([][]int, len(plan.Steps)), make([][]int, len(plan.Steps))
	var offsets []int
	for i, s := range plan.Spans {
		if s.Bytes > 0 {
			starting[s.First] = append(starting[s.First], i)
			ending[s.Last] = append(ending[s.Last], i)
			offsets = append(offsets, s.Offset)
		}
	}
	slices.Sort(offsets)
	offsets = slices.Compact(offsets)
	rank := func(offset int) int {
		r, _ := slices.BinarySearch(offsets, offset)
		return r
	}
	occupied := newRankSet(len(offsets))
	occupant := make([]int, len(offsets)) // the live span at each occupied offset
	reusedBy := slices.Repeat([]int{planner.NoSpan}, len(plan.Spans))
	live := 0
	for now := range plan.Steps {
		for _, i := range starting[now] {
			s := plan.Spans[i]
			if s.Reused != planner.NoSpan {
				if reusedBy[s.Reused] != planner.NoSpan {
					return 0, 0, fmt.Errorf("spans %d and %d overlap at step %d", reusedBy[s.Reused], i, now)
				}
				reusedBy[s.Reused] = i
				continue
			}
			below := occupied.below(rank(s.Offset + s.Bytes))
			if below >= 0 && offsets[below]+plan.Spans[occupant[below]].Bytes > s.Offset {
				return 0, 0, fmt.Errorf("spans %d and %d overlap at step %d", occupant[below], i, now)
			}
			r := rank(s.Offset)
			occupied.add(r)
			occupant[r] = i
			live += s.Bytes
		}
		peak = max(peak, live)
		if now == plan.Peak {
			atPeak = live
		}
		for _, i := range ending[now] {
			s := plan.Spans[i]
			if s.Reused != planner.NoSpan && s.First == now {
				continue // it never had the place to itself
			}
			live -= s.Bytes
			if h := reusedBy[i]; h != planner.NoSpan && plan.Spans[h].Last > now {
				occupant[rank(s.Offset)] = h
				live += plan.Spans[h].Bytes
			} else {
				occupied.remove(rank(s.Offset))
			}
		}
	}
	return peak, atPeak, nil
}

// A rankSet is a set of small integers that finds a member's predecessor quickly. Level 0 is a bitmap of the
// members. A bit on each later level says that a word of the level before is not 0.
type rankSet [][]uint64

func newRankSet(n int) rankSet {
	var s rankSet
	for ; n > 0; n /= 64 {
		s = append(s, make([]uint64, n/64+1))
	}
	return s
}

func (s rankSet) add(r int) {
	for _, level := range s {
		level[r/64] |= 1 << (r % 64)
		r /= 64
	}
}

func (s rankSet) remove(r int) {
	for _, level := range s {
		level[r/64] &^= 1 << (r % 64)
		if level[r/64] != 0 {
			return
		}
		r /= 64
	}
}

// below returns the largest member under r, or -1.
func (s rankSet) below(r int) int {
	if len(s) == 0 {
		return -1
	}
	word := r / 64
	members := s[0][word] & (1<<(r%64) - 1)
	if members == 0 {
		word = s[1:].below(word)
		if word < 0 {
			return -1
		}
		members = s[0][word]
	}
	return word*64 + bits.Len64(members) - 1
}
