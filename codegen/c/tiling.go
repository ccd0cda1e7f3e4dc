package c

// This file chooses which axis of a loop lies along the vectors' lanes, and how the loop is cut into tasks.

import (
	"slices"

	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
)

const (
	// The lanes of the narrowest and the widest vector. Choices are made for the widest, so that they are the same on
	// every host.
	minLanes, maxLanes = 4, 16
	// A strip is a task's part of the lanes' axis, when that is not reduced. Its length is a multiple of minStrip.
	minStrip = 64
)

// A tiling is how a loop is cut into tasks and vectors.
type tiling struct {
	*kernel.Loop
	operands []kernel.Operand
	lane     int     // the axis that lies along vectors, or -1
	across   int     // another axis, along which some views are dense, so that they are transposed in tiles; or -1
	order    []int   // the axes that are not reduced, outermost first
	block    []int   // by axis, for those in order: how much of it a task covers
	cycles   float64 // from estimate
}

// tileLoop takes the cheapest choice of lane and across, and cuts it into tasks. In a loop with reductions,
// only a reduced axis can be across, since a sweep has the sums of one vector of rows at a time.
func tileLoop(k *kernel.Kernel) tiling {
	// The last axis goes through memory in order, and is tried first. A later choice must take under 80% of the cycles.
	const clearlyBetter = 0.8
	best := tiling{Loop: k.Loop, operands: k.Operands, lane: -1, across: -1}
	best.cycles = best.estimate()
	reduces := slices.ContainsFunc(k.Loop.Axes, func(a kernel.Axis) bool { return a.Reduced })
	for lane := range slices.Backward(k.Loop.Axes) {
		for across := -1; across < len(k.Loop.Axes); across++ {
			if across >= 0 && reduces && !k.Loop.Axes[across].Reduced {
				continue
			}
			t := tiling{Loop: k.Loop, operands: k.Operands, lane: lane, across: across}
			t.cycles = t.estimate()
			if across != lane && (best.lane < 0 || t.cycles < clearlyBetter*best.cycles) {
				best = t
			}
		}
	}
	best.cut(taskCount(best.work(k)))
	return best
}

// transposed reports whether an instruction is a load or a store that goes through a transposed tile.
func (t tiling) transposed(instr kernel.Instr) bool {
	return t.across >= 0 && (instr.Op == kernel.Load || instr.Op == kernel.Store) &&
		instr.Strides[t.across] == 1 && t.strided(instr) && !t.operands[instr.Operand].DType.InBlocks()
}

// strided reports whether an instruction's lanes are neither all at one address nor consecutive.
func (t tiling) strided(instr kernel.Instr) bool {
	return instr.Strides[t.lane] != 0 && instr.Strides[t.lane] != 1
}

// reducesColumns reports whether the loop reduces, but not along the lanes, so that each lane has a sum of its own.
func (t tiling) reducesColumns() bool {
	return t.lane >= 0 && !t.Axes[t.lane].Reduced && len(t.order) < len(t.Axes)
}

// estimate is the cycles of one core whose data is in its cache.
func (t tiling) estimate() (cycles float64) {
	// Cycles for one vector. Other accesses, and other instructions but Apply, take one.
	const (
		randomCycles    = 6
		transposeCycles = 4  // in a full tile
		byLaneCycles    = 2  // for an access that goes lane by lane, plus one for each lane
		foldCycles      = 12 // to combine a reduction's lanes
	)
	rows, sweep, lanes := 1.0, 1.0, 1.0 // iterations of the outer loops and of a sweep, and lanes in use
	for axis, a := range t.Axes {
		size := a.Size
		if axis == t.lane {
			size, lanes = clike.CeilDiv(size, maxLanes), float64(min(size, maxLanes))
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
			return randomCycles
		case t.transposed(instr):
			return transposeCycles * maxLanes / float64(min(t.Axes[t.across].Size, maxLanes))
		case t.lane < 0 || instr.Op == kernel.Reduce || instr.Op == kernel.Index:
			return 1
		case t.strided(instr), instr.Op == kernel.Gather && varies[instr.Args[0]].Has(t.lane):
			return byLaneCycles + lanes
		}
		return 1
	}
	for _, section := range t.Sections() {
		for _, i := range section.Row {
			if varies[i] != 0 {
				cycles += rows * cost(i)
			}
		}
		for _, i := range section.Sweep {
			cycles += rows * sweep * cost(i)
			if t.Body[i].Op == kernel.Reduce && t.lane >= 0 && t.Axes[t.lane].Reduced {
				cycles += rows * foldCycles
			}
		}
	}
	return cycles
}

