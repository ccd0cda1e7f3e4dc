package c

import (
	"fmt"

	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

func scatterWork(k *kernel.Kernel) float64 {
	const accesses = 3 // for each value: its own load, and the table's load and store
	s := clike.ScatterOf(k)
	if scatterLane(s) >= 0 {
		return memorySeconds(accesses * tensor.F32.Bytes(s.Shape.Elements()))
	}
	return accesses * k.Heavy.FLOPs() / cyclesPerSecond
}

// scatterLane is the axis to put along the lanes: the last along which the index stays the same, or -1.
func scatterLane(s *clike.Scatter) int {
	lane := -1
	for axis, size := range s.Shape {
		if axis != s.Axis && size > 1 && s.Index.Strides[axis] == 0 {
			lane = axis
		}
	}
	return lane
}

// scatterSource prints out[index[i]] += values[i], or another fold, for each i along the scatter's axis in order.
func scatterSource(k *kernel.Kernel) source {
	s := clike.ScatterOf(k)
	row := kernel.View{Operand: s.Out.Operand, Strides: append([]int(nil), s.Out.Strides...)}
	row.Strides[s.Axis] = 0
	return sequentialNest(k, s.Shape, s.Axis, scatterLane(s), scatterWork(k), func(n loopNest) {
		n.Line("for (i64 i%[1]d = 0; i%[1]d < %[2]d; i%[1]d++) {", s.Axis, s.Shape[s.Axis])
		index := fmt.Sprintf("c.p%d[0%s]", s.Index.Operand, clike.Offset(s.Index.Strides))
		n.Line("const i64 at = clamp(%s, %d) * %d;", index, s.Size, s.Out.Strides[s.Axis])
		n.vectorLoopIfAny(func(lanes string) {
			target := n.address(row) + " + at"
			sum := fmt.Sprintf("%s_%v(%s, %s)", s.Fn.Name(), k.Operands[s.Out.Operand].DType,
				n.load(row, target, lanes), n.load(s.Values, n.address(s.Values), lanes))
			n.store(row, target, sum, lanes)
		})
	})
}
