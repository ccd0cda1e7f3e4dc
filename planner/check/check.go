// Package check replays a plan against its problem. It shares the planner's types and none of its
// code, so that a fault in the planner ends in an error and not in a wrong result.
package check

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"tc/planner"
)

// Plan returns an error unless every operation runs, effects happen once and in order, each read
// sees its value, live spans never overlap, transfers end before their values are needed, the plan's figures
// are true, and it fits the budget.
// A budget of 0 or less stands for none. The problem must be one that the planner accepts.
func Plan(p *planner.Problem, plan *planner.Plan, budget int) error {
	if budget > 0 && plan.Bytes > budget {
		return fmt.Errorf("invalid plan: it takes %d bytes of a budget of %d", plan.Bytes, budget)
	}
	for _, check := range []func(*planner.Problem, *planner.Plan) error{checkSpans, checkSlots, checkSteps,
		checkMemory} {
		if err := check(p, plan); err != nil {
			return fmt.Errorf("invalid plan: %w", err)
		}
	}
	return nil
}

// checkSpans looks at each span by itself.
func checkSpans(p *planner.Problem, plan *planner.Plan) error {
	for i, s := range plan.Spans {
		switch {
		case s.First < 0 || s.First > s.Last || s.Last >= len(plan.Steps):
			return fmt.Errorf("span %d lasts from step %d to %d, of %d", i, s.First, s.Last, len(plan.Steps))
		case s.Offset < 0 || s.Bytes < 0 || s.Offset+s.Bytes > plan.Bytes:
			return fmt.Errorf("span %d, of %d bytes at %d, is outside the region of %d",
				i, s.Bytes, s.Offset, plan.Bytes)
		case s.Offset%max(p.Align, 1) != 0:
			return fmt.Errorf("span %d at %d is not aligned to %d", i, s.Offset, p.Align)
		case s.Reused < planner.NoSpan || s.Reused >= len(plan.Spans):
			return fmt.Errorf("span %d reuses span %d, which does not exist", i, s.Reused)
		}
	}
	return nil
}

// A machine runs the steps, and tracks values where a device would hold them.
type machine struct {
	*planner.Problem
	*secondSpace
	spans   []planner.Span
	now     int
	ran     []bool // per operation
	valid   []bool // per external buffer: its home holds it
	written []bool // per span
}

// checkSteps runs the steps on a machine, and checks that nothing is left out and that the cost is as stated.
func checkSteps(p *planner.Problem, plan *planner.Plan) error {
	space, err := newSecondSpace(p, plan)
	if err != nil {
		return err
	}
	m := &machine{
		Problem: p, secondSpace: space, spans: plan.Spans, ran: make([]bool, len(p.Ops)),
		valid: slices.Repeat([]bool{true}, len(p.Buffers)), written: make([]bool, len(plan.Spans)),
	}
	for _, op := range p.Ops {
		for _, b := range op.Writes {
			m.valid[b] = false
		}
	}
	cost := 0.0
	for i, step := range plan.Steps {
		if step.Op < 0 || step.Op >= len(p.Ops) {
			return fmt.Errorf("step %d runs operation %d, which does not exist", i, step.Op)
		}
		m.now = i
		arrive := func(*planner.Op, planner.Step) error { return m.transfer(moment{i, false}) }
		leave := func(*planner.Op, planner.Step) error { return m.transfer(moment{i, true}) }
		for _, check := range []func(*planner.Op, planner.Step) error{
			m.start, arrive, m.read, m.write, m.alias, m.touch, m.stay, leave,
		} {
			if err := check(&p.Ops[step.Op], step); err != nil {
				return fmt.Errorf("step %d (operation %d) %w", i, step.Op, err)
			}
		}
		cost += p.Ops[step.Op].Cost
	}
	if op := slices.Index(m.ran, false); op >= 0 {
		return fmt.Errorf("operation %d never runs", op)
	}
	if span := slices.Index(m.written, false); span >= 0 {
		return fmt.Errorf("span %d is never written", span)
	}
	const rounding = 1e-9 // the relative error allowed in a sum of floats
	if !(math.Abs(cost-plan.Cost) <= rounding*cost) {
		return fmt.Errorf("its steps cost %g, not %g", cost, plan.Cost)
	}
	return m.checkHomes()
}

