package build

// This file plans with a second space. The planner decides what moves within a routine. What is chosen here is which
// variables are resident: they keep a place in the arena, and the others live in the second space between their uses.

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/launch"
	"tc/planner"
)

// Offload describes a second space.
type Offload struct {
	Enabled            bool
	Flag               string  // how a user would ask for it
	Bandwidth, Latency float64 // see planner.Away
	Budget             int     // the most that it may hold; 0 for no limit
}

// WithOffloading returns the plan's kernels, ready for Within to plan with a second space of any size.
func (p *Plan) WithOffloading() *Plan {
	plan := p.fork()
	plan.Offload.Enabled, plan.Offload.Budget, plan.offloadings = true, 0, map[int]*offloading{}
	return plan
}

// IsOffloaded reports whether a variable lives in the second space. It takes nil too.
func (p *Plan) IsOffloaded(v *graph.Var) bool {
	return v != nil && p.resident != nil && !p.resident[p.Program.Holder(v)] && v.Bytes() > 0
}

// An offloading has what is known of a program's routines with a second space, at any budget.
type offloading struct {
	*Plan      // with no variable resident
	offloaders []*planner.Offloader
	worth      []*graph.Var // the variables, first those that save the most time for each byte of the arena
	floor      int          // the least arena that could do
}

// offloaded is Within for a plan that has a second space. If the limit cannot be met, it returns the least plan.
func (p *Plan) offloaded(limit int) (*Plan, error) {
	if limit > 0 {
		o, err := p.offloading(limit)
		if err != nil {
			return nil, err
		}
		if plan := o.within(limit); plan != nil {
			return plan, nil
		}
	}
	o, err := p.offloading(0)
	if err != nil {
		return nil, err
	}
	return o.least(), nil
}

// offloading searches each routine's schedules, once. Only a routine with tapes needs the limit, to size them.
func (p *Plan) offloading(limit int) (*offloading, error) {
	if !slices.ContainsFunc(p.Routines, (*Routine).hasTapes) {
		limit = 0
	}
	if known := p.offloadings[limit]; known != nil {
		return known, nil
	}
	o := &offloading{Plan: p.fork()}
	o.layOut(map[*graph.Var]bool{})
	for _, r := range o.Routines {
		if r.hasTapes() { // a tape is in memory whole, and leaves a quarter for what moves
			if err := r.fit(limit - limit/4); err != nil {
				return nil, err
			}
		}
		away := &planner.Away{Bandwidth: p.Offload.Bandwidth, Latency: p.Offload.Latency}
		r.Parts, away.Touches = partsOf(p.Program, r.Sequence, p.target.Align)
		for _, part := range r.Parts {
			away.Parts = append(away.Parts, part.Lead+part.Bytes)
		}
		r.Problem = new(*r.Problem)
		r.Problem.Away = away
		offloader, err := planner.NewOffloader(r.Problem)
		if err != nil {
			return nil, fmt.Errorf("planning %s: %w", r.Name, err)
		}
		o.offloaders = append(o.offloaders, offloader)
		if !r.isShort() {
			o.floor = max(o.floor, r.Base+offloader.Floor(make([]bool, len(r.Parts))))
		}
	}
	o.rankVariables()
	p.offloadings[limit] = o
	return o, nil
}

// rankVariables counts, for each part, a transfer in for the forward pass, one for the rest, and one out if it changes.
func (o *offloading) rankVariables() {
	seconds := map[*graph.Var]float64{}
	for r, runs := range o.Step() {
		needs := make([][3]bool, len(r.Parts))
		for i, touches := range r.Problem.Away.Touches {
			for _, touch := range touches {
				stage := min(r.Sequence.Calls[i].Stage, graph.Backward)
				needs[touch.Part][stage], needs[touch.Part][2] = true, needs[touch.Part][2] || touch.Writes
			}
		}
		for i, part := range r.Parts {
			for _, needed := range needs[i] {
				if needed {
					seconds[part.Var] += float64(runs) * (o.Offload.Latency + float64(part.Bytes)/o.Offload.Bandwidth)
				}
			}
		}
	}
	o.worth = slices.DeleteFunc(slices.Clone(o.Program.Vars), func(v *graph.Var) bool {
		return o.Program.Holder(v) != v
	})
	perByte := func(v *graph.Var) float64 { return seconds[v] / float64(max(v.Bytes(), 1)) }
	slices.SortStableFunc(o.worth, func(a, b *graph.Var) int { return cmp.Compare(perByte(b), perByte(a)) })
}

