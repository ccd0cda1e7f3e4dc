package rewrite

import (
	"tc/internal/ir/graph"
)

// WeaveGradients makes one backward pass of two that share their work. After `grad(loss, x)`, a
// `minimize(loss)` adds only the parameters' gradients. In the program's order they would come when
// the first pass is over, and keep all its values alive; here each follows the last thing it reads.
func WeaveGradients(g *graph.Graph) *graph.Graph {
	nodes := g.Nodes()
	after := make([]int, idLimit(nodes)) // the latest node from outside its own differentiation that it needs
	moves := make([]bool, len(after))
	followers := map[int][]*graph.Node{}
	for _, n := range nodes {
		if n.Stage != graph.Backward || n.Sweep < 2 {
			continue
		}
		for _, in := range n.In {
			switch {
			case len(in.In) == 0:
			case in.Stage == graph.Backward && in.Sweep == n.Sweep:
				after[n.ID], moves[n.ID] = max(after[n.ID], after[in.ID]), moves[n.ID] || moves[in.ID]
			default:
				after[n.ID], moves[n.ID] = max(after[n.ID], in.ID), moves[n.ID] || in.Stage == graph.Backward
			}
		}
		if moves[n.ID] {
			followers[after[n.ID]] = append(followers[after[n.ID]], n)
		}
	}
	if len(followers) == 0 {
		return g
	}
	r := graph.NewRewriter(nodes)
	for _, n := range nodes {
		r.Need(n)
		for _, follower := range followers[n.ID] {
			r.Need(follower)
		}
	}
	return r.Graph(g)
}
