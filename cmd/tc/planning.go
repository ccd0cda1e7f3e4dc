package main

import (
	"fmt"

	"tc/internal/base/host"
	"tc/internal/driver"
	"tc/internal/driver/build"
	"tc/internal/ir/launch"
	"tc/internal/program"
)

// planFlags are the flags of every command that plans a program. If the program comes from a .tcx,
// a flag that is not given takes the value stored there.
type planFlags struct {
	Budget    string   `placeholder:"SIZE|N%|min" help:"${budget_help}"`
	Target    string   `placeholder:"cpu|cuda|interp" help:"${target_help}"`
	Precision string   `placeholder:"f32|tf32|bf16" help:"The precision of products: f32 by default."`
	Disable   []string `hidden:"" placeholder:"PASS" help:"Leave out passes of the compiler, to find a fault in one."`
	TileBytes int      `hidden:"" placeholder:"N" help:"Split all that can be into tiles of this size, to test that."`
	Device    *int     `placeholder:"N" help:"Which GPU to use: 0 by default."`
	Arch      string   `placeholder:"sm_NN" help:"${arch_help}"`
	Ranks     *int     `placeholder:"N" help:"Plan for one of N ranks. A run gets them from mpirun or srun."`
	Shard     bool     `help:"Split the optimizers' state over the ranks."`

	Offload          string `placeholder:"host|DIR" help:"${offload_help}"`
	OffloadBudget    string `placeholder:"SIZE" help:"The most that may be offloaded."`
	OffloadBandwidth string `placeholder:"SIZE" help:"${bandwidth_help}"`
}

func (f planFlags) options() driver.Options {
	return driver.Options{
		Target: f.Target, Precision: f.Precision, Budget: f.Budget, Disable: f.Disable, TileBytes: f.TileBytes,
		Device: f.Device, Arch: f.Arch, Ranks: f.Ranks, Shard: f.Shard, Say: say,
		Offload: f.Offload, OffloadBudget: f.OffloadBudget, OffloadBandwidth: f.OffloadBandwidth,
	}
}

// compile opens the program, resolves the options and evaluates the program.
func (f sourceFlags) compile(options driver.Options) (*driver.Compiler, *program.Program, error) {
	s, err := f.open()
	if err != nil {
		return nil, nil, err
	}
	c, err := driver.New(s, options)
	if err != nil {
		return nil, nil, err
	}
	p, err := c.Evaluate()
	return c, p, err
}

// describe summarises a plan in one line.
func describe(c *driver.Compiler, plan *build.Plan) string {
	line := fmt.Sprintf("%s on %s in %s: %s, an arena of %s", c.Path, c.Options.Target, c.Options.Precision,
		counted(countParameters(plan.Program).all(), "parameter"), host.Size(plan.Arena))
	if c.Ranks > 1 {
		line += fmt.Sprintf(" on each of %d ranks", c.Ranks)
	}
	if plan.Arena < plan.Unbudgeted {
		line += fmt.Sprintf(" (%s without a budget; about %.0f%% more time)",
			host.Size(plan.Unbudgeted), 100*plan.Recompute)
	}
	if plan.Launch.Offloaded > 0 {
		line += fmt.Sprintf("; %s is offloaded, of which a step reads %s and writes %s",
			host.Size(plan.Launch.Offloaded),
			host.Size(plan.Moved[launch.In]), host.Size(plan.Moved[launch.Out]))
	}
	if sent := plan.Sent(); sent > 0 {
		line += fmt.Sprintf("; a rank sends %s a step", host.Size(sent))
	}
	return line
}
