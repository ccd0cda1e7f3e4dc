package lower

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// This file decides which values are stored as bf16, when that is the precision:
//
//   - Heavy operations multiply bf16 operands, and store bf16 results.
//   - What is computed element by element from a bf16 value is bf16 too.
//   - Reductions store f32. So all that follows only from reductions and parameters stays f32: statistics,
//     losses and updates.
//   - The parameters' gradients stay f32, even where a product computes them.

// maxCastAge is how many operations ago a cast may have last been read, for another phase to share it. It is a
// rough line between two cases. Where forward and backward work alternate chunk by chunk, they should share one
// cast. Where a whole pass lies between them, sharing would keep the cast in memory all that time.
const maxCastAge = 64

// A bf16Storage is what lowering tracks under bf16.
type bf16Storage struct {
	// allowed says, by node ID, which values may be bf16: those that lead to a forward operation, or to a reduction or
	// a heavy operation of the backward pass. That leaves out the parameters' gradients, which lead only to the update.
	allowed []bool
	casts   map[*Value]*Value // the latest copy of each value in its other type
}

func newBF16Storage(nodes []*graph.Node) *bf16Storage {
	s := &bf16Storage{allowed: make([]bool, nodes[len(nodes)-1].ID+1), casts: map[*Value]*Value{}}
	for _, n := range slices.Backward(nodes) {
		if n.Stage == graph.Update {
			continue
		}
		if n.Stage == graph.Forward || graph.Is[graph.Reduce](n) || graph.IsHeavy(n) || s.allowed[n.ID] {
			for _, in := range n.In {
				s.allowed[in.ID] = true
			}
		}
	}
	return s
}

// storedType is the type in memory of a node with these operands.
func (l *lowering) storedType(n *graph.Node, operands []Ref) tensor.Type {
	isBF16 := func(r Ref) bool { return r.Value != nil && r.Value.DType == tensor.BF16 }
	if l.bf16 != nil && n.DType == tensor.F32 && l.bf16.allowed[n.ID] && slices.ContainsFunc(operands, isBF16) {
		return tensor.Type{DType: tensor.BF16, Shape: n.Shape}
	}
	return n.Type
}

// asFactor returns r in the type that heavy operations multiply.
func (l *lowering) asFactor(r Ref) Ref {
	if l.bf16 == nil || r.Value.DType != tensor.F32 {
		return r
	}
	return l.recast(r, tensor.BF16)
}

// widened returns r for an operation that cannot read bf16.
func (l *lowering) widened(r Ref) Ref {
	computed := r.Value.DType.Computed()
	if r.Value.DType == computed {
		return r
	}
	return l.recast(r, computed)
}

// recast returns r on a copy of its value that has the element type d. One phase shares one copy. A later phase
// makes its own, unless the last is still recent.
func (l *lowering) recast(r Ref, d tensor.DType) Ref {
	age := func(v *Value) int { return len(l.Ops) - v.Readers[len(v.Readers)-1].Index }
	cast := l.bf16.casts[r.Value]
	if cast == nil || cast.Phase != l.node.Phase && age(cast) > maxCastAge {
		t := tensor.Type{DType: d, Shape: r.Value.Shape}
		order := rowMajor(len(t.Shape))
		cast = l.copyOf(Ref{Value: r.Value, Strides: stridesIn(t.Shape, order)}, t, order).Value
		l.bf16.casts[r.Value] = cast
	}
	r.Value = cast
	return r
}
