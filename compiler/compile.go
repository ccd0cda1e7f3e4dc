// Package compiler turns a program's text into graphs, and a graph into calls of fused kernels.
// Whatever changes arithmetic is decided here, without knowing the budget.
package compiler

import (
	"slices"

	"tc/compiler/internal/batch"

	"tc/compiler/internal/fuse"
	"tc/compiler/internal/lower"
	"tc/compiler/internal/rewrite"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
)

// Options are what a graph is compiled for.
type Options struct {
	Target    kernel.Target
	Precision kernel.Precision
	Disable   []string // names from Optimizations
}

// The passes over the graph, in order. Lowering, fusion and batching follow.
var passes = []struct {
	name string // "" if it cannot be turned off
	run  func(*graph.Graph, Options) *graph.Graph
}{
	// First, because the rest know nothing of detach, or of composites.
	{"", anyTarget(rewrite.Clean)},
	// Before the passes that put what they make next to its first reader.
	{"weave", anyTarget(rewrite.WeaveGradients)},
	// Before chunking, whose products are as large as they should be.
	{"join", func(g *graph.Graph, o Options) *graph.Graph { return rewrite.JoinProducts(g, o.Target.LaunchFLOPs) }},
	// Before cloning, which would hide that a chunk's gradient follows from its logits.
	{"chunk", func(g *graph.Graph, o Options) *graph.Graph {
		return rewrite.ChunkLogits(g, o.Target.TileBytes/o.Precision.ProductType().Size())
	}},
	// After the passes that make products.
	{"pad", func(g *graph.Graph, o Options) *graph.Graph {
		if o.Target.ProductMultiple == nil {
			return g
		}
		return rewrite.PadProducts(g, o.Target.ProductMultiple(o.Precision), o.Target.LaunchFLOPs)
	}},
	// Late, because it reads off the final graph what the backward pass needs.
	{"clone", anyTarget(rewrite.CloneCheap)},
	// Last, because buckets follow the order in which gradients are finally made.
	{"", anyTarget(rewrite.BucketCollectives)},
}

func anyTarget(pass func(*graph.Graph) *graph.Graph) func(*graph.Graph, Options) *graph.Graph {
	return func(g *graph.Graph, _ Options) *graph.Graph { return pass(g) }
}

// Optimizations are the names of all that can be turned off.
var Optimizations = []string{"weave", "join", "chunk", "pad", "clone", "fuse", "batch"}

// Compile writes a graph as calls of kernels, which it shares through the set.
func Compile(g *graph.Graph, opts Options, kernels *kernel.Set) *kernel.Sequence {
	for _, pass := range passes {
		if pass.name == "" || !slices.Contains(opts.Disable, pass.name) {
			g = pass.run(g, opts)
		}
	}
	ops := lower.Graph(g, opts.Target, opts.Precision)
	calls := fuse.Program(ops, opts.Target, slices.Contains(opts.Disable, "fuse"), kernels)
	if opts.Target.MaxArguments == 0 || slices.Contains(opts.Disable, "batch") {
		return calls
	}
	return batch.SmallCalls(calls, opts.Target.MaxArguments, kernels)
}
