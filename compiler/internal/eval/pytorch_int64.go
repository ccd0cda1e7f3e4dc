package eval

// This file finds the int64 results of an imported model that are sure not to fit in the i32 that holds them.

import (
	"math"
	"slices"

	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// maxFollowed is how many nodes back knownElements looks, so that a long chain does not take quadratic time.
const maxFollowed = 32

// checkInt64 fails if an operator's result is known to have an element outside 32 bits.
func checkInt64(op *operator, c *call, result Value) {
	n, ok := result.(*graph.Node)
	// An argument that is passed on may be an int32, which wraps in PyTorch too.
	if !ok || slices.ContainsFunc(c.args, func(a argument) bool { return a.value == result }) {
		return
	}
	known := knownElements(n, maxFollowed)
	if op.name == "aten_pow" && len(c.args) == 2 { // for integers that is many nodes
		known = knownPowers(c.args[0].value, c.args[1].value)
	}
	for _, x := range known {
		if x <= math.MinInt32-1 || x >= math.MaxInt32+1 {
			panic(diag.Errorf(c.at, "this int64 tensor holds %.0f, which does not fit in tc's i32", x).
				WithHelp("keep it within 32 bits, or compute in floats"))
		}
	}
}

// knownPowers is knownElements for a tensor to the power of a number, or the reverse.
func knownPowers(base, exponent Value) (known []float64) {
	if n, ok := exponent.(*graph.Node); ok && is[int64](base) {
		for _, y := range knownOperand(n, maxFollowed) {
			known = append(known, math.Pow(float64(base.(int64)), y))
		}
	} else if n, ok := base.(*graph.Node); ok && is[int64](exponent) {
		for _, x := range knownOperand(n, maxFollowed) {
			known = append(known, math.Pow(x, float64(exponent.(int64))))
		}
	}
	return known
}

// knownElements returns some of a node's elements, as they would be if its own operation did not wrap. It follows
// arithmetic with plain numbers from the least and the greatest element of a constant or a range.
func knownElements(n *graph.Node, depth int) []float64 {
	if depth == 0 || n.Shape.Elements() == 0 {
		return nil
	}
	switch op := n.Op.(type) {
	case graph.Const:
		return []float64{op.Value()}
	case graph.Iota:
		return []float64{0, float64(n.Shape[0] - 1)}
	case graph.Literal:
		values := tensor.Tensor{Type: n.Type, Data: []byte(op.Data)}
		least, greatest := values.At(0), values.At(0)
		for i := range n.Shape.Elements() {
			least, greatest = min(least, values.At(i)), max(greatest, values.At(i))
		}
		return []float64{least, greatest}
	case graph.Reshape, graph.Permute, graph.Expand:
		return knownOperand(n.In[0], depth)
	case graph.Fn:
		return knownResults(n, op, depth)
	}
	return nil
}

// knownOperand is knownElements as a reader sees them. An int32 may have wrapped, as it does in PyTorch.
func knownOperand(n *graph.Node, depth int) []float64 {
	known := knownElements(n, depth-1)
	for i, x := range known {
		known[i] = n.DType.Round(x)
	}
	return known
}

// exactly has the arithmetic that is followed, without wrapping.
var exactly = map[graph.Fn]func(x, y float64) float64{
	graph.Add: func(x, y float64) float64 { return x + y },
	graph.Sub: func(x, y float64) float64 { return x - y },
	graph.Mul: func(x, y float64) float64 { return x * y },
}

func knownResults(n *graph.Node, f graph.Fn, depth int) (known []float64) {
	if f == graph.Cast {
		return knownOperand(n.In[0], depth)
	} else if exactly[f] == nil {
		return nil
	}
	if y, ok := graph.ConstValue(n.In[1]); ok {
		for _, x := range knownOperand(n.In[0], depth) {
			known = append(known, exactly[f](x, y))
		}
	} else if x, ok := graph.ConstValue(n.In[0]); ok {
		for _, y := range knownOperand(n.In[1], depth) {
			known = append(known, exactly[f](x, y))
		}
	}
	return known
}
