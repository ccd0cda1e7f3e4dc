package c

// This file chooses a product's register tile and cache blocks for each kind of host. It lists the candidates, and
// takes the cheapest by matmul_cost.go. A "step" is one position along the depth k.

import (
	"cmp"
	"math"
	"slices"

	"tc/codegen/internal/clike"
	"tc/internal/ir/tensor"
)

// A machine is what a product's tiles and blocks depend on in a kind of host.
type machine struct {
	lanes, registers int
	cacheFloats      int     // floats of B that stay in the second-level cache while A streams past
	pairs            bool    // it multiplies bf16 numbers two at a time: see pairs.h
	jumpCycles       float64 // the wait, in spite of prefetching, when the next step of a transposed A is far away
}

// machines is in the order of BY_MACHINE's arguments: AVX-512 with BF16, AVX-512, AVX2, NEON, SSE.
// The costs were measured on Zen 5 for AVX-512, and on Zen 3 for AVX2. The others are estimates.
var machines = [...]machine{
	{lanes: 16, registers: 32, cacheFloats: 128 << 10, pairs: true},
	{lanes: 16, registers: 32, cacheFloats: 128 << 10},
	{lanes: 8, registers: 16, cacheFloats: 64 << 10, jumpCycles: 40},
	{lanes: 4, registers: 32, cacheFloats: 64 << 10},
	{lanes: 4, registers: 16, cacheFloats: 32 << 10},
}

const (
	lineFloats    = 16 // in a cache line
	scratchFloats = ScratchBytes / 4
)

// A product is what matmul_blocks.h computes: some independent jobs, each of which multiplies A [m, k] by B [k, n].
type product struct {
	jobs, m, n, k int
	a, b          factor
	bytes         int  // that the kernel touches
	epilogue      int  // instructions that run on each vector of finished sums
	evenDepths    bool // every job's depth is known to be even
	paired        bool // it is a result of inPairs, so k counts pairs
}

// A factor is A or B.
type factor struct {
	dtype       tensor.DType
	step, outer int  // its strides along the depth, and along its other axis
	gathered    bool // it has no strides: its rows are a convolution's patches
	rounds      bool // to bf16, as it is read
	rounded     bool // it is stored as f32, but its values are bf16 ones
}

// format names how matmul.h reads it.
func (f factor) format() string {
	if f.rounds && f.dtype != tensor.BF16 {
		return "rounded_" + f.dtype.String()
	}
	return f.dtype.String()
}

// isReady reports whether a tile can read it where it is.
func (f factor) isReady() bool { return f.dtype == tensor.F32 && !f.rounds && !f.gathered }

// canPair reports whether the product can run in pairs, on a machine that has them.
func (p product) canPair() bool {
	isBF16 := func(f factor) bool { return f.dtype == tensor.BF16 || f.rounds || f.rounded }
	return isBF16(p.a) && isBF16(p.b) && !p.dots()
}

// inPairs is the f32 product that has the same tiles and blocks as this one in pairs. An A can be read where it is
// only if its steps are already consecutive bf16 numbers.
func (p product) inPairs() product {
	p.k, p.b.rounds = clike.CeilDiv(p.k, 2), true
	if p.a.dtype == tensor.BF16 && p.a.step == 1 && p.a.outer%2 == 0 && p.evenDepths {
		p.a = factor{dtype: tensor.F32, step: 1, outer: p.a.outer / 2}
	} else {
		p.a.rounds = true
	}
	p.paired = true
	return p
}

// A registerTile is the block of sums that stays in registers: some rows, each of some vectors.
type registerTile struct{ rows, vectors int }

// A blocking is how one machine does a product. The names are those of matmul_blocks.h.
type blocking struct {
	registerTile
	mc, nc, kc     int  // a task's rows and columns, and the depth of a pass
	ac             int  // rows of A that are packed, or prefetched, at once
	together       int  // the most tasks that a thread runs as one
	packsA, packsB bool // that operand is copied to scratch, in the order that the tile reads it
}

