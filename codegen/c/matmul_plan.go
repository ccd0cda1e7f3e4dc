package c

import (
	"cmp"
	"math"
	"slices"

	"tc/codegen/internal/clike"
	"tc/internal/ir/tensor"
)

// A machine is a kind of host, as far as a product's tiles and blocks care.
type machine struct {
	lanes, registers int
	block            int // floats of B that stay in the second-level cache while A streams past
}

// machines is in the order of BY_MACHINE's arguments: AVX-512, AVX2, NEON, SSE.
var machines = [...]machine{{16, 32, 128 << 10}, {8, 16, 64 << 10}, {4, 32, 64 << 10}, {4, 16, 32 << 10}}

const (
	lineFloats    = 16
	scratchFloats = 1 << 18
)

// A product is the jobs of matmul_blocks.h: each multiplies A [m, k] by B [k, n].
type product struct {
	jobs, m, n, k int
	a, b          factor
	bytes         int // that the kernel touches
	epilogue      int // instructions that finish a vector
}

// A factor is A or B.
type factor struct {
	dtype       tensor.DType
	step, outer int  // its strides along the depth, and along its other axis
	gathered    bool // it has no strides: its rows are a convolution's patches
}

// A registerTile is the sums that stay in registers.
type registerTile struct{ rows, vectors int }

// A blocking is how one machine does a product. The names are those of matmul_blocks.h.
type blocking struct {
	registerTile
	mc, nc, kc     int
	ac             int // rows of A that are copied, or fetched, at once
	packsA, packsB bool
}

// cycles is what a step takes, on a core that in each cycle does two multiply-adds, and loads two
// vectors from its first-level cache or half a one from its second. It needs four cycles from one
// multiply-add to the next on the same sum. Each row is also a stream from memory, which is not free.
func (t registerTile) cycles() float64 {
	rows, vectors := float64(t.rows), float64(t.vectors)
	return max(rows*vectors/2, 0.55*(rows+vectors), 2.2*vectors, 4.6) + 0.06*rows + 0.3
}

// mostRows of a tile is the ways of a first-level cache, because rows that lie a page apart share one set.
const mostRows = 8

// registerTiles lists, of the tiles that are allowed, the few that cover rows by columns soonest, best first.
func (m machine) registerTiles(rows, columns int, allowed func(registerTile) bool) (tiles []registerTile) {
	for vectors := 1; vectors <= 4+oneIf(columns <= 10*m.lanes); vectors++ {
		for height := 1; height <= min(rows, mostRows, (m.registers-1)/vectors-1); height++ {
			if t := (registerTile{height, vectors}); allowed(t) {
				tiles = append(tiles, t)
			}
		}
	}
	cycles := func(t registerTile) float64 {
		return float64(clike.CeilDiv(rows, t.rows)*clike.CeilDiv(columns, t.vectors*m.lanes)) * t.cycles()
	}
	slices.SortStableFunc(tiles, func(a, b registerTile) int { return cmp.Compare(cycles(a), cycles(b)) })
	return tiles[:min(len(tiles), 3)]
}

// dots reports whether the product is so thin that its vectors had better run along the depth.
func (p product) dots() bool {
	return p.n <= 4 && p.k >= 64 && (p.a.gathered || p.a.step == 1) && !p.b.gathered
}

func (p product) registerTiles(m machine) []registerTile {
	if p.dots() {
		return []registerTile{{min(p.m, 4, (m.registers-1)/p.n-1), 1}}
	}
	tiles := m.registerTiles(p.m, p.n, func(t registerTile) bool {
		// The rows of a transposed A are taken in whole cache lines, and few of them.
		return !p.transposesA() || p.m < 4*lineFloats || wholeLines(t.rows) <= 3*lineFloats
	})
	if p.m > 64*mostRows { // there are tasks enough for any tile to share out evenly
		return tiles[:1]
	}
	return tiles
}

// wholeLines is the fewest floats that fill both tiles of so many rows and cache lines.
func wholeLines(rows int) int { return rows * lineFloats / gcd(rows, lineFloats) }

// plan picks the blocking that a model of the machine finds fastest.
func (p product) plan(m machine) (best blocking) {
	least := math.Inf(1)
	for _, t := range p.registerTiles(m) {
		widths := evenSizes(p.n, t.vectors*m.lanes)
		for _, b := range p.copies(t, t.vectors*m.lanes) {
			heights := evenSizes(p.m, b.ac)
			for _, b.kc = range p.depths() {
				for _, b.nc = range widths {
					for _, b.mc = range heights {
						if !p.fits(m, b) {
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

// depths lists the depths of a pass that are worth a look.
func (p product) depths() []int {
	depths := []int{p.k}
	for most := 1024; most >= 128; most /= 2 {
		if most < p.k {
			depths = append(depths, clike.RoundUp(clike.CeilDiv(p.k, clike.CeilDiv(p.k, most)), lineFloats))
		}
	}
	return depths
}

// copies lists the ways to copy the operands, or to leave them where they lie.
func (p product) copies(t registerTile, width int) (ways []blocking) {
	copied := blocking{registerTile: t, ac: t.rows, packsA: true}
	if p.transposesA() {
		copied.ac = wholeLines(t.rows)
	}
	ofA := []blocking{copied}
	if p.a.dtype == tensor.F32 && !p.a.gathered {
		inPlace := blocking{registerTile: t, ac: t.rows}
		if p.looksAhead() {
			inPlace.ac = copied.ac
		}
		ofA = append(ofA, inPlace)
	}
	for _, b := range ofA {
		if p.b.dtype == tensor.F32 && !p.b.gathered && p.b.outer == 1 && p.n >= width && !p.dots() {
			ways = append(ways, b)
		}
		b.packsB = true
		ways = append(ways, b)
	}
	return ways
}

func (p product) transposesA() bool { return !p.a.gathered && p.a.outer == 1 && p.a.step != 1 }

// looksAhead reports whether the product is too large to expect its operands in the cores' own caches.
func (p product) looksAhead() bool { return p.bytes > 1<<20 }

// evenSizes lists the multiples of unit that cut a length into a few nearly equal parts, or into many.
func evenSizes(length, unit int) (sizes []int) {
	units := clike.CeilDiv(length, unit)
	for parts := 1; len(sizes) == 0 || sizes[len(sizes)-1] > unit; {
		if size := clike.CeilDiv(units, parts) * unit; len(sizes) == 0 || size < sizes[len(sizes)-1] {
			sizes = append(sizes, size)
		}
		if parts&(parts-1) == 0 { // 1, 2, 3, 4, 6, 8, 12, ...
			parts += max(1, parts/2)
		} else {
			parts += parts / 3
		}
	}
	return sizes
}

// fits reports whether the blocks fit the cache and the scratch.
func (p product) fits(m machine, b blocking) bool {
	const padding = 3 * lineFloats // no less than matmul_layout.h adds
	blockOfB, sums := b.kc*b.nc, b.rows*b.nc
	if b.kc < p.k {
		sums = b.mc * b.nc
	}
	if !b.packsB {
		blockOfB = b.kc * max(b.nc, setSpan(p.b.step))
	}
	blockOfA := b.kc * b.ac
	return blockOfB+blockOfA+sums <= m.block*5/4 && blockOfB <= m.block &&
		(b.kc+padding)*(b.nc+b.ac+3*padding)+sums <= scratchFloats
}

// setSpan is how much of a cache each row of a matrix uses up, however little of it is read: rows
// whose stride is a multiple of a large power of two crowd into a few sets.
func setSpan(stride int) int { return stride & -stride }

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
