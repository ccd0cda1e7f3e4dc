package builtin

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

type node = *graph.Node

// A call is one use of a built-in or an operator. Its methods that take a parameter's name return that argument,
// and panic with an *Error if it is of the wrong kind.
type call struct {
	*Context
	name   string
	params []string // the names of the parameters
	values []Value  // the argument for each, or its default
	extra  []Named  // named arguments that match no parameter, for a function with `**`
}

func (c *call) arg(name string) Value { return c.values[slices.Index(c.params, name)] }

func (c *call) has(name string) bool { return c.arg(name) != nil }

// wrong makes the error for an argument that is not what the parameter takes.
func (c *call) wrong(name, want string, got Value) *Error {
	return mistake("%s: `%s` must be %s, not %s", c.name, name, want, describe(got))
}

// operand is a tensor, a number or a bool.
func (c *call) operand(name string) Value {
	v := c.arg(name)
	if _, ok := dtypeOf(v); !ok {
		panic(c.wrong(name, "a tensor", v).withHelp("%s", makeTensorHelp(v)))
	}
	return v
}

func makeTensorHelp(v Value) string {
	if _, ok := v.([]Value); ok {
		return "make one tensor of a list with stack(xs), cat(xs) or tensor(xs)"
	}
	return ""
}

func (c *call) tensor(name string) node {
	v := c.operand(name)
	return c.as(v, promote(v))
}

func (c *call) floats(name string) node { return c.as(c.operand(name), tensor.F32) }

// optionalFloats returns an f32 argument that must have the given shape, or nil for none. The shape comes from the
// tensor `with`, which the error names.
func (c *call) optionalFloats(name string, shape tensor.Shape, with node) node {
	if !c.has(name) {
		return nil
	}
	x := c.floats(name)
	if !slices.Equal(x.Shape, shape) {
		panic(mistake("%s: `%s` must have the shape %v to go with %v, but it is %v",
			c.name, name, shape, with.Type, x.Type))
	}
	return x
}

// withLayout checks that x, the named argument, has as many axes as one of the layouts, such as "[N, C, L]".
func (c *call) withLayout(name string, x node, layouts ...string) node {
	for _, layout := range layouts {
		if strings.Count(layout, ",")+1 == x.Rank() {
			return x
		}
	}
	panic(c.wrong(name, strings.Join(layouts, " or "), x).
		withHelp("add or merge axes with reshape, unsqueeze or flatten"))
}

func (c *call) withMinRank(name string, x node, rank int) node {
	if x.Rank() < rank {
		panic(c.wrong(name, "a tensor of at least "+plural(rank, "axis"), x))
	}
	return x
}

// indexes is an i32 tensor.
func (c *call) indexes(name string) node {
	x := c.tensor(name)
	if x.DType != tensor.I32 && x.DType != tensor.U8 {
		panic(c.wrong(name, "an i32 tensor", x).withHelp("declare it as i32, or cast it with i32(...)"))
	}
	return c.Cast(x, tensor.I32)
}

func (c *call) toInt(name string, v Value) int {
	n, ok := v.(int64)
	if ok && max(n, -n) <= graph.MaxElements && n != math.MinInt64 {
		return int(n)
	}
	e := c.wrong(name, "an int", v)
	switch v.(type) {
	case int64:
		e = c.wrong(name, "an int of at most 2^40", v)
	case float64:
		e = e.withHelp("`/` always gives a float: divide with `//`, or write int(...)")
	case node:
		e = c.wrong(name, "an int known at compile time", v)
	}
	panic(e)
}

func (c *call) int(name string) int { return c.toInt(name, c.arg(name)) }

func (c *call) intAtLeast(name string, least int) int { return c.checkMin(name, c.int(name), least) }

func (c *call) checkMin(name string, n, least int) int {
	if n < least {
		panic(c.wrong(name, fmt.Sprintf("at least %d", least), int64(n)))
	}
	return n
}

// list is the items of a list, a single value, or nothing for none.
func (c *call) list(name string) []Value {
	switch v := c.arg(name).(type) {
	case nil:
		return nil
	case []Value:
		return v
	default:
		return []Value{v}
	}
}

