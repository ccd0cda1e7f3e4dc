package lower

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// start gives a collective a value that nothing else touches until the wait. That is never a
// forward value, which a budget could drop and make again somewhere else.
func (l *lowering) start(n *graph.Node, c graph.Collective) Ref {
	x, order := n.In[0], rowMajor(n.Rank())
	in := l.owned(x, order)
	if in.Value.Def.Stage == graph.Forward || c != graph.AllReduce && !slices.Equal(in.Strides, stridesIn(x.Shape, order)) {
		in = l.copyOf(in, x.Type, order)
	}
	if c == graph.AllReduce {
		return l.collective(kernel.Collective{Of: c}, in, l.nextVersion(in), in.Value)
	}
	return l.collective(kernel.Collective{Of: c}, in, l.newValue(n.Type, order), nil)
}

func (l *lowering) wait(n *graph.Node, c graph.Collective) Ref {
	started := l.refs[n.In[0].ID]
	in := started
	if c != graph.AllReduce {
		in = started.Value.Def.In[0]
	}
	return l.collective(kernel.Collective{Of: c, Wait: true}, in, l.nextVersion(started), started.Value)
}

func (l *lowering) collective(c kernel.Collective, in, out Ref, over *Value) Ref {
	all := func(r Ref) (Ref, tensor.Shape) {
		return Ref{Value: r.Value, Strides: []int{1}}, tensor.Shape{r.Value.Elements()}
	}
	l.emit(&Op{Kind: Opaque, In: []Ref{in}, Out: []*Value{out.Value}, Over: over, Heavy: func(k Binder) kernel.Heavy {
		c.In, c.Out = k.Read(all(in)).Operand, k.Write(all(out)).Operand
		return &c
	}})
	return out
}
