package planner

// This file fits a schedule to a budget greedily: it drops (evicts) values, and replays their writers later.
// The recipe of a dropped value is the operations that restore it: its writer, and the recipes of those of the
// writer's reads that will be gone by then.

import (
	"math"
	"slices"

	"tc/planner/internal/minheap"
)

// A policy ranks values for eviction, lowest first, by cost to restore / (bytes * distance to next use ^ exponent).
type policy struct {
	exponent float64
	noise    float64 // ranks are scaled by up to 1 + noise
	seed     uint64
}

// maxRecipeOps bounds the operations replayed to restore one value. Longer replays are left to binomial.go.
const maxRecipeOps = 96

// An evictor walks through a schedule. When the next step would exceed the budget it drops the values that are
// cheapest to restore, and replays their writers just before they are read.
//
// When it drops a value, it books a use of everything that the recipe reads, at the step that will need the
// value. So each dropped value can be restored on time: its inputs are kept, or are dropped under the same rule.
type evictor struct {
	*history
	policy
	budget, live int
	now          int32 // index in the schedule being followed

	position  []int32 // per operation, its first run
	deadline  []int32 // per operation, the last step before which it can be replayed
	nextReads []int32 // a stack: for each operand of each step, the next read of that value

	present  []bool    // per buffer
	nextRead []int32   // per buffer, the next step of the schedule that reads it
	booked   [][]int32 // per buffer, the steps at which a recipe uses it, latest first
	due      [][]id    // per step, the buffers booked for it
	locks    []int32   // per buffer, the reads still to come from the current step and its replays

	victims minheap.Heap[float64, victim] // the values that could be dropped, by rank
	version []int32                       // per buffer; a victim of an older version is ignored
	visited []int                         // per operation, the last walk over the graph that reached it
	walks   int                           // counts those walks
	recipe  []id                          // the result of findRecipe
	replays []id                          // those that the current step needs
}

func (g *graph) newEvictor() *evictor {
	ops, values := len(g.ops), len(g.values)
	return &evictor{
		history:  g.newHistory(),
		position: make([]int32, ops), deadline: make([]int32, ops), visited: make([]int, ops),
		present: make([]bool, values), nextRead: make([]int32, values), booked: make([][]int32, values),
		locks: make([]int32, values), version: make([]int32, values),
	}
}

// fit returns base with the replays that bring it within the budget, or as near as it can. It
// returns nil if it meets a dead end or needs more than maxSteps.
func (e *evictor) fit(base schedule, budget, maxSteps int, p policy) schedule {
	e.reset(base)
	e.budget, e.policy = budget, p
	for i, u := range base {
		e.now = int32(i)
		if !e.step(u) || len(e.steps) > maxSteps {
			return nil
		}
	}
	return e.prune(slices.Clone(e.steps))
}

// reset prepares to follow base. One evictor serves a whole search, so that its tables are allocated once.
func (e *evictor) reset(base schedule) {
	e.steps, e.nextReads, e.victims, e.live = e.steps[:0], e.nextReads[:0], e.victims[:0], 0
	clear(e.ran)
	clear(e.intact)
	clear(e.present)
	clear(e.locks)
	for b := range e.values {
		e.nextRead[b], e.booked[b] = never, e.booked[b][:0]
	}
	e.due = append(e.due, make([][]id, max(0, len(base)-len(e.due)))...)
	for i, u := range slices.Backward(base) {
		e.position[u], e.due[i] = int32(i), e.due[i][:0]
		for _, b := range e.ops[u].writes {
			e.nextReads, e.nextRead[b] = append(e.nextReads, e.nextRead[b]), never
		}
		for _, b := range e.ops[u].reads {
			e.nextReads, e.nextRead[b] = append(e.nextReads, e.nextRead[b]), int32(i)
		}
	}
	for u := range e.ops {
		e.deadline[u] = never
		if e.ops[u].once {
			e.deadline[u] = -1
		}
		for _, o := range e.ops[u].guards {
			e.deadline[u] = min(e.deadline[u], e.position[o])
		}
	}
}

// step runs u, after the replays that restore its reads.
func (e *evictor) step(u id) bool {
	e.walks++
	e.replays = e.replays[:0]
	e.lockReads(u)
	e.advance(e.ops[u].reads)
	slices.SortFunc(e.replays, func(a, b id) int { return int(e.position[a] - e.position[b]) })
	for _, r := range e.replays {
		if !e.run(r) {
			return false
		}
		e.settle(e.ops[r].writes)
	}
	if !e.run(u) {
		return false
	}
	e.advance(e.ops[u].writes)
	e.settle(e.ops[u].writes)
	e.settle(e.due[e.now])
	return true
}

// advance moves nextRead past the current step, for its reads or its writes.
func (e *evictor) advance(buffers []id) {
	for _, b := range slices.Backward(buffers) {
		last := len(e.nextReads) - 1
		e.nextRead[b], e.nextReads = e.nextReads[last], e.nextReads[:last]
	}
}

// lockReads locks what u reads, and lists the replays for what is absent.
func (e *evictor) lockReads(u id) {
	for _, b := range e.ops[u].reads {
		e.locks[b]++
		if w := e.values[b].writer; !e.present[b] && e.visited[w] != e.walks {
			e.visited[w] = e.walks
			e.replays = append(e.replays, w)
			e.lockReads(w)
		}
	}
}

