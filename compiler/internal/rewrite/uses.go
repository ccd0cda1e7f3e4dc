package rewrite

import "tc/internal/ir/graph"

// uses says who reads each node of a graph. The tables are by node ID.
type uses struct {
	readers  [][]*graph.Node // in order, and once for each operand
	isResult []bool
	products []int // how many have it as their right operand
}

func usesOf(g *graph.Graph) uses {
	nodes := g.Nodes()
	u := uses{make([][]*graph.Node, idLimit(nodes)), make([]bool, idLimit(nodes)), make([]int, idLimit(nodes))}
	for _, n := range nodes {
		for _, in := range n.In {
			u.readers[in.ID] = append(u.readers[in.ID], n)
		}
		if graph.Is[graph.MatMul](n) {
			u.products[n.In[1].ID]++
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

// loopUses is how often a weight must be multiplied, or a term be added, to count as a loop's.
const loopUses = 4

// isInLoop reports whether a product's right operand is that of many others.
func (u uses) isInLoop(product *graph.Node) bool { return u.products[product.In[1].ID] >= loopUses }

// productFLOPs is the arithmetic of a matrix product.
func productFLOPs(n *graph.Node) float64 {
	return 2 * float64(n.Shape.Elements()) * float64(n.In[0].Shape[n.Rank()-1])
}
