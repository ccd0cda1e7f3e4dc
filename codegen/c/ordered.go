package c

import (
	"fmt"
	"strconv"

	"tc/codegen/internal/clike"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// Scan, ScatterAdd and TopK each walk one axis in order, and share the others among lanes and tasks.
func init() {
	register(&kernel.Scan{}, printer{source: scanSource, seconds: whenShared(scanWork)})
	register(&kernel.ScatterAdd{}, printer{source: scatterSource, seconds: whenShared(scatterWork)})
	register(&kernel.TopK{}, printer{source: topKSource, seconds: whenShared(topKWork)})
}

func whenShared(work func(*kernel.Kernel) float64) func(*kernel.Kernel) float64 {
	return func(k *kernel.Kernel) float64 { return sharedSeconds(work(k), taskCount(work(k))) }
}

func scanWork(k *kernel.Kernel) float64 { return 2 * k.Heavy.FLOPs() / cyclesPerSecond }

func scatterWork(k *kernel.Kernel) float64 {
	if s := k.Heavy.(*kernel.ScatterAdd); scatterLane(s) >= 0 {
		return memorySeconds(12 * s.Shape.Elements())
	}
	return 3 * k.Heavy.FLOPs() / cyclesPerSecond
}

func topKWork(k *kernel.Kernel) float64 {
	t := k.Heavy.(*kernel.TopK)
	return float64(t.Rows*(2*t.Size+100*t.K)) / cyclesPerSecond
}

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

func scanSource(k *kernel.Kernel) source {
	s := k.Heavy.(*kernel.Scan)
	last, lane := len(s.Shape)-1, -1
	for axis, size := range s.Shape[:last] {
		if size > 1 && (lane < 0 || size >= min(s.Shape[lane], widest) && s.Terms.Strides[lane] != 1) {
			lane = axis
		}
	}
	d := k.Operands[s.Out.Operand].DType
	return walking(k, s.Shape, last, lane, scanWork(k), func(n nest) {
		n.lanes(func(lanes string) {
			n.Line("%s y = {0};", vectorType(d))
			n.Line("for (i64 i%[1]d = 0; i%[1]d < %[2]d; i%[1]d++) {", last, s.Shape[last])
			n.Line("%s factor = %s;", vectorType(d), n.load(s.Factors, n.address(s.Factors), lanes))
			n.Line("%s term = %s;", vectorType(d), n.load(s.Terms, n.address(s.Terms), lanes))
			n.Line("y = i%d == 0 ? term : %s(%s(factor, y), term);", last, function(graph.Add, d), function(graph.Mul, d))
			n.store(s.Out, n.address(s.Out), "y", lanes)
			n.Line("}")
		})
	})
}

// scatterLane is the last axis along which the index stays the same, or -1.
func scatterLane(s *kernel.ScatterAdd) int {
	lane := -1
	for axis, size := range s.Shape {
		if axis != s.Axis && size > 1 && s.Index.Strides[axis] == 0 {
			lane = axis
		}
	}
	return lane
}

func scatterSource(k *kernel.Kernel) source {
	s := k.Heavy.(*kernel.ScatterAdd)
	row := kernel.View{Operand: s.Out.Operand, Strides: append([]int(nil), s.Out.Strides...)}
	row.Strides[s.Axis] = 0
	return walking(k, s.Shape, s.Axis, scatterLane(s), scatterWork(k), func(n nest) {
		n.Line("for (i64 i%[1]d = 0; i%[1]d < %[2]d; i%[1]d++) {", s.Axis, s.Shape[s.Axis])
		n.Line("const i64 at = clamp(c.p%d[0%s], %d) * %d;", s.Index.Operand, clike.Offset(s.Index.Strides), s.Size, s.Out.Strides[s.Axis])
		n.lanes(func(lanes string) {
			target := n.address(row) + " + at"
			n.store(row, target, fmt.Sprintf("%s + %s", n.load(row, target, lanes), n.load(s.Values, n.address(s.Values), lanes)), lanes)
		})
	})
}

func topKSource(k *kernel.Kernel) source {
	op := k.Heavy.(*kernel.TopK)
	if op.Rows == 0 || op.K == 0 {
		return source{}
	}
	var t text
	tasks := min(op.Rows, taskCount(topKWork(k)))
	t.define("ROWS", op.Rows, "SIZE", op.Size, "KEPT", op.K, "TASKS", tasks, "IN", op.In, "OUT", op.Out)
	d := k.Operands[op.In].DType
	t.define("ELEMENT", elementType(d), "RANK", "k_rank_"+d.String())
	t.paste("topk.h")
	return source{text: t.String(), phases: []phase{{"k_run", strconv.Itoa(tasks)}}}
}
