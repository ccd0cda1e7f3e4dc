package split

// This file grows regions, and chooses among those that one node could start.

import (
	"cmp"
	"math"
	"slices"

	"tc/internal/ir/graph"
)

// A region is nodes that run in the same tiles.
type region struct {
	members map[*graph.Node]*member
	order   []*member // the program's
	least   int       // it spreads through tensors of more bytes than this
	typical *member   // sets the size of the tiles
	bounds  []int     // tile i has the positions from bounds[i] to bounds[i+1]

	// factors are the parts into which a reshape has divided the first cut. Each of them might reach further.
	factors []int
}

func (r *region) passes() (count int) {
	for _, m := range r.order {
		count = max(count, m.pass.position+1)
	}
	return count
}

// A member is a node of a region.
type member struct {
	*graph.Node
	division
	region *region
	// optional says that it is small, as a row's mean is. It stays only if it joins two large members of one pass.
	optional bool
	pass     *pass
	// startsGroup ends the pass before it: see groupWeights.
	startsGroup bool
}

func byID(a, b *member) int { return a.ID - b.ID }

func (m *member) cut() cut { return m.out[0] }

// length is the positions that the member's work has on the region's coordinate.
func (m *member) length() int {
	return slices.MaxFunc(slices.Concat(m.in, m.out), func(a, b cut) int { return a.size - b.size }).size
}

// rowsPerPosition is how many rows of a heavy operation each position has, or 0 if it has none that tiles shorten.
func (m *member) rowsPerPosition() int {
	for i, c := range m.in {
		shape := m.In[i].Shape
		switch {
		case !c.exists() || !graph.IsHeavy(m.Node):
		case graph.Is[graph.Conv](m.Node):
			return shape[:3].Elements() / c.size
		case c.axis >= len(shape)-2:
			return c.outer * c.inner
		}
	}
	return 0
}

// source returns the member whose tiles an operand of m reads, or nil if the operand has to be whole.
func (m *member) source(operand int) *member {
	from := m.region.members[m.In[operand]]
	if from == nil {
		return nil
	}
	if graph.Is[graph.Pick](m.Node) || from.cut().exists() && from.cut() == m.in[operand] {
		return from
	}
	return nil
}

// allSources reports whether a condition holds for each member whose tiles m reads.
func (m *member) allSources(holds func(*member) bool) bool {
	for i := range m.In {
		if from := m.source(i); from != nil && !holds(from) {
			return false
		}
	}
	return true
}

// bestRegion tries each cut of a node, and returns the region that saves the most memory, if any saves some.
func (s *splitting) bestRegion(seed *graph.Node) *region {
	const outlier = 4 // times the typical size
	r := s.bestAbove(seed, s.tileBytes())
	if r == nil {
		return nil
	}
	// The region of a model's logits may have spread to its other layers, which are too small to gain from tiles.
	typical := s.tiledBytes(r.typical)
	if !s.isWorthSplitting(typical) && typical < s.workBytes(seed) {
		return s.bestAbove(seed, max(typical, s.workBytes(seed)/outlier))
	}
	return r
}

func (s *splitting) bestAbove(seed *graph.Node, least int) (best *region) {
	type start struct {
		slot
		cut
	}
	var starts []start
	for _, w := range s.ways(seed) {
		at, shape := slot{output: true}, seed.Shape
		if w.out[0] == none {
			at.output, at.index = false, slices.IndexFunc(w.in, func(axis int) bool { return axis != none })
			shape = seed.In[at.index].Shape
		}
		starts = append(starts, start{at, along(shape, w.axisOf(at))})
	}
	var bestSaving float64
	for i := 0; i < len(starts); i++ {
		c := starts[i].cut
		d, ok := s.divide(seed, starts[i].slot, c)
		if !ok || c.size < 2 {
			continue
		}
		r := s.grow(seed, d, least)
		for outer, k := 1, 0; k < len(r.factors); outer, k = outer*r.factors[k], k+1 {
			finer := cut{c.axis, c.outer * outer, r.factors[k], c.inner * c.size / outer / r.factors[k], 0}
			starts = append(starts, start{starts[i].slot, finer})
		}
		if saving := s.saving(r); best == nil || s.isBetter(r, best, saving, bestSaving) {
			best, bestSaving = r, saving
		}
		// A variable's tiles can be offloaded one by one only if each is one piece of its memory.
		if graph.Is[graph.Assign](seed) && c.axis == 0 && bestSaving > 0 && s.boundsOf(best) != nil {
			break
		}
	}
	if best == nil {
		s.of(seed).obstacle = &graph.Obstacle{Op: seed.Op.Name(), Origin: seed.Origin}
		return nil
	}
	if bestSaving > 0 || s.Forced {
		return best
	}
	for _, m := range best.order {
		s.of(m.Node).tried, s.of(m.Node).obstacle = true, s.obstacleTo(m)
	}
	return nil
}

