package graph

// The gradient of a loop is another loop, in the opposite direction. A carry's gradient is a carry, a slice's is a
// stack and a stack's a slice, and an invariant's is a running sum. The forward values that it reads are residuals:
// the forward loop stacks them, and this one slices them. It is an ordinary Loop, so it has a gradient too.

import (
	"fmt"
	"slices"
)

// gradients gives the gradient by every operand that has one, wanted or not. Two differentiations of one loss then
// share a loop, and a pass drops the outputs that neither uses.
func (l Loop) gradients(b *Builder, n *Node, byOutput []*Node) []*Node {
	key := fmt.Sprint(n.ID)
	for i, g := range byOutput {
		if g != nil {
			key += fmt.Sprint(" ", i, ":", g.ID)
		}
	}
	if b.loopGradients[key] == nil {
		b.loopGradients[key] = l.transpose(b, n, byOutput)
	}
	return b.loopGradients[key]
}

// reach finds the results that a gradient arrives at, and the inputs that it goes on to, as nodes or else nil. A
// gradient by a carry arrives at that carry's result in the iteration before.
func (l Loop) reach(byOutput []*Node) (results, inputs []*Node) {
	results, inputs = make([]*Node, len(byOutput)), make([]*Node, len(l.inputs))
	var fresh []*Node
	for i, g := range byOutput {
		if g != nil {
			results[i], fresh = l.results[i], append(fresh, l.results[i])
		}
	}
	for len(fresh) > 0 {
		flow := ancestors(fresh, flows)
		fresh = nil
		for _, n := range flow {
			if input, ok := n.Op.(Input); ok {
				inputs[input.Field] = n
				if i := input.Field; i < l.Carries && results[i] == nil {
					results[i], fresh = l.results[i], append(fresh, l.results[i])
				}
			}
		}
	}
	return results, inputs
}

func (l Loop) transpose(b *Builder, n *Node, byOutput []*Node) []*Node {
	results, inputs := l.reach(byOutput)
	back := b.OpenLoop(l.Count, !l.Reverse)
	r := &reversal{Loop: l, node: n, open: back, site: b.Site, copies: map[*Node]*Node{}}

	// One iteration is differentiated in the body's own graph, from arguments that stand for those of back.
	inner := l.builder
	inner.Site, inner.simplify = b.Site, true
	standIn := func(outer *Node) *Node {
		made := inner.argument(outer.Type)
		r.copies[made] = outer
		return made
	}
	var seeds, targets []term
	var carried, summed, sliced []int // the operands that get a gradient, by kind
	for i, result := range results {
		switch g := byOutput[i]; {
		case result == nil:
		case i >= l.Carries:
			seeds = append(seeds, term{result, standIn(back.Slice(g))})
		default:
			if g == nil {
				g = b.Full(result.Type, 0)
			}
			seeds, carried = append(seeds, term{result, standIn(back.Carry(g))}), append(carried, i)
		}
	}
	for i, input := range inputs {
		switch {
		case input == nil || i < l.Carries:
		case i < l.Carries+l.Slices:
			sliced = append(sliced, i)
		default:
			summed = append(summed, i)
		}
	}
	operands := slices.Concat(carried, summed, sliced) // in the order of the outputs of back
	for _, i := range operands {
		target := term{of: inner.add(Input{i}, l.inputs[i].Type)}
		if slices.Contains(summed, i) {
			target.gradient = standIn(back.Carry(b.Full(target.of.Type, 0)))
		}
		targets = append(targets, target)
	}
	next := inner.pullBack(seeds, targets)
	for i, g := range next {
		if g == nil {
			next[i] = inner.Full(targets[i].of.Type, 0)
		}
	}

	byOperand := make([]*Node, len(n.In))
	for i, output := range back.Close(r.copy(b, next), 0) {
		if inputs[operands[i]] != nil {
			byOperand[operands[i]] = output
		}
	}
	return byOperand
}

