package graph

import (
	"math"
	"slices"

	"tc/internal/ir/tensor"
)

// CheckIndex makes a run stop if an element of the i32 index is outside [0, limit) and is none of the allowed values.
// It also sets the Limit of each input that the index comes from, so that random data for that input stays in range.
func (b *Builder) CheckIndex(index *Node, limit int, allowed ...int) {
	if index.Shape.Elements() == 0 {
		return
	}
	for Is[Reshape](index) || Is[Detach](index) {
		index = index.In[0]
	}
	if Is[Iota](index) && index.Shape[0] <= limit {
		return
	}
	i32 := func(v int) *Node { return b.Scalar(tensor.I32, float64(min(v, math.MaxInt32))) }
	bad := b.Apply(Or, b.Apply(Less, index, i32(0)), b.Apply(LessEqual, i32(limit), index))
	for _, v := range allowed {
		bad = b.Apply(And, bad, b.Apply(NotEqual, index, i32(v)))
	}
	b.check(Result{Kind: BadIndex, Limit: limit}, index, bad)
}

// CheckDivisor makes a run stop if an element of an i32 divisor is 0.
func (b *Builder) CheckDivisor(divisor *Node) {
	if v, known := ConstValue(divisor); divisor.Shape.Elements() > 0 && (!known || v == 0) {
		b.check(Result{Kind: ZeroDivisor}, divisor, b.Apply(Equal, divisor, b.Scalar(tensor.I32, 0)))
	}
}

// check adds a result that finds the first element of index for which bad is true. It keeps their axes, so that an
// index which is made tile by tile is checked so too.
func (b *Builder) check(check Result, index, bad *Node) {
	positions := b.Reshape(b.Iota(index.Shape.Elements()), index.Shape)
	fold := func(f Fn, x *Node) *Node { return b.Reshape(b.Reduce(f, x, 1<<x.Rank()-1), tensor.Shape{1}) }
	first := fold(Min, b.Apply(Where, bad, positions, b.Scalar(tensor.I32, math.MaxInt32)))
	value := fold(Add, b.zeroUnless(b.Apply(Equal, positions, b.Reshape(first, nil)), index))
	// This is [first, value]. A Where fuses with the copy to the result, while a Concat would take three launches.
	check.Node = b.Apply(Where, b.Apply(Equal, b.Iota(2), b.Scalar(tensor.I32, 0)), first, value)
	if slices.ContainsFunc(b.checks, func(r Result) bool { return r.Node == check.Node }) { // already checked
		return
	}
	if b.Site.Origin != nil {
		check.Span = b.Site.Origin.Span
	}
	for _, field := range integerInputs(index) {
		f := &b.inputs[field]
		if check.Kind == ZeroDivisor {
			f.Divisor = true
		} else if f.Limit == 0 || check.Limit < f.Limit {
			f.Limit = check.Limit
		}
		check.Name = f.Name
		if index.Rank() > 0 && len(f.Shape) > 0 && index.Shape[0] == f.Shape[0] {
			check.RowLength = index.Shape[1:].Elements()
		}
	}
	b.checks = append(b.checks, check)
}

// integerInputs lists the fields whose integers flow into n.
func integerInputs(n *Node) (fields []int) {
	seen := map[*Node]bool{}
	for todo := []*Node{n}; len(todo) > 0; {
		n, todo = todo[len(todo)-1], todo[:len(todo)-1]
		if seen[n] || n.DType != tensor.I32 && n.DType != tensor.U8 {
			continue
		}
		seen[n] = true
		if input, ok := n.Op.(Input); ok {
			fields = append(fields, input.Field)
		}
		todo = append(todo, n.In...)
	}
	return fields
}
