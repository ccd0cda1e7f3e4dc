package compiler

import (
	"cmp"
	"fmt"
	"slices"

	"tc/compiler/internal/rewrite"
	"tc/compiler/internal/split"
	"tc/compiler/internal/spread"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/program"
)

// A pass changes a whole program, or else one graph. Load runs the first kind: they are part of what
// the program means, so the interpreter needs them too. Compile runs the second kind, for a target.
type pass struct {
	name     string
	optional bool // --disable takes its name
	// entersLoops says that it rewrites the bodies of loops too. The others run on each body when that is lowered.
	entersLoops bool
	program     func(*program.Program, Source)
	graph       func(*graph.Graph, Options) *graph.Graph
}

// passes are in the order in which they run. Lowering, fusion and batching follow.
var passes = []pass{
	{name: "spread", program: func(p *program.Program, _ Source) { spread.Updates(p) }},
	{name: "shard", program: shard},
	{name: "print", program: func(p *program.Program, _ Source) { p.SeparatePrints() }},
	{name: "round", entersLoops: true, graph: round},
	{name: "clean", graph: anyTarget(rewrite.Clean)},
	{name: "loops", entersLoops: true, graph: anyTarget(rewrite.TidyLoops)},
	{name: "weave", optional: true, graph: anyTarget(rewrite.WeaveGradients)},
	{name: "join", optional: true, graph: join},
	{name: "split", optional: true, graph: inTiles},
	{name: "pad", optional: true, graph: pad},
	{name: "clone", optional: true, graph: anyTarget(rewrite.CloneCheap)},
	{name: "bucket", graph: anyTarget(rewrite.BucketCollectives)},
	{name: "encode", graph: anyTarget(rewrite.EncodeBlocks)},
}

// order lists the constraints on the table above, each with its reason. They are checked when tc starts.
var order = []struct{ before, after, why string }{
	{"spread", "shard", "sharding splits the sums that spreading makes"},
	{"shard", "print", "a printed value may follow from a part of the optimizer's state"},
	{"print", "round", "Load has run before Compile does"},
	{"round", "clean", "cleaning drops the hints, and makes a sum that starts from f32 zeros look like any other"},
	{"clean", "weave", "no later pass knows of detach or of composites"},
	{"clean", "loops", "it hoists what rounding and cleaning have left invariant"},
	{"loops", "weave", "the outputs of a loop that nothing reads must not keep work alive"},
	{"weave", "join", "joining puts a product where its last term is"},
	{"weave", "split", "a pass over tiles follows the program's order"},
	{"join", "split", "a tile's products are as large as they should be"},
	{"split", "pad", "padding must see every product"},
	{"split", "clone", "clones would hide that a tile's gradient follows from its forward values"},
	{"pad", "clone", "cloning reads off the final graph what the backward pass needs"},
	{"clone", "bucket", "buckets follow the order in which gradients are finally made"},
	{"bucket", "encode", "no other pass knows of a variable's blocks"},
}

func init() {
	if err := checkOrder(passes); err != nil {
		panic(err)
	}
}

func checkOrder(passes []pass) error {
	position := func(name string) int {
		return slices.IndexFunc(passes, func(p pass) bool { return p.name == name })
	}
	for _, rule := range order {
		if before := position(rule.before); before < 0 || before >= position(rule.after) {
			return fmt.Errorf("the pass %s must come before %s: %s", rule.before, rule.after, rule.why)
		}
	}
	return nil
}

// Renamed maps the earlier names of optimizations to today's.
var Renamed = map[string]string{"chunk": "split"}

// TilesWorthSplitting is how many tiles a tensor must have for its work to be split.
const TilesWorthSplitting = split.TilesWorthSplitting

// MixesRows reports whether a graph's work on one row of the batch depends on the other rows.
func MixesRows(g *graph.Graph) bool { return split.MixesRows(rewrite.Clean(g)) }

// Optimizations are the names that --disable accepts.
var Optimizations = append(optionalPasses(), "winograd", "whole-heads", "fuse", "epilogue", "batch")

func optionalPasses() (names []string) {
	for _, p := range passes {
		if p.optional {
			names = append(names, p.name)
		}
	}
	return names
}

// anyTarget adapts a pass that needs no options.
func anyTarget(pass func(*graph.Graph) *graph.Graph) func(*graph.Graph, Options) *graph.Graph {
	return func(g *graph.Graph, _ Options) *graph.Graph { return pass(g) }
}

func shard(p *program.Program, source Source) {
	if source.Shard {
		spread.Shard(p)
	}
}

func round(g *graph.Graph, o Options) *graph.Graph {
	if o.Precision != kernel.BF16 {
		return g
	}
	return rewrite.RoundProducts(g, false)
}

func join(g *graph.Graph, o Options) *graph.Graph {
	// A short batch must fit in the full batch's arena. Its smaller products might be joined where the full
	// batch's are not, and joined weights take memory.
	if o.Short {
		return g
	}
	return rewrite.JoinProducts(g, o.Target.LaunchFLOPs)
}

func inTiles(g *graph.Graph, o Options) *graph.Graph {
	return split.Graph(g, split.Options{
		TileBytes: cmp.Or(o.TileBytes, o.Target.TileBytes), Forced: o.TileBytes > 0,
		Element: o.Precision.ProductType(), Short: o.Short,
	})
}

func pad(g *graph.Graph, o Options) *graph.Graph {
	if o.Target.ProductMultiple == nil {
		return g
	}
	return rewrite.PadProducts(g, o.Target.ProductMultiple(o.Precision), o.Target.LaunchFLOPs)
}
