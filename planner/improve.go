package planner

import (
	"math/rand/v2"
	"slices"
)

// The local search damages a good schedule at random and lets the evictor repair it. Its seed is
// fixed and its effort is counted in steps, so a plan is a function of the problem alone.

func newRandom() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// effort is how many steps, over all its trials, the search of the frontier may go through.
func (s *search) effort() int { return min(100_000+2000*len(s.ops), 1_200_000) }

func (s *search) improveFrontier() {
	rng := newRandom()
	for effort := s.effort(); effort > 0; {
		at := rng.IntN(len(s.frontier))
		if rng.IntN(4) == 0 {
			at = 0
		}
		from := s.frontier[at]
		if near := at + rng.IntN(5) - 2; near >= 0 && near < len(s.frontier) {
			from = s.frontier[near]
		}
		budget := s.frontier[at].live - rng.IntN(2)
		// A short walk, which may go through somewhat worse schedules.
		for range 1 + rng.IntN(s.walk()) {
			next := s.vary(rng, from.steps, budget, s.floor())
			effort -= len(from.steps)
			if s.offer(next) || next.steps != nil && next.cost <= 1.3*from.cost && next.live <= from.live+from.live/8 {
				from = next
			}
		}
	}
}

// walk is the longest walk. A large schedule has too many neighbours to need more than one move.
func (s *search) walk() int { return 1 + 200/len(s.ops) }

// improve looks for a cheaper candidate than c within one budget, down to a cost of floor.
func (s *search) improve(c candidate, budget int, floor float64) candidate {
	rng := newRandom()
	consider := func(next candidate) {
		if next.steps != nil && next.live <= budget && next.cost <= c.cost && next.cost >= floor && len(next.steps) <= s.maxSteps() {
			c = next
		}
	}
	consider(s.trim(slices.Clone(c.steps), budget, floor))
	for effort := s.effort() / 4; effort > 0 && c.cost > floor*1.0001; effort -= len(c.steps) {
		consider(s.vary(rng, c.steps, budget, floor))
	}
	return c
}

func (s *search) vary(rng *rand.Rand, steps schedule, budget int, floor float64) candidate {
	steps = slices.Clone(steps)
	for range 1 + rng.IntN(3) {
		switch rng.IntN(4) {
		case 0:
			steps = s.move(rng, steps)
		case 1:
			steps = s.repeat(rng, steps)
		default:
			steps = s.forget(rng, steps)
		}
	}
	p := policy{exponent: float64(rng.IntN(3)) / 2, noise: []float64{0.2, 1, 8}[rng.IntN(3)], seed: rng.Uint64()}
	return s.shrink(s.prune(steps), budget, 2*len(steps)+maxRecipe, floor, p)
}

// forget removes a few neighbouring replays, or all those of some neighbouring operations.
func (s *search) forget(rng *rand.Rand, steps schedule) schedule {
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
	at, count := rng.IntN(len(replays)), 1<<rng.IntN(5)
	if first := steps[replays[at]]; rng.IntN(2) == 0 {
		replays = slices.DeleteFunc(replays, func(i int) bool { return steps[i] < first || steps[i] >= first+id(count) })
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
	from, distance := rng.IntN(len(steps)), 1+rng.IntN(1<<rng.IntN(7))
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
		if slices.ContainsFunc(carried, func(c id) bool { _, found := slices.BinarySearch(linked, c); return found }) {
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

// repeat makes a value again shortly before one of its reads, whatever that keeps alive.
func (s *search) repeat(rng *rand.Rand, steps schedule) schedule {
	at := rng.IntN(len(steps))
	reads := s.ops[steps[at]].reads
	if len(reads) == 0 {
		return steps
	}
	writer := s.values[reads[rng.IntN(len(reads))]].writer
	at = max(0, at-rng.IntN(2)*rng.IntN(4))
	return s.ifLegal(slices.Concat(steps[:at], schedule{writer}, steps[at:]), steps)
}

func (s *search) ifLegal(steps, otherwise schedule) schedule {
	h := s.newHistory()
	for _, u := range steps {
		if !h.try(u) {
			return otherwise
		}
	}
	return steps
}
