// Package rewrite has the passes from graph to graph. They change arithmetic, so they run before
// the planner and know nothing of the budget.
package rewrite

import "tc/internal/ir/graph"

// Clean drops dead code and what only differentiation needed, simplifies, and merges equal nodes.
func Clean(g *graph.Graph) *graph.Graph {
	return graph.Rewrite(g, func(*graph.Rewriter, *graph.Node) *graph.Node { return nil })
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

// idLimit is the length of a table by node ID.
func idLimit(nodes []*graph.Node) int {
	if len(nodes) == 0 {
		return 0
	}
	return nodes[len(nodes)-1].ID + 1
}
