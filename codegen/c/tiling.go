package c

import (
	"slices"

	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
)

// Choices are made for the widest vector, so that they are the same on every host.
const (
	widest = 16
	// maxStrip is the most lanes whose sums are kept at once, when the lanes' axis is not reduced.
	maxStrip, minStrip = 512, 64
	maxTasks           = 256
)

// A tiling is how a loop is cut into tasks and vectors.
type tiling struct {
	*kernel.Loop
	lane   int   // the axis that lies along vectors, or -1
	across int   // an axis along which some views are dense instead, which are transposed in tiles; or -1
	order  []int // the axes that are not reduced, outermost first
	block  []int // for each of those axes, how much of it a task covers
	cycles float64
}

func tileLoop(k *kernel.Kernel) tiling {
	best := tiling{Loop: k.Loop, lane: -1, across: -1}
	best.cycles = best.estimate()
	reduces := slices.ContainsFunc(k.Loop.Axes, func(a kernel.Axis) bool { return a.Reduced })
	for lane := range slices.Backward(k.Loop.Axes) {
		for across := -1; across < len(k.Loop.Axes) && (across < 0 || !reduces); across++ {
			t := tiling{Loop: k.Loop, lane: lane, across: across}
			// Another axis must be clearly better than the last, which walks memory in order.
			if t.cycles = t.estimate(); across != lane && (best.lane < 0 || t.cycles < 0.8*best.cycles) {
				best = t
			}
		}
	}
	best.cut(taskCount(best.work(k)))
	return best
}

// transposed reports whether an instruction goes through a tile.
func (t tiling) transposed(instr kernel.Instr) bool {
	return t.across >= 0 && (instr.Op == kernel.Load || instr.Op == kernel.Store) &&
		instr.Strides[t.across] == 1 && instr.Strides[t.lane] != 0 && instr.Strides[t.lane] != 1
}

// columns reports whether each lane has a reduction of its own.
func (t tiling) columns() bool {
	return t.lane >= 0 && !t.Axes[t.lane].Reduced && len(t.order) < len(t.Axes)
}

// estimate is the cycles of one core whose data is in its cache.
func (t tiling) estimate() (cycles float64) {
	rows, sweep, lanes := 1.0, 1.0, 1.0
	for axis, a := range t.Axes {
		size := a.Size
		if axis == t.lane {
			size, lanes = clike.CeilDiv(size, widest), float64(min(size, widest))
		}
		if a.Reduced {
			sweep *= float64(size)
		} else {
			rows *= float64(size)
		}
	}
	varies := clike.Variation(t.Loop)
	cost := func(i int) float64 {
		instr := t.Body[i]
		switch {
		case instr.Op == kernel.Scalar:
			return 0
		case instr.Op == kernel.Apply:
			return float64(instr.Fn.Cost()) / 2
		case instr.Op == kernel.Random:
			return 6
		case t.transposed(instr):
			return 4 * widest / float64(min(t.Axes[t.across].Size, widest))
		case t.lane < 0 || instr.Op == kernel.Reduce || instr.Op == kernel.Index:
			return 1
		case instr.Strides[t.lane] != 0 && instr.Strides[t.lane] != 1, instr.Op == kernel.Gather && varies[instr.Args[0]].Has(t.lane):
			return 2 + lanes
		}
		return 1
	}
	for _, stage := range t.Sections() {
		for _, i := range stage.Row {
			if varies[i] != 0 {
				cycles += rows * cost(i)
			}
		}
		for _, i := range stage.Sweep {
			cycles += rows * sweep * cost(i)
			if t.Body[i].Op == kernel.Reduce && t.lane >= 0 && t.Axes[t.lane].Reduced {
				cycles += rows * 12
			}
		}
	}
	return cycles
}

// work is the seconds that one core takes. Its arithmetic and its waits for memory mostly overlap.
func (t tiling) work(k *kernel.Kernel) float64 {
	arithmetic, memory := t.cycles/cyclesPerSecond, memorySeconds(k.Bytes())
	return max(arithmetic, memory) + min(arithmetic, memory)/4
}

// cut orders the axes and chooses blocks for about so many tasks, dividing the outer axes first.
func (t *tiling) cut(tasks int) {
	for axis, a := range t.Axes {
		if !a.Reduced && axis != t.lane && axis != t.across {
			t.order = append(t.order, axis)
		}
	}
	for _, axis := range []int{t.across, t.lane} {
		if axis >= 0 && !t.Axes[axis].Reduced {
			t.order = append(t.order, axis)
		}
	}
	t.block = make([]int, len(t.Axes))
	for _, axis := range t.order {
		size := t.Axes[axis].Size
		block := clike.CeilDiv(size, min(tasks, size))
		switch {
		case axis == t.lane && t.columns():
			// Narrow strips waste cache lines' prefetching, so they are cut only as far as a few threads need.
			block = clike.CeilDiv(size, max(min(tasks, 8), clike.CeilDiv(size, maxStrip)))
			block = clike.CeilDiv(block, minStrip) * minStrip
		case axis == t.lane:
			block = clike.CeilDiv(block, minStrip) * minStrip
		case axis == t.across:
			block = clike.CeilDiv(block, widest) * widest
		}
		t.block[axis] = min(block, size)
		tasks = clike.CeilDiv(tasks, t.blocks(axis))
	}
}

func (t tiling) blocks(axis int) int { return clike.CeilDiv(t.Axes[axis].Size, t.block[axis]) }

func (t tiling) tasks() int {
	tasks := 1
	for _, axis := range t.order {
		tasks *= t.blocks(axis)
	}
	return tasks
}
