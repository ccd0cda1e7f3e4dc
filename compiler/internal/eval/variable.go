package eval

import (
	"slices"
	"strings"

	"tc/compiler/internal/builtin"
	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
	"tc/lang"
)

// A variable is a parameter or a state itself, rather than its value at some point.
type variable struct {
	*graph.Var
	label
	number   int       // in the order of creation
	forParam *variable // the parameter, if this is an optimizer's state for one

	load   *program.Load // that gives its initial value, if any
	frozen bool          // PyTorch had requires_grad off for it, so optimizers leave it out

	storedAt    diag.Span // the `store` that chose its format, if any
	setAt       diag.Span // a `set` in a block, if there is one
	minimizedAt diag.Span // a `minimize` that trains it, if there is one
}

func (v *variable) kindName() string {
	if v.Kind == graph.Parameter {
		return "parameter"
	}
	return "state"
}

// An initializer is one assignment before the first step. Its value is a formula or a variable.
type initializer struct {
	variable *variable
	value    Value
}

func (e *evaluator) newVariable(kind graph.VarKind, t tensor.Type, origin *graph.Origin) *variable {
	return e.addVariable(&graph.Var{Kind: kind, Type: t, Origin: origin})
}

func (e *evaluator) addVariable(v *graph.Var) *variable {
	if len(e.variables) >= maxVariables {
		panic(diag.Errorf(e.at, "the program has more than the limit of %d parameters and states", maxVariables))
	}
	added := &variable{Var: v, number: len(e.variables), label: label{key: v.Name}}
	e.variables, e.program.Vars = append(e.variables, added), append(e.program.Vars, v)
	return added
}

func (e *evaluator) requireTopLevel(at diag.Span, what string) {
	if e.block != nil {
		panic(diag.Errorf(at, "%s is not allowed inside a step", what).
			WithHelp("a block runs at every step; " +
				"do this once, at top level or in a model's body, and use the name here"))
	}
}

// defineVariable is `param` or `state`.
func (e *evaluator) defineVariable(s *lang.Define) {
	kind := graph.State
	if owner := e.frame.scope.owner(); s.Keyword == "param" {
		kind = graph.Parameter
	} else if e.update != nil {
		e.bind(s.Name, e.optimizerState(s), declared)
		return
	} else if owner != nil && owner.isOptimizer() {
		kind = graph.OptimizerState
	}
	e.requireTopLevel(s.Span(), "making a "+strings.Replace(s.Keyword, "param", "parameter", 1))
	v := e.declare(kind, s.Name.Text, e.eval(s.Value), s.Span(), s.Value.Span())
	e.bind(s.Name, v, declared)
	e.nameAfter(s.Name.Text, v)
}

// declare makes a variable with an initial value.
func (e *evaluator) declare(kind graph.VarKind, name string, value Value, at, valueAt diag.Span) *variable {
	if f, ok := floatOf(value); ok && kind == graph.Parameter {
		value = f
	}
	value = e.tensor(value, valueAt, "the initial value of `"+name+"`")
	t, _ := typeOf(value)
	if kind == graph.Parameter && t.DType != tensor.F32 {
		panic(diag.Errorf(valueAt, "a parameter must be f32, not %v", t).
			WithHelp("cast it with `f32(x)`, or make it a `state`"))
	}
	v := e.newVariable(kind, t, e.originAt(at))
	v.key = name
	e.initializers = append(e.initializers, initializer{v, value})
	return v
}

// set changes a variable in a block. At top level, it changes the variable's initial value.
func (e *evaluator) set(s *lang.Assign) {
	targets, several := s.Target.(*lang.List)
	if !several {
		v := e.settable(s.Target)
		if s.Op == "=" {
			e.setTo(v, e.eval(s.Value), s)
			return
		}
		old := e.snapshot(v)
		e.setTo(v, e.operate(s.Span(), strings.TrimSuffix(s.Op, "="), old, e.eval(s.Value)), s)
		return
	}
	if e.block == nil {
		panic(diag.Errorf(targets.Span(), "at top level, `set` takes one name"))
	}
	values := e.mapLeaves(e.unpacked(targets, e.eval(s.Value)), e.snapshot).([]Value)
	for i, target := range targets.Items {
		e.setTo(e.settable(target), values[i], s)
	}
}

