package cu

// This file prints the tiled matrix product of kernels/product.cuh. Convolutions use it, and so do the matrix
// products that cuBLAS does not take.

import (
	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

const (
	// minTile is the side of the smallest matrix that a warp multiplies, and maxTile that of a block's largest tile.
	minTile, maxTile = 16, 128
	// maxEpilogueRun is the most elements that a thread gives the epilogue at once: 16 bytes of sums.
	maxEpilogueRun = 4
)

// A product is what product.cuh needs to know of a Problem.
type product struct {
	batches, rows, columns, depth int // depth is the longest of any batch
	element                       tensor.DType
	left, right                   factor

	run    int  // the elements that a thread gives the epilogue at once
	direct bool // it is too thin for tiles, so a thread computes each element: see product_direct.cuh
}

// A factor says how an operand of a product lies in memory.
type factor struct {
	deep  bool // its tiles' rows run along the depth
	whole bool // it can be copied 16 bytes at a time
}

// A tiling is the size of a block's tile, of a warp's, and of a step along the inner axis.
type tiling struct{ rows, columns, warpRows, warpColumns, step int }

func (t tiling) warps() int { return t.rows / t.warpRows * (t.columns / t.warpColumns) }

func (p product) tiling(arch Arch) tiling {
	const (
		stepBytes = 128 // a cache line
		minSteps  = 4   // unless the steps would be shorter than minTile
		// With at most four warps, two blocks share a multiprocessor even if each thread uses all its registers.
		maxWarps      = 4
		usualWarpTile = 32
	)
	t := tiling{
		rows: powerOfTwo(p.rows, minTile, maxTile), columns: powerOfTwo(p.columns, minTile, maxTile),
		step: powerOfTwo(p.depth/minSteps, minTile, stepBytes/p.element.Size()),
	}
	// Large tiles read the least memory, but there must be enough of them to fill the GPU.
	for _, side := range []*int{&t.columns, &t.rows} {
		if *side == maxTile && (p.blocks(t) < processors || p.shared(t) > arch.portableShared()) {
			*side /= 2
		}
	}
	t.warpRows, t.warpColumns = min(t.rows, usualWarpTile), min(t.columns, usualWarpTile)
	for _, side := range []*int{&t.warpRows, &t.warpColumns} {
		if t.warps() > maxWarps {
			*side *= 2
		}
	}
	return t
}

func (p product) blocks(t tiling) int {
	return p.batches * clike.CeilDiv(p.rows, t.rows) * clike.CeilDiv(p.columns, t.columns)
}

// shared is the bytes of shared memory for two steps' tiles of both operands, or for the sums that replace them.
func (p product) shared(t tiling) int {
	const pad = 8 // elements after each row, as in product.cuh, to avoid bank conflicts
	size := p.element.Size()
	tile := func(f factor, outer int) int {
		if f.deep {
			return outer * (t.step*size + packBytes)
		}
		return t.step * (outer + pad) * size
	}
	return max(2*(tile(p.left, t.rows)+tile(p.right, t.columns)), t.rows*(t.columns+pad)*tensor.F32.Size())
}

// beginProduct starts a source with the function `product`, and returns the blocks and the shared memory of its launch.
func (w *writer) beginProduct(p product, counts ...int) (blocks, shared int) {
	t := p.tiling(w.arch)
	threads := t.warps() * warp
	if p.direct {
		threads = usualThreads
	}
	w.begin(threads, append(counts, p.batches*p.rows*p.columns, p.depth)...)
	w.constants("Count", "Batches", p.batches, "Rows", p.rows, "Columns", p.columns)
	w.constants("int", "Run", p.run)
	w.includeTiles(p.element, !p.direct)
	if p.direct {
		w.include("product_direct")
		return w.blocksFor(p.batches * p.rows * p.columns), 0
	}
	w.constants("int", "TileRows", t.rows, "TileColumns", t.columns,
		"WarpRows", t.warpRows, "WarpColumns", t.warpColumns, "Step", t.step)
	w.constants("bool", "LeftDeep", p.left.deep, "LeftWhole", p.left.whole,
		"RightDeep", p.right.deep, "RightWhole", p.right.whole)
	w.include("product")
	return p.blocks(t), p.shared(t)
}

// includeTiles prints tiles of an element type, and the fastest way to multiply them that the
// precision allows. The tensor cores take their operands only from shared memory.
func (w *writer) includeTiles(element tensor.DType, inShared bool) {
	w.tiled = inShared
	w.Line("typedef %s Element;", cType(element))
	w.Line("#define ASYNC_COPIES %t", w.arch.TensorCores())
	w.include("tile")
	if inShared && usesTensorCores(w.arch, element, w.precision) {
		w.include("multiply_mma")
	} else {
		w.include("multiply_fma")
	}
}

func usesTensorCores(arch Arch, element tensor.DType, precision kernel.Precision) bool {
	return arch.TensorCores() && (element == tensor.BF16 || precision == kernel.TF32)
}

func matMulCost(k *kernel.Kernel, c Card, precision kernel.Precision) cost {
	g, byBlas := blasCall(k, precision, c.Arch)
	work := c.productCost(k, k.Heavy.(*kernel.MatMul).A.Operand, precision, byBlas)
	if byBlas && usesTensorCores(c.Arch, g.A.DType, precision) && !isAligned(g) {
		work.seconds *= unalignedSlowdown
	}
	return work
}

func (w *writer) matMul() {
	m := w.k.Heavy.(*kernel.MatMul)
	batch, down, across := firstAxes(len(m.Batch)), len(m.Batch), len(m.Batch)+1
	layout := func(v kernel.View, outer, inner, size int) factor {
		if isUnit(v.Strides[inner]) || !isUnit(v.Strides[outer]) {
			return factor{true, w.whole(v, inner, m.K)}
		}
		return factor{false, w.whole(v, outer, size)}
	}
	b := w.vectorBody(across, m.N, maxEpilogueRun)
	blocks, shared := w.beginProduct(product{
		batches: m.Batch.Elements(), rows: m.M, columns: m.N, depth: m.K, element: w.k.Operands[m.A.Operand].DType,
		left: layout(m.A, down, across, m.M), right: layout(m.B, across, down, m.N), run: b.run,
	})
	w.constants("Count", "Depth", m.K)
	shape := func(rows, columns int) tensor.Shape { return append(m.Batch[:down:down], rows, columns) }
	w.offsetFunction("left_offset", shape(m.M, m.K), m.A.Strides, batch, []int{down}, []int{across})
	w.offsetFunction("right_offset", shape(m.K, m.N), m.B.Strides, batch, []int{down}, []int{across})
	w.include("matmul")
	b.includeFunctions()
	w.entry("", blocks, shared, func() {
		b.epilogue(batch, []int{down}, []int{across})
		w.Line("product<MatMul>(p%d, p%d, epilogue);", m.A.Operand, m.B.Operand)
	})
}
