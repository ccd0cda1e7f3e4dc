package eval

import (
	"slices"

	"tc/compiler/internal/builtin"
	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/lang"
)

const (
	intHelp  = "`/` always gives a float: divide with `//`, or convert with `int(x)`"
	noneHelp = "a function without `return` gives `none`"
)

func (e *evaluator) unary(x *lang.Unary) Value {
	if x.Op == "not" {
		return !e.condition(x.X)
	}
	v := e.eval(x.X)
	if isTensor(v) {
		return e.apply(x.Span(), []Value{v}, func(c *builtin.Context, args []Value) (Value, error) {
			return builtin.Unary(c, x.Op, args[0].(*graph.Node))
		})
	}
	switch v := v.(type) {
	case bool:
		if x.Op == "~" {
			return !v
		}
	case int64:
		if x.Op == "~" {
			return ^v
		}
	}
	if !isNumber(v) || x.Op == "~" {
		panic(diag.Errorf(x.Span(), "`%s` cannot take %s", x.Op, describe(v)))
	}
	if x.Op == "-" {
		return e.operate(x.Span(), "*", int64(-1), v)
	}
	return e.operate(x.Span(), "*", int64(1), v)
}

func (e *evaluator) binary(x *lang.Binary) Value {
	left := e.eval(x.X)
	if x.Op == "and" || x.Op == "or" {
		if truth(left, x.X.Span()) == (x.Op == "or") {
			return left
		}
		return e.eval(x.Y)
	}
	left = e.snapshot(left) // the right operand may `set` it
	return e.operate(x.Span(), x.Op, left, e.eval(x.Y))
}

// operate applies a binary operator other than `and` and `or`.
func (e *evaluator) operate(at diag.Span, op string, x, y Value) Value {
	e.at = at
	tensors := isTensor(x) || isTensor(y)
	switch {
	case op == "in" || op == "not in":
		items := e.items(y, at)
		return slices.ContainsFunc(items, func(item Value) bool { return e.equal(x, item) }) == (op == "in")
	case (op == "==" || op == "!=") && (!tensors || x == nil || y == nil):
		return e.equal(x, y) == (op == "==")
	case tensors && x != nil && y != nil:
		return e.apply(at, []Value{x, y}, func(c *builtin.Context, args []Value) (Value, error) {
			return builtin.Binary(c, op, args[0], args[1])
		})
	}
	var result Value
	if isNumber(x) && isNumber(y) {
		result = arithmetic(at, op, x, y)
	} else {
		result = e.onSequences(at, op, x, y)
	}
	if result == nil {
		d := diag.Errorf(at, "`%s` cannot take %s and %s", op, describe(x), describe(y))
		_, isList := x.([]Value)
		if x == nil || y == nil {
			d.Help = noneHelp
		} else if isList && op == "+" {
			d.Help = "to add one item, write `xs + [x]`"
		}
		panic(d)
	}
	return result
}

// equal compares at compile time. Models and functions equal only themselves.
func (e *evaluator) equal(x, y Value) bool {
	e.descend()
	defer func() { e.depth-- }()
	xs, xIsList := x.([]Value)
	ys, yIsList := y.([]Value)
	xText, xIsText := textOf(x)
	yText, yIsText := textOf(y)
	_, xIsVariable := x.(*variable)
	_, yIsVariable := y.(*variable)
	switch {
	case x == nil || y == nil:
		return x == nil && y == nil
	case xIsVariable && yIsVariable: // as in `p not in parameters(head)`
	case isTensor(x) || isTensor(y):
		panic(diag.Errorf(e.at, "tensors cannot be compared at compile time").
			WithHelp("compare them one by one with `==`, and combine the masks with `&` or `|`"))
	case xIsList || yIsList:
		return xIsList && yIsList && slices.EqualFunc(xs, ys, e.equal)
	case xIsText && yIsText:
		e.spend(len(xText) / bytesReadPerStep)
		return xText == yText
	case isNumber(x) && isNumber(y):
		return arithmetic(e.at, "==", x, y).(bool)
	}
	return x == y
}

// onSequences joins and repeats lists and strings. It returns nil for anything else.
func (e *evaluator) onSequences(at diag.Span, op string, x, y Value) Value {
	if op == "*" && isNumber(x) {
		x, y = y, x
	}
	xs, xIsList := x.([]Value)
	ys, yIsList := y.([]Value)
	times, yIsInt := intOf(y)
	xText, xIsText := textOf(x)
	yText, yIsText := textOf(y)
	switch {
	case op == "+" && xIsList && yIsList:
		return e.concat(at, xs, ys)
	case op == "*" && xIsList && yIsInt:
		n := int(max(0, min(times, maxLength+1)))
		e.reserve(at, n*len(xs))
		return slices.Repeat(xs, n*min(len(xs), 1))
	case op == "+" && xIsText && yIsText:
		checkLength(at, len(xText)+len(yText))
		e.spend((len(xText) + len(yText)) / bytesCopiedPerStep)
		if _, given := x.(flagText); given {
			return flagText(xText + yText)
		}
		return xText + yText
	}
	return nil
}

// concat joins two lists. So that `xs += [x]` in a loop takes linear time, it appends in place when no other list
// uses the array beyond the end of xs. listEnds maps an array's first element to the length of the longest list in
// it.
func (e *evaluator) concat(at diag.Span, xs, ys []Value) []Value {
	checkLength(at, len(xs)+len(ys))
	if len(xs) == 0 {
		return ys
	}
	if e.listEnds[&xs[0]] == len(xs) && len(xs)+len(ys) <= cap(xs) {
		e.spend(len(ys))
	} else {
		e.spend(len(xs) + len(ys))
		delete(e.listEnds, &xs[0])
		xs = slices.Clip(xs)
	}
	joined := append(xs, ys...)
	e.listEnds[&joined[0]] = len(joined)
	return joined
}
