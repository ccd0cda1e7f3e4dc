package graph

// This file builds a Loop. Its body is first made in the enclosing graph, from arguments that stand for one
// iteration's values. What depends on those is then moved into a graph of its own. All else stays where it is, so
// invariants are hoisted without being looked for.

import (
	"fmt"
	"math"
	"slices"

	"tc/internal/ir/tensor"
)

// An argument stands for a carry or a slice while a body is being built. Its operand, if it has one, is where the
// values come from. No finished graph has an argument.
type argument struct{ serial int }

func (argument) Name() string            { return "scan's argument" }
func (argument) wellTyped(*Node) bool    { return false }
func (argument) passesGradient(int) bool { return false }

func (b *Builder) argument(t tensor.Type, source ...*Node) *Node {
	return b.add(argument{b.count}, t, source...)
}

// An OpenLoop is a loop whose body is being built.
type OpenLoop struct {
	b       *Builder
	site    Site
	count   int
	reverse bool

	carries, slices []*Node // the arguments; a carry without elements is a constant
	counters        *Node   // the argument that random draws read, if any

	// The Builder as it was before the loop.
	firstID, checks int
	draws           *Node
}

// OpenLoop starts a loop of count iterations.
func (b *Builder) OpenLoop(count int, reverse bool) *OpenLoop {
	return &OpenLoop{
		b: b, site: b.Site, count: count, reverse: reverse, firstID: b.count, checks: len(b.checks), draws: b.draws,
	}
}

// Carry adds a value that is passed from each iteration to the next, and returns it as an iteration sees it.
func (l *OpenLoop) Carry(first *Node) *Node {
	l.carries = append(l.carries, l.b.argument(first.Type, first))
	return l.carries[len(l.carries)-1]
}

// Slice returns an iteration's part of xs, whose first axis is the loop's.
func (l *OpenLoop) Slice(xs *Node) *Node {
	require(xs.Rank() > 0 && xs.Shape[0] == l.count, "this loop", xs)
	l.slices = append(l.slices, l.b.argument(tensor.Type{DType: xs.DType, Shape: xs.Shape[1:]}, xs))
	return l.slices[len(l.slices)-1]
}

// Counters returns an iteration's row of a table of counters, which is what the body's random draws must read.
func (l *OpenLoop) Counters(table *Node) *Node {
	if l.counters == nil {
		l.counters = l.b.argument(CountType, table)
	}
	return l.counters
}

// DrawAnew gives each iteration random numbers of its own, by moving the seed in steps that the loop's identity sets.
func (l *OpenLoop) DrawAnew(identity uint64) {
	b, shape := l.b, tensor.Shape{l.count, CountType.Shape[0]}
	i32 := func(v int32) *Node { return b.Scalar(tensor.I32, float64(v)) }
	stepOf := func(word int32, step uint64) *Node {
		return b.zeroUnless(b.Apply(Equal, b.Positions(shape, 1), i32(word)), i32(int32(step)|1))
	}
	steps := b.Apply(Add, stepOf(0, identity), stepOf(1, identity>>32))
	moved := b.Apply(Mul, b.Apply(Add, b.Positions(shape, 0), i32(1)), steps)
	b.draws = l.Counters(b.Apply(Add, b.drawCounters(), moved))
}

// OutsideLoops makes random draws those of the step, and not of an open loop's iteration, until undo is called.
func (b *Builder) OutsideLoops() (undo func()) {
	draws := b.draws
	b.draws = nil
	return func() { b.draws = draws }
}

// Abandon ends the body without making a loop.
func (l *OpenLoop) Abandon() {
	l.b.Site, l.b.draws, l.b.checks = l.site, l.draws, l.b.checks[:l.checks]
}

