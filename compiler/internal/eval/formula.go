package eval

import (
	"tc/compiler/internal/builtin"
	"tc/internal/base/diag"
	"tc/internal/ir/graph"
)

// An operation makes tensors from arguments whose tensors are nodes of the context's graph.
type operation func(c *builtin.Context, args []Value) (Value, error)

// A formula is a tensor made at top level or in a constructor: a result of a recipe, which is
// followed again in each graph that uses it, with the step and the variables as they then are.
type formula struct {
	sketch *graph.Node // gives its type
	recipe *recipe
	result int // which of the recipe's tensors it is

	// A formula that is random, depends on nothing that changes, and has a name must be the same at
	// every step. It is drawn once, into a state, if a block uses it.
	label
	drawn *variable
}

// recipeSteps is what keeping a recipe counts for against maxSteps, for the memory that it takes.
const recipeSteps = 40

type recipe struct {
	op       operation
	args     []Value
	id       uint64
	origin   *graph.Origin
	noGrad   bool
	training bool
	traits   traits // of all its results
}

// traits say what a top-level tensor depends on.
type traits uint8

const (
	usesVariables traits = 1 << iota
	usesStep
	usesDraws
)

// A sketchpad is a graph that never runs. It tells the types of formulas.
type sketchpad struct {
	*graph.Builder
	known map[*graph.Node]traits
}

func newSketchpad() *sketchpad { return &sketchpad{graph.NewBuilder(), map[*graph.Node]traits{}} }

func (s *sketchpad) traits(n *graph.Node) traits {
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
			t |= s.traits(in)
		}
	}
	s.known[n] = t
	return t
}

// A target is a graph being built, with the formulas that it has so far.
type target struct {
	*graph.Builder
	built   map[*recipe]builtRecipe
	version int // goes up with each assignment
	isBlock bool
}

type builtRecipe struct {
	results  []*graph.Node
	version  int
	training bool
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

// applyAs runs an operation: in the block's graph or, at top level, as a recipe.
func (e *evaluator) applyAs(id uint64, at diag.Span, args []Value, op operation) Value {
	e.at = at
	r := recipe{op: op, args: args, id: id, origin: e.originAt(at), noGrad: e.regions.noGrad, training: e.training()}
	warn := func(message, help string) { e.warn(&diag.Diagnostic{Span: at, Message: message, Help: help}) }
	if e.block != nil {
		return e.distinguished(e.follow(&r, e.block.Builder, e.operand, warn))
	}
	e.spend(recipeSteps)
	e.recipes++
	kept, count := r, 0
	return e.mapLeaves(e.follow(&kept, e.sketches.Builder, e.sketch, warn), func(v Value) Value {
		n, ok := v.(*graph.Node)
		if !ok {
			return v
		}
		kept.traits |= e.sketches.traits(n)
		count++
		return &formula{sketch: n, recipe: &kept, result: count - 1}
	})
}

// follow runs a recipe in a graph. operand converts each of its arguments for that graph.
func (e *evaluator) follow(r *recipe, b *graph.Builder, operand func(Value) Value, warn func(message, help string)) Value {
	args := e.mapLeaves(r.args, operand).([]Value)
	b.Site.Origin = r.origin
	id, draws := r.id, uint64(0)
	c := &builtin.Context{Builder: b, Training: r.training, Warn: warn, Draw: func() uint64 {
		draws++
		return mix(id, draws)
	}}
	result, err := r.op(c, args)
	e.must(err)
	parts, _ := result.([]Value)
	e.spend(4 * (1 + len(parts)))
	if b.Len() > maxNodes {
		panic(diag.Errorf(e.at, "the step has more than the limit of %d operations", maxNodes).WithHelp(unrolledHelp))
	}
	if !r.noGrad {
		return result
	}
	return e.detached(b, result, "no_grad")
}

func (e *evaluator) sketch(v Value) Value {
	switch v := v.(type) {
	case *variable:
		return e.sketches.Read(v.Var)
	case *formula:
		return v.sketch
	case givenText:
		return string(v)
	}
	return v
}

// realize makes a tensor a node of t, with the value that it has at this point.
func (e *evaluator) realize(v Value, t *target) Value {
	switch v := v.(type) {
	case *variable:
		t.Site.Origin = v.Origin
		return t.Read(v.Var)
	case *formula:
		if v.isNamed() && t.isBlock {
			return e.realize(e.drawOnce(v), t)
		}
		return e.build(v.recipe, t)[v.result]
	case givenText:
		return string(v)
	}
	return v
}

func (e *evaluator) build(r *recipe, t *target) []*graph.Node {
	here := *r
	here.training = t.isBlock && e.training() && r.traits&(usesVariables|usesStep) != 0
	if b, ok := t.built[r]; ok && b.training == here.training && (b.version == t.version || r.traits&usesVariables == 0) {
		return b.results
	}
	var results []*graph.Node
	made := e.follow(&here, t.Builder, func(v Value) Value { return e.realize(v, t) }, func(string, string) {})
	for _, v := range e.leaves(made) {
		if n, ok := v.(*graph.Node); ok {
			results = append(results, n)
		}
	}
	t.built[r] = builtRecipe{results, t.version, here.training}
	return results
}

func (e *evaluator) drawOnce(f *formula) *variable {
	if f.drawn == nil {
		f.drawn = e.newVariable(graph.State, f.sketch.Type, f.recipe.origin)
		f.drawn.label = f.label
		e.initializers = append(e.initializers, initializer{f.drawn, f})
	}
	return f.drawn
}

// snapshot is, in a block, a variable's or a formula's value at this point. Anything else, and
// anything at top level, stands for itself.
func (e *evaluator) snapshot(v Value) Value {
	if e.block == nil || !is[*variable](v) && !is[*formula](v) {
		return v
	}
	n := e.operand(v).(*graph.Node)
	if is[*formula](v) && e.regions.noGrad { // it is computed here
		return e.block.Detach(n, "no_grad")
	}
	return n
}

// operand realizes a value that a block uses directly.
func (e *evaluator) operand(v Value) Value {
	if is[*formula](v) {
		e.claim(v, label{key: "random", firm: settled}) // in case only a function's scope holds it
	}
	return e.realize(v, e.block.target)
}

// node is, in a block, the node of a tensor or a number. what names it in an error.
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
	return e.apply(at, []Value{v}, func(c *builtin.Context, args []Value) (Value, error) { return builtin.Tensor(c, args[0]) })
}
