package split

// This file writes the graph again, with each pass tile by tile.

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

type emitter struct {
	*splitting
	*graph.Rewriter
	passes *int // how many have been numbered, in all rounds

	done    map[*pass]bool
	pieces  map[*member][]*graph.Node  // by tile; nil where the member has no part
	folds   map[*graph.Node]*fold      // by folded member, and by each addition of those
	written map[*graph.Var]*graph.Node // the latest version of a variable that is being assigned in tiles
}

func (s *splitting) emit(g *graph.Graph, passes *int) *graph.Graph {
	e := &emitter{
		splitting: s, Rewriter: graph.NewRewriter(s.nodes), passes: passes,
		done: map[*pass]bool{}, pieces: map[*member][]*graph.Node{},
		folds: s.findFolds(),
	}
	starts := map[int][]*pass{}
	for _, n := range s.nodes {
		if m := s.members[n]; m != nil && m.pass.members[0] == m {
			start := s.startOf(m.pass)
			starts[start] = append(starts[start], m.pass)
		}
	}
	for _, n := range s.nodes {
		// The others are made only if something needs them whole.
		isPartialSum := e.folds[n] != nil && e.folds[n].last != n
		if s.members[n] == nil && !graph.IsView(n) && !s.isGenerated(n) && !isPartialSum || s.of(n).isResult {
			e.whole(n)
		}
		for _, p := range starts[n.ID] {
			e.run(p)
		}
	}
	for _, n := range g.Assigns {
		e.whole(n)
	}
	return e.Graph(g)
}

// whole returns all of an old node, and first makes whatever that needs.
func (e *emitter) whole(n *graph.Node) *graph.Node {
	if e.Get(n) != nil {
		return e.Get(n)
	}
	defer func(site graph.Site) { e.Site = site }(e.Site)
	if f := e.folds[n]; f != nil {
		e.Set(n, e.finish(f))
		return e.Get(n)
	}
	m := e.members[n]
	if m == nil || graph.IsView(n) {
		for _, in := range n.In {
			e.whole(in)
		}
		if e.Get(n) == nil { // or else a pass that this has started has needed it
			e.Site = e.wholeSite(n)
			e.Set(n, e.Copy(n))
		}
		return e.Get(n)
	}
	e.run(m.pass)
	if e.Get(n) == nil {
		e.of(n).obstacle = e.obstacleTo(m)
		e.Site = e.wholeSite(n)
		e.Set(n, e.join(m))
	}
	return e.Get(n)
}

// join puts a member's tiles together.
func (e *emitter) join(m *member) *graph.Node {
	c := m.cut()
	var parts []*graph.Node
	for _, piece := range e.pieces[m] {
		if piece != nil {
			parts = append(parts, e.Reshape(piece, c.unfolded(piece.Shape)))
		}
	}
	return e.Reshape(e.Concat(c.rangeAxis(), parts...), m.Shape)
}

// unfolded is a shape in which a tile is a plain range of one axis: rangeAxis.
func (c cut) unfolded(shape tensor.Shape) tensor.Shape {
	if c.outer == 1 {
		return shape
	}
	return slices.Concat(shape[:c.axis], tensor.Shape{c.outer, shape[c.axis] / c.outer}, shape[c.axis+1:])
}

func (c cut) rangeAxis() int { return c.axis + choose(c.outer > 1, 1, 0) }

// run writes a pass, unless it has been written.
func (e *emitter) run(p *pass) {
	if e.done[p] {
		return
	}
	e.done[p] = true
	defer func(site graph.Site) { e.Site = site }(e.Site)
	*e.passes++
	t := tile{emitter: e, pass: p, number: *e.passes, bounds: p.members[0].region.bounds}
	for _, m := range p.members {
		e.pieces[m] = make([]*graph.Node, len(t.bounds)-1)
		for i := range m.In {
			t.prepare(m, i)
		}
		_, later := e.usesOf(m)
		t.replayable = t.replayable || later != nil && m.Stage == graph.Backward && e.takesMemory(m.Node)
	}
	e.written = map[*graph.Var]*graph.Node{}
	for i := range len(t.bounds) - 1 {
		// A backward pass starts with the tile that the forward pass has just made.
		t.index = choose(p.members[0].Stage == graph.Backward, len(t.bounds)-2-i, i)
		t.run()
	}
	for _, m := range p.members {
		if graph.Is[graph.Assign](m.Node) {
			e.Set(m.Node, e.written[graph.VarOf(m.Node)])
		}
	}
}

