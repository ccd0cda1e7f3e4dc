package planner

import (
	"cmp"
	"math/bits"
	"slices"
)

// A spare is a replay that could go if its results were kept from their previous use.
type spare struct {
	step  int
	saves float64 // with the replays that serve only this one
	keeps []stretch
}

// A stretch is bytes held from one step until just before another.
type stretch struct{ from, to, bytes int }

// trim removes the replays that the budget has room to do without, dearest first, but does not
// go under a cost of floor. It consumes s.
func (g *graph) trim(s schedule, budget int, floor float64) candidate {
	rounds := 3 // each one uses the room left by the replays that the one before made useless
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
		spares := slices.DeleteFunc(g.spares(s), func(sp spare) bool {
			return slices.ContainsFunc(sp.keeps, func(k stretch) bool { return !load.fits(k, limit) })
		})
		slices.SortFunc(spares, func(a, b spare) int { return cmp.Or(cmp.Compare(b.saves, a.saves), a.step-b.step) })
		for _, sp := range spares {
			if cost-sp.saves >= floor && load.reserve(sp.keeps, limit) {
				cost -= sp.saves
				s[sp.step] = none
			}
		}
		if !slices.Contains(s, none) {
			return c
		}
		s = g.prune(slices.DeleteFunc(s, func(u id) bool { return u == none }))
	}
}

func (g *graph) spares(s schedule) []spare {
	type stay struct {
		spare      int32 // that writes it, or none
		previous   int32 // the first step at which the stay before was gone
		end, reads int32
	}
	stays := make([]stay, len(g.values))
	ran := make([]bool, len(g.ops))
	spares := make([]spare, 0, len(s)-len(g.ops))
	stretches := make([]stretch, 0, cap(spares))
	for i, u := range s {
		n := &g.ops[u]
		writer := none
		if ran[u] && !slices.ContainsFunc(n.writes, func(b id) bool { return g.values[b].overwriter != none }) {
			writer = int32(len(spares))
			at := len(stretches)
			stretches = append(stretches, make([]stretch, len(n.writes))...)
			spares = append(spares, spare{step: i, saves: n.cost, keeps: stretches[at:at:len(stretches)]})
		}
		for _, b := range n.reads {
			st := &stays[b]
			if st.reads++; st.reads == 1 && st.spare != none {
				sp := &spares[st.spare]
				sp.keeps = append(sp.keeps, stretch{int(st.previous), sp.step + 1, g.values[b].size})
				if writer != none && len(g.values[b].readers) == 1 {
					spares[writer].saves += sp.saves
				}
			}
			st.end = int32(i + 1)
			if slices.ContainsFunc(n.inPlace, func(a inPlace) bool { return a.read == b }) {
				st.end--
			}
		}
		for _, b := range n.writes {
			stays[b] = stay{spare: writer, previous: stays[b].end, end: int32(i + 1)}
		}
		ran[u] = true
	}
	return spares
}

// A loadTree holds the bytes live at each step, for adding to a range and finding a range's peak.
// A node's peak includes what was added to it, but not what was added to its ancestors.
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

// reserve adds all the stretches if they stay within the limit, and otherwise none.
func (t *loadTree) reserve(stretches []stretch, limit int) bool {
	for i, s := range stretches {
		if !t.fits(s, limit) {
			for _, undo := range stretches[:i] {
				undo.bytes = -undo.bytes
				t.add(1, 0, t.leaves, undo)
			}
			return false
		}
		t.add(1, 0, t.leaves, s)
	}
	return true
}

func (t *loadTree) fits(s stretch, limit int) bool {
	return !t.exceeds(1, 0, t.leaves, s, limit-s.bytes)
}

func (t *loadTree) exceeds(node, lo, hi int, s stretch, limit int) bool {
	if s.to <= lo || hi <= s.from || t.peak[node] <= limit {
		return false
	}
	if s.from <= lo && hi <= s.to {
		return true
	}
	mid, limit := (lo+hi)/2, limit-t.added[node]
	return t.exceeds(2*node, lo, mid, s, limit) || t.exceeds(2*node+1, mid, hi, s, limit)
}

func (t *loadTree) add(node, lo, hi int, s stretch) {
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