// start checks that the operation may run now.
func (m *machine) start(op *planner.Op, step planner.Step) error {
	again := m.ran[step.Op]
	switch {
	case len(step.Reads) != len(op.Reads) || len(step.Writes) != len(op.Writes):
		return errors.New("has the wrong number of operands")
	case again && (op.Once || slices.ContainsFunc(op.Writes, func(b int) bool { return m.Buffers[b].External })):
		return errors.New("repeats what may happen only once")
	case step.Replay != again:
		return fmt.Errorf("has Replay wrongly set to %t", step.Replay)
	}
	for _, before := range op.After {
		if !m.ran[before] {
			return fmt.Errorf("comes before operation %d", before)
		}
	}
	m.ran[step.Op] = true
	return nil
}

// holds reports whether a span exists, and is for these bytes of this buffer.
func (m *machine) holds(span, buffer, bytes int) bool {
	return span >= 0 && span < len(m.spans) && m.spans[span].Buffer == buffer && m.spans[span].Bytes == bytes
}

// read checks that each operand is in memory, where the step looks for it.
func (m *machine) read(op *planner.Op, step planner.Step) error {
	for k, b := range op.Reads {
		span := step.Reads[k]
		if m.Buffers[b].External {
			if span != planner.NoSpan || !m.valid[b] {
				return fmt.Errorf("reads external buffer %d, which is not there", b)
			}
		} else if !m.holds(span, b, m.Buffers[b].Bytes) || !m.written[span] || m.spans[span].Last < m.now {
			return fmt.Errorf("reads buffer %d from span %d, which does not hold it", b, span)
		}
	}
	return nil
}

// write checks that each result, and the workspace, has a span that starts at this step.
func (m *machine) write(op *planner.Op, step planner.Step) error {
	open := func(span, buffer, bytes int) bool {
		if !m.holds(span, buffer, bytes) || m.spans[span].First != m.now {
			return false
		}
		m.written[span] = true
		return true
	}
	for k, b := range op.Writes {
		if m.Buffers[b].External && step.Writes[k] == planner.NoSpan {
			m.valid[b] = true
		} else if m.Buffers[b].External || !open(step.Writes[k], b, m.Buffers[b].Bytes) {
			return fmt.Errorf("writes buffer %d to span %d, which is not its own", b, step.Writes[k])
		}
	}
	if op.Workspace == 0 && step.Workspace == planner.NoSpan {
		return nil
	}
	if !open(step.Workspace, planner.OfWorkspace, op.Workspace) || m.spans[step.Workspace].Reused != planner.NoSpan {
		return errors.New("has no workspace of its own")
	}
	return nil
}

// alias checks that writes take the place of reads where they must, and only where they may.
func (m *machine) alias(op *planner.Op, step planner.Step) error {
	for _, a := range op.Overwrites {
		if m.Buffers[a.Read].External {
			m.valid[a.Read] = false
			continue
		}
		read, write := step.Reads[slices.Index(op.Reads, a.Read)], step.Writes[slices.Index(op.Writes, a.Write)]
		if m.spans[write].Reused != read {
			return fmt.Errorf("does not overwrite buffer %d", a.Read)
		}
	}
	for _, span := range step.Writes {
		if span == planner.NoSpan || m.spans[span].Reused == planner.NoSpan {
			continue
		}
		to := m.spans[span]
		from := m.spans[to.Reused]
		pair := planner.Alias{Read: from.Buffer, Write: to.Buffer}
		allowed := slices.Contains(op.Reuses, pair) || slices.Contains(op.Overwrites, pair)
		switch {
		case !allowed || !slices.Contains(step.Reads, to.Reused):
			return fmt.Errorf("may not write buffer %d over buffer %d", to.Buffer, from.Buffer)
		case from.Last != m.now:
			return fmt.Errorf("writes over buffer %d, which is still needed", from.Buffer)
		case from.Offset != to.Offset || from.Bytes < to.Bytes:
			return fmt.Errorf("does not write buffer %d in the place of buffer %d", to.Buffer, from.Buffer)
		}
	}
	return nil
}
