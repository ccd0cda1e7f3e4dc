// Package eval runs the compile-time part of a program, and builds a graph for each of its blocks.
//
// It walks the syntax tree. Inside a block, an operation on tensors adds nodes to that block's graph. At top level
// there is no graph yet, so the operation is recorded, and replayed in each graph that uses its result (formula.go).
//
// A mistake in the program is a panic with a *diag.Diagnostic. It is recovered while the evaluator's frames are
// still in place, so that the message can show the call stack (errors.go).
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
	// PlanOnly says that the program will not run, so a tokenizer's file may be missing.
	PlanOnly bool
	// Observe, if set, is called each time a name in the user's files is bound or read.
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

type evaluator struct {
	Options
	program  *program.Program
	warnings []*diag.Diagnostic
	warned   map[string]bool // the position and message of each warning

	main, prelude *module
	modules       map[string]*module              // by path, or by name for a standard one
	usedSet       map[string]bool                 // every name by which --set can refer to a const
	tokenizers    map[string]*tokenizer.Tokenizer // by path

	frame   *frame
	at      diag.Span // the latest operation or statement
	regions regions
	block   *block    // nil at top level
	update  *update   // the optimizer's `update` that is running, if any
	scanAt  diag.Span // the innermost `scan` whose function is running, if any

	scratch      *scratchGraph
	variables    []*variable
	initializers []initializer
	optimizers   []*instance
	initOptim    *target // the graph that initialises the optimizers' states
	labelVersion int     // goes up whenever a label changes, which invalidates cached paths
	checkpoints  int     // how many `checkpoint` regions have been entered

	// gradTypes collects the types of the intermediate values that `grad` differentiates by. distinctTypes is that
	// list from the first evaluation: see Program.
	gradTypes, distinctTypes []tensor.Type

	steps, depth int            // counted against maxSteps and maxDepth
	recipes      int            // how many have been recorded
	listEnds     map[*Value]int // see concat
}

// Program evaluates the file at path. It returns warnings even with an error, which is always a
// *diag.Diagnostic.
func Program(path string, opts Options) (*program.Program, []*diag.Diagnostic, error) {
	e, mistake := evaluateOnce(path, opts, nil)
	if e.gradTypes != nil {
		// The builder merges equal nodes, so a gradient by an intermediate value would include the uses of its
		// equals. Which values `grad` asks about is known only now, so evaluate again, and keep all values of their
		// types from merging.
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
		Options:       opts,
		program:       &program.Program{Ranks: opts.Ranks},
		warned:        map[string]bool{},
		modules:       map[string]*module{},
		usedSet:       map[string]bool{},
		tokenizers:    map[string]*tokenizer.Tokenizer{},
		frame:         &frame{},
		scratch:       newScratchGraph(),
		initOptim:     newTarget(),
		distinctTypes: distinctTypes,
		listEnds:      map[*Value]int{},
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

// observe tells Options.Observe that the name at `at` has the value v.
func (e *evaluator) observe(at, definition diag.Span, v Value) {
	if e.Observe == nil || !inUserFile(at) {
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
