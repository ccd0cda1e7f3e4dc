package kernel

import (
	"encoding/gob"
	"fmt"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// A Heavy is an operation for which each target has code of its own, such as a matrix product. The float
// operands that it multiplies are all f32 or all bf16, unless Target.ReadsAnyFactor. Sums are f32.
type Heavy interface {
	// Kind is the key of its printer in each target's table.
	Kind() string
	// Name is a word for it, fit for an identifier.
	Name() string
	// Sizes describes its dimensions, for reports.
	Sizes() string
	// FLOPs counts its multiplications and additions.
	FLOPs() float64
}

// A launch list is cached as a gob, which must know each type that a Heavy can have.
func init() {
	for _, heavy := range []Heavy{&MatMul{}, &Conv{}, &Attention{}, &Standalone{}, &Collective{}, &Batch{}, &Repeat{}} {
		gob.Register(heavy)
	}
}

// MatMul multiplies A [Batch..., M, K] by B [Batch..., K, N], with any strides. The kernel's loop
// has exactly the axes [Batch..., M, N], none reduced, and at its simplest stores the Product.
type MatMul struct {
	Batch   tensor.Shape
	M, N, K int
	A, B    View
	Rounds  bool // an operand that is not bf16 is rounded to that as it is read
}

// Kind implements Heavy.
func (*MatMul) Kind() string { return "matmul" }

// Name implements Heavy.
func (*MatMul) Name() string { return "matmul" }

// Sizes implements Heavy.
func (m *MatMul) Sizes() string {
	return fmt.Sprintf("%d x [%d, %d] @ [%d, %d]", m.Batch.Elements(), m.M, m.K, m.K, m.N)
}

// FLOPs implements Heavy.
func (m *MatMul) FLOPs() float64 {
	return 2 * float64(m.Batch.Elements()*m.M*m.N) * float64(m.K)
}

// Conv is a graph.Conv. It reads two dense operands, in that operation's order. The kernel's loop
// has two axes, the result's pixels and its channels; for a filter, its first axis and the rest.
type Conv struct {
	graph.Conv
	Image, Filter, Features tensor.Shape
	First, Second           int
	Direct                  bool // it may not use Winograd's method
}

// Kind implements Heavy.
func (*Conv) Kind() string { return "conv" }

// Sizes implements Heavy.
func (c *Conv) Sizes() string {
	return fmt.Sprintf("image %v, filter %v", c.Image, c.Filter)
}

// FLOPs implements Heavy.
func (c *Conv) FLOPs() float64 {
	return 2 * float64(c.Features.Elements()) * float64(c.Filter[1:].Elements())
}

// Attention is a graph.Attention, or its gradient. Views have the axes [B, heads, length, width],
// in any order in memory, and their last stride is 1 (0 for a width of 1). Mask may have any strides.
type Attention struct {
	Batch, Heads, KeyHeads, Queries, Keys, Depth, Width int // B, H, G, T, S, D, E

	Scale, Dropout float32
	Causal         bool
	Q, K, V, Out   View
	Mask           *View       // bool or f32 [B, H, T, S], if there is one
	LogSums        int         // the operand of a dense f32 [B, H, T, LogSumParts]
	Counters, Call int         // under dropout: an operand and a scalar, as for Random
	Draws          graph.Draws // under dropout; its First is 0
	FirstDraw      int         // the scalar that has that instead

	// With Gradient, Out and LogSums are read, as is DOut, and the other three are written.
	Gradient         bool
	DOut, DQ, DK, DV View
	Divided          bool // forbids a GPU to compute a whole head in one thread block
}

// LogSumParts is graph.LogSumParts, for an attention of k.
func (a *Attention) LogSumParts(k *Kernel) int {
	if a.Mask == nil {
		return 1
	}
	return graph.LogSumParts(k.Operands[a.Mask.Operand].DType)
}

// Kind implements Heavy.
func (*Attention) Kind() string { return "attention" }

// Name implements Heavy.
func (a *Attention) Name() string {
	if a.Gradient {
		return "attention_grad"
	}
	return "attention"
}

// Sizes implements Heavy.
func (a *Attention) Sizes() string {
	return fmt.Sprintf("[%d, %d, %d, %d], %d keys", a.Batch, a.Heads, a.Queries, a.Depth, a.Keys)
}

// FLOPs implements Heavy. It leaves out the half that a causal mask hides.
func (a *Attention) FLOPs() float64 {
	scores, depth := float64(a.Batch*a.Heads*a.Queries)*float64(a.Keys), a.Depth+a.Width
	if a.Causal {
		scores /= 2
	}
	if a.Gradient {
		depth = 3*a.Depth + 2*a.Width // five products: the scores, dQ and dK; the weights' gradient and dV
	}
	return 2 * scores * float64(depth)
}

// Standalone is any graph.Standalone primitive, with its operands and results in the graph's order.
// If it works in place, its first operand is its first result.
type Standalone struct {
	Op      graph.Standalone
	In, Out []Tensor
}

// A Tensor is a view with its shape.
type Tensor struct {
	View
	Shape tensor.Shape
}

// Kind implements Heavy.
func (s *Standalone) Kind() string { return s.Op.Name() }

// Name implements Heavy.
func (s *Standalone) Name() string { return s.Op.Name() }

// Sizes implements Heavy.
func (s *Standalone) Sizes() string { return s.data().String() }

// FLOPs implements Heavy, with one for each element.
func (s *Standalone) FLOPs() float64 { return float64(s.data().Elements()) }

// data is the shape of the last operand, which by convention holds the values to work on.
func (s *Standalone) data() tensor.Shape { return s.In[len(s.In)-1].Shape }