// A tile is one turn of a pass.
type tile struct {
	*emitter
	*pass
	number     int // of the pass, in the whole graph
	bounds     []int
	index      int
	replayable bool // a later pass needs its backward values, so the planner may want to recompute them

	remade map[remadeKey]*graph.Node
}

type remadeKey struct {
	node *graph.Node
	cut
}

func (t *tile) start() int  { return t.bounds[t.index] }
func (t *tile) length() int { return t.bounds[t.index+1] - t.start() }

func (t *tile) covers(c cut) bool {
	return !c.exists() || c.start <= t.start() && t.start() < c.start+c.size
}

// shapeOf is the part of a shape that the tile has.
func (t *tile) shapeOf(shape tensor.Shape, c cut) tensor.Shape {
	if c.exists() {
		shape = slices.Clone(shape)
		shape[c.axis] = c.outer * t.length() * c.inner
	}
	return shape
}

// prepare makes what an operand needs from outside the pass, so that none of it lands among the tiles.
func (t *tile) prepare(m *member, operand int) {
	if from := m.source(operand); from != nil {
		t.emitter.run(from.pass)
		return
	}
	seen := map[remadeKey]bool{}
	var visit func(n *graph.Node, c cut)
	visit = func(n *graph.Node, c cut) {
		d, ok := t.generation(n, c)
		if !ok {
			t.whole(n)
			return
		}
		for i, in := range n.In {
			if key := (remadeKey{in, d.in[i]}); !seen[key] {
				seen[key] = true
				visit(in, d.in[i])
			}
		}
	}
	visit(m.In[operand], m.in[operand])
}

// generation returns how a tile of a value from outside the region is computed, unless it is sliced from the whole.
func (t *tile) generation(n *graph.Node, c cut) (division, bool) {
	concat, joins := n.Op.(graph.Concat)
	if !c.exists() || !t.isGenerated(n) || isGiven(n) || joins && concat.Axis == c.axis {
		return division{}, false
	}
	return t.divide(n, slot{output: true}, c)
}

func (t *tile) run() {
	t.remade = map[remadeKey]*graph.Node{}
	isForward := true
	for _, m := range t.members {
		site := m.Site
		if isForward = isForward && m.Stage == graph.Forward; isForward { // a report joins the work that it reads
			site.Phase = t.members[0].Phase
		}
		if !slices.ContainsFunc(slices.Concat(m.in, m.out), func(c cut) bool { return c.exists() && t.covers(c) }) &&
			!graph.Is[graph.Pick](m.Node) {
			continue
		}
		piece := t.compute(m, site)
		if piece != nil && !m.cut().exists() {
			t.fold(m, piece)
		} else {
			t.pieces[m][t.index] = piece
		}
	}
	// The variables change last, since the members may still read their old values.
	for _, m := range t.members {
		if piece := t.pieces[m][t.index]; piece != nil && graph.Is[graph.Assign](m.Node) {
			t.Site = t.siteOf(m.Node, m.cut(), m.Site)
			t.written[graph.VarOf(m.Node)] = t.AssignPart(t.latest(m.In[0]), piece, m.cut().axis,
				(t.start()-m.cut().start)*m.cut().inner)
		}
	}
}

// latest is the newest version of the variable that an old node is a version of.
func (t *tile) latest(version *graph.Node) *graph.Node {
	if n := t.written[graph.VarOf(version)]; n != nil {
		return n
	}
	return t.whole(version)
}

// siteOf is the site for the tile of an old node.
func (t *tile) siteOf(n *graph.Node, c cut, site graph.Site) graph.Site {
	site.Tile = &graph.Tile{Pass: t.number, Replayable: t.replayable}
	if c.exists() {
		site.Tile.Part, site.Tile.Whole = t.shapeOf(n.Shape, c), n.Shape
		if whole := n.WholeOf(n.Shape); whole != nil {
			site.Tile.Whole = whole
		}
	}
	return site
}

