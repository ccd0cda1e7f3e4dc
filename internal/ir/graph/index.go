package graph

import (
	"cmp"
	"math"
	"slices"

	"tc/internal/ir/tensor"
)

// Gather takes (table, index) to table[..., index[..., i, ...], ...]. An index out of range is
// clamped, so that no kernel leaves its operands; CheckIndex is what reports it.
type Gather struct{ Axis int }

// ScatterAdd takes (base, index, values) to base with each value added where Gather would have
// read it, in order along the axis.
type ScatterAdd struct{ Axis int }

// TopK is the positions of the largest values on the last axis, largest first. A NaN is the
// largest of all, and of equal values the earlier comes first.
type TopK struct{}

// Name implements Op.
func (Gather) Name() string { return "gather" }

// Name implements Op.
func (ScatterAdd) Name() string { return "scatter_add" }

// Name implements Op.
func (TopK) Name() string { return "topk" }

// Gather looks an i32 index up along one axis of a table of the same rank. On the other axes the
// index broadcasts to the table.
func (b *Builder) Gather(table, index *Node, axis int) *Node {
	require(index.DType == tensor.I32 && index.Rank() == table.Rank() && table.Shape[axis] > 0, "gather", table, index)
	requireIndexable(table.Shape[axis])
	shape := resized(table.Shape, axis, index.Shape[axis])
	return b.add(Gather{axis}, tensor.Type{DType: table.DType, Shape: shape}, table, b.Expand(index, shape))
}

// TopK finds the k largest along the last axis of an f32 or i32 tensor.
func (b *Builder) TopK(x *Node, k int) *Node {
	require(x.Rank() > 0 && k >= 0 && k <= x.Shape[x.Rank()-1] && numbers&(1<<x.DType) != 0, "this topk", x)
	requireIndexable(x.Shape[x.Rank()-1])
	return b.add(TopK{}, tensor.Type{DType: tensor.I32, Shape: resized(x.Shape, x.Rank()-1, k)}, x)
}

func walkIndex(table tensor.Shape, index tensor.Tensor, axis int, visit func(i, at int)) {
	strides := table.Strides()
	step := strides[axis]
	strides[axis] = 0
	walk(index.Shape, 0, strides, func(i, at int) { visit(i, at+step*min(max(int(index.At(i)), 0), table[axis]-1)) })
}

// Compute implements Computer.
func (g Gather) Compute(in, out []tensor.Tensor) {
	walkIndex(in[0].Shape, in[1], g.Axis, func(i, at int) { out[0].Set(i, in[0].At(at)) })
}

// Compute implements Computer.
func (s ScatterAdd) Compute(in, out []tensor.Tensor) {
	copy(out[0].Data, in[0].Data)
	walkIndex(in[0].Shape, in[1], s.Axis, func(i, at int) { out[0].Set(at, out[0].At(at)+in[2].At(i)) })
}

// Compute implements Computer.
func (TopK) Compute(in, out []tensor.Tensor) {
	last := len(in[0].Shape) - 1
	size, k := in[0].Shape[last], out[0].Shape[last]
	order := make([]int, size)
	for row := range in[0].Shape[:last].Elements() {
		for i := range order {
			order[i] = i
		}
		// Compare puts a NaN first, so it sorts the negated values.
		slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(-in[0].At(row*size+i), -in[0].At(row*size+j)) })
		for i, at := range order[:k] {
			out[0].Set(row*k+i, float64(at))
		}
	}
}

func (op Gather) addGradient(b *Builder, n, g, sum *Node) *Node {
	return b.add(ScatterAdd(op), sum.Type, sum, n.In[1], g)
}

// CheckIndex makes a run stop if an element of the i32 index is outside [0, limit) and is none of
// the allowed values. It also bounds the random values of the inputs that the index comes from.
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
	flat := b.Reshape(index, tensor.Shape{index.Shape.Elements()})
	bad := b.Apply(Or, b.Apply(Less, flat, i32(0)), b.Apply(LessEqual, i32(limit), flat))
	for _, v := range allowed {
		bad = b.Apply(And, bad, b.Apply(NotEqual, flat, i32(v)))
	}
	positions := b.Positions(flat.Shape, 0)
	first := b.Reduce(Min, b.Apply(Where, bad, positions, i32(math.MaxInt32)), AxesOf(0))
	if slices.ContainsFunc(b.checks, func(r Result) bool { return r.Node.In[0] == first }) {
		return
	}
	value := b.Reduce(Add, b.only(b.Apply(Equal, positions, first), flat), AxesOf(0))
	check := Result{Kind: BadIndex, Node: b.Concat(0, first, value), Limit: limit}
	if b.Site.Origin != nil {
		check.Span = b.Site.Origin.Span
	}
	for _, field := range integerInputs(index) {
		f := &b.inputs[field]
		if f.Limit == 0 || limit < f.Limit {
			f.Limit = limit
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
