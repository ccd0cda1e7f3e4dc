package builtin

// This file finds the causal part of an attention mask. Exported models build it from positions, since a flag would
// depend on the padding's values. With the flag, attention skips half of its work and stores no [T, T] mask.

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// SplitMask divides a bool mask [..., T, S] into the causal rule, if it has that, and the rest, or nil if the rest
// hides nothing.
func SplitMask(b *graph.Builder, mask *graph.Node) (causal bool, rest *graph.Node) {
	lastTwo := func(n *graph.Node) tensor.Shape { return n.Shape[max(n.Rank()-2, 0):] }
	switch {
	case graph.Is[graph.Detach](mask):
		return SplitMask(b, mask.In[0])
	case graph.Is[graph.Expand](mask):
		if causal, rest = SplitMask(b, mask.In[0]); rest != nil {
			rest = b.Expand(rest, mask.Shape)
		}
		return causal, rest
	case graph.Is[graph.Reshape](mask) && slices.Equal(lastTwo(mask), lastTwo(mask.In[0])):
		if causal, rest = SplitMask(b, mask.In[0]); rest != nil {
			rest = b.Reshape(rest, mask.Shape)
		}
		return causal, rest
	case mask.Op == graph.And:
		leftCausal, left := SplitMask(b, mask.In[0])
		rightCausal, right := SplitMask(b, mask.In[1])
		if rest = left; left == nil {
			rest = right
		} else if right != nil {
			rest = b.Apply(graph.And, left, right)
		}
		return leftCausal || rightCausal, rest
	case mask.Op == graph.Equal && allEqual(unexpanded(mask.In[0]), unexpanded(mask.In[1])):
		return false, nil
	case (mask.Op == graph.LessEqual || mask.Op == graph.Less) && isCausal(mask):
		return true, nil
	case graph.Is[graph.Const](mask) || mask.Shape.Elements() == 1:
		if values := knownValues(mask); values != nil && values[0] != 0 {
			return false, nil
		}
	}
	return false, mask
}

func unexpanded(n *graph.Node) *graph.Node {
	for graph.Is[graph.Expand](n) {
		n = n.In[0]
	}
	return n
}

func allEqual(x, y *graph.Node) bool {
	xs, ys := knownValues(x), knownValues(y)
	return xs != nil && ys != nil && !slices.ContainsFunc(append(xs, ys...), func(v float64) bool { return v != xs[0] })
}

// isCausal reports whether a comparison of the keys' positions with the queries' is true up to the diagonal alone.
func isCausal(compare *graph.Node) bool {
	last := compare.Rank() - 1
	if last < 1 || compare.Shape[last] != compare.Shape[last-1] || compare.Shape[last] < 2 {
		return false
	}
	// along returns an operand's values, if they vary on one of the last two axes alone.
	along := func(operand, axis int) []float64 {
		n, length := unexpanded(compare.In[operand]), compare.Shape[last]
		if n.Rank() != compare.Rank() || n.Shape[axis] != length || n.Shape[last-1:].Elements() != length {
			return nil
		}
		values := knownValues(n)
		if values == nil || !slices.Equal(values[length:], values[:len(values)-length]) {
			return nil
		}
		return values[:length]
	}
	keys, queries := along(0, last), along(1, last-1)
	if keys == nil || queries == nil || !slices.IsSorted(keys) {
		return false
	}
	sees := func(query, key int) bool {
		return compare.Op.(graph.Fn).Value(tensor.Bool, keys[key], queries[query], 0) != 0
	}
	for i := range queries {
		if !sees(i, i) || i+1 < len(keys) && sees(i, i+1) {
			return false
		}
	}
	return true
}

// knownValues computes a node that follows from small constants alone. For any other it returns nil.
func knownValues(root *graph.Node) (values []float64) {
	const mostElements = 1 << 20
	nodes := graph.Ancestors(root)
	if slices.ContainsFunc(nodes, func(n *graph.Node) bool {
		_, computes := n.Op.(graph.Computer)
		return !computes || len(n.Outputs()) > 1 || n.Shape.Elements() > mostElements || graph.IsHeavy(n)
	}) {
		return nil
	}
	computed := map[*graph.Node]tensor.Tensor{}
	for _, n := range nodes {
		in := make([]tensor.Tensor, len(n.In))
		for i, operand := range n.In {
			in[i] = computed[operand]
		}
		computed[n] = tensor.New(n.Type)
		n.Op.(graph.Computer).Compute(in, []tensor.Tensor{computed[n]})
	}
	for i := range root.Shape.Elements() {
		values = append(values, computed[root].At(i))
	}
	return values
}
