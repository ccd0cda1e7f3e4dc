package planner

// This file schedules a chain (see chain.go) by binomial checkpointing, as in Griewank and Walther's Revolve.
// To reverse a range of segments, it runs forward to a split point and keeps a snapshot there. It reverses the
// part after the split, frees the snapshot, and then reverses the part before. Unlike Revolve, it allows for
// segments whose tape is larger than their snapshot.

const (
	// maxSegmentReplays is the most replays of one segment. A plan may cost only maxGrowth times the plain one,
	// but that bounds the mean, and counts the backward pass, so this limit is looser.
	maxSegmentReplays = 6 * maxGrowth
	// Each amount of room that reverseChains tries is at least 1/roomStepDivisor more than the last.
	roomStepDivisor = 64
)

// A reversal is a schedule for a chain, within a given amount of memory.
type reversal struct {
	*chain
	room int // bytes beyond the first snapshot and one segment's tape
	// reach[r][d] is how many segments can be reversed with at most r replays each, while d snapshots are held.
	reach [][]int
}

// newReversal fills reach until it covers the whole chain. It returns nil if some segment would need more than
// maxReplays.
func newReversal(c *chain, room, maxReplays int) *reversal {
	v := &reversal{chain: c, room: room}
	segments := len(c.forward)
	depths := min(room/c.snapshot, segments) + 1
	for r := 0; r <= maxReplays; r++ {
		row := make([]int, depths)
		v.reach = append(v.reach, row)
		for d := depths - 1; d >= 0; d-- {
			if r == 0 {
				row[d] = 1 + (room-d*c.snapshot+c.handedOn)/c.tape
			} else {
				row[d] = min(v.reach[r-1][d]+v.reachAfterSnapshot(r, d), segments)
			}
		}
		if row[0] >= segments {
			return v
		}
	}
	return nil
}

// reachAfterSnapshot is how many segments can be reversed after a split point, which takes one more snapshot.
// Without room for that, it is how many segments' tapes fit.
func (v *reversal) reachAfterSnapshot(r, depth int) int {
	if depth+1 < len(v.reach[r]) {
		return v.reach[r][depth+1]
	}
	return 1 + (v.room-depth*v.snapshot)/v.tape
}

// runs estimates the forward runs of all segments together.
func (v *reversal) runs() int {
	runs := len(v.forward)
	for _, row := range v.reach {
		runs += max(len(v.forward)-row[0], 0)
	}
	return runs
}

// emit appends the schedule to h. It replays whole segments, and leaves it to prune to remove what nothing reads.
// An operation that is skipped, or may not be replayed, is left out, so its results stay from its last run.
func (v *reversal) emit(h *history, skipped []bool) {
	advance := func(from, to int) {
		for _, segment := range v.forward[from:to] {
			for _, u := range segment {
				if !h.ran[u] || !skipped[u] {
					h.try(u)
				}
			}
		}
	}
	keepTapes := func(from, to int) { // reverses a range whose tapes all fit at once
		advance(from, to)
		for segment := to - 1; segment >= from; segment-- {
			for _, u := range v.backward[segment] {
				h.try(u)
			}
		}
	}
	var reverse func(from, to, depth int)
	reverse = func(from, to, depth int) {
		for to-from > v.reach[0][depth] {
			r := 1
			for v.reach[r][depth] < to-from {
				r++
			}
			split := max(from+1, min(to-v.reachAfterSnapshot(r-1, depth), from+v.reach[r-1][depth]))
			advance(from, split)
			if depth+1 < len(v.reach[0]) {
				reverse(split, to, depth+1)
			} else {
				keepTapes(split, to)
			}
			to = split
		}
		keepTapes(from, to)
	}
	reverse(0, len(v.forward), 0)
}

// reverseChains offers binomial schedules to the frontier, for amounts of room from none up to enough for every
// tape. It skips a schedule unless it has fewer runs than the last by the share minGain.
func (s *search) reverseChains(order schedule, minGain float64) {
	chains, skipped := s.chains(order)
	unit, allTapes := never, 0
	for _, c := range chains {
		unit, allTapes = min(unit, c.snapshot, c.tape), max(allTapes, c.tape*len(c.forward))
	}
	previous := float64(never)
	for room := 0; room < allTapes; room += max(unit/2, room/roomStepDivisor, 1) {
		var reversals []*reversal
		runs := 0
		for i := range chains {
			if v := newReversal(&chains[i], room, maxSegmentReplays); v != nil {
				reversals, runs = append(reversals, v), runs+v.runs()
			}
		}
		if len(reversals) < len(chains) || float64(runs) > previous*(1-minGain) {
			continue
		}
		previous = float64(runs)
		h := s.newHistory()
		for _, v := range reversals {
			v.emit(h, skipped)
		}
		if steps := s.prune(h.steps); len(steps) <= s.maxSteps() {
			s.offer(s.measure(steps))
		}
	}
}
