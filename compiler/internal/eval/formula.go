package eval

import (
	"tc/compiler/internal/builtin"
	"tc/internal/base/diag"
	"tc/internal/ir/graph"
)

// Every operation on tensors goes through apply. In a block, it adds nodes to the block's graph. At top level or in
// a constructor there is no graph yet, so apply records the operation as a recipe, and returns a formula for each
// resulting tensor. A graph that uses a formula replays its recipe. After `scaled = 10 * s + step`, for example,
// each use of `scaled` sees the state s and the step as they are at that point.

// An operation makes tensors from arguments whose tensors are nodes of the context's graph.
type operation func(c *builtin.Context, args []Value) (Value, error)

// A formula is a tensor made at top level or in a constructor: one result of a recipe.
type formula struct {
	scratchNode *graph.Node // its node in the scratch graph, which gives its type
	recipe      *recipe
	result      int // which of the recipe's tensors it is

	// A named formula that depends on random draws, and on no variable or step, must be the same at every step.
	// If a block uses it, it is drawn once, into a state. No other formula gets a label.
	label
	drawn *variable // that state
}

// A recipe is a recorded operation, with its arguments and the context that it ran in.
type recipe struct {
	op           operation
	args         []Value
	id           uint64 // identifies its random draws: see call.id
	origin       *graph.Origin
	noGrad, full bool
	training     bool
	dependencies dependencies // of all its results
}

// dependencies is a set of the things that a top-level tensor can depend on.
type dependencies uint8

const (
	usesVariables dependencies = 1 << iota
	usesStep
	usesDraws
)

// A scratchGraph never runs. Top-level operations are built in it to check them, and to find their results' types
// and dependencies.
type scratchGraph struct {
	*graph.Builder
	known map[*graph.Node]dependencies
}

func newScratchGraph() *scratchGraph {
	return &scratchGraph{graph.NewBuilder(), map[*graph.Node]dependencies{}}
}

func (s *scratchGraph) dependencies(n *graph.Node) dependencies {
	t, ok := s.known[n]
	if ok {
		return t
	}
	switch n.Op.(type) {
	case graph.Read:
		t = usesVariables
	case graph.Counters:
		t = usesStep
	case graph.Random:
		t = usesDraws
	default:
		for _, in := range n.In {
			t |= s.dependencies(in)
		}
	}
	s.known[n] = t
	return t
}

// A target is a graph being built, with the results of the recipes that have been replayed in it.
type target struct {
	*graph.Builder
	built   map[*recipe]builtRecipe
	version int  // goes up with each assignment to a variable
	isBlock bool // false for an initialisation
}

// A builtRecipe is a recipe's results in one target, and the conditions under which they can be used again.
type builtRecipe struct {
	results        []*graph.Node
	version        int
	training, full bool
}

func newTarget() *target {
	return &target{Builder: graph.NewBuilder(), built: map[*recipe]builtRecipe{}}
}

func (t *target) assign(v *variable, n *graph.Node) {
	t.Assign(v.Var, n)
	t.version++
}

// apply runs an operation that draws no random numbers.
func (e *evaluator) apply(at diag.Span, args []Value, op operation) Value {
	return e.applyAs(0, at, args, op)
}

// applyAs runs an operation whose random draws are identified by id. In a block it returns nodes, and at top level
// formulas.
func (e *evaluator) applyAs(id uint64, at diag.Span, args []Value, op operation) Value {
	e.at = at
	r := recipe{
		op: op, args: args, id: id, origin: e.originAt(at),
		noGrad: e.regions.noGrad, full: e.regions.full, training: e.training(),
	}
	warn := func(message, help string) { e.warn(&diag.Diagnostic{Span: at, Message: message, Help: help}) }
	if e.block != nil {
		return e.keepDistinct(e.runRecipe(&r, e.block.Builder, e.operand, warn))
	}
	e.spend(stepsPerRecipe)
	e.recipes++
	kept, count := r, 0
	return e.mapLeaves(e.runRecipe(&kept, e.scratch.Builder, e.scratchOperand, warn), func(v Value) Value {
		n, ok := v.(*graph.Node)
		if !ok {
			return v
		}
		kept.dependencies |= e.scratch.dependencies(n)
		count++
		return &formula{scratchNode: n, recipe: &kept, result: count - 1}
	})
}

// runRecipe adds a recipe's nodes to a graph. operand converts each of its arguments for that graph.
func (e *evaluator) runRecipe(
	r *recipe, b *graph.Builder, operand func(Value) Value, warn func(message, help string),
) Value {
	args := e.mapLeaves(r.args, operand).([]Value)
	defer func(full bool) { b.Site.Full = full }(b.Site.Full)
	b.Site.Origin, b.Site.Full = r.origin, b.Site.Full || r.full
	id, draws := r.id, uint64(0)
	c := &builtin.Context{Builder: b, Training: r.training, Ranks: e.Ranks, Warn: warn, Draw: func() uint64 {
		draws++
		return mix(id, draws)
	}}
	result, err := r.op(c, args)
	e.must(err)
	parts, _ := result.([]Value)
	e.spend(stepsPerResult * (1 + len(parts)))
	if b.Len() > maxNodes {
		panic(diag.Errorf(e.at, "the step has more than the limit of %d operations", maxNodes).WithHelp(unrolledHelp))
	}
	if !r.noGrad {
		return result
	}
	return e.detached(b, result, "no_grad")
}

