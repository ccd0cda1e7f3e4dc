package eval

import (
	"slices"
	"strings"

	"tc/internal/base/diag"
	"tc/lang"
)

// regions says which of `no_grad`, `eval_mode`, `full_precision` and `checkpoint` are open, here or in a caller.
type regions struct {
	noGrad, evalMode, full bool
	checkpoint             int // the number of the innermost `checkpoint`, or 0
}

// run executes statements, and reports whether one of them returned.
func (e *evaluator) run(stmts []lang.Stmt) (returned bool) {
	e.descend()
	e.spend(len(stmts) / visitsPerStep)
	e.declareFunctions(stmts)
	for _, s := range stmts {
		returned = e.exec(s)
		if returned {
			break
		}
	}
	e.depth--
	return returned
}

// declareFunctions binds functions, models and optimizers first, so that they can be used before
// they are declared.
func (e *evaluator) declareFunctions(stmts []lang.Stmt) {
	s := e.frame.scope
	for _, stmt := range stmts {
		decl, ok := stmt.(*lang.Func)
		if !ok {
			continue
		}
		if old := s.own(decl.Name.Text); old != nil && old.kind == definition && old.span != decl.Name.Span() {
			panic(diag.Errorf(decl.Name.Span(), "`%s` is declared twice", decl.Name.Text).
				WithNote(old.span, "the other one is here"))
		}
		e.bind(decl.Name, &function{decl, s}, definition)
	}
}

func (e *evaluator) exec(stmt lang.Stmt) (returned bool) {
	e.at = stmt.Span()
	e.spend(1)
	switch s := stmt.(type) {
	case *lang.Assign:
		if s.Set {
			e.set(s)
		} else {
			e.assign(s)
		}
	case *lang.ExprStmt:
		e.evalForEffect(s.X)
	case *lang.Return:
		if !e.frame.canReturn {
			panic(diag.Errorf(s.Span(), "`return` is only allowed in a function").
				WithHelp("a model computes in `fn forward(x) { ... }`; " +
					"a block gives results with `report` or `output`"))
		}
		e.frame.returnedAt = s.Span()
		if s.Value != nil {
			e.frame.result = e.eval(s.Value)
		}
		return true
	case *lang.If:
		for _, branch := range s.Branches {
			if e.condition(branch.Cond) {
				return e.run(branch.Body.Stmts)
			}
		}
		return s.Else != nil && e.run(s.Else.Stmts)
	case *lang.For:
		returned = e.loop(s.Target, s.X, func() bool { return e.run(s.Body.Stmts) })
		e.finalizeLoopNames()
	case *lang.Region:
		return e.region(s)
	case *lang.Define:
		if s.Keyword == "const" {
			e.defineConst(s)
		} else {
			e.defineVariable(s)
		}
	case *lang.Import:
		e.importModule(s)
	case *lang.Block:
		e.defineBlock(s)
	case *lang.Input:
		e.defineInput(s)
	}
	return returned
}

// evalForEffect evaluates an expression statement, and warns that its value is unused. A call gets no warning,
// since it may set states, unless it is a built-in's that returns a tensor.
func (e *evaluator) evalForEffect(x lang.Expr) {
	v := e.eval(x)
	if call, ok := x.(*lang.Call); ok {
		callee := call.Func
		if method, ok := callee.(*lang.Field); ok {
			callee = method.Name
		}
		if !isTensor(v) || !e.isBuiltIn(callee.Span().Text()) {
			return
		}
	}
	e.warn(diag.Errorf(x.Span(), "this value is not used").
		WithHelp("values never change in place: bind it to a name, or `return` it"))
}

func (e *evaluator) region(s *lang.Region) bool {
	outer, inner := e.regions, e.regions
	switch s.Keyword {
	case "no_grad":
		inner.noGrad = true
	case "eval_mode":
		inner.evalMode = true
	case "full_precision":
		inner.full = true
	default:
		e.checkpoints++
		inner.checkpoint = e.checkpoints
	}
	e.setRegions(inner)
	returned := e.run(s.Body.Stmts)
	e.setRegions(outer)
	return returned
}

func (e *evaluator) setRegions(r regions) {
	e.regions = r
	if e.block != nil {
		e.block.Site.Checkpoint, e.block.Site.Full = r.checkpoint, r.full || e.update != nil
	}
}

