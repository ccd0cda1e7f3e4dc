package rewrite

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// Limits on what counts as cheap to clone.
const (
	// maxCloneCost is the most arithmetic for each element, in additions. By graph.Fn.Cost an exp is 12 and an
	// erf is 20, so this allows an activation function, or a few.
	maxCloneCost = 80
	// maxCloneSources is the most kept tensors that one clone may read. Two allow the product in a gated layer.
	maxCloneSources = 2
	// maxSourceDistance is the most heavy operations between those tensors. A gate's two are made one after the
	// other. The two ends of a residual block are further apart, and under a budget the planner would have to
	// bring both back at once.
	maxSourceDistance = 1
)

// CloneCheap makes the backward pass recompute cheap forward values, rather than keep them: a norm's output, an
// activation and its parts, a dropout mask. The recomputed value is a clone.
//
// The values that follow element by element from one tensor are a family, and that tensor is its root. The
// backward pass may read several of them: for x * sigmoid(x), it reads x and sigmoid(x). Their nearest common
// dominator, here x, is the latest value that all of them follow from, so it counts as needed too. Then each
// needed value, in order, is cloned if it is cheap to compute from those that are kept, and is otherwise kept.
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
		// A backward loop may run its forward one again, from the originals.
		if reader.Stage != graph.Backward || graph.Is[graph.Loop](reader) {
			return nil
		}
		// clone returns what the backward pass reads in place of n: its clone, or n's own copy if it is kept.
		var clone func(n *graph.Node) *graph.Node
		clone = func(n *graph.Node) *graph.Node {
			if base := viewBase(n); base.Stage != graph.Forward || !graph.Is[graph.Fn](base) || c.kept[base.ID] {
				return r.Get(n)
			}
			if clones[n] == nil {
				operands := map[*graph.Node]*graph.Node{}
				for _, in := range n.In {
					operands[in] = r.Get(in)
					if !isFree(in) || graph.IsView(n) {
						operands[in] = clone(in)
					}
				}
				r.Site = graph.Site{Origin: n.Origin, Phase: reader.Phase, Clone: true, Tile: n.Tile}
				clones[n] = r.Remake(n, func(in *graph.Node) *graph.Node { return operands[in] })
				r.Site = reader.Site
			}
			return clones[n]
		}
		return r.Remake(reader, clone)
	})
}

// viewBase returns the value whose memory n is a view of.
func viewBase(n *graph.Node) *graph.Node {
	for graph.IsView(n) {
		n = n.In[0]
	}
	return n
}

// beforeRearranging looks through reshapes and permutations, the views that have each element exactly once.
func beforeRearranging(n *graph.Node) *graph.Node {
	for graph.Is[graph.Reshape](n) || graph.Is[graph.Permute](n) {
		n = n.In[0]
	}
	return n
}

// isFree reports whether reading n keeps no full-sized temporary in memory: it is a broadcast, is generated, or
// is there for the whole step anyway.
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
	needed []*graph.Node // what the backward pass reads of the forward pass, and the dominators, in order

	// By node ID:
	kept    []bool
	parent  []*graph.Node // the immediate dominator in the family
	root    []*graph.Node // of the family; nil for what follows from free values alone
	heavies []int         // how many heavy operations there are up to and including it
}

// newCloning finds the families, and the values that are needed.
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
			if base := viewBase(in); base.Stage == graph.Forward && n.Stage == graph.Backward {
				needed[base.ID] = true
			}
		}
		if !graph.IsView(n) && !isFree(n) {
			c.assignFamily(n)
		}
	}
	dominators := map[*graph.Node]*graph.Node{} // by root
	for _, n := range nodes {
		if root := c.root[n.ID]; needed[n.ID] && root != nil {
			dominators[root] = c.commonDominator(dominators[root], n)
		}
	}
	for root, n := range dominators {
		for root.Tile != nil && root.Tile.Wide && !c.finishesRoot(n) { // a wide product is stored anyway
			n = c.parent[n.ID]
		}
		needed[c.smallestFrom(n).ID] = true
	}
	c.needed = slices.DeleteFunc(slices.Clone(nodes), func(n *graph.Node) bool { return !needed[n.ID] })
	return c
}

// finishesRoot reports whether n is its family's root, perhaps with a bias and perhaps rounded.
func (c *cloning) finishesRoot(n *graph.Node) bool {
	if n.Op == graph.Round && c.parent[n.ID] != nil {
		n = c.parent[n.ID]
	}
	if n.Op == graph.Add && c.parent[n.ID] != nil && graph.Is[graph.Expand](n.In[1]) {
		n = c.parent[n.ID]
	}
	return c.parent[n.ID] == nil
}

// smallestFrom returns n, unless that takes four bytes an element and follows from a value that takes two.
func (c *cloning) smallestFrom(n *graph.Node) *graph.Node {
	for from := n; from != nil && n.DType == tensor.F32; from = c.parent[from.ID] {
		if from.Rounded {
			return from
		}
	}
	return n
}

// assignFamily puts an elementwise value in its operands' family, if they have just one. Any other value is the
// root of a new family.
func (c *cloning) assignFamily(n *graph.Node) {
	c.root[n.ID] = n
	if !graph.Is[graph.Fn](n) {
		return
	}
	var parent *graph.Node
	for _, in := range n.In {
		if isFree(in) {
			continue
		}
		in = beforeRearranging(in)
		if graph.IsView(in) { // a slice
			return
		}
		if c.root[in.ID] == nil {
			continue
		}
		if parent != nil && c.root[in.ID] != c.root[parent.ID] {
			return
		}
		parent = c.commonDominator(parent, in)
	}
	c.parent[n.ID], c.root[n.ID] = parent, nil
	if parent != nil {
		c.root[n.ID] = c.root[parent.ID]
	}
}

// commonDominator returns the nearest common dominator of two values of one family, or b if a is nil.
func (c *cloning) commonDominator(a, b *graph.Node) *graph.Node {
	for a != nil && a != b {
		if a.ID < b.ID {
			a, b = b, a
		}
		a = c.parent[a.ID]
	}
	return b
}

// isCheap reports whether n can be recomputed, within the limits, from what is kept.
func (c *cloning) isCheap(n *graph.Node) bool {
	var seen []*graph.Node
	var sources []int // the kept tensors that it reads, each as its entry of c.heavies
	cost := 0
	var visit func(x *graph.Node) bool
	visit = func(x *graph.Node) bool {
		if !graph.Is[graph.Fn](x) || x.Stage != graph.Forward {
			return false
		}
		cost += x.Op.(graph.Fn).Cost()
		if cost > maxCloneCost {
			return false
		}
		for _, in := range x.In {
			base := viewBase(in)
			if isFree(in) || slices.Contains(seen, base) {
				continue
			}
			seen = append(seen, base)
			if c.kept[base.ID] {
				sources = append(sources, c.heavies[base.ID])
			} else if beforeRearranging(in) != base || !visit(base) {
				return false
			}
		}
		return true
	}
	if !visit(n) || len(sources) > maxCloneSources {
		return false
	}
	return len(sources) == 0 || slices.Max(sources)-slices.Min(sources) <= maxSourceDistance
}
