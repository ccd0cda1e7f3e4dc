package lower

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// A narrowing decides what is stored as bf16: the results of heavy operations, and whatever is
// computed from them element by element. Sums stay f32, and so does all that follows from sums and
// parameters alone: statistics, losses and updates. So do the parameters' gradients.
type narrowing struct {
	notOnlyUpdates []bool // by node ID
	casts          map[*Value]*Value
}

func newNarrowing(nodes []*graph.Node) *narrowing {
	w := &narrowing{notOnlyUpdates: make([]bool, nodes[len(nodes)-1].ID+1), casts: map[*Value]*Value{}}
	for _, n := range slices.Backward(nodes) {
		_, sums := n.Op.(graph.Reduce)
		if n.Stage != graph.Update && (n.Stage == graph.Forward || sums || graph.IsHeavy(n) || w.notOnlyUpdates[n.ID]) {
			for _, in := range n.In {
				w.notOnlyUpdates[in.ID] = true
			}
		}
	}
	return w
}

// stored is the type in memory of a node with these operands.
func (l *lowering) stored(n *graph.Node, operands []Ref) tensor.Type {
	isNarrow := func(r Ref) bool { return r.Value != nil && r.Value.DType == tensor.BF16 }
	if l.narrow != nil && n.DType == tensor.F32 && l.narrow.notOnlyUpdates[n.ID] && slices.ContainsFunc(operands, isNarrow) {
		return tensor.Type{DType: tensor.BF16, Shape: n.Shape}
	}
	return n.Type
}

// multiplied returns r as a heavy operation multiplies it.
func (l *lowering) multiplied(r Ref) Ref {
	if l.narrow == nil || r.Value.DType != tensor.F32 {
		return r
	}
	return l.recast(r, tensor.BF16)
}

// wide returns r for an operation that reads only the types that it computes in.
func (l *lowering) wide(r Ref) Ref {
	computed := r.Value.DType.Computed()
	if r.Value.DType == computed {
		return r
	}
	return l.recast(r, computed)
}

// recast returns r on a copy of its value. A later phase makes its own copy rather than keep one,
// unless that was in use a moment ago, as where the two passes take turns chunk by chunk.
func (l *lowering) recast(r Ref, d tensor.DType) Ref {
	const moment = 64 // operations
	cast := l.narrow.casts[r.Value]
	if cast == nil || cast.Phase != l.node.Phase && len(l.Ops)-cast.Readers[len(cast.Readers)-1].Index > moment {
		t := tensor.Type{DType: d, Shape: r.Value.Shape}
		order := rowMajor(len(t.Shape))
		cast = l.copyOf(Ref{Value: r.Value, Strides: stridesIn(t.Shape, order)}, t, order).Value
		l.narrow.casts[r.Value] = cast
	}
	r.Value = cast
	return r
}
