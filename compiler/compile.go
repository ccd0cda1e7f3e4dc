// Package compiler turns a program's text into graphs, and a graph into calls of fused kernels.
// Whatever changes arithmetic is decided here, without knowing the budget.
package compiler

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"testing"

	"tc/compiler/internal/batch"
	"tc/compiler/internal/fuse"
	"tc/compiler/internal/lower"
	"tc/compiler/internal/rewrite"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/program"
)

// Options are what a graph is compiled for.
type Options struct {
	Target    kernel.Target
	Precision kernel.Precision
	Disable   []string // names from Optimizations
	Short     bool     // the graph is a program.Short variant
	TileBytes int      // if set, all that can be split is, into tiles of this size

	// Watch, if set, is shown the graph after each pass, even one that is disabled.
	Watch func(pass string, g *graph.Graph)
}

// Compile runs the passes on a graph, then lowers and fuses it into calls of kernels. Each kernel is interned
// in the set, so that all graphs of a program share equal ones.
func Compile(g *graph.Graph, opts Options, kernels *kernel.Set) *kernel.Sequence {
	return compile(g, nil, opts, kernels)
}

// compile is Compile, also for a loop's body, which has a frame.
func compile(g *graph.Graph, frame *lower.Frame, opts Options, kernels *kernel.Set) *kernel.Sequence {
	enabled := func(name string) bool {
		return !slices.ContainsFunc(opts.Disable, func(off string) bool { return cmp.Or(Renamed[off], off) == name })
	}
	for _, pass := range passes {
		if pass.graph == nil || frame != nil && pass.entersLoops {
			continue
		}
		if !pass.optional || enabled(pass.name) {
			g = pass.graph(g, opts)
		}
		verify(pass.name, func() error { return graph.Verify(g) })
		if opts.Watch != nil && frame == nil {
			opts.Watch(pass.name, g)
		}
	}
	ops := lower.Graph(g, lower.Options{
		Target: opts.Target, Precision: opts.Precision,
		Winograd: enabled("winograd"), WholeHeads: enabled("whole-heads"),
		Kernels: kernels, Frame: frame,
		CompileBody: func(body *graph.Graph, frame *lower.Frame) *kernel.Sequence {
			return compile(body, frame, opts, kernels)
		},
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

// Reference lists a program's graphs for the interpreter, with every rounding that the precision calls for.
func Reference(p *program.Program, precision kernel.Precision) (graphs []*graph.Graph) {
	for _, r := range p.Routines() {
		if PrecisionOf(r, precision) == kernel.BF16 {
			graphs = append(graphs, rewrite.RoundProducts(r.Graph, true))
		} else {
			graphs = append(graphs, r.Graph)
		}
	}
	return graphs
}

// PrecisionOf is the precision that a routine is compiled in. Initial values are computed in f32.
func PrecisionOf(r program.Routine, precision kernel.Precision) kernel.Precision {
	if r.Block == nil {
		return kernel.F32
	}
	return precision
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
