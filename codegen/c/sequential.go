package c

import (
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// sequentialNest prints a kernel that must go through one axis of a shape in order, as a scan does. Tasks divide the
// other axes. It prints the loops over all but that axis and the lanes' axis, and calls inside to print the rest.
func sequentialNest(
	k *kernel.Kernel, shape tensor.Shape, ordered, lane int, work float64, inside func(loopNest),
) source {
	if shape.Elements() == 0 {
		return source{}
	}
	// A loop with no body stands in for the kernel. Marking the ordered axis as reduced keeps it whole in each task.
	plain := &kernel.Kernel{Operands: k.Operands, Loop: &kernel.Loop{}}
	for axis, size := range shape {
		plain.Loop.Axes = append(plain.Loop.Axes, kernel.Axis{Size: size, Reduced: axis == ordered})
	}
	tiles := tiling{Loop: plain.Loop, lane: lane, across: -1}
	tiles.cut(taskCount(work))
	return printNest(plain, tiles, inside)
}
