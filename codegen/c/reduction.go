package c

// This file prints the inside of a loop that has reduced axes. As in kernel.Section, a row is one point of the axes
// that are not reduced, and a sweep is one pass over the reduced axes.

import (
	"fmt"
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// reduceRow prints the sections of one row, with a reduced axis along the lanes. After a sweep each reduction is folded
// across its lanes, so a value that belongs to the whole row is the same in every lane.
func (n loopNest) reduceRow() {
	for _, section := range n.sections {
		n.instrs(section.Row, "1")
		for _, i := range n.tiles.reductions(section) {
			n.Line("%s v%d = %s;", vectorType(n.Loop.Body[i].DType), i, identity(n.Loop.Body[i]))
		}
		n.sweep(section, n.instrs)
		for _, i := range n.tiles.reductions(section) {
			n.Line("FOLD(v%d, %s);", i, functionName(n.Loop.Body[i].Fn, n.Loop.Body[i].DType))
		}
	}
}

// reduceColumns prints the sections of a strip of rows, one in each lane, as in the sums of a matrix's columns.
// The strip is many vectors wide, so that a sweep reads memory in long runs. A value that must last from one loop
// along the strip to the next is kept in an array: strip3 for instruction 3.
func (n loopNest) reduceColumns() {
	var inArrays []int
	element := func(i int) string { return fmt.Sprint("strip", i, n.inStrip()) }
	declare := func(i int) {
		n.Line("%s strip%d[CEIL_DIV(%d, VL)];", vectorType(n.Loop.Body[i].DType), i, n.tiles.block[n.lane])
	}
	// withArrays loads from the arrays what the instructions need, prints them, and saves the values of keep.
	withArrays := func(instrs, keep []int, lanes string) {
		for _, i := range inArrays {
			reads := func(user int) bool { return user == i || slices.Contains(n.Loop.Body[user].Args, i) }
			if slices.ContainsFunc(instrs, reads) {
				n.Line("%s v%d = %s;", vectorType(n.Loop.Body[i].DType), i, element(i))
			}
		}
		n.instrs(instrs, lanes)
		for _, i := range keep {
			n.Line("%s = v%d;", element(i), i)
		}
	}
	for _, section := range n.sections {
		sums := n.tiles.reductions(section)
		var values []int // of the Row, for the sweeps to read
		if len(section.Sweep) > 0 {
			values = slices.DeleteFunc(slices.Clone(section.Row), func(i int) bool { return n.hoisted[i] })
		}
		for _, i := range slices.Concat(values, sums) {
			declare(i)
		}
		n.vectorLoop(func(lanes string) {
			withArrays(section.Row, values, lanes)
			for _, i := range sums {
				n.Line("%s = %s;", element(i), identity(n.Loop.Body[i]))
			}
		})
		inArrays = slices.Concat(inArrays, values, sums)
		n.sweep(section, func(instrs []int, lanes string) { withArrays(instrs, sums, lanes) })
	}
}

// sweep prints the loops over the reduced axes, with the loop along the lanes innermost. It calls inside to print
// that loop's instructions.
func (n loopNest) sweep(section kernel.Section, inside func(instrs []int, lanes string)) {
	if len(section.Sweep) == 0 {
		return
	}
	for _, i := range section.Sweep {
		if n.tiles.needsDoubles(i) && n.tiles.reducesColumns() {
			n.Line("vd wide%d[CEIL_DIV(%d, VL)] = {0};", i, n.tiles.block[n.lane])
		} else if n.tiles.needsDoubles(i) {
			n.Line("vd wide%d = {0};", i)
		}
	}
	depth := n.Depth
	for axis, a := range n.Loop.Axes {
		if a.Reduced && axis != n.lane && axis != n.tiles.across {
			n.Line("for (i64 i%[1]d = 0; i%[1]d < %[2]d; i%[1]d++) {", axis, a.Size)
		}
	}
	// A value that the inner loops do not change is computed before them, if its arguments are in scope there.
	// Those in a strip's arrays are not.
	hasOuterLoop := n.Depth > depth
	shared := make([]bool, len(n.Loop.Body))
	outOfScope := func(arg int) bool { return !shared[arg] && !n.hoisted[arg] }
	var rest []int
	for _, i := range section.Sweep {
		instr := n.Loop.Body[i]
		varies := n.axes[i].Has(n.lane) || n.tiles.across >= 0 && n.axes[i].Has(n.tiles.across)
		invariant := !varies && instr.Op != kernel.Reduce && instr.Op != kernel.Store
		shared[i] = hasOuterLoop && invariant && !slices.ContainsFunc(instr.Args, outOfScope)
		if shared[i] {
			n.instr(i, "VL")
		} else {
			rest = append(rest, i)
		}
	}
	n.innerLoops(rest, inside)
	n.CloseTo(depth)
}

// accumulate prints one step of a Reduce. If the lanes will be folded together, a tail's unused lanes get the identity.
func (n loopNest) accumulate(i int, lanes string) {
	instr := n.Loop.Body[i]
	term := fmt.Sprintf("v%d", instr.Args[0])
	if lanes != "VL" && !n.tiles.reducesColumns() {
		where := functionName(graph.Where, instr.DType)
		term = fmt.Sprintf("%s(VLANES < %s, %s, %s)", where, lanes, term, identity(instr))
	}
	if !n.tiles.needsDoubles(i) {
		n.Line("v%[1]d = %[2]s(v%[1]d, %[3]s);", i, functionName(instr.Fn, instr.DType), term)
		return
	}
	total := fmt.Sprint("wide", i)
	if n.tiles.reducesColumns() {
		total += n.inStrip()
	}
	n.Line("v%d = __builtin_convertvector(%s += __builtin_convertvector(%s, vd), vf);", i, total, term)
}

// inStrip is the subscript of the current vector in a strip's arrays.
func (n loopNest) inStrip() string { return fmt.Sprintf("[(uint64_t)(i%d - begin%[1]d) / VL]", n.lane) }

// The vector that each reduction starts from.
var (
	floatIdentities = map[graph.Fn]string{graph.Add: "vsplat(0)", graph.Max: "vsplat(-INF)", graph.Min: "vsplat(INF)"}
	intIdentities   = map[graph.Fn]string{
		graph.Add: "vsplati(0)", graph.Max: "vsplati(INT32_MIN)", graph.Min: "vsplati(INT32_MAX)",
	}
)

func identity(reduce kernel.Instr) string {
	if reduce.DType == tensor.F32 {
		return floatIdentities[reduce.Fn]
	}
	return intIdentities[reduce.Fn]
}
