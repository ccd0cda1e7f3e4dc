package codegen

import (
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/planner"
)

// A Part is some bytes of a variable that move together between the second space and the arena.
type Part struct {
	Var           *graph.Var
	Offset, Bytes int
	Lead          int // the bytes before it in its span, which keep it aligned as it is in the variable
}

// inPart returns the offset in the planned region of an argument that lies in a part, if it does.
func (w *Writer) inPart(plan *planner.Plan, step planner.Step, home kernel.Home, offset int) (int, bool) {
	for _, span := range step.Parts {
		if span == planner.NoSpan || home.Kind != kernel.InVar {
			continue
		}
		part := w.Parts[plan.Spans[span].Part]
		isOfHome := w.program.Vars[w.Vars[part.Var]].Slot == w.program.Vars[w.Vars[home.Var]].Slot
		if isOfHome && w.program.Vars[w.Vars[home.Var]].Offloaded && part.Offset <= offset &&
			offset < part.Offset+part.Bytes {
			return plan.Spans[span].Offset + part.Lead + offset - part.Offset, true
		}
	}
	return 0, false
}

// addTransfers gives each launch the starts that go with it, and then the waits.
func (w *Writer) addTransfers(launches []launch.Launch, plan *planner.Plan, base int) {
	for _, wait := range []bool{false, true} {
		var count [2]int
		for _, t := range plan.Transfers {
			span, direction, at := plan.Spans[t.Span], launch.In, t.Start
			if t.Out {
				direction = launch.Out
			}
			if wait {
				at = t.Wait
			}
			made := launch.Transfer{Wait: wait, Number: count[direction]}
			count[direction]++
			if span.Buffer == planner.OfPart {
				part := w.Parts[span.Part]
				made.Slot = launch.Slot{Offset: base + span.Offset + part.Lead, Bytes: part.Bytes}
				made.Away = w.program.Vars[w.Vars[part.Var]].Offset + part.Offset
			} else {
				made.Slot = launch.Slot{Offset: base + span.Offset, Bytes: span.Bytes}
				made.Away = w.SlotsBase + plan.Slots[t.Slot].Offset
			}
			if launches[at].Transfers == nil {
				launches[at].Transfers = &launch.Transfers{}
			}
			launches[at].Transfers[direction] = append(launches[at].Transfers[direction], made)
		}
	}
}
