package graph

import (
	"fmt"
	"slices"

	"tc/internal/ir/tensor"
)

// Detach equals its operand, and stops gradients. By is what the user wrote: detach or no_grad.
type Detach struct{ By string }

// Name implements Op.
func (d Detach) Name() string { return d.By }

// Compute implements Computer.
func (Detach) Compute(in, out []tensor.Tensor) { copy(out[0].Data, in[0].Data) }

// Detach cuts x off from gradients.
func (b *Builder) Detach(x *Node, by string) *Node {
	if x.DType != tensor.F32 {
		return x
	}
	return b.add(Detach{by}, x.Type, x)
}

// A differentiable operation gives the gradient by one of its f32 operands, from the gradient g of its node n.
type differentiable interface {
	gradient(b *Builder, n, g *Node, operand int) *Node
}

// A jointlyDifferentiable operation has several outputs that carry gradients. It gives those by all its operands at
// once. In both lists, nil stands for none.
type jointlyDifferentiable interface {
	gradients(b *Builder, n *Node, byOutput []*Node) []*Node
}

// A sparse operation reads only part of its first operand, as a slice or a lookup does. It adds its gradient
// straight into that operand's running sum, which saves making a tensor that is mostly zeros.
type sparse interface {
	addGradient(b *Builder, n, g, sum *Node) *Node
}

// flows reports whether a gradient passes from a node to one of its operands.
func flows(n *Node, operand int) bool {
	return n.DType == tensor.F32 && n.In[operand].DType == tensor.F32 && n.Op.passesGradient(operand)
}

func errNoRule(n *Node) Misuse {
	return Misuse(fmt.Sprintf("a gradient would have to flow through %s, which has no rule for it", n.Op.Name()))
}

// Flow lists the nodes that a gradient of loss arrives at, in the program's order. It includes
// those where it ends: versions of variables, inputs, Detach and casts from integers.
func Flow(loss *Node) []*Node { return ancestors([]*Node{loss}, flows) }

// Cut explains why a gradient does not reach a target. It returns the last node in the flow of loss that
// depends on a target but passes it no gradient: a Detach, or the first integer result on the way, such as
// argmax's. It returns nil if there is none.
func Cut(loss *Node, isTarget func(*Node) bool) *Node {
	depends := make([]bool, loss.ID+1)
	dependent := func(n *Node) bool { return depends[n.ID] }
	for _, n := range Ancestors(loss) {
		depends[n.ID] = isTarget(n) || slices.ContainsFunc(n.In, dependent)
	}
	for _, n := range slices.Backward(Flow(loss)) {
		for i, in := range n.In {
			if _, ok := n.Op.(composite); ok || !dependent(in) || flows(n, i) {
				continue
			}
			for in.DType != tensor.F32 && !isTarget(in) {
				n, in = in, in.In[slices.IndexFunc(in.In, dependent)]
			}
			return n
		}
	}
	return nil
}

// Gradients differentiates an f32 scalar by each of the targets. The gradient by one that it does
// not reach is nil. It panics with a Misuse if one would flow through a primitive that has no rule.
func (b *Builder) Gradients(loss *Node, targets []*Node) []*Node {
	defer func(site Site, simplify bool) { b.Site, b.simplify = site, simplify }(b.Site, b.simplify)
	b.differentiations++
	b.simplify, b.Site.Stage, b.Site.Checkpoint, b.Site.Sweep = true, Backward, 0, b.differentiations

	wanted := make([]term, len(targets))
	for i, n := range targets {
		wanted[i].of = n
	}
	return b.pullBack([]term{{loss, b.Full(loss.Type, 1)}}, wanted)
}

// A term is a gradient, or a part of one, with the value that it belongs to.
type term struct{ of, gradient *Node }

// pullBack takes gradients back from the seeds' values, and returns each target's. Those are added to the gradient
// that the target starts with, if it has one. A target without a value is ignored.
func (b *Builder) pullBack(seeds, targets []term) []*Node {
	d := differentiation{b: b, states: make([]gradientState, b.count), byOutput: map[*Node][]*Node{}}
	for _, t := range targets {
		if t.of != nil {
			d.states[t.of.ID] = gradientState{target: true, wanted: true, sum: t.gradient}
		}
	}
	roots := make([]*Node, len(seeds))
	for i, seed := range seeds {
		roots[i] = seed.of
		d.states[seed.of.ID].sum = d.plus(d.states[seed.of.ID].sum, seed.gradient)
	}
	flow := ancestors(roots, flows)
	var inner []*Node // backward values that are now differentiated themselves
	for _, n := range flow {
		for i, in := range n.In {
			if d.states[in.ID].wanted && flows(n, i) {
				d.states[n.ID].wanted = true
				if n.Stage == Backward {
					inner = append(inner, n)
				}
			}
		}
	}
	makeForward(inner)
	for _, n := range slices.Backward(flow) {
		d.propagate(n)
	}
	gradients := make([]*Node, len(targets))
	for i, t := range targets {
		if t.of != nil {
			gradients[i] = d.states[t.of.ID].sum
		}
	}
	return gradients
}

