package eval

import (
	"slices"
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

func truth(v Value, at diag.Span) bool {
	if isTensor(v) {
		panic(diag.Errorf(at, "a condition must be known at compile time, and this is %s", describe(v)).
			WithHelp("choose between tensors with `where(condition, a, b)`, combine masks with `&`, `|` and `~`, and test for presence with `!= none`"))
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
	return v != nil
}

func (e *evaluator) comprehension(x *lang.Comprehension) Value {
	f, outer := e.frame, e.frame.scope
	f.scope = outer.child(localScope)
	items := []Value{}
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

func (e *evaluator) findField(x Value, field *lang.Field) (v Value, definition diag.Span, ok bool) {
	name := field.Name.Text
	var members *scope
	switch x := x.(type) {
	case *module:
		members = x.scope
	case *instance:
		members = x.scope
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

func (e *evaluator) index(x *lang.Index) Value {
	v := e.eval(x.X)
	if isTensor(v) && len(x.Items) > 0 {
		return e.indexTensor(v, x)
	}
	items, ok := itemsOf(v)
	if !ok || len(x.Items) != 1 {
		d := diag.Errorf(x.Span(), "%s cannot be indexed", describe(v))
		if ok || isTensor(v) {
			d.Message += " by " + plural(len(x.Items), "item")
		} else if name, isName := x.X.(*lang.Name); isName && dtypes[name.Text] == v && v != nil {
			d = d.WithHelp("a type is only for annotations and `input`; make a tensor with `zeros(..., dtype = %s)`", name.Text)
		}
		panic(d)
	}
	if s, ok := x.Items[0].(*lang.Slice); ok {
		part := e.slice(items, s)
		if _, ok := v.(*instance); ok {
			return e.newSequential(part)
		}
		return part
	}
	i := e.position(x.Items[0])
	if i < -len(items) || i >= len(items) {
		panic(diag.Errorf(x.Span(), "index %d is outside a list of %s", i, plural(len(items), "item")))
	}
	return items[(i+len(items))%len(items)]
}

func (e *evaluator) position(x lang.Expr) int {
	return asPosition(e.eval(x), x.Span())
}

func asPosition(v Value, at diag.Span) int {
	i, ok := intOf(v)
	if !ok {
		d := diag.Errorf(at, "a list's index must be an int, not %s", describe(v))
		if isTensor(v) {
			d.Help = "a list is indexed at compile time; `stack(xs)[i]` chooses at run time"
		} else if isNumber(v) {
			d.Help = intHelp
		}
		panic(d)
	}
	return int(i)
}

// slice follows Python's rules.
func (e *evaluator) slice(items []Value, s *lang.Slice) []Value {
	bounds := e.sliceBounds(s)
	n, step := len(items), 1
	if bounds[2] != nil {
		step = max(-n-1, min(asPosition(bounds[2], s.Step.Span()), n+1))
	}
	if step == 0 {
		panic(diag.Errorf(s.Span(), "a slice's step cannot be 0"))
	}
	low, high := 0, n
	ends := [2]int{low, high}
	if step < 0 {
		low, high = -1, n-1
		ends = [2]int{high, low}
	}
	for k := range ends {
		if bounds[k] != nil {
			i := asPosition(bounds[k], s.Span())
			if i < 0 {
				i += n
			}
			ends[k] = max(low, min(i, high))
		}
	}
	if step == 1 {
		return slices.Clip(items[ends[0]:max(ends[0], ends[1])])
	}
	part := []Value{}
	for i := ends[0]; (ends[1]-i)*step > 0; i += step {
		part = append(part, items[i])
	}
	e.spend(len(part))
	return part
}

func (e *evaluator) sliceBounds(s *lang.Slice) []Value {
	bounds := make([]Value, 3)
	for i, part := range []lang.Expr{s.Start, s.Stop, s.Step} {
		if part != nil {
			bounds[i] = e.eval(part)
		}
	}
	return bounds
}

func (e *evaluator) indexTensor(v Value, x *lang.Index) Value {
	args := append(make([]Value, 0, 1+len(x.Items)), v)
	for _, item := range x.Items {
		switch item := item.(type) {
		case *lang.Ellipsis:
			args = append(args, nil)
		case *lang.Slice:
			args = append(args, e.sliceBounds(item))
		default:
			args = append(args, e.eval(item))
		}
	}
	return e.apply(x.Span(), args, func(c *builtin.Context, args []Value) (Value, error) {
		subscripts := make([]builtin.Subscript, len(x.Items))
		for i, arg := range args[1:] {
			switch x.Items[i].(type) {
			case *lang.Ellipsis:
				subscripts[i].Ellipsis = true
			case *lang.Slice:
				bounds := arg.([]Value)
				subscripts[i] = builtin.Subscript{IsSlice: true, Start: bounds[0], Stop: bounds[1], Step: bounds[2]}
			default:
				subscripts[i].Value = arg
			}
		}
		return builtin.Index(c, args[0].(*graph.Node), subscripts)
	})
}
