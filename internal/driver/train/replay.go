package train

import (
	"context"
	"errors"

	"tc/internal/driver"
	"tc/internal/program"
)

// replay starts from the saved state, or from the initial values, and takes the steps up to a number again.
// The session's variables must be zeros. blockFor gives the train block of each step.
func (r runner) replay(
	ctx context.Context, steps int, receive func(driver.Batch) error, blockFor func(step int) *program.Block,
) error {
	if err := r.initVariables(); err != nil {
		return err
	}
	batches := r.feed(r.program.Train, r.firstBatch(r.firstStep()), r.firstBatch(steps))
	pipe := &pipeline{runner: r, feed: batches, receive: receive}
	defer pipe.feed.stop()
	for step := r.firstStep(); step < steps && ctx.Err() == nil; step++ {
		for _, eval := range r.program.Evals {
			if isDue(eval, step) && changesVariables(eval) {
				if err := r.runEval(ctx, eval, step, pipeline{receive: receive}); err != nil {
					return err
				}
			}
		}
		if err := errors.Join(pipe.step(blockFor(step), step), pipe.drain()); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// A dataError is a batch that could not be read, or that had an index out of range.
type dataError struct {
	error
	unused bool // nothing of its step, or of its evaluation, has changed a variable
}

func (e *dataError) Unwrap() error { return e.error }

// saveBefore saves the state after the last step that an error in the data did not touch, and returns that error.
func (t *trainer) saveBefore(ctx context.Context, bad *dataError) error {
	if t.program.Train == nil || t.step == t.firstStep() {
		return bad.error
	}
	var err error
	if !bad.unused || t.evaluated {
		err = t.undoBadStep(ctx)
	}
	if err == nil {
		err = errors.Join(t.save(), t.saveWeights())
	}
	if err != nil {
		t.say("warning: the state after step %d was not saved: %v; %s", t.step, err, t.describeSaved())
	} else {
		t.say("saved the state after step %d; once the error is mended, go on with --resume --out %s", t.step,
			t.Folder())
	}
	return bad.error
}

// undoBadStep brings back the variables of the last finished step. A bad index is found only once its
// step has run, and no copy is kept of what that step replaced.
func (t *trainer) undoBadStep(ctx context.Context) error {
	t.say("a batch has an error, so steps %d to %d are taken again to save their state", t.firstStep()+1, t.step)
	if err := t.session.Reset(); err != nil {
		return err
	}
	if t.rankSync != nil {
		ctx = context.WithoutCancel(ctx) // the ranks could not agree on where to stop
	}
	discard := func(driver.Batch) error { return nil }
	return t.replay(ctx, t.step, discard, func(int) *program.Block { return t.program.Train })
}
