package planner

import "slices"

// A chain is a stretch of an order in which values pile up and are then used in reverse, cut into
// stages at the places where little has to be kept to go on.
type chain struct {
	forward  []schedule // per stage
	backward []schedule // per stage: what needs its values, and none of an earlier stage

	// The mean bytes per stage: to start from it; kept for its backward part; and made by it, but
	// wanted only by the backward parts of later stages.
	snapshot, tape, handed int
}

// A hill is the steps from lo until just before hi, of which those before turn are the way up.
type hill struct{ lo, turn, hi int }

// A chainFinder holds the lifetimes in one order.
type chainFinder struct {
	*graph
	order    schedule
	position []int
	// lasting values stay from their first run: they cannot be replayed, or are wanted all along,
	// as a loop's invariants are.
	lasting []bool
}

// chains splits an order into one chain for each forward and backward pass, and says which
// operations a replay of their stage leaves out.
func (g *graph) chains(order schedule) (chains []chain, skipped []bool) {
	f := &chainFinder{graph: g, order: order, position: make([]int, len(g.ops)), lasting: make([]bool, len(g.values))}
	for i, u := range order {
		f.position[u] = i
	}
	for _, h := range f.hills() {
		chains = append(chains, f.chain(h))
	}
	skipped = make([]bool, len(g.ops))
	for u := range g.ops {
		skipped[u] = !slices.ContainsFunc(g.ops[u].writes, func(b id) bool { return !f.lasting[b] })
	}
	return chains, skipped
}

// hills follows the live bytes that could be replayed, and ignores swings under a fifth of their peak.
func (f *chainFinder) hills() []hill {
	live := make([]int, len(f.order)+1)
	for i, u := range f.order {
		for _, b := range f.ops[u].writes {
			if f.replayable(b) {
				last := i
				for _, r := range f.values[b].readers {
					last = max(last, f.position[r])
				}
				live[i] += f.values[b].size
				live[last] -= f.values[b].size
			}
		}
	}
	accumulate(live)
	swing := slices.Max(live) / 5
	var hills []hill
	lo, top, bottom := 0, 0, 0
	for i := range f.order {
		switch {
		case live[top]-live[bottom] > swing && live[i]-live[bottom] > swing:
			hills = append(hills, hill{lo, top + 1, bottom + 1})
			lo, top, bottom = bottom+1, i, i
		case live[i] > live[top]:
			top, bottom = i, i
		case live[i] <= live[bottom]:
			bottom = i
		}
	}
	return append(hills, hill{lo, top + 1, len(f.order)})
}

func accumulate(changes []int) {
	for i := 1; i < len(changes); i++ {
		changes[i] += changes[i-1]
	}
}

// weigh returns, for each step on the way up, the bytes it makes for the way down, and the bytes
// that a replay of the steps after it would need.
func (f *chainFinder) weigh(h hill) (tape, cut []int) {
	up, down := h.turn-h.lo, h.hi-h.turn
	tape, cut = make([]int, up), make([]int, up)
	// What is used right at the turn, like a loop's stacked outputs, is never worth a replay.
	head := h.turn + min(down/32, 8)
	worthReplay := make([]bool, up)
	f.markCollectors(h)
	for i := h.turn - 1; i >= h.lo; i-- {
		for _, b := range f.ops[f.order[i]].writes {
			lastUp, firstDown, lastDown := i, never, -1
			for _, r := range f.values[b].readers {
				if at := f.position[r]; at >= h.turn {
					firstDown, lastDown = min(firstDown, at), max(lastDown, at)
				} else if worthReplay[at-h.lo] {
					lastUp = max(lastUp, at)
				}
			}
			f.lasting[b] = f.lasting[b] || !f.replayable(b) || lastUp-i > up/3+1 || lastDown-firstDown > down/3+1 || lastDown >= h.hi
			if f.lasting[b] {
				continue
			}
			worthReplay[i-h.lo] = worthReplay[i-h.lo] || lastUp > i || lastDown >= head
			cut[i-h.lo] += f.values[b].size
			cut[lastUp-h.lo] -= f.values[b].size
			if lastDown >= 0 {
				tape[i-h.lo] += f.values[b].size
			}
		}
	}
	accumulate(cut)
	return tape, cut
}

