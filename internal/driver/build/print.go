package build

import (
	"bufio"
	"fmt"
	"io"

	"tc/planner"
)

// Print writes the routine's schedule: the call that each launch runs, where in the arena its
// results go, and which buffers are free after it.
//
//	launch 5: call 3 matmul_add, makes b7 at [4096, 4224), frees b0  # model.tl:9:12
func (r *Routine) Print(w io.Writer) error {
	out, plan := bufio.NewWriter(w), r.Schedule
	fmt.Fprintf(out, "%d bytes are planned, from byte %d of the arena on. At most %d are live, at launch %d.\n",
		plan.Bytes, r.Base, plan.Live, plan.Peak)
	events := make([]string, len(plan.Steps))
	name := func(span planner.Span) string {
		switch span.Buffer {
		case planner.OfWorkspace:
			return "its workspace"
		case planner.OfPart:
			return fmt.Sprint(r.Parts[span.Part].Var.Name, "+", r.Parts[span.Part].Offset)
		}
		return r.Sequence.BufferName(span.Buffer)
	}
	for _, span := range plan.Spans {
		start := r.Base + span.Offset
		events[span.First] += fmt.Sprintf(", makes %s at [%d, %d)", name(span), start, start+span.Bytes)
	}
	for _, span := range plan.Spans {
		if span.Buffer != planner.OfWorkspace {
			events[span.Last] += ", frees " + name(span)
		}
	}
	for _, t := range plan.Transfers {
		direction := map[bool]string{false: "in", true: "out"}[t.Out]
		events[t.Start] += fmt.Sprintf(", moves %s %s until launch %d", name(plan.Spans[t.Span]), direction, t.Wait)
	}
	for i, step := range plan.Steps {
		call, again := &r.Sequence.Calls[step.Op], ""
		if step.Replay {
			again = " again"
		}
		fmt.Fprintf(out, "launch %d: call %d %s%s%s  # %v\n",
			i, step.Op, call.Kernel.Name(), again, events[i], call.Origin)
	}
	return out.Flush()
}
