// Package report explains a plan: what is in the arena at each launch, which source line made it, and why it is kept.
package report

import (
	"math"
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
	return [...]string{
		"parameters", "optimizer", "state", "inputs", "activations", "gradients", "workspace", "padding",
	}[k]
}

// An allocation is a range of the arena that holds one tensor, from one launch of a routine to another.
type allocation struct {
	kind          Kind
	name          string // of a variable or an input; else the operation that made it
	typ           tensor.Type
	whole         tensor.Shape    // of the tensor that it is a tile of, or nil
	inTile        bool            // a loop over tiles makes it
	obstacle      *graph.Obstacle // why it is not in tiles, or why all its tiles are needed at once
	span          diag.Span
	path          string
	offset, bytes int
	first, last   int  // launches
	fixed         bool // the planner does not place it: a variable, a constant, an input or a result
	replayed      bool // a recomputation made it
	takesOver     int  // the allocation whose bytes it reuses at its first launch, or -1

	// With a second space, a value may have several stays in the arena.
	offloaded     bool // it is of a variable that lives there
	fetched, sent bool // a transfer begins it, and one ends it
	returns       bool // it is not the value's first stay
	nextStay      int  // or 0
	stall         float64
}

// usersType is the type of the tensor that the program speaks of, which may be larger than the allocation.
func (a allocation) usersType() string {
	if a.whole == nil {
		return a.typ.String()
	}
	return tensor.Type{DType: a.typ.DType, Shape: a.whole}.String()
}

// A usage is everything that is in the arena while one routine runs. Its first allocations are, one for one, the
// planner's spans.
type usage struct {
	*build.Routine
	plan        *build.Plan
	allocations []allocation
	live        []int // bytes at each launch; it has one entry even if there are no launches
	peak        int   // the launch with the most live bytes
}

func usageOf(plan *build.Plan, r *build.Routine) *usage {
	u := &usage{Routine: r, plan: plan, live: make([]int, max(len(r.Schedule.Steps), 1))}
	u.addSpans()
	u.linkStays()
	u.addFixed()
	change := make([]int, len(u.live)+1)
	for _, a := range u.allocations {
		first, last := u.counted(a)
		change[first] += a.bytes
		change[last+1] -= a.bytes
	}
	bytes := 0
	for i := range u.live {
		bytes += change[i]
		u.live[i] = bytes
	}
	u.peak = slices.Index(u.live, slices.Max(u.live))
	return u
}

// counted gives the launches at which an allocation counts as live. One that reuses another's bytes counts
// from its second launch, so that the bytes do not count twice.
func (*usage) counted(a allocation) (first, last int) {
	if a.takesOver >= 0 {
		return a.first + 1, a.last
	}
	return a.first, a.last
}

func (u *usage) isLive(a allocation, launch int) bool {
	first, last := u.counted(a)
	return first <= launch && launch <= last
}

func (u *usage) call(launch int) *kernel.Call { return &u.Sequence.Calls[u.Schedule.Steps[launch].Op] }

// place is an origin's source location and model path. Without one, it is the block's location, or the program's.
func (u *usage) place(origin *graph.Origin) (diag.Span, string) {
	switch {
	case origin != nil && origin.Span.File != nil:
		return origin.Span, origin.Path
	case u.Block != nil:
		return u.Block.Span, ""
	}
	return diag.Span{File: u.plan.Program.Files[0], Line: 1, Column: 1}, ""
}

// addSpans adds an allocation for each span that the planner placed.
func (u *usage) addSpans() {
	for _, span := range u.Schedule.Spans {
		a := allocation{replayed: u.Schedule.Steps[span.First].Replay}
		switch span.Buffer {
		case planner.OfWorkspace:
			a.kind, a.name, a.typ = Workspace, "workspace", bytesType(span.Bytes)
			a.span, a.path = u.place(u.call(span.First).Origin)
		case planner.OfPart:
			part := u.Parts[span.Part]
			a = u.ofVariable(part.Var)
			if a.offloaded = true; part.Bytes < a.bytes {
				share := float64(part.Bytes) / float64(a.bytes)
				a.whole, a.typ.Shape = a.typ.Shape,
					tensor.Shape{int(math.Round(share * float64(a.typ.Shape.Elements())))}
			}
		default:
			b := u.Sequence.Buffers[span.Buffer]
			a.kind, a.name, a.typ = Gradients, b.Op, b.Type
			if b.Tile != nil {
				a.whole, a.inTile, a.obstacle = b.WholeOf(b.Shape), b.Tile.Pass > 0, b.Tile.Obstacle
			}
			if b.Stage == graph.Forward || b.Clone {
				a.kind = Activations
			}
			a.span, a.path = u.place(b.Origin)
		}
		a.offset, a.bytes, a.first, a.last = u.Base+span.Offset, span.Bytes, span.First, span.Last
		a.takesOver = span.Reused
		u.allocations = append(u.allocations, a)
	}
}

// ofVariable is an allocation for a variable, as yet with no place and no time.
func (u *usage) ofVariable(v *graph.Var) allocation {
	span, _ := u.place(v.Origin)
	return allocation{kind: varKinds[v.Kind], name: v.Name, path: v.Name, typ: v.Type, bytes: v.Bytes(), span: span}
}

func bytesType(n int) tensor.Type { return tensor.Type{DType: tensor.U8, Shape: tensor.Shape{n}} }

var varKinds = map[graph.VarKind]Kind{
	graph.Parameter: Parameters, graph.State: State, graph.OptimizerState: Optimizer, graph.Accumulator: Gradients,
}

// addFixed adds the allocations that last for the whole routine.
func (u *usage) addFixed() {
	add := func(kind Kind, name, path string, t tensor.Type, origin *graph.Origin, offset int) {
		span, _ := u.place(origin)
		if t.Bytes() > 0 {
			u.allocations = append(u.allocations, allocation{kind: kind, name: name, typ: t, span: span, path: path,
				offset: offset, bytes: t.Bytes(), last: len(u.live) - 1, fixed: true, takesOver: -1})
		}
	}
	launches := u.plan.Launch
	for i, v := range u.plan.Program.Vars {
		if u.plan.Program.Holder(v) == v && !launches.Vars[i].Offloaded {
			add(varKinds[v.Kind], v.Name, v.Name, v.Type, v.Origin, launches.Vars[i].Offset)
		}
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
	for i, field := range u.Inputs {
		add(Inputs, field.Name, "", field.Type, &graph.Origin{Span: field.Span}, slots.Inputs[i].Offset)
	}
	for i, result := range u.Results {
		add(Activations, "result", "", result.Node.Type, &graph.Origin{Span: result.Span}, slots.Results[i].Offset)
	}
}

// updates reports whether a launch does an optimizer's work, perhaps as a product's epilogue.
func (u *usage) updates(launch int) bool {
	call := u.call(launch)
	return call.Stage == graph.Update || slices.ContainsFunc(call.Overwrites, func(alias kernel.Alias) bool {
		return u.Sequence.Buffers[alias.Write].Stage == graph.Update
	})
}

// activities are what a launch can be doing: the three stages, and recomputation.
var activities = []string{"forward", "recomputation", "backward", "update"}

// activity is the one of those that a launch is part of.
func (u *usage) activity(launch int) string {
	if u.Schedule.Steps[launch].Replay {
		return "recomputation"
	}
	return u.call(launch).Stage.String()
}
