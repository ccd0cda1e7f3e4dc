package step

import (
	"fmt"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// average replaces each gradient by its weighted mean over all batches of the update, on all ranks.
func (b *Builder) average(params []*graph.Var, gradients []*graph.Node, weight *graph.Node) {
	b.Site.Stage = graph.Backward
	if b.batches > 1 {
		weight = b.sumOverBatches(params, gradients, weight)
	} else {
		b.scale(gradients, weight)
	}
	if b.ranks > 1 {
		weight = b.sumOverRanks(gradients, weight)
	}
	b.Site.Stage = graph.Update
	zero := b.Scalar(tensor.F32, 0)
	isEmpty := b.Apply(graph.Equal, weight, zero)
	b.scale(gradients, b.Apply(graph.Where, isEmpty, zero, b.Apply(graph.Div, b.Scalar(tensor.F32, 1), weight)))
}

// sumOverBatches adds each weighted gradient to a running sum, and returns the sum of the weights.
// Only the batches before the last store those sums. The last uses them, and clears them.
func (b *Builder) sumOverBatches(params []*graph.Var, gradients []*graph.Node, weight *graph.Node) (total *graph.Node) {
	add := func(name string, origin *graph.Origin, term *graph.Node) *graph.Node {
		if b.Site.Round > 0 {
			name += fmt.Sprint("_", b.Site.Round+1)
		}
		v := &graph.Var{Name: name, Kind: graph.Accumulator, Type: term.Type, Origin: origin}
		sum := b.Apply(graph.Add, b.Read(v), term)
		b.sums, b.added = append(b.sums, v), append(b.added, sum)
		b.Assign(v, sum)
		return sum
	}
	earlier := len(b.sums)
	b.accumulating = b.Aside(func() {
		for i, v := range b.sums[:earlier] {
			b.Assign(v, b.added[i])
		}
		total = add("weight.sum", b.Site.Origin, weight)
		for i, g := range gradients {
			if g != nil {
				gradients[i] = add(params[i].Name+".grad", params[i].Origin, b.Apply(graph.Mul, g, weight))
			}
		}
	})
	b.firstUpdated = b.Len()
	return total
}

// sumOverRanks adds up each gradient over the ranks, and returns the sum of their weights.
func (b *Builder) sumOverRanks(gradients []*graph.Node, weight *graph.Node) *graph.Node {
	if each, same := graph.ConstValue(weight); same {
		weight = b.Scalar(tensor.F32, each*float64(b.ranks))
	} else {
		weight = b.Collective(graph.AllReduce, weight, b.ranks)
	}
	for i, g := range gradients {
		if g != nil {
			gradients[i] = b.Collective(graph.AllReduce, g, b.ranks)
		}
	}
	return weight
}