// loop runs body for each item of a list, until it returns true.
func (e *evaluator) loop(target, list lang.Expr, body func() bool) (stopped bool) {
	items := e.items(e.eval(list), list.Span())
	f, id := e.frame, e.frame.id
	f.loops++
	var bound []*binding
	growth := e.newLoopGrowth()
	for i, item := range items {
		e.checkLoopGrowth(&growth, i, len(items), list.Span())
		e.spend(1)
		bound = bound[:0]
		e.unpack(target, item, func(name *lang.Name, v Value) { bound = append(bound, e.bind(name, v, loopName)) })
		f.id = mix(id, ^uint64(i)) // complemented, so as not to be taken for the number of a call
		stopped = body()
		if stopped {
			break
		}
	}
	for _, b := range bound {
		if b.kind == loopName {
			b.kind = finishedLoopName
		}
	}
	f.loops--
	f.id = id
	return stopped
}

// items is what a loop over v visits.
func (e *evaluator) items(v Value, at diag.Span) []Value {
	items, ok := itemsOf(v)
	if ok {
		return items
	}
	d := diag.Errorf(at, "expected a list, not %s", describe(v))
	switch _, isSource := v.(*source); {
	case isSource:
		d.Help = "a block is one step, and the run repeats it: write `train fit(data = source) { input x: ... }`"
	case isTensor(v):
		d.Help = "`unbind(x, dim)` gives the list of a tensor's slices"
	case isNumber(v):
		d.Help = "`range(n)` gives the list 0 to n - 1"
	}
	panic(d)
}

// unpack matches a value with a name, or with a list of targets.
func (e *evaluator) unpack(target lang.Expr, v Value, bind func(*lang.Name, Value)) {
	list, ok := target.(*lang.List)
	if !ok {
		bind(target.(*lang.Name), v)
		return
	}
	for i, item := range e.unpacked(list, v) {
		e.unpack(list.Items[i], item, bind)
	}
}

// unpacked returns the items of v, which must be as many as the targets.
func (e *evaluator) unpacked(targets *lang.List, v Value) []Value {
	items, ok := itemsOf(v)
	if !ok || len(items) != len(targets.Items) {
		d := diag.Errorf(targets.Span(), "cannot unpack %s into %s", describe(v), plural(len(targets.Items), "name"))
		if isTensor(v) {
			d.Help = "`unbind`, `chunk` and `split` make a list of a tensor, and `x.shape` is its sizes"
		}
		panic(d)
	}
	return items
}

func (e *evaluator) assign(s *lang.Assign) {
	var v Value
	if list, ok := s.Value.(*lang.List); ok && list.Open == "" && is[*lang.List](s.Target) {
		items := make([]Value, len(list.Items))
		for i, item := range list.Items {
			items[i] = e.snapshot(e.eval(item)) // a later item may `set` it
		}
		v = items
	} else if s.Op == "=" {
		v = e.eval(s.Value)
	} else {
		e.checkNotVariable(s.Target.(*lang.Name), s.Op)
		old := e.snapshot(e.eval(s.Target))
		v = e.operate(s.Span(), strings.TrimSuffix(s.Op, "="), old, e.eval(s.Value))
	}
	e.at = s.Span()
	e.unpack(s.Target, v, func(name *lang.Name, v Value) {
		shadowsArgument := e.checkNotVariable(name, s.Op)
		v = e.snapshot(v)
		e.bind(name, v, assigned).unread = shadowsArgument
		e.nameAfter(name.Text, v)
	})
}

// checkNotVariable rejects an assignment that looks as if it changed a parameter or a state. A function's argument
// that holds one may be assigned to, like any other argument; the result is true in that case.
func (e *evaluator) checkNotVariable(name *lang.Name, op string) (isArgument bool) {
	s := e.frame.scope
	b, home := s.find(name.Text)
	if b == nil {
		return false
	}
	v, ok := b.value.(*variable)
	switch {
	case !ok, s.kind == instanceScope && home != s && op == "=":
		return false
	case b.kind == declared,
		b.kind == loopName && home == s,
		b.kind == assigned && home != s && home.kind != localScope:
		panic(diag.Errorf(name.Span(), "`%s` is a %s, which `%s` does not change", name.Text, v.kindName(), op).
			WithHelp("use `set %s %s ...` to change it, or choose another name for a new value", name.Text, op))
	}
	return b.kind == argumentName && home == s && s.kind == localScope
}

// warnUnread warns of an argument that held a variable, and was assigned a value that nothing read. The user
// probably meant `set`.
func (e *evaluator) warnUnread(s *scope) {
	if i := slices.IndexFunc(s.ordered, func(b *binding) bool { return b.unread }); i >= 0 {
		b := s.ordered[i]
		e.warn(diag.Errorf(b.span,
			"this binds the name `%s` again, and leaves the parameter or state as it was", b.name).
			WithHelp("use `set %s = ...` to change it", b.name))
	}
}
