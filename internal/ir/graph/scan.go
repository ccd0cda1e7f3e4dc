package graph

import (
	"tc/internal/ir/tensor"
)

// Scan is y[t] = a[t] * y[t-1] + b[t] along the last axis, with y[0] = b[0]. Running sums and
// products are both of this form, and so are their gradients.
type Scan struct{}

func init() { register(Scan{}) }

// Name implements Op.
func (Scan) Name() string { return "scan" }

// Needs implements Standalone.
func (Scan) Needs() Needs { return Needs{} }

// Scan runs the recurrence on f32 or i32 operands; factors broadcast to the shape of terms.
func (b *Builder) Scan(factors, terms *Node) *Node {
	require(terms.Rank() > 0 && factors.DType == terms.DType && numbers&(1<<terms.DType) != 0, "scan", factors, terms)
	return b.add(Scan{}, terms.Type, b.Expand(factors, terms.Shape), terms)
}

// Compute implements Computer.
func (Scan) Compute(in, out []tensor.Tensor) {
	y, carried := out[0], 0.0 // in a float64, or a long sum would drift
	for i := range y.Shape.Elements() {
		factor, term := in[0].At(i), in[1].At(i)
		switch {
		case i%y.Shape[len(y.Shape)-1] == 0:
			carried = term
		case y.DType == tensor.F32:
			carried = factor*carried + term
		default:
			carried = Add.Value(y.DType, Mul.Value(y.DType, factor, carried, 0), term, 0)
		}
		y.Set(i, carried)
	}
}

// The gradient by the terms is the same recurrence, run from the last position to the first.
func (Scan) gradient(b *Builder, n, g *Node, operand int) *Node {
	axis := n.Rank() - 1
	size := n.Shape[axis]
	flip := func(x *Node) *Node { return b.Slice(x, axis, size-1, size, -1) }
	delay := func(x *Node) *Node { // shifts x one position later, with a zero in front
		zero := b.Full(tensor.Type{DType: x.DType, Shape: resized(x.Shape, axis, 1)}, 0)
		return b.Concat(axis, zero, b.Slice(x, axis, 0, size-1, 1))
	}
	factors := n.In[0]
	if _, ok := ConstValue(factors); !ok {
		factors = delay(flip(factors))
	}
	byTerms := flip(b.Scan(factors, flip(g)))
	if operand == 1 {
		return byTerms
	}
	return b.Apply(Mul, byTerms, delay(n))
}

func (Scan) wellTyped(n *Node) bool {
	return len(n.In) == 2 && n.Equal(n.In[0].Type) && n.Equal(n.In[1].Type)
}

func (Scan) passesGradient(int) bool { return true }
