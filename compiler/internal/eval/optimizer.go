package eval

import (
	"slices"

	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/lang"
)

// An update is one call of an optimizer's `update`.
type update struct {
	optimizer *instance
	param     *variable
	declared  map[*lang.Define]int // how often each `state` has run in this call
}

// A stateKey identifies a `state` of `update`, so that a later `minimize` with the same optimizer finds it again.
type stateKey struct {
	param *variable
	decl  *lang.Define
	nth   int // which run of decl it is, within one call of `update`
}

// startOptimizer records the parameters in the constructor's first argument, and returns the other arguments.
func (e *evaluator) startOptimizer(m *instance, c *call) []argument {
	first := slices.IndexFunc(c.args, func(a argument) bool { return a.name == "" || a.name == "params" })
	if first < 0 {
		panic(diag.Errorf(c.at, "`%s` needs what it trains as its first argument", c.name).
			WithHelp("write `%s(net, ...)`", c.name))
	}
	arg := &c.args[first]
	if n, ok := arg.value.(*graph.Node); ok && graph.VarOf(n) != nil {
		panic(diag.Errorf(arg.at, "this is a snapshot of a parameter, not the parameter itself").
			WithHelp("name it by its own path"))
	}
	held, _ := e.variablesIn(e.modelArgument(c, arg))
	for _, h := range held {
		if h.Kind == graph.Parameter && !h.frozen {
			m.trains = append(m.trains, h.variable)
		}
	}
	for _, v := range e.leaves(arg.value) {
		if v, ok := v.(*variable); ok && v.Kind != graph.Parameter {
			panic(diag.Errorf(arg.at, "`%s` is a state, which no optimizer trains", v.path()).
				WithHelp("declare it with `param`"))
		}
	}
	m.origin, m.states = e.originAt(c.at), map[stateKey]*variable{}
	e.optimizers = append(e.optimizers, m)
	return slices.Delete(slices.Clone(c.args), first, first+1)
}

// runUpdate calls the optimizer's `update` with a parameter and its gradient, and assigns the result to the
// parameter.
func (e *evaluator) runUpdate(optimizer *instance, p *variable, gradient *graph.Node, c *call) {
	e.update = &update{optimizer, p, map[*lang.Define]int{}}
	updater := optimizer.function("update")
	args := []argument{{value: e.snapshot(p), at: c.at}, {value: gradient, at: c.at}}
	result := e.invoke(updater, &call{at: c.at, id: mix(c.id, uint64(p.number)), args: args})
	e.update = nil
	if t, ok := typeOf(result); !ok || !t.Equal(p.Computed()) {
		d := diag.Errorf(c.at, "the `update` of `%s` must return the new value of `%s`, which is %v, not %s",
			optimizer.typeName(), p.Name, p.Computed(), describe(result))
		if f, ok := updater.(*function); ok {
			d = d.WithNote(f.decl.Name.Span(), "it is declared here")
		}
		panic(d)
	}
	e.change(p, e.node(&argument{value: result, at: c.at}, ""), c.at)
}

// optimizerState is a `state` in `update`, which exists once for each parameter.
func (e *evaluator) optimizerState(s *lang.Define) *variable {
	u := e.update
	key := stateKey{u.param, s, u.declared[s]}
	u.declared[s]++
	if v := u.optimizer.states[key]; v != nil {
		return v
	}
	initial := e.node(&argument{value: e.eval(s.Value), at: s.Value.Span()}, "the initial value of `"+s.Name.Text+"`")
	v := e.newVariable(graph.OptimizerState, initial.Type, u.optimizer.origin)
	v.label, v.forParam = label{u.optimizer, s.Name.Text, permanent}, u.param
	u.optimizer.states[key] = v

	e.at, e.initOptim.Site.Origin = s.Span(), v.Origin
	e.initOptim.assign(v, e.copyToInit(initial, map[*graph.Node]*graph.Node{}))
	return v
}

// copyToInit copies a node of the step, with all that it depends on, into the graph that initialises the
// optimizers. made holds the copies so far.
func (e *evaluator) copyToInit(n *graph.Node, made map[*graph.Node]*graph.Node) *graph.Node {
	if v := graph.VarOf(n); v != nil {
		return e.initOptim.Read(v)
	}
	if graph.Is[graph.Input](n) || n.Stage == graph.Backward && len(n.In) > 0 {
		panic(diag.Errorf(e.at,
			"a state's initial value cannot depend on the gradient, since it is computed before the first step").
			WithHelp("start from `zeros_like(p)`, and use `where(step == 0, g, ...)` for the first update"))
	}
	if made[n] == nil {
		e.descend()
		r := graph.Rewriter{Builder: e.initOptim.Builder}
		made[n] = r.Remake(n, func(in *graph.Node) *graph.Node { return e.copyToInit(in, made) })
		e.depth--
	}
	return made[n]
}

// checkParameters rejects a `set` of a trained parameter, and warns of parameters that no loss reaches. It runs
// once every `minimize` and `set` is known.
func (e *evaluator) checkParameters() {
	for _, v := range e.variables {
		if v.setAt.File != nil && v.minimizedAt.File != nil {
			panic(diag.Errorf(v.setAt, "`%s` is trained by an optimizer, so `set` cannot change it", v.Name).
				WithNote(v.minimizedAt, "it is trained here").
				WithHelp("leave it out of the optimizer, or make the change in an optimizer's `update`"))
		}
	}
	if e.program.Train == nil {
		return
	}
	for _, optimizer := range e.optimizers {
		var unreached []string
		for _, p := range optimizer.trains {
			if p.Use != graph.Trained {
				p.Use, unreached = graph.Unreached, append(unreached, p.Name)
			}
		}
		switch at := optimizer.origin.Span; {
		case unreached == nil:
		case optimizer.used:
			const help = "use them in the loss, " +
				"or leave them out of the optimizer with `parameters(net, exclude = ...)`"
			e.warn(diag.Errorf(at, "no loss reaches %s of this optimizer: %s",
				plural(len(unreached), "parameter"), joinFirstFew(unreached)).WithHelp(help))
		default:
			e.warn(diag.Errorf(at, "no loss reaches the parameters of this optimizer, since no `minimize` uses it").
				WithHelp("add `minimize(loss, %s)` to the train block", optimizer.path()))
		}
	}
}
