package rewrite

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

const (
	// A stack is the operands of several iterations, concatenated by rows, so that one product gives their part
	// of a weight's gradient. stackHeight is the most iterations in one.
	stackHeight = 16
	// stackedElements bounds the stacks of all weights together. They are kept until their product runs,
	// whatever the budget.
	stackedElements = 4 << 20
	// joinMultiple keeps each part of a joined matrix aligned to 16 bytes, in bf16 too.
	joinMultiple = 8
)

// JoinProducts makes fewer and larger products of a loop's small ones, for a target on which a
// launch takes as long as launchFLOPs of arithmetic:
//
//   - Forward, x @ A and x @ B become slices of x @ [A B].
//   - Backward, g @ A + h @ B becomes [g h] @ [A; B].
//   - A weight's gradient, a sum with a term for each iteration, gets one term for many iterations.
//
// The joined weights are the same in every iteration, so they are made once.
func JoinProducts(g *graph.Graph, launchFLOPs float64) *graph.Graph {
	if launchFLOPs == 0 {
		return g
	}
	j := &joining{uses: usesOf(g), launchFLOPs: launchFLOPs, replacements: map[*graph.Node]func() *graph.Node{}}
	nodes := g.Nodes()
	for _, n := range nodes {
		j.joinReaders(n)
		if isBackwardSum(n) && !j.isInnerSum(n) {
			j.joinTerms(j.termsOf(n))
		}
	}
	j.stackTerms()
	if len(j.replacements) == 0 {
		return g
	}
	j.Rewriter = graph.NewRewriter(nodes)
	for _, n := range nodes {
		replace := j.replacements[n]
		if replace == nil {
			j.Need(n)
			continue
		}
		j.Site = n.Site
		j.Set(n, replace())
	}
	return j.Graph(g)
}

type joining struct {
	uses
	launchFLOPs  float64
	stackable    [][]term                           // per sum over a loop, its terms that have the same shapes
	replacements map[*graph.Node]func() *graph.Node // by old node: makes its replacement, during the rewrite

	*graph.Rewriter
}

// multipliesLoopWeight reports whether n is a small product whose right operand is a loop's weight.
func (j *joining) multipliesLoopWeight(n *graph.Node) bool {
	if !graph.Is[graph.MatMul](n) || n.Rank() != 2 || productFLOPs(n) >= j.launchFLOPs {
		return false
	}
	return j.isInLoop(n) && graph.Is[graph.Read](viewBase(n.In[1]))
}

// isAligned reports whether a product suits tensor cores. One that does is not joined to one that does not.
func isAligned(product *graph.Node) bool {
	weight := product.In[1].Shape
	return weight[0]%joinMultiple == 0 && weight[1]%joinMultiple == 0
}

// A layer is a product, or else a product with the bias and the ReLU that follow it. A target can
// apply those in the product's own launch. Either may end in a rounding.
type layer struct {
	product, bias, result *graph.Node
	relu                  bool
}

func (j *joining) layerOf(product *graph.Node) layer {
	l := layer{product: product, result: j.onlyReader(product)}
	if l.result != nil && l.result.Op == graph.Add && l.result.In[0] == product && isBias(l.result.In[1]) {
		l.bias, l.result = l.result.In[1].In[0], j.onlyReader(l.result)
	}
	l.relu = l.result != nil && l.result.Op == graph.Relu
	if !l.relu {
		l = layer{product: product, result: product}
	}
	if next := j.onlyReader(l.result); next != nil && next.Op == graph.Round {
		l.result = next
	}
	return l
}

// isBias reports whether n repeats one row of a variable.
func isBias(n *graph.Node) bool {
	return graph.Is[graph.Expand](n) && slices.Equal(n.In[0].Shape, tensor.Shape{1, n.Shape[1]}) &&
		graph.Is[graph.Read](viewBase(n))
}

