package build

import (
	"tc/internal/ir/kernel"
	"tc/planner"
)

// chainCollectives fixes the order of all starts and waits. So ranks agree on it even if their
// budgets differ, and no wait moves up past the next start.
func chainCollectives(p *planner.Problem, s *kernel.Sequence) {
	var before []int
	for i, call := range s.Calls {
		if call.Kernel.Collective() != nil {
			// The planner delays a backward operation that only allocates, which a start may seem to be.
			op := &p.Ops[i]
			op.After, op.Once, op.Backward, op.Checkpoint = append(op.After, before...), true, false, 0
			before = []int{i}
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
