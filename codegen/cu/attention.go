package cu

import (
	"fmt"

	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// An attentionTiling has the sizes that attention.cuh names.
type attentionTiling struct {
	warps, warpRows, step          int
	slices, depthSlice, widthSlice int
	shared                         int  // 0 if the heads are too wide for shared memory
	wholeHeads                     bool // a block makes all three gradients of one head of keys
}

const (
	// widestSlice is the most columns of a result that a warp keeps in registers.
	widestSlice = 128
	// staticShared is room for a gradient's statistics of one step.
	staticShared = 1 << 10
)

// leastBusy is the share of a GPU that a block for each head must keep at work. Such a block has a
// multiprocessor to itself, so with less, the idle ones of the last wave cost what five products save.
var leastBusy = 0.85

func fillsWaves(blocks int) bool {
	return float64(blocks) >= leastBusy*float64(clike.RoundUp(blocks, processors))
}

func (t attentionTiling) blockRows() int { return t.warps * t.warpRows }

func tileAttention(k *kernel.Kernel, a *kernel.Attention, arch Arch) attentionTiling {
	t := attentionTiling{warpRows: leastTile, slices: clike.CeilDiv(max(a.Depth, a.Width), widestSlice)}
	t.depthSlice = clike.RoundUp(clike.CeilDiv(a.Depth, t.slices), leastTile)
	t.widthSlice = clike.RoundUp(clike.CeilDiv(a.Width, t.slices), leastTile)

	// A thread has about 128 sums: of the results, and of one step's scores or two steps' worth in a gradient.
	owned, walked, longestStep := a.Queries, a.Keys, 64
	switch {
	case a.Gradient:
		owned, walked = max(a.Queries, a.Keys), max(a.Queries, a.Keys)
		if t.depthSlice+t.widthSlice > widestSlice || a.Mask != nil || a.Dropout > 0 {
			longestStep = 32
		}
	case t.widthSlice <= widestSlice/2 && a.Mask == nil && a.Dropout == 0 && a.Queries >= 256 && a.Batch*a.Heads*a.Queries >= 256*processors:
		t.warpRows *= 2 // each key that a warp reads then serves twice the queries
	}
	t.step = powerOfTwo(walked, leastTile, longestStep)
	size, room := k.Operands[a.Q.Operand].DType.Size(), arch.portableShared()-staticShared

	if a.Gradient && !a.Divided && t.slices == 1 && fillsWaves(a.Batch*a.KeyHeads) {
		// Each block of keys adds to the sums of all its queries, in memory, so twice the usual keys halve that traffic.
		whole := t
		whole.wholeHeads, whole.warps = true, powerOfTwo(clike.CeilDiv(a.Keys, t.warpRows), 2, 8)
		if whole.fit(a, size, room) {
			return whole
		}
	}
	t.warps = powerOfTwo(clike.CeilDiv(owned, t.warpRows), 1, 4)
	if !t.fit(a, size, room) {
		t.step = leastTile
	}
	return t
}

// fit shortens the step, and then takes fewer warps, until the tiles fit in so many bytes of shared
// memory. It changes nothing if they never do.
func (t *attentionTiling) fit(a *kernel.Attention, size, room int) bool {
	depthBytes, widthBytes := t.slices*t.depthSlice*size+packBytes, t.slices*t.widthSlice*size+packBytes
	for fitted := *t; fitted.warps > 0; {
		ownBytes := depthBytes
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
		case fitted.step > leastTile:
			fitted.step /= 2
		default:
			fitted.warps /= 2
		}
	}
	return false
}

// attentionWorkspace holds a gradient's mean for each query. With whole heads of more keys than a block
// takes at once, the f32 sums of the gradient by the queries come first.
func attentionWorkspace(k *kernel.Kernel, arch Arch) int {
	a := k.Heavy.(*kernel.Attention)
	if !a.Gradient {
		return 0
	}
	return a.Batch * a.Heads * a.Queries * (1 + tileAttention(k, a, arch).keptSums(a)) * tensor.F32.Size()
}

// keptSums is how many sums a query has in the workspace.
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
	w.begin(t.warps*warp, queries*(1+t.keptSums(a)))
	w.constants("int", "Heads", a.Heads, "KeyHeads", a.KeyHeads, "Queries", a.Queries, "Keys", a.Keys, "Depth", a.Depth, "Width", a.Width)
	w.constants("int", "WarpRows", t.warpRows, "Step", t.step, "Slices", t.slices, "DepthSlice", t.depthSlice, "WidthSlice", t.widthSlice)
	w.constants("float", "Scale", a.Scale, "Dropout", a.Dropout, "Kept", kept)
	w.constants("bool", "Causal", a.Causal, "Masked", a.Mask != nil)
	w.Line("#define IN_SHARED %t", t.shared > 0)
	w.includeTiles(element, t.shared > 0)
	w.include("random", "fold", "attention")

	mask, random := "nullptr", "0"
	if a.Mask != nil {
		mask = w.view(*a.Mask, a.Keys)
	}
	if a.Dropout > 0 {
		random = fmt.Sprintf("random_key(p%d, s%d)", a.Counters, a.Call)
	}
	inputs := fmt.Sprintf("%s, %s, %s, %s, %s", w.view(a.Q, a.Depth), w.view(a.K, a.Depth), w.view(a.V, a.Width), mask, random)
	blocks := func(heads, length int) int {
		return a.Batch * heads * clike.CeilDiv(length, t.blockRows()) * t.slices
	}
	if !a.Gradient {
		w.include("attention_forward")
		w.call("", blocks(a.Heads, a.Queries), t.shared, "attend(%s, %s, p%d);", inputs, w.view(a.Out, a.Width), a.LogSums)
		return
	}
	w.include("attention_gradient")
	const workspace = "static_cast<float*>(workspace)"
	out, dQ, dK, dV := w.view(a.Out, a.Width), w.view(a.DQ, a.Depth), w.view(a.DK, a.Depth), w.view(a.DV, a.Width)
	rows := fmt.Sprintf("%s, p%d, %s + %d", w.view(a.DOut, a.Width), a.LogSums, workspace, queries*t.keptSums(a))
	if t.wholeHeads {
		w.include("attention_heads")
		w.call("", a.Batch*a.KeyHeads, t.shared, "by_heads(%s, %s, %s, %s, %s, %s, %s);", inputs, out, rows, workspace, dQ, dK, dV)
		return
	}
	w.call("_queries", blocks(a.Heads, a.Queries), t.shared, "by_queries(%s, %s, %s, %s);", inputs, out, rows, dQ)
	w.call("_keys", blocks(a.KeyHeads, a.Keys), t.shared, "by_keys(%s, %s, %s, %s);", inputs, rows, dK, dV)
}

// view is a View of attention.cuh, on a line of its own.
func (w *writer) view(v kernel.View, columns int) string {
	operand := w.k.Operands[v.Operand]
	element := cType(operand.DType)
	if !operand.Written {
		element = "const " + element
	}
	return fmt.Sprintf("\n        View<%s, %t, %d, %d, %d, %d>{p%d}",
		element, w.whole(v, 3, columns), v.Strides[0], v.Strides[1], v.Strides[2], v.Strides[3], v.Operand)
}
