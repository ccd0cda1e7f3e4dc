// Package driver is tc as a library. The command line and the training loop are its clients.
//
// OpenSource finds a program, and New decides what it is compiled for. The Compiler then evaluates
// and plans it. Compiler.Open puts a plan on a device, and returns a Session: the handle that takes
// batches, steps, evaluates, and reads and writes variables. The package's example does all of that.
package driver

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tc/codegen/cu"
	"tc/compiler"
	"tc/internal/driver/build"
	"tc/internal/ir/kernel"
	"tc/internal/runtime/mpi"
)

// Options have the names and the meanings of the command line's flags. One that is left empty takes the
// value stored in the .tcx, if the program comes from one, or else its default.
type Options struct {
	Target, Precision, Budget string
	Disable                   []string
	TileBytes                 int

	Offload, OffloadBudget, OffloadBandwidth string

	Device *int
	Arch   string
	GPU    string // a card to plan for, which this machine need not have

	Ranks *int
	Shard bool

	Only string // the one block that Plan is for; "" for all

	// PlanOnly says that nothing will be built or run, so the default target need not work here.
	PlanOnly bool
	Threads  int
	World    *mpi.World // the other ranks; nil for a process by itself

	// Say takes remarks and warnings, a line at a time. It may be nil.
	Say func(format string, args ...any)
}

// An OptionError is an invalid option, as opposed to a failure of the program, the data or the budget.
type OptionError struct{ error }

func badOption(format string, args ...any) error { return OptionError{fmt.Errorf(format, args...)} }

// maxRanks only rejects absurd values of --ranks.
const maxRanks = 1 << 20

// A Compiler is a source with all the choices that its plan depends on.
type Compiler struct {
	*Source
	Options Options // with Target, Precision and, for a GPU, Arch filled in

	backend backend
	card    *cu.Card // of Options.GPU
	build   build.Options
}

// New checks the options, and fills in those that are empty.
func New(s *Source, o Options) (*Compiler, error) {
	if o.Say == nil {
		o.Say = func(string, ...any) {}
	}
	s.PlanOnly = o.PlanOnly
	if s.Assumed != "" && !o.PlanOnly { // a plan has it in its report
		o.Say("%s", s.Assumed)
	}
	c := &Compiler{Source: s, Options: o}
	for _, resolve := range []func() error{
		c.resolveRanks, c.resolveCard, c.resolveBuild, c.resolveBackend, c.resolveOffload,
	} {
		if err := resolve(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *Compiler) resolveRanks() error {
	stored := c.archive.Options
	c.Ranks, c.Shard = 1, c.Options.Shard || stored["shard"] == "true"
	if c.Options.World != nil && c.Options.Ranks == nil {
		c.Ranks = c.Options.World.Size()
	} else if c.Options.Ranks != nil {
		c.Ranks = *c.Options.Ranks
	} else if ranks, err := strconv.Atoi(stored["ranks"]); err == nil {
		c.Ranks = ranks
	}
	if c.Ranks < 1 || c.Ranks > maxRanks {
		return badOption("--ranks must be from 1 to %d", maxRanks)
	}
	return nil
}

func (c *Compiler) resolveBuild() (err error) {
	o, stored := &c.Options, c.archive.Options
	o.Budget = cmp.Or(o.Budget, stored["budget"])
	if o.Disable == nil {
		o.Disable = strings.Fields(stored["disable"])
	}
	if o.TileBytes < 0 {
		return badOption("--tile-bytes cannot be negative")
	}
	c.build = build.Options{Disable: o.Disable, TileBytes: o.TileBytes}
	if err := c.SetPrecision(cmp.Or(o.Precision, stored["precision"], string(kernel.F32))); err != nil {
		return err
	}
	if c.build.Budget, err = build.ParseBudget(o.Budget); err != nil {
		return badOption("--budget: %v", err)
	}
	for _, pass := range o.Disable {
		if !slices.Contains(compiler.Optimizations, pass) && compiler.Renamed[pass] == "" {
			return badOption("--disable is any of %s, not %q", strings.Join(compiler.Optimizations, ", "), pass)
		}
	}
	return nil
}

// SetPrecision changes the precision of later plans.
func (c *Compiler) SetPrecision(name string) error {
	if !slices.Contains([]kernel.Precision{kernel.F32, kernel.TF32, kernel.BF16}, kernel.Precision(name)) {
		return badOption("--precision is f32, tf32 or bf16, not %q", name)
	}
	c.Options.Precision, c.build.Precision = name, kernel.Precision(name)
	return nil
}

func (c *Compiler) resolveBackend() (err error) {
	o, stored := &c.Options, c.archive.Options
	o.Target = cmp.Or(o.Target, stored["target"])
	if o.Target == "cuda" {
		o.Arch = cmp.Or(o.Arch, stored["arch"])
	}
	if c.backend, err = chooseBackend(o); err != nil {
		return err
	}
	c.build.Target = c.backend.target()
	return nil
}

// storedOptions is what a .tcx keeps of the options.
func (c *Compiler) storedOptions() map[string]string {
	o := c.Options
	return map[string]string{
		"budget": o.Budget, "target": o.Target, "precision": o.Precision, "arch": o.Arch,
		"ranks": fmt.Sprint(c.Ranks), "shard": fmt.Sprint(c.Shard), "disable": strings.Join(o.Disable, " "),
		"offload": o.Offload, "offload-budget": o.OffloadBudget, "offload-bandwidth": o.OffloadBandwidth,
	}
}
