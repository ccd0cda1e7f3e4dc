package graph

// This file has what it takes to write a variable that is stored in fewer bits than it is computed in.

import (
	"math"

	"tc/internal/ir/tensor"
)

// AssignBlocks is the next version of a variable that is stored in blocks. Its operands are the version before, and for
// the blocks from First on, their codes as u8[..., bytes] and their scales as f32[..., 1]. Only a pass makes one.
type AssignBlocks struct {
	Var   *Var
	First int
}

// Name implements Op.
func (AssignBlocks) Name() string { return "set_blocks" }

// AssignBlocks returns the version of a variable that follows another, with some of its blocks replaced.
func (b *Builder) AssignBlocks(version, codes, scales *Node, first int) *Node {
	return b.add(AssignBlocks{VarOf(version), first}, version.Type, version, codes, scales)
}

func (a AssignBlocks) wellTyped(n *Node) bool {
	if len(n.In) != 3 || VarOf(n.In[0]) != a.Var || n.In[1].DType != tensor.U8 || n.In[2].DType != tensor.F32 {
		return false
	}
	blocks := n.In[2].Shape.Elements()
	return n.In[1].Bytes()+n.In[2].Bytes() == a.Var.DType.Bytes(blocks*tensor.Block) &&
		a.Var.DType.Bytes((a.First+blocks)*tensor.Block) <= a.Var.Bytes()
}

func (AssignBlocks) passesGradient(int) bool { return false }

// Dither is uniform in [0, 1), for stochastic rounding: a function of the seed, the step, the batch, the call and
// the element. Unlike Random, it is the same for the batches that the ranks take side by side. And it is elementwise
// work, which a rank can do for its own part alone.
func (b *Builder) Dither(call uint64, ranks int, shape tensor.Shape) *Node {
	const bits = 24
	word := func(i int) *Node { return b.Reshape(b.Slice(b.counters(), 0, i, 1, 1), nil) }
	integer := func(v uint64) *Node { return b.Scalar(tensor.I32, float64(int32(v))) }
	key := b.Apply(Mix, b.Apply(FloorDiv, word(3), integer(uint64(max(ranks, 1)))))
	for i := range 3 { // the halves of the seed, and the step
		key = b.Apply(Mix, b.Apply(Xor, key, word(i)))
	}
	axis := 0
	for ; shape[axis:].Elements() > math.MaxInt32; axis++ { // too many for one i32 to count
		key = b.Apply(Mix, b.Apply(Add, key, b.Positions(shape, axis)))
	}
	element := b.Reshape(b.Iota(shape[axis:].Elements()), shape[axis:])
	hash := b.Apply(Mix, b.Apply(Xor, b.Apply(Add, element, integer(mix64(call))), key))
	return b.times(b.Cast(b.Apply(And, hash, integer(1<<bits-1)), tensor.F32), 1.0/(1<<bits))
}

// roundDithered rounds to one of the two nearest bf16 numbers. For a uniform dither, the mean is x.
func roundDithered(x, dither float64) float64 {
	if math.IsNaN(x) {
		return x
	}
	return float64(math.Float32frombits((math.Float32bits(float32(x)) + uint32(dither*0x1p16)) &^ 0xffff))
}
