package compiler

import (
	"tc/compiler/internal/eval"
	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/internal/program"
)

// Source is how a program is read: its --set values, its files and its short batches.
type Source = eval.Options

// An Observation is what a name stood for at one moment.
type Observation = eval.Observation

// Load runs the compile-time part of the program at path, and returns what remains with the warnings.
// A mistake in the program is a *diag.Diagnostic. Watch may be nil; otherwise it is shown the
// program as it was first built, and after each pass.
func Load(
	path string, source Source, watch func(pass string, p *program.Program),
) (*program.Program, []*diag.Diagnostic, error) {
	p, warnings, err := eval.Program(path, source)
	if err != nil {
		return nil, warnings, err
	}
	after := func(pass string) {
		for _, g := range p.Graphs() {
			verify(pass, func() error { return graph.Verify(g) })
		}
		if watch != nil {
			watch(pass, p)
		}
	}
	after("built")
	for _, pass := range passes {
		if pass.program != nil {
			pass.program(p, source)
			after(pass.name)
		}
	}
	return p, warnings, nil
}
