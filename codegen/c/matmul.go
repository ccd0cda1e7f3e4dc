package c

// This file prints a matrix product. matmul_plan.go chooses its blocks, and the code is in include/matmul_blocks.h.

import (
	"fmt"
	"slices"
	"strconv"

	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

var matMulPrinter = printer{
	source:    func(k *kernel.Kernel) source { return matMulOf(k).source() },
	workspace: func(k *kernel.Kernel) int { return matMulOf(k).workspace() },
	seconds:   func(k *kernel.Kernel) float64 { return matMulOf(k).seconds() },
}

// A matMul is a batch of matrix products. The depth K of each may be cut into splits, which are separate jobs.
type matMul struct {
	product
	kernel *kernel.Kernel
	op     *kernel.MatMul
	splits int
}

func matMulOf(k *kernel.Kernel) matMul {
	op := k.Heavy.(*kernel.MatMul)
	batches, rank := op.Batch.Elements(), len(op.Batch)

	depth := clike.CeilDiv(op.K, max(1, wantedSplits(k, op)))
	splits := clike.CeilDiv(op.K, depth)

	a, b := op.A.Strides[rank:], op.B.Strides[rank:]
	return matMul{product{
		jobs: batches * splits, m: op.M, n: op.N, k: depth,
		a:     factor{dtype: k.Operands[op.A.Operand].DType, outer: a[0], step: a[1], rounds: op.Rounds},
		b:     factor{dtype: k.Operands[op.B.Operand].DType, step: b[0], outer: b[1], rounds: op.Rounds},
		bytes: k.Bytes(), epilogue: len(k.Loop.Body) * oneIf(splits == 1), evenDepths: (op.K|depth)%2 == 0,
	}, k, op, splits}
}

// wantedSplits is about how many parts to cut a product's depth into, so that there are enough tasks. It may be 0.
func wantedSplits(k *kernel.Kernel, op *kernel.MatMul) int {
	const (
		blockRows, blockColumns = 32, 64 // of a small block of the result
		fewBlocks               = 16     // the fewest of those to aim for
		minDepth                = 512    // of a split
	)
	batches := op.Batch.Elements()
	blocks := batches * clike.CeilDiv(op.M, blockRows) * clike.CeilDiv(op.N, blockColumns)
	splits := min(fewBlocks/blocks, op.K/minDepth)

	// A very deep product with a result of middle size is split too, so that its tasks can have large blocks.
	const (
		veryDeep     = 16 * minDepth
		minDeepSplit = 4 * minDepth
		manyBlocks   = 1024 // splitting beyond so many small blocks is not worth it
		operandShare = 16   // the partial sums may take 1/16 of the bytes that the kernel touches
	)
	if op.K > veryDeep {
		resultBytes := tensor.F32.Bytes(batches * op.M * op.N)
		deep := min(manyBlocks/blocks, k.Bytes()/(operandShare*resultBytes), op.K/minDeepSplit)
		splits = max(splits, deep&^1) // an even number
	}
	return splits
}

func (m matMul) workspace() int {
	if m.splits == 1 {
		return 0
	}
	return m.jobs * m.m * m.n * tensor.F32.Size()
}

func (m matMul) seconds() float64 { return m.product.seconds(m.kernel, m.op.FLOPs()) }

func (m matMul) source() source {
	// The position on each batch axis, and the operands' offsets, as C expressions of the variable batch.
	first := func(v kernel.View) string { return strconv.Itoa(m.kernel.Operands[v.Operand].First) }
	positions, aOffset, bOffset := "", first(m.op.A), first(m.op.B)
	for axis, size := range m.op.Batch {
		position := fmt.Sprintf("batch / %d %% %d", m.op.Batch[axis+1:].Elements(), size)
		positions += position + ", "
		aOffset += fmt.Sprintf(" + %s * %d", position, m.op.A.Strides[axis])
		bOffset += fmt.Sprintf(" + %s * %d", position, m.op.B.Strides[axis])
	}
	const totalFloats = 4096 // the partial sums that one task of k_total adds up
	totalRows := clike.CeilDiv(totalFloats, m.n*m.splits)

	var t text
	t.epilogueWithPrefetch(m.kernel)
	t.define("SPLITS", m.splits, "WHOLE_K", m.op.K, "TOTAL_ROWS", totalRows, "BATCH_POSITIONS", positions,
		"A_OPERAND", m.op.A.Operand, "A_OFFSET", aOffset, "B_OPERAND", m.op.B.Operand, "B_OFFSET", bOffset)
	phases := []phase{m.print(&t, "matmul_job.h")}
	if m.splits > 1 {
		tasks := m.op.Batch.Elements() * clike.CeilDiv(m.m, totalRows)
		phases = append(phases, phase{run: "k_total", tasks: strconv.Itoa(tasks)})
	}
	return source{[]string{"matmul_pairs.h"}, t.String(), phases}
}

// print prints the blocked product and returns its phase. jobHeaders are the files of include/ that define k_job and
// the functions that matmul_blocks.h asks for.
func (p product) print(t *text, jobHeaders ...string) phase {
	const maxUnrolled = 7 // an epilogue of more instructions is not unrolled across a tile's row
	t.define("JOBS", p.jobs, "M", p.m, "N", p.n, "K", p.k,
		"A_TYPE", elementType(p.a.dtype), "A_ROW", p.a.outer, "A_STEP", p.a.step, "GATHERS_A", p.a.gathered,
		"B_TYPE", elementType(p.b.dtype), "B_COLUMN", p.b.outer, "B_STEP", p.b.step, "GATHERS_B", p.b.gathered,
		"A_FORMAT", p.a.format(), "A_IN_BLOCKS", p.a.dtype.InBlocks(),
		"B_FORMAT", p.b.format(), "B_IN_BLOCKS", p.b.dtype.InBlocks(),
		"LOOKS_AHEAD", p.prefetches(), "LIGHT_EPILOGUE", p.epilogue <= maxUnrolled, "DOTS", p.dots(),
		"A_STORED", p.a.dtype.String(), "B_STORED", p.b.dtype.String())
	t.definePaired(p.canPair())
	sizes := []string{"MR", "NV", "MC", "NC", "KC", "AC", "TOGETHER", "PACKS_A", "PACKS_B"}
	t.defineByMachine(sizes, func(m machine) []int {
		b := p.plan(m)
		return []int{b.rows, b.vectors, b.mc, b.nc, b.kc, b.ac, b.together, oneIf(b.packsA), oneIf(b.packsB)}
	})
	tile := "matmul_tile.h"
	if p.dots() {
		tile = "matmul_dots.h"
	}
	for _, name := range append(jobHeaders, "matmul_layout.h", tile, "matmul_blocks.h") {
		t.paste(name)
	}
	return phase{run: "k_multiply", tasks: "JOBS * STRIPS * ROW_BLOCKS", together: "TOGETHER"}
}

// definePaired says that a kernel's products are those of pairs.h, if they can be and the host has those.
func (t *text) definePaired(can bool) {
	t.define("PAIRED", map[bool]string{false: "0", true: "HAS_PAIRS"}[can])
}

// defineByMachine defines macros whose values depend on the host.
func (t *text) defineByMachine(names []string, values func(machine) []int) {
	var all [len(machines)][]int
	for i, m := range machines {
		all[i] = values(m)
	}
	for i, name := range names {
		t.define(name, fmt.Sprintf("BY_MACHINE(%d, %d, %d, %d, %d)",
			all[0][i], all[1][i], all[2][i], all[3][i], all[4][i]))
	}
}

// epilogueWithPrefetch prints the epilogue, and k_prefetch. That takes the same positions as k_finish, and prefetches
// the cache lines that k_finish will touch there.
func (t *text) epilogueWithPrefetch(k *kernel.Kernel) {
	t.epilogue(k)
	last := len(k.Loop.Axes) - 1
	positions := ""
	for axis := range k.Loop.Axes {
		positions += fmt.Sprintf(", i64 i%d", axis)
	}
	t.Line("INLINE void k_prefetch(k_context c%s) {", positions)
	var seen []int
	for _, instr := range k.Loop.Body {
		moves := instr.Op == kernel.Load || instr.Op == kernel.Store
		if moves && instr.Strides[last] == 1 && instr.Strides[last-1] != 0 && !slices.Contains(seen, instr.Operand) {
			seen = append(seen, instr.Operand)
			t.Line("FETCH_LINE(c.p%d%s);", instr.Operand, clike.Offset(instr.Strides))
		}
	}
	t.Line("}")
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}