// joinReaders joins the forward products that have x on their left.
func (j *joining) joinReaders(x *graph.Node) {
	type kind struct {
		phase                                graph.Phase
		checkpoint                           int
		biased, relu, rounded, aligned, full bool
	}
	var kinds map[kind][]layer
	for _, n := range j.readers[x.ID] {
		if n.Stage != graph.Forward || !j.multipliesLoopWeight(n) || n.In[0] != x {
			continue
		}
		if kinds == nil {
			kinds = map[kind][]layer{}
		}
		l := j.layerOf(n)
		k := kind{n.Phase, n.Checkpoint, l.bias != nil, l.relu, l.result.Rounded, isAligned(n), n.Full}
		kinds[k] = append(kinds[k], l)
	}
	for _, layers := range kinds {
		if len(layers) > 1 {
			j.joinLayers(layers)
		}
	}
}

// joinLayers replaces each layer's result by a slice of the joined result, which is made when the first is needed.
func (j *joining) joinLayers(layers []layer) {
	var joined *graph.Node
	next := 0
	for _, l := range layers {
		start, width := next, l.result.Shape[1]
		next += width
		j.replacements[l.result] = func() *graph.Node {
			if joined == nil {
				joined = j.sideBySide(layers)
			}
			return j.Slice(joined, 1, start, width, 1)
		}
	}
}

// sideBySide computes layers of one kind, which read the same input, as one.
func (j *joining) sideBySide(layers []layer) *graph.Node {
	var weights, biases []*graph.Node
	for _, l := range layers {
		weights = append(weights, j.Need(l.product.In[1]))
		if l.bias != nil {
			biases = append(biases, j.Need(l.bias))
		}
	}
	first := layers[0]
	joined := j.MatMul(j.Get(first.product.In[0]), j.Concat(1, weights...))
	if biases != nil {
		joined = j.Apply(graph.Add, joined, j.Concat(1, biases...))
	}
	if first.relu {
		joined = j.Apply(graph.Relu, joined)
	}
	if first.result.Rounded {
		joined = j.Apply(graph.Round, joined)
	}
	return joined
}

func isBackwardSum(n *graph.Node) bool { return n.Op == graph.Add && n.Stage == graph.Backward }

// isInnerSum reports whether n is a sum that only a larger sum reads.
func (j *joining) isInnerSum(n *graph.Node) bool {
	reader := j.onlyReader(n)
	if reader != nil && reader.Op == graph.Round {
		reader = j.onlyReader(reader)
	}
	return isBackwardSum(n) && reader != nil && isBackwardSum(reader) && reader.Phase == n.Phase
}

// termsOf lists, in order, the terms of a sum that nothing else reads.
func (j *joining) termsOf(sum *graph.Node) (terms []*graph.Node) {
	for todo := slices.Clone(sum.In); len(todo) > 0; {
		n := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		switch {
		case j.isInnerSum(n), n.Op == graph.Round && j.onlyReader(n) != nil: // a joined product rounds less often
			todo = append(todo, n.In...)
		case j.onlyReader(n) != nil && n.Phase == sum.Phase && !n.Full:
			terms = append(terms, n)
		}
	}
	slices.SortFunc(terms, func(a, b *graph.Node) int { return a.ID - b.ID })
	return terms
}

// A term is an operand of a sum: the result of a product or of a reduction, perhaps reshaped.
type term struct{ added, source *graph.Node }

// joinTerms sorts the terms of one sum. Products with a loop's weights are joined at once, and terms that can
// be stacked are left for stackTerms.
func (j *joining) joinTerms(operands []*graph.Node) {
	byWeights := map[bool][]term{} // by alignment
	var alike [][]term
	for _, n := range operands {
		t := term{n, n}
		if graph.Is[graph.Reshape](n) && j.onlyReader(n.In[0]) != nil {
			t.source = n.In[0]
		}
		switch {
		case t.source == n && j.multipliesLoopWeight(n):
			byWeights[isAligned(n)] = append(byWeights[isAligned(n)], t)
		case isStackable(t.source):
			i := slices.IndexFunc(alike, func(terms []term) bool { return sameWork(terms[0].source, t.source) })
			if i < 0 {
				i, alike = len(alike), append(alike, nil)
			}
			alike[i] = append(alike[i], t)
		}
	}
	for _, terms := range alike {
		if len(terms) >= loopUses {
			j.stackable = append(j.stackable, terms)
		}
	}
	for _, terms := range byWeights {
		if len(terms) > 1 && len(terms) <= stackHeight {
			j.replaceTerms(terms, func(products []term) *graph.Node {
				return j.MatMul(j.Concat(1, j.operands(products, 0)...), j.Concat(0, j.operands(products, 1)...))
			})
		}
	}
}

