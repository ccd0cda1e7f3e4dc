package c

// This file chooses the block sizes and tasks of an attention kernel. The code is in include/attention*.h.

import (
	"fmt"
	"math"

	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

var attentionPrinter = printer{
	source:    func(k *kernel.Kernel) source { return planAttention(k).source(k) },
	workspace: func(k *kernel.Kernel) int { p := planAttention(k); return p.slotsBytes + p.stagedBytes },
	seconds:   func(k *kernel.Kernel) float64 { p := planAttention(k); return parallelSeconds(p.work(), p.tasks) },
}

const (
	// queryGroup is GROUP of attention.h at the widest vector: the queries that are processed together.
	queryGroup = 2 * maxLanes
	// A job holds at most maxQueryBlock queries, and goes through the keys keyBlock at a time.
	maxQueryBlock, keyBlock = 256, 64
	// attentionCacheBytes is the most state that a job should have, to stay in a core's own cache.
	attentionCacheBytes = 384 << 10
	// minJobs is the fewest jobs to aim for. To reach it, a head's queries are divided among jobs, which in a
	// gradient takes a workspace.
	minJobs = 8
)

// An attentionPlan has the sizes that attention.h explains.
type attentionPlan struct {
	*kernel.Attention
	block       int // queries that a job holds at once
	inBF16      bool
	parts       int // in a gradient, the jobs that share one head of keys
	jobs, tasks int

	// The two pieces of the workspace, in order.
	slotsBytes  int // each task's state, if that is too large for a thread's scratch
	stagedBytes int // each job's f32 sums of the gradients of the keys and values, if they cannot be summed in place
}

func planAttention(k *kernel.Kernel) attentionPlan {
	p := attentionPlan{Attention: k.Heavy.(*kernel.Attention), block: maxQueryBlock, parts: 1}
	p.inBF16 = k.Operands[p.Q.Operand].DType == tensor.BF16
	for p.block > queryGroup && p.blockTooLarge() {
		p.block /= 2
	}
	p.jobs = p.queryBlocks()
	tasks := taskCount(p.work())
	if p.Gradient {
		heads := p.Batch * p.KeyHeads
		blocksPerHead := p.jobs / heads
		p.parts = min(blocksPerHead, clike.CeilDiv(min(minJobs, tasks), heads))
		p.jobs = heads * p.parts
		// A sum that is kept in bf16 would be rounded after each block.
		rounds := k.Operands[p.DK.Operand].DType == tensor.BF16 || k.Operands[p.DV.Operand].DType == tensor.BF16
		if p.parts > 1 || rounds && blocksPerHead > 1 {
			p.stagedBytes = tensor.F32.Bytes(p.jobs * p.Keys * (p.Depth + p.Width))
		}
	}
	p.tasks = min(p.jobs, tasks)
	if p.stateBytes() > ScratchBytes {
		p.tasks = min(p.tasks, minJobs)
		p.slotsBytes = p.tasks * p.stateBytes()
	}
	return p
}

// queryBlocks counts the blocks of queries in all heads of the batch.
func (p attentionPlan) queryBlocks() int {
	return p.Batch * p.Heads * clike.CeilDiv(p.Queries, p.block)
}

// blockTooLarge reports whether a block would be half empty, overflow the cache, or leave too few jobs.
func (p attentionPlan) blockTooLarge() bool {
	return p.block >= 2*p.Queries || p.stateBytes() > attentionCacheBytes || p.queryBlocks() < minJobs
}

// stateBytes is an upper bound on sizeof(k_state), at the widest vector. The C asserts that it is one.
func (p attentionPlan) stateBytes() int {
	const prefetchFloats = 128 // room for a k_ahead
	depth, width := clike.RoundUp(p.Depth, queryGroup), clike.RoundUp(p.Width, queryGroup)
	forKeys := prefetchFloats + keyBlock*(queryGroup+depth+width) // with a k_scores and a k_block
	if p.Gradient {
		pairs := oneIf(p.inBF16) * keyBlock / 2 * (depth + queryGroup)
		return tensor.F32.Bytes(2*forKeys + pairs + p.block*(3*depth+2*width+3))
	}
	return tensor.F32.Bytes(forKeys + p.block*(depth+width+2))
}

// work is the seconds that one core takes.
func (p attentionPlan) work() float64 {
	// Cycles for one vector of queries.
	const (
		multiplyCycles = 0.55 // for a multiply-add
		softmaxCycles  = 8    // for each key
		copyCycles     = 16   // to load or store one column, transposed
	)
	vectors, keys := clike.CeilDiv(p.Queries, maxLanes), float64(p.Keys)
	if p.Causal {
		keys = min(keys, (keys+queryGroup)/2)
	}
	multiplies, copies := p.Depth+p.Width, p.Depth+p.Width
	if p.Gradient {
		multiplies, copies = 3*p.Depth+2*p.Width, 3*copies
	}
	products := multiplyCycles * float64(multiplies)
	if p.inBF16 {
		products *= pairedTime
	}
	vectorCycles := keys*(products+softmaxCycles) + copyCycles*float64(copies)
	return float64(p.Batch*p.Heads*vectors) * vectorCycles / cyclesPerSecond
}

func (p attentionPlan) source(k *kernel.Kernel) source {
	var t text
	keep := float32(0)
	if p.Dropout < 1 {
		keep = float32(1 / (1 - float64(p.Dropout)))
	}
	t.define("HEADS", p.Heads, "KEY_HEADS", p.KeyHeads, "QUERIES", p.Queries, "KEYS", p.Keys)
	t.define("DEPTH", p.Depth, "WIDTH", p.Width, "SCALE", floatLiteral(p.Scale), "CAUSAL", p.Causal)
	t.define("DROPOUT", floatLiteral(p.Dropout), "KEEP", floatLiteral(keep))
	t.define("LOG_SUMS", p.LogSums, "LOG_SUM_PARTS", p.LogSumParts(k), "COUNTERS", p.Counters, "CALL", p.Call)
	t.define("FIRST_DRAW", p.FirstDraw, "DRAW_QUERIES", p.Draws.Queries, "DRAW_KEYS", p.Draws.Keys)
	t.define("MANY_DRAWS", p.Draws.All > 1<<32)
	t.define("BLOCK", p.block, "KEY_BLOCK", keyBlock, "JOBS", p.jobs, "TASKS", p.tasks, "MEMORY_BYTES", p.stateBytes())
	view := func(name string, v kernel.View) {
		t.define(name+"_TYPE", elementType(k.Operands[v.Operand].DType), name+"_OPERAND", v.Operand,
			name+"_BATCH", v.Strides[0], name+"_HEAD", v.Strides[1], name+"_ROW", v.Strides[2])
	}
	view("Q", p.Q)
	view("K", p.K)
	view("V", p.V)
	view("OUT", p.Out)
	if p.Mask != nil {
		d := k.Operands[p.Mask.Operand].DType
		view("MASK", *p.Mask)
		t.define("MASK_KEY", p.Mask.Strides[3], "MASK_IS_BOOL", d == tensor.Bool)
		t.define("MASK_ACCESS(how)", "how##_"+d.String())
	}
	t.definePaired(p.inBF16)
	t.paste("attention.h")
	phases := []phase{{run: "k_run", tasks: "TASKS"}}
	if !p.Gradient {
		t.paste("attention_forward.h")
		return source{[]string{"pairs.h"}, t.String(), phases}
	}
	view("DOUT", p.DOut)
	view("DQ", p.DQ)
	view("DK", p.DK)
	view("DV", p.DV)
	t.define("PARTS", p.parts, "STAGED", p.stagedBytes > 0, "SLOTS_BYTES", p.slotsBytes)
	t.paste("attention_backward.h")
	if p.stagedBytes > 0 {
		phases = append(phases, phase{run: "k_gather", tasks: "TASKS"})
	}
	return source{[]string{"pairs.h"}, t.String(), phases}
}

// floatLiteral is a C expression with exactly the bits of x.
func floatLiteral(x float32) string {
	if math.IsInf(float64(x), 0) || x != x {
		return fmt.Sprintf("float_of_bits(%#x)", math.Float32bits(x))
	}
	return fmt.Sprintf("(%xf)", x)
}
