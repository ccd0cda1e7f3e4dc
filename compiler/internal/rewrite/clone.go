package rewrite

import (
	"slices"

	"tc/internal/ir/graph"
)

// cloneCost is the most that a clone may cost, in additions for each element.
const cloneCost = 80

// CloneCheap makes the backward pass compute cheap forward values again, rather than keep them: a
// norm's output, an activation and its parts, a dropout mask.
//
// Values that follow element by element from one tensor are a family. Of those in a family that the
// backward pass needs, only their nearest common dominator is kept. Then any needed value that is
// cheap to make from what is kept anyway is cloned.
func CloneCheap(g *graph.Graph) *graph.Graph {
	nodes := g.Nodes()
	c := newCloning(nodes)
	if len(c.needed) == 0 {
		return g
	}
	for _, n := range c.needed {
		c.kept[n.ID] = !c.isCheap(n)
	}
	clones := map[*graph.Node]*graph.Node{}
	return graph.Rewrite(g, func(r *graph.Rewriter, reader *graph.Node) *graph.Node {
		if reader.Stage != graph.Backward {
			return nil
		}
		var clone func(n *graph.Node) *graph.Node
		clone = func(n *graph.Node) *graph.Node {
			if base := viewed(n); base.Stage != graph.Forward || !graph.Is[graph.Fn](base) || c.kept[base.ID] {
				return r.Get(n)
			}
			if clones[n] == nil {
				operands := map[*graph.Node]*graph.Node{}
				for _, in := range n.In {
					if operands[in] = r.Get(in); !isFree(in) || graph.IsView(n) {
						operands[in] = clone(in)
					}
				}
				r.Site = graph.Site{Origin: n.Origin, Phase: reader.Phase, Clone: true}
				clones[n] = r.Remake(n, func(in *graph.Node) *graph.Node { return operands[in] })
				r.Site = reader.Site
			}
			return clones[n]
		}
		return r.Remake(reader, clone)
	})
}

// viewed returns the value whose memory n is a view of.
func viewed(n *graph.Node) *graph.Node {
	for graph.IsView(n) {
		n = n.In[0]
	}
	return n
}

// rearranged returns the value that n has all the elements of, each once.
func rearranged(n *graph.Node) *graph.Node {
	for graph.Is[graph.Reshape](n) || graph.Is[graph.Permute](n) {
		n = n.In[0]
	}
	return n
}

// isFree reports whether reading n keeps no full-sized temporary alive.
func isFree(n *graph.Node) bool {
	for ; graph.IsView(n); n = n.In[0] {
		if graph.Is[graph.Expand](n) {
			return true
		}
	}
	switch n.Op.(type) {
	case graph.Const, graph.Iota, graph.Random, graph.Literal, graph.Input, graph.Read, graph.Counters:
		return true
	}
	return false
}

type cloning struct {
	needed  []*graph.Node // in order
	kept    []bool        // by ID, as are the rest
	parent  []*graph.Node // the nearest dominator in the family
	root    []*graph.Node // nil for what follows from free values alone
	heavies []int         // how many heavy operations come up to and with it
}

func newCloning(nodes []*graph.Node) *cloning {
	limit := idLimit(nodes)
	c := &cloning{kept: make([]bool, limit), parent: make([]*graph.Node, limit), root: make([]*graph.Node, limit)}
	needed, heavies := make([]bool, limit), 0
	c.heavies = make([]int, limit)
	for _, n := range nodes {
		if graph.IsHeavy(n) {
			heavies++
		}
		c.heavies[n.ID] = heavies
		for _, in := range n.In {
			if base := viewed(in); base.Stage == graph.Forward && n.Stage == graph.Backward {
				needed[base.ID] = true
			}
		}
		if !graph.IsView(n) && !isFree(n) {
			c.adopt(n)
		}
	}
	dominators := map[*graph.Node]*graph.Node{} // by root
	for _, n := range nodes {
		if root := c.root[n.ID]; needed[n.ID] && root != nil {
			dominators[root] = c.common(dominators[root], n)
		}
	}
	for _, n := range dominators {
		needed[n.ID] = true
	}
	c.needed = slices.DeleteFunc(slices.Clone(nodes), func(n *graph.Node) bool { return !needed[n.ID] })
	return c
}

// adopt puts a value in its operands' family, if they have just one.
func (c *cloning) adopt(n *graph.Node) {
	c.root[n.ID] = n
	if !graph.Is[graph.Fn](n) {
		return
	}
	var parent *graph.Node
	for _, in := range n.In {
		if isFree(in) {
			continue
		}
		if in = rearranged(in); graph.IsView(in) || parent != nil && c.root[in.ID] != nil && c.root[in.ID] != c.root[parent.ID] {
			return
		}
		if c.root[in.ID] != nil {
			parent = c.common(parent, in)
		}
	}
	if c.parent[n.ID], c.root[n.ID] = parent, nil; parent != nil {
		c.root[n.ID] = c.root[parent.ID]
	}
}

func (c *cloning) common(a, b *graph.Node) *graph.Node {
	for a != nil && a != b {
		if a.ID < b.ID {
			a, b = b, a
		}
		a = c.parent[a.ID]
	}
	return b
}

// isCheap reports whether n can be made again, within the limits, from what is kept.
func (c *cloning) isCheap(n *graph.Node) bool {
	var seen []*graph.Node
	var sources []int // how many heavy operations lead up to each
	cost := 0
	var visit func(x *graph.Node) bool
	visit = func(x *graph.Node) bool {
		if !graph.Is[graph.Fn](x) || x.Stage != graph.Forward {
			return false
		}
		if cost += x.Op.(graph.Fn).Cost(); cost > cloneCost {
			return false
		}
		for _, in := range x.In {
			base := viewed(in)
			if isFree(in) || slices.Contains(seen, base) {
				continue
			}
			if seen = append(seen, base); c.kept[base.ID] {
				sources = append(sources, c.heavies[base.ID])
			} else if rearranged(in) != base || !visit(base) {
				return false
			}
		}
		return true
	}
	// Two sources must be made together, as a gate's are. Across a residual block, a budget would
	// have to bring both ends back at once.
	return visit(n) && (len(sources) < 2 || len(sources) == 2 && slices.Max(sources)-slices.Min(sources) <= 1)
}
