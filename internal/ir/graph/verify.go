package graph

import (
	"fmt"
	"slices"
)

// Verify returns an error if a graph breaks a rule that passes and back ends rely on.
func Verify(g *Graph) error {
	versions := map[*Var]*Node{} // the latest of each variable
	for _, n := range g.Nodes() {
		if slices.ContainsFunc(n.In, func(in *Node) bool { return in.ID >= n.ID }) {
			return fmt.Errorf("node %v comes before one of its operands", n)
		}
		if !n.Op.wellTyped(n) {
			return fmt.Errorf("node %v breaks its shape rule, with the operands %v", n, n.In)
		}
		switch op := n.Op.(type) {
		case Input:
			if op.Field >= len(g.Inputs) {
				return fmt.Errorf("node %v is not one of the graph's %d inputs", n, len(g.Inputs))
			}
		case Assign, AssignBlocks:
			v := VarOf(n)
			if latest := versions[v]; latest != nil && latest != n.In[0] {
				return fmt.Errorf("node %v replaces a version of %s that is already gone", n, v.Name)
			}
			versions[v] = n
		}
	}
	for _, n := range g.Assigns {
		if versions[VarOf(n)] != n {
			return fmt.Errorf("node %v is listed as a variable's last version, and is not", n)
		}
	}
	return nil
}

// keepsType reports whether a node has one operand, of its own type.
func keepsType(n *Node) bool { return len(n.In) == 1 && n.Equal(n.In[0].Type) }
