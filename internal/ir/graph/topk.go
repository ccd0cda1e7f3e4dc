package graph

import (
	"cmp"
	"slices"

	"tc/internal/ir/tensor"
)

// TopK is the positions of the largest values on the last axis, largest first, or else of the smallest. A NaN is the
// largest of all, and of equal values the earlier comes first.
type TopK struct{ Smallest bool }

func init() { register(TopK{}) }

// Name implements Op.
func (TopK) Name() string { return "topk" }

// Needs implements Standalone.
func (TopK) Needs() Needs { return Needs{Dense: true} }

// TopK finds the k largest along the last axis of an f32 or i32 tensor.
func (b *Builder) TopK(x *Node, k int) *Node { return b.topK(TopK{}, x, k) }

// BottomK is TopK for the k smallest, with the smallest first.
func (b *Builder) BottomK(x *Node, k int) *Node { return b.topK(TopK{Smallest: true}, x, k) }

func (b *Builder) topK(op TopK, x *Node, k int) *Node {
	require(x.Rank() > 0 && k >= 0 && k <= x.Shape[x.Rank()-1] && numbers&(1<<x.DType) != 0, "this topk", x)
	requireIndexable(x.Shape[x.Rank()-1])
	return b.add(op, tensor.Type{DType: tensor.I32, Shape: resized(x.Shape, x.Rank()-1, k)}, x)
}

// Compute implements Computer.
func (op TopK) Compute(in, out []tensor.Tensor) {
	last := len(in[0].Shape) - 1
	size, k := in[0].Shape[last], out[0].Shape[last]
	order := make([]int, size)
	for row := range in[0].Shape[:last].Elements() {
		for i := range order {
			order[i] = i
		}
		// cmp.Compare sorts upwards with NaN first, so negating the values gives the order wanted.
		negated := func(i int) float64 { return -in[0].At(row*size + i) }
		slices.SortStableFunc(order, func(i, j int) int {
			if op.Smallest {
				i, j = j, i
			}
			return cmp.Compare(negated(i), negated(j))
		})
		for i, at := range order[:k] {
			out[0].Set(row*k+i, float64(at))
		}
	}
}

func (TopK) wellTyped(n *Node) bool {
	last := n.Rank() - 1
	return len(n.In) == 1 && n.DType == tensor.I32 && slices.Equal(n.Shape[:last], n.In[0].Shape[:last]) &&
		n.Shape[last] <= n.In[0].Shape[last]
}

func (TopK) passesGradient(int) bool { return false }
