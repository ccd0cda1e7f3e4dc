package program

import "tc/internal/ir/graph"

// SeparatePrints moves what `print` shows out of each variant, into one of its own that changes no variable. The first
// is then compiled as if the program had no `print`. A value with one more reader might be fused or tiled otherwise.
func (p *Program) SeparatePrints() {
	for _, block := range p.Blocks() {
		for _, v := range block.Variants {
			rest, shown := *v.Graph, &graph.Graph{Inputs: v.Inputs}
			rest.Results = nil
			for _, r := range v.Results {
				if r.Kind == graph.Summary || r.IsCheck() && r.Node.ForPrint {
					shown.Results = append(shown.Results, r)
				} else {
					rest.Results = append(rest.Results, r)
				}
			}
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
