package eval

import (
	"slices"
	"strconv"

	"tc/internal/base/diag"
	"tc/internal/ir/graph"
)

// An instance is a model, a Sequential or an optimizer, once constructed.
type instance struct {
	label
	class *function // nil for a Sequential
	scope *scope    // its arguments, fields and functions
	items []Value   // of a Sequential

	imported *imported // of a model from `pytorch.model`

	cachedPath string // see pathOf
	cachedAt   int    // the evaluator's labelVersion at that time

	// Of an optimizer:
	origin *graph.Origin
	trains []*variable
	states map[stateKey]*variable
	used   bool // by a `minimize`
}

func (m *instance) isSequential() bool { return m.class == nil }
func (m *instance) isOptimizer() bool  { return m.class != nil && m.class.decl.Keyword == "optimizer" }

func (m *instance) typeName() string {
	if m.isSequential() {
		return "Sequential"
	}
	return m.class.decl.Name.Text
}

// TypeName describes the value in messages.
func (m *instance) TypeName() string { return "an instance of `" + m.typeName() + "`" }

// members yields the items, fields and arguments, with their names. Arguments come last, so that a value which is
// both a field and an argument is named after the field.
func (m *instance) members(yield func(string, Value) bool) {
	for i, item := range m.items {
		if !yield(strconv.Itoa(i), item) {
			return
		}
	}
	if m.scope == nil {
		return
	}
	for _, arguments := range []bool{false, true} {
		for _, b := range m.scope.ordered {
			if b.isMember() && (b.kind == argumentName) == arguments && !yield(b.name, b.value) {
				return
			}
		}
	}
}

// nameMembers names each member of m that has no name yet, such as a model made in m's argument list.
func (e *evaluator) nameMembers(m *instance) {
	for key, v := range m.members {
		e.offerLabel(v, label{m, key, permanent})
	}
}

// construct makes an instance of a model or an optimizer, by running its body.
func (e *evaluator) construct(class *function, c *call) *instance {
	m := &instance{class: class, label: label{key: class.decl.Name.Text}, scope: class.scope.child(instanceScope)}
	m.scope.instance = m
	args := c.args
	if m.isOptimizer() {
		args = e.startOptimizer(m, c)
	}
	given := e.matchParams(class, c, args)
	e.enter(c, m.scope)
	e.bindParams(class, given)
	e.run(class.decl.Body.Stmts)
	if m.isOptimizer() && m.function("update") == nil {
		panic(diag.Errorf(class.decl.Name.Span(), "the optimizer `%s` has no `update`", c.name).
			WithHelp("add `fn update(p, g) { return p - lr * g }`"))
	}
	e.nameMembers(m)
	e.leave()
	return m
}

// function returns the callable member of that name, or nil.
func (m *instance) function(name string) Value {
	if b := m.scope.own(name); b != nil && isCallable(b.value) {
		return b.value
	}
	return nil
}

func (e *evaluator) callInstance(m *instance, c *call) Value {
	c.name = "forward"
	if m.isSequential() {
		return e.callSequential(m, c)
	}
	if m.imported != nil {
		return e.callImported(m, c)
	}
	forward := m.function("forward")
	if forward == nil {
		panic(diag.Errorf(c.at, "`%s` has no `forward`, so it cannot be called", m.typeName()).
			WithNote(m.class.decl.Name.Span(), "it is declared here").
			WithHelp("add `fn forward(x) { ... }` to the model"))
	}
	e.descend()
	result := e.invoke(forward, c)
	e.depth--
	return result
}

// sequential is nn.Sequential, which takes a list or separate items.
func sequential(e *evaluator, c *call) Value {
	items := c.positional()
	if len(items) == 1 && is[[]Value](items[0]) {
		items = items[0].([]Value)
	}
	for i, item := range items {
		f, isFunction := item.(*function)
		if isClass := isFunction && f.decl.Keyword == "model"; isClass || !isCallable(item) {
			d := diag.Errorf(c.at, "item %d of a Sequential must be an instance of a model, or a function, not %s",
				i, describe(item))
			if isClass {
				d = d.WithHelp("make an instance: `%s(...)`", f.decl.Name.Text)
			} else if is[[]Value](item) {
				d.Help = "join lists with `+`"
			}
			panic(d)
		}
	}
	return e.newSequential(items)
}

func (e *evaluator) newSequential(items []Value) *instance {
	e.spend(len(items))
	m := &instance{label: label{key: "Sequential"}, items: items}
	e.nameMembers(m)
	return m
}

func (e *evaluator) callSequential(m *instance, c *call) Value {
	x := c.match("x")[0].value
	frame := e.enter(c, e.frame.scope)
	frame.call, frame.origin = nil, frame.caller.origin // its items are called from the user's line
	if m.isNamed() {
		frame.path = e.pathOf(m)
	}
	for i, item := range m.items {
		x = e.invoke(item, &call{at: c.at, id: mix(c.id, uint64(i)), args: []argument{{value: x, at: c.at}}})
	}
	e.leave()
	return x
}

// modelArgument returns an argument's value, which must be a model, a variable, or a list of those.
func (e *evaluator) modelArgument(c *call, arg *argument) Value {
	for _, v := range e.leaves(arg.value) {
		m, isInstance := v.(*instance)
		f, isFunction := v.(*function)
		isClass := isFunction && f.decl.Keyword == "model"
		// A list of layers may also hold none, or a function such as `relu`.
		isItem := is[[]Value](arg.value) && (v == nil || isCallable(v) && !isClass)
		if isInstance && !m.isOptimizer() || is[*variable](v) || isItem {
			continue
		}
		d := diag.Errorf(arg.at, "`%s` takes a model, a parameter or a list of those first, not %s",
			c.name, describe(v))
		if isClass {
			d = d.WithHelp("make an instance first: `net = %s(...)`", f.decl.Name.Text)
		} else if isTensor(v) {
			d.Help = "declare a trainable tensor with `param name = ...`"
		}
		panic(d)
	}
	return arg.value
}

// listVariables is `parameters` or `states`.
func listVariables(kind graph.VarKind) func(*evaluator, *call) Value {
	return func(e *evaluator, c *call) Value {
		args := c.match("m", "match = none", "exclude = none")
		held, _ := e.variablesIn(e.modelArgument(c, args[0]))
		held = slices.DeleteFunc(held, func(h heldVariable) bool { return h.Kind != kind })
		fullName := func(h heldVariable) []string { return []string{h.path()} }
		matched, excluded := e.selected(args[1], held, fullName), e.selected(args[2], held, fullName)
		list := []Value{}
		for _, h := range held {
			if (args[1].value == nil || matched[h.variable]) && !excluded[h.variable] {
				list = append(list, h.variable)
			}
		}
		return list
	}
}
