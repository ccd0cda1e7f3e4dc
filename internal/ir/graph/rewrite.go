package graph

import (
	"slices"

	"tc/internal/ir/tensor"
)

// A Rewriter copies a graph node by node, in order. On the way it simplifies, merges equal nodes,
// and drops what only differentiation needed.
type Rewriter struct {
	*Builder
	copies  []*Node // by ID in the old graph
	asBuilt bool    // see NewRewriterAsBuilt
}

// Rewrite copies the live part of g. For each node, rule returns its replacement, or nil for a plain copy. The
// Rewriter's Site is the node's when rule is called. New nodes are ordered as they are made.
func Rewrite(g *Graph, rule func(r *Rewriter, n *Node) *Node) *Graph {
	return NewRewriter(g.Nodes()).rewrite(g, rule)
}

// RewriteAsBuilt is Rewrite with NewRewriterAsBuilt's Rewriter.
func RewriteAsBuilt(g *Graph, rule func(r *Rewriter, n *Node) *Node) *Graph {
	return NewRewriterAsBuilt(g.Nodes()).rewrite(g, rule)
}

func (r *Rewriter) rewrite(g *Graph, rule func(r *Rewriter, n *Node) *Node) *Graph {
	for _, n := range g.Nodes() {
		r.Site = n.Site
		replacement := rule(r, n)
		if replacement == nil {
			replacement = r.Copy(n)
		}
		r.Set(n, replacement)
	}
	return r.Graph(g)
}

// NewRewriter starts a copy of nodes, for a pass that chooses its own order.
func NewRewriter(nodes []*Node) *Rewriter {
	r := &Rewriter{Builder: NewBuilder()}
	r.simplify, r.byHash = true, make(map[uint64]*Node, len(nodes))
	if len(nodes) > 0 {
		r.copies = make([]*Node, nodes[len(nodes)-1].ID+1)
	}
	return r
}

// NewRewriterAsBuilt returns a Rewriter whose copies are exact. It is for a pass that runs before the rule for bf16,
// which reads hints and the forms that simplifying would remove.
func NewRewriterAsBuilt(nodes []*Node) *Rewriter {
	r := NewRewriter(nodes)
	r.asBuilt = true
	return r
}

// Get returns the replacement of an old node, or nil if it has none yet.
func (r *Rewriter) Get(old *Node) *Node { return r.copies[old.ID] }

// Set records the replacement of an old node.
func (r *Rewriter) Set(old, replacement *Node) { r.copies[old.ID] = replacement }

// Copy makes an old node again, from its operands' replacements.
func (r *Rewriter) Copy(old *Node) *Node { return r.Remake(old, r.Get) }

// Need returns the replacement of an old node. If there is none yet, it first copies the node, and
// any operand that has none either. Site stays as it was.
func (r *Rewriter) Need(old *Node) *Node {
	if r.Get(old) == nil {
		site := r.Site
		r.Site = old.Site
		r.Set(old, r.Remake(old, r.Need))
		r.Site = site
	}
	return r.Get(old)
}

// Remake makes an old node again, from operands of the same shapes that operand chooses.
func (r *Rewriter) Remake(old *Node, operand func(*Node) *Node) *Node {
	if r.asBuilt {
		return r.copyExactly(old, operand)
	}
	var few [4]*Node // saves an allocation for most nodes
	in := few[:0]
	for _, x := range old.In {
		in = append(in, operand(x))
	}
	return r.RemakeAs(old.Op, old, old.Shape, in)
}

// RemakeWith is Copy with other attributes.
func (r *Rewriter) RemakeWith(op Op, old *Node) *Node {
	changed := *old
	changed.Op = op
	return r.Copy(&changed)
}

// copyExactly makes a node of another graph again, with no simplification. Hints and what differentiation needs stay.
func (b *Builder) copyExactly(n *Node, operand func(*Node) *Node) *Node {
	in := make([]*Node, len(n.In))
	for i, x := range n.In {
		in[i] = operand(x)
	}
	return b.add(n.Op, n.Type, in...)
}

// RemakeAs makes a node like an old one, with its own attributes, shape and operands. It always simplifies.
func (r *Rewriter) RemakeAs(op Op, old *Node, shape tensor.Shape, in []*Node) *Node {
	t := tensor.Type{DType: old.DType, Shape: shape}
	switch op := op.(type) {
	case Detach, Hint, composite:
		return in[0]
	case Fn:
		return r.apply(op, t, in)
	case Reshape:
		return r.Reshape(in[0], shape)
	case Permute:
		return r.Permute(in[0], op.Axes(old.Rank())...)
	case Expand:
		return r.Expand(in[0], shape)
	case Slice:
		return r.Slice(in[0], op.Axis, op.Start, shape[op.Axis], op.Step)
	}
	return r.add(op, t, in...)
}

// Graph returns the copy of g.
func (r *Rewriter) Graph(g *Graph) *Graph {
	out := &Graph{Inputs: g.Inputs, Merged: g.Merged}
	out.Results, out.Assigns = slices.Clone(g.Results), slices.Clone(g.Assigns)
	for i := range out.Results {
		out.Results[i].Node = r.Get(out.Results[i].Node)
	}
	for i, n := range out.Assigns {
		out.Assigns[i] = r.Get(n)
	}
	out.cachedNodes, out.cachedRoots = out.Nodes(), out.roots()
	return out
}

// SimplifyUpdates returns a copy of g in which only the updates are simplified. They are never rounded to bf16.
func SimplifyUpdates(g *Graph) *Graph {
	return Rewrite(g, func(r *Rewriter, n *Node) *Node {
		if n.Stage == Update {
			return nil
		}
		return r.copyExactly(n, r.Get)
	})
}

// WithoutAssigns returns a copy of g in which some assignments do not happen. All else stays as it was built.
func WithoutAssigns(g *Graph, skip func(assign *Node) bool) *Graph {
	out := RewriteAsBuilt(g, func(r *Rewriter, n *Node) *Node {
		if Is[Assign](n) && skip(n) {
			return r.Get(n.In[0])
		}
		return nil
	})
	out.Assigns = slices.DeleteFunc(out.Assigns, Is[Read])
	return out
}

// AssigningNothing returns a copy of g, which has no Assigns of its own, in which a variable's later versions are plain
// values.
func AssigningNothing(g *Graph) *Graph {
	return RewriteAsBuilt(g, func(r *Rewriter, n *Node) *Node {
		if Is[Assign](n) {
			return r.Get(n.In[1])
		}
		return nil
	})
}
