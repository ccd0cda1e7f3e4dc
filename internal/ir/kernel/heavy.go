package kernel

import (
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// A Heavy is an operation that each target writes in its own way. The float operands that one
// multiplies are all f32 or all bf16. Sums are f32.
type Heavy interface {
	// Name is a word for it, fit for an identifier.
	Name() string
	// FLOPs counts its multiplications and additions.
	FLOPs() float64
}

// MatMul multiplies A [Batch..., M, K] by B [Batch..., K, N], with any strides. The kernel's loop
// has exactly the axes [Batch..., M, N], none reduced, and at its simplest stores the Product.
type MatMul struct {
	Batch   tensor.Shape
	M, N, K int
	A, B    View
}

// Conv is a graph.Conv. It reads two dense operands, in that operation's order. The kernel's loop
// has two axes, the result's pixels and its channels; for a filter, its first axis and the rest.
type Conv struct {
	graph.Conv
	Image, Filter, Features tensor.Shape
	First, Second           int
}

// Attention is a graph.Attention, or its gradient. Views have the axes [B, heads, length, width],
// whatever order they lie in, and their last stride is 1 (0 for a width of 1). Mask's are any.
type Attention struct {
	Batch, Heads, KeyHeads, Queries, Keys, Depth, Width int // B, H, G, T, S, D, E

	Scale, Dropout float32
	Causal         bool
	Q, K, V, Out   View
	Mask           *View // bool or f32 [B, H, T, S], if there is one
	LogSums        int   // the operand of a dense f32 [B, H, T]
	Counters, Call int   // under dropout: an operand and a scalar, as for Random

	// With Gradient, Out and LogSums are read, as is DOut, and the other three are written.
	Gradient         bool
	DOut, DQ, DK, DV View
}

// Scan is a graph.Scan along the last axis of Shape, on f32 or i32.
type Scan struct {
	Shape               tensor.Shape
	Factors, Terms, Out View
}

// TopK is a graph.TopK from a dense f32 or i32 [Rows, Size] to a dense i32 [Rows, K].
type TopK struct {
	Rows, Size, K int
	In, Out       int
}

// ScatterAdd adds each of Values to the f32 Out, which it reads and writes, at the position along
// Axis that the i32 Index gives, clamped to [0, Size). Index and Values have Shape; Out has Size
// on Axis. Values that meet are added in their order along Axis. An Index with strides of 0 on the
// other axes, an embedding's gradient, is the common case.
type ScatterAdd struct {
	Shape              tensor.Shape
	Axis, Size         int
	Index, Values, Out View
}

// Name implements Heavy.
func (*MatMul) Name() string { return "matmul" }

// Name implements Heavy.
func (a *Attention) Name() string {
	if a.Gradient {
		return "attention_grad"
	}
	return "attention"
}

// Name implements Heavy.
func (*Scan) Name() string { return "scan" }

// Name implements Heavy.
func (*TopK) Name() string { return "topk" }

// Name implements Heavy.
func (*ScatterAdd) Name() string { return "scatter_add" }

// FLOPs implements Heavy.
func (m *MatMul) FLOPs() float64 {
	return 2 * float64(m.Batch.Elements()*m.M*m.N) * float64(m.K)
}

// FLOPs implements Heavy.
func (c *Conv) FLOPs() float64 {
	return 2 * float64(c.Features.Elements()) * float64(c.Filter[1:].Elements())
}

// FLOPs implements Heavy. It leaves out the half that a causal mask hides.
func (a *Attention) FLOPs() float64 {
	scores, depth := float64(a.Batch*a.Heads*a.Queries)*float64(a.Keys), a.Depth+a.Width
	if a.Causal {
		scores /= 2
	}
	if a.Gradient {
		depth = 3*a.Depth + 2*a.Width
	}
	return 2 * scores * float64(depth)
}

// FLOPs implements Heavy.
func (s *Scan) FLOPs() float64 { return 2 * float64(s.Shape.Elements()) }

// FLOPs implements Heavy.
func (t *TopK) FLOPs() float64 { return float64(t.Rows * t.Size) }

// FLOPs implements Heavy.
func (s *ScatterAdd) FLOPs() float64 { return float64(s.Shape.Elements()) }
