package graph

// This file has what the rule for bf16 needs of a graph. The rule itself is rewrite.RoundProducts.

import (
	"slices"

	"tc/internal/ir/tensor"
)

// A Hint equals its operand, and tells the rule for bf16 how to treat it. A Rewriter drops it.
type Hint uint8

// The hints.
const (
	Wide Hint = iota // the program says f32(x), so what mixes with it is f32
	Bias             // it is a layer's bias, and so a part of that layer's product
)

// Name implements Op.
func (h Hint) Name() string { return [...]string{"f32", "bias"}[h] }

// Compute implements Computer.
func (Hint) Compute(in, out []tensor.Tensor) { copy(out[0].Data, in[0].Data) }

// Hint marks an f32 tensor.
func (b *Builder) Hint(h Hint, x *Node) *Node { return b.add(h, x.Type, x) }

func (Hint) gradient(_ *Builder, _, g *Node, _ int) *Node { return g }
func (Hint) wellTyped(n *Node) bool                       { return keepsType(n) }
func (Hint) passesGradient(int) bool                      { return true }

// IsMarker reports whether a node equals its first operand, and is there only for differentiation.
func IsMarker(n *Node) bool {
	_, isComposite := n.Op.(composite)
	return isComposite || Is[Detach](n)
}

// isRounded reports whether a new node is a Round, or only selects and moves elements that are rounded.
func isRounded(n *Node) bool {
	from := n.In
	switch op := n.Op.(type) {
	case Reshape, Permute, Expand, Slice, Gather:
		return n.In[0].Rounded
	case Concat:
	case Fn:
		switch op {
		case Round:
			return true
		case Where:
			from = from[1:]
		case Neg, Abs, Relu, Max, Min:
		default:
			return false
		}
	default:
		return false
	}
	needsMoreBits := func(in *Node) bool {
		v, known := ConstValue(in)
		return !in.Rounded && (!known || tensor.BF16.Round(v) != v)
	}
	return slices.ContainsFunc(from, func(in *Node) bool { return in.Rounded }) &&
		!slices.ContainsFunc(from, needsMoreBits)
}
