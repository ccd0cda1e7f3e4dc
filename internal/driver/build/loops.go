package build

// This file plans a routine's loops. To the planner a loop is one operation: its body's plan is its workspace, and its
// tape is a buffer like any other. What is chosen here is the size of the tapes, which sets the backward loops' cost.

import (
	"fmt"
	"math"
	"slices"

	"tc/codegen"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/internal/ir/tensor"
	"tc/planner"
	"tc/planner/check"
)

// A tapeShare sets the size of all tapes of a routine, in equal ratios from the least, at 0, to the whole, at 1.
type tapeShare float64

const (
	leastTapes tapeShare = 0
	wholeTapes tapeShare = 1
)

// maxReplays is how often the least tape has an iteration run again, on average. A backward iteration takes about twice
// as long as a forward one, so that makes a loop and its gradient about 2.3 times as slow.
const maxReplays = 4

// checkpointsFor returns the schedule with the fewest replays whose tape is within its share.
func checkpointsFor(loop *kernel.Iterations, share tapeShare) launch.Checkpoints {
	count, snapshotBytes := loop.Count, codegen.SnapshotBytes(loop)
	whole := launch.Checkpoints{Count: count, Block: count}
	if share >= wholeTapes || loop.SlotBytes == 0 {
		return whole
	}
	within := func(room int) (best launch.Checkpoints, replays int) {
		const stride = 32 // each number of snapshots that is tried is about 1/stride above the last
		replays = math.MaxInt
		for snapshots := 1; snapshots <= count; snapshots += 1 + snapshots/stride {
			block := (room - snapshots*snapshotBytes) / loop.SlotBytes
			if c := (launch.Checkpoints{Count: count, Block: block, Snapshots: snapshots}); block < 1 {
				break
			} else if c.Replays() < replays {
				best, replays = c, c.Replays()
			}
		}
		return best, replays
	}
	most := codegen.TapeBytes(loop, whole)
	low, least := 0, most
	for low+1 < least {
		middle := (low + least) / 2
		if _, replays := within(middle); replays <= maxReplays*count {
			least = middle
		} else {
			low = middle
		}
	}
	room := max(least, int(float64(least)*math.Pow(float64(most)/float64(least), float64(share))))
	if best, replays := within(room); room < most && replays < math.MaxInt {
		return best
	}
	return whole
}

// A loopPlanning plans the loops of one routine, for one share.
type loopPlanning struct {
	target kernel.Target
	share  tapeShare
	plans  codegen.Loops
}

// problem plans a sequence's loops. It returns the sequence with its tapes at their chosen size, and its problem.
func (p *loopPlanning) problem(s *kernel.Sequence) (*kernel.Sequence, *planner.Problem, error) {
	if !hasLoops(s) {
		return s, problemOf(s, p.target), nil
	}
	s = &kernel.Sequence{Buffers: slices.Clone(s.Buffers), Calls: slices.Clone(s.Calls)}
	for i := range s.Calls {
		if call := &s.Calls[i]; call.Iterations != nil {
			if err := p.plan(call.Iterations); err != nil {
				return nil, nil, err
			}
			p.resize(s, call)
		}
	}
	problem := problemOf(s, p.target)
	for i, call := range s.Calls {
		if loop := call.Iterations; loop != nil {
			problem.Ops[i].Workspace, problem.Ops[i].Cost = p.plans.Workspace(loop), p.total(loop, p.seconds)
		}
	}
	return s, problem, nil
}

func hasLoops(s *kernel.Sequence) bool {
	return slices.ContainsFunc(s.Calls, func(call kernel.Call) bool { return call.Iterations != nil })
}

// plan chooses a loop's tape, and plans its body.
func (p *loopPlanning) plan(loop *kernel.Iterations) error {
	body, problem, err := p.problem(loop.Body)
	if err != nil {
		return err
	}
	plan, err := planner.Plain(problem)
	if err != nil {
		return err
	}
	if err := check.Plan(problem, plan, 0); err != nil {
		return fmt.Errorf("the plan of a loop's body failed its check, which is a fault in tc: %w", err)
	}
	p.plans[loop] = &codegen.LoopPlan{Body: body, Plan: plan, Tape: checkpointsFor(loop, p.share)}
	if loop.Source != nil {
		p.plans[loop].Tape = p.plans[loop.Source].Tape
	}
	return nil
}

// resize makes a loop's call, and its tape, what its plan needs.
func (p *loopPlanning) resize(s *kernel.Sequence, call *kernel.Call) {
	loop, k := call.Iterations, *call.Kernel
	tape := p.plans[loop].Tape
	flops := func(c *kernel.Call) float64 { return c.Kernel.FLOPs() }
	k.Heavy = &kernel.Repeat{Count: loop.Count, Work: p.total(loop, flops)}
	call.Kernel = &k
	if tape.IsWhole() { // nothing runs again, so what the forward loop read need not be kept
		call.Args = call.Args[:loop.FirstReplayed]
		return
	}
	forward := loop
	if loop.Source != nil {
		forward = loop.Source
	}
	s.Buffers[call.Args[loop.Tape].Buffer].Shape = tensor.Shape{codegen.TapeBytes(forward, tape)}
}