// stackTerms chooses the height of the stacks, and the sums to stack, that save the most terms within
// stackedElements. All stacks have one height, so that two sums over the same values share one stack.
func (j *joining) stackTerms() {
	size := func(terms []term) (elements int) {
		for _, in := range terms[0].source.In {
			elements += in.Shape.Elements()
		}
		return elements
	}
	slices.SortStableFunc(j.stackable, func(a, b []term) int { return size(a) - size(b) })
	var best struct{ height, sums, saved int }
	for height := stackHeight; height >= loopUses; height /= 2 {
		kept, saved := 0, 0
		for i, terms := range j.stackable {
			kept += min(height, len(terms)) * size(terms)
			saved += len(terms) - (len(terms)+height-1)/height
			if kept <= stackedElements && saved > best.saved {
				best.height, best.sums, best.saved = height, i+1, saved
			}
		}
	}
	for _, terms := range j.stackable[:best.sums] {
		for stack := range slices.Chunk(terms, best.height) {
			j.replaceTerms(stack, j.stacked)
		}
	}
}

// isStackable reports whether n sums over the rows of small operands, as the gradient by a weight
// or by a bias does.
func isStackable(n *graph.Node) bool {
	reduce, reduces := n.Op.(graph.Reduce)
	overRows := reduces && reduce.Fn == graph.Add && reduce.Axes.Has(0) ||
		graph.Is[graph.MatMul](n) && n.Rank() == 2 && graph.Is[graph.Permute](n.In[0])
	tooLarge := func(in *graph.Node) bool { return in.Shape.Elements() > stackedElements/loopUses }
	return overRows && !slices.ContainsFunc(n.In, tooLarge)
}

// sameWork reports whether two nodes apply one operation to operands of the same types.
func sameWork(a, b *graph.Node) bool {
	return a.Op == b.Op && slices.EqualFunc(a.In, b.In, func(x, y *graph.Node) bool { return x.Equal(y.Type) })
}

// replaceTerms puts the total of some terms in the last one's place, and zeros in the others'.
func (j *joining) replaceTerms(terms []term, total func([]term) *graph.Node) {
	for _, t := range terms {
		j.replacements[t.added] = func() *graph.Node { return j.Full(t.added.Type, 0) }
	}
	last := terms[len(terms)-1].added
	j.replacements[last] = func() *graph.Node { return j.Reshape(total(terms), last.Shape) }
}

// stacked adds up stackable terms at once, by putting their operands' rows under each other. The
// gradients by a layer's weight and by its bias then read the same stack.
func (j *joining) stacked(terms []term) *graph.Node {
	first := j.operands(terms, 0)
	if reduce, ok := terms[0].source.Op.(graph.Reduce); ok {
		return j.Reduce(graph.Add, j.Concat(0, first...), reduce.Axes)
	}
	for i, x := range first {
		first[i] = j.Transpose(x, 0, 1)
	}
	return j.MatMul(j.Transpose(j.Concat(0, first...), 0, 1), j.Concat(0, j.operands(terms, 1)...))
}

// operands lists one operand of each term's source, in the new graph.
func (j *joining) operands(terms []term, operand int) []*graph.Node {
	list := make([]*graph.Node, len(terms))
	for i, t := range terms {
		list[i] = j.Get(t.source.In[operand])
	}
	return list
}
