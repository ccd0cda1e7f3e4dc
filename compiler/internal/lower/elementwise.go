package lower

import (
	"tc/internal/ir/graph"
)

func isApplied(n *graph.Node) bool { return graph.Is[graph.Fn](n) && n.Op != graph.Round }

// findWaiting marks the elementwise nodes whose only reader is another one.
func (l *lowering) findWaiting(nodes []*graph.Node) {
	l.mayWait = make([]bool, len(l.uses))
	for _, n := range nodes {
		for _, in := range n.In {
			l.mayWait[in.ID] = isApplied(n) && isApplied(in) && l.uses[in.ID] == 1 && in.Phase == n.Phase
		}
	}
}

// waits reports whether an operand has been left for its reader to lower.
func (l *lowering) waits(n *graph.Node) bool { return l.mayWait[n.ID] && l.refs[n.ID].Strides == nil }

// apply lowers an elementwise function. One that reads nothing of its own size, such as a mask, could be laid out in
// any way. It waits, and takes its reader's layout, so that the two can fuse.
func (l *lowering) apply(n *graph.Node) Ref {
	var laidOut []Ref
	for _, in := range n.In {
		if r := l.refs[in.ID]; r.Value != nil && !r.repeats(n.Shape) {
			laidOut = append(laidOut, l.ref(in))
		}
	}
	if laidOut == nil && l.mayWait[n.ID] && n.Rank() > 1 {
		return Ref{}
	}
	return l.applyIn(n, followLayout(n.Shape, laidOut))
}

func (l *lowering) applyIn(n *graph.Node, order []int) Ref {
	for _, in := range n.In {
		if l.waits(in) {
			l.refs[in.ID] = l.applyIn(in, order)
		}
	}
	l.node = n
	return l.loop(&Op{Kind: Apply, Fn: n.Op.(graph.Fn), In: l.operands(n)}, order)
}

// elementwise emits a loop for the current node, with a result that is laid out as its operands are.
func (l *lowering) elementwise(op *Op) Ref { return l.loop(op, followLayout(l.node.Shape, op.In)) }

func (l *lowering) loop(op *Op, order []int) Ref {
	result := l.newValue(l.storedType(l.node), order)
	op.Dest = result
	op.arrange(l.node.Shape, 0, order)
	l.emit(op)
	return result
}
