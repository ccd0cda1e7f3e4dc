package cu

// This file chooses a body's lane axis and the length of its runs, so that loads and stores are as wide as possible.

import (
	"slices"

	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// denseAxis is the axis along which the loop accesses the most bytes with a stride of 1 or -1. It is -1 if there is no
// axis. If except is not -1, it picks another axis than that, and counts only the accesses that jump along except.
func (w *writer) denseAxis(except int) int {
	lane, bytes := -1, 0
	for axis, a := range w.k.Loop.Axes {
		dense := 0
		for _, instr := range w.k.Loop.Body {
			if isAccess(instr) && isUnit(instr.Strides[axis]) && (except < 0 || jumps(instr.Strides[except])) {
				operand := w.k.Operands[instr.Operand]
				dense += operand.DType.Bytes(min(operand.High-operand.Low, w.k.Loop.Points()))
			}
		}
		if axis != except && (lane < 0 || dense >= bytes && a.Size > 1) {
			lane, bytes = axis, dense
		}
	}
	return lane
}

// jumps reports whether a stride skips memory.
func jumps(stride int) bool { return stride != 0 && !isUnit(stride) }

func isUnit(stride int) bool { return stride == 1 || stride == -1 }

// fullRun is how many of the kernel's narrowest floats fill the widest load or store.
func (w *writer) fullRun() int {
	if slices.ContainsFunc(w.k.Operands, func(o kernel.Operand) bool { return o.DType == tensor.BF16 }) {
		return packBytes / tensor.BF16.Size()
	}
	return packBytes / tensor.F32.Size()
}

// vectorBody returns a body with the longest run, up to limit, that most accesses can load or store as one vector.
// The run divides length.
func (w *writer) vectorBody(lane, length, limit int) body {
	b := w.body(lane, min(limit, w.fullRun()))
	for ; b.run > 1; b.run /= 2 {
		votes := 0
		for i, instr := range b.Body {
			if isAccess(instr) && lane >= 0 && b.packed(i) {
				votes++
			} else if isAccess(instr) && lane >= 0 && b.isArray(i) {
				votes--
			}
		}
		if length%b.run == 0 && votes > 0 {
			break
		}
	}
	return b
}
