package lower

// This file has what is particular to lowering the body of a loop.

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
)

// A Frame is where a loop's body finds its inputs, and leaves its results. A carry's result replaces its input.
type Frame struct {
	Inputs, Results []Ref
	Carries         int
	Counters        int // the input that random draws read, or -1
}

// isCarry reports whether a value is a version of one of the body's carries.
func (l *lowering) isCarry(v *Value) bool {
	return l.Frame != nil && v.Home.Kind == kernel.InInput && v.Home.Index < l.Frame.Carries
}

func (l *lowering) bodyInput(n *graph.Node, field int) Ref {
	r := l.Frame.Inputs[field]
	// A cast takes all of a value, and that of a slice may span most of what it was cut from.
	if l.Precision == kernel.BF16 && r.Value.Elements() > n.Shape.Elements() {
		return l.copyOf(r, copiedType(n, r), rowMajor(n.Rank()))
	}
	return r
}

// finishBody gives the carries their next values. Each overwrites the last, so a running sum is added in place.
func (l *lowering) finishBody(g *graph.Graph) {
	for i, to := range l.Frame.Inputs[:l.Frame.Carries] {
		l.node = g.Results[i].Node
		for to.Value.Next != nil {
			to.Value = to.Value.Next.Out[0]
		}
		value := l.ref(l.node)
		if value.Value == to.Value {
			if value.Offset == 0 && slices.Equal(value.Strides, to.Strides) {
				continue
			}
			value = l.copyOf(value, l.node.Type, rowMajor(l.node.Rank()))
		}
		l.copyInto(l.nextVersion(to), value, l.node.Shape, to.Value)
	}
	// A body runs again only as a whole. So fusion need not keep its forward values recomputable.
	l.placeSnapshots()
	for _, op := range l.Ops {
		op.Phase, op.Checkpoint = graph.Phase{Stage: graph.Backward}, 0
	}
}
