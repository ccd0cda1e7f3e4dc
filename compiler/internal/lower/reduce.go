package lower

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

func (l *lowering) reduce(n *graph.Node, r graph.Reduce) Ref {
	in := l.ref(n.In[0])
	order := in.order()
	result := l.newValue(n.Type, order)
	op := &Op{Kind: Reduce, Fn: r.Fn, In: []Ref{in}, Dest: result}
	op.arrange(n.In[0].Shape, r.Axes, order)
	if axis, parts := splitOf(op); parts > 1 {
		op = l.split(op, axis, parts)
	}
	l.emit(op)
	return result
}

// splitOf chooses into how many parts to cut the first reduced axis of a long reduction that has too few rows
// to share among threads. It depends on the shape alone, so the order of the sum never depends on the machine.
func splitOf(op *Op) (axis, parts int) {
	const (
		enoughRows    = 32                // to keep the threads busy without a split
		minPartPoints = 8 << 10           // the least work that is worth a task
		minPoints     = 4 * minPartPoints // a smaller reduction is not split
		minPartLength = 16                // the least that each partial result sums, so that they are few

		// There are more than enoughRows parts only if each then has largePartPoints, and never more than maxParts.
		largePartPoints = 64 << 10
		maxParts        = 1024
	)
	axis = slices.IndexFunc(op.Axes, func(a kernel.Axis) bool { return a.Reduced })
	points, results := op.Points(), op.Dest.Value.Elements()
	rows := results
	if last := op.Axes[len(op.Axes)-1]; !last.Reduced {
		rows /= last.Size // neighbouring columns go in one vector, not to different threads
	}
	if rows >= enoughRows || points < minPoints {
		return axis, 1
	}
	wanted := max(enoughRows, min(points/largePartPoints, maxParts))
	parts = min(wanted, points/minPartPoints, points/results/minPartLength)
	for parts > 1 && op.Axes[axis].Size%parts != 0 {
		parts--
	}
	return axis, parts
}

// split emits a reduction to partial results, and returns the one that finishes it.
func (l *lowering) split(op *Op, axis, parts int) *Op {
	shape, reduced := tensor.Shape{}, graph.Axes(0)
	for i, a := range slices.Insert(slices.Clone(op.Axes), axis, kernel.Axis{Size: parts}) {
		shape = append(shape, a.Size)
		if a.Reduced {
			reduced |= graph.AxesOf(i)
		}
	}
	shape[axis+1] /= parts
	partials := tensor.Type{DType: op.Dest.Value.DType, Shape: slices.Clone(shape)}
	for i := range shape {
		if reduced.Has(i) {
			partials.Shape[i] = 1
		}
	}
	order := rowMajor(len(shape))
	in, middle, result := op.In[0], l.newValue(partials, order), op.Dest
	in.Strides = slices.Insert(slices.Clone(in.Strides), axis, in.Strides[axis]*shape[axis+1])
	result.Strides = slices.Insert(slices.Clone(result.Strides), axis, 0)

	first := &Op{Kind: Reduce, Fn: op.Fn, In: []Ref{in}, Dest: middle}
	first.arrange(shape, reduced, order)
	if first.Points() == partials.Shape.Elements() { // each part is one element, so nothing would be reduced
		return op
	}
	l.emit(first)
	second := &Op{Kind: Reduce, Fn: op.Fn, In: []Ref{middle}, Dest: result}
	second.arrange(partials.Shape, graph.AxesOf(axis), order)
	return second
}
