package rewrite

// This file has the rule for bf16. It writes each rounding into the graph, so no later pass and no choice of
// storage can change where a value is rounded, and the interpreter can follow the same rule.
//
//   - A product, a convolution or attention rounds its operands, and its result with any bias and ReLU.
//   - A lookup in a table that is stored as bf16 counts as such a result.
//   - A sum of such results, or of simple functions of them, is rounded too. That keeps a LoRA layer's result, and
//     a residual stream that began as bf16, at half the size. A sum of many terms is not: it would stall.
//   - All else is f32, as is anything in `full_precision`, the parameters' gradients, and what enters or leaves a loop.

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// maxRoundedTerms is the most terms of a sum that is rounded. It allows a gradient from q, k and v.
const maxRoundedTerms = 4

// RoundProducts applies the rule to a graph as it was built, and cleans it. Unless explicit, it leaves
// to lowering the operands that are in memory for the whole step anyway.
func RoundProducts(g *graph.Graph, explicit bool) *graph.Graph {
	r := newRounding(g)
	r.explicit = explicit
	return graph.Rewrite(g, func(w *graph.Rewriter, n *graph.Node) *graph.Node {
		r.Rewriter = w
		if loop, ok := n.Op.(graph.Loop); ok {
			return w.RemakeWith(loop.With(RoundProducts(loop.Graph(), true)), n)
		}
		made := r.withRoundedOperands(n)
		if r.rounds(n) {
			return r.Apply(graph.Round, made)
		}
		return made
	})
}

type rounding struct {
	values   []roundingFacts // by node ID
	explicit bool

	*graph.Rewriter
	rounded map[*graph.Node]*graph.Node // by new node
}

// roundingFacts are about one value. Views that only rearrange it, and markers, count as the value itself.
type roundingFacts struct {
	readers    int
	reader     *graph.Node // the last one; nil for a result
	mayRound   bool        // it is a forward value, or the backward pass goes on to sum it; a final gradient is not
	isFactor   bool        // a heavy operation of the backward pass reads it
	narrow     bool        // it follows from products and numbers alone, by operations that suit bf16
	terms      int         // if it is a sum
	unfinished bool        // it is a product whose reader does the rounding
}

// valueOf looks through markers, and through views that have each element once.
func valueOf(n *graph.Node) *graph.Node {
	for graph.IsMarker(n) || graph.Is[graph.Reshape](n) || graph.Is[graph.Permute](n) {
		n = n.In[0]
	}
	return n
}

func (r *rounding) of(n *graph.Node) *roundingFacts { return &r.values[valueOf(n).ID] }

func newRounding(g *graph.Graph) *rounding {
	nodes := g.Nodes()
	r := &rounding{values: make([]roundingFacts, idLimit(nodes)), rounded: map[*graph.Node]*graph.Node{}}
	onlyPrinted := findOnlyPrinted(g)
	for _, result := range g.Results {
		r.of(result.Node).readers++
	}
	for _, n := range slices.Backward(nodes) {
		if valueOf(n) != n {
			continue
		}
		own := r.of(n)
		own.mayRound = own.mayRound || n.Stage == graph.Forward
		leadsOn := n.Stage == graph.Backward && (own.mayRound || graph.Is[graph.Reduce](n) || graph.IsHeavy(n))
		for _, in := range n.In {
			if onlyPrinted[n.ID] && !onlyPrinted[valueOf(in).ID] {
				continue
			}
			facts := r.of(in)
			facts.readers, facts.reader = facts.readers+1, n
			facts.mayRound = facts.mayRound || leadsOn
			facts.isFactor = facts.isFactor || graph.IsHeavy(n) && n.Stage == graph.Backward && !n.Full
		}
	}
	return r
}

// findOnlyPrinted marks, by ID, the nodes that are there only for a `print`. They do not count as readers of the
// others, or printing a value would change how it is rounded.
func findOnlyPrinted(g *graph.Graph) []bool {
	nodes := g.Nodes()
	only := make([]bool, idLimit(nodes)) // at first, what follows from a printed value
	for _, n := range nodes {
		only[n.ID] = graph.IsPrinted(n) || slices.ContainsFunc(n.In, func(in *graph.Node) bool { return only[in.ID] })
	}
	roots := slices.Clone(g.Assigns)
	for _, result := range g.Results {
		if result.Kind != graph.Summary && !only[result.Node.ID] {
			roots = append(roots, result.Node)
		}
	}
	only = slices.Repeat([]bool{true}, len(only))
	for _, n := range graph.Ancestors(roots...) {
		only[n.ID] = false
	}
	return only
}

// onlyReader returns the node that reads a value, or nil unless it has just that one use.
func (r *rounding) onlyReader(n *graph.Node) *graph.Node {
	if facts := r.of(n); facts.readers == 1 {
		return facts.reader
	}
	return nil
}

