package program

// This file finds the variables that need no memory.

import (
	"cmp"
	"maps"
	"slices"

	"tc/internal/ir/graph"
)

// Changed are the variables that some block assigns, even one that Only has left out.
func (p *Program) Changed() map[*graph.Var]bool {
	changed := map[*graph.Var]bool{}
	for _, block := range cmp.Or(p.whole, p).Blocks() {
		for _, n := range block.Main().Assigns {
			changed[graph.VarOf(n)] = true
		}
	}
	return changed
}

// Share fills in Shares, with each variable that starts as a copy of another, where neither ever changes.
func (p *Program) Share() {
	changed, last := p.Changed(), map[*graph.Var]*graph.Node{}
	for _, n := range p.Init.Assigns {
		last[graph.VarOf(n)] = n
	}
	p.Shares = map[*graph.Var]*graph.Var{}
	for _, n := range p.Init.Assigns {
		v, from := graph.VarOf(n), graph.VarOf(n.In[1])
		if from == nil || from == v || changed[v] || changed[from] || !v.Equal(from.Type) {
			continue
		}
		isOnlyValue := graph.Is[graph.Read](n.In[0]) && !p.loads(v)
		if isOnlyValue && (last[from] == nil || last[from] == n.In[1]) {
			p.Shares[v] = p.Holder(from)
		}
	}
}

func (p *Program) loads(v *graph.Var) bool {
	return slices.ContainsFunc(p.Loads, func(l *Load) bool { return l.Names[v] != "" })
}

// Holder is the variable whose memory v has, which is usually v.
func (p *Program) Holder(v *graph.Var) *graph.Var {
	if holder := p.Shares[v]; holder != nil {
		return holder
	}
	return v
}

// Apart returns the program with memory of its own for each copy that may differ from its original.
func (p *Program) Apart(differ func(a, b *graph.Var) bool) *Program {
	part := *p
	part.Shares = maps.Clone(p.Shares)
	maps.DeleteFunc(part.Shares, differ)
	return &part
}

// Only returns the part of the program that one block needs. An eval block has the variables that it uses, and those
// that their first values follow from. The train block also has those that no block uses, since its run saves a whole
// model, and those that keep selects.
func (p *Program) Only(block string, keep func(*graph.Var) bool) *Program {
	part := *p
	part.whole = p
	part.Evals = slices.DeleteFunc(slices.Clone(p.Evals), func(b *Block) bool { return b.Name != block })
	if len(part.Evals) > 0 {
		part.Train, part.InitOptimizers = nil, &graph.Graph{}
	}
	held := part.usedByBlocks()
	if part.Train != nil {
		used := p.usedByBlocks()
		for _, v := range p.Vars {
			held[v] = held[v] || !used[v] || keep(v)
		}
	}
	part.Init = initOf(p.Init, held)
	isHeld := func(v *graph.Var) bool { return held[v] }
	part.Vars = slices.DeleteFunc(slices.Clone(p.Vars), func(v *graph.Var) bool { return !held[v] })
	part.Loads = slices.DeleteFunc(slices.Clone(p.Loads), func(l *Load) bool {
		return !slices.ContainsFunc(slices.Collect(maps.Keys(l.Names)), isHeld)
	})
	return &part
}

// usedByBlocks are the variables that a block, or its optimizers' initialisation, reads or assigns.
func (p *Program) usedByBlocks() map[*graph.Var]bool {
	used := map[*graph.Var]bool{}
	for _, g := range p.Graphs() {
		if g == p.Init {
			continue
		}
		for _, n := range g.Nodes() {
			used[graph.VarOf(n)] = true
		}
	}
	return used
}

// initOf returns the part of an initialisation that the held variables need, and adds to them those that it reads.
func initOf(all *graph.Graph, held map[*graph.Var]bool) *graph.Graph {
	for {
		part := &graph.Graph{Assigns: slices.DeleteFunc(slices.Clone(all.Assigns), func(n *graph.Node) bool {
			return !held[graph.VarOf(n)]
		})}
		grew := false
		for _, n := range part.Nodes() {
			if v := graph.VarOf(n); v != nil && !held[v] {
				held[v], grew = true, true
			}
		}
		if !grew {
			return part
		}
	}
}
