package eval

import (
	"slices"

	"tc/compiler/internal/builtin"
	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

func minimize(e *evaluator, c *call) Value {
	args := c.match("loss", "opt", "clip_norm = none", "weight = none")
	b := e.trainBlock(c)
	if e.update != nil {
		panic(diag.Errorf(c.at, "`minimize` is not allowed inside an optimizer's `update`"))
	}
	if b.Accumulate > 1 && b.firstLoss != nil {
		panic(diag.Errorf(c.at, "a block with `accumulate` has only one `minimize`").
			WithNote(b.firstLoss.Span, "the first is here").WithHelp("minimize the sum of the losses, with a list of optimizers"))
	}
	outer := e.regions
	e.setRegions(regions{evalMode: outer.evalMode})
	loss := e.lossOf(args[0])
	optimizers, params := e.trainedBy(args[1], e.originAt(c.at).Span)
	weight := b.Scalar(tensor.F32, 1)
	if args[3].value != nil {
		weight = b.Cast(e.scalar(args[3], "`weight`"), tensor.F32)
	}

	current := make([]*graph.Node, len(params))
	for i, p := range params {
		current[i] = e.snapshot(p).(*graph.Node)
	}
	e.checkFlow(loss, params, args[0].at)
	b.Site.Origin = e.originAt(c.at)
	gradients := b.Gradients(loss, current)
	result := graph.Result{Kind: graph.Loss, Name: "loss", Node: loss, Span: b.Site.Origin.Span}
	if b.results = append(b.results, result); b.firstLoss == nil {
		b.firstLoss = &result
	}
	if args[3].value != nil && (b.Accumulate > 1 || e.Ranks > 1) {
		b.results = append(b.results, graph.Result{Kind: graph.Weight, Node: weight, Span: result.Span})
	}
	if b.Accumulate > 1 {
		gradients = e.accumulate(params, gradients, weight)
	} else if e.Ranks > 1 {
		gradients = b.Average(gradients, weight, e.Ranks)
	}

	b.Site.Stage = graph.Update
	if args[2].value != nil {
		e.clip(gradients, args[2])
	}
	for i, p := range params {
		if gradients[i] != nil {
			p.Use = graph.Trained
			e.runUpdate(optimizers[i], p, gradients[i], c)
		}
	}
	b.Site.Phase = graph.Phase{Round: b.Site.Round + 1}
	e.setRegions(outer)
	return nil
}

func (e *evaluator) trainBlock(c *call) *block {
	b := e.currentBlock(c)
	if !b.isTrain {
		panic(diag.Errorf(c.at, "`%s` is not allowed in an eval block, which has no gradients", c.name).WithHelp("move it to the `train` block"))
	}
	return b
}

func (e *evaluator) lossOf(arg *argument) *graph.Node {
	if m, ok := arg.value.(*instance); ok && m.isOptimizer() {
		panic(diag.Errorf(arg.at, "the loss comes first").WithHelp("write `minimize(loss, opt)`"))
	}
	loss := e.scalar(arg, "the loss")
	if loss.DType != tensor.F32 {
		panic(diag.Errorf(arg.at, "the loss must be f32, not %v", loss.Type).WithHelp("a count or a comparison has no gradient; use a loss such as `cross_entropy`"))
	}
	return loss
}

// trainedBy lists the parameters of one or more optimizers, and the optimizer of each.
func (e *evaluator) trainedBy(arg *argument, at diag.Span) (optimizers []*instance, params []*variable) {
	owners := map[*variable]*instance{}
	for _, v := range e.leaves(arg.value) {
		m, ok := v.(*instance)
		if !ok || !m.isOptimizer() {
			panic(diag.Errorf(arg.at, "`minimize` needs an optimizer, not %s", describe(v)).
				WithHelp("make one at top level: `opt = optim.AdamW(net, lr = 1e-3)`"))
		}
		m.used = true
		e.spend(len(m.trains))
		for _, p := range m.trains {
			if other := owners[p]; other != nil {
				panic(diag.Errorf(arg.at, "both `%s` and `%s` train `%s`", other.path(), m.path(), p.Name).
					WithHelp("give them disjoint parameters, with `parameters(net, match = ...)` and `exclude`"))
			}
			owners[p], p.minimizedAt = m, at
			optimizers, params = append(optimizers, m), append(params, p)
		}
	}
	if len(params) == 0 {
		panic(diag.Errorf(arg.at, "the optimizer has no parameters").WithHelp("give it a model that has a `param` or a layer among its fields"))
	}
	return optimizers, params
}

// checkFlow refuses a loss whose gradient reaches none of the parameters, or an outdated value of one.
func (e *evaluator) checkFlow(loss *graph.Node, params []*variable, at diag.Span) {
	trained := map[*graph.Var]bool{}
	for _, p := range params {
		trained[p.Var] = true
	}
	isTarget := func(n *graph.Node) bool { return trained[graph.VarOf(n)] }
	flow := e.flow(loss, isTarget, at)
	for _, n := range flow {
		if v := graph.VarOf(n); trained[v] && n != e.block.Read(v) {
			panic(errOutdated(at, e.block.Read(v)).
				WithHelp("compute the loss again after that, `detach` the earlier value, or minimize the sum of the losses once"))
		}
	}
	if !slices.ContainsFunc(flow, isTarget) {
		panic(errUnreached(loss, isTarget, at, "the optimizer's parameters"))
	}
}

// flow is graph.Flow, for a loss whose gradient does not have to pass through a `grad`.
func (e *evaluator) flow(loss *graph.Node, isTarget func(*graph.Node) bool, at diag.Span) []*graph.Node {
	e.spend(e.block.Len() / 8)
	flow := graph.Flow(loss)
	grads := slices.DeleteFunc(slices.Clone(flow), func(n *graph.Node) bool { return n.Op != graph.Detach{By: "grad"} || isTarget(n) })
	if slices.ContainsFunc(graph.Ancestors(grads...), isTarget) {
		panic(diag.Errorf(at, "this gradient would flow through `grad`, which cannot be differentiated again").
			WithNote(grads[0].Origin.Span, "`grad` is called here").WithHelp("use its result as a constant: `detach(grad(...))`"))
	}
	return flow
}

func errUnreached(loss *graph.Node, isTarget func(*graph.Node) bool, at diag.Span, targets string) *diag.Diagnostic {
	d := diag.Errorf(at, "the loss reaches none of %s", targets)
	cut := graph.Cut(loss, isTarget)
	if cut == nil {
		return d.WithHelp("the loss is not computed from them: check that it uses the same model")
	}
	name := cut.Op.Name()
	if !graph.Is[graph.Detach](cut) {
		name = cut.Origin.Span.Text()
	}
	d.Message += ": `" + name + "` cuts the gradient"
	d = d.WithNote(cut.Origin.Span, "the gradient stops here")
	switch name {
	case "no_grad":
		return d.WithHelp("compute the loss outside `no_grad`")
	case "detach":
		return d.WithHelp("remove the `detach`")
	}
	return d.WithHelp("an integer or a bool has no gradient; compute the loss from the scores themselves")
}

func (e *evaluator) accumulate(params []*variable, gradients []*graph.Node, weight *graph.Node) []*graph.Node {
	vars := make([]*graph.Var, len(params))
	for i, p := range params {
		vars[i] = p.Var
	}
	means, sums := e.block.Builder.Accumulate(vars, gradients, weight, e.Ranks)
	for _, sum := range sums {
		e.addVariable(sum)
	}
	return means
}

// clip scales the gradients so that their joint norm is at most the limit, as clip_grad_norm_ does.
func (e *evaluator) clip(gradients []*graph.Node, arg *argument) {
	if f, ok := floatOf(arg.value); ok && (!(f > 0) || is[bool](arg.value)) {
		panic(diag.Errorf(arg.at, "`clip_norm` must be a number above 0, or `none`, not %s", describe(arg.value)))
	}
	b := e.block
	limit := b.Cast(e.scalar(arg, "`clip_norm`"), tensor.F32)
	var squares *graph.Node
	// Backwards, which is the order in which the gradients are made.
	for _, g := range slices.Backward(gradients) {
		if g == nil {
			continue
		}
		sum := b.Reshape(b.Reduce(graph.Add, b.Apply(graph.Mul, g, g), 1<<g.Rank()-1), nil)
		if squares != nil {
			sum = b.Apply(graph.Add, squares, sum)
		}
		squares = sum
	}
	if squares == nil {
		return
	}
	norm := b.Apply(graph.Add, b.Apply(graph.Sqrt, squares), b.Scalar(tensor.F32, 1e-6))
	scale := b.Apply(graph.Min, b.Apply(graph.Div, limit, norm), b.Scalar(tensor.F32, 1))
	for i, g := range gradients {
		if g != nil {
			gradients[i] = b.Apply(graph.Mul, g, scale)
		}
	}
}

// grad gives zeros for a value that the loss does not reach, unless it reaches none.
func grad(e *evaluator, c *call) Value {
	args := c.match("loss", "xs")
	b := e.trainBlock(c)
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
	flow := e.flow(loss, isTarget, args[0].at)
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
		return b.Detach(g, "grad")
	})
}

// checkVersions refuses a gradient by a variable's value, if the loss used only an earlier one.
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

// distinguished gives an operation's results an identity, if `grad` may be asked about them.
func (e *evaluator) distinguished(result Value) Value {
	if e.distinctTypes == nil || !e.block.isTrain {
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