// rounds reports whether an old node's result is rounded, and records what its readers need to know.
func (r *rounding) rounds(n *graph.Node) bool {
	if valueOf(n) != n || n.DType != tensor.F32 || n.Full {
		return false
	}
	own := r.of(n)
	switch op := n.Op.(type) {
	case graph.Pick: // attention's kernel rounds all but the log sums
		own.narrow = op.Output == 0 || graph.Is[graph.AttentionGrad](n.In[0])
		return own.narrow
	case graph.MatMul, graph.Conv:
		own.narrow = true
		own.unfinished = r.readerRounds(n)
		return own.mayRound && !own.unfinished
	case graph.Gather:
		table := graph.VarOf(viewBase(valueOf(n.In[0])))
		isStored := table != nil && table.DType == tensor.BF16
		own.narrow = r.of(n.In[0]).narrow || isStored
		return isStored // which changes no value, but has it stored as bf16
	case graph.Expand, graph.Slice:
		own.narrow = r.of(n.In[0]).narrow
	case graph.Concat:
		own.narrow = r.allNarrow(n.In)
	case graph.Fn:
		return r.roundsElementwise(n, op)
	}
	return false
}

// readerRounds reports whether a product's one reader is a ReLU, or adds it to something earlier. A target
// can do those in the product's kernel, before it rounds.
func (r *rounding) readerRounds(product *graph.Node) bool {
	reader := r.onlyReader(product)
	if reader == nil || reader.Full {
		return false
	}
	isLater := func(in *graph.Node) bool { return valueOf(in).ID > product.ID && !isNeutral(in) && !isFree(in) }
	return reader.Op == graph.Relu || reader.Op == graph.Add && !slices.ContainsFunc(reader.In, isLater)
}

func (r *rounding) roundsElementwise(n *graph.Node, f graph.Fn) bool {
	own := r.of(n)
	switch f {
	case graph.Where:
		own.narrow = r.allNarrow(n.In[1:])
	case graph.Div:
		own.narrow = r.allNarrow(n.In) && isNeutral(n.In[1])
	case graph.Add, graph.Sub, graph.Mul, graph.Neg, graph.Abs, graph.Relu, graph.Max, graph.Min,
		graph.Tanh, graph.Sigmoid, graph.Erf:
		own.narrow = r.allNarrow(n.In)
	}
	tensors, finishes := 0, false
	for _, in := range n.In {
		facts := r.of(in)
		finishes = finishes || facts.unfinished
		if f != graph.Add || isNeutral(in) {
			continue
		}
		tensors++
		own.terms++
		// A forward sum that others read too is a value of its own, as a residual stream is. In the backward pass
		// it may be the gradient of an f32 running sum.
		if facts.terms > 0 && (n.Stage == graph.Backward || facts.readers == 1) {
			own.terms += facts.terms - 1
		}
	}
	own.narrow = own.narrow && own.terms <= maxRoundedTerms
	if !own.narrow || !finishes && (tensors < 2 || n.Shape.Elements() == 1) {
		return false
	}
	reader := r.onlyReader(n)
	own.unfinished = f == graph.Add && reader != nil && reader.Op == graph.Relu && !reader.Full
	return own.mayRound && !own.unfinished
}

// allNarrow reports whether some operands are narrow, and the rest are neutral.
func (r *rounding) allNarrow(operands []*graph.Node) (some bool) {
	for _, in := range operands {
		if !r.of(in).narrow && !isNeutral(in) {
			return false
		}
		some = some || r.of(in).narrow
	}
	return some
}

// isNeutral reports whether an operand takes the other's type: it is a bias or a plain number. A tensor
// of zeros is not, but in the backward pass that cannot be told from a number.
func isNeutral(n *graph.Node) bool {
	for graph.IsView(n) || graph.IsMarker(n) {
		n = n.In[0]
	}
	return n.Op == graph.Bias || graph.Is[graph.Const](n) && (n.Rank() == 0 || n.Stage == graph.Backward)
}

// withRoundedOperands copies an old node. A heavy operation reads rounded operands. So does a bias's gradient, or
// the gradient that it sums would have to be stored twice.
func (r *rounding) withRoundedOperands(n *graph.Node) *graph.Node {
	isFactor := func(operand int) bool {
		switch op := n.Op.(type) {
		case graph.Attention:
			return operand < 3
		case graph.AttentionGrad:
			return operand < 3 || operand == len(n.In)-1
		case graph.Reduce:
			return op.Fn == graph.Add && n.Stage == graph.Backward && r.of(n.In[0]).isFactor
		}
		return graph.IsHeavy(n)
	}
	operand := -1
	return r.Remake(n, func(in *graph.Node) *graph.Node {
		operand++
		if n.Full || !isFactor(operand) {
			return r.Get(in)
		}
		return r.round(r.Get(in))
	})
}

// round returns a new node, rounded. It rounds the value under a view, so that all its readers share one rounding.
func (r *rounding) round(x *graph.Node) *graph.Node {
	switch {
	case x.Rounded || !r.explicit && isFree(viewBase(x)):
		return x
	case r.rounded[x] != nil:
		return r.rounded[x]
	}
	site := r.Site
	defer func() { r.Site = site }()
	if x.Phase == site.Phase { // the rounded value takes the place of x, and so belongs to its line
		r.Site = x.Site
	}
	if graph.IsView(x) && !graph.Is[graph.Slice](x) {
		r.rounded[x] = r.Remake(x, r.round)
	} else {
		r.rounded[x] = r.Apply(graph.Round, x)
	}
	return r.rounded[x]
}
