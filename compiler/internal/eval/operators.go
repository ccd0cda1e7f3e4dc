package eval

import (
	"cmp"
	"math"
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
		panic(diag.Errorf(e.at, "tensors cannot be compared at compile time").WithHelp("compare them one by one with `==`, and combine the masks with `&` or `|`"))
	case xIsList || yIsList:
		return xIsList && yIsList && slices.EqualFunc(xs, ys, e.equal)
	case xIsText && yIsText:
		e.spend(len(xText) / 256)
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
		e.spend((len(xText) + len(yText)) / 16)
		if _, given := x.(givenText); given {
			return givenText(xText + yText)
		}
		return xText + yText
	}
	return nil
}

// concat takes time in proportion to ys alone when xs is the latest list made in its array, so
// that `xs += [x]` in a loop is linear. listEnds has, by their first slot, how full such arrays are.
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

// arithmetic is Python's, but ints have 64 bits. It returns nil if op does not take such numbers.
func arithmetic(at diag.Span, op string, x, y Value) Value {
	a, _ := floatOf(x)
	b, _ := floatOf(y)
	if b == 0 && (op == "/" || op == "//" || op == "%") || op == "**" && a == 0 && b < 0 {
		panic(diag.Errorf(at, "division by zero"))
	}
	i, xIsInt := intOf(x)
	j, yIsInt := intOf(y)
	if !xIsInt || !yIsInt || op == "/" || op == "**" && j < 0 {
		return floatArithmetic(at, op, a, b)
	}
	result, fits := intArithmetic(op, i, j)
	if !fits {
		panic(diag.Errorf(at, "%d %s %d does not fit in 64 bits", i, op, j).WithHelp("use floats, as in `2.0 ** 100`"))
	}
	_, xIsBool := x.(bool)
	_, yIsBool := y.(bool)
	if xIsBool && yIsBool && (op == "&" || op == "|") {
		return result != int64(0)
	}
	return result
}

func intArithmetic(op string, a, b int64) (result Value, fits bool) {
	switch op {
	case "+":
		return a + b, (a+b > a) == (b > 0)
	case "-":
		return a - b, (a-b < a) == (b > 0)
	case "*":
		return multiply(a, b)
	case "//", "%":
		quotient, remainder := a/b, a%b
		if remainder != 0 && (remainder < 0) != (b < 0) {
			quotient, remainder = quotient-1, remainder+b
		}
		if op == "%" {
			return remainder, true
		}
		return quotient, a != math.MinInt64 || b != -1
	case "**":
		if -1 <= a && a <= 1 {
			b = min(b, 2+b%2)
		}
		power := int64(1)
		for fits = true; fits && b > 0; b-- {
			power, fits = multiply(power, a)
		}
		return power, fits
	case "&":
		return a & b, true
	case "|":
		return a | b, true
	}
	return compare(op, a, b), true
}

func multiply(a, b int64) (product int64, fits bool) {
	return a * b, a == 0 || a*b/a == b && (a != -1 || b != math.MinInt64)
}

func floatArithmetic(at diag.Span, op string, a, b float64) Value {
	switch op {
	case "+":
		return a + b
	case "-":
		return a - b
	case "*":
		return a * b
	case "/":
		return a / b
	case "//", "%":
		remainder := math.Mod(a, b)
		if remainder != 0 && (remainder < 0) != (b < 0) {
			remainder += b
		}
		if op == "%" {
			return remainder
		}
		return math.Round((a - remainder) / b)
	case "**":
		if a < 0 && b != math.Trunc(b) {
			panic(diag.Errorf(at, "%v to the power %v is not a real number", a, b))
		}
		return math.Pow(a, b)
	}
	return compare(op, a, b)
}

func compare[T cmp.Ordered](op string, a, b T) Value {
	switch op {
	case "==":
		return a == b
	case "<":
		return a < b
	case "<=":
		return a <= b
	case ">":
		return a > b
	case ">=":
		return a >= b
	}
	return nil
}
