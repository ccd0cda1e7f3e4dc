package eval

import "tc/internal/base/diag"

const unrolledHelp = "loops are unrolled when compiling; use fewer iterations, or operations on whole tensors"

// A loop is judged by its pace once it has run this many iterations and used this share of a limit.
const (
	paceIterations = 4
	paceShare      = 50
)

// A pace is how many tensor operations there were when a loop began, and when its latest iteration did.
type pace struct{ first, latest int }

// operations counts the tensor operations so far, in the block or at top level, and gives their limit.
func (e *evaluator) operations() (count, limit int) {
	if e.block != nil {
		return e.block.Len(), maxNodes
	}
	return e.recipes, maxSteps / recipeSteps
}

func (e *evaluator) newPace() pace {
	count, _ := e.operations()
	return pace{count, count}
}

// checkPace refuses a loop that is heading past the limit, before it has taken the time and memory to get there.
func (e *evaluator) checkPace(p *pace, done, total int, at diag.Span) {
	count, limit := e.operations()
	made, last := count-p.first, count-p.latest
	p.latest = count
	if done < paceIterations || made < limit/paceShare {
		return
	}
	if expected := count + min(last, made/done)*(total-done); expected > limit {
		panic(diag.Errorf(at, "%d iterations of this loop would make about %d operations, more than the limit of %d", total, expected, limit).
			WithHelp(unrolledHelp))
	}
}
