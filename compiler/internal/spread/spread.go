// Package spread prepares a program, whose gradients are already averaged over the ranks, to run on several of
// them. Every rank then makes the same update, or with sharding its own part of it. All ranks run one graph,
// and differ only in the variable that holds their number.
package spread

import (
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

// Updates changes p in place, so that all ranks make the same update.
func Updates(p *program.Program) {
	if p.Ranks <= 1 || p.Train == nil {
		return
	}
	p.Rank = &graph.Var{
		Name: "(rank)", Kind: graph.Accumulator, Type: tensor.Type{DType: tensor.I32},
		Origin: &graph.Origin{Span: p.Train.Span},
	}
	p.Vars = append(p.Vars, p.Rank)
	for _, v := range p.Train.FullVariants() {
		v.Graph = equalizeUpdates(p, graph.SimplifyUpdates(v.Graph))
	}
}

// equalizeUpdates keeps the ranks' parameters equal. Besides the averaged gradients, an update may read values
// that differ between ranks: a random draw, a state, this batch's loss. It gets the last rank's value of each,
// just as under `accumulate` it gets the last batch's.
func equalizeUpdates(p *program.Program, g *graph.Graph) *graph.Graph {
	ownVars, differs := p.OwnVars(), map[*graph.Node]bool{}
	return graph.RewriteAsBuilt(g, func(r *graph.Rewriter, n *graph.Node) *graph.Node {
		switch op := n.Op.(type) {
		case graph.Collective:
			return nil
		case graph.Input, graph.Random:
			differs[n] = true
		case graph.Loop:
			differs[n] = op.Draws
		case graph.Read:
			differs[n] = ownVars[op.Var]
		}
		return r.Remake(n, func(in *graph.Node) *graph.Node {
			isOldVersion := graph.Is[graph.Assign](n) && in == n.In[0]
			if differs[in] && !isOldVersion && n.Stage == graph.Update && !graph.IsView(n) {
				return ofLastRank(r.Builder, p, r.Get(in))
			}
			differs[n] = differs[n] || differs[in] && !isOldVersion
			return r.Get(in)
		})
	})
}

// ofLastRank gives every rank the last rank's value of x.
func ofLastRank(b *graph.Builder, p *program.Program, x *graph.Node) *graph.Node {
	if graph.Is[graph.Expand](x) {
		return b.Expand(ofLastRank(b, p, x.In[0]), x.Shape)
	}
	if x.DType == tensor.F32 {
		isLast := b.Apply(graph.Equal, b.Read(p.Rank), b.Scalar(tensor.I32, float64(p.Ranks-1)))
		return b.Collective(graph.AllReduce, b.Apply(graph.Where, isLast, x, b.Scalar(tensor.F32, 0)), p.Ranks)
	}
	row := b.Reshape(b.Cast(x, tensor.I32), tensor.Shape{1, x.Shape.Elements()})
	last := b.Slice(b.Collective(graph.AllGather, row, p.Ranks), 0, p.Ranks-1, 1, 1)
	return b.Cast(b.Reshape(last, x.Shape), x.DType)
}