// stepCycles is the time of one step of a tile: that of its tightest limit, plus overheads. It assumes a core that in
// each cycle does two multiply-adds, and loads two vectors from its first-level cache or half a vector from its second.
// The limits on loads and on latency have a margin above those rates.
func (t registerTile) stepCycles(m machine) float64 {
	const (
		multipliesPerCycle = 2
		loadCycles         = 0.55 // for an element of A or a vector of B
		secondLevelCycles  = 2.2  // for a vector of B
		latencyCycles      = 4.6  // a multiply-add waits four cycles for the last one on the same sum
		pairLatencyCycles  = 2    // one of pairs waits longer
		rowCycles          = 0.06 // each row of A is a separate stream from memory
		loopCycles         = 0.3
	)
	rows, vectors := float64(t.rows), float64(t.vectors)
	latency := latencyCycles + pairLatencyCycles*float64(oneIf(m.pairs))
	limit := max(rows*vectors/multipliesPerCycle, loadCycles*(rows+vectors), secondLevelCycles*vectors, latency)
	return limit + rowCycles*rows + loopCycles
}

// maxTileRows is the associativity of a first-level cache, because rows that lie a page apart share one of its sets.
const maxTileRows = 8

// rowsInRegisters is the most rows of a tile that the registers hold, beside one row of B and one element of A.
func (m machine) rowsInRegisters(vectors int) int { return (m.registers-1)/vectors - 1 }

// registerTiles lists the few allowed tiles that cover a result of rows x columns fastest, best first.
func (m machine) registerTiles(rows, columns int, allowed func(registerTile) bool) (tiles []registerTile) {
	const (
		maxVectors = 4 // or one more, if two such tiles then cover all the columns
		candidates = 3
	)
	oneMore := oneIf(columns <= 2*(maxVectors+1)*m.lanes)
	for vectors := 1; vectors <= maxVectors+oneMore; vectors++ {
		for height := 1; height <= min(rows, maxTileRows, m.rowsInRegisters(vectors)); height++ {
			if t := (registerTile{height, vectors}); allowed(t) {
				tiles = append(tiles, t)
			}
		}
	}
	cycles := func(t registerTile) float64 {
		return float64(clike.CeilDiv(rows, t.rows)*clike.CeilDiv(columns, t.vectors*m.lanes)) * t.stepCycles(m)
	}
	slices.SortStableFunc(tiles, func(a, b registerTile) int { return cmp.Compare(cycles(a), cycles(b)) })
	return tiles[:min(len(tiles), candidates)]
}

// dots reports whether the result has so few columns that it is better made of dot products, whose vectors run along
// the depth. See matmul_dots.h.
func (p product) dots() bool {
	const maxColumns, minDepth = 4, 64
	return !p.paired && p.n <= maxColumns && p.k >= minDepth && (p.a.gathered || p.a.step == 1) && !p.b.gathered
}

// registerTiles lists the tiles that are worth trying for this product.
func (p product) registerTiles(m machine) []registerTile {
	const (
		maxDotRows = 4
		// A transposed A is packed in whole cache lines of rows. Unless it is small, a tile may need only a few lines.
		smallRows, maxPackedRows = 4 * lineFloats, 3 * lineFloats
		// With more rows there are enough tasks to share evenly whatever the tile, so only the fastest is tried.
		manyRows = 64 * maxTileRows
	)
	if p.dots() {
		return []registerTile{{min(p.m, maxDotRows, m.rowsInRegisters(p.n)), 1}}
	}
	tiles := m.registerTiles(p.m, p.n, func(t registerTile) bool {
		return !p.transposesA() || p.m < smallRows || rowsInWholeLines(t.rows) <= maxPackedRows
	})
	if p.m > manyRows {
		return tiles[:1]
	}
	return tiles
}

// rowsInWholeLines is the least common multiple of a tile's rows and the floats of a cache line.
func rowsInWholeLines(rows int) int { return rows * lineFloats / gcd(rows, lineFloats) }

// plan picks the blocking that a model of the machine finds fastest.
func (p product) plan(m machine) (best blocking) {
	if m.pairs = m.pairs && (p.paired || p.canPair()); m.pairs && !p.paired {
		best = p.inPairs().plan(m)
		best.kc *= 2
		return best
	}
	least := math.Inf(1)
	for _, t := range p.registerTiles(m) {
		widths := evenSizes(p.n, t.vectors*m.lanes)
		for _, b := range p.packings(t, t.vectors*m.lanes) {
			heights := evenSizes(p.m, b.ac)
			for _, b.kc = range p.passDepths() {
				for _, b.nc = range widths {
					for _, b.mc = range heights {
						if b.together = p.mostTogether(m, b); b.together == 0 {
							continue
						}
						if cost := p.cost(m, b); cost < least {
							best, least = b, cost
						}
					}
				}
			}
		}
	}
	return best
}