// Close ends the body. results are the carries' next values and then the values to stack, of which the last few are
// residuals (see Body). It returns an output for each.
func (l *OpenLoop) Close(results []*Node, residuals int) []*Node {
	b := l.b
	checks := slices.Clone(b.checks[l.checks:])
	l.Abandon()

	outputs := make([]*Node, len(results))
	body := &Body{Count: l.count, Reverse: l.reverse, builder: NewBuilder()}
	var roots, carries []*Node
	var from []int // for each root, its place in outputs
	for i, result := range results {
		isCarry := i < len(l.carries)
		require(!isCarry || result.Equal(l.carries[min(i, len(l.carries)-1)].Type), "this carry", result)
		switch {
		case isCarry && result.Shape.Elements() == 0:
			outputs[i] = result
		case isCarry && l.count == 0:
			outputs[i] = l.carries[i].In[0]
		case l.count == 0 || result.Shape.Elements() == 0:
			outputs[i] = b.Full(stacked(l.count, result.Type), 0)
		case isCarry:
			carries = append(carries, l.carries[i])
			fallthrough
		default:
			roots, from = append(roots, result), append(from, i)
		}
	}
	if l.count == 0 {
		return outputs
	}
	varies := l.varying()
	for _, check := range checks {
		if varies(check.Node) {
			roots = append(roots, check.Node)
		}
	}
	body.Residuals = len(roots) - residuals
	loop := b.add(Loop{body}, tensor.Type{DType: tensor.F32}, l.extract(body, carries, roots, varies)...)
	for output, i := range from {
		outputs[i] = b.pick(loop, output)
	}
	next := len(from)
	for _, check := range checks {
		if varies(check.Node) {
			check = b.overIterations(check, b.pick(loop, next))
			next++
		}
		b.checks = append(b.checks, check)
	}
	return outputs
}

// varying returns a function that reports whether a node depends on this loop's arguments.
func (l *OpenLoop) varying() func(*Node) bool {
	known := map[*Node]bool{l.counters: true}
	for _, n := range slices.Concat(l.carries, l.slices) {
		known[n] = Is[argument](n)
	}
	var varies func(n *Node) bool
	varies = func(n *Node) bool {
		if n.ID < l.firstID {
			return false
		}
		if _, ok := known[n]; !ok {
			known[n] = slices.ContainsFunc(n.In, varies)
		}
		return known[n]
	}
	return varies
}

// isFreeInBody reports whether an invariant is made in the body all the same. It costs nothing there, and the
// passes need to see it: a broadcast's gradient, for one, should be summed before it is accumulated.
// Until differentiation that includes a transposed weight, whose gradient is then summed in the weight's own layout.
func (l *OpenLoop) isFreeInBody(n *Node) bool {
	switch n.Op.(type) {
	case Const, Iota, Hint, Expand:
		return true
	}
	return Is[Permute](n) && !l.b.simplify || IsView(n) && l.isFreeInBody(n.In[0])
}

// extract copies the nodes that vary, from the roots back to the arguments, into a body. It returns the operands.
func (l *OpenLoop) extract(body *Body, carries, roots []*Node, varies func(*Node) bool) (operands []*Node) {
	inside := func(n *Node) bool { return !Is[argument](n) && (varies(n) || l.isFreeInBody(n)) }
	nodes := ancestors(roots, func(n *Node, _ int) bool { return inside(n) })
	to, copies := body.builder, map[*Node]*Node{}
	input := func(n, operand *Node) {
		to.Site = n.Site
		copies[n], operands = to.Input(Field{Name: fmt.Sprint(len(operands)), Type: n.Type}), append(operands, operand)
	}
	for _, n := range carries {
		input(n, n.In[0])
	}
	for _, n := range nodes {
		if Is[argument](n) && varies(n) && copies[n] == nil && n != l.counters {
			input(n, n.In[0])
		}
	}
	if body.Draws = slices.Contains(nodes, l.counters); body.Draws {
		input(l.counters, l.counters.In[0])
		copies[l.counters] = to.counters()
	}
	body.Carries, body.Slices = len(carries), len(operands)-len(carries)
	for _, n := range nodes {
		switch {
		case inside(n):
			to.Site = n.Site
			copies[n] = to.copyExactly(n, func(in *Node) *Node { return copies[in] })
		case !varies(n):
			input(n, n)
		}
	}
	for _, n := range roots {
		body.results = append(body.results, copies[n])
	}
	body.inputs = to.inputs
	return operands
}

// overIterations makes one result for the host from the stack of each iteration's.
func (b *Builder) overIterations(r Result, rows *Node) Result {
	defer func(site Site) { b.Site = site }(b.Site)
	b.Site.ForPrint = r.Node.ForPrint
	if r.Kind == Summary {
		r.Node, r.Iterations = b.joinSummaries(rows), r.Iterations*rows.Shape[0]
		return r
	}
	// Of an index check, the first that failed. If none did, any will do.
	failed := b.Apply(NotEqual, b.Slice(rows, 1, 0, 1, 1), b.Scalar(tensor.I32, math.MaxInt32))
	r.Node = b.Reshape(b.Gather(rows, b.ArgMax(b.Cast(failed, tensor.I32), 0), 0), rows.Shape[1:])
	return r
}
