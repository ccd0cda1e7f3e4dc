package check

import (
	"errors"
	"fmt"
	"slices"

	"tc/planner"
)

// A secondSpace follows the transfers of a machine's plan. A part's contents are known by how often it has
// been written.
type secondSpace struct {
	plan    *planner.Plan
	starts  map[moment][]planner.Transfer
	waits   map[moment][]planner.Transfer
	leaving map[int]bool // the spans that are being copied out
	held    map[int]int  // by buffer: the span in which its next reader must find it

	filled         []bool      // by slot
	latest, atHome []int       // by part; at home, -1 while it is being written
	inSpan         map[int]int // by span of a part
	arriving       map[int]int // by part: the transfers that are reading its home
}

// A moment is just before a step, or with out just after it.
type moment struct {
	step int
	out  bool
}

func newSecondSpace(p *planner.Problem, plan *planner.Plan) (*secondSpace, error) {
	s := &secondSpace{
		plan: plan, starts: map[moment][]planner.Transfer{}, waits: map[moment][]planner.Transfer{},
		leaving: map[int]bool{}, held: map[int]int{}, inSpan: map[int]int{}, arriving: map[int]int{},
		filled: make([]bool, len(plan.Slots)),
	}
	if p.Away != nil {
		s.latest, s.atHome = make([]int, len(p.Away.Parts)), make([]int, len(p.Away.Parts))
	}
	lastStart := map[bool]int{}
	for i, t := range plan.Transfers {
		if err := s.checkTransfer(t); err != nil {
			return nil, fmt.Errorf("transfer %d %w", i, err)
		}
		if t.Start < lastStart[t.Out] {
			return nil, fmt.Errorf("transfer %d starts before one that is listed earlier", i)
		}
		start, wait := moment{t.Start, t.Out}, moment{t.Wait, t.Out}
		s.starts[start], s.waits[wait] = append(s.starts[start], t), append(s.waits[wait], t)
		lastStart[t.Out] = t.Start
	}
	return s, nil
}

// checkTransfer looks at one by itself: both of its ends must be its own for as long as it runs.
func (s *secondSpace) checkTransfer(t planner.Transfer) error {
	if t.Span < 0 || t.Span >= len(s.plan.Spans) {
		return errors.New("has no span")
	}
	span := s.plan.Spans[t.Span]
	if t.Start > t.Wait || t.Wait > span.Last || t.Start < span.First || !t.Out && span.Reused != planner.NoSpan {
		return errors.New("runs outside the lifetime of its span")
	}
	if span.Buffer == planner.OfPart {
		if span.Part < 0 || span.Part >= len(s.latest) {
			return errors.New("is of a part that does not exist")
		}
		return nil
	}
	if t.Slot < 0 || t.Slot >= len(s.plan.Slots) {
		return errors.New("has no slot")
	}
	slot := s.plan.Slots[t.Slot]
	if slot.Buffer != span.Buffer || slot.Bytes != span.Bytes || t.Start < slot.First || t.Wait > slot.Last {
		return errors.New("has a slot that is not its own")
	}
	return nil
}

// transfer runs the starts and then the waits of a moment.
func (m *machine) transfer(at moment) error {
	for _, t := range m.starts[at] {
		span := m.spans[t.Span]
		isPart := span.Buffer == planner.OfPart
		switch {
		case t.Out && !m.written[t.Span]:
			return fmt.Errorf("has span %d copied out before it has a value", t.Span)
		case t.Out && isPart && m.arriving[span.Part] > 0:
			return fmt.Errorf("has part %d copied out while it is being copied in", span.Part)
		case t.Out && isPart:
			m.atHome[span.Part], m.leaving[t.Span] = -1, true
		case t.Out:
			m.leaving[t.Span] = true
		case m.written[t.Span]:
			return fmt.Errorf("has span %d copied in over its own value", t.Span)
		case isPart && m.atHome[span.Part] != m.latest[span.Part], !isPart && !m.filled[t.Slot]:
			return fmt.Errorf("has span %d copied in before its value is in the second space", t.Span)
		case isPart:
			m.inSpan[t.Span] = m.latest[span.Part]
			m.arriving[span.Part]++
		}
	}
	for _, t := range m.waits[at] {
		span := m.spans[t.Span]
		m.written[t.Span], m.leaving[t.Span] = true, false
		switch isPart := span.Buffer == planner.OfPart; {
		case t.Out && isPart:
			m.atHome[span.Part] = m.inSpan[t.Span]
		case t.Out:
			m.filled[t.Slot] = true
		case isPart:
			m.arriving[span.Part]--
		}
	}
	return nil
}

// touch checks that each part is where the step looks for it, with its latest contents.
func (m *machine) touch(_ *planner.Op, step planner.Step) error {
	if m.Away == nil || m.plan.Resident == nil {
		return nil
	}
	touches := m.Away.Touches[step.Op]
	if len(step.Parts) != len(touches) {
		return errors.New("has the wrong number of parts")
	}
	for k, touch := range touches {
		span, part := step.Parts[k], touch.Part
		switch {
		case m.plan.Resident[part] && span == planner.NoSpan:
			continue
		case m.plan.Resident[part] || !m.holds(span, planner.OfPart, m.Away.Parts[part]) ||
			m.spans[span].Part != part ||
			m.now < m.spans[span].First || m.now > m.spans[span].Last:
			return fmt.Errorf("looks for part %d in span %d, which is not its own", part, span)
		case touch.Reads && (!m.written[span] || m.inSpan[span] != m.latest[part]):
			return fmt.Errorf("reads part %d, which has not arrived", part)
		case touch.Writes && (m.leaving[span] || m.arriving[part] > 0):
			return fmt.Errorf("writes part %d while it is being copied", part)
		case touch.Writes:
			m.latest[part]++
			m.written[span], m.inSpan[span] = true, m.latest[part]
		}
	}
	return nil
}

// stay checks that what an operation holds does not move, and that no write takes the place of what is being
// copied out.
func (m *machine) stay(op *planner.Op, step planner.Step) error {
	for k, b := range op.Reads {
		if span, isHeld := m.held[b]; isHeld && span != step.Reads[k] {
			return fmt.Errorf("reads buffer %d, which has moved while it was held", b)
		}
		delete(m.held, b)
	}
	for _, span := range step.Writes {
		if span != planner.NoSpan && m.leaving[m.spans[span].Reused] {
			return errors.New("writes over a buffer that is being copied out")
		}
	}
	if op.Holds {
		spans := slices.Concat(step.Reads, step.Writes)
		for k, b := range slices.Concat(op.Reads, op.Writes) {
			m.held[b] = spans[k]
		}
	}
	return nil
}

// checkHomes is for after the last step.
func (s *secondSpace) checkHomes() error {
	for part, latest := range s.latest {
		if s.atHome[part] != latest {
			return fmt.Errorf("part %d has changed, and is not copied out", part)
		}
	}
	return nil
}

// checkSlots holds the slots to the rules for spans.
func checkSlots(p *planner.Problem, plan *planner.Plan) error {
	slots := &planner.Plan{Steps: plan.Steps, Spans: plan.Slots, Bytes: plan.SlotBytes}
	err := checkSpans(p, slots)
	if err == nil {
		_, _, err = measure(slots)
	}
	if err != nil {
		return fmt.Errorf("in the second space, %w", err)
	}
	return nil
}
