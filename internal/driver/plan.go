package driver

import (
	"tc/codegen"
	"tc/internal/base/host"
	"tc/internal/driver/build"
	"tc/internal/format/tcx"
	"tc/internal/program"
)

// Plan plans a program within the budget, with all that a report needs. If the budget cannot be met,
// the error is a *build.BudgetError.
func (c *Compiler) Plan(p *program.Program) (*build.Plan, error) {
	p, err := c.selected(p)
	if err != nil {
		return nil, err
	}
	return build.New(p, c.build)
}

// Limit is the budget in bytes for a plan, or 0 if it has none.
func (c *Compiler) Limit(plan *build.Plan) int { return c.build.Budget.Limit(plan.Unbudgeted) }

// Launches is like Plan, for a caller that will only run or build the plan. It may come from the cache.
func (c *Compiler) Launches(p *program.Program) (*build.Plan, error) {
	return c.launches(p, c.build.Budget)
}

func (c *Compiler) launches(p *program.Program, budget build.Budget) (*build.Plan, error) {
	options := c.build
	options.Budget = budget
	return build.Cached(p, options, c.Options.Arch)
}

// LaunchesHere is Launches for this machine: without a budget, it plans within the device's free memory, and likewise
// for the second space.
func (c *Compiler) LaunchesHere(p *program.Program) (*build.Plan, error) {
	plan, budget, err := c.withinFreeMemory(p)
	if err != nil {
		return nil, err
	}
	if limited, err := c.limitOffloading(plan); err != nil || !limited {
		return plan, err
	}
	return c.launches(p, budget)
}

// withinFreeMemory also returns the budget that it has planned for.
func (c *Compiler) withinFreeMemory(p *program.Program) (_ *build.Plan, budget build.Budget, _ error) {
	budget = c.build.Budget
	plan, err := c.Launches(p)
	if err == nil {
		err = c.backend.start(plan.Launch)
	}
	if err != nil {
		return nil, budget, err
	}
	free, err := c.backend.free()
	if err != nil || plan.Arena <= free {
		return plan, budget, err
	}
	arena, room := host.Size(plan.Arena), host.Size(free)
	if c.Options.Budget != "" {
		c.Options.Say("warning: the arena takes %s, and only %s is free; without --budget, tc plans for what is free",
			arena, room)
		return plan, budget, nil
	}
	c.Options.Say("the arena would take %s and only %s is free, so tc plans for that", arena, room)
	plan, err = c.launches(p, build.Bytes(free))
	return plan, build.Bytes(free), err
}

// CanBuild says why kernels cannot be built for the target here, or returns nil.
func (c *Compiler) CanBuild() error { return c.backend.canBuild() }

// ListingFile is the name under which Emit gives the launch list.
const ListingFile = "launches.txt"

// Emit returns the kernels' sources and the launch list, by file name. It needs no compiler.
func (c *Compiler) Emit(plan *build.Plan) (map[string]string, error) {
	files, err := c.backend.sources(plan.Launch)
	if err != nil {
		return nil, err
	}
	files[ListingFile] = codegen.Listing(plan.Launch)
	return files, nil
}

// WriteArchive builds a plan's kernels, and writes them to a .tcx with the sources and the options.
// writer is the name and version of the calling program, which the archive records.
func (c *Compiler) WriteArchive(plan *build.Plan, path, writer string) (err error) {
	archive := tcx.New(plan.Program, c.Set, path)
	archive.Compiler, archive.Options = writer, c.storedOptions()
	if archive.Objects, err = c.backend.build(plan.Launch); err != nil {
		return err
	}
	return archive.Write(path)
}
