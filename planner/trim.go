package planner

// This file removes replays that turn out to be needless. The evictor decides one step at a time, and so may
// drop a value for which there would have been room.

import (
	"cmp"
	"slices"
)

// A removal is a replay that could be removed, if its results were kept from their previous use.
type removal struct {
	step  int
	saves float64    // its cost, with that of the replays that serve only this one
	keeps []interval // the memory that keeping the results would take
}

// An interval is bytes held from one step until just before another.
type interval struct{ from, to, bytes int }

// trim removes the replays that the budget has room to do without, most costly first, but does not go under a
// cost of minCost. It overwrites s.
func (g *graph) trim(s schedule, budget int, minCost float64) candidate {
	rounds := 3 // a removal can make other replays useless, which leaves room for the next round
	if len(g.ops) >= largeProblem {
		rounds = 1
	}
	for round := 0; ; round++ {
		profile := g.profile(s)
		c := g.summarize(s, profile)
		if round == rounds {
			return c
		}
		load, limit, cost := newLoadTree(profile), max(budget, c.live), c.cost
		removals := slices.DeleteFunc(g.removals(s), func(r removal) bool {
			return slices.ContainsFunc(r.keeps, func(k interval) bool { return !load.fits(k, limit) })
		})
		slices.SortFunc(removals, func(a, b removal) int {
			return cmp.Or(cmp.Compare(b.saves, a.saves), a.step-b.step)
		})
		for _, r := range removals {
			if cost-r.saves >= minCost && load.reserve(r.keeps, limit) {
				cost -= r.saves
				s[r.step] = none
			}
		}
		if !slices.Contains(s, none) {
			return c
		}
		s = g.prune(slices.DeleteFunc(s, func(u id) bool { return u == none }))
	}
}

// removals lists the replays of a schedule that could be removed.
func (g *graph) removals(s schedule) []removal {
	type lifetime struct { // the latest of one buffer
		removal  int32 // of the step that writes it, or none
		previous int32 // the end of the lifetime before
		end      int32 // the first step at which its memory is free
		reads    int32
	}
	lifetimes := make([]lifetime, len(g.values))
	ran := make([]bool, len(g.ops))
	removals := make([]removal, 0, len(s)-len(g.ops))
	intervals := make([]interval, 0, cap(removals))
	for i, u := range s {
		n := &g.ops[u]
		writer := none
		if ran[u] && !slices.ContainsFunc(n.writes, func(b id) bool { return g.values[b].overwriter != none }) {
			writer = int32(len(removals))
			at := len(intervals)
			intervals = append(intervals, make([]interval, len(n.writes))...)
			removals = append(removals, removal{step: i, saves: n.cost, keeps: intervals[at:at:len(intervals)]})
		}
		for _, b := range n.reads {
			life := &lifetimes[b]
			life.reads++
			if life.reads == 1 && life.removal != none {
				r := &removals[life.removal]
				r.keeps = append(r.keeps, interval{int(life.previous), r.step + 1, g.values[b].size})
				if writer != none && len(g.values[b].readers) == 1 {
					removals[writer].saves += r.saves
				}
			}
			life.end = int32(i + 1)
			if slices.ContainsFunc(n.inPlace, func(a inPlace) bool { return a.read == b }) {
				life.end--
			}
		}
		for _, b := range n.writes {
			lifetimes[b] = lifetime{removal: writer, previous: lifetimes[b].end, end: int32(i + 1)}
		}
		ran[u] = true
	}
	return removals
}
