package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tc/compiler"
	"tc/internal/base/host"
	"tc/internal/driver/build"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
)

// planFlags are those of every command that plans a program. One that is not given is as in the
// .tcx, if the program comes from one.
type planFlags struct {
	Budget    string   `placeholder:"SIZE|N%|min" help:"The most that the arena may take: a size (6GiB, 500MB, bytes), a share of the arena without a budget, or the least that can be found."`
	Target    string   `placeholder:"cpu|cuda|interp" help:"Where to run: by default cuda where a GPU works, else cpu, else interp."`
	Precision string   `placeholder:"f32|tf32|bf16" help:"How floats are stored and multiplied: f32 by default."`
	Disable   []string `hidden:"" placeholder:"PASS" help:"Leave out passes of the compiler, to find a fault in one."`
	gpuFlags
	rankFlags
}

// A planning is a program with the choices that its plan depends on.
type planning struct {
	*source
	flags   planFlags // with no choice left open, but for the budget
	backend *backend
	options build.Options
}

// prepare finds the program and settles the flags. Without --target, the first back end for which
// usable returns no error is chosen.
func (f planFlags) prepare(from sourceFlags, usable func(*backend) error) (*planning, error) {
	s, err := from.open()
	if err != nil {
		return nil, err
	}
	if err := f.apply(s); err != nil {
		return nil, err
	}
	stored := s.archive.Options
	f.Budget, f.Target = cmp.Or(f.Budget, stored["budget"]), cmp.Or(f.Target, stored["target"])
	if f.Target == "cuda" {
		f.Arch = cmp.Or(f.Arch, stored["arch"])
	}
	f.Precision = cmp.Or(f.Precision, stored["precision"], string(kernel.F32))

	p := &planning{source: s, options: build.Options{Precision: kernel.Precision(f.Precision), Disable: f.Disable}}
	if !slices.Contains([]kernel.Precision{kernel.F32, kernel.TF32, kernel.BF16}, p.options.Precision) {
		return nil, usagef("--precision is f32, tf32 or bf16, not %q", f.Precision)
	}
	if p.options.Budget, err = build.ParseBudget(f.Budget); err != nil {
		return nil, usagef("--budget: %v", err)
	}
	for _, pass := range f.Disable {
		if !slices.Contains(compiler.Optimizations, pass) {
			return nil, usagef("--disable is any of %s, not %q", strings.Join(compiler.Optimizations, ", "), pass)
		}
	}
	if p.backend, err = chooseBackend(f.Target, f.gpuFlags, usable); err != nil {
		return nil, err
	}
	f.Target = p.backend.name
	p.flags, p.options.Target = f, p.backend.target
	return p, nil
}

// stored is what a .tcx keeps of the flags.
func (p *planning) stored() map[string]string {
	return map[string]string{"budget": p.flags.Budget, "target": p.flags.Target, "precision": p.flags.Precision, "arch": p.backend.arch,
		"ranks": fmt.Sprint(p.Ranks), "shard": fmt.Sprint(p.Shard)}
}

func (p *planning) plan(program *graph.Program) (*build.Plan, error) {
	return build.New(program, p.options)
}

// launches is a plan that can only be run, which may come from the cache.
func (p *planning) launches(program *graph.Program, budget build.Budget) (*build.Plan, error) {
	options := p.options
	options.Budget = budget
	return build.Cached(program, options, p.backend.arch)
}

// describe is a plan in one line.
func (p *planning) describe(program *graph.Program, plan *build.Plan) string {
	line := fmt.Sprintf("%s on %s in %s: %s, an arena of %s", p.path, p.flags.Target, p.flags.Precision,
		counted(countParameters(program).all(), "parameter"), host.Size(plan.Arena))
	if p.Ranks > 1 {
		line += fmt.Sprintf(" on each of %d ranks", p.Ranks)
	}
	if plan.Arena < plan.Unbudgeted {
		line += fmt.Sprintf(" (%s without a budget; about %.0f%% more time)", host.Size(plan.Unbudgeted), 100*plan.Recompute)
	}
	if sent := plan.Sent(); sent > 0 {
		line += fmt.Sprintf("; a rank sends %s a step", host.Size(sent))
	}
	return line
}
