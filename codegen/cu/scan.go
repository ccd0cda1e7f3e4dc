package cu

import (
	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
)

// scan prints a linear scan along the last axis, by one of the two methods of scan.cuh.
func (w *writer) scan() {
	s := w.k.Heavy.(*kernel.Standalone)
	factors, terms, out, shape := s.In[0], s.In[1], s.Out[0], s.Out[0].Shape
	if shape.Elements() == 0 {
		return
	}
	last := len(shape) - 1
	rows, length := clike.Rows(shape)
	const manyRows = busyThreads / 8 // enough to give each row only one thread
	function, threads, blocks := "scan_by_blocks", powerOfTwo(min(length, busyThreads/rows), warp, maxTeam), rows
	if length < warp || rows >= manyRows && jumps(terms.Strides[last]) {
		function, threads, blocks = "scan_by_threads", usualThreads, clike.CeilDiv(rows, usualThreads)
	}
	w.begin(threads, shape.Elements())
	w.Line("typedef %s Value;", cType(w.k.Operands[out.Operand].DType))
	w.constants("Count", "Rows", rows, "Length", length)
	w.offsetFunction("factor_offset", shape, factors.Strides, firstAxes(last), []int{last})
	w.offsetFunction("term_offset", shape, terms.Strides, firstAxes(last), []int{last})
	w.offsetFunction("out_offset", shape, out.Strides, firstAxes(last), []int{last})
	w.include("elementwise", "scan")
	w.call("", blocks, 0, "%s(p%d, p%d, p%d);", function, factors.Operand, terms.Operand, out.Operand)
}
