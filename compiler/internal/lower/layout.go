package lower

// This file has the arithmetic of strides. An order lists axes as they lie in memory, outermost first.

import (
	"cmp"
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// rowMajor is the order of axes as written.
func rowMajor(rank int) []int {
	order := make([]int, rank)
	for axis := range order {
		order[axis] = axis
	}
	return order
}

// stridesIn lays a shape out densely with its axes in the given order, outermost first.
func stridesIn(shape tensor.Shape, order []int) []int {
	strides, n := make([]int, len(shape)), 1
	for _, axis := range slices.Backward(order) {
		if shape[axis] > 1 {
			strides[axis] = n
			n *= shape[axis]
		}
	}
	return strides
}

// order sorts the ref's axes by falling stride. Axes of stride 0 keep their positions.
func (r Ref) order() []int {
	order := rowMajor(len(r.Strides))
	moving := slices.DeleteFunc(slices.Clone(order), func(axis int) bool { return r.Strides[axis] == 0 })
	slices.SortStableFunc(moving, func(a, b int) int { return cmp.Compare(abs(r.Strides[b]), abs(r.Strides[a])) })
	for axis := range order {
		if r.Strides[axis] != 0 {
			order[axis], moving = moving[0], moving[1:]
		}
	}
	return order
}

func abs(x int) int { return max(x, -x) }

// repeats reports whether the ref broadcasts: several points read one element.
func (r Ref) repeats(shape tensor.Shape) bool {
	for axis, stride := range r.Strides {
		if stride == 0 && shape[axis] > 1 {
			return true
		}
	}
	return false
}

// covers reports whether the ref is all of a value, each element once, with axes in any order.
func (r Ref) covers(shape tensor.Shape) bool {
	return r.Value != nil && r.Offset == 0 && r.Value.Elements() == shape.Elements() &&
		slices.Equal(r.Strides, stridesIn(shape, r.order()))
}

// followLayout chooses the order of a result's axes: that of most of its full-sized operands, or
// at a tie of the newest. So what follows a convolution stays channels-last, with no copy.
func followLayout(shape tensor.Shape, operands []Ref) []int {
	var orders [][]int
	var madeAt []int // the index of the operation that made each, or -1
	for _, r := range operands {
		if r.Value != nil && !r.repeats(shape) {
			orders, madeAt = append(orders, r.order()), append(madeAt, -1)
			if r.Value.Def != nil {
				madeAt[len(madeAt)-1] = r.Value.Def.Index
			}
		}
	}
	best, bestVotes := -1, 0
	for i, order := range orders {
		votes := 0
		for _, other := range orders {
			if slices.Equal(order, other) {
				votes++
			}
		}
		if votes > bestVotes || votes == bestVotes && madeAt[i] > madeAt[best] {
			best, bestVotes = i, votes
		}
	}
	if best < 0 {
		return rowMajor(len(shape))
	}
	return orders[best]
}

// through returns the ref of a view, given its operand's. It fails for a reshape that joins axes
// which do not follow each other in memory.
func (r Ref) through(view *graph.Node) (Ref, bool) {
	switch op := view.Op.(type) {
	case graph.Permute:
		r.Strides = pick(r.Strides, op.Axes(view.Rank()))
	case graph.Slice:
		r = r.sliced(op, view.Shape[op.Axis])
	case graph.Reshape:
		return r.reshaped(view.In[0].Shape, view.Shape)
	}
	return r, true // an axis of size 1 has stride 0, so expanding it changes nothing
}

// orderFor is an order of r's axes in which a reshape from one shape to another needs no copy. Only the axes
// that it joins must become neighbours. The rest keep their order, so an upsampled image is still channels-last.
func (r Ref) orderFor(from, to tensor.Shape) []int {
	var runs [][]int                  // the axes of from, grouped so that no axis of to spans two groups
	var innermost Ref                 // the least stride of each run
	fromSize, toSize, next := 1, 1, 0 // the products of the axes of each shape so far, and the next axis of to
	for axis, size := range from {
		if fromSize == toSize {
			runs, innermost.Strides = append(runs, nil), append(innermost.Strides, 0)
		}
		fromSize *= size
		for ; toSize < fromSize; next++ {
			toSize *= to[next]
		}
		last := len(runs) - 1
		runs[last] = append(runs[last], axis)
		stride, least := abs(r.Strides[axis]), &innermost.Strides[last]
		if stride != 0 && (*least == 0 || stride < *least) {
			*least = stride
		}
	}
	var order []int
	for _, run := range innermost.order() {
		order = append(order, runs[run]...)
	}
	return order
}

func (r Ref) sliced(s graph.Slice, count int) Ref {
	r.Offset += s.Start * r.Strides[s.Axis]
	r.Strides = slices.Clone(r.Strides)
	r.Strides[s.Axis] *= s.Step
	if count == 1 {
		r.Strides[s.Axis] = 0
	}
	return r
}

// reshaped returns r with strides for another shape. It fails if no strides can express that.
func (r Ref) reshaped(from, to tensor.Shape) (Ref, bool) {
	strides := make([]int, len(to))
	// From the innermost axis outwards. The axes of from, from source on, have left positions that are not yet
	// part of an axis of to, and those are stride apart.
	source, left, stride := len(from), 1, 0
	for axis, size := range slices.Backward(to) {
		if size == 1 {
			continue
		}
		for left%size != 0 {
			source--
			if from[source] == 1 {
				continue
			}
			if left == 1 {
				stride = r.Strides[source]
			} else if r.Strides[source] != stride*left {
				return r, false
			}
			left *= from[source]
		}
		strides[axis] = stride
		left, stride = left/size, stride*size
	}
	r.Strides = strides
	return r, true
}