// isBetter compares a region with one that was found before. An earlier axis keeps a tile's memory in one piece, so a
// later one must save clearly more, or be the only one that is long enough to divide.
func (s *splitting) isBetter(r, best *region, saving, bestSaving float64) bool {
	const clearly, perPass = 1.02, 1.1 // each further pass computes something again
	margin := clearly * math.Pow(perPass, float64(cmp.Compare(r.passes(), best.passes())))
	return saving > max(bestSaving*margin, min(bestSaving, 0)) ||
		saving*clearly >= bestSaving && s.boundsOf(best) == nil
}

// grow returns all that can run in tiles with a node that is divided in the given way, in passes.
func (s *splitting) grow(seed *graph.Node, d division, least int) *region {
	r := &region{members: map[*graph.Node]*member{}, least: least}
	g := growth{splitting: s, region: r, seed: seed}
	g.add(seed, d, false)
	// It goes through the largest tensors first. Where two paths disagree on a cut, the smaller tensor is then whole.
	for g.above = max(s.workBytes(seed), least+1); g.above > least; {
		g.above = max(g.above/2, least)
		for i := 0; i < len(r.order); i++ {
			g.addOperands(r.order[i])
			g.addReaders(r.order[i], false)
		}
	}
	g.last = slices.MaxFunc(r.order, byID).ID
	for i := 0; i < len(r.order); i++ {
		g.addReaders(r.order[i], true)
	}
	slices.SortFunc(r.order, byID)
	regions := []*region{r}
	s.assignPasses(regions, r.members)
	if s.dropNeedless(r) {
		s.assignPasses(regions, r.members)
	}
	if s.groupWeights(r) {
		s.assignPasses(regions, r.members)
	}
	r.typical = s.typicalOf(r)
	return r
}

type growth struct {
	*splitting
	*region
	seed  *graph.Node
	above int // for now, it spreads only through tensors of more bytes
	last  int // the ID of its last large member, after which a small one would feed none
}

// spreadsThrough reports whether a node with a cut is large. One of the few parts of a large tensor counts as
// the whole, as each sequence's logits do in a loop over the batch.
func (g growth) spreadsThrough(n *graph.Node, c cut) bool {
	parts := min(max(g.order[0].length()/c.size, 1), smallestPart)
	return g.bytes(n)*parts > g.above && !g.isGenerated(n) && !isGiven(base(n)) &&
		g.of(n).ofUpdate == g.of(g.seed).ofUpdate
}

func (g growth) add(n *graph.Node, d division, optional bool) {
	m := &member{Node: n, division: d, region: g.region, optional: optional}
	g.region.members[n], g.order = m, append(g.order, m)
	if len(d.out) == 1 {
		return
	}
	for _, pick := range g.of(n).readers {
		g.add(pick, division{[]cut{{}}, []cut{d.out[pick.Op.(graph.Pick).Output]}}, optional)
	}
}

// try adds a node with a cut on one slot, if it can take that.
func (g growth) try(n *graph.Node, at slot, c cut, optional bool) {
	// A running sum of a weight's gradients stays where it is. In the update's tiles, it would keep all its
	// terms' operands.
	isRunningSum := g.of(n).ofUpdate && n.Stage == graph.Backward && n.Op == graph.Add && graph.IsHeavy(base(n.In[1]))
	if g.region.members[n] != nil || g.splitting.members[n] != nil || isRunningSum {
		return
	}
	d, ok := g.divide(n, at, c)
	if ok {
		g.add(n, d, optional)
	} else if graph.Is[graph.Reshape](n) && !optional && g.factors == nil && c.size == g.order[0].length() {
		factors := c.factors(choose(at.output, n.Shape, n.In[0].Shape), choose(at.output, n.In[0].Shape, n.Shape))
		g.factors = choose(len(factors) > 1, factors, nil)
	}
}

func (g growth) addOperands(m *member) {
	for i, in := range m.In {
		if !m.in[i].exists() || !g.spreadsThrough(in, m.in[i]) {
			continue
		}
		if pick, ok := in.Op.(graph.Pick); ok {
			g.try(in.In[0], slot{true, pick.Output}, m.in[i], false)
		} else {
			g.try(in, slot{output: true}, m.in[i], false)
		}
	}
}

