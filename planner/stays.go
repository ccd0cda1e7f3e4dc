package planner

// This file decides, for one schedule, when each value is in the planned region.

import (
	"cmp"
	"slices"

	"tc/planner/internal/minheap"
)

// An itinerary has every use of every value in a schedule. The values are the spans that the schedule would have
// without a second space, and then the parts.
type itinerary struct {
	*graph
	traced *Plan
	cost   float64
	times  []float64 // at which each step starts if none waits, and then the end
	sizes  []int     // by value, aligned
	uses   [][]use   // by value
	used   [][]id    // by step: its values
}

// A use is a step that needs a value in memory.
type use struct {
	step                 id
	reads, writes, holds bool
}

func (g *graph) newItinerary(s schedule) *itinerary {
	traced, away := g.trace(s), g.problem.Away
	g.shareSpans(traced)
	it := &itinerary{graph: g, traced: traced, cost: traced.Cost, used: make([][]id, len(s)),
		times: make([]float64, len(s)+1)}
	for _, span := range traced.Spans {
		it.sizes = append(it.sizes, g.aligned(span.Bytes))
	}
	for _, bytes := range away.Parts {
		it.sizes = append(it.sizes, g.aligned(bytes))
	}
	it.uses = make([][]use, len(it.sizes))
	for i, step := range traced.Steps {
		op := &g.problem.Ops[step.Op]
		add := func(value int, reads, writes bool) {
			if value != NoSpan {
				it.uses[value] = append(it.uses[value], use{id(i), reads, writes, op.Holds})
				it.used[i] = append(it.used[i], id(value))
			}
		}
		for _, span := range step.Reads {
			add(span, true, false)
		}
		for _, span := range step.Writes {
			add(span, false, true)
		}
		add(step.Workspace, false, true)
		for _, touch := range away.Touches[step.Op] {
			add(len(traced.Spans)+touch.Part, touch.Reads, touch.Writes)
		}
		it.times[i+1] = it.times[i] + op.Cost
	}
	return it
}

// part is the part that a value is, or a negative number.
func (it *itinerary) part(value id) int { return int(value) - len(it.traced.Spans) }

// takesOver reports whether a value starts in the place of one that its first step reads.
func (it *itinerary) takesOver(value id) bool {
	return it.part(value) < 0 && it.traced.Spans[value].Reused != NoSpan
}

// seconds is the time of one transfer of a value.
func (it *itinerary) seconds(value id) float64 {
	return it.problem.Away.Latency + float64(it.sizes[value])/it.problem.Away.Bandwidth
}

// A gap is the time after one of a value's uses, until the next.
type gap struct{ value, after id }

// A stay is some consecutive uses of a value, during which it is in memory.
type stay struct {
	value       id
	from, to    id   // the steps of its first and its last use
	first, last id   // the steps during which it has memory: those of its transfers too
	in, out     bool // a transfer brings it, and one takes it away
	inStall     float64
	outStall    float64
}

// A travel is where each value of an itinerary is at each step.
type travel struct {
	*itinerary
	stays    []stay // by value, and then in order
	load     *loadTree
	peak     int   // without the time of the transfers
	ins, out []int // the stays that have such a transfer, in its order
	delay    float64
}

// choose keeps the live bytes within a limit at every step whose own operands allow that.
func (it *itinerary) choose(limit int, resident []bool) *travel {
	moves := func(value id) bool { return it.sizes[value] > 0 && (it.part(value) < 0 || !resident[it.part(value)]) }
	gaps := it.evict(limit, moves)
	change := make([]int, len(it.used)+1)
	occupy := func(s interval) { change[s.from], change[s.to] = change[s.from]+s.bytes, change[s.to]-s.bytes }
	for value, uses := range it.uses {
		if len(uses) > 0 && moves(id(value)) {
			s := interval{int(uses[0].step), int(uses[len(uses)-1].step) + 1, it.sizes[value]}
			if it.takesOver(id(value)) {
				s.from++
			}
			occupy(s)
		}
	}
	for _, g := range gaps {
		s := it.during(g)
		s.bytes = -s.bytes
		occupy(s)
	}
	for i := range it.used {
		change[i+1] += change[i]
	}
	t := &travel{itinerary: it, load: newLoadTree(change)}
	// Eviction looks at one step, so a later and larger victim may have made room for an earlier one. The smallest are
	// kept first, since they cost the most for each byte.
	slices.SortStableFunc(gaps, func(a, b gap) int { return cmp.Compare(it.sizes[a.value], it.sizes[b.value]) })
	gaps = slices.DeleteFunc(gaps, func(g gap) bool { return t.load.reserve([]interval{it.during(g)}, limit) })
	t.peak = t.load.highest()
	t.addStays(gaps, moves)
	return t
}

func (it *itinerary) during(g gap) interval {
	uses := it.uses[g.value]
	return interval{int(uses[g.after].step) + 1, int(uses[g.after+1].step), it.sizes[g.value]}
}

// evict walks through the steps. While one is over the limit, the value whose next use is furthest off leaves, as in
// Belady's rule. Values whose transfer is mostly latency leave last.
func (it *itinerary) evict(limit int, moves func(id) bool) (gaps []gap) {
	var candidates minheap.Heap[int, gap]
	passed := make([]id, len(it.uses)) // by value: how many uses have begun
	present, live := make([]bool, len(it.uses)), 0
	for _, values := range it.used {
		shared := 0
		for _, v := range values {
			if passed[v] == 0 && it.takesOver(v) {
				shared += it.sizes[v]
			}
			passed[v]++
			if !present[v] && moves(v) {
				present[v], live = true, live+it.sizes[v]
			}
		}
		for live-shared > limit && len(candidates) > 0 {
			if _, g := candidates.Pop(); passed[g.value] == g.after+1 {
				present[g.value], live, gaps = false, live-it.sizes[g.value], append(gaps, g)
			}
		}
		for _, v := range values {
			switch uses := it.uses[v]; {
			case !present[v]:
			case int(passed[v]) == len(uses):
				live -= it.sizes[v]
			case !uses[passed[v]-1].holds:
				rank := -int(uses[passed[v]].step)
				if it.seconds(v) < 2*it.problem.Away.Latency {
					rank += len(it.used)
				}
				candidates.Push(rank, gap{v, passed[v] - 1})
			}
		}
	}
	return gaps
}

// addStays cuts each value's uses at the gaps. A stay ends in a transfer only if it has changed the value.
func (t *travel) addStays(gaps []gap, moves func(id) bool) {
	slices.SortFunc(gaps, func(a, b gap) int {
		return cmp.Or(cmp.Compare(a.value, b.value), cmp.Compare(a.after, b.after))
	})
	for v, uses := range t.uses {
		for value, first := id(v), 0; first < len(uses) && moves(value); {
			last, leaves := len(uses)-1, t.part(value) >= 0
			if len(gaps) > 0 && gaps[0].value == value {
				last, leaves, gaps = int(gaps[0].after), true, gaps[1:]
			}
			s := stay{value: value, from: uses[first].step, to: uses[last].step, in: uses[first].reads}
			s.first, s.last = s.from, s.to
			s.out = leaves && slices.ContainsFunc(uses[first:last+1], func(u use) bool { return u.writes })
			t.stays, first = append(t.stays, s), last+1
		}
	}
}
