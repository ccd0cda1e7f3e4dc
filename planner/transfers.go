package planner

// This file starts each transfer early enough and waits for it late enough, as far as there is room, and
// writes the plan.

import (
	"cmp"
	"slices"
	"sort"

	"tc/planner/internal/pack"
)

const (
	// caution is how much longer than its estimate a transfer is given, so that it seldom has to be waited for.
	caution = 1.5
	// drag is the share of a transfer's time that the steps beside it lose: they share the memory, and perhaps a core.
	drag = 0.1
)

// overlap gives stays the memory for their transfers to run beside other steps, within room.
func (t *travel) overlap(room int) {
	for i, s := range t.stays {
		if s.in {
			t.ins = append(t.ins, i)
		}
		if s.out {
			t.out = append(t.out, i)
		}
	}
	slices.SortStableFunc(t.ins, func(a, b int) int { return cmp.Compare(t.stays[a].from, t.stays[b].from) })
	slices.SortStableFunc(t.out, func(a, b int) int { return cmp.Compare(t.stays[a].to, t.stays[b].to) })

	// The time by which each incoming one should start, given those that follow it.
	latest, next := make([]float64, len(t.ins)), t.cost
	for k, i := range slices.Backward(t.ins) {
		next = min(next, t.times[t.stays[i].from]) - caution*t.seconds(t.stays[i].value)
		latest[k] = next
	}
	var busyUntil float64 // of the outgoing direction
	var started id        // the last incoming one
	for in, out := 0, 0; in < len(t.ins) || out < len(t.out); {
		if in == len(t.ins) || out < len(t.out) && t.stays[t.out[out]].to < t.stays[t.ins[in]].from {
			s := &t.stays[t.out[out]]
			busyUntil = max(busyUntil, t.times[s.to+1]) + caution*t.seconds(s.value)
			t.linger(t.out[out], id(sort.SearchFloat64s(t.times, busyUntil)-1), room)
			out++
		} else {
			started = t.comeEarly(t.ins[in], max(id(sort.SearchFloat64s(t.times, latest[in])-1), started), room)
			in++
		}
	}
}

// linger makes a stay last until a step, or as near to it as there is room for.
func (t *travel) linger(i int, until id, room int) {
	s := &t.stays[i]
	until = min(until, id(len(t.used)-1))
	if i+1 < len(t.stays) && t.stays[i+1].value == s.value {
		until = min(until, t.stays[i+1].from-1)
	}
	more := func(steps int) interval { return interval{int(s.to) + 1, int(s.to) + 1 + steps, t.sizes[s.value]} }
	s.last += t.extend(int(until-s.to), more, room)
}

// comeEarly makes a stay begin at a step, or as near to it as there is room for. It returns where that is.
func (t *travel) comeEarly(i int, since id, room int) id {
	s := &t.stays[i]
	if i > 0 && t.stays[i-1].value == s.value {
		since = max(since, t.stays[i-1].last+1)
	}
	more := func(steps int) interval { return interval{int(s.from) - steps, int(s.from), t.sizes[s.value]} }
	s.first -= t.extend(int(s.from-since), more, room)
	return s.first
}

// extend reserves the longest interval that fits, of at most some steps, and returns its length.
func (t *travel) extend(most int, more func(steps int) interval, room int) id {
	steps := sort.Search(max(most, 0), func(n int) bool { return !t.load.fits(more(n+1), room) })
	t.load.reserve([]interval{more(steps)}, room)
	return id(steps)
}

// simulate estimates each wait, and their sum.
func (t *travel) simulate() {
	type direction struct {
		queue     []int
		busyUntil float64
		waits     map[id][]*float64 // by step: each transfer's end, which becomes its stall
	}
	in, out := direction{queue: t.ins, waits: map[id][]*float64{}}, direction{queue: t.out, waits: map[id][]*float64{}}
	now := 0.0
	advance := func(d *direction, step id, of func(*stay) (start, wait id, stall *float64)) {
		for ; len(d.queue) > 0; d.queue = d.queue[1:] {
			s := &t.stays[d.queue[0]]
			start, wait, stall := of(s)
			if start != step {
				break
			}
			d.busyUntil = max(d.busyUntil, now) + t.seconds(s.value)
			*stall, d.waits[wait] = d.busyUntil, append(d.waits[wait], stall)
			t.delay += drag * t.seconds(s.value)
		}
		for _, stall := range d.waits[step] {
			*stall = max(*stall-now, 0)
			now, t.delay = now+*stall, t.delay+*stall
		}
	}
	for step := range id(len(t.used)) {
		advance(&in, step, func(s *stay) (id, id, *float64) { return s.first, s.from, &s.inStall })
		now += t.times[step+1] - t.times[step]
		advance(&out, step, func(s *stay) (id, id, *float64) { return s.to, s.last, &s.outStall })
	}
}

