package c

// This file prints a kernel that is a loop alone. tiling.go chooses its vectors and tasks, and reduction.go prints
// the loops that have reduced axes.

import (
	"fmt"
	"slices"
	"strconv"

	"tc/codegen/internal/clike"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
)

var loopPrinter = printer{source: loopSource, seconds: func(k *kernel.Kernel) float64 {
	if isEmpty(k.Loop) {
		return launchSeconds
	}
	t := tileLoop(k)
	return parallelSeconds(t.work(k), t.tasks())
}}

// isEmpty reports whether an axis that is not reduced has size 0, so that the loop has nothing to write.
func isEmpty(l *kernel.Loop) bool { return slices.Contains(l.Axes, kernel.Axis{}) }

// A loopNest prints a loop as one C function, which runs one task. A task has a block of the axes that are not
// reduced: from begin0 up to end0 on axis 0, and so on. The loop's sections are inside.
type loopNest struct {
	body
	tiles    tiling
	sections []kernel.Section
	axes     []graph.Axes // by instruction: the axes along which it varies
	hoisted  []bool       // by instruction: it is already printed, outside the innermost loop
}

func loopSource(k *kernel.Kernel) source {
	if isEmpty(k.Loop) {
		return source{}
	}
	return printNest(k, tileLoop(k), func(n loopNest) {
		switch {
		case n.tiles.reducesColumns():
			n.reduceColumns()
		case slices.Contains(n.tiles.order, n.lane): // nothing is reduced
			n.innerLoops(n.sections[0].Row, n.instrs)
		default:
			n.reduceRow()
		}
	})
}

// printNest prints a task's function with its loops over the outer axes, and calls inside to print the rest.
func printNest(k *kernel.Kernel, tiles tiling, inside func(loopNest)) source {
	n := loopNest{
		body:     body{&text{}, k, tiles.lane},
		tiles:    tiles,
		sections: k.Loop.Sections(),
		axes:     clike.Variation(k.Loop),
		hoisted:  make([]bool, len(k.Loop.Body)),
	}
	n.context()
	n.Line("static void k_run(const tc_args *args, i64 task, tc_thread *thread) {")
	n.Line("k_context c = k_prepare(args);")
	n.bounds()
	known := graph.Axes(0)
	n.hoist(known)
	for _, axis := range tiles.order {
		if axis != tiles.lane && axis != tiles.across {
			n.Line("for (i64 i%[1]d = begin%[1]d; i%[1]d < end%[1]d; i%[1]d++) {", axis)
			known |= graph.AxesOf(axis)
			n.hoist(known)
		}
	}
	inside(n)
	n.CloseTo(0)
	return source{text: n.text.String(), phases: []phase{{run: "k_run", tasks: strconv.Itoa(tiles.tasks())}}}
}

// bounds prints the task's block, as a begin and an end on each axis. Task numbers count through the blocks in
// row-major order.
func (n loopNest) bounds() {
	tasksPerBlock := n.tiles.tasks()
	for _, axis := range n.tiles.order {
		size, block, blocks := n.Loop.Axes[axis].Size, n.tiles.block[axis], n.tiles.blocks(axis)
		tasksPerBlock /= blocks
		begin := fmt.Sprintf("task / %d %% %d * %d", tasksPerBlock, blocks, block)
		end := fmt.Sprintf("begin%d + %d", axis, block)
		if blocks == 1 {
			begin = "0"
		} else if size%block != 0 {
			end = fmt.Sprintf("MIN(%s, %d)", end, size)
		}
		n.Line("const i64 begin%[1]d = %[2]s, end%[1]d = %[3]s;", axis, begin, end)
	}
}

// hoist prints the instructions that vary only along the known axes, so that they stay out of the inner loops.
func (n loopNest) hoist(known graph.Axes) {
	for _, i := range n.sections[0].Row {
		if !n.hoisted[i] && n.axes[i]&^known == 0 && n.Loop.Body[i].Op != kernel.Store {
			n.instr(i, "VL")
			n.hoisted[i] = true
		}
	}
}

// limits gives the C expressions for where a task begins and ends on an axis.
func (n loopNest) limits(axis int) (begin, end string) {
	if a := n.Loop.Axes[axis]; a.Reduced {
		return "0", strconv.Itoa(a.Size)
	}
	return fmt.Sprint("begin", axis), fmt.Sprint("end", axis)
}

