package planner

// This file finds the chains in an order of operations, and binomial.go schedules them.
//
// A chain is a forward pass cut into segments, at places where few bytes cross: between a model's layers, or
// between a loop's iterations. Each segment has two sizes:
//
//   - Its snapshot is what must be in memory to run the forward pass on from it.
//   - Its tape is what it makes for the backward pass to read.
//
// A schedule can then keep a few snapshots, and replay a segment to get its tape back just before it is needed.

import "slices"

// The thresholds by which chains are recognised. They are heuristics: a poor choice makes a plan slower or
// larger, but never wrong.
const (
	// A fall in the live bytes and the rise after it separate two chains if each is over 1/swingDivisor of the
	// peak. Smaller swings are taken for the temporaries of a single pass.
	swingDivisor = 5

	// The head of a backward pass is its first 1/headDivisor, and at most maxHeadSteps. What only the head
	// reads, such as a loop's stacked outputs, is needed before any segment is replayed.
	headDivisor  = 32
	maxHeadSteps = 8

	// A value is long-lived if it is in use over more than 1/longLivedDivisor of a pass, as a loop's
	// invariants are. It belongs to no single segment.
	longLivedDivisor = 3

	// assumedSnapshots is how many snapshots chooseCutLimit expects a schedule to hold beside one tape.
	assumedSnapshots = 4
	// chooseCutLimit does not try every cut. In order of size, it skips ahead by 1/cutSampleDivisor of the rank.
	cutSampleDivisor = 4
	// A segment ends only once it has more than minTapeShare of the typical tape. Otherwise several small
	// cuts close together would make segments that are nearly empty.
	minTapeShare = 0.6

	// maxOwnerDistance is how many segments after the one that made it a value may still count as part of
	// the state that is passed along. A recurrence may read more than its last state.
	maxOwnerDistance = 4
	// A segment's backward part starts no earlier than the middle of that of the segment earlyUseDistance
	// after it. A read before then is an outlier.
	earlyUseDistance = 3
)

// A chain is one forward pass and its backward pass, in segments.
type chain struct {
	forward  []schedule // per segment; the last is empty, and stands for the turn
	backward []schedule // per segment: the steps that need its values, and none of an earlier segment

	// Mean bytes per segment. handedOn is the part of the tape that only later segments' backward parts read.
	snapshot, tape, handedOn int
}

// A passPair is a range of an order in which values pile up, in the steps [start, turn), and are then used up,
// in [turn, end). Those are a forward and a backward pass, recognised by their memory alone.
type passPair struct{ start, turn, end int }

// isLongLived reports whether a distance in steps is a large part of a pass of the given length.
func isLongLived(distance, passLength int) bool { return distance > passLength/longLivedDivisor+1 }

// A chainFinder holds the lifetimes in one order.
type chainFinder struct {
	*graph
	order    schedule
	position []int // per operation, in order
	// Per buffer: it stays in memory from its first run, since it cannot be replayed or is long-lived.
	pinned []bool
}

// chains splits an order into one chain for each pair of passes. It also says which operations a replay of
// their segment skips, because all their results are pinned.
func (g *graph) chains(order schedule) (chains []chain, skipped []bool) {
	f := &chainFinder{graph: g, order: order, position: make([]int, len(g.ops)), pinned: make([]bool, len(g.values))}
	for i, u := range order {
		f.position[u] = i
	}
	for _, p := range f.passPairs() {
		chains = append(chains, f.chain(p))
	}
	skipped = make([]bool, len(g.ops))
	for u := range g.ops {
		skipped[u] = !slices.ContainsFunc(g.ops[u].writes, func(b id) bool { return !f.pinned[b] })
	}
	return chains, skipped
}

// passPairs splits the order at the low points of the live bytes, counting only values that could be replayed.
// A step with two calls of `minimize` usually has two pairs.
func (f *chainFinder) passPairs() []passPair {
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
	prefixSums(live)
	swing := slices.Max(live) / swingDivisor
	var pairs []passPair
	start, top, bottom := 0, 0, 0 // top is the highest step of this pair so far, and bottom the lowest since
	for i := range f.order {
		switch {
		case live[top]-live[bottom] > swing && live[i]-live[bottom] > swing:
			pairs = append(pairs, passPair{start, top + 1, bottom + 1})
			start, top, bottom = bottom+1, i, i
		case live[i] > live[top]:
			top, bottom = i, i
		case live[i] <= live[bottom]:
			bottom = i
		}
	}
	return append(pairs, passPair{start, top + 1, len(f.order)})
}

