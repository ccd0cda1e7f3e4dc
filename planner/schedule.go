package planner

import "slices"

// A schedule lists the operations to run, replays included. It implies all lifetimes: a read sees
// the latest write of its buffer, and each write lives until the last read that sees it.
type schedule []id

// A candidate is a schedule with its measures.
type candidate struct {
	steps schedule
	live  int // the peak, in aligned bytes
	cost  float64
	plan  *Plan // once it has been placed
}

func (g *graph) measure(s schedule) candidate { return g.summarize(s, g.profile(s)) }

func (g *graph) summarize(s schedule, profile []int) candidate {
	c := candidate{steps: s}
	for i, bytes := range profile {
		c.live = max(c.live, bytes)
		c.cost += g.ops[s[i]].cost
	}
	return c
}

// profile returns the bytes live at each step.
func (g *graph) profile(s schedule) []int {
	profile := make([]int, len(s))
	needed := make([]bool, len(g.values))
	ends := func(b id) bool { return !needed[b] }
	live := 0
	for i, u := range slices.Backward(s) {
		n := &g.ops[u]
		own := n.workspace // with the writes: what the step needs beyond the values that are live before it
		for _, b := range n.writes {
			own += g.values[b].size
			if needed[b] {
				needed[b] = false
				live -= g.values[b].size
			}
		}
		if len(n.inPlace) > 0 {
			n.eachInPlace(ends, func(a inPlace) { own -= g.values[a.write].size })
		}
		for _, b := range n.reads {
			if !needed[b] {
				needed[b] = true
				live += g.values[b].size
			}
		}
		profile[i] = live + own
	}
	return profile
}

// prune removes, in place, the runs whose results nothing reads, but leaves each operation one run.
func (g *graph) prune(s schedule) schedule {
	runs := make([]int32, len(g.ops))
	for _, u := range s {
		runs[u]++
	}
	needed := make([]bool, len(g.values))
	kept := len(s)
	for _, u := range slices.Backward(s) {
		n := &g.ops[u]
		useful := runs[u] == 1 || n.awaited
		for _, b := range n.writes {
			useful = useful || needed[b]
			needed[b] = false
		}
		if !useful {
			runs[u]--
			continue
		}
		for _, b := range n.reads {
			needed[b] = true
		}
		kept--
		s[kept] = u
	}
	return s[kept:]
}

// A history follows a schedule as it is written, to tell which operations may run next.
type history struct {
	*graph
	steps  schedule
	ran    []bool
	intact []bool // written, and not overwritten since
}

func (g *graph) newHistory() *history {
	return &history{
		graph: g, steps: make(schedule, 0, len(g.ops)),
		ran: make([]bool, len(g.ops)), intact: make([]bool, len(g.values)),
	}
}

// cannotReplay reports whether u has run, and may not run again.
func (h *history) cannotReplay(u id) bool {
	n := &h.ops[u]
	return h.ran[u] && (n.once || slices.ContainsFunc(n.guards, func(o id) bool { return h.ran[o] }))
}

// try runs u if that is legal.
func (h *history) try(u id) bool {
	n := &h.ops[u]
	if h.cannotReplay(u) ||
		slices.ContainsFunc(n.reads, func(b id) bool { return !h.intact[b] }) ||
		!h.ran[u] && slices.ContainsFunc(n.preds, func(p id) bool { return !h.ran[p] }) {
		return false
	}
	for _, a := range n.inPlace {
		if a.demanded {
			h.intact[a.read] = false
		}
	}
	for _, b := range n.writes {
		h.intact[b] = true
	}
	h.ran[u] = true
	h.steps = append(h.steps, u)
	return true
}
