package c

import (
	"math"

	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
)

// cost adds up a product's cycles on a few numbers of cores. The few weigh most, as they take longest.
func (p product) cost(m machine, b blocking) (cycles float64) {
	const (
		taskCycles = 600  // to claim one and to start it
		leastShare = 8000 // that is worth one of many threads
		passCycles = 1.5  // for a vector of sums to be stored and loaded again
	)
	width := b.vectors * m.lanes
	strips, rowBlocks := clike.CeilDiv(p.n, b.nc), clike.CeilDiv(p.m, b.mc)
	rows, columns := float64(clike.RoundUp(p.m, b.rows))/float64(rowBlocks), float64(clike.RoundUp(p.n, width))/float64(strips)
	depth, passes := float64(p.k), float64(clike.CeilDiv(p.k, b.kc))

	step := b.cycles() * (1 + p.delayOfA(m, b) + p.delayOfB(m, b))
	task := taskCycles + rows/float64(b.rows)*columns/float64(width)*(depth*step+passes*passCycles*float64(b.rows*b.vectors))
	task += rows * columns / float64(m.lanes) * float64(p.epilogue)
	task += rows * depth / lineFloats * p.a.lineCycles(b.packsA, p.m*p.k)
	block := columns * depth / lineFloats * p.b.lineCycles(b.packsB, p.k*p.n)

	// Other kernels share out rows. A product that does not must fetch them from other cores' caches.
	tasks := p.jobs * strips * rowBlocks
	if (strips > 1 || tasks == 1) && !p.transposesA() {
		remoteCycles := 12.0 // for a line
		if p.looksAhead() {
			remoteCycles = 4
		}
		cycles = remoteCycles * float64(p.jobs*p.m) * (depth + float64(p.n)/2) / lineFloats
	}
	for _, threads := range [...]int{2, 4, 8, 32} {
		if threads > 8 && float64(tasks)*task < float64(threads)*leastShare {
			break
		}
		// The last to finish is a part of a task behind the others.
		own := float64(clike.CeilDiv(tasks, threads))
		blocks := own
		if passes == 1 {
			blocks = math.Ceil(own / float64(rowBlocks))
		}
		cycles += (own+0.35)*task + blocks*block
	}
	return cycles
}

// lineCycles is what it takes to bring a cache line's worth of a factor to the tile. The larger the
// factor, the further off it lies.
func (f factor) lineCycles(packed bool, floats int) (cycles float64) {
	switch {
	case floats > 1<<20:
		cycles = 3
	case floats > 1<<17:
		cycles = 2
	default:
		cycles = 1
	}
	switch {
	case !packed:
		return cycles
	case f.gathered || f.outer != 1:
		return cycles + 4
	}
	return cycles + 3
}

// delayOfA is the share of time that the tile waits for an A that lies across its steps.
func (p product) delayOfA(m machine, b blocking) float64 {
	switch {
	case b.packsA || p.a.step == 1:
		return 0
	case b.kc*setSpan(p.a.step) > m.block, b.kc*p.a.step > 4*m.block:
		return 0.2
	case b.kc*p.a.step > m.block:
		return 0.05
	}
	return 0.01
}

// delayOfB is the same for a B that is not copied.
func (p product) delayOfB(m machine, b blocking) (share float64) {
	if b.packsB {
		return 0
	}
	if p.b.step%m.lanes != 0 {
		share += 0.08
	}
	if b.vectors*m.lanes < 2*lineFloats { // every line is a fetch of its own
		share += 0.02
	}
	if p.b.step > 512 {
		return share + 0.08
	}
	return share + 0.01
}

// seconds estimates the time of a kernel that does so many useful FLOPs as this product.
func (p product) seconds(k *kernel.Kernel, flops float64) float64 {
	columns := clike.RoundUp(p.n, lineFloats)
	if p.dots() {
		columns = p.n
	}
	// To copy an operand takes as long as to multiply it by a few rows or columns more.
	const copying = 8
	rows := p.m + copying*oneIf(p.looksAhead())
	columns += copying * oneIf(p.a.gathered)
	return heavySeconds(k, flops*float64(rows)/float64(p.m)*float64(columns)/float64(p.n))
}

// heavySeconds estimates the time of a kernel whose tiles do so many FLOPs.
func heavySeconds(k *kernel.Kernel, flops float64) float64 {
	const (
		flopsACycle = 0.9 * 4 * lineFloats
		unhidden    = 0.25 // of the time for memory; the rest passes behind the arithmetic
	)
	cycles := flops/flopsACycle + float64(len(k.Loop.Body)*k.Loop.Points())/lineFloats
	seconds := cycles/cyclesPerSecond + unhidden*memorySeconds(k.Bytes())
	return sharedSeconds(seconds, taskCount(seconds))
}
