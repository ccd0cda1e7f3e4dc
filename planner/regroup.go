package planner

// This file prepares a schedule for a second space. The search sees no cost in using external memory, so it may
// scatter the steps that share a part, such as the tiles of an update. Each of them would then move the part again.
// The given order keeps such steps together.

import (
	"cmp"
	"slices"
)

// regrouped returns a candidate's steps with each stretch that has no recomputation in the given order. If that takes
// clearly more memory, the search had a reason, and only stretches of effects are put in order.
func (s *search) regrouped(c candidate) schedule {
	const clearlyDivisor = 4 // clearly more is by 25%
	runs := make([]int, len(s.ops))
	for _, u := range c.steps {
		runs[u]++
	}
	steps := s.inGivenOrder(c.steps, func(u id) bool { return runs[u] == 1 })
	if s.measure(steps).live <= c.live+c.live/clearlyDivisor {
		return steps
	}
	return s.inGivenOrder(c.steps, func(u id) bool { return s.ops[u].once })
}

// inGivenOrder sorts each stretch of steps that may move. Those must run only once, and the result is then legal.
func (s *search) inGivenOrder(steps schedule, mayMove func(id) bool) schedule {
	steps = slices.Clone(steps)
	for from := 0; from < len(steps); from++ {
		to := from
		for to < len(steps) && mayMove(steps[to]) {
			to++
		}
		slices.SortFunc(steps[from:to], func(a, b id) int { return cmp.Compare(s.rank[a], s.rank[b]) })
		from = to
	}
	return steps
}
