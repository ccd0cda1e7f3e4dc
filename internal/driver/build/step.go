package build

import (
	"iter"

	"tc/planner"
)

// Step yields the routines of one training step, each with how often it runs. Without a train
// block, they are the eval blocks' for one batch each.
func (p *Plan) Step() iter.Seq2[*Routine, int] {
	return func(yield func(*Routine, int) bool) {
		for _, r := range p.Routines {
			if r.Block == nil || p.Program.Train != nil && r.Block != p.Program.Train {
				continue
			}
			if runs := r.Block.Runs(r.Variant); runs > 0 && !yield(r, runs) {
				return
			}
		}
	}
}

// Largest is the routine that sets the arena's size. At a tie, a block's routine wins over an initialisation.
func (p *Plan) Largest() *Routine {
	var largest *Routine
	for _, r := range p.Routines {
		if r.isShort() {
			continue
		}
		if largest == nil || r.Bytes() > largest.Bytes() || r.Bytes() == largest.Bytes() && largest.Block == nil {
			largest = r
		}
	}
	return largest
}

// Tradeoff returns plans from the smallest arena to the one without a budget. Recompute never rises along them.
func (p *Plan) Tradeoff() ([]*Plan, error) {
	if p.Offload.Enabled {
		return p.offloadedTradeoff()
	}
	choices, err := p.fork().Largest().tradeoff()
	if err != nil {
		return nil, err
	}
	var rows []*Plan
	for _, choice := range choices {
		plan := p.fork()
		plan.Routines[choice.Number] = choice
		if err := plan.shrink(choice.Bytes()); err != nil {
			return nil, err
		}
		if err := plan.finish(); err != nil {
			return nil, err
		}
		rows = withRow(rows, plan)
	}
	return rows, nil
}

// withRow adds a plan to the curve if it is no slower than the last, and drops those that are no smaller than it.
func withRow(rows []*Plan, plan *Plan) []*Plan {
	for len(rows) > 0 && rows[len(rows)-1].Arena >= plan.Arena {
		rows = rows[:len(rows)-1]
	}
	if len(rows) == 0 || plan.Recompute <= rows[len(rows)-1].Recompute {
		rows = append(rows, plan)
	}
	return rows
}

// tradeoff returns copies of a routine that has no budget, from its smallest plan to that one.
func (r *Routine) tradeoff() ([]*Routine, error) {
	if r.hasTapes() {
		return r.tapeTradeoff()
	}
	schedules, err := planner.Tradeoff(r.Problem)
	rows := make([]*Routine, len(schedules))
	for i, schedule := range schedules {
		rows[i] = new(*r)
		rows[i].Schedule = schedule
	}
	return rows, err
}
