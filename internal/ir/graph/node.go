// Package graph is a step as a static graph of a few primitives. Each primitive has one home
// here, which gives its shape rule (a Builder method), its gradient and its reference result.
//
// The evaluator uses one Builder for each block, and one for each of the two initialisations:
//
//   - It keeps Builder.Site up to date, so that each node remembers where it came from.
//   - Reading a variable is Builder.Read; `set`, an update and an initial value are Builder.Assign.
//   - `no_grad` is Builder.Detach on the result of each operator and built-in inside it.
//   - A random call's identity is a hash of its path of calls and loop iterations.
//   - `minimize` is Flow (to find mistakes), Builder.Gradients by the parameters' current values,
//     Builder.Accumulate if there are several batches, then the optimizer with Site.Stage at Update.
//     Site.Round goes up by one after it.
//   - Builder.Finish makes the block's graphs.
package graph

import (
	"fmt"
	"slices"

	"tc/internal/base/diag"
	"tc/internal/ir/tensor"
)

// A Node is an immutable value.
type Node struct {
	ID int // inputs have lower IDs; the order of IDs is the program's
	Op Op
	In []*Node
	tensor.Type
	Site
}

// An Op is a primitive with its attributes. Ops are comparable.
type Op interface {
	// Name is what reports call it.
	Name() string
}

// A Computer is an Op with a reference result: any but the leaves that come from outside.
type Computer interface {
	// Compute fills out, which starts as zeros: one tensor for each of Node.Outputs.
	Compute(in, out []tensor.Tensor)
}

// A Site is where in the program a node was made.
type Site struct {
	Origin *Origin
	Phase
	Checkpoint int   // not 0 inside a `checkpoint` region, and different for each time one is entered
	Sweep      int32 // of a backward value: which of the graph's differentiations made it, from 1
	Clone      bool  // a forward value that the backward pass makes again, rather than keep
}

// An Origin is a place in the user's own files, never in the standard library.
type Origin struct {
	Span   diag.Span
	Path   string  // the innermost model instance or `loss` function being called, as in net.blocks.0.up
	Caller *Origin // the user's call that led here, if any
}

// A Phase is a part of a step.
type Phase struct {
	Stage Stage
	Round int // how many `minimize` came before
}

// A Stage is a part of one `minimize`.
type Stage uint8

// The stages.
const (
	Forward Stage = iota
	Backward
	Update
)

func (s Stage) String() string { return [...]string{"forward", "backward", "update"}[s] }

// A multiple is an Op with several outputs, which Pick takes apart. Its node's type is the first's.
type multiple interface{ outputs(n *Node) []tensor.Type }

// Outputs are the types of all that the node makes.
func (n *Node) Outputs() []tensor.Type {
	if m, ok := n.Op.(multiple); ok {
		return m.outputs(n)
	}
	return []tensor.Type{n.Type}
}

// Rank is the number of axes.
func (n *Node) Rank() int { return len(n.Shape) }

func (n *Node) String() string {
	ids := make([]int, len(n.In))
	for i, in := range n.In {
		ids[i] = in.ID
	}
	return fmt.Sprintf("%d: %v = %s%v", n.ID, n.Type, n.Op.Name(), ids)
}

// Is reports whether the node's operation is a T.
func Is[T Op](n *Node) bool {
	_, ok := n.Op.(T)
	return ok
}

// Nodes lists all that the graph computes, in the program's order. The list is not to be changed.
func (g *Graph) Nodes() []*Node {
	if roots := g.roots(); !slices.Equal(roots, g.listedRoots) {
		return Ancestors(roots...)
	}
	return g.listed
}

func (g *Graph) roots() []*Node {
	roots := slices.Clone(g.Assigns)
	for _, r := range g.Results {
		roots = append(roots, r.Node)
	}
	return roots
}

// Ancestors lists the roots and all that they depend on, in the program's order.
func Ancestors(roots ...*Node) []*Node {
	return ancestors(roots, func(*Node, int) bool { return true })
}

func ancestors(roots []*Node, follow func(n *Node, operand int) bool) []*Node {
	last := -1
	for _, root := range roots {
		last = max(last, root.ID)
	}
	byID := make([]*Node, last+1)
	for _, root := range roots {
		byID[root.ID] = root
	}
	for _, n := range slices.Backward(byID) {
		if n == nil {
			continue
		}
		for i, in := range n.In {
			if follow(n, i) {
				byID[in.ID] = in
			}
		}
	}
	return slices.DeleteFunc(byID, func(n *Node) bool { return n == nil })
}
