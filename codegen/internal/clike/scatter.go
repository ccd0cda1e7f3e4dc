package clike

import (
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// A Scatter names the parts of a graph.ScatterAdd's or ScatterFold's kernel, which folds Values into Out with Fn, at
// the positions on Axis that Index gives. Index and Values have Shape. So has Out, but its length on Axis is Size.
type Scatter struct {
	Shape              tensor.Shape
	Fn                 graph.Fn
	Axis, Size         int
	Index, Values, Out kernel.View
}

// ScatterOf returns the parts of such a kernel.
func ScatterOf(k *kernel.Kernel) *Scatter {
	s := k.Heavy.(*kernel.Standalone)
	op, ok := s.Op.(graph.ScatterFold)
	if !ok {
		op = graph.ScatterFold{Axis: s.Op.(graph.ScatterAdd).Axis, Fn: graph.Add}
	}
	return &Scatter{s.In[2].Shape, op.Fn, op.Axis, s.Out[0].Shape[op.Axis], s.In[1].View, s.In[2].View, s.Out[0].View}
}
