package train

// This file traces a NaN or an infinity back to the operation that made it, for Run.Explain.

import (
	"math"
	"slices"

	"tc/internal/driver"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

// A health is the worst kind of value that a tensor holds. Larger is worse.
type health int

const (
	healthy health = iota
	infinite
	notANumber
)

func classify(v float64) health {
	switch {
	case math.IsNaN(v):
		return notANumber
	case math.IsInf(v, 0):
		return infinite
	}
	return healthy
}

func (h health) String() string { return [...]string{"finite", "infinite", "NaN"}[h] }
func (h health) noun() string   { return [...]string{"a number", "an infinity", "a NaN"}[h] }

// A cause is the node at which a NaN or an infinity first appeared.
type cause struct {
	node  *graph.Node
	graph *graph.Graph
	input graph.Field // if the node is an input
	step  int
	made  health
	// intended marks a value that the program supplies on purpose, such as the infinity of a mask. That is
	// no fault, but the operation that turns it into a NaN is, and has it as from.
	intended bool
	from     *cause
}

// A watcher runs a copy of the train block that also outputs the health of each value. It follows
// those that are not finite through the graph and from step to step. That works on any device.
//
// A probe costs as much to compile as several operations, so a large graph gets them on only some of its values. The
// others are taken to have the health of their worst operand.
type watcher struct {
	block  *program.Block          // the copy
	probes map[*graph.Graph]probes // for each graph of the copy
	sparse bool                    // some values have no probe

	// around, if set, is what a sparse watcher found. The probes are then on the values that lead up to it, and
	// closer is what they find.
	around, closer *cause

	carried map[*graph.Var]*cause // of each variable that is not finite after the last watched batch
	loss    *cause                // of the first loss that was not finite
}

// probes relate a watched graph to the one that it copies.
type probes struct {
	original *graph.Graph
	results  map[*graph.Node]int // where the health of an original node is among the copy's results
}

// A graph of up to mostProbes nodes has a probe on every value. A larger one has about sparseProbes.
const mostProbes, sparseProbes = 1 << 14, 1 << 10

func newWatcher(p *program.Program, around *cause) *watcher {
	w := &watcher{probes: map[*graph.Graph]probes{}, carried: map[*graph.Var]*cause{}, around: around}
	block := *p.Train
	block.Name, block.Variants = block.Name+" (watched)", nil
	for _, v := range p.Train.Variants {
		probed := &program.Variant{Graph: w.probe(v.Graph), Role: v.Role, Length: v.Length}
		block.Variants = append(block.Variants, probed)
	}
	w.block = &block
	return w
}

// chosen returns a function that reports whether a node of a graph gets a probe. Those where a value enters or leaves
// the step always do.
func (w *watcher) chosen(g *graph.Graph) func(*graph.Node) bool {
	nodes := g.Nodes()
	if len(nodes) <= mostProbes {
		return func(*graph.Node) bool { return true }
	}
	w.sparse = true
	chosen := map[*graph.Node]bool{}
	for _, i := range resultsOf(g, graph.Loss) {
		chosen[g.Results[i].Node] = true
	}
	switch {
	case w.around == nil:
		for i := range sparseProbes {
			chosen[nodes[i*len(nodes)/sparseProbes]] = true
		}
	case w.around.graph == g:
		before := graph.Ancestors(w.around.node)
		for _, n := range before[max(0, len(before)-sparseProbes):] {
			chosen[n] = true
		}
	}
	return func(n *graph.Node) bool { return chosen[n] || len(n.In) == 0 || graph.Is[graph.Assign](n) }
}

// probe copies a graph, and adds an output for the health of each chosen f32 value.
func (w *watcher) probe(g *graph.Graph) *graph.Graph {
	var added []graph.Result
	results, byCopy, isChosen := map[*graph.Node]int{}, map[*graph.Node]int{}, w.chosen(g)
	watched := graph.RewriteAsBuilt(g, func(r *graph.Rewriter, n *graph.Node) *graph.Node {
		x := r.Copy(n)
		if n.DType != tensor.F32 || inheritsHealth(n) || !isChosen(n) {
			return x
		}
		if _, ok := byCopy[x]; !ok {
			r.Site.ForPrint = true // or it would count as a reader, and change how x is rounded
			byCopy[x] = len(g.Results) + len(added)
			added = append(added, graph.Result{Kind: graph.Output, Node: healthOf(r.Builder, x)})
		}
		results[n] = byCopy[x]
		return x
	})
	watched.Results = append(watched.Results, added...)
	w.probes[watched] = probes{g, results}
	return watched
}

// inheritsHealth reports whether a node gets no probe, and takes the health of its worst operand.
func inheritsHealth(n *graph.Node) bool {
	return graph.IsView(n) && !graph.Is[graph.Slice](n) || len(n.Outputs()) > 1 || graph.IsLoopInternal(n)
}

// healthOf builds a scalar whose value is the health of x.
func healthOf(b *graph.Builder, x *graph.Node) *graph.Node {
	number := func(v float64) *graph.Node { return b.Scalar(tensor.F32, v) }
	each := b.Cast(b.Apply(graph.Equal, b.Apply(graph.Abs, x), number(math.Inf(1))), tensor.F32)
	each = b.Apply(graph.Where, b.Apply(graph.NotEqual, x, x), number(float64(notANumber)), each)
	return b.Reshape(b.Reduce(graph.Max, each, 1<<x.Rank()-1), nil)
}

// A fault is the health of a value that is not finite, and its cause.
type fault struct {
	health
	*cause
}

// receive reads a batch's probes. In graph order, a value that is not finite inherits the cause of its worst
// operand. It is a new cause if all its operands are finite, or if it is worse than an intended infinity.
func (w *watcher) receive(b driver.Batch) error {
	p, ok := w.probes[b.Graph]
	if !ok || w.loss != nil {
		return nil
	}
	faults := map[*graph.Node]fault{}
	for _, n := range p.original.Nodes() {
		worst := worstOperand(n, faults)
		now := worst.health
		if i, ok := p.results[n]; ok {
			now = health(max(b.Result(i).At(0), 0))
		}
		if n.DType != tensor.F32 || now == healthy {
			continue
		}
		if worst.cause != nil && (!worst.intended || now <= worst.health) {
			faults[n] = fault{now, worst.cause}
			continue
		}
		c := &cause{node: n, graph: p.original, step: b.Step, made: now, from: worst.cause}
		switch op := n.Op.(type) {
		case graph.Const, graph.Literal:
			c.intended = true
		case graph.Input:
			c.input, c.intended = p.original.Inputs[op.Field], now == infinite
		case graph.Read:
			c.intended = now == infinite && op.Var.Use != graph.Trained
			if w.carried[op.Var] != nil {
				c = w.carried[op.Var]
			}
		}
		faults[n] = fault{now, c}
	}
	if at := w.around; at != nil && w.closer == nil && at.graph == p.original && at.step == b.Step {
		w.closer = faults[at.node].cause
	}
	for _, n := range p.original.Assigns {
		w.carried[graph.VarOf(n)] = faults[n].cause
	}
	for _, i := range resultsOf(p.original, graph.Loss) {
		if w.loss == nil {
			w.loss = faults[p.original.Results[i].Node].cause
		}
	}
	return nil
}

// worstOperand is the operand most to blame for a node: one that was not intended before one that
// was, then a NaN before an infinity, then the one whose cause came first.
func worstOperand(n *graph.Node, faults map[*graph.Node]fault) (worst fault) {
	operands := n.In
	if graph.Is[graph.Assign](n) {
		operands = operands[1:] // the old value is only replaced
	}
	rank := func(f fault) []int {
		if f.intended {
			return []int{1, -int(f.health), f.step, f.node.ID}
		}
		return []int{0, -int(f.health), f.step, f.node.ID}
	}
	for _, operand := range operands {
		if f, ok := faults[operand]; ok && (worst.cause == nil || slices.Compare(rank(f), rank(worst)) < 0) {
			worst = f
		}
	}
	return worst
}
