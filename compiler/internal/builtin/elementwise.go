package builtin

import (
	"math"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// folds has the functions for compile-time numbers, which keep a float64's precision.
var folds = map[graph.Fn]func(float64) float64{
	graph.Exp: math.Exp, graph.Expm1: math.Expm1, graph.Log: math.Log, graph.Log1p: math.Log1p, graph.Sqrt: math.Sqrt,
	graph.Sin: math.Sin, graph.Cos: math.Cos, graph.Tanh: math.Tanh, graph.Erf: math.Erf, graph.Atan: math.Atan,
	graph.Sigmoid: func(x float64) float64 { return 1 / (1 + math.Exp(-x)) },
}

// folded converts x to the compile-time bool, int or float that matches d. It stays a float if no int64 holds it.
func folded(x float64, d tensor.DType) Value {
	switch {
	case d == tensor.Bool:
		return x != 0
	case d == tensor.F32 || !(math.Abs(x) < 1<<63):
		return x
	}
	return int64(x)
}

func cast(d tensor.DType) func(*call) Value {
	return func(c *call) Value {
		if list, ok := c.arg("x").([]Value); ok {
			return c.fromList(list, d)
		}
		if x, ok := number(c.operand("x")); ok && d == tensor.Bool {
			return x != 0
		}
		if x, ok := c.arg("x").(node); ok && x.DType == d && d == tensor.F32 && len(x.In) > 0 && graph.VarOf(x) == nil {
			return c.Hint(graph.Wide, x)
		}
		if _, isNumber := number(c.arg("x")); isNumber && d == tensor.F32 {
			return c.Hint(graph.Wide, c.as(c.arg("x"), d))
		}
		return c.as(c.arg("x"), d)
	}
}

func is[T any](c *call) Value {
	_, ok := c.arg("x").(T)
	return ok
}

// floating returns a built-in whose result is a float, whatever its operand's type.
func floating(f graph.Fn) func(*call) Value {
	return func(c *call) Value {
		if x, ok := number(c.arg("x")); ok {
			return folds[f](x)
		}
		return c.Apply(f, c.floats("x"))
	}
}

// keepingType applies a function whose result has its operand's type.
func (c *call) keepingType(fold func(float64) float64, apply func(x node) node) Value {
	v := c.operand("x")
	if x, ok := number(v); ok {
		return folded(fold(x), promote(v))
	}
	return c.Cast(apply(c.as(v, arithmeticType(v))), promote(v))
}

func abs(c *call) Value {
	return c.keepingType(math.Abs, func(x node) node { return c.Apply(graph.Abs, x) })
}

func relu(c *call) Value {
	return c.keepingType(func(x float64) float64 { return max(x, 0) }, func(x node) node {
		if x.DType == tensor.F32 {
			return c.Apply(graph.Relu, x)
		}
		return c.Apply(graph.Max, x, c.i32(0))
	})
}

func sign(c *call) Value {
	fold := func(x float64) float64 {
		if x > 0 || x < 0 {
			return math.Copysign(1, x)
		}
		return 0
	}
	return c.keepingType(fold, func(x node) node {
		zero := c.Scalar(x.DType, 0)
		return c.sub(c.Cast(c.less(zero, x), x.DType), c.Cast(c.less(x, zero), x.DType))
	})
}

// floor gives an int for a compile-time number, so that it can be a size.
func floor(c *call) Value {
	if x, ok := c.operand("x").(float64); ok {
		return folded(math.Floor(x), tensor.I32)
	}
	if x, ok := c.arg("x").(node); ok && x.DType == tensor.F32 {
		return c.Apply(graph.Floor, x)
	}
	return c.arg("x")
}

// extreme returns `maximum` or `minimum`.
func extreme(f graph.Fn) func(*call) Value {
	return func(c *call) Value { return c.extreme(f, c.operand("x"), c.operand("other")) }
}

func (c *call) extreme(f graph.Fn, x, y Value) Value {
	if c.broadcast(x, y) {
		return c.Cast(applyIn(arithmeticType, f)(c, x, y), promote(x, y))
	}
	a, _ := number(x)
	b, _ := number(y)
	if f == graph.Max {
		return folded(max(a, b), promote(x, y))
	}
	return folded(min(a, b), promote(x, y))
}

func clamp(c *call) Value {
	if !c.has("min") && !c.has("max") {
		panic(mistake("clamp needs `min`, `max` or both").withHelp("write clamp(x, min = 0, max = 1)"))
	}
	c.broadcast(c.values...)
	v := c.operand("x")
	if c.has("min") {
		v = c.clampSide(graph.Max, v, c.operand("min"))
	}
	if c.has("max") {
		v = c.clampSide(graph.Min, v, c.operand("max"))
	}
	return v
}

// clampSide is extreme, except that a value equal to a compile-time limit gets no gradient, as in PyTorch 2.14.
func (c *call) clampSide(f graph.Fn, v, limit Value) Value {
	_, varies := limit.(node)
	if _, isTensor := v.(node); varies || !isTensor {
		return c.extreme(f, v, limit)
	}
	d := promote(v, limit)
	x, edge := c.as(v, d), c.as(limit, d)
	if f == graph.Max {
		return c.where(c.Apply(graph.LessEqual, x, edge), edge, x)
	}
	return c.where(c.Apply(graph.LessEqual, edge, x), edge, x)
}

func where(c *call) Value { return c.choose("condition", c.operand("x"), c.operand("other")) }

func maskedFill(c *call) Value { return c.choose("mask", c.operand("value"), c.operand("x")) }

// choose is yes where the named argument is true, and no elsewhere.
func (c *call) choose(name string, yes, no Value) Value {
	condition, d := c.operand(name), promote(yes, no)
	if promote(condition) != tensor.Bool {
		panic(c.wrong(name, "a bool tensor", condition).withHelp("compare it, as in %s != 0", name))
	}
	if c.broadcast(condition, yes, no) {
		return c.where(c.as(condition, tensor.Bool), c.as(yes, d), c.as(no, d))
	}
	if condition == false {
		yes = no
	}
	x, _ := number(yes)
	return folded(x, d)
}
