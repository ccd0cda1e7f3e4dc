package c

import (
	"fmt"
	"slices"

	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

var matMulPrinter = printer{
	source:    func(k *kernel.Kernel) source { return matMulOf(k).source() },
	workspace: func(k *kernel.Kernel) int { return matMulOf(k).workspace() },
	seconds:   func(k *kernel.Kernel) float64 { return matMulOf(k).seconds() },
}

// A matMul is a matrix product whose depth is cut into splits, each of which is a job of the product.
type matMul struct {
	product
	kernel *kernel.Kernel
	op     *kernel.MatMul
	splits int
}

func matMulOf(k *kernel.Kernel) matMul {
	op := k.Heavy.(*kernel.MatMul)
	batches, rank := op.Batch.Elements(), len(op.Batch)

	// A small result over a long depth has too few blocks to share out, unless its depth is cut too.
	const fewBlocks, leastDepth = 16, 512
	blocks := batches * clike.CeilDiv(op.M, 32) * clike.CeilDiv(op.N, 64)
	splits := min(fewBlocks/blocks, op.K/leastDepth)
	// Nor can a modest one have large blocks. Its partial sums are then little beside its operands.
	const manyBlocks, operandShare = 1024, 16
	if resultBytes := batches * op.M * op.N * tensor.F32.Size(); op.K > 16*leastDepth {
		splits = max(splits, min(manyBlocks/blocks, k.Bytes()/(operandShare*resultBytes), op.K/(4*leastDepth))&^1)
	}
	depth := clike.CeilDiv(op.K, max(1, splits))
	splits = clike.CeilDiv(op.K, depth)

	return matMul{product{
		jobs: batches * splits, m: op.M, n: op.N, k: depth,
		a:     factor{dtype: k.Operands[op.A.Operand].DType, outer: op.A.Strides[rank], step: op.A.Strides[rank+1]},
		b:     factor{dtype: k.Operands[op.B.Operand].DType, step: op.B.Strides[rank], outer: op.B.Strides[rank+1]},
		bytes: k.Bytes(), epilogue: len(k.Loop.Body) * oneIf(splits == 1),
	}, k, op, splits}
}

func (m matMul) workspace() int {
	if m.splits == 1 {
		return 0
	}
	return m.jobs * m.m * m.n * tensor.F32.Size()
}

func (m matMul) seconds() float64 { return m.product.seconds(m.kernel, m.op.FLOPs()) }

func (m matMul) source() source {
	// A position on each batch axis, as an expression of the variable batch.
	positions, aOffset, bOffset := "", "0", "0"
	for axis, size := range m.op.Batch {
		position := fmt.Sprintf("batch / %d %% %d", m.op.Batch[axis+1:].Elements(), size)
		positions += position + ", "
		aOffset += fmt.Sprintf(" + %s * %d", position, m.op.A.Strides[axis])
		bOffset += fmt.Sprintf(" + %s * %d", position, m.op.B.Strides[axis])
	}
	totalRows := clike.CeilDiv(4096, m.n*m.splits)

	var t text
	t.epilogueWithPrefetch(m.kernel)
	t.define("SPLITS", m.splits, "WHOLE_K", m.op.K, "TOTAL_ROWS", totalRows, "BATCH_POSITIONS", positions,
		"A_OPERAND", m.op.A.Operand, "A_OFFSET", aOffset, "B_OPERAND", m.op.B.Operand, "B_OFFSET", bOffset)
	phases := []phase{m.print(&t, "matmul_job.h")}
	if m.splits > 1 {
		phases = append(phases, phase{"k_total", fmt.Sprint(m.op.Batch.Elements() * clike.CeilDiv(m.m, totalRows))})
	}
	return source{[]string{"matmul.h"}, t.String(), phases}
}

// print prints the blocked product, around the files that say what its jobs are.
func (p product) print(t *text, jobs ...string) phase {
	const mostUnrolled = 7 // instructions of an epilogue
	t.define("JOBS", p.jobs, "M", p.m, "N", p.n, "K", p.k,
		"A_TYPE", elementType(p.a.dtype), "A_ROW", p.a.outer, "A_STEP", p.a.step, "GATHERS_A", p.a.gathered,
		"B_TYPE", elementType(p.b.dtype), "B_COLUMN", p.b.outer, "B_STEP", p.b.step, "GATHERS_B", p.b.gathered,
		"LOOKS_AHEAD", p.looksAhead(), "LIGHT_EPILOGUE", p.epilogue <= mostUnrolled, "DOTS", p.dots())
	t.defineByMachine([]string{"MR", "NV", "MC", "NC", "KC", "AC", "PACKS_A", "PACKS_B"}, func(m machine) []int {
		b := p.plan(m)
		return []int{b.rows, b.vectors, b.mc, b.nc, b.kc, b.ac, oneIf(b.packsA), oneIf(b.packsB)}
	})
	tile := "matmul_tile.h"
	if p.dots() {
		tile = "matmul_dots.h"
	}
	for _, name := range append(jobs, "matmul_layout.h", tile, "matmul_blocks.h") {
		t.paste(name)
	}
	return phase{"k_multiply", "JOBS * STRIPS * ROW_BLOCKS"}
}

// defineByMachine defines macros whose values depend on the host.
func (t *text) defineByMachine(names []string, values func(machine) []int) {
	var all [len(machines)][]int
	for i, m := range machines {
		all[i] = values(m)
	}
	for i, name := range names {
		t.define(name, fmt.Sprintf("BY_MACHINE(%d, %d, %d, %d)", all[0][i], all[1][i], all[2][i], all[3][i]))
	}
}

// epilogueWithPrefetch prints the epilogue, and k_prefetch, which takes k_finish's positions and
// asks for the cache lines that it will touch there.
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
