package eval

import (
	"slices"

	"tc/compiler/internal/step"
	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// minimize checks its arguments, and has the block's step.Builder add the backward pass. That calls back for each
// parameter's update, which runs the optimizer's `update` function.
func minimize(e *evaluator, c *call) Value {
	args := c.match("loss", "opt", "clip_norm = none", "weight = none")
	b := e.trainBlock(c)
	if e.update != nil {
		panic(diag.Errorf(c.at, "`minimize` is not allowed inside an optimizer's `update`"))
	}
	e.refuseInScan(c.at, "`minimize`", onceHelp)
	outer := e.regions
	// An enclosing `no_grad` or `checkpoint` does not apply.
	e.setRegions(regions{evalMode: outer.evalMode, full: outer.full})
	loss := e.lossOf(args[0])
	optimizers, params := e.trainedBy(args[1], e.originAt(c.at).Span)
	objective := step.Objective{Loss: loss}
	if args[3].value != nil {
		objective.Weight = b.Cast(e.scalar(args[3], "`weight`"), tensor.F32)
	}
	for _, p := range params {
		objective.Params = append(objective.Params, p.Var)
	}
	e.checkFlow(loss, params, args[0].at)
	if args[2].value != nil {
		objective.ClipNorm = e.clipNorm(args[2])
	}

	b.Site.Origin = e.originAt(c.at)
	if b.firstLoss == nil {
		b.firstLoss = &graph.Result{Node: loss, Span: b.Site.Origin.Span}
	}
	known := len(b.step.Sums())
	b.step.Minimize(objective, func(i int, gradient *graph.Node) { e.runUpdate(optimizers[i], params[i], gradient, c) })
	for _, sum := range b.step.Sums()[known:] {
		e.addVariable(sum)
	}
	e.setRegions(outer)
	return nil
}

func (e *evaluator) clipNorm(arg *argument) *graph.Node {
	if f, ok := floatOf(arg.value); ok && (!(f > 0) || is[bool](arg.value)) {
		panic(diag.Errorf(arg.at, "`clip_norm` must be a number above 0, or `none`, not %s", describe(arg.value)))
	}
	return e.block.Cast(e.scalar(arg, "`clip_norm`"), tensor.F32)
}

func (e *evaluator) trainBlock(c *call) *block {
	b := e.currentBlock(c)
	if !b.isTrain {
		panic(diag.Errorf(c.at, "`%s` is not allowed in an eval block", c.name).
			WithHelp("move it to the `train` block"))
	}
	return b
}

func (e *evaluator) lossOf(arg *argument) *graph.Node {
	if m, ok := arg.value.(*instance); ok && m.isOptimizer() {
		panic(diag.Errorf(arg.at, "the loss comes first").WithHelp("write `minimize(loss, opt)`"))
	}
	loss := e.scalar(arg, "the loss")
	if loss.DType != tensor.F32 {
		panic(diag.Errorf(arg.at, "the loss must be f32, not %v", loss.Type).
			WithHelp("a count or a comparison has no gradient; use a loss such as `cross_entropy`"))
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
		panic(diag.Errorf(arg.at, "the optimizer has no parameters").
			WithHelp("give it a model that has a `param` or a layer among its fields"))
	}
	return optimizers, params
}

// checkFlow rejects a loss whose gradient reaches none of the parameters, or reaches an outdated value of one.
func (e *evaluator) checkFlow(loss *graph.Node, params []*variable, at diag.Span) {
	trained := map[*graph.Var]bool{}
	for _, p := range params {
		trained[p.Var] = true
	}
	isTarget := func(n *graph.Node) bool { return trained[graph.VarOf(n)] }
	flow := e.flow(loss)
	for _, n := range flow {
		if v := graph.VarOf(n); trained[v] && n != e.block.Read(v) {
			panic(errOutdated(at, e.block.Read(v)).
				WithHelp("compute the loss again after that, `detach` the earlier value, " +
					"or minimize the sum of the losses once"))
		}
	}
	if !slices.ContainsFunc(flow, isTarget) {
		panic(errUnreached(loss, isTarget, at, "the optimizer's parameters"))
	}
}

// flow is graph.Flow, counted against the limit on work.
func (e *evaluator) flow(loss *graph.Node) []*graph.Node {
	e.spend(e.block.Len() / visitsPerStep)
	return graph.Flow(loss)
}

// errUnreached explains a gradient that reaches no target, and names the operation that stops it, if there is one.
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