// slots yields each buffer that leaves, with the steps during which the second space has it.
func (t *travel) slots(yield func(value id, during interval) bool) {
	for i := 0; i < len(t.stays); i++ {
		s := t.stays[i]
		if !s.out || t.part(s.value) >= 0 {
			continue
		}
		for i+1 < len(t.stays) && t.stays[i+1].value == s.value {
			i++
		}
		if !yield(s.value, interval{int(s.to), int(t.stays[i].from) + 1, t.sizes[s.value]}) {
			return
		}
	}
}

// slotPeak is the most bytes of buffers that the second space has at once.
func (t *travel) slotPeak() (peak int) {
	change, live := make([]int, len(t.used)+1), 0
	for _, s := range t.slots {
		change[s.from], change[s.to] = change[s.from]+s.bytes, change[s.to]-s.bytes
	}
	for _, bytes := range change {
		live += bytes
		peak = max(peak, live)
	}
	return peak
}

// plan gives each stay a span, and each span and slot a place.
func (t *travel) plan(resident []bool) *Plan {
	plan := &Plan{Steps: slices.Clone(t.traced.Steps), Cost: t.cost, Delay: t.delay, Resident: resident}
	spans := t.addSpans(plan)
	plan.findPeak()
	t.place(plan, budgetEffort)

	slotOf := map[id]int{}
	var blocks []pack.Block
	for value, s := range t.slots {
		slot := t.traced.Spans[value]
		slot.First, slot.Last, slot.Reused = s.from, s.to-1, NoSpan
		slotOf[value], plan.Slots = len(plan.Slots), append(plan.Slots, slot)
		blocks = append(blocks, pack.Block{{Start: s.from, End: s.to, Size: s.bytes}})
	}
	offsets, height := pack.Place(blocks, budgetEffort)
	for i := range plan.Slots {
		plan.Slots[i].Offset = offsets[i]
	}
	plan.SlotBytes = height

	add := func(i int, transfer Transfer) {
		transfer.Span, transfer.Slot = spans[i], NoSpan
		if value := t.stays[i].value; t.part(value) < 0 {
			transfer.Slot = slotOf[value]
		}
		plan.Transfers = append(plan.Transfers, transfer)
	}
	for _, i := range t.ins {
		add(i, Transfer{Start: int(t.stays[i].first), Wait: int(t.stays[i].from), Stall: t.stays[i].inStall})
	}
	for _, i := range t.out {
		add(i, Transfer{Out: true, Start: int(t.stays[i].to), Wait: int(t.stays[i].last), Stall: t.stays[i].outStall})
	}
	return plan
}

// addSpans makes the spans in the order of their first uses, points the steps at them, and returns each stay's.
func (t *travel) addSpans(plan *Plan) []int {
	next := filled(len(t.uses), -1) // by value: its next stay, if it has any
	for i, s := range slices.Backward(t.stays) {
		next[s.value] = i
	}
	spans, current := make([]int, len(t.stays)), filled(len(t.uses), NoSpan)
	spanAt := func(value, step int) int {
		if value == NoSpan {
			return NoSpan
		}
		span, i := Span{Buffer: OfPart, Part: t.part(id(value)), Reused: NoSpan}, next[value]
		if span.Part < 0 {
			span = t.traced.Spans[value]
		} else {
			span.Bytes = t.problem.Away.Parts[span.Part]
		}
		switch {
		case i >= 0 && i < len(t.stays) && int(t.stays[i].value) == value && int(t.stays[i].from) == step:
			span.First, span.Last = int(t.stays[i].first), int(t.stays[i].last)
			spans[i], next[value] = len(plan.Spans), i+1
		case i >= 0 || span.Buffer == OfPart || span.First != step: // it is in memory already, or is resident
			return current[value]
		}
		if current[value] != NoSpan {
			span.Reused = NoSpan
		} else if span.Reused != NoSpan {
			span.Reused = current[span.Reused]
		}
		current[value], plan.Spans = len(plan.Spans), append(plan.Spans, span)
		return current[value]
	}
	for i := range plan.Steps {
		step := &plan.Steps[i]
		step.Reads, step.Writes = slices.Clone(step.Reads), slices.Clone(step.Writes)
		for _, values := range [][]int{step.Reads, step.Writes} {
			for k, value := range values {
				values[k] = spanAt(value, i)
			}
		}
		step.Workspace = spanAt(step.Workspace, i)
		for _, touch := range t.problem.Away.Touches[step.Op] {
			step.Parts = append(step.Parts, spanAt(len(t.traced.Spans)+touch.Part, i))
		}
	}
	return spans
}
