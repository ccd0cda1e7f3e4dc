package c

import (
	"fmt"
	"slices"
	"strconv"

	"tc/codegen/internal/clike"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
)

var loopPrinter = printer{source: loopSource, seconds: func(k *kernel.Kernel) float64 {
	if noRows(k.Loop) {
		return launchSeconds
	}
	t := tileLoop(k)
	return sharedSeconds(t.work(k), t.tasks())
}}

func noRows(l *kernel.Loop) bool { return slices.Contains(l.Axes, kernel.Axis{}) }

// A nest prints a plain loop as one function: a task's block of the axes that are not reduced,
// from begin0 up to end0 and so on, with the stages inside.
type nest struct {
	body
	tiles   tiling
	stages  []kernel.Section
	axes    []graph.Axes // along which each instruction varies
	printed []bool       // is in scope, outside the innermost loop
}

func loopSource(k *kernel.Kernel) source {
	if noRows(k.Loop) {
		return source{}
	}
	return printNest(k, tileLoop(k), func(n nest) {
		switch {
		case n.tiles.across >= 0:
			n.transposing()
		case n.tiles.columns():
			n.columns()
		case slices.Contains(n.tiles.order, n.lane):
			n.vectors(func(lanes string) { n.each(n.stages[0].Row, lanes) })
		default:
			n.row()
		}
	})
}

// printNest prints a task's loops over the outer axes, around what inside prints.
func printNest(k *kernel.Kernel, tiles tiling, inside func(nest)) source {
	n := nest{body{&text{}, k, tiles.lane}, tiles, k.Loop.Sections(), clike.Variation(k.Loop), make([]bool, len(k.Loop.Body))}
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
	return source{text: n.text.String(), phases: []phase{{"k_run", strconv.Itoa(tiles.tasks())}}}
}

func (n nest) bounds() {
	after := n.tiles.tasks()
	for _, axis := range n.tiles.order {
		size, block, blocks := n.Loop.Axes[axis].Size, n.tiles.block[axis], n.tiles.blocks(axis)
		after /= blocks
		begin, end := fmt.Sprintf("task / %d %% %d * %d", after, blocks, block), fmt.Sprintf("begin%d + %d", axis, block)
		if blocks == 1 {
			begin = "0"
		} else if size%block != 0 {
			end = fmt.Sprintf("MIN(%s, %d)", end, size)
		}
		n.Line("const i64 begin%[1]d = %[2]s, end%[1]d = %[3]s;", axis, begin, end)
	}
}

// hoist prints what varies along the known axes alone, ahead of the loops over the others.
func (n nest) hoist(known graph.Axes) {
	for _, i := range n.stages[0].Row {
		if !n.printed[i] && n.axes[i]&^known == 0 && n.Loop.Body[i].Op != kernel.Store {
			n.instr(i, "VL")
			n.printed[i] = true
		}
	}
}

// vectors prints a loop along the lanes' axis, and its tail.
func (n nest) vectors(inside func(lanes string)) {
	axis := n.Loop.Axes[n.lane]
	begin, end := fmt.Sprintf("begin%d", n.lane), fmt.Sprintf("end%d", n.lane)
	if axis.Reduced {
		begin, end = "0", strconv.Itoa(axis.Size)
	}
	if axis.Size >= 4 { // the narrowest vector
		n.Line("for (i64 i%[1]d = %[2]s; i%[1]d + VL <= %[3]s; i%[1]d += VL) {", n.lane, begin, end)
		inside("VL")
		n.Line("}")
	}
	if axis.Size%widest != 0 {
		n.Line("if (%[1]d %% VL && %[2]s == %[1]d) {", axis.Size, end)
		n.Line("const i64 i%d = %d / VL * VL;", n.lane, axis.Size)
		inside(fmt.Sprintf("%d %% VL", axis.Size))
		n.Line("}")
	}
}

// each prints the instructions that are not yet in scope.
func (n nest) each(instrs []int, lanes string) {
	for _, i := range instrs {
		instr := n.Loop.Body[i]
		switch {
		case n.printed[i]:
		case instr.Op == kernel.Reduce:
			n.accumulate(i, lanes)
		case instr.Op == kernel.Store:
			n.once(i, func() { n.instr(i, lanes) })
		default:
			n.instr(i, lanes)
		}
	}
}

// once keeps tasks from writing the same memory, where a store does not move along some axis.
func (n nest) once(i int, store func()) {
	depth := n.Depth
	for _, axis := range n.tiles.order {
		if n.Loop.Body[i].Strides[axis] == 0 && n.Loop.Axes[axis].Size > 1 {
			n.Line("if (i%d == 0) {", axis)
		}
	}
	store()
	n.CloseTo(depth)
}

// transposing prints square tiles. Those of the views that are dense the other way are turned in registers.
func (n nest) transposing() {
	across, size := n.tiles.across, n.Loop.Axes[n.tiles.across].Size
	n.Line("for (i64 top = begin%[1]d; top < end%[1]d; top += VL) {", across)
	n.Line("const int rows = %d %% VL ? MIN(VL, %[1]d - top) : VL;", size)
	n.vectors(func(lanes string) {
		tile := func(i int) string {
			instr := n.Loop.Body[i]
			return fmt.Sprintf("%v(tile%d, %s, %d, %s, rows);", n.stored(instr.View), i, n.address(instr.View), instr.Strides[n.lane], lanes)
		}
		n.Line("i64 i%d = top;", across)
		for i, instr := range n.Loop.Body {
			if n.tiles.transposed(instr) {
				n.Line("vf tile%d[VL];", i)
				if instr.Op == kernel.Load {
					n.Line("load_tile_%s", tile(i))
				}
			}
		}
		n.Line("for (int row = 0; row < rows; row++) {")
		n.Line("const i64 i%d = top + row;", across)
		for _, i := range n.stages[0].Row {
			switch instr := n.Loop.Body[i]; {
			case !n.tiles.transposed(instr):
				n.each([]int{i}, lanes)
			case instr.Op == kernel.Load:
				n.Line("%[1]s v%[2]d = (%[1]s)tile%[2]d[row];", vectorType(instr.DType), i)
			default:
				n.Line("tile%d[row] = (vf)v%d;", i, instr.Args[0])
			}
		}
		n.Line("}")
		for i, instr := range n.Loop.Body {
			if n.tiles.transposed(instr) && instr.Op == kernel.Store {
				n.once(i, func() { n.Line("store_tile_%s", tile(i)) })
			}
		}
	})
}