// work is the seconds that one core takes. Its arithmetic and its waits for memory mostly overlap.
func (t tiling) work(k *kernel.Kernel) float64 {
	const exposed = 0.25 // the share of the shorter of the two that the longer does not hide
	arithmetic, memory := t.cycles/cyclesPerSecond, memorySeconds(k.Bytes())
	return max(arithmetic, memory) + exposed*min(arithmetic, memory)
}

// cut sets order and block, for about the given number of tasks. It divides the outer axes first.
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
	outer := 1 // the tasks that the axes so far give
	for _, axis := range t.order {
		size := t.Axes[axis].Size
		block := clike.CeilDiv(size, min(tasks, size))
		switch {
		case axis == t.lane && t.reducesColumns():
			block = clike.RoundUp(clike.CeilDiv(size, t.strips(outer, tasks)), minStrip)
		case axis == t.lane:
			block = clike.RoundUp(block, minStrip)
		case axis == t.across:
			block = clike.RoundUp(block, maxLanes)
		}
		t.block[axis] = min(block, size)
		tasks, outer = clike.CeilDiv(tasks, t.blocks(axis)), outer*t.blocks(axis)
	}
}

// strips is how many parts the lanes' axis of a column reduction is cut into. The other axes give outer tasks, and the
// work is enough to cut each of those into wanted. Parts of rows defeat the processor's prefetching, and take nearly
// twice as long to read as whole rows. So they are cut only if tasks are few, or to fit a strip's arrays on the stack.
func (t tiling) strips(outer, wanted int) int {
	const (
		fewTasks = 8
		// A step's caller runs tasks too, on a stack that the C library sizes: with musl, 128 KiB.
		stackBytes = 64 << 10
		narrowest  = 512 // columns that a strip may have, however many its arrays
	)
	strips := clike.CeilDiv(t.Axes[t.lane].Size, max(narrowest, stackBytes/max(1, t.columnBytes())))
	if outer < fewTasks {
		return max(strips, min(wanted, fewTasks))
	}
	return strips
}

// columnBytes is the most that one column of a strip takes in the arrays that reduceColumns declares.
func (t tiling) columnBytes() (bytes int) {
	const floatBytes, doubleBytes = 4, 8
	for _, section := range t.Sections() {
		bytes += floatBytes * len(section.Row)
		for _, i := range t.reductions(section) {
			bytes += floatBytes + doubleBytes*oneIf(t.needsDoubles(i))
		}
	}
	return bytes
}

// needsDoubles reports whether an instruction is a sum that is kept in 64 bits.
func (t tiling) needsDoubles(i int) bool {
	totals := 1
	if t.lane >= 0 && t.Axes[t.lane].Reduced {
		totals = min(t.Axes[t.lane].Size, maxLanes)
	}
	return clike.NeedsDoubles(t.Loop, i, totals)
}

// reductions lists the Reduce instructions of a section's sweep.
func (t tiling) reductions(section kernel.Section) []int {
	other := func(i int) bool { return t.Body[i].Op != kernel.Reduce }
	return slices.DeleteFunc(slices.Clone(section.Sweep), other)
}

func (t tiling) blocks(axis int) int { return clike.CeilDiv(t.Axes[axis].Size, t.block[axis]) }

func (t tiling) tasks() int {
	tasks := 1
	for _, axis := range t.order {
		tasks *= t.blocks(axis)
	}
	return tasks
}
