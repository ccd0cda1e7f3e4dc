// Package split runs large work in tiles, so that no tensor has to be whole.
//
// It starts from the largest tensor, and follows a cut through it to the neighbours, by a rule for each primitive
// (rules.go). What it reaches is a region, with its forward and its backward work (region.go). The region's
// nodes are put in passes: a pass runs for one tile after another, and ends where something needs all tiles, such as a
// batch's statistics (passes.go). Then the graph is written again, tile by tile (emit.go). A tile that is
// still large is split in the next round.
//
// Only shapes and the target decide, never the budget. Each tile's values are buffers of their own, which the planner
// keeps or recomputes like any others.
package split

import (
	"cmp"
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// Options say how large tiles should be.
type Options struct {
	TileBytes int
	Element   tensor.DType // in which activations are stored
	// Forced splits all that can be, into tiles of that size however slow they are. It is for tests.
	Forced bool
	// Short makes smaller tiles, so that a short batch fits wherever the full one does.
	Short bool
}

const (
	// TilesWorthSplitting is how many tiles a tensor must have for its work to be split. Below that, tiles
	// would cost more time than they save memory.
	TilesWorthSplitting = 4
	// minWidening makes a product wide: its result is that many times its operand, as a language model's logits are.
	// It is split as soon as it is over one tile, and is cheaper to compute again than to keep.
	minWidening = 8
	// minRows is the least that a tile of a product usually has. With fewer, it spends its time reading the weights.
	minRows = 256
	// smallestPart is how many times smaller than a tile a part of a tensor may be, and still be worth a tile
	// of its own.
	smallestPart = 8
	// maxNewNodes is what one round may add to a graph. Beyond it, tiles are made larger, to keep compiling quick.
	maxNewNodes = 120_000
	maxRounds   = 3
)

// Graph splits the large work of a graph that has been cleaned.
func Graph(g *graph.Graph, options Options) *graph.Graph {
	passes := 0
	for round := 0; round < maxRounds && options.TileBytes > 0; round++ {
		s := newSplitting(g, options)
		s.findRegions()
		s.sizeTiles()
		if len(s.regions) == 0 {
			if round == 0 {
				return s.withObstacles(g)
			}
			break
		}
		s.assignPasses(s.regions, s.members)
		g, options.TileBytes = s.emit(g, &passes), s.TileBytes
	}
	return g
}

// A splitting is one round.
type splitting struct {
	Options
	nodes   []*graph.Node
	values  []facts // by node ID
	regions []*region
	members map[*graph.Node]*member
}

// facts are what is known of a node before any region is.
type facts struct {
	readers  []*graph.Node
	isResult bool
	// ofUpdate says that it is a parameter's gradient or a part of an update, which a batch's size does not affect.
	ofUpdate bool
	// generated is the cost of computing it from small values and inputs alone, as a mask or a crop is. It is 0
	// unless that is cheap. Such a value belongs to no region: each tile that reads it computes its own part.
	generated int
	tried     bool            // as the start of a region
	obstacle  *graph.Obstacle // why it is whole, though large
}

func newSplitting(g *graph.Graph, options Options) *splitting {
	s := &splitting{Options: options, nodes: g.Nodes(), members: map[*graph.Node]*member{}}
	if len(s.nodes) == 0 {
		return s
	}
	s.values = make([]facts, s.nodes[len(s.nodes)-1].ID+1)
	for _, r := range g.Results {
		s.of(r.Node).isResult = true
	}
	feedsBatch := make([]bool, len(s.values))
	for _, n := range slices.Backward(s.nodes) {
		s.of(n).ofUpdate = n.Stage != graph.Forward && !feedsBatch[n.ID] || graph.Is[graph.Assign](n)
		_, scatters := n.Op.(graph.ScatterAdd)
		folds := n.Stage == graph.Backward && (graph.IsHeavy(n) || graph.Is[graph.Reduce](n) || scatters)
		for i, in := range n.In {
			feedsBatch[in.ID] = feedsBatch[in.ID] || !s.of(n).ofUpdate || folds && (!scatters || i > 0)
		}
	}
	for _, n := range s.nodes {
		for _, in := range n.In {
			s.of(in).readers = append(s.of(in).readers, n)
		}
		s.of(n).generated = s.costToGenerate(n)
	}
	return s
}

func (s *splitting) of(n *graph.Node) *facts { return &s.values[n.ID] }

// bytes is about what a node would take in memory.
func (s *splitting) bytes(n *graph.Node) int {
	if s.of(n).ofUpdate {
		return n.Bytes()
	}
	return s.Element.Bytes(n.Shape.Elements())
}

// tileBytes leaves a short batch's tiles no larger than a full one's can be at their smallest.
func (s *splitting) tileBytes() int { return choose(s.Short, (s.TileBytes+1)/2, s.TileBytes) }

func (s *splitting) isLarge(n *graph.Node) bool { return s.bytes(n) > s.tileBytes() }

// isWorthSplitting reports whether work with a tensor of that size is.
func (s *splitting) isWorthSplitting(bytes int) bool {
	return bytes > s.tileBytes() && (s.Forced || s.Short || bytes >= TilesWorthSplitting*s.TileBytes)
}

// base is the value whose memory n is a view of.
func base(n *graph.Node) *graph.Node {
	for graph.IsView(n) {
		n = n.In[0]
	}
	return n
}

// isGiven reports whether n needs no computing: it is in memory for the whole step, or kernels make it where
// they read it.
func isGiven(n *graph.Node) bool { return len(n.In) == 0 || graph.Is[graph.Random](n) }

// takesMemory reports whether n is a large value that has to be computed.
func (s *splitting) takesMemory(n *graph.Node) bool {
	return s.isLarge(n) && !graph.IsView(n) && !isGiven(n)
}

// isGenerated reports whether n is large, but is not worth keeping in any form.
func (s *splitting) isGenerated(n *graph.Node) bool { return s.of(n).generated > 0 }

func (s *splitting) costToGenerate(n *graph.Node) int {
	const maxCost = 200 // in additions: a few transcendental functions
	cost := 1
	switch op := n.Op.(type) {
	case graph.Fn:
		cost = op.Cost()
	case graph.Const, graph.Iota, graph.Random, graph.Input, graph.Gather, graph.ScatterAdd, graph.Concat:
	default:
		if !graph.IsView(n) {
			return 0
		}
	}
	for _, in := range n.In {
		// Small parts that add up to a large whole take as much memory as it does.
		isPart := graph.Is[graph.Concat](n) && !isGiven(base(in)) && smallestPart*s.bytes(base(in)) > s.tileBytes()
		if (s.isLarge(in) || isPart) && !s.isGenerated(in) {
			return 0
		}
		cost += s.of(in).generated
	}
	return choose(s.isLarge(n) && cost <= maxCost, cost, 0)
}

// workBytes is the size of the largest tensor that a node makes, or reads from a computation.
func (s *splitting) workBytes(n *graph.Node) int {
	most := s.bytes(n)
	for _, in := range n.In {
		if s.takesMemory(base(in)) {
			most = max(most, min(s.bytes(in), s.bytes(base(in))))
		}
	}
	return most
}

// isWide reports whether n is a product whose rows are much longer than its left operand's.
func isWide(n *graph.Node) bool {
	last := n.Rank() - 1
	return graph.Is[graph.MatMul](n) && n.Shape[last] >= minWidening*n.In[0].Shape[last]
}

// findRegions grows regions from the largest work down: first the batch's, and then the updates'.
func (s *splitting) findRegions() {
	var seeds []*graph.Node
	for _, n := range s.nodes {
		if graph.IsView(n) || isGiven(n) || s.isGenerated(n) {
			continue
		}
		isWideResult := isWide(n) && (n.Stage == graph.Forward || n.Clone) && s.isLarge(n) &&
			2*n.Shape[:n.Rank()-1].Elements() >= 3*minRows // which rounds to two tiles
		// An update starts from its variable. What else may be large there reads a gradient that is generated.
		startsUpdate := graph.Is[graph.Assign](n) || slices.ContainsFunc(n.In, s.isGenerated)
		if (!s.of(n).ofUpdate || startsUpdate) && (s.isWorthSplitting(s.workBytes(n)) || isWideResult) {
			seeds = append(seeds, n)
		}
	}
	slices.SortStableFunc(seeds, func(a, b *graph.Node) int {
		rank := func(n *graph.Node) int { return choose(graph.Is[graph.Assign](n), 1, choose(s.of(n).ofUpdate, 2, 0)) }
		return cmp.Or(rank(a)-rank(b), s.workBytes(b)-s.workBytes(a))
	})
	for _, seed := range seeds {
		if s.members[seed] != nil || s.of(seed).tried {
			continue
		}
		if r := s.bestRegion(seed); r != nil {
			s.regions = append(s.regions, r)
			for n, m := range r.members {
				s.members[n] = m
			}
		}
	}
}

// sizeTiles gives each region its tiles, and drops those that would have only one.
func (s *splitting) sizeTiles() {
	for {
		added := 0
		for _, r := range s.regions {
			r.bounds = s.boundsOf(r)
			added += max(len(r.bounds)-2, 0) * len(r.members)
		}
		if added <= maxNewNodes {
			break
		}
		s.TileBytes += s.TileBytes/4 + 1
	}
	s.regions = slices.DeleteFunc(s.regions, func(r *region) bool {
		for n := range r.members {
			if r.bounds == nil {
				delete(s.members, n)
			}
		}
		return r.bounds == nil
	})
}

// boundsOf returns where a region's tiles start, and where the last ends. It is nil if one tile is enough.
func (s *splitting) boundsOf(r *region) (bounds []int) {
	typical := r.typical
	length := s.tileBytes() / max(s.tiledBytes(typical)/typical.length(), 1)
	if rows := typical.rowsPerPosition(); rows > 0 && !s.Forced {
		least := choose(s.Short, minRows/2, minRows)
		length = max(length*4/5, (least+rows-1)/rows) // the rounding below allows tiles of 5/4 of this
	}
	length = max(length, 1)
	// A tile ends wherever a tensor does, so each tensor has either all of a tile or none of it.
	var ends []int
	for _, m := range r.members {
		for _, c := range slices.Concat(m.in, m.out) {
			if c.exists() {
				ends = append(ends, c.start, c.start+c.size)
			}
		}
	}
	ends = slices.Compact(slices.Sorted(slices.Values(ends)))
	if (typical.length()+length/2)/length < 2 {
		return nil
	}
	for i, end := range ends[1:] {
		const multiple = 8 // of rows, which suits both vectors and tensor cores
		span := end - ends[i]
		tiles := max((span+length/2)/length, 1)
		step := (span + tiles - 1) / tiles
		if step > multiple*multiple {
			step = (step + multiple - 1) / multiple * multiple
		}
		for start := ends[i]; start < end; start += step {
			bounds = append(bounds, start)
		}
	}
	return append(bounds, ends[len(ends)-1])
}
