package c

import (
	"fmt"
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// row prints the stages of one row, whose sweeps lie along the lanes. A value of the row is in every lane.
func (n nest) row() {
	for _, stage := range n.stages {
		n.each(stage.Row, "1")
		for _, i := range n.reductions(stage) {
			n.Line("%s v%d = %s;", vectorType(n.Loop.Body[i].DType), i, identity(n.Loop.Body[i]))
		}
		n.sweep(stage, n.each)
		for _, i := range n.reductions(stage) {
			n.Line("FOLD(v%d, %s);", i, function(n.Loop.Body[i].Fn, n.Loop.Body[i].DType))
		}
	}
}

// columns prints the stages of a strip of rows, one in each lane. Their values are kept in arrays,
// so that a sweep reads the strip's whole width at a time.
func (n nest) columns() {
	var kept []int
	element := func(i int) string { return fmt.Sprintf("strip%d[(uint64_t)(i%d - begin%[2]d) / VL]", i, n.lane) }
	declare := func(i int) {
		n.Line("%s strip%d[CEIL_DIV(%d, VL)];", vectorType(n.Loop.Body[i].DType), i, n.tiles.block[n.lane])
	}
	// along prints instructions between fetching and keeping what they share with other loops.
	along := func(instrs, keep []int, lanes string) {
		for _, i := range kept {
			reads := func(user int) bool { return user == i || slices.Contains(n.Loop.Body[user].Args, i) }
			if slices.ContainsFunc(instrs, reads) {
				n.Line("%s v%d = %s;", vectorType(n.Loop.Body[i].DType), i, element(i))
			}
		}
		n.each(instrs, lanes)
		for _, i := range keep {
			n.Line("%s = v%d;", element(i), i)
		}
	}
	for _, stage := range n.stages {
		sums := n.reductions(stage)
		values := slices.DeleteFunc(slices.Clone(stage.Row), func(i int) bool { return n.printed[i] || len(stage.Sweep) == 0 })
		for _, i := range slices.Concat(values, sums) {
			declare(i)
		}
		n.vectors(func(lanes string) {
			along(stage.Row, values, lanes)
			for _, i := range sums {
				n.Line("%s = %s;", element(i), identity(n.Loop.Body[i]))
			}
		})
		kept = slices.Concat(kept, values, sums)
		n.sweep(stage, func(instrs []int, lanes string) { along(instrs, sums, lanes) })
	}
}

func (n nest) reductions(stage kernel.Section) []int {
	return slices.DeleteFunc(slices.Clone(stage.Sweep), func(i int) bool { return n.Loop.Body[i].Op != kernel.Reduce })
}

// sweep prints the loops over the reduced axes, with that of the lanes innermost.
func (n nest) sweep(stage kernel.Section, inside func(instrs []int, lanes string)) {
	if len(stage.Sweep) == 0 {
		return
	}
	depth := n.Depth
	for axis, a := range n.Loop.Axes {
		if a.Reduced && axis != n.lane {
			n.Line("for (i64 i%[1]d = 0; i%[1]d < %[2]d; i%[1]d++) {", axis, a.Size)
		}
	}
	// What all lanes share is made once, unless it comes from a strip's arrays.
	shared := make([]bool, len(n.Loop.Body))
	var rest []int
	for _, i := range stage.Sweep {
		instr := n.Loop.Body[i]
		shared[i] = n.Depth > depth && !n.axes[i].Has(n.lane) && instr.Op != kernel.Reduce && instr.Op != kernel.Store &&
			!slices.ContainsFunc(instr.Args, func(arg int) bool { return !shared[arg] && !n.printed[arg] })
		if shared[i] {
			n.instr(i, "VL")
		} else {
			rest = append(rest, i)
		}
	}
	n.lanes(func(lanes string) { inside(rest, lanes) })
	n.CloseTo(depth)
}

func (n nest) accumulate(i int, lanes string) {
	instr := n.Loop.Body[i]
	term := fmt.Sprintf("v%d", instr.Args[0])
	if lanes != "VL" && !n.tiles.columns() {
		term = fmt.Sprintf("%s(VLANES < %s, %s, %s)", function(graph.Where, instr.DType), lanes, term, identity(instr))
	}
	n.Line("v%[1]d = %[2]s(v%[1]d, %[3]s);", i, function(instr.Fn, instr.DType), term)
}

func identity(reduce kernel.Instr) string {
	if reduce.DType == tensor.F32 {
		return map[graph.Fn]string{graph.Add: "vsplat(0)", graph.Max: "vsplat(-INF)", graph.Min: "vsplat(INF)"}[reduce.Fn]
	}
	return map[graph.Fn]string{graph.Add: "vsplati(0)", graph.Max: "vsplati(INT32_MIN)", graph.Min: "vsplati(INT32_MAX)"}[reduce.Fn]
}
