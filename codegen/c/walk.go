package c

import (
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// walking prints the loops over all axes of a shape but the walked one and the lanes'.
func walking(k *kernel.Kernel, shape tensor.Shape, walked, lane int, work float64, inside func(nest)) source {
	if shape.Elements() == 0 {
		return source{}
	}
	plain := &kernel.Kernel{Operands: k.Operands, Loop: &kernel.Loop{}}
	for axis, size := range shape {
		plain.Loop.Axes = append(plain.Loop.Axes, kernel.Axis{Size: size, Reduced: axis == walked})
	}
	tiles := tiling{Loop: plain.Loop, lane: lane, across: -1}
	tiles.cut(taskCount(work))
	return printNest(plain, tiles, inside)
}

// lanes is vectors, for a nest that may have no axis along the lanes.
func (n nest) lanes(inside func(lanes string)) {
	if n.lane < 0 {
		inside("1")
	} else {
		n.vectors(inside)
	}
}