// run evicts until there is room for u, and then appends it. It reports whether that was legal.
func (e *evictor) run(u id) bool {
	n := &e.ops[u]
	for _, b := range n.writes {
		e.drop(b)
	}
	need := n.workspace + e.bytes(n.writes)
	n.eachInPlace(
		func(b id) bool { return e.locks[b] == 1 && e.nextUse(b) == never },
		func(a inPlace) { need -= e.values[a.write].size })
	for e.live+need > e.budget {
		if !e.evictOne() {
			e.budget = e.live + need // the peak will be this high anyway, so a lower limit elsewhere gains nothing
		}
	}
	if !e.try(u) {
		return false
	}
	for _, b := range n.writes {
		e.present[b] = true
		e.live += e.values[b].size
	}
	for _, b := range n.reads {
		e.locks[b]--
		if !e.intact[b] { // u overwrote it
			e.drop(b)
		}
	}
	e.settle(n.reads)
	return true
}

func (e *evictor) drop(b id) {
	if e.present[b] {
		e.present[b] = false
		e.live -= e.values[b].size
	}
}

// settle handles buffers whose use has just passed. It frees one with no further use, books the recipe of one
// that is absent, and makes any other a candidate for eviction if it could be restored in time.
func (e *evictor) settle(buffers []id) {
	for _, b := range buffers {
		if e.locks[b] > 0 {
			continue
		}
		switch use := e.nextUse(b); {
		case use == never:
			e.drop(b)
		case !e.present[b]:
			if _, ok := e.findRecipe(b, use); ok {
				e.book(use)
			}
		case e.values[b].size > 0 && e.deadline[e.values[b].writer] >= use:
			e.version[b]++
			e.victims.Push(e.rank(b, e.ops[e.values[b].writer].cost, use), victim{b, e.version[b]})
		}
	}
}

// nextUse is the first step after this one that needs b.
func (e *evictor) nextUse(b id) int32 {
	for steps := e.booked[b]; len(steps) > 0; steps = e.booked[b] {
		if next := steps[len(steps)-1]; next > e.now {
			return min(next, e.nextRead[b])
		}
		e.booked[b] = steps[:len(steps)-1]
	}
	return e.nextRead[b]
}

func (e *evictor) rank(b id, cost float64, use int32) float64 {
	rank := cost / (float64(e.values[b].size) * math.Pow(float64(use-e.now), e.exponent))
	const goldenRatio64 = 0x9e3779b97f4a7c15 // the usual multiplier for mixing bits
	hash := (e.seed + uint64(b)) * goldenRatio64
	hash = (hash ^ hash>>32) * goldenRatio64
	// The hash's top 24 bits make a number in [0, 1). The outer conversion rules out a fused multiply-add, which
	// would round differently on some processors.
	return rank + float64(rank*e.noise*float64(hash>>40)/(1<<24))
}

// evictOne drops the value of lowest rank, and reports whether there was one. Ranks rise as uses come nearer and
// neighbours are dropped, so the heap holds lower bounds, which are brought up to date only when they reach the top.
func (e *evictor) evictOne() bool {
	const tolerance = 1.05 // a rank within this factor of the next lowest is good enough
	for len(e.victims) > 0 {
		_, v := e.victims.Pop()
		if v.version != e.version[v.buffer] || !e.present[v.buffer] || e.locks[v.buffer] > 0 {
			continue
		}
		if use := e.nextUse(v.buffer); use != never {
			cost, ok := e.findRecipe(v.buffer, use)
			if !ok {
				continue
			}
			if rank := e.rank(v.buffer, cost, use); len(e.victims) > 0 && rank > tolerance*e.victims[0].Key {
				e.victims.Push(rank, v)
				continue
			}
			e.book(use)
		}
		e.drop(v.buffer)
		return true
	}
	return false
}

// findRecipe sets e.recipe to the operations that would restore b at a later step, and returns their cost. It
// fails if one of them cannot run that late, or if there are too many.
func (e *evictor) findRecipe(b id, step int32) (cost float64, ok bool) {
	e.walks++
	e.recipe = append(e.recipe[:0], e.values[b].writer)
	for i := 0; i < len(e.recipe); i++ {
		u := e.recipe[i]
		if e.deadline[u] < step || i == maxRecipeOps {
			return 0, false
		}
		cost += e.ops[u].cost
		for _, r := range e.ops[u].reads {
			available := e.present[r] || e.locks[r] > 0 || e.nextUse(r) <= step
			if w := e.values[r].writer; !available && e.visited[w] != e.walks {
				e.visited[w] = e.walks
				e.recipe = append(e.recipe, w)
			}
		}
	}
	return cost, true
}

// book records that e.recipe will run before a step.
func (e *evictor) book(step int32) {
	for _, u := range e.recipe {
		for _, b := range e.ops[u].reads {
			at, found := slices.BinarySearchFunc(e.booked[b], step, func(a, b int32) int { return int(b - a) })
			if !found {
				e.booked[b] = slices.Insert(e.booked[b], at, step)
				e.due[step] = append(e.due[step], b)
			}
		}
	}
}

// A victim is a candidate for eviction.
type victim struct {
	buffer  id
	version int32
}
