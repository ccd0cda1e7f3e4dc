package eval

import "tc/internal/base/diag"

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

// What other work counts for against maxSteps, where evaluating one expression is one step. The weights
// only have to keep the steps roughly in proportion to the time and memory that a program takes.
const (
	stepsPerList   = 2 // besides one for each item
	stepsPerCall   = 4
	stepsPerResult = 4  // of a tensor operation
	stepsPerRecipe = 40 // for the memory that a recipe keeps

	pathBytesPerStep   = 4 // of a path that is built from labels
	visitsPerStep      = 8 // statements, bindings or nodes that a search or a walk visits
	comparisonsPerStep = 16
	bytesCopiedPerStep = 16
	labelChecksPerStep = 32
	bytesReadPerStep   = 256
)

// spend counts work against maxSteps. It also stops the evaluation if the Context has ended.
func (e *evaluator) spend(steps int) {
	if e.Context != nil {
		e.must(e.Context.Err())
	}
	e.steps += steps
	if e.steps > maxSteps {
		panic(diag.Errorf(e.at, "compiling takes more than the limit of %d steps", maxSteps).
			WithHelp("loops are unrolled when compiling; " +
				"use `scan` for a long one, tensor operations for many elements, and a block's `steps` to repeat it"))
	}
}

// descend counts one level of recursion against maxDepth. Every recursion whose depth the program decides calls it,
// and ends with e.depth--.
func (e *evaluator) descend() {
	e.spend(1)
	e.depth++
	if e.depth > maxDepth {
		panic(diag.Errorf(e.at, "values or expressions are nested more than the limit of %d deep", maxDepth))
	}
}

// reserve counts a new list against the limits.
func (e *evaluator) reserve(at diag.Span, length int) {
	checkLength(at, length)
	e.spend(length)
}

func checkLength(at diag.Span, length int) {
	if length > maxLength || length < 0 {
		panic(diag.Errorf(at, "this is longer than the limit of %d items for a list, a loop or a string", maxLength).
			WithHelp("loops are unrolled when compiling; " +
				"use `scan` for a long one, `arange` for a tensor, and a block's `steps` to repeat it"))
	}
}

const unrolledHelp = "a `for` loop is unrolled when compiling; write it with `scan`, which is compiled once"

// A loop's final size is estimated only once it has run minIterations, and made 1/minShareOfLimit of the most
// operations that are allowed.
const (
	minIterations   = 4
	minShareOfLimit = 50
)

// A loopGrowth holds the number of tensor operations when a loop began, and when its latest iteration began.
type loopGrowth struct{ first, latest int }

// operations counts the tensor operations so far, in the block or at top level, and gives their limit.
func (e *evaluator) operations() (count, limit int) {
	if e.block != nil {
		return e.block.Len(), maxNodes
	}
	return e.recipes, maxSteps / stepsPerRecipe
}

func (e *evaluator) newLoopGrowth() loopGrowth {
	count, _ := e.operations()
	return loopGrowth{count, count}
}

// checkLoopGrowth rejects a loop that would exceed the limit on operations, before it has taken the time and memory
// to get there. It assumes that each remaining iteration adds as many as the last one or the average, whichever is
// less.
func (e *evaluator) checkLoopGrowth(g *loopGrowth, done, total int, at diag.Span) {
	count, limit := e.operations()
	made, last := count-g.first, count-g.latest
	g.latest = count
	if done < minIterations || made < limit/minShareOfLimit {
		return
	}
	if expected := count + min(last, made/done)*(total-done); expected > limit {
		panic(diag.Errorf(at, "%d iterations of this loop would make about %d operations, more than the limit of %d",
			total, expected, limit).
			WithHelp(unrolledHelp))
	}
}
