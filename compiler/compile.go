// Package compiler turns a program's text into graphs, and a graph into calls of fused kernels.
// Whatever changes arithmetic is decided here, without knowing the budget.
package compiler

import (
	"slices"

	"tc/compiler/internal/fuse"
	"tc/compiler/internal/lower"
	"tc/compiler/internal/rewrite"
	"tc/internal/graph"
	"tc/internal/kernel"
)

// Options are what a graph is compiled for.
type Options struct {
	Target    kernel.Target
	Precision kernel.Precision
	Disable   []string // names from Optimizations
}

// The passes over the graph, in order. Lowering and fusion follow.
var passes = []struct {
	name string // "" if it cannot be turned off
	run  func(*graph.Graph) *graph.Graph
}{
	// First, because the rest know nothing of detach, or of composites.
	{"", rewrite.Clean},
	// Before the passes that put what they make next to its first reader.
	{"weave", rewrite.WeaveGradients},
	// Before cloning, which would hide that a chunk's gradient follows from its logits.
	{"chunk", rewrite.ChunkLogits},
	// Late, because it reads off the final graph what the backward pass needs.
	{"clone", rewrite.CloneCheap},
	// Last, because buckets follow the order in which gradients are finally made.
	{"", rewrite.BucketCollectives},
}

// Optimizations are the names of all that can be turned off.
var Optimizations = []string{"weave", "chunk", "clone", "fuse"}

// Compile writes a graph as calls of kernels, which it shares through the set.
func Compile(g *graph.Graph, opts Options, kernels *kernel.Set) *kernel.Sequence {
	for _, pass := range passes {
		if pass.name == "" || !slices.Contains(opts.Disable, pass.name) {
			g = pass.run(g)
		}
	}
	ops := lower.Graph(g, opts.Target, opts.Precision)
	return fuse.Program(ops, opts.Target, slices.Contains(opts.Disable, "fuse"), kernels)
}