// total adds up a measure of each call that a loop launches, replays included.
func (p *loopPlanning) total(loop *kernel.Iterations, measure func(*kernel.Call) float64) (sum float64) {
	plan := p.plans[loop]
	for _, step := range plan.Plan.Steps {
		sum += float64(loop.Count) * measure(&plan.Body.Calls[step.Op])
	}
	if replays := plan.Tape.Replays(); loop.Source != nil {
		for _, step := range p.plans.Replayed(loop.Source) {
			sum += float64(replays) * measure(&p.plans[loop.Source].Body.Calls[step.Op])
		}
	}
	return sum
}

func (p *loopPlanning) seconds(call *kernel.Call) float64 {
	if call.Iterations != nil {
		return p.total(call.Iterations, p.seconds)
	}
	return p.target.Seconds(call.Kernel)
}

// withTapes returns a copy of the routine whose tapes have the given share, with its plain plan.
func (r *Routine) withTapes(share tapeShare) (*Routine, error) {
	r = new(*r)
	p := &loopPlanning{target: r.target, share: share, plans: codegen.Loops{}}
	var err error
	if r.Sequence, r.Problem, err = p.problem(r.compiled); err != nil {
		return nil, err
	}
	r.loops = p.plans
	r.Schedule, err = planner.Plain(r.Problem)
	return r, err
}

// hasTapes reports whether some loop of the routine has a tape.
func (r *Routine) hasTapes() bool {
	for loop := range r.loops {
		if loop.Source != nil {
			return true
		}
	}
	return false
}

// largestTape is the bytes of the routine's largest tape, which no schedule can go under.
func (r *Routine) largestTape() (bytes int) {
	for _, call := range r.Sequence.Calls {
		if loop := call.Iterations; loop != nil && loop.Source != nil {
			bytes = max(bytes, r.Sequence.Buffers[call.Args[loop.Tape].Buffer].Bytes())
		}
	}
	return bytes
}

// fitTapes is fit for a routine that has tapes. It finds the largest tapes with which nothing else is recomputed.
// Then it has the planner do what it can with the least tapes, the whole ones, and those halfway. None of those sizes
// depends on the budget, so a larger one does not cost more.
func (r *Routine) fitTapes(arena int) error {
	const halvings = 12
	var best *Routine
	keep := func(c *Routine) {
		if best == nil || c.Bytes() <= arena && c.Schedule.Cost < best.Schedule.Cost {
			best = c
		}
	}
	for i, low, high := 0, leastTapes, wholeTapes; i < halvings && arena > r.Base; i++ {
		middle := (low + high) / 2
		c, err := r.withTapes(middle)
		switch {
		case err != nil:
			return err
		case c.Bytes() <= arena:
			keep(c)
			low = middle
		default:
			high = middle
		}
	}
	for _, share := range []tapeShare{leastTapes, wholeTapes / 2, wholeTapes} {
		c, err := r.withTapes(share)
		if err != nil {
			return err
		}
		if best != nil && (c.Schedule.Cost >= best.Schedule.Cost || r.Base+c.largestTape() > arena) {
			continue
		}
		if c.Schedule, err = closest(c.Problem, arena-r.Base); err != nil {
			return err
		}
		keep(c)
		arena = max(arena, best.Bytes()) // if the least tapes do not fit, their plan is the least
	}
	*r = *best
	return nil
}

// tapeTradeoff is Routine.tradeoff for one that has tapes: its plans for budgets at equal ratios between the two ends.
func (r *Routine) tapeTradeoff() ([]*Routine, error) {
	const budgets = 10
	least := new(*r)
	if err := least.fit(0); err != nil {
		return nil, err
	}
	rows, ratio := []*Routine{least}, float64(r.Schedule.Bytes)/float64(max(least.Schedule.Bytes, 1))
	for i := 1; i < budgets; i++ {
		row := new(*r)
		if err := row.fit(r.Base + int(float64(least.Schedule.Bytes)*math.Pow(ratio, float64(i)/budgets))); err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	slices.SortStableFunc(rows, func(a, b *Routine) int { return a.Bytes() - b.Bytes() })
	return append(rows, r), nil
}

// LoopReplays is what the budget adds to one launch of a call that is a loop, by running iterations again: the kernels
// launched, and their estimated seconds.
func (r *Routine) LoopReplays(call int) (launches int, seconds float64) {
	loop := r.Sequence.Calls[call].Iterations
	if loop == nil {
		return 0, 0
	}
	now, whole := loopPlanning{plans: r.loops}, loopPlanning{plans: r.whole.loops}
	more := now.total(loop, now.launches) - whole.total(loop, whole.launches)
	return int(more), r.Problem.Ops[call].Cost - r.whole.Problem.Ops[call].Cost
}

func (p *loopPlanning) launches(call *kernel.Call) float64 {
	if call.Iterations != nil {
		return p.total(call.Iterations, p.launches)
	}
	return 1
}