// makeForward moves the backward pass that led to some values into the forward stage. To the differentiation that goes
// through it, that is what it is: its values are kept, cloned or recomputed like any others.
func makeForward(values []*Node) {
	for _, n := range ancestors(values, func(n *Node, operand int) bool { return n.In[operand].Phase == n.Phase }) {
		n.Stage, n.Sweep = Forward, 0
	}
}

// A differentiation is the state of one call of Gradients.
type differentiation struct {
	b      *Builder
	states []gradientState // by node ID
	// byOutput has the gradients of a jointlyDifferentiable node's outputs.
	byOutput map[*Node][]*Node
}

// plus adds a term to a sum, which is nil if it has none yet.
func (d *differentiation) plus(sum, term *Node) *Node {
	if sum == nil {
		return term
	}
	return d.b.Apply(Add, sum, term)
}

type gradientState struct {
	target bool  // the caller asked for its gradient
	wanted bool  // its gradient is needed: it is a target, or passes a gradient on to one
	sum    *Node // of the terms so far
}

// propagate hands a node's gradient, now complete, to its operands.
func (d *differentiation) propagate(n *Node) {
	state := &d.states[n.ID]
	if state.sum == nil && d.byOutput[n] == nil {
		return
	}
	d.b.Site.Origin, d.b.Site.Full = n.Origin, n.Full
	if op, ok := n.Op.(jointlyDifferentiable); ok {
		for i, g := range op.gradients(d.b, n, d.byOutput[n]) {
			if g != nil && d.states[n.In[i].ID].wanted {
				d.addTerm(n.In[i], g)
			}
		}
		return
	}
	state.sum = d.b.concatParts(state.sum)
	if pick, ok := n.Op.(Pick); ok && d.addToOutput(n.In[0], pick.Output, state.sum) {
		return
	}
	for _, i := range operandOrder(n) {
		in := n.In[i]
		to := &d.states[in.ID]
		if !to.wanted || !flows(n, i) {
			continue
		}
		switch op := n.Op.(type) {
		case sparse:
			if to.sum == nil {
				to.sum = d.b.Full(in.Type, 0)
			}
			to.sum = op.addGradient(d.b, n, state.sum, to.sum)
		case differentiable:
			d.addTerm(in, op.gradient(d.b, n, state.sum, i))
		default:
			panic(errNoRule(n))
		}
	}
}

// addToOutput adds to the gradient of one output of n, and reports whether n is jointlyDifferentiable.
func (d *differentiation) addToOutput(n *Node, output int, g *Node) bool {
	_, joint := n.Op.(jointlyDifferentiable)
	if joint && d.states[n.ID].wanted {
		if d.byOutput[n] == nil {
			d.byOutput[n] = make([]*Node, len(n.Outputs()))
		}
		d.byOutput[n][output] = d.plus(d.byOutput[n][output], g)
	}
	return joint
}

// operandOrder is the order in which a node's operands get their gradients. It matters for a convolution. A
// large filter's gradient comes last: by then nothing reads the filter, so its update can fuse with that
// kernel. A small filter's comes first, so that the other gradient can then reuse the image's memory.
func operandOrder(n *Node) []int {
	const smallFilterRatio = 4 // a filter is small if the other operand is over this many times its size
	if c, ok := n.Op.(Conv); ok && c.Makes != Filter {
		filter := map[ConvPart]int{Image: 0, Features: 1}[c.Makes]
		if n.In[filter].Bytes() < n.In[1-filter].Bytes()/smallFilterRatio {
			return []int{filter, 1 - filter}
		}
		return []int{1 - filter, filter}
	}
	order := make([]int, len(n.In))
	for i := range order {
		order[i] = i
	}
	return order
}

// addTerm adds a term to a node's gradient. A term passes straight through any view but a slice, so that a
// value used many times has one running sum, of its own size and layout.
func (d *differentiation) addTerm(n, term *Node) {
	for (IsView(n) && !Is[Slice](n) || Is[Hint](n)) && !d.states[n.ID].target {
		n, term = n.In[0], n.Op.(differentiable).gradient(d.b, n, term, 0)
	}
	d.states[n.ID].sum = d.plus(d.states[n.ID].sum, term)
}

func (Detach) wellTyped(n *Node) bool { return keepsType(n) }

func (Detach) passesGradient(int) bool { return false }
