package rewrite

import (
	"slices"

	"tc/internal/ir/graph"
)

// TidyLoops builds each loop of a cleaned graph again. That cleans its body, hoists what has become invariant, and
// drops the outputs that nothing reads, with all the work and the operands that only they need.
//
// It also leaves each loop's residuals to a single backward loop, which may then recompute them under a budget. Any
// other backward loop gets a run of the forward loop to itself.
func TidyLoops(g *graph.Graph) *graph.Graph {
	for again := hasLoops(g); again; {
		nodes := g.Nodes()
		t := &tidying{Rewriter: graph.NewRewriter(nodes)}
		roots := slices.Clone(g.Assigns)
		for _, r := range g.Results {
			roots = append(roots, r.Node)
		}
		for n, made := range t.copy(needsOf(roots), nil) {
			t.Set(n, made)
		}
		// The first run of a loop that now runs twice may have outputs to spare.
		g, again = t.Graph(g), t.duplicated
	}
	return g
}

func hasLoops(g *graph.Graph) bool { return slices.ContainsFunc(g.Nodes(), graph.Is[graph.Loop]) }

// needs is the part of a graph that some roots depend on, seen through loops.
type needs struct {
	nodes   []*graph.Node         // in order
	outputs map[*graph.Node][]int // of each loop, in any order
}

func needsOf(roots []*graph.Node) needs {
	all, needed := graph.Ancestors(roots...), map[*graph.Node]bool{}
	outputs := map[*graph.Node][]int{}
	for _, n := range roots {
		needed[n] = true
	}
	for _, n := range slices.Backward(all) {
		if !needed[n] {
			continue
		}
		if loop, ok := n.Op.(graph.Loop); ok {
			body, _ := bodyNeeds(loop, outputs[n])
			for _, inner := range body.nodes {
				if i := operandOf(loop, inner); i >= 0 {
					needed[n.In[i]] = true
				}
			}
			continue
		}
		if pick, ok := n.Op.(graph.Pick); ok {
			outputs[n.In[0]] = append(outputs[n.In[0]], pick.Output)
		}
		for _, in := range n.In {
			needed[in] = true
		}
	}
	return needs{slices.DeleteFunc(all, func(n *graph.Node) bool { return !needed[n] }), outputs}
}

// operandOf is the operand of a loop that a node of its body reads, or -1.
func operandOf(loop graph.Loop, n *graph.Node) int {
	switch op := n.Op.(type) {
	case graph.Input:
		return op.Field
	case graph.Counters:
		return loop.CountersInput()
	}
	return -1
}

// bodyNeeds returns what some outputs need of a loop's body, and those outputs in order, with the carries they need.
func bodyNeeds(loop graph.Loop, wanted []int) (body needs, outputs []int) {
	results := loop.Graph().Results
	outputs = slices.Compact(slices.Sorted(slices.Values(wanted)))
	for {
		var roots []*graph.Node
		for _, i := range outputs {
			roots = append(roots, results[i].Node)
		}
		body = needsOf(roots)
		for _, n := range body.nodes {
			if i := operandOf(loop, n); i >= 0 && i < loop.Carries && !slices.Contains(outputs, i) {
				outputs = append(outputs, i)
			}
		}
		if len(outputs) == len(roots) {
			return body, outputs
		}
		slices.Sort(outputs)
	}
}

type tidying struct {
	*graph.Rewriter
	duplicated bool // some loop
}

// A scope is the copy of one graph: the step's, or a body's.
type scope struct {
	copies  map[*graph.Node]*graph.Node
	outputs map[*graph.Node]map[int]*graph.Node // of each old loop
	claimed map[*graph.Node]bool                // a backward loop reads this one's residuals
}

// copy makes the needed nodes again. In a body, leaf gives the copy of an input or of the counters.
func (t *tidying) copy(needed needs, leaf func(*graph.Node) *graph.Node) map[*graph.Node]*graph.Node {
	s := scope{map[*graph.Node]*graph.Node{}, map[*graph.Node]map[int]*graph.Node{}, map[*graph.Node]bool{}}
	for _, n := range needed.nodes {
		t.Site = n.Site
		pick, isPick := n.Op.(graph.Pick)
		switch {
		case graph.Is[graph.Loop](n):
			s.outputs[n] = t.loop(n, needed.outputs[n], t.operands(s, n))
		case isPick && graph.Is[graph.Loop](n.In[0]):
			s.copies[n] = s.outputs[n.In[0]][pick.Output]
		case leaf != nil && (graph.Is[graph.Input](n) || graph.Is[graph.Counters](n)):
			s.copies[n] = leaf(n)
		default:
			s.copies[n] = t.Remake(n, func(in *graph.Node) *graph.Node { return s.copies[in] })
		}
	}
	return s.copies
}

// operands returns the copies of a loop's operands, or nil for those that nothing needs.
func (t *tidying) operands(s scope, n *graph.Node) []*graph.Node {
	in, residuals := make([]*graph.Node, len(n.In)), map[int]int{} // the output of source that each operand is
	var source *graph.Node
	for i, x := range n.In {
		in[i] = s.copies[x]
		if from := n.Op.(graph.Loop).ResidualOf(x); from != nil && in[i] != nil && (source == nil || from == source) {
			source, residuals[i] = from, x.Op.(graph.Pick).Output
		}
	}
	if s.claimed[source] && source != nil {
		var wanted []int
		for _, output := range residuals {
			wanted = append(wanted, output)
		}
		first := make([]*graph.Node, len(source.In))
		for i, x := range source.In {
			first[i] = s.copies[x]
		}
		again := t.loop(source, wanted, first)
		for i, output := range residuals {
			in[i] = again[output]
		}
		t.duplicated = true
	}
	s.claimed[source] = true
	return in
}

// loop makes an old loop again from new operands, with only the wanted outputs. It returns them by their old numbers.
func (t *tidying) loop(n *graph.Node, wanted []int, in []*graph.Node) map[int]*graph.Node {
	loop := n.Op.(graph.Loop)
	body, outputs := bodyNeeds(loop, wanted)
	t.Site = n.Site
	open, carries := t.OpenLoop(loop.Count, loop.Reverse), map[int]*graph.Node{}
	for _, i := range outputs {
		if i < loop.Carries && in[i] == nil { // the body sets it, and never reads it
			carries[i] = open.Carry(t.Full(n.In[i].Type, 0))
		} else if i < loop.Carries {
			carries[i] = open.Carry(in[i])
		}
	}
	copies := t.copy(body, func(leaf *graph.Node) *graph.Node {
		switch i := operandOf(loop, leaf); {
		case i == loop.CountersInput():
			return open.Counters(in[i])
		case i < loop.Carries:
			return carries[i]
		case i >= loop.Carries+loop.Slices:
			return in[i]
		case graph.Is[graph.Expand](in[i]) && in[i].In[0].Shape[0] == 1: // the same at every position
			return t.Reshape(t.Slice(in[i], 0, 0, 1, 1), leaf.Shape)
		default:
			if v, known := graph.ConstValue(in[i]); known {
				return t.Full(leaf.Type, v)
			}
			return open.Slice(in[i])
		}
	})
	results, residuals := loop.Graph().Results, 0
	var next []*graph.Node
	for _, i := range outputs {
		next = append(next, copies[results[i].Node])
		if i >= loop.Residuals {
			residuals++
		}
	}
	made := map[int]*graph.Node{}
	for k, output := range open.Close(next, residuals) {
		made[outputs[k]] = output
	}
	return made
}
