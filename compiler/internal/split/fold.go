package split

// This file gathers the results that all tiles have a part in, such as a weight's gradient.

import "tc/internal/ir/graph"

// A fold is one running total. Members of a pass that are only added to each other share it, so a weight that a loop
// uses many times still has a single sum.
type fold struct {
	pass  *pass
	first *graph.Node // an old node from outside the pass that the members are added to, until the total includes it
	last  *graph.Node // the old node that the total will equal
	total *graph.Node
}

// findFolds gives a fold to each member whose result has no cut, and to each addition of those.
func (s *splitting) findFolds() map[*graph.Node]*fold {
	folds := map[*graph.Node]*fold{}
	// isTerm reports whether a node is a sum of tiles that only one addition reads.
	isTerm := func(n *graph.Node) bool {
		reduce, reduces := n.Op.(graph.Reduce)
		return folds[n] != nil && len(s.of(n).readers) == 1 && !s.of(n).isResult &&
			(graph.IsHeavy(n) || n.Op == graph.Add || reduces && reduce.Fn == graph.Add)
	}
	for _, n := range s.nodes {
		switch m := s.members[n]; {
		case m != nil && !m.cut().exists():
			folds[n] = &fold{pass: m.pass, last: n}
		case m == nil && n.Op == graph.Add && isTerm(n.In[1]) && s.members[n.In[1]] != nil:
			before, term := n.In[0], n.In[1]
			if isTerm(before) && folds[before].pass == folds[term].pass {
				folds[term] = folds[before]
			} else {
				folds[term].first = before
			}
			folds[n] = folds[term]
			folds[n].last = n
		}
	}
	return folds
}

// fold adds a tile's result to a member's total.
func (t *tile) fold(m *member, piece *graph.Node) {
	f := t.folds[m.Node]
	if f.total == nil && f.first != nil && t.Get(f.first) != nil { // which saves a second sum of that size
		f.total, f.first = t.Get(f.first), nil
	}
	t.Site = m.Site
	reduce, reduces := m.Op.(graph.Reduce)
	switch {
	case graph.Is[graph.ScatterAdd](m.Node), graph.Is[graph.ScatterFold](m.Node): // the total was its base
	case !piece.Equal(m.Type): // a gradient by only the keys that the tile's queries see
		if f.total == nil {
			f.total = t.Full(m.Type, 0)
		}
		piece = t.AddAt(f.total, piece, gradientLengthAxis, 0, 1)
	case f.total != nil:
		piece = t.Apply(choose(reduces, reduce.Fn, graph.Add), f.total, piece)
	}
	f.total = piece
}

// finish returns a fold's value, after all tiles.
func (e *emitter) finish(f *fold) *graph.Node {
	e.run(f.pass)
	if first := f.first; first != nil {
		before := e.whole(first)
		e.Site = f.last.Site
		f.total, f.first = e.Apply(graph.Add, before, f.total), nil
	}
	return f.total
}
