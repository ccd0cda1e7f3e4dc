package cu

// This file chooses the tiles of an attention kernel and prints its entries. The code is in kernels/attention*.cuh.

import (
	"fmt"

	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// An attentionTiling has the sizes that attention.cuh names. A block owns warps * warpRows queries, or keys, and goes
// through the others a step at a time.
type attentionTiling struct {
	warps, warpRows, step          int
	slices, depthSlice, widthSlice int  // the parts that a wide result's columns are cut into, and their sizes
	shared                         int  // bytes of shared memory; 0 if the heads are too wide for it
	wholeHeads                     bool // a block makes all three gradients of one head of keys
}

const (
	// maxSlice is the most columns of a result that a warp keeps in registers.
	maxSlice = 128
	// statisticsBytes is the shared memory left for a gradient's log sums and means of one step.
	statisticsBytes = 1 << 10
)

// minWaveUse is the share of a GPU's multiprocessors that must be busy for a gradient to give each head one block.
// Such a block has a multiprocessor to itself. Below this share, the idle ones in the last wave of blocks cost more
// than doing five products instead of seven saves. It is a variable for tests.
var minWaveUse = 0.85

func fillsWaves(blocks int) bool {
	return float64(blocks) >= minWaveUse*float64(clike.RoundUp(blocks, processors))
}

func (t attentionTiling) blockRows() int { return t.warps * t.warpRows }

func tileAttention(k *kernel.Kernel, a *kernel.Attention, arch Arch) attentionTiling {
	const (
		// The steps leave a thread about 128 sums: its part of the results, and of one step's scores. A gradient has
		// two such sets of scores.
		longStep, shortStep = 64, 32
		// A warp takes twice the queries only if each head, and each multiprocessor, has at least this many.
		manyQueries = 256
		// A block with a whole head adds to its queries' sums in memory after each group of keys. Twice the usual
		// warps halve that traffic.
		maxWarps, maxWholeHeadWarps = 4, 8
	)
	t := attentionTiling{warpRows: minTile, slices: clike.CeilDiv(max(a.Depth, a.Width), maxSlice)}
	t.depthSlice = clike.RoundUp(clike.CeilDiv(a.Depth, t.slices), minTile)
	t.widthSlice = clike.RoundUp(clike.CeilDiv(a.Width, t.slices), minTile)

	owned, walked, maxStep := a.Queries, a.Keys, longStep
	masksOrDrops := a.Mask != nil || a.Dropout > 0
	long := a.Queries >= manyQueries && a.Batch*a.Heads*a.Queries >= manyQueries*processors
	switch {
	case a.Gradient:
		owned, walked = max(a.Queries, a.Keys), max(a.Queries, a.Keys)
		if t.depthSlice+t.widthSlice > maxSlice || masksOrDrops {
			maxStep = shortStep
		}
	case t.widthSlice <= maxSlice/2 && !masksOrDrops && long:
		t.warpRows *= 2 // each key that a warp reads then serves twice the queries
	}
	t.step = powerOfTwo(walked, minTile, maxStep)
	size, room := k.Operands[a.Q.Operand].DType.Size(), arch.portableShared()-statisticsBytes

	if a.Gradient && !a.Divided && t.slices == 1 && fillsWaves(a.Batch*a.KeyHeads) {
		whole := t
		whole.wholeHeads, whole.warps = true, powerOfTwo(clike.CeilDiv(a.Keys, t.warpRows), 2, maxWholeHeadWarps)
		if whole.fit(a, size, room) {
			return whole
		}
	}
	t.warps = powerOfTwo(clike.CeilDiv(owned, t.warpRows), 1, maxWarps)
	if !t.fit(a, size, room) {
		t.step = minTile
	}
	return t
}

// fit shortens the step, and then takes fewer warps, until the tiles fit in room bytes of shared memory. An element
// has size bytes. If they never fit, it changes nothing and returns false.
func (t *attentionTiling) fit(a *kernel.Attention, size, room int) bool {
	// The bytes of one row of a tile, with its padding.
	depthBytes, widthBytes := t.slices*t.depthSlice*size+packBytes, t.slices*t.widthSlice*size+packBytes
	for fitted := *t; fitted.warps > 0; {
		ownBytes := depthBytes // for each row that the block owns
		if a.Gradient {
			ownBytes += widthBytes
		}
		if t.wholeHeads {
			ownBytes += fitted.step*size + packBytes
		}
		fitted.shared = fitted.blockRows()*ownBytes + fitted.step*(depthBytes+widthBytes)
		switch {
		case fitted.shared <= room:
			*t = fitted
			return true
		case fitted.step > minTile:
			fitted.step /= 2
		default:
			fitted.warps /= 2
		}
	}
	return false
}

// attentionWorkspace is the bytes that a gradient needs: the keptSums of all queries, and then a mean for each.
func attentionWorkspace(k *kernel.Kernel, arch Arch) int {
	a := k.Heavy.(*kernel.Attention)
	if !a.Gradient {
		return 0
	}
	return a.Batch * a.Heads * a.Queries * (1 + tileAttention(k, a, arch).keptSums(a)) * tensor.F32.Size()
}

// keptSums is how many f32 partial sums of its gradient a query has in the workspace. It has some only if one block
// owns a whole head, and cannot take all the head's keys at once.
func (t attentionTiling) keptSums(a *kernel.Attention) int {
	if t.wholeHeads && a.Keys > t.blockRows() {
		return t.depthSlice
	}
	return 0
}

func attentionCost(k *kernel.Kernel, c Card, precision kernel.Precision) cost {
	a := k.Heavy.(*kernel.Attention)
	work := c.productCost(k, a.Q.Operand, precision, false)
	if a.Gradient && !tileAttention(k, a, c.Arch).wholeHeads {
		work.launches, work.seconds = 2, work.seconds*7/5 // seven products, where FLOPs counts five
	}
	return work
}

func (w *writer) attention() {
	a := w.k.Heavy.(*kernel.Attention)
	t, element := tileAttention(w.k, a, w.arch), w.k.Operands[a.Q.Operand].DType
	var kept float32
	if a.Dropout < 1 {
		kept = 1 / (1 - a.Dropout)
	}
	queries := a.Batch * a.Heads * a.Queries
	w.begin(t.warps*warp, queries*(a.LogSumParts(w.k)+t.keptSums(a)))
	w.constants("int", "Heads", a.Heads, "KeyHeads", a.KeyHeads, "Queries", a.Queries, "Keys", a.Keys,
		"Depth", a.Depth, "Width", a.Width)
	w.constants("int", "WarpRows", t.warpRows, "Step", t.step,
		"Slices", t.slices, "DepthSlice", t.depthSlice, "WidthSlice", t.widthSlice)
	w.constants("float", "Scale", a.Scale, "Dropout", a.Dropout, "Kept", kept)
	w.constants("int", "LogSumParts", a.LogSumParts(w.k))
	w.constants("bool", "Causal", a.Causal, "Masked", a.Mask != nil, "ManyDraws", a.Draws.All > 1<<32)
	w.constants("u64", "DrawQueries", a.Draws.Queries, "DrawKeys", a.Draws.Keys)
	w.Line("#define IN_SHARED %t", t.shared > 0)
	w.includeTiles(element, t.shared > 0)
	w.include("random", "fold", "attention")

	mask, random := "nullptr", "Draws{}"
	if a.Mask != nil {
		mask = w.view(*a.Mask, a.Keys)
	}
	if a.Dropout > 0 {
		random = fmt.Sprintf("Draws{random_key(p%d, s%d), u64(s%d)}", a.Counters, a.Call, a.FirstDraw)
	}
	q, k, v, out := w.view(a.Q, a.Depth), w.view(a.K, a.Depth), w.view(a.V, a.Width), w.view(a.Out, a.Width)
	inputs := fmt.Sprintf("%s, %s, %s, %s, %s", q, k, v, mask, random)
	blocks := func(heads, length int) int {
		return a.Batch * heads * clike.CeilDiv(length, t.blockRows()) * t.slices
	}
	if !a.Gradient {
		w.include("attention_forward")
		w.call("", blocks(a.Heads, a.Queries), t.shared, "attend(%s, %s, p%d);", inputs, out, a.LogSums)
		return
	}
	w.include("attention_gradient")
	const workspace = "static_cast<float*>(workspace)"
	dQ, dK, dV := w.view(a.DQ, a.Depth), w.view(a.DK, a.Depth), w.view(a.DV, a.Width)
	// The arguments d_out, log_sums and means.
	rows := fmt.Sprintf("%s, p%d, %s + %d", w.view(a.DOut, a.Width), a.LogSums, workspace, queries*t.keptSums(a))
	if t.wholeHeads {
		w.include("attention_heads")
		w.call("", a.Batch*a.KeyHeads, t.shared,
			"by_heads(%s, %s, %s, %s, %s, %s, %s);", inputs, out, rows, workspace, dQ, dK, dV)
		return
	}
	w.call("_queries", blocks(a.Heads, a.Queries), t.shared, "by_queries(%s, %s, %s, %s);", inputs, out, rows, dQ)
	w.call("_keys", blocks(a.KeyHeads, a.Keys), t.shared, "by_keys(%s, %s, %s, %s);", inputs, rows, dK, dV)
}

// view is an expression that makes a View of attention.cuh. It starts a new line.
func (w *writer) view(v kernel.View, columns int) string {
	operand := w.k.Operands[v.Operand]
	element := cType(operand.DType)
	if !operand.Written {
		element = "const " + element
	}
	const columnAxis = 3
	return fmt.Sprintf("\n        View<%s, %t, %d, %d, %d, %d>{p%d}", element, w.whole(v, columnAxis, columns),
		v.Strides[0], v.Strides[1], v.Strides[2], v.Strides[3], v.Operand)
}
