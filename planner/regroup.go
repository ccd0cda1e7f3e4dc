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
func (g *graph) regrouped(c candidate) schedule {
	const clearlyDivisor = 4 // clearly more is by 25%
	runs := make([]int, len(g.ops))
	for _, u := range c.steps {
		runs[u]++
	}
	steps := g.inGivenOrder(c.steps, func(u id) bool { return runs[u] == 1 })
	if g.measure(steps).live <= c.live+c.live/clearlyDivisor {
		return steps
	}
	return g.inGivenOrder(c.steps, func(u id) bool { return g.ops[u].once })
}

// inGivenOrder sorts each stretch of steps that may move. Those must run only once, and the result is then legal.
func (g *graph) inGivenOrder(s schedule, mayMove func(id) bool) schedule {
	given, _ := g.givenOrder() // the search has done this without an error
	rank := make([]int, len(given))
	for i, u := range given {
		rank[u] = i
	}
	s = slices.Clone(s)
	for from := 0; from < len(s); from++ {
		to := from
		for to < len(s) && mayMove(s[to]) {
			to++
		}
		slices.SortFunc(s[from:to], func(a, b id) int { return cmp.Compare(rank[a], rank[b]) })
		from = to
	}
	return s
}
