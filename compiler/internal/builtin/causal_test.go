package builtin

import (
	"testing"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

func TestSplitMask(t *testing.T) {
	b, shape := graph.NewBuilder(), tensor.Shape{2, 1, 4, 4}
	keys, queries := b.Positions(shape, 3), b.Positions(shape, 2)
	next := b.Apply(graph.Add, queries, b.Scalar(tensor.I32, 1))
	byRow := b.Apply(graph.Add, queries, b.Positions(shape, 0))
	padding := b.Input(graph.Field{Type: tensor.Type{DType: tensor.Bool, Shape: tensor.Shape{2, 1, 1, 4}}})
	lower, zero := b.Apply(graph.LessEqual, keys, queries), b.Scalar(tensor.I32, 0)
	oneSequence := b.Apply(graph.Equal, b.Apply(graph.Min, keys, zero), b.Apply(graph.Min, queries, zero))
	for name, c := range map[string]struct {
		mask            *graph.Node
		causal, hasRest bool
	}{
		"k <= q":         {lower, true, false},
		"k < q + 1":      {b.Apply(graph.Less, keys, next), true, false},
		"with padding":   {b.Apply(graph.And, lower, padding), true, true},
		"one sequence":   {b.Apply(graph.And, oneSequence, lower), true, false},
		"k < q":          {b.Apply(graph.Less, keys, queries), false, true},
		"k <= q + 1":     {b.Apply(graph.LessEqual, keys, next), false, true},
		"q <= k":         {b.Apply(graph.LessEqual, queries, keys), false, true},
		"k == q":         {b.Apply(graph.Equal, keys, queries), false, true},
		"k <= q + batch": {b.Apply(graph.LessEqual, keys, byRow), false, true},
		"or padding":     {b.Apply(graph.Or, lower, padding), false, true},
	} {
		if causal, rest := SplitMask(b, b.Expand(c.mask, shape)); causal != c.causal || (rest != nil) != c.hasRest {
			t.Errorf("%s: causal is %v, and the rest is %v", name, causal, rest)
		}
	}
}