// settable evaluates the target of a `set`, which must be a variable.
func (e *evaluator) settable(target lang.Expr) *variable {
	value := e.eval(target)
	if v, ok := value.(*variable); ok {
		return v
	}
	written := target.Span().Text()
	d := diag.Errorf(target.Span(), "`set` changes a state or a parameter, and `%s` is %s", written, describe(value))
	n, isNode := value.(*graph.Node)
	switch {
	case is[*lang.Index](target) && isTensor(value):
		d.Help = "a state is set whole: write `set s = where(mask, new, s)`"
	case isNode && graph.VarOf(n) != nil && e.update != nil:
		d.Help = "`update` returns the parameter's new value"
	case isNode && graph.VarOf(n) != nil:
		d = d.WithHelp("`%s` holds a snapshot of the value; "+
			"set it by its own name or path, or through a loop variable", written)
	default:
		d.Help = "declare it with `state` to keep it between steps, or leave out `set` to bind the name again"
	}
	panic(d)
}

// setTo checks the type of a variable's new value, and assigns it.
func (e *evaluator) setTo(v *variable, value Value, s *lang.Assign) {
	want := v.Computed()
	// A number takes the type of a scalar variable: any number for f32, and otherwise an int or a bool that fits.
	f, isNumeric := floatOf(value)
	if isNumeric && len(v.Shape) == 0 && (want.DType == tensor.F32 || !is[float64](value) && v.DType.Round(f) == f) {
		value = e.apply(s.Span(), nil, func(c *builtin.Context, _ []Value) (Value, error) {
			return c.Full(want, f), nil
		})
	}
	value = e.tensor(value, s.Value.Span(), "the new value")
	if t, _ := typeOf(value); !t.Equal(want) {
		d := diag.Errorf(s.Span(), "the %s `%s` is %v, and cannot be set to %v", v.kindName(), v.path(), want, t)
		if slices.Equal(t.Shape, v.Shape) {
			d = d.WithHelp("cast the value with `%v(x)`, or declare it with an initial value that is %v",
				want.DType, t.DType)
		} else {
			d.Help = "`set` keeps the shape, and does not broadcast: use `expand`, `reshape` or `zeros_like`"
		}
		panic(d)
	}
	if e.block == nil {
		e.initializers = append(e.initializers, initializer{v, value})
		return
	}
	e.refuseInScan(s.Span(), "`set`", "pass the value on in the carry, and `set` it after the `scan`; "+
		"call a layer that keeps statistics in `eval_mode`")
	n := e.snapshot(value).(*graph.Node)
	e.block.Site.Origin = e.originAt(s.Span())
	e.change(v, n, s.Span())
	v.setAt = e.block.Site.Origin.Span
}

// buildInitialization makes the two graphs that run before the first step.
func (e *evaluator) buildInitialization() {
	weights := newTarget()
	for _, i := range e.initializers {
		t := weights
		if i.variable.Kind == graph.OptimizerState {
			t = e.initOptim
		}
		e.at = i.variable.Origin.Span
		n := e.realize(i.value, t).(*graph.Node)
		t.Site.Origin = i.variable.Origin
		t.assign(i.variable, n)
	}
	e.program.Init = weights.Finish(nil)
	e.program.InitOptimizers = e.initOptim.Finish(nil)
	e.program.Share()
}

// load is `load`, which takes a model's initial values from a file. Those replace the variables' initializers, and
// any earlier `load` of them.
func load(e *evaluator, c *call) Value {
	args := c.match("m", "path", `prefix = ""`, "ignore = []", "fresh = []", "rename = []")
	e.requireTopLevel(c.at, "`load`")
	held, instances := e.variablesIn(e.modelArgument(c, args[0]))
	l := &program.Load{Path: e.path(args[1]), Ignore: e.texts(args[3]), Span: e.originAt(c.at).Span}
	l.Names, l.Renames = map[*graph.Var]string{}, e.renamesOf(args[5])
	l.Members, l.Adapters = map[*graph.Var]string{}, adaptersIn(held, instances)
	if args[2].value != nil {
		l.Prefix = args[2].text()
	}
	namesOf := func(h heldVariable) []string { return []string{h.innerPath, l.Prefix + h.innerPath, h.path()} }
	fresh := e.selected(args[4], held, namesOf)
	for _, h := range held {
		l.Members[h.Var] = l.Prefix + h.innerPath
		if fresh[h.variable] {
			l.Ignore = append(l.Ignore, l.Prefix+h.innerPath)
			continue
		}
		if earlier := h.load; earlier != nil {
			earlier.Ignore = append(earlier.Ignore, earlier.Names[h.Var])
			delete(earlier.Names, h.Var)
		}
		h.load, l.Names[h.Var] = l, l.Prefix+h.innerPath
	}
	e.spend(len(e.initializers) / comparisonsPerStep)
	e.initializers = slices.DeleteFunc(e.initializers, func(i initializer) bool { return i.variable.load == l })
	e.program.Loads = append(e.program.Loads, l)
	return nil
}