// passDepths lists the candidates for kc: the whole depth, and nearly equal parts of it under each of a few limits.
func (p product) passDepths() []int {
	const shallowest, deepest = 128, 1024
	depths := []int{p.k}
	for limit := deepest; limit >= shallowest; limit /= 2 {
		if limit < p.k {
			depths = append(depths, clike.RoundUp(clike.CeilDiv(p.k, clike.CeilDiv(p.k, limit)), lineFloats))
		}
	}
	return depths
}

// packings lists each choice of which operands to pack and which to read in place. width is the tile's columns.
func (p product) packings(t registerTile, width int) (ways []blocking) {
	copied := blocking{registerTile: t, ac: t.rows, packsA: true}
	if p.transposesA() {
		copied.ac = rowsInWholeLines(t.rows)
	}
	ofA := []blocking{copied}
	if p.a.isReady() {
		inPlace := blocking{registerTile: t, ac: t.rows}
		if p.prefetches() {
			inPlace.ac = copied.ac
		}
		ofA = append(ofA, inPlace)
	}
	for _, b := range ofA {
		if (p.b.isReady() || p.tilePairsB(t)) && p.b.outer == 1 && p.n >= width && !p.dots() {
			ways = append(ways, b)
		}
		b.packsB = true
		ways = append(ways, b)
	}
	return ways
}

// tilePairsB reports whether a tile may pair B's steps as it reads them. If only a few tiles read each, that is faster
// than a copy.
func (p product) tilePairsB(t registerTile) bool {
	const fewTiles = 3
	return p.paired && p.m <= fewTiles*t.rows && p.evenDepths && !p.b.gathered && !p.b.dtype.InBlocks()
}

// transposesA reports whether A is stored by columns.
func (p product) transposesA() bool { return !p.a.gathered && p.a.outer == 1 && p.a.step != 1 }

// prefetches reports whether the product is too large to expect its operands in the cores' own caches.
func (p product) prefetches() bool { return p.bytes > cores*ownCacheBytes }

// evenSizes lists the multiples of unit that cut a length into 1, 2, 3, 4, 6, 8, 12... nearly equal parts.
func evenSizes(length, unit int) (sizes []int) {
	units := clike.CeilDiv(length, unit)
	for parts := 1; len(sizes) == 0 || sizes[len(sizes)-1] > unit; {
		if size := clike.CeilDiv(units, parts) * unit; len(sizes) == 0 || size < sizes[len(sizes)-1] {
			sizes = append(sizes, size)
		}
		if parts&(parts-1) == 0 { // a power of two
			parts += max(1, parts/2)
		} else {
			parts += parts / 3
		}
	}
	return sizes
}

// mostTogether is how many tasks' blocks fit the cache and the scratch at once. It is 0 if not even one does.
func (p product) mostTogether(m machine, b blocking) int {
	const (
		padding     = 3 * lineFloats // no less than matmul_layout.h adds
		maxTogether = 8              // only the last task of a group prefetches B, so it must not be too short
	)
	blockOfA, blockOfB := b.kc*b.ac, b.kc*b.nc
	if !b.packsB {
		blockOfB = b.kc * max(b.nc, setSpan(p.b.step))
	}
	if blockOfB > m.cacheFloats {
		return 0
	}
	inCache := m.cacheFloats*5/4 - blockOfB - blockOfA // a quarter more for the rest
	inScratch := scratchFloats - (b.kc+padding)*(b.nc+b.ac+3*padding)
	sums := max(0, min(inCache, inScratch))
	if b.kc >= p.k { // one pass keeps no sums, and its tasks share B anyway
		return min(1, sums/(b.rows*b.nc))
	}
	rowBlocks := clike.CeilDiv(p.m, b.mc)
	together := min(rowBlocks, maxTogether, sums/(b.mc*b.nc))
	for together > 0 && rowBlocks%together != 0 { // a group lies in one strip
		together--
	}
	return together
}

// setSpan is the floats of a cache that each row of a matrix in effect takes up, however little of it is read. Rows
// whose stride is a multiple of a large power of two all map to the same few sets.
func setSpan(stride int) int { return stride & -stride }

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