// markCollectors marks as lasting all versions of a value that is filled in along much of the way up.
func (f *chainFinder) markCollectors(h hill) {
	next := func(b id) id {
		if o := f.values[b].overwriter; o != none {
			return f.ops[o].inPlace[slices.IndexFunc(f.ops[o].inPlace, func(a inPlace) bool { return a.read == b })].write
		}
		return none
	}
	seen := make(map[id]bool)
	for i, u := range f.order[h.lo:h.turn] {
		for _, first := range f.ops[u].writes {
			if seen[first] || f.values[first].overwriter == none {
				continue
			}
			last := first
			for b := first; b != none; b = next(b) {
				last, seen[b] = b, true
			}
			long := f.position[f.values[last].writer]-(h.lo+i) > (h.turn-h.lo)/3+1
			for b := first; long && b != none; b = next(b) {
				f.lasting[b] = true
			}
		}
	}
}

// thinness chooses the largest cut that may end a stage, to make a few snapshots and one stage's
// tape small together. It also returns the tape of a typical stage.
func thinness(tape, cut []int) (limit int, typical float64) {
	sorted := slices.Sorted(slices.Values(cut))
	best := -1.0
	for rank := 1; rank <= len(sorted); rank += 1 + rank/4 {
		var stage, sum, squares float64
		for i := range tape {
			if stage += float64(tape[i]); cut[i] <= sorted[rank-1] || i == len(tape)-1 {
				sum, squares, stage = sum+stage, squares+float64(stage*stage), 0
			}
		}
		mean := squares / max(sum, 1)
		if score := float64(4*sorted[rank-1]) + mean; best < 0 || score < best {
			best, limit, typical = score, sorted[rank-1], mean
		}
	}
	return limit, typical
}

func (f *chainFinder) chain(h hill) chain {
	var c chain
	tape, cut := f.weigh(h)
	limit, typical := thinness(tape, cut)
	stageOf := make([]int, len(tape))
	start, bytes := h.lo, 0
	for i := range tape {
		stageOf[i] = len(c.forward)
		if bytes += tape[i]; i == len(tape)-1 || cut[i] <= limit && float64(bytes) > 0.6*typical {
			c.forward = append(c.forward, f.order[start:h.lo+i+1])
			c.snapshot += cut[i]
			c.tape += bytes
			start, bytes = h.lo+i+1, 0
		}
	}
	stages := len(c.forward)
	c.forward = append(c.forward, nil) // the turn, which has only a backward part
	uses := f.uses(h, stageOf)
	starts := backwardStarts(uses, stages+1, h)
	end := h.hi
	for _, start := range starts {
		c.backward, end = append(c.backward, f.order[start:end]), start
	}
	lastUse := make(map[id]int, len(uses))
	for _, u := range uses {
		lastUse[u.buffer] = u.step
	}
	for _, u := range uses {
		if lastUse[u.buffer] == u.step && u.step < starts[u.made] {
			c.handed += f.values[u.buffer].size
		}
	}
	mean := func(sum int) int { return (sum + stages/2) / stages }
	c.snapshot, c.tape, c.handed = max(mean(c.snapshot), 1), max(mean(c.tape), 1), mean(c.handed)
	return c
}

// A use is a read, on the way down, of a value that one stage made. The value's home is the last
// stage whose snapshot holds it, or else the one that made it.
type use struct {
	step, made, home int
	buffer           id
}

func (f *chainFinder) uses(h hill, stageOf []int) []use {
	var uses []use
	for step := h.turn; step < h.hi; step++ {
		for _, b := range f.ops[f.order[step]].reads {
			at := f.position[f.values[b].writer]
			if at < h.lo || at >= h.turn || f.lasting[b] {
				continue
			}
			u := use{step: step, made: stageOf[at-h.lo], home: stageOf[at-h.lo], buffer: b}
			if at == h.turn-1 {
				u.home++
			}
			for _, r := range f.values[b].readers {
				if at := f.position[r]; at < h.turn && stageOf[at-h.lo] <= u.made+4 {
					u.home = max(u.home, stageOf[at-h.lo])
				}
			}
			uses = append(uses, u)
		}
	}
	return uses
}

// backwardStarts finds the first step that needs each stage or an earlier one. A use far ahead of
// its stage's other uses does not count: its value just stays from an earlier run.
func backwardStarts(uses []use, stages int, h hill) []int {
	steps := make([][]int, stages)
	for _, u := range uses {
		steps[u.home] = append(steps[u.home], u.step)
	}
	starts := make([]int, stages)
	next := h.hi
	for stage := range stages {
		tooEarly := h.turn
		if ahead := stage + 3; ahead < stages && len(steps[ahead]) > 0 {
			tooEarly = steps[ahead][len(steps[ahead])/2]
		}
		if i, _ := slices.BinarySearch(steps[stage], tooEarly); i < len(steps[stage]) {
			next = min(next, steps[stage][i])
		}
		starts[stage] = next
	}
	starts[stages-1] = h.turn
	return starts
}