// addReaders adds those that read a large member. With optional, it adds those that are small, and read a small one.
func (g growth) addReaders(m *member, optional bool) {
	if len(m.out) > 1 || !m.cut().exists() || !optional && !g.spreadsThrough(m.Node, m.cut()) {
		return
	}
	for _, reader := range g.of(m.Node).readers {
		isSmall := g.bytes(reader) <= g.least || g.isGenerated(reader)
		// A variable's tiles are written only by a region of updates, which comes after all that reads it.
		mayJoin := !graph.Is[graph.Assign](reader) || g.of(g.seed).ofUpdate
		if (isSmall && reader.ID < g.last || !optional) && mayJoin {
			g.try(reader, slot{index: slices.Index(reader.In, m.Node)}, m.cut(), optional)
		}
	}
}

// dropNeedless removes the optional members that could as well be whole, and reports whether there were any.
func (s *splitting) dropNeedless(r *region) bool {
	fed, feeds := map[*member]bool{}, map[*member]bool{}
	for _, m := range r.order {
		for i := range m.In {
			// A view costs nothing, and saves joining the tiles of what it shows.
			if from := m.source(i); from != nil && (from.pass == m.pass || graph.IsView(m.Node)) {
				fed[m] = fed[m] || fed[from] || !from.optional
			}
		}
	}
	for _, m := range slices.Backward(r.order) {
		isNeeded := !m.optional || fed[m] && feeds[m]
		for i := range m.In {
			if from := m.source(i); from != nil && isNeeded {
				feeds[from] = true
			}
		}
	}
	stays := func(m *member) bool {
		if graph.Is[graph.Pick](m.Node) {
			m = r.members[m.In[0]]
		}
		return !m.optional || fed[m] && feeds[m]
	}
	before := len(r.order)
	r.order = slices.DeleteFunc(r.order, func(m *member) bool { return !stays(m) })
	clear(r.members)
	for _, m := range r.order {
		r.members[m.Node] = m
	}
	return len(r.order) < before
}

// typicalOf is the member at the median of a region's sizes, weighted by arithmetic. Without heavy operations,
// it is the largest.
func (s *splitting) typicalOf(r *region) *member {
	bySize := slices.SortedStableFunc(slices.Values(r.order), func(a, b *member) int {
		return cmp.Compare(s.tiledBytes(b), s.tiledBytes(a))
	})
	var total, sum float64
	for _, m := range bySize {
		total += flops(m.Node)
	}
	for _, m := range bySize {
		sum += flops(m.Node)
		if sum >= total/2 && !graph.IsView(m.Node) && !graph.Is[graph.Pick](m.Node) {
			return m
		}
	}
	return bySize[0]
}

// tiledBytes is the size of the largest tensor that a member makes or reads in tiles.
func (s *splitting) tiledBytes(m *member) (most int) {
	if m.cut().exists() {
		most = s.bytes(m.Node)
	}
	for i, in := range m.In {
		if m.in[i].exists() && !isGiven(base(in)) {
			most = max(most, min(s.bytes(in), s.bytes(base(in))))
		}
	}
	return most
}

// flops is roughly the arithmetic of a heavy operation, and 0 for any other.
func flops(n *graph.Node) float64 {
	elements := func(n *graph.Node) float64 { return float64(n.Shape.Elements()) }
	switch op := n.Op.(type) {
	case graph.MatMul:
		return elements(n) * float64(n.In[0].Shape[n.Rank()-1])
	case graph.Conv:
		_, filter, features := graph.ConvParts(op.Makes, n, n.In[0], n.In[1])
		return elements(features) * float64(filter.Shape[1:].Elements())
	case graph.Attention, graph.AttentionGrad:
		return 2 * elements(n.In[0]) * float64(n.In[attentionKeys].Shape[lengthAxis])
	}
	return 0
}

