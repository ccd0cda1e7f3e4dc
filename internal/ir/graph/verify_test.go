package graph

import (
	"strings"
	"testing"

	"tc/internal/ir/tensor"
)

func TestVerifyFindsWhatAPassMayBreak(t *testing.T) {
	matrix := tensor.Type{DType: tensor.F32, Shape: tensor.Shape{2, 3}}
	type nodes struct{ x, product, sum, first, second *Node }
	for name, c := range map[string]struct {
		spoil func(n nodes)
		says  string
	}{
		"nothing":           {func(nodes) {}, ""},
		"a shape":           {func(n nodes) { n.product.Shape = tensor.Shape{2, 3} }, "shape rule"},
		"an element type":   {func(n nodes) { n.sum.DType = tensor.I32 }, "shape rule"},
		"the order":         {func(n nodes) { n.product.In[0] = n.product }, "before one of its operands"},
		"an input":          {func(n nodes) { n.x.Op = Input{Field: 1} }, "not one of the graph's"},
		"a variable's past": {func(n nodes) { n.second.In[0] = n.first.In[0] }, "already gone"},
	} {
		t.Run(name, func(t *testing.T) {
			b, v := NewBuilder(), &Var{Name: "v", Type: matrix}
			var n nodes
			n.x = b.Input(Field{Type: matrix})
			n.product = b.MatMul(n.x, b.Transpose(n.x, 0, 1))
			n.sum = b.Apply(Add, n.product, n.product)
			b.Assign(v, n.x)
			n.first = b.Read(v)
			b.Assign(v, b.Apply(Neg, n.first))
			n.second = b.Read(v)
			g := b.Finish([]Result{{Kind: Output, Node: n.sum}})
			c.spoil(n)
			err := Verify(g)
			if (err == nil) != (c.says == "") || err != nil && !strings.Contains(err.Error(), c.says) {
				t.Errorf("got %v, want %q", err, c.says)
			}
		})
	}
}
