package eval

import (
	"slices"

	"tc/compiler/internal/builtin"
	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// grad is `grad(loss, xs)`. A value that the loss does not depend on gets zeros, but it is an error if the loss
// depends on none of them.
func grad(e *evaluator, c *call) Value {
	args := c.match("loss", "xs")
	b := e.currentBlock(c)
	loss := e.lossOf(args[0])
	var targets []*graph.Node
	wanted := map[*graph.Node]bool{}
	for _, v := range e.leaves(args[1].value) {
		if t, ok := typeOf(v); !ok || t.DType != tensor.F32 {
			panic(diag.Errorf(args[1].at, "`grad` differentiates by f32 tensors, not by %s", describe(v)).
				WithHelp("give a tensor or a list of them, such as `parameters(net)`"))
		}
		n := e.snapshot(v).(*graph.Node)
		targets, wanted[n] = append(targets, n), true
		if graph.VarOf(n) == nil && !graph.Is[graph.Input](n) && !slices.ContainsFunc(e.gradTypes, n.Equal) {
			e.gradTypes = append(e.gradTypes, n.Type)
		}
	}
	isTarget := func(n *graph.Node) bool { return wanted[n] }
	flow := e.flow(loss)
	e.checkVersions(flow, targets, args[0].at)
	if !slices.ContainsFunc(flow, isTarget) {
		panic(errUnreached(loss, isTarget, args[0].at, "the values given to `grad`"))
	}
	b.Site.Origin = e.originAt(c.at)
	gradients, next := b.Gradients(loss, targets), 0
	return e.mapLeaves(args[1].value, func(Value) Value {
		g := gradients[next]
		if g == nil {
			g = b.Full(targets[next].Type, 0)
		}
		next++
		if e.regions.noGrad {
			return b.Detach(g, "no_grad")
		}
		return b.Distinct(g)
	})
}

// checkVersions rejects a gradient by a variable's current value, if the loss used only an earlier one.
func (e *evaluator) checkVersions(flow, targets []*graph.Node, at diag.Span) {
	latest := map[*graph.Var]int{} // the ID of the last version in the flow
	for _, n := range flow {
		if v := graph.VarOf(n); v != nil {
			latest[v] = n.ID
		}
	}
	for _, n := range targets {
		if id, used := latest[graph.VarOf(n)]; used && id < n.ID {
			panic(errOutdated(at, n).WithHelp("call `grad` before that, or compute the loss again after it"))
		}
	}
}

func errOutdated(at diag.Span, current *graph.Node) *diag.Diagnostic {
	return diag.Errorf(at, "this loss was computed from an outdated value of `%s`", graph.VarOf(current).Name).
		WithNote(current.Origin.Span, "it has changed since, here")
}

// keepDistinct keeps an operation's results from merging with equal nodes, if `grad` may differentiate by them.
func (e *evaluator) keepDistinct(result Value) Value {
	if e.distinctTypes == nil {
		return result
	}
	return e.mapLeaves(result, func(v Value) Value {
		if n, ok := v.(*graph.Node); ok && slices.ContainsFunc(e.distinctTypes, n.Equal) {
			return e.block.Distinct(n)
		}
		return v
	})
}

func detach(e *evaluator, c *call) Value {
	arg := c.match("x")[0]
	if !is[[]Value](arg.value) && !isNumber(arg.value) {
		e.tensor(arg.value, arg.at, "the argument of `detach`")
	}
	return e.apply(c.at, []Value{arg.value}, func(c *builtin.Context, args []Value) (Value, error) {
		return e.detached(c.Builder, args[0], "detach"), nil
	})
}

// detached cuts a node, or each in a list, off from gradients.
func (e *evaluator) detached(b *graph.Builder, v Value, by string) Value {
	return e.mapLeaves(v, func(v Value) Value {
		if n, ok := v.(*graph.Node); ok {
			return b.Detach(n, by)
		}
		return v
	})
}
