// Package step builds a training step around a loss: its gradients, their average over batches and
// ranks, clipping, and the optimizers' updates. It knows nothing of the language, so any front end can use it.
package step

import (
	"slices"

	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// A Builder makes the graphs of one block.
type Builder struct {
	*graph.Builder
	Results []graph.Result // for the host, in order

	batches, ranks int // that share an update

	// With several batches:
	accumulating *graph.Graph // what each but the last runs
	firstUpdated int          // the first node ID that is not in that graph
	sums         []*graph.Var
	added        []*graph.Node // each sum with this batch's term
}

// New starts a block on b. Each of its updates averages the given number of batches on each of the ranks.
func New(b *graph.Builder, batches, ranks int) *Builder {
	return &Builder{Builder: b, batches: batches, ranks: ranks}
}

// An Objective is what one update minimizes. Its nodes are f32 scalars.
type Objective struct {
	Loss     *graph.Node
	Weight   *graph.Node // of this batch, among those of the update; nil for equal weights
	ClipNorm *graph.Node // the most that the joint norm of the gradients may be; nil for no limit
	Params   []*graph.Var
}

// Minimize differentiates the loss, and calls update for each parameter that it reaches, with the
// parameter's position and its final gradient. update must assign the parameter its new value.
func (b *Builder) Minimize(o Objective, update func(param int, gradient *graph.Node)) {
	weight := o.Weight
	if weight == nil {
		weight = b.Scalar(tensor.F32, 1)
	}
	values := make([]*graph.Node, len(o.Params))
	for i, p := range o.Params {
		values[i] = b.Read(p)
	}
	gradients, at := b.Gradients(o.Loss, values), b.Site.Origin.Span
	b.Results = append(b.Results, graph.Result{Kind: graph.Loss, Name: "loss", Node: o.Loss, Span: at})
	if b.batches > 1 || b.ranks > 1 {
		if o.Weight != nil {
			b.Results = append(b.Results, graph.Result{Kind: graph.Weight, Node: weight, Span: at})
		} else {
			b.reportTerms(o.Loss, at)
		}
		b.average(o.Params, gradients, weight)
	}

	defer func(full bool) { b.Site.Full = full }(b.Site.Full)
	b.Site.Stage, b.Site.Full = graph.Update, true // an optimizer's own products are never rounded
	if o.ClipNorm != nil {
		b.clip(gradients, o.ClipNorm)
	}
	for i, p := range o.Params {
		if gradients[i] != nil {
			p.Use = graph.Trained
			update(i, gradients[i])
		}
	}
	b.Site.Phase = graph.Phase{Round: b.Site.Round + 1}
}

// reportTerms finds each mean in a loss whose count depends on the batch, as it does where labels are ignored.
// The host warns if the batches of an update have different counts, since it then takes a mean of means.
func (b *Builder) reportTerms(loss *graph.Node, at diag.Span) {
	isParameter := func(n *graph.Node) bool { return graph.VarOf(n) != nil && graph.VarOf(n).Kind == graph.Parameter }
	seen := map[*graph.Node]bool{}
	for todo := []*graph.Node{loss}; len(todo) > 0; {
		n := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		if seen[n] || n.Shape.Elements() != 1 {
			continue
		}
		seen[n], todo = true, append(todo, n.In...)
		if n.Op != graph.Div {
			continue
		}
		sources := graph.Ancestors(n.In[1])
		varies := slices.ContainsFunc(sources, graph.Is[graph.Input]) ||
			slices.ContainsFunc(sources, graph.Is[graph.Random])
		if varies && !slices.ContainsFunc(sources, isParameter) {
			b.Results = append(b.Results, graph.Result{Kind: graph.Terms, Node: b.Reshape(n.In[1], nil), Span: at})
		}
	}
}

// clip scales the gradients so that their joint norm is at most the limit, as PyTorch's clip_grad_norm_ does.
func (b *Builder) clip(gradients []*graph.Node, limit *graph.Node) {
	const guard = 1e-6 // PyTorch's value; it avoids dividing by a norm of 0
	var squares *graph.Node
	// Backwards, which is the order in which the gradients are made.
	for _, g := range slices.Backward(gradients) {
		if g == nil {
			continue
		}
		sum := b.Reshape(b.Reduce(graph.Add, b.Apply(graph.Mul, g, g), 1<<g.Rank()-1), nil)
		if squares != nil {
			sum = b.Apply(graph.Add, squares, sum)
		}
		squares = sum
	}
	if squares == nil {
		return
	}
	norm := b.Apply(graph.Add, b.Apply(graph.Sqrt, squares), b.Scalar(tensor.F32, guard))
	b.scale(gradients, b.Apply(graph.Min, b.Apply(graph.Div, limit, norm), b.Scalar(tensor.F32, 1)))
}

// scale multiplies each gradient that is not nil by a factor.
func (b *Builder) scale(gradients []*graph.Node, factor *graph.Node) {
	for i, g := range gradients {
		if g != nil {
			gradients[i] = b.Apply(graph.Mul, g, factor)
		}
	}
}

// Sums are the variables that hold gradients between the batches of an update. The caller must
// add them to the program. They start as zeros.
func (b *Builder) Sums() []*graph.Var { return b.sums }

// Graphs returns the block's graph, and with several batches to an update also the one for each batch
// but the last. That has only the results which do not depend on the update.
func (b *Builder) Graphs() (full, accumulating *graph.Graph) {
	b.Site.Stage = graph.Update
	for _, v := range b.sums {
		b.Site.Origin = v.Origin
		b.Assign(v, b.Full(v.Type, 0))
	}
	full = b.Finish(b.Results)
	if b.accumulating == nil {
		return full, nil
	}
	late := make([]bool, b.Len()) // by ID: follows from the update, or reads a changed variable after it
	for _, n := range full.Nodes() {
		isAfter := n.ID >= b.firstUpdated
		isLate := func(in *graph.Node) bool { return late[in.ID] || isAfter && graph.Is[graph.Assign](in) }
		late[n.ID] = isLate(n) || slices.ContainsFunc(n.In, isLate)
	}
	b.accumulating.Inputs = full.Inputs
	b.accumulating.Results = slices.DeleteFunc(slices.Clone(full.Results), func(r graph.Result) bool {
		return late[r.Node.ID]
	})
	if b.Site.Round > 1 { // only the last batch makes the updates that come before the last Minimize
		isUpdate := func(assign *graph.Node) bool { return assign.Stage == graph.Update }
		b.accumulating = graph.WithoutAssigns(b.accumulating, isUpdate)
	}
	return full, b.accumulating
}
