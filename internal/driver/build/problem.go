package build

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/planner"
)

// problemOf reduces a sequence to what the planner works with: sizes, costs and dependencies.
func problemOf(s *kernel.Sequence, target kernel.Target) *planner.Problem {
	p := &planner.Problem{
		Align:   target.Align,
		Buffers: make([]planner.Buffer, len(s.Buffers)),
		Ops:     make([]planner.Op, len(s.Calls)),
	}
	for i, b := range s.Buffers {
		p.Buffers[i] = planner.Buffer{Bytes: b.Bytes(), External: b.Home.Kind != kernel.Temporary}
	}
	byKernel := map[*kernel.Kernel]planner.Op{}
	for i, call := range s.Calls {
		op, known := byKernel[call.Kernel]
		if !known {
			op = planner.Op{Workspace: target.Workspace(call.Kernel), Cost: target.Seconds(call.Kernel)}
			byKernel[call.Kernel] = op
		}
		op.Reads, op.Writes = call.Buffers()
		op.Overwrites, op.Reuses = aliases(call.Overwrites), aliases(call.Reuses)
		op.Once, op.Checkpoint, op.Backward = call.Once, call.Checkpoint, call.Stage != graph.Forward
		p.Ops[i] = op
	}
	chainCollectives(p, s)
	return p
}

func aliases(pairs []kernel.Alias) []planner.Alias {
	converted := slices.Grow([]planner.Alias(nil), len(pairs))
	for _, pair := range pairs {
		converted = append(converted, planner.Alias(pair))
	}
	return converted
}
