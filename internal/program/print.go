package program

import (
	"slices"

	"tc/internal/ir/graph"
)

// SeparatePrints moves what `print` shows out of each variant, into one of its own that changes no variable. The first
// is then compiled as if the program had no `print`. A value with one more reader might be fused or tiled otherwise.
func (p *Program) SeparatePrints() {
	isPrinted := func(r graph.Result) bool { return r.Kind == graph.Summary || r.IsCheck() && r.Node.ForPrint }
	for _, block := range p.Blocks() {
		for _, v := range block.Variants {
			rest, shown := *v.Graph, &graph.Graph{Inputs: v.Inputs}
			rest.Results = slices.DeleteFunc(slices.Clone(v.Results), isPrinted)
			shown.Results = slices.DeleteFunc(slices.Clone(v.Results), func(r graph.Result) bool { return !isPrinted(r) })
			if len(shown.Results) == 0 {
				continue
			}
			v.Graph, v.Prints = &rest, &Variant{Graph: graph.AssigningNothing(shown), Role: Printing, Length: v.Length}
			if v.Role == Short {
				v.Prints.Role = Short
			}
		}
	}
}

// shownBy returns the variant that has v as its Prints, or nil.
func (b *Block) shownBy(v *Variant) *Variant {
	return b.find(func(other *Variant) bool { return other.Prints == v })
}
