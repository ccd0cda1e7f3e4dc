package graph

// This file has the primitives without operands: constants, inputs and the run's counters.

import (
	"math"
	"slices"

	"tc/internal/ir/tensor"
)

// Const has one value in every element. It is held as bits, so that a NaN equals itself.
type Const struct{ bits uint64 }

// Literal is a tensor written out in the program.
type Literal struct{ Data string }

// Iota is 0, 1, 2, ... on one axis.
type Iota struct{}

// Input is a field of the batch.
type Input struct{ Field int }

// Counters is the i32[4] that Count describes.
type Counters struct{}

// Count is the seed and the progress of a run, as a graph sees them. In memory it is four 32-bit words: the
// seed's low and high halves, the step and the batch.
type Count struct {
	Seed  uint64
	Step  int32 // finished training steps
	Batch int32 // within this update or evaluation, from 0
}

// CountType is the type of Counters.
var CountType = tensor.Type{DType: tensor.I32, Shape: tensor.Shape{4}}

// Put writes the count as Counters holds it.
func (c Count) Put(data []byte) {
	copy(tensor.As[uint32](data), []uint32{uint32(c.Seed), uint32(c.Seed >> 32), uint32(c.Step), uint32(c.Batch)})
}

// Name implements Op.
func (Const) Name() string { return "constant" }

// Name implements Op.
func (Literal) Name() string { return "tensor" }

// Name implements Op.
func (Iota) Name() string { return "arange" }

// Name implements Op.
func (Input) Name() string { return "input" }

// Name implements Op.
func (Counters) Name() string { return "step" }

// Value is what each element holds.
func (c Const) Value() float64 { return math.Float64frombits(c.bits) }

// Compute implements Computer.
func (c Const) Compute(_, out []tensor.Tensor) {
	for i := range out[0].Shape.Elements() {
		out[0].Set(i, c.Value())
	}
}

// Compute implements Computer.
func (l Literal) Compute(_, out []tensor.Tensor) { copy(out[0].Data, l.Data) }

// Compute implements Computer.
func (Iota) Compute(_, out []tensor.Tensor) {
	for i := range out[0].Shape[0] {
		out[0].Set(i, float64(i))
	}
}

// Full is a tensor with v, converted to its element type, everywhere.
func (b *Builder) Full(t tensor.Type, v float64) *Node {
	return b.add(Const{math.Float64bits(t.DType.Round(v))}, t)
}

// Scalar is a number with no axes.
func (b *Builder) Scalar(d tensor.DType, v float64) *Node { return b.Full(tensor.Type{DType: d}, v) }

// Literal is a copy of t.
func (b *Builder) Literal(t tensor.Tensor) *Node { return b.add(Literal{string(t.Data)}, t.Type) }

// requireIndexable refuses an axis that is too long for i32 indexes.
func requireIndexable(size int) {
	if size > math.MaxInt32 {
		panic(Misuse("an axis of 2^31 or more elements is too long for i32 indices: split it into two axes"))
	}
}

// Iota is the i32[n] of 0 to n-1.
func (b *Builder) Iota(n int) *Node {
	requireIndexable(n)
	return b.add(Iota{}, tensor.Type{DType: tensor.I32, Shape: tensor.Shape{n}})
}

// Positions is each element's position along one axis of shape. Its other axes have size 1.
func (b *Builder) Positions(shape tensor.Shape, axis int) *Node {
	along := slices.Repeat(tensor.Shape{1}, len(shape))
	along[axis] = shape[axis]
	return b.Reshape(b.Iota(shape[axis]), along)
}

// Input declares the block's next input.
func (b *Builder) Input(f Field) *Node {
	b.inputs = append(b.inputs, f)
	return b.add(Input{len(b.inputs) - 1}, f.Type)
}

func (b *Builder) counters() *Node { return b.add(Counters{}, CountType) }

// Step is the i32 number of finished training steps.
func (b *Builder) Step() *Node { return b.Reshape(b.Slice(b.counters(), 0, 2, 1, 1), nil) }

// Batch is the i32 number of this batch within its update or evaluation.
func (b *Builder) Batch() *Node { return b.Reshape(b.Slice(b.counters(), 0, 3, 1, 1), nil) }

// ConstValue returns the value of a node that is the same constant everywhere.
func ConstValue(n *Node) (float64, bool) {
	for IsView(n) {
		n = n.In[0]
	}
	c, ok := n.Op.(Const)
	return c.Value(), ok
}

func isConst(n *Node, v float64) bool {
	c, ok := ConstValue(n)
	return ok && c == v
}

func (Const) wellTyped(n *Node) bool { return len(n.In) == 0 }

func (l Literal) wellTyped(n *Node) bool { return len(n.In) == 0 && len(l.Data) == n.Bytes() }

func (Iota) wellTyped(n *Node) bool {
	return len(n.In) == 0 && n.Rank() == 1 && n.DType == tensor.I32
}

func (Input) wellTyped(n *Node) bool { return len(n.In) == 0 }

func (Counters) wellTyped(n *Node) bool { return len(n.In) == 0 && n.Equal(CountType) }

func (Const) passesGradient(int) bool    { return false }
func (Literal) passesGradient(int) bool  { return false }
func (Iota) passesGradient(int) bool     { return false }
func (Input) passesGradient(int) bool    { return false }
func (Counters) passesGradient(int) bool { return false }
