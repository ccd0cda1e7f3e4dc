package graph

import (
	"slices"

	"tc/internal/base/diag"
	"tc/internal/ir/tensor"
)

// A Graph is what runs for one batch: all that its results and assignments need.
type Graph struct {
	Inputs  []Field // an Input's Field indexes them
	Results []Result
	Assigns []*Node // the last Assign of each variable that changes

	// Merged lists the heavy operations that the program repeats with the same operands, and that run only once.
	Merged []Merge

	// A Rewriter caches the result of Nodes, for the next passes. It is valid while the roots stay the same.
	cachedNodes, cachedRoots []*Node
}

// A Merge counts how often the program asked for one value.
type Merge struct {
	Origin *Origin
	Op     string
	Times  int
}

// A Field is an `input` of a block. Its first axis is the batch.
type Field struct {
	Name string
	tensor.Type
	Span    diag.Span
	Limit   int  // the smallest table or class axis that it indexes, or 0; set by the Builder
	Divisor bool // an integer is divided by it; likewise
}

// A Result is a value that goes to the host after each batch.
type Result struct {
	Kind ResultKind
	Name string
	Node *Node
	Span diag.Span

	Last      bool // of an Output: keep the last batch's alone
	Limit     int  // of a BadIndex: the size of the table
	RowLength int  // of a BadIndex: the indexes in each row of the batch, or 0 if they are not in rows

	Of         tensor.Type // of a Summary: what it describes
	Iterations int         // of a Summary: how many of those, in a loop
}

// IsCheck reports whether the result is a check of indexes or of divisors.
func (r Result) IsCheck() bool { return r.Kind == BadIndex || r.Kind == ZeroDivisor }

// A ResultKind says what the host does with a result.
type ResultKind int

// The kinds of result. Reports are f32 or i32 scalars.
const (
	// Mean is a report, averaged over the batches of an update or evaluation: by the Weight of
	// the same name if there is one, else by the Weight named "", else by rows.
	Mean ResultKind = iota
	Total
	Weight
	Output
	Text
	// Loss is a minimized value, reported or not. A run stops when one is not finite.
	Loss
	// BadIndex is an i32[2]: the position of the first index outside its table, or the largest i32
	// if there is none, and its value. Name is the input that it comes from, if any.
	BadIndex
	// ZeroDivisor is the same, for the first integer divisor that is 0.
	ZeroDivisor
	// Terms is the count that a loss is divided by, where that depends on the batch and batches have equal weights.
	Terms
	// Summary is what `print` shows of a tensor: see Result.Describe.
	Summary
)

func (k ResultKind) String() string {
	return [...]string{
		"mean", "total", "weight", "output", "text", "loss", "index check", "divisor check", "terms", "print",
	}[k]
}

// Rows is the size of the batch that the graph takes, or 1 if it has no inputs.
func (g *Graph) Rows() int {
	if len(g.Inputs) == 0 || len(g.Inputs[0].Shape) == 0 {
		return 1
	}
	return g.Inputs[0].Shape[0]
}

// Nodes lists all that the graph computes, in the program's order. The list is not to be changed.
func (g *Graph) Nodes() []*Node {
	if roots := g.roots(); !slices.Equal(roots, g.cachedRoots) {
		return Ancestors(roots...)
	}
	return g.cachedNodes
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

// ancestors is Ancestors along only the edges that follow accepts. Operands have lower IDs than their readers,
// so one pass from the highest ID down finds them all.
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