// residents lists a few choices of resident variables for an arena.
func (o *offloading) residents(arena int) (choices []map[*graph.Var]bool) {
	all := o.Launch.Offloaded
	rooms := []int{all}
	for _, share := range []float64{0.95, 0.8, 0.6, 0.3, 0.02, 0} {
		rooms = append(rooms, int(share*float64(max(arena-o.floor, 0))))
	}
	if budget := o.Offload.Budget; budget > 0 {
		rooms = append(rooms, all-budget/2, all-budget*9/10)
	}
	for _, room := range rooms {
		chosen, at := map[*graph.Var]bool{}, cursor{align: o.target.Align}
		for _, v := range o.worth {
			after := at
			after.take(v.Bytes())
			if after.end <= max(room, 0) {
				chosen[v], at = true, after
			}
		}
		isKnown := func(other map[*graph.Var]bool) bool { return maps.Equal(other, chosen) }
		if at.end <= arena && !slices.ContainsFunc(choices, isKnown) {
			choices = append(choices, chosen)
		}
	}
	return choices
}

// within returns the fastest plan found for an arena, or nil.
func (o *offloading) within(arena int) *Plan {
	var plans []*Plan
	seconds := map[*Plan]float64{}
	for _, resident := range o.residents(arena) {
		plan := o.fork()
		for i, r := range o.Routines {
			plan.Routines[i] = new(*r)
		}
		plan.layOut(resident)
		for r, runs := range plan.Step() {
			seconds[plan] += float64(runs) * o.offloaders[r.Number].Estimate(plan.limitsOf(r, arena))
		}
		if !math.IsInf(seconds[plan], 0) {
			plans = append(plans, plan)
		}
	}
	slices.SortStableFunc(plans, func(a, b *Plan) int { return cmp.Compare(seconds[a], seconds[b]) })
	for _, plan := range plans {
		if o.fit(plan, arena) {
			return plan
		}
	}
	return nil
}

// limitsOf is what a routine has of an arena, and of the second space.
func (p *Plan) limitsOf(r *Routine, arena int) planner.Limits {
	l := planner.Limits{Bytes: arena - r.Base, SlotBytes: cmp.Or(p.Offload.Budget, math.MaxInt) - p.slotsBase}
	l.Resident = make([]bool, len(r.Parts))
	for i, part := range r.Parts {
		l.Resident[i] = p.resident[part.Var]
	}
	return l
}

// fit gives each routine a schedule, and reports whether all have one. A short batch gets what the others have taken.
func (o *offloading) fit(plan *Plan, arena int) bool {
	for _, r := range plan.Routines {
		if r.isShort() {
			continue
		}
		r.Schedule = o.offloaders[r.Number].Fit(plan.limitsOf(r, arena))
		if r.Schedule == nil {
			return false
		}
		plan.Launch.Offloaded = max(plan.Launch.Offloaded, plan.slotsBase+r.Schedule.SlotBytes)
	}
	for _, r := range plan.Routines {
		if r.isShort() {
			limits := plan.limitsOf(r, plan.arenaBytes())
			limits.SlotBytes = plan.Launch.Offloaded - plan.slotsBase
			r.Schedule = o.offloaders[r.Number].Fit(limits)
		}
	}
	return true
}

// least returns about the smallest plan. It starts a little above the floor, where small variables can be resident.
func (o *offloading) least() *Plan {
	const precision = 100 // the answer is within one part in that many, of what is not the device's own
	slack := func(arena int) int { return max(arena-o.Launch.Reserved.Bytes, 0)/precision + 1 }
	var best *Plan
	low, high := o.floor, o.Unbudgeted
	for step := slack(o.floor); best == nil && low+step < high; step *= 2 {
		if best = o.within(low + step); best == nil {
			low += step
		}
	}
	if best == nil {
		best = o.fork()
	}
	for high = best.arenaBytes(); high-low > slack(high); {
		middle := (low + high) / 2
		if plan := o.within(middle); plan != nil {
			best, high = plan, plan.arenaBytes()
		} else {
			low = middle
		}
	}
	return best
}

// offloadedTradeoff is Tradeoff with a second space: the plans for budgets at equal ratios between the two ends.
func (p *Plan) offloadedTradeoff() ([]*Plan, error) {
	const budgets = 8
	least, err := p.Within(Least)
	if err != nil {
		return nil, err
	}
	rows := []*Plan{least}
	for i := 1; i <= budgets; i++ {
		ratio := math.Pow(float64(least.Arena)/float64(p.Unbudgeted), 1-float64(i)/budgets)
		plan, err := p.Within(Bytes(max(int(ratio*float64(p.Unbudgeted)), least.Arena)))
		if err != nil {
			return nil, err
		}
		rows = withRow(rows, plan)
	}
	return rows, nil
}

// countMoved fills in Moved.
func (p *Plan) countMoved() {
	p.Moved = [2]int{}
	for r, runs := range p.Step() {
		moved := p.Launch.Routines[r.Number].Moved()
		p.Moved[launch.In] += runs * moved[launch.In]
		p.Moved[launch.Out] += runs * moved[launch.Out]
	}
}
