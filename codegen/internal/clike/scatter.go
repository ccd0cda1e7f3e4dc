package clike

import (
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// A Scatter names the parts of a graph.ScatterAdd's kernel, which adds Values to Out at the positions on Axis that
// Index gives. Index and Values have Shape. So has Out, except that its length on Axis is Size.
type Scatter struct {
	Shape              tensor.Shape
	Axis, Size         int
	Index, Values, Out kernel.View
}

// ScatterOf returns the parts of a scatter_add kernel.
func ScatterOf(k *kernel.Kernel) *Scatter {
	s := k.Heavy.(*kernel.Standalone)
	axis := s.Op.(graph.ScatterAdd).Axis
	return &Scatter{s.In[2].Shape, axis, s.Out[0].Shape[axis], s.In[1].View, s.In[2].View, s.Out[0].View}
}
