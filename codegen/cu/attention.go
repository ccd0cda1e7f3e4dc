package cu

import (
	"fmt"

	"tc/codegen/internal/clike"
	"tc/internal/kernel"
)

// An attentionTiling has the sizes that attention.cuh names.
type attentionTiling struct {
	warps, warpRows, step          int
	slices, depthSlice, widthSlice int
	shared                         int // 0 if the heads are too wide for shared memory
}

func (w *writer) tileAttention(a *kernel.Attention) attentionTiling {
	const (
		widestSlice = 128
		statistics  = 1 << 10 // bytes of static shared memory
	)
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
	t.warps, t.step = powerOfTwo(clike.CeilDiv(owned, t.warpRows), 1, 4), powerOfTwo(walked, leastTile, longestStep)

	size := w.size(a.Q.Operand)
	depthBytes, widthBytes := t.slices*t.depthSlice*size+packBytes, t.slices*t.widthSlice*size+packBytes
	ownBytes := depthBytes
	if a.Gradient {
		ownBytes += widthBytes
	}
	for fitted := t; fitted.warps > 0; {
		fitted.shared = fitted.warps*t.warpRows*ownBytes + fitted.step*(depthBytes+widthBytes)
		switch {
		case fitted.shared+statistics <= w.arch.SharedLimit():
			return fitted
		case fitted.step > leastTile:
			fitted.step /= 2
		default:
			fitted.warps /= 2
		}
	}
	t.step = leastTile
	return t
}

func (w *writer) attention(a *kernel.Attention) {
	t, element := w.tileAttention(a), w.k.Operands[a.Q.Operand].DType
	var kept float32
	if a.Dropout < 1 {
		kept = 1 / (1 - a.Dropout)
	}
	w.begin(t.warps*warp, a.Batch*a.Heads*a.Queries)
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
		return a.Batch * heads * clike.CeilDiv(length, t.warps*t.warpRows) * t.slices
	}
	if !a.Gradient {
		w.include("attention_forward")
		w.call("", blocks(a.Heads, a.Queries), t.shared, "attend(%s, %s, p%d);", inputs, w.view(a.Out, a.Width), a.LogSums)
		return
	}
	w.include("attention_gradient")
	rows := fmt.Sprintf("%s, p%d, static_cast<float*>(workspace)", w.view(a.DOut, a.Width), a.LogSums)
	w.call("_queries", blocks(a.Heads, a.Queries), t.shared, "by_queries(%s, %s, %s, %s);", inputs, w.view(a.Out, a.Width), rows, w.view(a.DQ, a.Depth))
	w.call("_keys", blocks(a.KeyHeads, a.Keys), t.shared, "by_keys(%s, %s, %s, %s);", inputs, rows, w.view(a.DK, a.Depth), w.view(a.DV, a.Width))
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
