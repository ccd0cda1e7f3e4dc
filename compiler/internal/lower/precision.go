package lower

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// This file stores values as bf16. What is rounded has been decided by rewrite.RoundProducts, but for the
// products' operands that are variables or inputs. Those, and variables in other formats, are cast here unless the
// product can read them, so that the casts are short-lived.

// maxCastAge is how many operations ago a cast may have last been read, for another phase or tile to share it. It is a
// rough line between two cases. Where a few layers run tile by tile, forward and backward, they should share one
// cast. Where a whole model lies between two uses, sharing would keep all its casts in memory at once.
const maxCastAge = 64

// findRounded marks the nodes that nothing reads but a Round. They are stored as bf16, which does its work.
func (l *lowering) findRounded(nodes []*graph.Node) {
	l.onlyRounded = make([]bool, len(l.uses))
	for _, n := range slices.Backward(nodes) {
		passesOn := l.onlyRounded[n.ID] && (graph.Is[graph.Reshape](n) || graph.Is[graph.Permute](n))
		if n.Op == graph.Round || passesOn {
			l.onlyRounded[n.In[0].ID] = l.uses[n.In[0].ID] == 1
		}
	}
}

// storedType is the type in memory of a node that is being computed.
func (l *lowering) storedType(n *graph.Node) tensor.Type {
	if n.Rounded || l.onlyRounded[n.ID] {
		return tensor.Type{DType: tensor.BF16, Shape: n.Shape}
	}
	return n.Type
}

// copiedType is the type in memory of a copy of a node, whose value is at r.
func copiedType(n *graph.Node, r Ref) tensor.Type {
	if r.Value == nil {
		return n.Type
	}
	return tensor.Type{DType: copyable(r.Value.DType), Shape: n.Shape}
}

// copyable is the type in which a loop can store the elements of another without changing them.
func copyable(d tensor.DType) tensor.DType {
	if d.InBlocks() {
		return d.Computed()
	}
	return d
}

// rounds reports whether storing the result of an operation for the current node can change it.
func (l *lowering) rounds(op *Op) bool {
	if op.Out[0].DType != tensor.BF16 {
		return false
	}
	if op.Kind == Copy {
		return op.In[0].Value == nil || op.In[0].Value.DType != tensor.BF16
	}
	return !l.node.Rounded
}

func (l *lowering) round(n *graph.Node) Ref {
	r := l.ref(n.In[0])
	if r.Value != nil && r.Value.DType == tensor.BF16 {
		return r
	}
	return l.elementwise(&Op{Kind: Copy, In: []Ref{r}})
}

// asFactor returns r in the type that the current heavy operation multiplies.
func (l *lowering) asFactor(r Ref) Ref {
	switch {
	case !l.multipliesBF16():
		return l.widened(r)
	case r.Value.DType != tensor.BF16:
		return l.recast(r, tensor.BF16)
	}
	return r
}

func (l *lowering) multipliesBF16() bool { return l.Precision == kernel.BF16 && !l.node.Full }

// widened returns r for an operation that reads only the types that are computed in.
func (l *lowering) widened(r Ref) Ref {
	computed := r.Value.DType.Computed()
	if r.Value.DType == computed {
		return r
	}
	return l.recast(r, computed)
}

// recast returns r on a copy of its value that has the element type d. One phase shares one copy. A later phase
// or tile makes its own, unless the last is still recent.
func (l *lowering) recast(r Ref, d tensor.DType) Ref {
	isOld := func(v *Value) bool {
		return v.Readers != nil && len(l.Ops)-v.Readers[len(v.Readers)-1].Index > maxCastAge
	}
	cast, isTile := l.casts[r.Value], l.node.Tile != nil && l.node.Tile.Pass > 0
	if cast == nil || cast.DType != d || (cast.Phase != l.node.Phase || isTile) && isOld(cast) {
		t := tensor.Type{DType: d, Shape: r.Value.Shape}
		order := rowMajor(len(t.Shape))
		cast = l.copyOf(Ref{Value: r.Value, Strides: stridesIn(t.Shape, order)}, t, order).Value
		cast.Recast, l.casts[r.Value] = r.Value.Home.Kind == kernel.InVar, cast
	}
	r.Value = cast
	return r
}
