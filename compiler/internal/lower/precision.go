package lower

import (
	"slices"

	"tc/internal/graph"
	"tc/internal/tensor"
)

// A narrowing decides what is stored as bf16: the results of heavy operations, and whatever is
// computed from them element by element. Sums stay f32, and so does all that follows from sums and
// parameters alone: statistics, losses and updates. So do the parameters' gradients.
type narrowing struct {
	notOnlyUpdates []bool // by node ID
	casts          map[castKey]*Value
}

// The backward pass casts a weight again, rather than keep the copy.
type castKey struct {
	value *Value
	phase graph.Phase
}

func newNarrowing(nodes []*graph.Node) *narrowing {
	w := &narrowing{notOnlyUpdates: make([]bool, nodes[len(nodes)-1].ID+1), casts: map[castKey]*Value{}}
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

// wide returns r for an operation that cannot read bf16.
func (l *lowering) wide(r Ref) Ref {
	if r.Value.DType != tensor.BF16 {
		return r
	}
	return l.recast(r, tensor.F32)
}

func (l *lowering) recast(r Ref, d tensor.DType) Ref {
	key := castKey{r.Value, l.node.Phase}
	if l.narrow.casts[key] == nil {
		t := tensor.Type{DType: d, Shape: r.Value.Shape}
		order := rowMajor(len(t.Shape))
		l.narrow.casts[key] = l.copyOf(Ref{Value: r.Value, Strides: stridesIn(t.Shape, order)}, t, order).Value
	}
	r.Value = l.narrow.casts[key]
	return r
}