// prefixSums turns a list of changes into running totals, in place.
func prefixSums(changes []int) {
	for i := 1; i < len(changes); i++ {
		changes[i] += changes[i-1]
	}
}

// tapesAndCuts returns two sizes for each forward step: tape, the bytes that it makes for the backward pass,
// and cut, the bytes that a replay of the steps after it would need. It also decides which values are pinned,
// and leaves those out of both.
func (f *chainFinder) tapesAndCuts(p passPair) (tape, cut []int) {
	forwardSteps, backwardSteps := p.turn-p.start, p.end-p.turn
	tape, cut = make([]int, forwardSteps), make([]int, forwardSteps)
	headEnd := p.turn + min(backwardSteps/headDivisor, maxHeadSteps)
	worthReplay := make([]bool, forwardSteps) // the backward pass depends on the step after its head
	f.pinStackedOutputs(p)
	for i := p.turn - 1; i >= p.start; i-- {
		for _, b := range f.ops[f.order[i]].writes {
			lastForward, firstBackward, lastBackward := i, never, -1 // the steps that read b
			for _, r := range f.values[b].readers {
				if at := f.position[r]; at >= p.turn {
					firstBackward, lastBackward = min(firstBackward, at), max(lastBackward, at)
				} else if worthReplay[at-p.start] {
					lastForward = max(lastForward, at)
				}
			}
			longLived := isLongLived(lastForward-i, forwardSteps) ||
				isLongLived(lastBackward-firstBackward, backwardSteps) || lastBackward >= p.end
			f.pinned[b] = f.pinned[b] || !f.replayable(b) || longLived
			if f.pinned[b] {
				continue
			}
			worthReplay[i-p.start] = worthReplay[i-p.start] || lastForward > i || lastBackward >= headEnd
			cut[i-p.start] += f.values[b].size
			cut[lastForward-p.start] -= f.values[b].size
			if lastBackward >= 0 {
				tape[i-p.start] += f.values[b].size
			}
		}
	}
	prefixSums(cut)
	return tape, cut
}

// pinStackedOutputs pins all versions of a buffer that is written in place, part by part, over much of the
// forward pass. The stacked outputs of a loop are such a buffer.
func (f *chainFinder) pinStackedOutputs(p passPair) {
	nextVersion := func(b id) id {
		overwriter := f.values[b].overwriter
		if overwriter == none {
			return none
		}
		pairs := f.ops[overwriter].inPlace
		return pairs[slices.IndexFunc(pairs, func(a inPlace) bool { return a.read == b })].write
	}
	seen := make(map[id]bool)
	for i, u := range f.order[p.start:p.turn] {
		for _, first := range f.ops[u].writes {
			if seen[first] || f.values[first].overwriter == none {
				continue
			}
			last := first
			for b := first; b != none; b = nextVersion(b) {
				last, seen[b] = b, true
			}
			if isLongLived(f.position[f.values[last].writer]-(p.start+i), p.turn-p.start) {
				for b := first; b != none; b = nextVersion(b) {
					f.pinned[b] = true
				}
			}
		}
	}
}

// chooseCutLimit returns the largest cut at which a segment may end, and the tape of a typical segment. A low
// limit gives small snapshots, but long segments with large tapes. It chooses the limit at which a few
// snapshots and one tape are smallest together.
func chooseCutLimit(tape, cut []int) (limit int, typicalTape float64) {
	sorted := slices.Sorted(slices.Values(cut))
	best := -1.0
	for rank := 1; rank <= len(sorted); rank += 1 + rank/cutSampleDivisor {
		tried := sorted[rank-1]
		var segment, sum, squares float64
		for i := range tape {
			segment += float64(tape[i])
			if cut[i] <= tried || i == len(tape)-1 {
				sum, squares, segment = sum+segment, squares+float64(segment*segment), 0
			}
		}
		mean := squares / max(sum, 1) // weighted by size, so that many tiny segments do not hide a large one
		if score := float64(assumedSnapshots*tried) + mean; best < 0 || score < best {
			best, limit, typicalTape = score, tried, mean
		}
	}
	return limit, typicalTape
}

