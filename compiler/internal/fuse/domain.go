package fuse

import (
	"slices"

	"tc/internal/ir/kernel"
)

// A domain is the axes of a kernel's loop. Each operation in it runs at every point, or once for
// every row, and its own axes are runs of the domain's.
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

func (d domain) squeezed() domain {
	if !slices.ContainsFunc(d, isUnit) {
		return d
	}
	return slices.DeleteFunc(slices.Clone(d), isUnit)
}

func isUnit(axis kernel.Axis) bool { return axis.Size == 1 }

// unify returns the coarsest domain that serves both, if there is one.
func unify(a, b domain) (domain, bool) {
	if a.points() < b.points() || a.points() == b.points() && b.reduces() {
		a, b = b, a
	}
	if len(b) == 1 && !b.reduces() && a.points() == b.points() && !slices.ContainsFunc(a, isUnit) || slices.Equal(a, b) {
		return a, true
	}
	byRow, both := a.points() != b.points(), b.reduces()
	if byRow && (both || a.rows() != b.points()) {
		return nil, false
	}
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
			if size%common != 0 || left%common != 0 || both && b[next].Reduced != axis.Reduced {
				return nil, false
			}
			joint = append(joint, kernel.Axis{Size: common, Reduced: axis.Reduced})
			size, left = size/common, left/common
		}
	}
	slices.Reverse(joint)
	return joint, true
}

// spread restates strides along an operation's own axes as strides along the domain's.
func (d domain) spread(strides []int, own domain) []int {
	if slices.Equal(d, own) {
		return strides
	}
	byRow := own.points() != d.points()
	spread := make([]int, len(d))
	next, left, stride := len(own), 1, 0
	for i, axis := range slices.Backward(d) {
		if axis.Size == 1 || byRow && axis.Reduced {
			continue
		}
		for left == 1 {
			next--
			left, stride = own[next].Size, strides[next]
		}
		spread[i] = stride
		left, stride = left/axis.Size, stride*axis.Size
	}
	return spread
}
