package c

import (
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

func scanWork(k *kernel.Kernel) float64 {
	const cycles = 4 // for an element, since each must wait for the result of the one before
	return cycles * k.Heavy.FLOPs() / cyclesPerSecond
}

// scanSource prints y[t] = factors[t] * y[t-1] + terms[t] along the last axis, with another axis along the lanes.
func scanSource(k *kernel.Kernel) source {
	s := k.Heavy.(*kernel.Standalone)
	factors, terms, out, shape := s.In[0].View, s.In[1].View, s.Out[0].View, s.Out[0].Shape
	// A later axis takes the lanes if it fills as much of a vector, unless the terms are dense along the one chosen.
	last, lane := len(shape)-1, -1
	for axis, size := range shape[:last] {
		if size > 1 && (lane < 0 || size >= min(shape[lane], maxLanes) && terms.Strides[lane] != 1) {
			lane = axis
		}
	}
	d := k.Operands[out.Operand].DType
	carried, next := "vi", "add_i32(mul_i32(factor, y), term)"
	if d == tensor.F32 { // in doubles, or a long sum would drift
		carried, next = "vd", "factor * y + term"
	}
	convert := func(value, to string) string { return "__builtin_convertvector(" + value + ", " + to + ")" }
	return sequentialNest(k, shape, last, lane, scanWork(k), func(n loopNest) {
		n.vectorLoopIfAny(func(lanes string) {
			n.Line("%s y = {0};", carried)
			n.Line("for (i64 i%[1]d = 0; i%[1]d < %[2]d; i%[1]d++) {", last, shape[last])
			n.Line("%s factor = %s;", carried, convert(n.load(factors, n.address(factors), lanes), carried))
			n.Line("%s term = %s;", carried, convert(n.load(terms, n.address(terms), lanes), carried))
			n.Line("y = i%d == 0 ? term : %s;", last, next)
			n.store(out, n.address(out), convert("y", vectorType(d)), lanes)
			n.Line("}")
		})
	})
}
