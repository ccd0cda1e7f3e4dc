package lower

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// start lowers the first half of a collective. Its operand belongs to the library until the wait, so it must be a value
// that nothing else reads. It is never a forward value, which the planner could drop and recompute at another address.
func (l *lowering) start(n *graph.Node, c graph.Collective) Ref {
	x, order := n.In[0], rowMajor(n.Rank())
	in := l.owned(x, order)
	wrongLayout := c != graph.AllReduce && !slices.Equal(in.Strides, stridesIn(x.Shape, order))
	if in.Value.Def.Stage == graph.Forward || wrongLayout {
		in = l.copyOf(in, x.Type, order)
	}
	if c == graph.AllReduce {
		return l.collective(kernel.Collective{Of: c}, in, l.nextVersion(in), in.Value)
	}
	return l.collective(kernel.Collective{Of: c}, in, l.newValue(n.Type, order), nil)
}

// wait lowers the second half. It reads the start's operand too, which keeps that in memory until now.
func (l *lowering) wait(n *graph.Node, c graph.Collective) Ref {
	started := l.refs[n.In[0].ID]
	in := started
	if c != graph.AllReduce {
		in = started.Value.Def.In[0]
	}
	return l.collective(kernel.Collective{Of: c, Wait: true}, in, l.nextVersion(started), started.Value)
}

// collective emits either half, on its operands as flat vectors. over is the value that out overwrites, or nil.
func (l *lowering) collective(c kernel.Collective, in, out Ref, over *Value) Ref {
	flat := func(r Ref) (Ref, tensor.Shape) {
		return Ref{Value: r.Value, Strides: []int{1}}, tensor.Shape{r.Value.Elements()}
	}
	heavy := func(k Binder) kernel.Heavy {
		c.In, c.Out = k.Read(flat(in)).Operand, k.Write(flat(out)).Operand
		return &c
	}
	l.emit(&Op{Kind: Opaque, In: []Ref{in}, Out: []*Value{out.Value}, Over: over, Heavy: heavy})
	return out
}
