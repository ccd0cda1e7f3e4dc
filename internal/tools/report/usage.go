// Package report explains a plan: what is in the arena at each moment, whose it is, and why.
package report

import (
	"slices"

	"tc/internal/base/diag"
	"tc/internal/driver/build"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
	"tc/planner"
)

// A Kind is what bytes are for.
type Kind int

// The kinds, in the order in which reports list them.
const (
	Parameters Kind = iota
	Optimizer
	State
	Inputs
	Activations
	Gradients
	Workspace
	Padding
	kinds
)

func (k Kind) String() string {
	return [...]string{"parameters", "optimizer", "state", "inputs", "activations", "gradients", "workspace", "padding"}[k]
}

// A stay is bytes that are in the arena from one launch of a routine to another.
type stay struct {
	kind          Kind
	name          string // of a variable or an input; else the operation that made it
	typ           tensor.Type
	span          diag.Span
	path          string
	offset, bytes int
	first, last   int
	fixed         bool // it has its place whatever the plan
	replayed      bool
	takesOver     int // the stay whose place it takes at its first launch, or -1
}

// A usage is everything that is in the arena while one routine runs. Its first stays are, one for
// one, the spans of the routine's schedule.
type usage struct {
	*build.Routine
	plan  *build.Plan
	stays []stay
	live  []int // at each launch; it has one entry even if there is none
	peak  int   // the launch with the most
}

func usageOf(plan *build.Plan, r *build.Routine) *usage {
	u := &usage{Routine: r, plan: plan, live: make([]int, max(len(r.Schedule.Steps), 1))}
	u.addSpans()
	u.addFixed()
	change := make([]int, len(u.live)+1)
	for _, s := range u.stays {
		first, last := u.counted(s)
		change[first] += s.bytes
		change[last+1] -= s.bytes
	}
	bytes := 0
	for i := range u.live {
		bytes += change[i]
		u.live[i] = bytes
	}
	u.peak = slices.Index(u.live, slices.Max(u.live))
	return u
}

// counted is the launches at which a stay counts. One that takes another's place counts from the next.
func (*usage) counted(s stay) (first, last int) {
	if s.takesOver >= 0 {
		return s.first + 1, s.last
	}
	return s.first, s.last
}

func (u *usage) isLive(s stay, launch int) bool {
	first, last := u.counted(s)
	return first <= launch && launch <= last
}

func (u *usage) call(launch int) *kernel.Call { return &u.Sequence.Calls[u.Schedule.Steps[launch].Op] }

// place is the user's line of an origin. What has none belongs to the block, or to the program.
func (u *usage) place(origin *graph.Origin) (diag.Span, string) {
	switch {
	case origin != nil && origin.Span.File != nil:
		return origin.Span, origin.Path
	case u.Block != nil:
		return u.Block.Span, ""
	}
	return diag.Span{File: u.plan.Program.Files[0], Line: 1, Column: 1}, ""
}

func (u *usage) addSpans() {
	for _, span := range u.Schedule.Spans {
		s := stay{offset: u.Base + span.Offset, bytes: span.Bytes, first: span.First, last: span.Last, takesOver: -1}
		if span.Reused != planner.NoSpan {
			s.takesOver = span.Reused
		}
		if s.replayed = u.Schedule.Steps[span.First].Replay; span.Buffer < 0 {
			s.kind, s.name, s.typ = Workspace, "workspace", bytesType(span.Bytes)
			s.span, s.path = u.place(u.call(span.First).Origin)
		} else {
			b := u.Sequence.Buffers[span.Buffer]
			if s.kind, s.name, s.typ = Gradients, b.Op, b.Type; b.Stage == graph.Forward || b.Clone {
				s.kind = Activations
			}
			s.span, s.path = u.place(b.Origin)
		}
		u.stays = append(u.stays, s)
	}
}

func bytesType(n int) tensor.Type { return tensor.Type{DType: tensor.U8, Shape: tensor.Shape{n}} }

var varKinds = map[graph.VarKind]Kind{graph.Parameter: Parameters, graph.State: State, graph.OptimizerState: Optimizer, graph.Accumulator: Gradients}

func (u *usage) addFixed() {
	add := func(kind Kind, name, path string, t tensor.Type, origin *graph.Origin, offset int) {
		span, _ := u.place(origin)
		if t.Bytes() > 0 {
			u.stays = append(u.stays, stay{kind: kind, name: name, typ: t, span: span, path: path,
				offset: offset, bytes: t.Bytes(), last: len(u.live) - 1, fixed: true, takesOver: -1})
		}
	}
	launches := u.plan.Launch
	for i, v := range u.plan.Program.Vars {
		add(varKinds[v.Kind], v.Name, v.Name, v.Type, v.Origin, launches.Vars[i].Offset)
	}
	literals := map[string]kernel.Buffer{}
	for _, r := range slices.Backward(u.plan.Routines) {
		for _, b := range r.Sequence.Buffers {
			if b.Home.Kind == kernel.InConstant {
				literals[b.Home.Data] = b
			}
		}
	}
	for _, c := range launches.Constants {
		add(State, "tensor", "", literals[c.Data].Type, literals[c.Data].Origin, c.Offset)
	}
	add(Workspace, "the device's own", "", bytesType(launches.Reserved.Bytes), nil, launches.Reserved.Offset)
	slots := launches.Routines[u.Number]
	add(Inputs, "step", "", graph.CountType, nil, slots.Counters.Offset)
	for i, field := range u.Graph.Inputs {
		add(Inputs, field.Name, "", field.Type, &graph.Origin{Span: field.Span}, slots.Inputs[i].Offset)
	}
	for i, result := range u.Graph.Results {
		add(Activations, "result", "", result.Node.Type, &graph.Origin{Span: result.Span}, slots.Results[i].Offset)
	}
}

// updates reports whether a launch does an optimizer's work, perhaps as a product's epilogue.
func (u *usage) updates(launch int) bool {
	call := u.call(launch)
	return call.Stage == graph.Update || slices.ContainsFunc(call.Overwrites, func(a kernel.Alias) bool {
		return u.Sequence.Buffers[a.Write].Stage == graph.Update
	})
}

var stages = []string{"forward", "recomputation", "backward", "update"}

// stage is the one of those that a launch is part of.
func (u *usage) stage(launch int) string {
	if u.Schedule.Steps[launch].Replay {
		return "recomputation"
	}
	return u.call(launch).Stage.String()
}
