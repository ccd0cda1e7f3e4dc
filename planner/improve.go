package planner

import (
	"math/rand/v2"
	"slices"
)

// This file is the local search. It makes a few random changes to a good schedule, and has the evictor bring the
// result back within the budget. Its seed is fixed and its effort is counted in steps, never in time, so a plan
// is a function of the problem alone.

func newRandom() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// effort is how many steps, over all its trials, the search of the frontier may go through.
func (s *search) effort() int {
	const base, perOperation, most = 100_000, 2000, 1_200_000
	return min(base+perOperation*len(s.ops), most)
}

// improveFrontier takes short random walks from candidates of the frontier, and offers each schedule on the way.
func (s *search) improveFrontier() {
	const (
		smallestOdds = 4 // one walk in so many aims at the smallest candidate
		neighbours   = 2 // a walk starts up to so many candidates away from the one that it aims at

		// A walk may go on from a schedule that is worse, by up to 30% in cost and an eighth in memory.
		maxCostRatio     = 1.3
		extraLiveDivisor = 8
	)
	rng := newRandom()
	for effort := s.effort(); effort > 0; {
		at := rng.IntN(len(s.frontier))
		if rng.IntN(smallestOdds) == 0 {
			at = 0
		}
		from := s.frontier[at]
		if near := at + rng.IntN(2*neighbours+1) - neighbours; near >= 0 && near < len(s.frontier) {
			from = s.frontier[near]
		}
		budget := s.frontier[at].live - rng.IntN(2) // aim to be cheaper at the same size, or to be smaller
		for range 1 + rng.IntN(s.longestWalk()) {
			next := s.vary(rng, from.steps, budget, s.minCost())
			effort -= len(from.steps)
			isClose := next.cost <= maxCostRatio*from.cost && next.live <= from.live+from.live/extraLiveDivisor
			if s.offer(next) || next.steps != nil && isClose {
				from = next
			}
		}
	}
}

// longestWalk is the most trials in one walk. A large schedule has so many neighbours that one is enough.
func (s *search) longestWalk() int {
	const smallProblem = 200 // operations
	return 1 + smallProblem/len(s.ops)
}

// improve looks for a cheaper candidate than c within one budget, down to a cost of minCost.
func (s *search) improve(c candidate, budget int, minCost float64) candidate {
	const (
		effortDivisor = 4      // it gets a quarter of the frontier's effort
		closeEnough   = 1.0001 // times minCost
	)
	rng := newRandom()
	consider := func(next candidate) {
		fits := next.steps != nil && next.live <= budget && len(next.steps) <= s.maxSteps()
		if fits && next.cost <= c.cost && next.cost >= minCost {
			c = next
		}
	}
	consider(s.trim(slices.Clone(c.steps), budget, minCost))
	for effort := s.effort() / effortDivisor; effort > 0 && c.cost > minCost*closeEnough; effort -= len(c.steps) {
		consider(s.vary(rng, c.steps, budget, minCost))
	}
	return c
}

// vary makes one to three random changes to a schedule, of which half remove replays. It then fits the result
// to the budget, with a random eviction policy.
func (s *search) vary(rng *rand.Rand, steps schedule, budget int, minCost float64) candidate {
	steps = slices.Clone(steps)
	for range 1 + rng.IntN(3) {
		switch rng.IntN(4) {
		case 0:
			steps = s.move(rng, steps)
		case 1:
			steps = s.addReplay(rng, steps)
		default:
			steps = s.removeReplays(rng, steps)
		}
	}
	exponents, noises := [...]float64{0, 0.5, 1}, [...]float64{0.2, 1, 8}
	p := policy{exponent: exponents[rng.IntN(len(exponents))], noise: noises[rng.IntN(len(noises))], seed: rng.Uint64()}
	return s.shrink(s.prune(steps), budget, 2*len(steps)+maxRecipeOps, minCost, p)
}

// removeReplays removes a few neighbouring replays, or all those of some neighbouring operations.
func (s *search) removeReplays(rng *rand.Rand, steps schedule) schedule {
	var replays []int
	ran := make([]bool, len(s.ops))
	for i, u := range steps {
		if ran[u] && !slices.ContainsFunc(s.ops[u].writes, func(b id) bool { return s.values[b].overwriter != none }) {
			replays = append(replays, i)
		}
		ran[u] = true
	}
	if len(replays) == 0 {
		return steps
	}
	at, count := rng.IntN(len(replays)), 1<<rng.IntN(5) // 1, 2, 4, 8 or 16
	if first := steps[replays[at]]; rng.IntN(2) == 0 {
		replays = slices.DeleteFunc(replays, func(i int) bool {
			return steps[i] < first || steps[i] >= first+id(count)
		})
	} else {
		replays = replays[at:min(at+count, len(replays))]
	}
	for _, i := range replays {
		steps[i] = none
	}
	return slices.DeleteFunc(steps, func(u id) bool { return u == none })
}

// move takes a step to an earlier or later place, with the steps in between that depend on it or
// that it depends on.
func (s *search) move(rng *rand.Rand, steps schedule) schedule {
	from, distance := rng.IntN(len(steps)), 1+rng.IntN(1<<rng.IntN(7)) // up to 64 steps, and mostly few
	moved := slices.Clone(steps)
	later := rng.IntN(2) == 0
	if !later {
		slices.Reverse(moved)
	}
	window := moved[from:min(from+distance+1, len(moved))]
	carried, kept := schedule{window[0]}, window[:0]
	for _, u := range window[1:] {
		linked := s.ops[u].succs
		if later {
			linked = s.ops[u].preds
		}
		isLinked := func(c id) bool {
			_, found := slices.BinarySearch(linked, c)
			return found
		}
		if slices.ContainsFunc(carried, isLinked) {
			carried = append(carried, u)
		} else {
			kept = append(kept, u)
		}
	}
	copy(window[len(kept):], carried)
	if !later {
		slices.Reverse(moved)
	}
	return s.ifLegal(moved, steps)
}

// addReplay replays a value's writer up to three steps before one of its reads, even if that keeps more in memory.
func (s *search) addReplay(rng *rand.Rand, steps schedule) schedule {
	at := rng.IntN(len(steps))
	reads := s.ops[steps[at]].reads
	if len(reads) == 0 {
		return steps
	}
	writer := s.values[reads[rng.IntN(len(reads))]].writer
	at = max(0, at-rng.IntN(2)*rng.IntN(4))
	return s.ifLegal(slices.Concat(steps[:at], schedule{writer}, steps[at:]), steps)
}

// ifLegal returns steps if they can run in that order, and otherwise the other schedule.
func (s *search) ifLegal(steps, otherwise schedule) schedule {
	h := s.newHistory()
	for _, u := range steps {
		if !h.try(u) {
			return otherwise
		}
	}
	return steps
}
