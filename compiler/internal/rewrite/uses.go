package rewrite

import "tc/internal/ir/graph"

// uses says who reads each node of a graph. Both tables are by node ID.
type uses struct {
	readers  [][]*graph.Node // in order, and once for each operand
	isResult []bool
}

func usesOf(g *graph.Graph) uses {
	nodes := g.Nodes()
	u := uses{make([][]*graph.Node, idLimit(nodes)), make([]bool, idLimit(nodes))}
	for _, n := range nodes {
		for _, in := range n.In {
			u.readers[in.ID] = append(u.readers[in.ID], n)
		}
	}
	for _, r := range g.Results {
		u.isResult[r.Node.ID] = true
	}
	return u
}

// onlyReader returns the node that reads n, or nil unless n has just that one use.
func (u uses) onlyReader(n *graph.Node) *graph.Node {
	if len(u.readers[n.ID]) != 1 || u.isResult[n.ID] {
		return nil
	}
	return u.readers[n.ID][0]
}

// productFLOPs is the arithmetic of a matrix product.
func productFLOPs(n *graph.Node) float64 {
	return 2 * float64(n.Shape.Elements()) * float64(n.In[0].Shape[n.Rank()-1])
}