// chain cuts a pair of passes into segments, and measures them.
func (f *chainFinder) chain(p passPair) chain {
	var c chain
	tape, cut := f.tapesAndCuts(p)
	limit, typicalTape := chooseCutLimit(tape, cut)
	segmentOf := make([]int, len(tape)) // per forward step
	start, bytes := p.start, 0
	for i := range tape {
		segmentOf[i] = len(c.forward)
		bytes += tape[i]
		if i == len(tape)-1 || cut[i] <= limit && float64(bytes) > minTapeShare*typicalTape {
			c.forward = append(c.forward, f.order[start:p.start+i+1])
			c.snapshot += cut[i]
			c.tape += bytes
			start, bytes = p.start+i+1, 0
		}
	}
	segments := len(c.forward)
	c.forward = append(c.forward, nil) // the turn, which has only a backward part

	uses := f.backwardUses(p, segmentOf)
	starts := backwardStarts(uses, segments+1, p)
	end := p.end
	for _, start := range starts {
		c.backward, end = append(c.backward, f.order[start:end]), start
	}
	lastUse := make(map[id]int, len(uses))
	for _, u := range uses {
		lastUse[u.buffer] = u.step
	}
	for _, u := range uses {
		if lastUse[u.buffer] == u.step && u.step < starts[u.maker] {
			c.handedOn += f.values[u.buffer].size
		}
	}
	mean := func(sum int) int { return (sum + segments/2) / segments }
	c.snapshot, c.tape, c.handedOn = max(mean(c.snapshot), 1), max(mean(c.tape), 1), mean(c.handedOn)
	return c
}

// A backwardUse is a read, by the backward pass, of a value of the forward pass.
type backwardUse struct {
	step   int
	buffer id
	maker  int // the segment that made the value
	owner  int // the last segment whose snapshot holds it, or else the maker
}

// backwardUses lists, in order, the backward pass's reads of forward values that are not pinned.
func (f *chainFinder) backwardUses(p passPair, segmentOf []int) []backwardUse {
	var uses []backwardUse
	for step := p.turn; step < p.end; step++ {
		for _, b := range f.ops[f.order[step]].reads {
			madeAt := f.position[f.values[b].writer]
			if madeAt < p.start || madeAt >= p.turn || f.pinned[b] {
				continue
			}
			maker := segmentOf[madeAt-p.start]
			u := backwardUse{step: step, buffer: b, maker: maker, owner: maker}
			if madeAt == p.turn-1 { // the forward pass's last result belongs to the turn
				u.owner++
			}
			for _, r := range f.values[b].readers {
				if at := f.position[r]; at < p.turn && segmentOf[at-p.start] <= maker+maxOwnerDistance {
					u.owner = max(u.owner, segmentOf[at-p.start])
				}
			}
			uses = append(uses, u)
		}
	}
	return uses
}

// backwardStarts returns the step at which each segment's backward part starts: the first that needs a value of
// that segment or of an earlier one. A use long before the segment's other uses does not count. Its value just
// stays in memory from an earlier run.
func backwardStarts(uses []backwardUse, segments int, p passPair) []int {
	steps := make([][]int, segments) // of each segment's uses
	for _, u := range uses {
		steps[u.owner] = append(steps[u.owner], u.step)
	}
	starts := make([]int, segments)
	start := p.end
	for segment := range segments {
		earliest := p.turn
		if later := segment + earlyUseDistance; later < segments && len(steps[later]) > 0 {
			earliest = steps[later][len(steps[later])/2]
		}
		if i, _ := slices.BinarySearch(steps[segment], earliest); i < len(steps[segment]) {
			start = min(start, steps[segment][i])
		}
		starts[segment] = start
	}
	starts[segments-1] = p.turn
	return starts
}