// innerLoops prints the loops along the lanes and across them, and calls inside to print some instructions there.
func (n loopNest) innerLoops(instrs []int, inside func(instrs []int, lanes string)) {
	if slices.ContainsFunc(instrs, func(i int) bool { return n.tiles.transposed(n.Loop.Body[i]) }) {
		n.transposingLoops(instrs, inside)
		return
	}
	depth := n.Depth
	if across := n.tiles.across; across >= 0 {
		begin, end := n.limits(across)
		n.Line("for (i64 i%[1]d = %[2]s; i%[1]d < %[3]s; i%[1]d++) {", across, begin, end)
	}
	n.vectorLoopIfAny(func(lanes string) { inside(instrs, lanes) })
	n.CloseTo(depth)
}

// vectorLoop prints a loop over whole vectors along the lanes' axis, and then its tail. For each, it calls inside
// with the C expression for the number of lanes.
func (n loopNest) vectorLoop(inside func(lanes string)) {
	axis := n.Loop.Axes[n.lane]
	begin, end := n.limits(n.lane)
	if axis.Size >= minLanes {
		n.Line("for (i64 i%[1]d = %[2]s; i%[1]d + VL <= %[3]s; i%[1]d += VL) {", n.lane, begin, end)
		inside("VL")
		n.Line("}")
	}
	if axis.Size%maxLanes != 0 {
		n.Line("if (%[1]d %% VL && %[2]s == %[1]d) {", axis.Size, end)
		n.Line("const i64 i%d = %d / VL * VL;", n.lane, axis.Size)
		inside(fmt.Sprintf("%d %% VL", axis.Size))
		n.Line("}")
	}
}

// vectorLoopIfAny is vectorLoop for a nest that may have no axis along the lanes.
func (n loopNest) vectorLoopIfAny(inside func(lanes string)) {
	if n.lane < 0 {
		inside("1")
	} else {
		n.vectorLoop(inside)
	}
}

// instrs prints those of some instructions that were not hoisted.
func (n loopNest) instrs(instrs []int, lanes string) {
	for _, i := range instrs {
		instr := n.Loop.Body[i]
		switch {
		case n.hoisted[i]:
		case instr.Op == kernel.Reduce:
			n.accumulate(i, lanes)
		case n.tiles.transposed(instr) && instr.Op == kernel.Load:
			n.Line("%[1]s v%[2]d = (%[1]s)tile%[2]d[row];", vectorType(instr.DType), i)
		case n.tiles.transposed(instr):
			n.Line("tile%d[row] = (vf)v%d;", i, instr.Args[0])
		case instr.Op == kernel.Store:
			n.guardStore(i, func() { n.instr(i, lanes) })
		default:
			n.instr(i, lanes)
		}
	}
}

// guardStore prints a store so that it runs only at position 0 of each axis along which its address does not change.
// Otherwise several tasks would write the same memory.
func (n loopNest) guardStore(i int, store func()) {
	depth := n.Depth
	for _, axis := range n.tiles.order {
		if n.Loop.Body[i].Strides[axis] == 0 && n.Loop.Axes[axis].Size > 1 {
			n.Line("if (i%d == 0) {", axis)
		}
	}
	store()
	n.CloseTo(depth)
}

// transposingLoops prints loops over tiles of VL x VL. The views that are dense along tiles.across, and not along the
// lanes, are loaded or stored a tile at a time and transposed in registers.
func (n loopNest) transposingLoops(instrs []int, inside func(instrs []int, lanes string)) {
	across, size := n.tiles.across, n.Loop.Axes[n.tiles.across].Size
	begin, end := n.limits(across)
	n.Line("for (i64 top = %s; top < %s; top += VL) {", begin, end)
	n.Line("const int rows = %d %% VL ? MIN(VL, %[1]d - top) : VL;", size)
	n.vectorLoop(func(lanes string) {
		// tile is the end of a call of load_tile_TYPE or store_tile_TYPE.
		tile := func(i int) string {
			v := n.Loop.Body[i].View
			return fmt.Sprintf("%v(tile%d, %s, %d, %s, rows);",
				n.storedType(v), i, n.address(v), v.Strides[n.lane], lanes)
		}
		n.Line("i64 i%d = top;", across)
		for _, i := range instrs {
			if instr := n.Loop.Body[i]; n.tiles.transposed(instr) {
				n.Line("vf tile%d[VL];", i)
				if instr.Op == kernel.Load {
					n.Line("load_tile_%s", tile(i))
				}
			}
		}
		n.Line("for (int row = 0; row < rows; row++) {")
		n.Line("const i64 i%d = top + row;", across)
		inside(instrs, lanes)
		n.Line("}")
		for _, i := range instrs {
			if instr := n.Loop.Body[i]; n.tiles.transposed(instr) && instr.Op == kernel.Store {
				n.guardStore(i, func() { n.Line("store_tile_%s", tile(i)) })
			}
		}
	})
	n.Line("}")
}
