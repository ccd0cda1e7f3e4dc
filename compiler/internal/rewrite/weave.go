package rewrite

import (
	"tc/internal/ir/graph"
)

// WeaveGradients interleaves two backward passes that share their work. After `grad(loss, x)`, a
// `minimize(loss)` adds only the parameters' gradients, since the rest is already there. In the program's order
// those would run after the first pass, and keep all its values in memory until then. Here each moves to just
// after the last value that it reads.
func WeaveGradients(g *graph.Graph) *graph.Graph {
	nodes := g.Nodes()
	// By node ID:
	after := make([]int, idLimit(nodes)) // the latest node from outside its own differentiation that it needs
	moves := make([]bool, len(after))    // it depends on another differentiation
	followers := map[int][]*graph.Node{} // the nodes that move to just after it
	for _, n := range nodes {
		if n.Stage != graph.Backward || n.Sweep < 2 { // the first differentiation stays where it is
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
