// Package eval runs the compile-time part of a program, and leaves a graph for each of its blocks.
//
// It walks the syntax tree. Inside a block, an operation on tensors adds nodes to that block's
// graph. At top level there is no graph yet, so the result is a formula, which is built again in
// each graph that uses it (formula.go). A mistake is a panic with a *diag.Diagnostic, which Program
// recovers while the stack of calls still says how the program got there (errors.go).
package eval

import (
	"cmp"
	"context"

	"tc/compiler/internal/builtin"
	"tc/internal/base/diag"
	"tc/internal/format/tokenizer"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

// Options change how a program is read.
type Options struct {
	// Set replaces consts, as --set does.
	Set map[string]string
	// ReadFile reads the program and the files that it imports. If nil, they are read from disk.
	ReadFile func(path string) ([]byte, error)
	// ShortBatch gives the rows of a short last batch, by eval block, for a variant of that block.
	ShortBatch map[string]int
	// Ranks is how many processes share each update, and Shard splits the optimizers' state over them.
	Ranks int
	Shard bool
	// Observe, if set, is told each time a name in the user's files is bound or read.
	Observe func(Observation)
	// Context, if set, stops the evaluation with an error when it ends.
	Context context.Context
}

// An Observation is what a name stood for at one moment. A name in a loop or a function has many.
type Observation struct {
	Span        diag.Span
	Definition  diag.Span    // zero for a built-in; may be in the standard library
	Description string       // a value, a type or a signature
	Type        *tensor.Type // of a tensor
}

// Limits that keep any program from hanging the compiler or exhausting its memory.
const (
	maxSteps     = 20_000_000 // expressions evaluated and list items made
	maxCallDepth = 1000
	maxDepth     = 50_000 // of expressions within calls within expressions, and of lists in lists
	maxLength    = 1 << 20
	maxNodes     = 2_000_000 // in one graph
	maxVariables = 100_000
	maxImports   = 256
)

type evaluator struct {
	Options
	program  *program.Program
	warnings []*diag.Diagnostic
	warned   map[string]bool

	main, prelude *module
	modules       map[string]*module // by path, or by name for a standard one
	usedSet       map[string]bool
	tokenizers    map[string]*tokenizer.Tokenizer

	frame   *frame
	at      diag.Span // the latest operation or statement
	regions regions
	block   *block  // nil at top level
	update  *update // the optimizer's `update` that is running, if any

	sketches     *sketchpad
	variables    []*variable
	initializers []initializer
	optimizers   []*instance
	initOptim    *target
	naming       int // goes up whenever a path may have changed
	checkpoints  int

	// The types of the computed values that `grad` differentiates by: those found so far, and those
	// that an earlier evaluation found, which this one keeps distinct.
	gradTypes, distinctTypes []tensor.Type

	steps, depth int
	recipes      int            // made so far
	listEnds     map[*Value]int // see concat
}

// Program evaluates the file at path. It returns warnings even with an error, which is always a
// *diag.Diagnostic.
func Program(path string, opts Options) (*program.Program, []*diag.Diagnostic, error) {
	e, mistake := evaluateOnce(path, opts, nil)
	if e.gradTypes != nil {
		// By the time that `grad` named a value, equal ones had merged with it, and their uses counted as its own.
		opts.Observe = nil
		e, mistake = evaluateOnce(path, opts, e.gradTypes)
	}
	if mistake != nil {
		return nil, e.warnings, mistake
	}
	return e.program, e.warnings, nil
}

func evaluateOnce(path string, opts Options, distinctTypes []tensor.Type) (*evaluator, *diag.Diagnostic) {
	e := &evaluator{
		Options: opts, distinctTypes: distinctTypes, program: &program.Program{Ranks: opts.Ranks}, frame: &frame{},
		warned: map[string]bool{}, modules: map[string]*module{}, usedSet: map[string]bool{}, listEnds: map[*Value]int{},
		sketches: newSketchpad(), initOptim: newTarget(), tokenizers: map[string]*tokenizer.Tokenizer{},
	}
	return e, e.try(func() {
		e.prelude = e.standardModule("prelude")
		e.fileModule(path, "", diag.Span{})
		e.checkSettingsUsed()
		e.nameVariables()
		e.checkParameters()
		e.buildInitialization()
	})
}

// spend counts work against maxSteps.
func (e *evaluator) spend(steps int) {
	if e.Context != nil {
		e.must(e.Context.Err())
	}
	if e.steps += steps; e.steps > maxSteps {
		panic(diag.Errorf(e.at, "compiling takes more than the limit of %d steps", maxSteps).
			WithHelp("loops are unrolled when compiling; use tensor operations for work on many elements, and a block's `steps` to repeat it"))
	}
}

// descend guards every recursion whose depth the program decides. The caller ends with e.depth--.
func (e *evaluator) descend() {
	e.spend(1)
	if e.depth++; e.depth > maxDepth {
		panic(diag.Errorf(e.at, "values or expressions are nested more than the limit of %d deep", maxDepth))
	}
}

// reserve accounts for a new list.
func (e *evaluator) reserve(at diag.Span, length int) {
	checkLength(at, length)
	e.spend(length)
}

func checkLength(at diag.Span, length int) {
	if length > maxLength || length < 0 {
		panic(diag.Errorf(at, "this is longer than the limit of %d items for a list, a loop or a string", maxLength).
			WithHelp("loops are unrolled when compiling; use `arange` for a tensor, and a block's `steps` to repeat it"))
	}
}

func (e *evaluator) observe(at, definition diag.Span, v Value) {
	if e.Observe == nil || !isUsers(at) {
		return
	}
	o := Observation{Span: at, Definition: definition, Description: show(v)}
	if t, ok := typeOf(v); ok {
		o.Type = &t
	}
	switch f := v.(type) {
	case *function:
		o.Definition, o.Description = f.decl.Name.Span(), f.decl.Keyword+" "+f.signature()
	case *native:
		o.Description = cmp.Or(builtin.Signature(f.name), o.Description)
	}
	e.Observe(o)
}
