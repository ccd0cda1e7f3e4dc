// Package codegen turns a plan into a launch list. Its subpackages print kernels, as C and as CUDA.
package codegen

import (
	"cmp"
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/planner"
)

// A Writer turns plans into the routines of a program whose variables and constants already have their offsets.
type Writer struct {
	// Each variable's index in the program's Vars, and each source position's in its Places.
	Vars      map[*graph.Var]int
	Places    map[*graph.Origin]int
	SlotsBase int // where a plan's slots start in the second space

	// Of the routine to be written next:
	Loops Loops
	Parts []Part

	program   *launch.Program
	kernels   map[*kernel.Kernel]int // index in the program's Kernels
	constants map[string]int         // offset in the arena, by contents
}

// NewWriter returns a writer that adds to p's kernels.
func NewWriter(p *launch.Program) *Writer {
	w := &Writer{program: p, kernels: map[*kernel.Kernel]int{}, constants: map[string]int{}}
	for _, c := range p.Constants {
		w.constants[c.Data] = c.Offset
	}
	return w
}

// Routine returns r with a launch for each step of a plan. The plan's offsets count from base in the arena.
func (w *Writer) Routine(r launch.Routine, s *kernel.Sequence, plan *planner.Plan, base int) *launch.Routine {
	w.numberKernels(s)
	r.Launches = make([]launch.Launch, len(plan.Steps))
	for i, step := range plan.Steps {
		operands := make([]int, 0, len(s.Calls[step.Op].Args))
		l := w.launch(s, plan, step, func(home kernel.Home, offset int) {
			if home.Kind == kernel.Temporary {
				operands = append(operands, base+offset)
			} else if at, ok := w.inPart(plan, step, home, offset); ok {
				operands = append(operands, base+at)
			} else {
				operands = append(operands, w.homeOffset(&r, home)+offset)
			}
		})
		if step.Workspace != planner.NoSpan {
			l.Workspace.Offset += base
		}
		l.Operands = operands
		r.Launches[i] = l
	}
	w.addTransfers(r.Launches, plan, base)
	return &r
}

// numberKernels goes by the sequence's order, not the plan's, so that every budget shares one build of the kernels.
func (w *Writer) numberKernels(s *kernel.Sequence) {
	for _, call := range s.Calls {
		w.kernelIndex(call.Kernel)
		if loop := call.Iterations; loop != nil {
			for _, carry := range loop.Carries {
				w.kernelIndex(carry.Copy)
				w.kernelIndex(cmp.Or(carry.Fill, carry.Copy))
			}
			w.numberKernels(w.Loops[loop].Body)
		}
	}
}

// launch writes a step, all but its operands. It calls operand for each of those, with its offset from its home. For a
// temporary, as for the workspace, that is from the start of the planned region.
func (w *Writer) launch(
	s *kernel.Sequence, plan *planner.Plan, step planner.Step, operand func(home kernel.Home, offset int),
) launch.Launch {
	call := &s.Calls[step.Op]
	l := launch.Launch{Kernel: w.kernelIndex(call.Kernel), Scalars: call.Scalars, Replay: step.Replay}
	l.Stage, l.Place = call.Stage, w.Places[call.Origin]
	reads, writes := call.Buffers()
	for k, arg := range call.Args {
		buffers, spans := reads, step.Reads
		if call.Kernel.Operands[k].Written {
			buffers, spans = writes, step.Writes
		}
		if span := spans[slices.Index(buffers, arg.Buffer)]; span != planner.NoSpan {
			arg.Offset += plan.Spans[span].Offset
		}
		operand(s.Buffers[arg.Buffer].Home, arg.Offset)
	}
	if step.Workspace != planner.NoSpan {
		span := plan.Spans[step.Workspace]
		l.Workspace = launch.Slot{Offset: span.Offset, Bytes: span.Bytes}
	}
	if call.Iterations != nil {
		l.Loop = w.loop(call.Iterations, l)
	}
	return l
}

// kernelIndex is a kernel's position in the program. It adds the kernel if it is new.
func (w *Writer) kernelIndex(k *kernel.Kernel) int {
	index, ok := w.kernels[k]
	if !ok {
		index = len(w.program.Kernels)
		w.kernels[k], w.program.Kernels = index, append(w.program.Kernels, k)
	}
	return index
}

// homeOffset is the arena offset of a buffer that the planner does not place.
func (w *Writer) homeOffset(r *launch.Routine, home kernel.Home) int {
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
