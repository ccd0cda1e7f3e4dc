package planner

import "slices"

// replayRegions adds to an order the replays that checkpoint regions ask for. A value that can no
// longer be made when the backward pass wants it is kept instead.
func (g *graph) replayRegions(order schedule) schedule {
	dropped := make([]bool, len(g.values))
	for b := range g.values {
		dropped[b] = g.insideRegion(id(b))
	}
	if !slices.Contains(dropped, true) {
		return order
	}
	h := g.newHistory()
	// restore replays b's writer if b is not in memory, after restoring that writer's reads.
	var restore func(b id)
	restore = func(b id) {
		u := g.values[b].writer
		if !dropped[b] && h.intact[b] || h.cannotReplay(u) {
			return
		}
		for _, w := range g.ops[u].writes {
			dropped[w] = false
		}
		for _, r := range g.ops[u].reads {
			restore(r)
		}
		h.try(u)
	}
	for _, u := range order {
		if g.problem.Ops[u].Backward {
			for _, b := range g.ops[u].reads {
				restore(b)
			}
		}
		h.try(u)
	}
	return g.prune(h.steps)
}

// insideRegion reports whether a checkpoint region makes b, and no other forward operation reads it.
func (g *graph) insideRegion(b id) bool {
	v, ops := &g.values[b], g.problem.Ops
	if v.writer == none || ops[v.writer].Checkpoint == 0 || ops[v.writer].Backward || !g.replayable(b) {
		return false
	}
	return !slices.ContainsFunc(v.readers, func(r id) bool {
		return !ops[r].Backward && ops[r].Checkpoint != ops[v.writer].Checkpoint
	})
}
