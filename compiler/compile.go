// Package compiler turns a program's text into graphs, and a graph into calls of fused kernels.
// Whatever changes arithmetic is decided here, without knowing the budget.
package compiler

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"tc/compiler/internal/batch"
	"tc/compiler/internal/fuse"
	"tc/compiler/internal/lower"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
)

// Options are what a graph is compiled for.
type Options struct {
	Target    kernel.Target
	Precision kernel.Precision
	Disable   []string // names from Optimizations
	Short     bool     // the graph is a program.Short variant

	// Watch, if set, is shown the graph after each pass.
	Watch func(pass string, g *graph.Graph)
}

// Compile runs the passes on a graph, then lowers and fuses it into calls of kernels. Each kernel is interned
// in the set, so that all graphs of a program share equal ones.
func Compile(g *graph.Graph, opts Options, kernels *kernel.Set) *kernel.Sequence {
	enabled := func(name string) bool { return !slices.Contains(opts.Disable, name) }
	for _, pass := range passes {
		if pass.graph == nil || pass.optional && !enabled(pass.name) {
			continue
		}
		g = pass.graph(g, opts)
		verify(pass.name, func() error { return graph.Verify(g) })
		if opts.Watch != nil {
			opts.Watch(pass.name, g)
		}
	}
	ops := lower.Graph(g, lower.Options{
		Target: opts.Target, Precision: opts.Precision,
		Winograd: enabled("winograd"), WholeHeads: enabled("whole-heads"),
	})
	if !enabled("epilogue") {
		opts.Target.Epilogue = func(kernel.Heavy) kernel.Epilogue { return kernel.StoreOnly }
	}
	calls := fuse.Program(ops, opts.Target, !enabled("fuse"), kernels)
	verify("fuse", calls.Verify)
	if opts.Target.MaxArguments > 0 && enabled("batch") {
		calls = batch.SmallCalls(calls, opts.Target.MaxArguments, kernels)
		verify("batch", calls.Verify)
	}
	return calls
}

// verifying is on in every test, and for whoever sets TC_VERIFY.
var verifying = testing.Testing() || os.Getenv("TC_VERIFY") != ""

// verify panics if a pass has left something invalid, so that the failure names that pass and not a later one.
func verify(pass string, check func() error) {
	if !verifying {
		return
	}
	if err := check(); err != nil {
		panic(fmt.Errorf("after the pass %s: %w", pass, err))
	}
}
