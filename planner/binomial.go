package planner

// A reversal is a way through a chain in a given room. It is Griewank's binomial schedule, extended
// to stages whose tape is larger than their snapshot.
type reversal struct {
	*chain
	room int // bytes beyond the first snapshot and one stage's tape
	// reach[r][d] is how many stages can be reversed with at most r replays each, under d snapshots.
	reach [][]int
}

// newReversal returns nil if some stage would need more than maxReplays.
func newReversal(c *chain, room, maxReplays int) *reversal {
	v := &reversal{chain: c, room: room}
	stages := len(c.forward)
	depths := min(room/c.snapshot, stages) + 1
	for r := 0; r <= maxReplays; r++ {
		row := make([]int, depths)
		v.reach = append(v.reach, row)
		for d := depths - 1; d >= 0; d-- {
			if r == 0 {
				row[d] = 1 + (room-d*c.snapshot+c.handed)/c.tape
			} else {
				row[d] = min(v.reach[r-1][d]+v.beyond(r, d), stages)
			}
		}
		if row[0] >= stages {
			return v
		}
	}
	return nil
}

// beyond is the reach after an advance: under one more snapshot or, with no room for it, on tape alone.
func (v *reversal) beyond(r, depth int) int {
	if depth+1 < len(v.reach[r]) {
		return v.reach[r][depth+1]
	}
	return 1 + (v.room-depth*v.snapshot)/v.tape
}

// runs estimates the forward runs of all stages together.
func (v *reversal) runs() int {
	runs := len(v.forward)
	for _, row := range v.reach {
		runs += max(len(v.forward)-row[0], 0)
	}
	return runs
}

// emit writes the schedule. It replays whole stages and leaves it to prune to remove what nothing
// reads; an operation that may not be replayed is left out, so its results stay from its last run.
func (v *reversal) emit(h *history, skipped []bool) {
	advance := func(from, to int) {
		for _, stage := range v.forward[from:to] {
			for _, u := range stage {
				if !h.ran[u] || !skipped[u] {
					h.try(u)
				}
			}
		}
	}
	taped := func(from, to int) {
		advance(from, to)
		for stage := to - 1; stage >= from; stage-- {
			for _, u := range v.backward[stage] {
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
			split := max(from+1, min(to-v.beyond(r-1, depth), from+v.reach[r-1][depth]))
			advance(from, split)
			if depth+1 < len(v.reach[0]) {
				reverse(split, to, depth+1)
			} else {
				taped(split, to)
			}
			to = split
		}
		taped(from, to)
	}
	reverse(0, len(v.forward), 0)
}

// reverseChains offers binomial schedules for rooms from none to plenty, each at least a share
// of gain cheaper than the one before.
func (s *search) reverseChains(order schedule, gain float64) {
	chains, skipped := s.chains(order)
	unit, plenty := never, 0
	for _, c := range chains {
		unit, plenty = min(unit, c.snapshot, c.tape), max(plenty, c.tape*len(c.forward))
	}
	previous := float64(never)
	for room := 0; room < plenty; room += max(unit/2, room/64, 1) {
		var reversals []*reversal
		runs := 0
		for i := range chains {
			if v := newReversal(&chains[i], room, 6*maxGrowth); v != nil {
				reversals, runs = append(reversals, v), runs+v.runs()
			}
		}
		if len(reversals) < len(chains) || float64(runs) > previous*(1-gain) {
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
