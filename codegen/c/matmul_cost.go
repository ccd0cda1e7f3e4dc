package c

// This file has two cost models of a product. cost compares the blockings of one product, in cycles, for
// matmul_plan.go. seconds is a rougher estimate of the whole kernel, for the planner.

import (
	"math"

	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
)

// cost is the sum of a product's cycles on 2, 4, 8 and 32 threads, since the blocking must not depend on the number
// of threads. The small numbers weigh most, as they take longest.
func (p product) cost(m machine, b blocking) (cycles float64) {
	const (
		taskCycles = 600 // to claim a task and start it
		passCycles = 1.5 // to store a vector of sums after a pass and load it again
		// A large A that is stored by columns is read a few lines at a time, each from another page.
		scatteredLineCycles = 8
		// More than manyThreads count only if each would have minThreadCycles of work.
		manyThreads, minThreadCycles = 8, 8000
		// The last thread to finish is this fraction of a task behind the others.
		imbalance = 0.35
	)
	width := b.vectors * m.lanes
	strips, rowBlocks := clike.CeilDiv(p.n, b.nc), clike.CeilDiv(p.m, b.mc)
	rows := float64(clike.RoundUp(p.m, b.rows)) / float64(rowBlocks) // of an average task, and likewise columns
	columns := float64(clike.RoundUp(p.n, width)) / float64(strips)
	depth, passes := float64(p.k), float64(clike.CeilDiv(p.k, b.kc))

	// Cycles for one step of a tile, one tile, one task, and fetching one strip of B.
	step := b.stepCycles(m) * (1 + p.stallOnA(m, b) + p.stallOnB(m, b))
	tile := depth*step + passes*passCycles*float64(b.rows*b.vectors)
	task := taskCycles + rows/float64(b.rows)*columns/float64(width)*tile
	task += rows * columns / float64(m.lanes) * float64(p.epilogue)
	task += rows * depth / lineFloats * p.a.lineCycles(b.packsA, p.m*p.k)
	if p.transposesA() && p.prefetches() {
		task += rows * depth / lineFloats * scatteredLineCycles
		task += rows / float64(b.ac) * depth * m.jumpCycles * float64(oneIf(p.a.step > b.ac))
	}
	strip := columns * depth / lineFloats * p.b.lineCycles(b.packsB, p.k*p.n)

	// Other kernels divide their rows among the threads. A product that does not must fetch rows from other cores.
	tasks := p.jobs * strips * rowBlocks
	if (strips > 1 || tasks == 1) && !p.transposesA() {
		cycles = p.remoteLineCycles() * float64(p.jobs*p.m) * (depth + float64(p.n)/2) / lineFloats
	}
	for _, threads := range [...]int{2, 4, 8, 32} {
		if threads > manyThreads && float64(tasks)*task < float64(threads)*minThreadCycles {
			break
		}
		ownTasks := float64(clike.CeilDiv(tasks, threads))
		// Consecutive tasks of one strip share its blocks of B. Those that run together leave some for the end.
		stripsFetched := math.Ceil(ownTasks / float64(rowBlocks))
		if passes > 1 {
			atOnce := min(float64(b.together), ownTasks-math.Floor(ownTasks/4))
			stripsFetched = max(stripsFetched, math.Ceil(ownTasks/atOnce))
		}
		cycles += (ownTasks+imbalance)*task + stripsFetched*strip
	}
	return cycles
}

// remoteLineCycles is the time to fetch a cache line from another core.
func (p product) remoteLineCycles() float64 {
	const prefetched, onDemand = 4, 40
	if p.prefetches() {
		return prefetched
	}
	return onDemand
}

// lineCycles is the time to bring one cache line of a factor to the tile. The more floats the factor has, the further
// from the core it is likely to lie.
func (f factor) lineCycles(packed bool, floats int) (cycles float64) {
	const (
		nearFloats, middleFloats            = 1 << 17, 1 << 20 // the most that each distance holds
		nearCycles, middleCycles, farCycles = 1, 3, 6
		copyCycles, reorderCycles           = 3, 4 // to pack a line as it is, or by gathering or transposing
	)
	switch {
	case floats > middleFloats:
		cycles = farCycles
	case floats > nearFloats:
		cycles = middleCycles
	default:
		cycles = nearCycles
	}
	switch {
	case !packed:
		return cycles
	case f.gathered || f.outer != 1:
		return cycles + reorderCycles
	}
	return cycles + copyCycles
}

// stallOnA is the fraction that is added to a step's time if A is read in place and is not dense along the depth.
// It grows with the span of memory that one pass covers, compared with the cache.
func (p product) stallOnA(m machine, b blocking) float64 {
	const farOverCache, overCache, inCache = 0.2, 0.05, 0.01
	// With 16 registers a step is too short to hide a load from the second-level cache, so each stall is longer.
	const fewRegisters, fewRegistersFactor = 16, 3
	stall := inCache
	switch {
	case b.packsA || p.a.step == 1:
		return 0
	case b.kc*setSpan(p.a.step) > m.cacheFloats, b.kc*p.a.step > 4*m.cacheFloats:
		stall = farOverCache
	case b.kc*p.a.step > m.cacheFloats:
		stall = overCache
	}
	if m.registers <= fewRegisters {
		return fewRegistersFactor * stall
	}
	return stall
}

// stallOnB is the same for a B that is read in place.
func (p product) stallOnB(m machine, b blocking) (stall float64) {
	const (
		unaligned         = 0.08       // its rows do not start on whole vectors
		narrow            = 0.08       // a tile takes under two lines of a row, so each line is a separate fetch
		farRows, nearRows = 0.08, 0.01 // its rows are more than farStride floats apart, or are not
		farStride         = 512
	)
	if b.packsB {
		return 0
	}
	if p.b.step%m.lanes != 0 {
		stall += unaligned
	}
	if b.vectors*m.lanes < 2*lineFloats {
		stall += narrow
	}
	if p.b.step > farStride {
		return stall + farRows
	}
	return stall + nearRows
}

// seconds estimates the time of a kernel that runs this product. flops counts only the useful operations, and is
// scaled up here for idle lanes and for copies.
func (p product) seconds(k *kernel.Kernel, flops float64) float64 {
	columns := clike.RoundUp(p.n, lineFloats)
	if p.dots() {
		columns = p.n
	}
	const copying = 8 // to copy an operand takes as long as to multiply it by this many more rows or columns
	rows := p.m + copying*oneIf(p.prefetches())
	columns += copying * oneIf(p.a.gathered)
	if p.canPair() {
		flops *= pairedTime
	}
	return heavySeconds(k, flops*float64(rows)/float64(p.m)*float64(columns)/float64(p.n))
}

// heavySeconds estimates the time of a kernel whose register tiles do the given FLOPs.
func heavySeconds(k *kernel.Kernel, flops float64) float64 {
	const (
		flopsPerCycle = 0.9 * 4 * lineFloats // 90% of two vector multiply-adds
		exposedMemory = 0.25                 // the share of the time for memory that the arithmetic does not hide
	)
	cycles := flops/flopsPerCycle + float64(len(k.Loop.Body)*k.Loop.Points())/lineFloats
	seconds := cycles/cyclesPerSecond + exposedMemory*memorySeconds(k.Bytes())
	return parallelSeconds(seconds, taskCount(seconds))
}
