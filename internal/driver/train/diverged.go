package train

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"tc/internal/base/diag"
	"tc/internal/driver"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

// A Diverged is the error of a run in which the loss, or a trained parameter, became NaN or infinite.
type Diverged struct {
	step     int           // finished steps before the one that failed
	loss     *graph.Result // nil if it is a parameter
	value    float64       // of the loss
	variable *graph.Var

	diagnostic *diag.Diagnostic
}

func (d *Diverged) Error() string { return d.diagnostic.Error() }
func (d *Diverged) Unwrap() error { return d.diagnostic }

// diverged fills in d's message, and returns d.
func (r *Run) diverged(d *Diverged) error {
	if d.loss != nil {
		d.diagnostic = diag.Errorf(d.loss.Span, "the loss is %s in step %d", classify(d.value), d.step+1)
	} else {
		d.diagnostic = diag.Errorf(spanOf(d.variable.Origin), "%s is not finite after step %d",
			d.variable.Name, d.step+1)
	}
	d.diagnostic = d.diagnostic.WithNote(diag.Span{}, "%s", r.describeSaved())
	return d
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

func allFinite(d tensor.DType, data []byte) bool {
	const exponent = 0xff << 7 // of a bf16, or of an f32's upper half; all its bits are set in an infinity or a NaN
	halves, step := tensor.As[uint16](data), d.Size()/2
	for i := step - 1; i < len(halves); i += step {
		if halves[i]&exponent == exponent {
			return false
		}
	}
	return true
}

// Explain finds the line that made the NaN or the infinity behind a failure. A run is determined by
// its saved state, so Explain repeats the steps since then, on a session from open, and watches the
// values of the last few. A run that does not fail pays nothing for this.
func (r *Run) Explain(
	p *program.Program, failure *Diverged, open func(*program.Program) (*driver.Session, error),
) (*diag.Diagnostic, error) {
	// If the bad value was already in a variable when watching began, try again from this many times further back.
	const lookBackGrowth = 16
	r.say("looking for the cause, by taking steps %d to %d again", r.firstStep()+1, failure.step+1)
	for back := 1; ; back *= lookBackGrowth {
		from := max(failure.step-back, r.firstStep())
		w := newWatcher(p, nil)
		if err := r.watch(p, w, from, failure.step, open); err != nil {
			return nil, err
		}
		found := w.loss
		if failure.loss == nil {
			found = w.carried[failure.variable]
		}
		switch {
		case found == nil:
			return nil, errors.New("the steps stayed finite when they were taken again with every value kept apart")
		case graph.Is[graph.Read](found.node) && from > r.firstStep():
			continue
		case w.sparse && len(found.node.In) > 0:
			r.say("the step is large, so tc now looks closer, at what leads up to %v", found.node.Origin)
			w = newWatcher(p, found)
			if err := r.watch(p, w, from, found.step, open); err != nil {
				return nil, err
			}
			found = cmp.Or(w.closer, found)
		}
		return found.diagnostic(), nil
	}
}

// watch takes the run's steps again up to the last, and those from the first on under the watcher.
func (r *Run) watch(
	p *program.Program, w *watcher, first, last int, open func(*program.Program) (*driver.Session, error),
) error {
	watched := *p
	if first == r.firstStep() { // so the original need not be compiled
		watched.Train = w.block
	} else {
		watched.Evals = append(slices.Clone(p.Evals), w.block)
	}
	session, err := open(&watched)
	if err != nil {
		return err
	}
	replayer := r.runnerFor(session)
	replayer.program = p // without the watched block, which must not run as one of the evaluations
	err = replayer.replay(context.Background(), last+1, w.receive, func(step int) *program.Block {
		if step >= first {
			return w.block
		}
		return p.Train
	})
	return errors.Join(err, session.Close())
}

func (c *cause) diagnostic() *diag.Diagnostic {
	n := c.node
	switch op := n.Op.(type) {
	case graph.Read:
		return diag.Errorf(spanOf(op.Var.Origin), "%s held %s before step %d", op.Var.Name, c.made.noun(), c.step+1).
			WithHelp("look at its initial value, or at the file that it was read from")
	case graph.Input:
		return diag.Errorf(c.input.Span, "input %s held %s in step %d", c.input.Name, c.made.noun(), c.step+1).
			WithHelp("remove or fill in such values in the data")
	}
	const maxCallers = 8 // "called from here" notes
	what := map[graph.Stage]string{
		graph.Forward: "this", graph.Backward: "the gradient of this", graph.Update: "this update",
	}[n.Stage]
	op := n.Op
	if graph.Is[graph.Pick](n) { // an output of a loop, or of attention
		op = n.In[0].Op
	}
	d := diag.Errorf(spanOf(n.Origin), "%s first made %s, in step %d, in the operation %s of shape %v",
		what, c.made.noun(), c.step+1, op.Name(), n.Shape)
	if c.from != nil {
		d = d.WithNote(spanOf(c.from.node.Origin), "from an infinity that is written here")
	}
	origin := n.Origin
	for depth := 0; origin != nil && origin.Caller != nil && depth < maxCallers; depth++ {
		origin = origin.Caller
		d = d.WithNote(origin.Span, "called from here")
	}
	if n.Origin != nil && n.Origin.Path != "" {
		d = d.WithNote(diag.Span{}, "in %s", n.Origin.Path)
	}
	return d.WithHelp("if values grew over several steps, lower the learning rate or give minimize a clip_norm; " +
		"else keep this operation's operands in range")
}

func spanOf(origin *graph.Origin) diag.Span {
	if origin == nil {
		return diag.Span{}
	}
	return origin.Span
}