func (c *call) ints(name string) []int {
	var ints []int
	for _, v := range c.list(name) {
		ints = append(ints, c.toInt(name, v))
	}
	return ints
}

// shape is a list of ints, none of them negative.
func (c *call) shape(name string) tensor.Shape {
	shape := tensor.Shape(c.ints(name))
	if slices.ContainsFunc(shape, func(size int) bool { return size < 0 }) {
		panic(mistake("%s: the shape %v has a negative size", c.name, shape))
	}
	return shape
}

// perAxis is one int for each of n axes, given as a list or once for all.
func (c *call) perAxis(name string, n, least int) []int {
	ints := c.ints(name)
	if len(ints) == 1 {
		ints = slices.Repeat(ints, n)
	}
	if len(ints) != n {
		panic(c.wrong(name, "an int or a list of "+plural(n, "int"), c.arg(name)))
	}
	for _, v := range ints {
		if c.checkMin(name, v, least) > math.MaxInt32 {
			panic(c.wrong(name, "less than 2^31", int64(v)))
		}
	}
	return ints
}

func (c *call) toNumber(name string, v Value) float64 {
	x, ok := number(v)
	if _, isBool := v.(bool); !ok || isBool {
		panic(c.wrong(name, "a number known at compile time", v))
	}
	return x
}

func (c *call) number(name string) float64 { return c.toNumber(name, c.arg(name)) }

func (c *call) fraction(name string) float64 {
	p := c.number(name)
	if !(p >= 0 && p <= 1) {
		panic(c.wrong(name, "between 0 and 1", c.arg(name)))
	}
	return p
}

func (c *call) bool(name string) bool {
	b, ok := c.arg(name).(bool)
	if !ok {
		panic(c.wrong(name, "true or false", c.arg(name)))
	}
	return b
}

func (c *call) string(name string) string {
	s, ok := c.arg(name).(string)
	if !ok {
		panic(c.wrong(name, "a string", c.arg(name)))
	}
	return s
}

// choice is a string that must be one of the choices.
func (c *call) choice(name string, choices ...string) string {
	s, _ := c.arg(name).(string)
	if slices.Contains(choices, s) {
		return s
	}
	e := c.wrong(name, `one of "`+strings.Join(choices, `", "`)+`"`, c.arg(name))
	if meant := diag.Nearest(s, choices); meant != "" {
		e = e.withHelp("did you mean %q?", meant)
	}
	panic(e)
}

// dtype is the argument `dtype`, or fallback for none.
func (c *call) dtype(fallback tensor.DType) tensor.DType {
	if !c.has("dtype") {
		return fallback
	}
	d, ok := c.arg("dtype").(tensor.DType)
	if !ok {
		panic(c.wrong("dtype", "f32, i32, u8 or bool", c.arg("dtype")))
	}
	return d
}

// resolveAxis checks that dim is in [-rank, rank), and makes it non-negative. rank is that of x, or of a result
// made from x, which may have one more axis.
func (c *call) resolveAxis(name string, dim, rank int, x node) int {
	if dim < -rank || dim >= rank {
		e := mistake("%s: `%s` is %d, but %v has %s", c.name, name, dim, x.Type, plural(x.Rank(), "axis"))
		if rank > 0 {
			e = e.withHelp("use an axis from %d to %d", -rank, rank-1)
		}
		panic(e)
	}
	return (dim + rank) % rank
}

func (c *call) axis(name string, x node) int { return c.resolveAxis(name, c.int(name), x.Rank(), x) }

// axes is a list of axes of x, with none repeated. As in PyTorch, a scalar accepts axis 0, which is then ignored.
func (c *call) axes(name string, x node) []int {
	axes := c.ints(name)
	for i, dim := range axes {
		axes[i] = c.resolveAxis(name, dim, max(x.Rank(), 1), x)
		if slices.Contains(axes[:i], axes[i]) {
			panic(mistake("%s: `%s` names axis %d of %v twice", c.name, name, axes[i], x.Type))
		}
	}
	if x.Rank() == 0 {
		return nil
	}
	return axes
}