// A reversal copies one iteration's gradients from the forward loop's body into the backward loop.
type reversal struct {
	Loop
	node   *Node // the forward loop's
	open   *OpenLoop
	site   Site
	copies map[*Node]*Node
	// computed holds the forward values: those that the results of the forward body depend on.
	computed map[*Node]bool
}

func (r *reversal) copy(b *Builder, roots []*Node) []*Node {
	r.computed = map[*Node]bool{}
	for _, n := range Ancestors(r.results...) {
		r.computed[n] = true
	}
	// In the program's order, so that an early value is stacked before a later one is found to follow from it.
	isMadeAgain := func(n *Node, _ int) bool { return !r.isForward(n) || isRemade(n) }
	for _, n := range ancestors(roots, isMadeAgain) {
		r.get(b, n)
	}
	copies := make([]*Node, len(roots))
	for i, n := range roots {
		copies[i] = r.copies[n]
	}
	return copies
}

func (r *reversal) isForward(n *Node) bool {
	return r.computed[n] || Is[Input](n) || Is[Pick](n) && r.computed[n.In[0]]
}

// isRemade reports whether the backward loop makes a forward value again from its operands, whatever those are.
// An inner loop runs again, or its residuals would be stacked for all iterations of the outer one.
func isRemade(n *Node) bool {
	switch n.Op.(type) {
	case Const, Iota, Random, Loop, Hint, Detach, distinct:
		return true
	case Pick:
		return Is[Loop](n.In[0])
	}
	return IsView(n)
}

// get returns a node of the forward body as the backward loop has it.
func (r *reversal) get(b *Builder, n *Node) *Node {
	if r.copies[n] != nil {
		return r.copies[n]
	}
	input, isInput := n.Op.(Input)
	switch {
	case Is[Counters](n):
		r.copies[n] = r.open.Counters(r.node.In[r.CountersInput()])
	case isInput && input.Field >= r.Carries+r.Slices:
		r.copies[n] = r.node.In[input.Field]
	case isInput && input.Field >= r.Carries:
		r.copies[n] = r.open.Slice(r.node.In[input.Field])
	case !r.isForward(n) || isRemade(n) || r.isCheap(n):
		for _, in := range n.In {
			r.get(b, in)
		}
		b.Site = r.site
		b.Site.Origin, b.Site.Full = n.Origin, n.Full
		r.copies[n] = b.copyExactly(n, func(in *Node) *Node { return r.copies[in] })
	default:
		r.copies[n] = r.open.Slice(r.residual(b, n))
	}
	return r.copies[n]
}

// isCheap reports whether a forward value follows, by a few elementwise operations, from what the backward loop has.
func (r *reversal) isCheap(n *Node) bool {
	const maxCost = 24 // in additions: about one transcendental function
	budget := maxCost
	var follows func(n *Node) bool
	follows = func(n *Node) bool {
		switch op := n.Op.(type) {
		case Const, Iota, Random:
			return true
		case Input:
			return op.Field >= r.Carries || r.copies[n] != nil
		case Fn:
			if r.copies[n] == nil {
				budget -= op.Cost()
			}
		default:
			if !IsView(n) {
				return r.copies[n] != nil
			}
		}
		isMissing := func(in *Node) bool { return !follows(in) }
		return r.copies[n] != nil || budget >= 0 && !slices.ContainsFunc(n.In, isMissing)
	}
	return Is[Fn](n) && follows(n)
}

// residual makes the forward loop stack a value, unless it does already, and returns the stack.
func (r *reversal) residual(b *Builder, n *Node) *Node {
	if !slices.Contains(r.results[r.Residuals:], n) {
		r.results = append(r.results, n)
	}
	b.Site = r.node.Site
	output := r.Residuals + slices.Index(r.results[r.Residuals:], n)
	return b.add(Pick{output}, stacked(r.Count, n.Type), r.node)
}
