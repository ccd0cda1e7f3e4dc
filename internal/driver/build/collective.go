package build

import (
	"tc/internal/ir/kernel"
	"tc/planner"
)

// chainCollectives makes each start or wait of a collective depend on the one before. So ranks agree on
// their order even if their budgets differ, and no wait moves ahead of a start that came before it.
func chainCollectives(p *planner.Problem, s *kernel.Sequence) {
	var before []int
	for i, call := range s.Calls {
		if call.Kernel.Collective() != nil {
			// The planner delays a backward operation that only allocates. A start can look like one, so
			// it is not marked as backward.
			op := &p.Ops[i]
			op.After, op.Once, op.Backward, op.Checkpoint = append(op.After, before...), true, false, 0
			op.Holds, before = !call.Kernel.Collective().Wait, []int{i}
		}
	}
}

// Sent is the bytes that each rank sends in one training step.
func (p *Plan) Sent() (bytes int) {
	for r, runs := range p.Step() {
		for _, call := range r.Sequence.Calls {
			bytes += runs * call.Kernel.Sent(p.Program.Ranks)
		}
	}
	return bytes
}
