package builtin

import (
	"math"
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// Type promotion, conversion and broadcasting of operands: tensors, numbers and bools.

// Tensor makes a tensor of a number or a bool (f32, i32 or bool), and leaves a tensor as it is.
func Tensor(context *Context, v Value) (_ *graph.Node, err error) {
	defer catch(&err)
	d, ok := dtypeOf(v)
	if !ok {
		return nil, mistake("expected a tensor or a number, not %s", describe(v)).withHelp("%s", makeTensorHelp(v))
	}
	return (&call{Context: context}).as(v, d), nil
}

func number(v Value) (float64, bool) {
	switch v := v.(type) {
	case int64:
		return float64(v), true
	case float64:
		return v, true
	case bool:
		if v {
			return 1, true
		}
		return 0, true
	}
	return 0, false
}

func dtypeOf(v Value) (tensor.DType, bool) {
	switch v := v.(type) {
	case node:
		return v.DType, true
	case bool:
		return tensor.Bool, true
	case int64:
		return tensor.I32, true
	case float64:
		return tensor.F32, true
	}
	return 0, false
}

// promote returns the common type of the operands. An int from 0 to 255 does not widen a u8 tensor.
func promote(operands ...Value) tensor.DType {
	joint, smallInt := tensor.Bool, false
	for _, v := range operands {
		if n, ok := v.(int64); ok && n >= 0 && n <= math.MaxUint8 {
			smallInt = true
			continue
		}
		d, _ := dtypeOf(v)
		joint = tensor.Promote(joint, d)
	}
	if smallInt && joint == tensor.Bool {
		return tensor.I32
	}
	return joint
}

// arithmeticType is the type in which operands are added or multiplied: i32 or f32.
func arithmeticType(operands ...Value) tensor.DType {
	return tensor.Promote(promote(operands...), tensor.I32)
}

// as converts a tensor, a number or a bool to a tensor of type d.
func (c *call) as(v Value, d tensor.DType) node {
	if x, ok := v.(node); ok {
		return c.Cast(x, d)
	}
	return c.Scalar(d, mustFit(v, d))
}

// mustFit returns a number as an element of type d. It may drop a fraction, and panics if the number is out of
// range.
func mustFit(v Value, d tensor.DType) float64 {
	x, _ := number(v)
	fitsI32 := x > math.MinInt32-1 && x < math.MaxInt32+1
	fitsU8 := x > -1 && x < math.MaxUint8+1
	if d == tensor.I32 && !fitsI32 || d == tensor.U8 && !fitsU8 {
		panic(mistake("%s does not fit in %v", describe(v), d).
			withHelp("compute in floats: write the number with a decimal point, or cast with f32(...)"))
	}
	return d.Round(x)
}

// broadcast checks that the tensors among the operands broadcast, and reports whether there are any.
func (c *call) broadcast(operands ...Value) (tensors bool) {
	for i, v := range operands {
		y, ok := v.(node)
		if !ok {
			continue
		}
		tensors = true
		for _, v := range operands[:i] {
			x, ok := v.(node)
			if !ok {
				continue
			}
			if _, ok := graph.Broadcast(x.Shape, y.Shape); !ok {
				const help = "counted from the last axis, sizes must be equal or 1; " +
					"add an axis with x[:, none], or reshape"
				panic(mistake("%s cannot broadcast %v with %v", c.name, x.Type, y.Type).withHelp(help))
			}
		}
	}
	return tensors
}

// broadcastable returns x, the named argument, after checking that it broadcasts to exactly the given shape.
func (c *call) broadcastable(name string, x node, shape tensor.Shape) node {
	if joint, ok := graph.Broadcast(shape, x.Shape); !ok || !slices.Equal(joint, shape) {
		panic(mistake("%s: `%s` is %v, which does not broadcast to %v", c.name, name, x.Type, shape).
			withHelp("counted from the last axis, each size must be equal or 1; add an axis with %s[:, none]", name))
	}
	return x
}
