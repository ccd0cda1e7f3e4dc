package graph

import (
	"slices"

	"tc/internal/ir/tensor"
)

// A Loop runs its body once for each position of an axis. It is the language's `scan`.
//
// Its operands are the carries' first values, then tensors that are sliced on their first axis, then invariants.
// Those are the body's inputs too. The body's results are the carries' next values, and then values to stack. So
// the loop's outputs, which Pick takes apart, are the last carries and the stacks. Its node has no value of its own.
type Loop struct{ *Body }

// A Body is one iteration of a Loop, as a graph of its own.
type Body struct {
	Count           int
	Reverse         bool // it goes from the last position to the first
	Carries, Slices int
	// Draws says that the last slice is what the body reads as Counters, so that each iteration has its own draws.
	Draws bool
	// Residuals is the first result that is stacked only for the loop's gradient. Differentiation adds those.
	Residuals int

	inputs  []Field
	results []*Node
	builder *Builder // that made the nodes; nil once a pass has rewritten them
}

// Name implements Op.
func (Loop) Name() string { return "loop" }

// Graph returns the body's inputs and results.
func (body *Body) Graph() *Graph {
	g := &Graph{Inputs: body.inputs}
	for _, n := range body.results {
		g.Results = append(g.Results, Result{Kind: Output, Node: n})
	}
	return g
}

// With returns the loop with a rewritten copy of its body's graph.
func (l Loop) With(g *Graph) Loop {
	body := *l.Body
	body.builder, body.results = nil, nil
	for _, r := range g.Results {
		body.results = append(body.results, r.Node)
	}
	return Loop{&body}
}

// CountersInput is the input that the body reads as Counters, or -1.
func (body *Body) CountersInput() int {
	if !body.Draws {
		return -1
	}
	return body.Carries + body.Slices - 1
}

// ResidualOf returns the loop that stacked n for its gradient, if this loop reads that stack in the opposite order.
func (l Loop) ResidualOf(n *Node) *Node {
	pick, ok := n.Op.(Pick)
	if !ok {
		return nil
	}
	source, ok := n.In[0].Op.(Loop)
	if !ok || pick.Output < source.Residuals || source.Count != l.Count || source.Reverse == l.Reverse {
		return nil
	}
	return n.In[0]
}

func stacked(count int, t tensor.Type) tensor.Type {
	return tensor.Type{DType: t.DType, Shape: slices.Concat(tensor.Shape{count}, t.Shape)}
}

func (l Loop) outputs(*Node) []tensor.Type {
	types := make([]tensor.Type, len(l.results))
	for i, result := range l.results {
		types[i] = result.Type
		if i >= l.Carries {
			types[i] = stacked(l.Count, result.Type)
		}
	}
	return types
}

func (l Loop) wellTyped(n *Node) bool {
	if len(n.In) != len(l.inputs) || Verify(l.Graph()) != nil {
		return false
	}
	for i, input := range l.inputs {
		want := input.Type
		if i >= l.Carries && i < l.Carries+l.Slices {
			want = stacked(l.Count, want)
		}
		if !n.In[i].Equal(want) || i < l.Carries && !l.results[i].Equal(want) {
			return false
		}
	}
	return true
}

func (Loop) passesGradient(int) bool { return true }

// AllNodes is Nodes, with each loop followed by the nodes of its body.
func (g *Graph) AllNodes(yield func(*Node) bool) {
	for _, n := range g.Nodes() {
		if !yield(n) {
			return
		}
		if loop, ok := n.Op.(Loop); ok {
			for inner := range loop.Graph().AllNodes {
				if !yield(inner) {
					return
				}
			}
		}
	}
}
