// Package build takes a program from graphs to a launch list: it compiles each graph, plans it
// within the budget, has the plan checked, and lays out the one arena that all of them share.
//
// The arena is the variables, the constants and what the device reserves, and then a region that
// each routine has to itself while it runs: its inputs, its results and its planned buffers.
package build

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"tc/codegen"
	"tc/compiler"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/internal/program"
	"tc/planner"
	"tc/planner/check"
)

// Options are all that a plan depends on, beside the program.
type Options struct {
	Target    kernel.Target
	Precision kernel.Precision
	Budget    Budget
	Disable   []string // of compiler.Optimizations
	TileBytes int      // see compiler.Options
	Offload   Offload

	// Watch, if set, is called with each routine's graph after each pass.
	Watch func(routine, pass string, g *graph.Graph)
}

// A Plan is a compiled program, with an order for its launches and an offset in the arena for each buffer.
type Plan struct {
	Program  *program.Program
	Launch   *launch.Program
	Routines []*Routine // in the program's order, as are the launch list's

	Arena      int
	Unbudgeted int     // the arena without a budget
	Recompute  float64 // estimated extra time of a step over the plan without a budget, as a fraction

	Moved   [2]int // the bytes that a step transfers, by launch.Direction
	Offload Offload

	TileBytes int // the usual size of a tile

	target     kernel.Target
	places     map[*graph.Origin]int // each origin's index in Launch.Places
	unbudgeted *launch.Program       // the layout with every variable resident, which a fork starts from

	// With a second space:
	resident    map[*graph.Var]bool
	slotsBase   int                 // where the variables end in it
	offloadings map[int]*offloading // shared by all forks: see Plan.offloading
}

// A Routine is one graph's part of a plan. Its sequence's calls and buffers are, one for one, its
// problem's operations and buffers.
type Routine struct {
	program.Routine
	Number   int // its position in the plan's Routines
	Sequence *kernel.Sequence
	Problem  *planner.Problem
	Plain    *planner.Plan // without a budget
	Schedule *planner.Plan // within the budget

	Base  int            // where its planned region starts in the arena
	Parts []codegen.Part // of the variables, if there is a second space
	slots launch.Routine

	// With loops, Sequence and Problem depend on the size of the tapes. They are made from compiled.
	target   kernel.Target
	compiled *kernel.Sequence
	loops    codegen.Loops
	whole    *Routine // as it is without a budget
}

// Bytes is the arena that the routine would need by itself.
func (r *Routine) Bytes() int { return r.Base + r.Schedule.Bytes }

// isShort reports whether it runs a short last batch. That batch's size is not known to `tc plan`, so the
// routine must fit in the arena of the others, and never enlarges it.
func (r *Routine) isShort() bool { return r.Role == program.Short }

// New plans a program. If the budget cannot be met, the error is a *BudgetError.
func New(p *program.Program, opts Options) (*Plan, error) {
	plan := &Plan{
		Program: p, Launch: &launch.Program{Precision: opts.Precision}, Offload: opts.Offload,
		TileBytes: cmp.Or(opts.TileBytes, opts.Target.TileBytes), target: opts.Target,
		offloadings: map[int]*offloading{},
	}
	var kernels kernel.Set
	for i, routine := range p.Routines() {
		r := &Routine{Routine: routine, Number: i, target: opts.Target}
		r.compiled = r.compile(p, opts, &kernels)
		r, err := r.withTapes(wholeTapes)
		if err != nil {
			return nil, fmt.Errorf("planning %s: %w", routine.Name, err)
		}
		r.Plain, r.whole = r.Schedule, r
		plan.Routines = append(plan.Routines, r)
	}
	plan.Launch.Places, plan.places = placesOf(p)
	plan.layOut(nil)
	plan.Unbudgeted, plan.unbudgeted = plan.arenaBytes(), plan.Launch
	return plan.Within(opts.Budget)
}

func (r *Routine) compile(p *program.Program, opts Options, kernels *kernel.Set) *kernel.Sequence {
	g := r.Graph
	if r.Block == nil {
		g = withoutGiven(p, g)
	} else if r.isShort() {
		g = withoutNewLiterals(g, r.Block.Main().Graph)
	}
	options := compiler.Options{
		Target: opts.Target, Precision: compiler.PrecisionOf(r.Routine, opts.Precision), Disable: opts.Disable,
		Short: r.isShort(), TileBytes: opts.TileBytes,
	}
	if opts.Watch != nil {
		options.Watch = func(pass string, g *graph.Graph) { opts.Watch(r.Name, pass, g) }
	}
	return compiler.Compile(g, options, kernels)
}