// compute makes a member's tile from those of its operands. It returns nil if the member has no part in it.
func (t *tile) compute(m *member, site graph.Site) *graph.Node {
	if !t.covers(m.cut()) {
		return nil
	}
	in := make([]*graph.Node, len(m.In))
	for i := range m.In {
		in[i] = t.operand(m, i, site)
	}
	if t.index == 0 || t.of(m.Node).obstacle == nil && t.index == len(t.bounds)-2 {
		t.of(m.Node).obstacle = t.obstacleTo(m)
	}
	t.Site = t.siteOf(m.Node, m.cut(), site)
	t.Site.Tile.Wide, t.Site.Tile.Obstacle = t.isCheapToRemake(m), t.of(m.Node).obstacle
	return t.apply(m.Node, m.division, in)
}

// operand returns the tile of a member's operand, or nil if it has no part in it.
func (t *tile) operand(m *member, i int, site graph.Site) *graph.Node {
	n, c, from := m.In[i], m.in[i], m.source(i)
	switch {
	case !t.covers(c):
		return nil
	case from == nil:
		return t.outside(n, c, site, m.pass)
	case from.pass == t.pass:
	case t.Get(n) != nil && t.takesMemory(n): // it has been joined, and its tiles need not be kept too
		return t.outside(n, c, site, nil)
	case t.isCheapToRemake(from):
		key := remadeKey{n, c}
		if t.remade[key] == nil {
			again := from.Site
			again.Phase, again.Clone = site.Phase, site.Stage != graph.Forward
			t.remade[key] = t.compute(from, again)
		}
		return t.remade[key]
	}
	return t.pieces[from][t.index]
}

// isCheapToRemake reports whether a large member follows element by element from a wide product.
func (t *tile) isCheapToRemake(m *member) bool {
	if !t.isLarge(m.Node) || m.Stage != graph.Forward || t.isGenerated(m.Node) {
		return false
	}
	if isWide(m.Node) {
		return true
	}
	const maxDepth = 16
	depth := 0
	for graph.Is[graph.Fn](m.Node) || graph.IsView(m.Node) {
		var next *member
		for i, in := range m.In {
			if t.isLarge(in) && !t.isGenerated(in) {
				if m.source(i) == nil || next != nil && next != m.source(i) {
					return false
				}
				next = m.source(i)
			}
		}
		depth++
		if next == nil || depth > maxDepth {
			return false
		}
		m = next
	}
	return isWide(m.Node)
}

// outside returns the tile of a value that does not come from the region's own tiles. reader is the pass that reads it.
func (t *tile) outside(n *graph.Node, c cut, site graph.Site, reader *pass) *graph.Node {
	if !c.exists() {
		return t.whole(n)
	}
	key := remadeKey{n, c}
	if t.remade[key] != nil {
		return t.remade[key]
	}
	if d, ok := t.generation(n, c); ok && reader != nil {
		in := make([]*graph.Node, len(n.In))
		for i, operand := range n.In {
			in[i] = t.outside(operand, d.in[i], site, reader)
		}
		own := n.Site
		own.Phase, own.Clone = site.Phase, n.Stage == graph.Forward && site.Stage != graph.Forward
		t.Site = t.siteOf(n, c, own)
		t.remade[key] = t.apply(n, d, in)
		return t.remade[key]
	}
	x := t.whole(n)
	if v := graph.VarOf(n); v != nil && t.assignsAlike(n, c) {
		x = t.latest(n) // the tiles before have changed only other parts
	}
	t.Site = t.siteOf(n, c, site)
	part := t.Slice(t.Reshape(x, c.unfolded(x.Shape)), c.rangeAxis(), (t.start()-c.start)*c.inner, t.length()*c.inner,
		1)
	t.remade[key] = t.Reshape(part, t.shapeOf(n.Shape, c))
	return t.remade[key]
}

// assignsAlike reports whether the pass replaces a version of a variable, with the given cut.
func (t *tile) assignsAlike(version *graph.Node, c cut) bool {
	return slices.ContainsFunc(t.of(version).readers, func(n *graph.Node) bool {
		m := t.splitting.members[n]
		return m != nil && m.pass == t.pass && graph.Is[graph.Assign](n) && n.In[0] == version && m.cut() == c
	})
}
