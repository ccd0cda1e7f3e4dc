package eval

import (
	"strconv"

	"tc/compiler/internal/builtin"
	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/lang"
)

func (e *evaluator) eval(x lang.Expr) Value {
	e.descend()
	v := e.evalNode(x)
	e.depth--
	return v
}

func (e *evaluator) evalNode(x lang.Expr) Value {
	switch x := x.(type) {
	case *lang.Name:
		return e.lookup(x)
	case *lang.Int:
		return int64(x.Value)
	case *lang.Float:
		return x.Value
	case *lang.String:
		return x.Value
	case *lang.Bool:
		return x.Value
	case *lang.None:
		return nil
	case *lang.Paren:
		return e.eval(x.X)
	case *lang.List:
		items := make([]Value, len(x.Items))
		for i, item := range x.Items {
			items[i] = e.eval(item)
		}
		return items
	case *lang.Comprehension:
		return e.comprehension(x)
	case *lang.Unary:
		return e.unary(x)
	case *lang.Binary:
		return e.binary(x)
	case *lang.Conditional:
		if e.condition(x.Cond) {
			return e.eval(x.Then)
		}
		return e.eval(x.Else)
	case *lang.Call:
		return e.evalCall(x)
	case *lang.Field:
		return e.field(e.eval(x.X), x)
	case *lang.Index:
		return e.index(x)
	}
	panic(diag.Errorf(x.Span(), "`%s` is only allowed in a tensor's index", x.Span().Text()))
}

func (e *evaluator) condition(x lang.Expr) bool { return truth(e.eval(x), x.Span()) }

// truth converts a compile-time value to a bool, as Python does.
func truth(v Value, at diag.Span) bool {
	if isTensor(v) {
		panic(diag.Errorf(at, "a condition must be known at compile time, and this is %s", describe(v)).
			WithHelp("choose between tensors with `where(condition, a, b)`, " +
				"combine masks with `&`, `|` and `~`, and test for presence with `!= none`"))
	}
	if f, ok := floatOf(v); ok {
		return f != 0
	}
	if text, ok := textOf(v); ok {
		return text != ""
	}
	if list, ok := v.([]Value); ok {
		return len(list) > 0
	}
	if o, ok := v.(*object); ok {
		return len(o.keys) > 0
	}
	return v != nil
}

func (e *evaluator) comprehension(x *lang.Comprehension) Value {
	f, outer := e.frame, e.frame.scope
	f.scope = outer.child(localScope)
	items := []Value{}
	// from runs the first clause, and the rest inside it. It returns false, so that no loop stops early.
	var from func(clauses []*lang.Clause) bool
	from = func(clauses []*lang.Clause) bool {
		e.descend()
		switch {
		case len(clauses) == 0:
			items = append(items, e.eval(x.Item))
			checkLength(x.Span(), len(items))
		case clauses[0].Target != nil:
			e.loop(clauses[0].Target, clauses[0].X, func() bool { return from(clauses[1:]) })
		case e.condition(clauses[0].X):
			from(clauses[1:])
		}
		e.depth--
		return false
	}
	from(x.Clauses)
	f.scope = outer
	return items
}

func (e *evaluator) field(x Value, field *lang.Field) Value {
	v, definition, ok := e.findField(x, field)
	if !ok {
		panic(e.errNoField(x, field))
	}
	e.observe(field.Name.Span(), definition, v)
	return v
}

// findField looks up `x.name`, and where that name was bound. A list's items are fields too, as in `layers.0`.
func (e *evaluator) findField(x Value, field *lang.Field) (v Value, definition diag.Span, ok bool) {
	name := field.Name.Text
	var members *scope
	switch x := x.(type) {
	case *module:
		members = x.scope
	case *instance:
		members = x.scope
	case *object:
		return x.member(name, field.Name.Span()), definition, true
	case *source:
		v, ok = x.part(field.Name)
	case *graph.Node, *formula, *variable:
		v, ok = e.attribute(x, field)
	}
	if members != nil {
		if b := members.own(name); b != nil && b.isMember() {
			return b.value, b.span, true
		}
	}
	if items, isList := itemsOf(x); isList {
		if i, err := strconv.Atoi(name); err == nil && i < len(items) {
			return items[i], definition, true
		}
	}
	return v, definition, ok
}

func (e *evaluator) attribute(x Value, field *lang.Field) (v Value, ok bool) {
	v = e.apply(field.Span(), []Value{x}, func(c *builtin.Context, args []Value) (v Value, err error) {
		v, ok, err = builtin.Attribute(c, args[0].(*graph.Node), field.Name.Text)
		return v, err
	})
	return v, ok
}