// arenaBytes is the size of the arena that the current schedules need.
func (p *Plan) arenaBytes() int {
	arena := p.Launch.Reserved.Offset + p.Launch.Reserved.Bytes
	for _, r := range p.Routines {
		if !r.isShort() {
			arena = max(arena, r.Bytes())
		}
	}
	return arena
}

// Within plans the same kernels again, for another budget.
func (p *Plan) Within(budget Budget) (plan *Plan, err error) {
	limit := budget.Limit(p.Unbudgeted)
	switch plan = p.fork(); {
	case budget == Budget{} || limit >= p.Unbudgeted:
	case p.Offload.Enabled:
		plan, err = p.offloaded(limit)
	default:
		err = plan.shrink(limit)
	}
	if err != nil {
		return nil, err
	}
	plan.Offload = p.Offload
	if err := plan.finish(); err != nil {
		return nil, err
	}
	if limit > 0 && plan.Arena > limit {
		return nil, &BudgetError{Budget: limit, Least: plan}
	}
	return plan, nil
}

// fork copies the plan, with every routine as it is without a budget.
func (p *Plan) fork() *Plan {
	plan := &Plan{
		Program: p.Program, Launch: new(*p.unbudgeted), Unbudgeted: p.Unbudgeted, Offload: p.Offload,
		TileBytes: p.TileBytes, target: p.target, places: p.places, unbudgeted: p.unbudgeted,
		offloadings: p.offloadings,
	}
	for _, r := range p.Routines {
		plan.Routines = append(plan.Routines, new(*r.whole))
	}
	return plan
}

// shrink fits each routine within limit, or as close to it as possible. One that does not fit raises
// the limit for the rest, so the largest go first.
func (p *Plan) shrink(limit int) error {
	routines := slices.DeleteFunc(slices.Clone(p.Routines), (*Routine).isShort)
	slices.SortStableFunc(routines, func(a, b *Routine) int { return cmp.Compare(b.Bytes(), a.Bytes()) })
	for _, r := range routines {
		if err := r.fit(limit); err != nil {
			return err
		}
		limit = max(limit, r.Bytes())
	}
	return nil
}

// fit gives the routine its cheapest schedule within an arena, or else its smallest.
func (r *Routine) fit(arena int) (err error) {
	switch {
	case r.Bytes() <= arena:
		return nil
	case r.hasTapes():
		err = r.fitTapes(arena)
	default:
		r.Schedule, err = closest(r.Problem, arena-r.Base)
	}
	if err != nil {
		return fmt.Errorf("planning %s: %w", r.Name, err)
	}
	return nil
}

// closest returns the cheapest plan within some bytes, or else the smallest.
func closest(p *planner.Problem, bytes int) (*planner.Plan, error) {
	if bytes <= 0 {
		return planner.Least(p)
	}
	plan, err := planner.Fit(p, bytes)
	if over, ok := errors.AsType[*planner.BudgetError](err); ok {
		return over.Least, nil
	}
	return plan, err
}

// finish checks the schedules and writes their launch lists.
func (p *Plan) finish() error {
	p.Arena = p.arenaBytes()
	p.Launch.Arena, p.Launch.Kernels, p.Launch.Routines = p.Arena, nil, nil
	writer := codegen.NewWriter(p.Launch)
	writer.Vars, writer.Places, writer.SlotsBase = p.Program.VarNumbers(), p.places, p.slotsBase
	for _, r := range p.Routines {
		if r.Schedule == nil {
			return fmt.Errorf("%s does not fit where a full batch does: choose a batch size that divides the rows",
				r.Name)
		}
		if err := r.fit(p.Arena); err != nil {
			return err
		}
		if r.Bytes() > p.Arena {
			return fmt.Errorf("%s needs an arena of %d bytes, more than the %d of a full batch: "+
				"choose a batch size that divides the rows", r.Name, r.Bytes(), p.Arena)
		}
		if err := check.Plan(r.Problem, r.Schedule, p.Arena-r.Base); err != nil {
			return fmt.Errorf("the plan of %s failed its check, which is a fault in tc: %w", r.Name, err)
		}
		writer.Loops, writer.Parts = r.loops, r.Parts
		p.Launch.Routines = append(p.Launch.Routines, *writer.Routine(r.slots, r.Sequence, r.Schedule, r.Base))
	}
	var cost, plain float64
	for r, runs := range p.Step() {
		cost, plain = cost+float64(runs)*(r.Schedule.Cost+r.Schedule.Delay), plain+float64(runs)*r.Plain.Cost
	}
	if plain > 0 {
		p.Recompute = max(0, cost/plain-1)
	}
	p.countMoved()
	return nil
}
