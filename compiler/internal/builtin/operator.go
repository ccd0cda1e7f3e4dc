package builtin

import (
	"fmt"
	"math"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

var operators = map[string]func(c *call, x, y Value) node{
	"+":  applyIn(arithmeticType, graph.Add),
	"-":  applyIn(arithmeticType, graph.Sub),
	"*":  applyIn(arithmeticType, graph.Mul),
	"/":  applyIn(func(...Value) tensor.DType { return tensor.F32 }, graph.Div),
	"//": floorDivision(graph.FloorDiv),
	"%":  floorDivision(graph.Mod),
	"**": (*call).power,
	"==": applyIn(promote, graph.Equal),
	"!=": applyIn(promote, graph.NotEqual),
	"<":  applyIn(promote, graph.Less),
	"<=": applyIn(promote, graph.LessEqual),
	">":  swapped(applyIn(promote, graph.Less)),
	">=": swapped(applyIn(promote, graph.LessEqual)),
	"&":  bitwise(graph.And),
	"|":  bitwise(graph.Or),
}

// Binary applies + - * / // % ** @ == != < <= > >= & or |, where at least one operand is a tensor.
func Binary(context *Context, op string, x, y Value) (_ Value, err error) {
	defer catch(&err)
	c := &call{Context: context, name: "`" + op + "`"}
	for _, v := range []Value{x, y} {
		if _, ok := dtypeOf(v); !ok {
			return nil, mistake("%s cannot take %s and %s", c.name, describe(x), describe(y)).
				withHelp("%s", makeTensorHelp(v))
		}
	}
	if op == "@" {
		return c.product(x, y), nil
	}
	c.broadcast(x, y)
	c.warnOuterBroadcast(x, y)
	c.warnOuterBroadcast(y, x)
	return operators[op](c, x, y), nil
}

// Unary applies - + or ~ to a tensor.
func Unary(context *Context, op string, x *graph.Node) (Value, error) {
	c := &call{Context: context}
	switch {
	case op == "+":
		return c.as(x, arithmeticType(x)), nil
	case op == "-":
		return c.Apply(graph.Neg, c.as(x, arithmeticType(x))), nil
	case x.DType == tensor.F32:
		return nil, mistake("`~` takes bools or integers, not %v", x.Type).withHelp("compare first, as in ~(x > 0)")
	}
	return c.Apply(graph.Xor, x, c.Scalar(x.DType, -1)), nil
}

// warnOuterBroadcast warns of [n, 1] against [n], which gives [n, n] where the user probably meant [n].
func (c *call) warnOuterBroadcast(column, row Value) {
	x, _ := column.(node)
	y, _ := row.(node)
	if x == nil || y == nil || x.Rank() != 2 || y.Rank() != 1 {
		return
	}
	if n := y.Shape[0]; n > 1 && x.Shape[0] == n && x.Shape[1] == 1 {
		c.Warn(fmt.Sprintf("%s broadcasts %v against %v: the result is [%d, %d]", c.name, x.Shape, y.Shape, n, n),
			"to pair the elements, write squeeze(x, -1); if every pair is meant, write y[none]")
	}
}

// applyIn returns an operator that converts both operands to the type that joint chooses, and applies f.
func applyIn(joint func(...Value) tensor.DType, f graph.Fn) func(c *call, x, y Value) node {
	return func(c *call, x, y Value) node {
		d := joint(x, y)
		return c.Apply(f, c.as(x, d), c.as(y, d))
	}
}

func swapped(f func(c *call, x, y Value) node) func(c *call, x, y Value) node {
	return func(c *call, x, y Value) node { return f(c, y, x) }
}

func bitwise(f graph.Fn) func(c *call, x, y Value) node {
	return func(c *call, x, y Value) node {
		if promote(x, y) == tensor.F32 {
			panic(mistake("%s takes bools or integers, not %s and %s", c.name, describe(x), describe(y)).
				withHelp("compare first, in parentheses, as in (x > 0) & (y > 0)"))
		}
		return applyIn(promote, f)(c, x, y)
	}
}

// floorDivision returns `//` or `%`, which round the quotient down, as Python's do.
func floorDivision(f graph.Fn) func(c *call, x, y Value) node {
	return func(c *call, dividend, divisor Value) node {
		d := arithmeticType(dividend, divisor)
		x, y := c.as(dividend, d), c.as(divisor, d)
		if d == tensor.I32 {
			if v, ok := number(divisor); ok && v == 0 {
				panic(mistake("%s divides %v by zero", c.name, x.Type))
			}
			c.CheckDivisor(y)
		}
		return c.Apply(f, x, y)
	}
}

// power is `**`. Integer powers and common constant exponents avoid the Pow primitive.
func (c *call) power(base, exponent Value) node {
	const mostProducts = 8 // beyond it, the products' rounding errors exceed Pow's
	d := arithmeticType(base, exponent)
	e, known := number(exponent)
	if known && e < 0 {
		d = tensor.F32
	}
	x := c.as(base, d)
	switch {
	case !known && d == tensor.I32:
		return c.integerPower(x, c.as(exponent, d))
	case !known:
	case d == tensor.I32 || e == math.Trunc(e) && e > 0 && e <= mostProducts:
		return c.repeatedProduct(x, int(mustFit(exponent, tensor.I32)))
	case e == 0.5:
		return c.Apply(graph.Sqrt, x)
	case e == -0.5 || e == -1:
		return c.div(c.f32(1), c.power(x, -e))
	case e == -2: // the other order would overflow in its gradient
		return c.power(c.power(x, -1.0), 2.0)
	}
	return c.Apply(graph.Pow, x, c.as(exponent, d))
}

// repeatedProduct is x to the power n, by repeated squaring.
func (c *call) repeatedProduct(x node, n int) node {
	switch {
	case n == 0:
		return c.Full(x.Type, 1)
	case n == 1:
		return x
	case n%2 == 1:
		return c.mul(c.repeatedProduct(x, n-1), x)
	}
	return c.repeatedProduct(c.mul(x, x), n/2)
}

// integerPower is x to the power of an i32 tensor, by repeated squaring, since Pow would round. As in PyTorch, a
// negative exponent gives 0 unless x is 1 or -1.
func (c *call) integerPower(x, exponent node) node {
	whole := c.Apply(graph.Or, c.less(c.i32(-1), exponent), c.equal(c.Apply(graph.Abs, x), c.i32(1)))
	result := c.Cast(whole, tensor.I32)
	for bit := range 31 { // all but the sign bit
		set := c.Cast(c.Apply(graph.And, exponent, c.i32(1<<bit)), tensor.Bool)
		result, x = c.where(set, c.mul(result, x), result), c.mul(x, x)
	}
	return result
}
