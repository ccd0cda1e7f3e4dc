// Package codegen turns a plan into a launch list. Its subpackages print kernels, as C and as CUDA.
package codegen

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/planner"
)

// A Writer writes the routines of a program whose variables and constants have their places.
type Writer struct {
	// The positions, in the launch list, of what a sequence refers to.
	Vars   map[*graph.Var]int
	Places map[*graph.Origin]int

	program   *launch.Program
	kernels   map[*kernel.Kernel]int
	constants map[string]int
}

// NewWriter returns a writer that adds to p's kernels.
func NewWriter(p *launch.Program) *Writer {
	w := &Writer{program: p, kernels: map[*kernel.Kernel]int{}, constants: map[string]int{}}
	for _, c := range p.Constants {
		w.constants[c.Data] = c.Offset
	}
	return w
}

// Routine returns r with a launch for each step of a plan, whose region starts at base.
func (w *Writer) Routine(r launch.Routine, s *kernel.Sequence, plan *planner.Plan, base int) *launch.Routine {
	for _, call := range s.Calls { // not in the plan's order, so that every budget shares the built kernels
		w.number(call.Kernel)
	}
	r.Launches = make([]launch.Launch, len(plan.Steps))
	for i, step := range plan.Steps {
		call := &s.Calls[step.Op]
		l := launch.Launch{Kernel: w.number(call.Kernel), Scalars: call.Scalars, Replay: step.Replay}
		l.Stage, l.Place = call.Stage, w.Places[call.Origin]
		reads, writes := call.Buffers()
		l.Operands = make([]int, len(call.Args))
		for k, arg := range call.Args {
			buffers, spans := reads, step.Reads
			if call.Kernel.Operands[k].Written {
				buffers, spans = writes, step.Writes
			}
			if span := spans[slices.Index(buffers, arg.Buffer)]; span != planner.NoSpan {
				l.Operands[k] = base + plan.Spans[span].Offset + arg.Offset
			} else {
				l.Operands[k] = w.home(&r, s.Buffers[arg.Buffer].Home) + arg.Offset
			}
		}
		if step.Workspace != planner.NoSpan {
			span := plan.Spans[step.Workspace]
			l.Workspace = launch.Slot{Offset: base + span.Offset, Bytes: span.Bytes}
		}
		r.Launches[i] = l
	}
	return &r
}

func (w *Writer) number(k *kernel.Kernel) int {
	number, ok := w.kernels[k]
	if !ok {
		number = len(w.program.Kernels)
		w.kernels[k], w.program.Kernels = number, append(w.program.Kernels, k)
	}
	return number
}

func (w *Writer) home(r *launch.Routine, home kernel.Home) int {
	switch home.Kind {
	case kernel.InVar:
		return w.program.Vars[w.Vars[home.Var]].Offset
	case kernel.InInput:
		return r.Inputs[home.Index].Offset
	case kernel.InResult:
		return r.Results[home.Index].Offset
	case kernel.InConstant:
		return w.constants[home.Data]
	}
	return r.Counters.Offset
}
