package fuse

import (
	"slices"

	"tc/internal/ir/kernel"
)

// A domain is the axes of a kernel's loop. A row is one point of the axes that are not reduced. Each operation
// in the kernel runs at every point, or once for each row. Each of its own axes is a run of neighbouring axes
// of the domain: an operation over [6, 4] fits the domain [2, 3, 4].
type domain []kernel.Axis

func (d domain) points() int { return (&kernel.Loop{Axes: d}).Points() }

func (d domain) rows() int {
	rows := 1
	for _, axis := range d {
		if !axis.Reduced {
			rows *= axis.Size
		}
	}
	return rows
}

func (d domain) reduces() bool {
	return slices.ContainsFunc(d, func(axis kernel.Axis) bool { return axis.Reduced })
}

// squeezed is d without its axes of size 1.
func (d domain) squeezed() domain {
	if !slices.ContainsFunc(d, isUnit) {
		return d
	}
	return slices.DeleteFunc(slices.Clone(d), isUnit)
}

func isUnit(axis kernel.Axis) bool { return axis.Size == 1 }

// unify returns the domain with the fewest axes that fits the operations of both a and b, if there is one. For
// example, [6, 4] and [2, 12] give [2, 3, 4]. If one domain has fewer points, it must have one for each row of
// the other.
func unify(a, b domain) (domain, bool) {
	if a.points() < b.points() || a.points() == b.points() && b.reduces() {
		a, b = b, a
	}
	bIsFlat := len(b) == 1 && !b.reduces() && a.points() == b.points()
	if bIsFlat && !slices.ContainsFunc(a, isUnit) || slices.Equal(a, b) {
		return a, true
	}
	byRow, bothReduce := a.points() != b.points(), b.reduces()
	if byRow && (bothReduce || a.rows() != b.points()) {
		return nil, false
	}
	// From the innermost axis outwards, split each axis of a wherever an axis of b ends.
	joint := make(domain, 0, len(a)+len(b))
	next, left := len(b), 1 // left is what remains of b[next]
	for _, axis := range slices.Backward(a) {
		if byRow && axis.Reduced {
			joint = append(joint, axis)
			continue
		}
		for size := axis.Size; size > 1; {
			for left == 1 {
				next--
				left = b[next].Size
			}
			common := min(size, left)
			if size%common != 0 || left%common != 0 || bothReduce && b[next].Reduced != axis.Reduced {
				return nil, false
			}
			joint = append(joint, kernel.Axis{Size: common, Reduced: axis.Reduced})
			size, left = size/common, left/common
		}
	}
	slices.Reverse(joint)
	return joint, true
}

// restate converts strides along an operation's own axes to strides along the domain's.
func (d domain) restate(strides []int, own domain) []int {
	if slices.Equal(d, own) {
		return strides
	}
	byRow := own.points() != d.points()
	restated := make([]int, len(d))
	next, left, stride := len(own), 1, 0
	for i, axis := range slices.Backward(d) {
		if axis.Size == 1 || byRow && axis.Reduced {
			continue
		}
		for left == 1 {
			next--
			left, stride = own[next].Size, strides[next]
		}
		restated[i] = stride
		left, stride = left/axis.Size, stride*axis.Size
	}
	return restated
}