// scratchOperand converts an argument for the scratch graph.
func (e *evaluator) scratchOperand(v Value) Value {
	switch v := v.(type) {
	case *variable:
		return e.scratch.Read(v.Var)
	case *formula:
		return v.scratchNode
	case flagText:
		return string(v)
	}
	return v
}

// realize converts a variable or a formula to a node of t, with the value that it has at this point.
func (e *evaluator) realize(v Value, t *target) Value {
	switch v := v.(type) {
	case *variable:
		t.Site.Origin = v.Origin
		return t.Read(v.Var)
	case *formula:
		if v.isNamed() && t.isBlock {
			return e.realize(e.drawOnce(v), t)
		}
		return e.replay(v.recipe, t)[v.result]
	case flagText:
		return string(v)
	}
	return v
}

// replay returns a recipe's results in t. It reuses earlier ones, unless the training mode or the precision differs, or
// a variable that they may depend on has been assigned since.
func (e *evaluator) replay(r *recipe, t *target) []*graph.Node {
	here := *r
	here.training = t.isBlock && e.training() && r.dependencies&(usesVariables|usesStep) != 0
	earlier, ok := t.built[r]
	upToDate := earlier.version == t.version || r.dependencies&usesVariables == 0
	if ok && upToDate && earlier.training == here.training && earlier.full == t.Site.Full {
		return earlier.results
	}
	// The results are shared with the rest of the block, so they belong to no loop and to no `print`.
	defer t.OutsideLoops()()
	defer func(was bool) { t.Site.ForPrint = was }(t.Site.ForPrint)
	t.Site.ForPrint = false
	var results []*graph.Node
	made := e.runRecipe(&here, t.Builder, func(v Value) Value { return e.realize(v, t) }, func(string, string) {})
	for _, v := range e.leaves(made) {
		if n, ok := v.(*graph.Node); ok {
			results = append(results, n)
		}
	}
	t.built[r] = builtRecipe{results, t.version, here.training, t.Site.Full}
	return results
}

// drawOnce returns the state that holds a named random formula's value.
func (e *evaluator) drawOnce(f *formula) *variable {
	if f.drawn == nil {
		f.drawn = e.newVariable(graph.State, f.scratchNode.Type, f.recipe.origin)
		f.drawn.label = f.label
		e.initializers = append(e.initializers, initializer{f.drawn, f})
	}
	return f.drawn
}

// snapshot returns, in a block, the node for a variable's or a formula's current value, which a later `set` does
// not change. Any other value, and any value at top level, is returned as it is.
func (e *evaluator) snapshot(v Value) Value {
	if e.block == nil || !is[*variable](v) && !is[*formula](v) {
		return v
	}
	n := e.operand(v).(*graph.Node)
	if is[*formula](v) && e.regions.noGrad { // a formula counts as computed where it is used
		return e.block.Detach(n, "no_grad")
	}
	return n
}

// operand realizes a value that a block uses directly.
func (e *evaluator) operand(v Value) Value {
	if is[*formula](v) {
		// A random formula that only a function's scope holds has no name yet, and needs one to be drawn once.
		e.offerLabel(v, label{key: "random", priority: permanent})
	}
	return e.realize(v, e.block.target)
}

// node converts an argument, a tensor or a number, to a node of the current block. An error calls it `what`.
func (e *evaluator) node(arg *argument, what string) *graph.Node {
	n := e.snapshot(e.tensor(arg.value, arg.at, what)).(*graph.Node)
	e.block.Site.Origin = e.originAt(arg.at)
	return n
}

// tensor converts a number to a scalar, and leaves a tensor as it is.
func (e *evaluator) tensor(v Value, at diag.Span, what string) Value {
	if isTensor(v) {
		return v
	}
	if !isNumber(v) {
		d := diag.Errorf(at, "%s must be a tensor, not %s", what, describe(v))
		switch v.(type) {
		case nil:
			d.Help = noneHelp
		case []Value:
			d.Help = "make one with `tensor([...])` from numbers, or with `stack([...])` from tensors"
		case *instance:
			d.Help = "a model needs no keyword: write `name = Model(...)`; to use it, call it"
		}
		panic(d)
	}
	return e.apply(at, []Value{v}, func(c *builtin.Context, args []Value) (Value, error) {
		return builtin.Tensor(c, args[0])
	})
}
