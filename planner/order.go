package planner

// This file chooses the order in which operations first run, to lower the peak without any replay.

import (
	"fmt"
	"slices"
)

// scalarBytes bounds the buffers that are too small to matter to the order.
const scalarBytes = 256

// givenOrder is the problem's own order, except that an operation listed after one that must wait for it moves up.
func (g *graph) givenOrder() (schedule, error) {
	order := make(schedule, 0, len(g.ops))
	entered, done := make([]bool, len(g.ops)), make([]bool, len(g.ops))
	var visit func(u id) error
	visit = func(u id) error {
		if done[u] {
			return nil
		}
		if entered[u] {
			return fmt.Errorf("planner: operation %d waits for itself", u)
		}
		entered[u] = true
		for _, p := range g.ops[u].preds {
			if err := visit(p); err != nil {
				return err
			}
		}
		done[u] = true
		order = append(order, u)
		return nil
	}
	for u := range id(len(g.ops)) {
		if err := visit(u); err != nil {
			return nil, err
		}
	}
	return order, nil
}

// An orderStyle says how far reorder departs from the given order.
type orderStyle struct {
	sink bool // delay operations that only allocate until something needs them
	// share credits an operation with its share of each buffer that it reads. Without it, only
	// the last reader gets credit, so neither of two that could free a buffer together moves.
	share bool
}

var orderStyles = []orderStyle{{sink: true, share: true}, {sink: true}, {share: true}}

// An orderer follows the given order, with two changes. It runs an operation early (hoists it) if that frees as
// much as it allocates, as an update does. And it defers one that only allocates until a successor runs.
type orderer struct {
	*graph
	orderStyle
	order    schedule
	done     []bool
	deferred []bool  // runs only when a successor does
	pullable []bool  // may run early, so that a successor can
	blockers []int32 // predecessors that have not run and cannot be pulled yet
	unread   []int32 // per buffer, the readers still to run
	woken    []id    // operations that may have become worth hoisting
}

// reorder returns the order that an orderer of the given style makes.
func (g *graph) reorder(given schedule, style orderStyle) schedule {
	n := len(g.ops)
	o := &orderer{
		graph: g, orderStyle: style, order: make(schedule, 0, n), done: make([]bool, n), deferred: make([]bool, n),
		pullable: make([]bool, n), blockers: make([]int32, n), unread: make([]int32, len(g.values)),
	}
	for b := range g.values {
		o.unread[b] = int32(len(g.values[b].readers))
	}
	for _, u := range given {
		o.deferred[u] = style.sink && o.onlyAllocates(u)
		o.pullable[u] = o.deferred[u] || o.isScalar(u) || o.feedsUpdate(u)
		for _, p := range g.ops[u].preds {
			if !o.pullable[p] || o.blockers[p] > 0 {
				o.blockers[u]++
			}
		}
	}
	for _, u := range given {
		if !o.deferred[u] {
			o.run(u)
			o.hoist()
		}
	}
	return o.order
}

// onlyAllocates reports whether deferring u keeps nothing else in memory, or only a few scalars. That holds for
// an operation that reads no temporary, and for a backward operation on forward values that stay live anyway.
func (o *orderer) onlyAllocates(u id) bool {
	n, op := &o.ops[u], &o.problem.Ops[u]
	if len(n.succs) == 0 || len(n.writes) == 0 || len(n.writes) < len(op.Writes) {
		return false
	}
	held := 0 // the bytes that deferring u would keep in memory
	for _, b := range n.reads {
		v := &o.values[b]
		private := o.deferred[v.writer] && len(v.readers) == 1
		outlives := v.readers[len(v.readers)-1] >= n.succs[0]
		if !private && (!outlives || !op.Backward || !o.replayable(b) && n.once) {
			held += v.size
		}
	}
	return held == 0 || held <= scalarBytes && held < o.bytes(n.writes)
}

func (o *orderer) isScalar(u id) bool {
	op := &o.problem.Ops[u]
	large := func(b int) bool { return o.problem.Buffers[b].Bytes > scalarBytes }
	return !slices.ContainsFunc(op.Reads, large) && !slices.ContainsFunc(op.Writes, large)
}

// feedsUpdate reports whether all that u makes goes to one operation that writes only external buffers, as an
// update does.
func (o *orderer) feedsUpdate(u id) bool {
	n := &o.ops[u]
	return o.problem.Ops[u].Backward && len(n.succs) == 1 && len(n.writes) > 0 && len(o.ops[n.succs[0]].writes) == 0
}

// run appends u, after the predecessors that it pulls.
func (o *orderer) run(u id) {
	if o.done[u] {
		return
	}
	n := &o.ops[u]
	for _, p := range n.preds {
		o.run(p)
	}
	o.done[u] = true
	o.order = append(o.order, u)
	if !o.pullable[u] {
		o.unblock(u)
	}
	for _, b := range n.reads {
		o.unread[b]--
		if o.unread[b] == 1 {
			o.woken = append(o.woken, o.values[b].readers...)
		}
	}
	if o.pullable[u] {
		o.woken = append(o.woken, n.succs...)
	}
}

// unblock records that u no longer holds up its successors.
func (o *orderer) unblock(u id) {
	for _, s := range o.ops[u].succs {
		o.blockers[s]--
		if o.blockers[s] == 0 {
			o.woken = append(o.woken, s)
			if o.pullable[s] {
				o.unblock(s)
			}
		}
	}
}

// hoist runs each woken operation that is ready and frees memory, and any that those wake in turn.
func (o *orderer) hoist() {
	for i := 0; i < len(o.woken); i++ {
		if u := o.woken[i]; !o.done[u] && o.blockers[u] == 0 && o.frees(u) {
			o.run(u)
		}
	}
	o.woken = o.woken[:0]
}

// frees reports whether running u now is expected to leave no more live than there is.
func (o *orderer) frees(u id) bool {
	const (
		creditDepth = 2 // how many levels of predecessors that have not run are counted
		// An operation that turns values that a budget could drop into ones that it cannot must free this many
		// times what it allocates.
		unreplayablePenalty = 4
	)
	n := &o.ops[u]
	allocated := o.bytes(n.writes)
	if o.deferred[u] { // it may have become the last reader after all
		return o.credit(u, false, creditDepth) > allocated
	}
	credit := o.credit(u, o.share || allocated == 0, creditDepth)
	if n.once && !slices.ContainsFunc(n.reads, func(b id) bool { return !o.replayable(b) }) {
		allocated *= unreplayablePenalty
	}
	return credit > 0 && credit >= allocated
}

// credit counts the live bytes that u helps to free, with those of the operations it would pull.
func (o *orderer) credit(u id, share bool, depth int) int {
	sum := 0
	for _, b := range o.ops[u].reads {
		switch v := &o.values[b]; {
		case !o.done[v.writer]:
			if depth > 0 && o.unread[b] == 1 {
				sum += o.credit(v.writer, share, depth-1)
			}
		case share || o.unread[b] == 1:
			sum += v.size / int(o.unread[b])
		}
	}
	return sum
}