// saving estimates the bytes that a region's tiles take off the memory. Tensors that must be joined from tiles, or
// that tiles read from outside, count against it.
func (s *splitting) saving(r *region) (total float64) {
	// A value that crosses into a later pass has all its tiles in memory, unless they are recomputed.
	const ifForwardCrosses, ifBackwardCrosses, ifWhole = 0.5, 0.25, -0.5
	// A slice along the cut only selects tiles. One across it needs each tile in memory, where it could have fused.
	const ifSliced = -0.25
	counted := map[*graph.Node]bool{}
	for _, m := range r.order {
		if slice, ok := m.Op.(graph.Slice); ok && slice.Axis != m.cut().axis && s.takesMemory(base(m.Node)) {
			total += ifSliced * float64(s.bytes(m.Node))
		}
		for i, in := range m.In {
			from := base(in)
			if counted[from] || !m.in[i].exists() || !s.takesMemory(from) || r.members[from] != nil {
				continue
			}
			counted[from] = true
			if !s.isGenerated(from) {
				total += ifWhole * float64(s.bytes(from))
			} else if s.storesOnTheWay(from) {
				total += float64(s.bytes(from))
			}
		}
		if !m.cut().exists() || !s.takesMemory(m.Node) || len(m.out) > 1 {
			continue
		}
		share := 1.0
		switch whole, later := s.usesOf(m); {
		case graph.Is[graph.Assign](m.Node):
		case whole != nil:
			share = ifWhole
		case !s.isStored(m.Node):
			share = 0
		case later != nil:
			share = choose(m.Stage == graph.Forward, ifForwardCrosses, ifBackwardCrosses)
		}
		total += share * float64(s.bytes(m.Node))
	}
	return total
}

// usesOf finds, through views, a reader that needs all of a member at once, and one in a later pass.
func (s *splitting) usesOf(m *member) (whole *graph.Node, later *member) {
	if s.of(m.Node).isResult {
		return m.Node, nil
	}
	for _, n := range s.of(m.Node).readers {
		reader := m.region.members[n]
		for i, in := range n.In {
			if in == m.Node && (reader == nil || reader.source(i) == nil) {
				return n, later
			}
		}
		if graph.IsView(n) {
			viewWhole, viewLater := s.usesOf(reader)
			if viewWhole != nil {
				return viewWhole, later
			}
			later = cmp.Or(later, viewLater)
		} else if reader.pass != m.pass {
			later = reader
		}
	}
	return nil, later
}

// isStored reports whether fusion is likely to leave a value in memory.
func (s *splitting) isStored(n *graph.Node) bool {
	standsAlone := func(n *graph.Node) bool {
		return graph.IsHeavy(n) || graph.Is[graph.Standalone](n) || graph.Is[graph.Pick](n)
	}
	readers := s.of(n).readers
	for len(readers) == 1 && graph.IsView(readers[0]) {
		readers = s.of(readers[0]).readers
	}
	return standsAlone(n) || len(readers) > 1 || slices.ContainsFunc(readers, standsAlone)
}

// storesOnTheWay reports whether a generated value, or a large one that it follows from, is likely to be in memory.
func (s *splitting) storesOnTheWay(n *graph.Node) bool {
	return s.isStored(n) || slices.ContainsFunc(n.In, func(in *graph.Node) bool {
		return s.takesMemory(base(in)) && s.storesOnTheWay(base(in))
	})
}

// obstacleTo says why all of a member's tiles may have to be in memory at once, or is nil.
func (s *splitting) obstacleTo(m *member) *graph.Obstacle {
	if !m.cut().exists() || !s.takesMemory(m.Node) || len(m.out) > 1 {
		return nil
	}
	whole, later := s.usesOf(m)
	for whole != nil && graph.IsView(whole) && len(s.of(whole).readers) > 0 {
		whole = s.of(whole).readers[0]
	}
	switch {
	case whole == m.Node || whole != nil && s.of(whole).isResult && graph.IsView(whole):
		return &graph.Obstacle{Op: "output", Origin: whole.Origin}
	case whole != nil:
		return &graph.Obstacle{Op: whole.Op.Name(), Origin: whole.Origin}
	case later != nil && later.pass.after != nil:
		return &graph.Obstacle{Op: later.pass.after.Op.Name(), Origin: later.pass.after.Origin, Between: true}
	}
	return nil
}

// withObstacles notes on each large node why it is whole, for a graph in which nothing is split.
func (s *splitting) withObstacles(g *graph.Graph) *graph.Graph {
	if !slices.ContainsFunc(s.values, func(f facts) bool { return f.obstacle != nil }) {
		return g
	}
	return graph.Rewrite(g, func(r *graph.Rewriter, n *graph.Node) *graph.Node {
		r.Site = s.wholeSite(n)
		return nil
	})
}

func (s *splitting) wholeSite(n *graph.Node) graph.Site {
	site := n.Site
	if obstacle := s.of(n).obstacle; obstacle != nil {
		tile := *cmp.Or(site.Tile, &graph.Tile{})
		tile.Obstacle, site.Tile = obstacle, &tile
	}
	return site
}
