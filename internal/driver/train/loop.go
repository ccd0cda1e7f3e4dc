package train

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"tc/internal/driver"
	"tc/internal/format/export"
	"tc/internal/format/tokenizer"
	"tc/internal/ir/graph"
	"tc/internal/program"
	"tc/internal/runtime/offload"
)

// saveInterval is how often the state is saved without --save-every.
const saveInterval = 10 * time.Minute

// A trainer is the training loop: it takes steps, evaluates, logs and saves.
type trainer struct {
	runner
	step      int  // finished steps
	evaluated bool // an eval block has changed a variable since the last step

	rankSync   *rankSync
	journal    *journal
	progress   *progress
	tokenizers map[string]*tokenizer.Tokenizer // by path
	times      stepTimes
	contest    contest
}

func (t *trainer) run(ctx context.Context) error {
	if err := t.begin(); err != nil {
		return err
	}
	err := t.train(ctx)
	t.progress.clear()
	if err == nil {
		err = t.finish(ctx)
	}
	if errors.Is(err, context.Canceled) {
		err = t.interrupted(ctx)
	}
	if bad, ok := errors.AsType[*dataError](err); ok {
		err = t.saveBefore(ctx, bad)
	}
	if closing := t.journal.close(); err == nil {
		err = closing
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG) {
		return fmt.Errorf("%w\n  %s; make room, then go on with --resume", err, t.describeSaved())
	}
	if errors.As(err, new(*offload.Error)) {
		return fmt.Errorf("%w\n  %s", err, t.describeSaved())
	}
	return err
}

// begin initialises the variables, and opens the logs. It changes the folder only once the variables are ready.
func (t *trainer) begin() (err error) {
	if err := t.checkEvals(); err != nil {
		return err
	}
	if err := t.initVariables(); err != nil {
		return err
	}
	t.contest = t.openContest()
	if !t.writesFolder() {
		t.progress = newProgress(t.options, t.step, t.steps)
		t.journal, err = nullJournal()
		return err
	}
	t.folder.begun = true
	if t.saved == nil {
		if err := t.folder.clear(t.options.Weights); err != nil {
			return err
		}
	}
	if !t.schema.IsEmpty() {
		if err := t.WriteJSON(classesFile, t.schema); err != nil {
			return err
		}
	}
	if t.base != nil {
		if err := t.WriteJSON(export.BaseFile, t.base); err != nil {
			return err
		}
	}
	t.progress = newProgress(t.options, t.step, t.steps)
	t.journal, err = t.openJournal()
	return err
}

// train takes the steps. It submits them without a break, and drains the pipeline only where the
// variables must not change: to save them, or to evaluate.
func (t *trainer) train(ctx context.Context) error {
	if t.step == t.steps {
		return nil
	}
	block := t.program.Train
	pipe := &pipeline{
		runner:  t.runner,
		sync:    t.rankSync,
		feed:    t.feed(block, t.firstBatch(t.step), t.firstBatch(t.steps)),
		receive: t.gatherResults(block, t.receiver()),
	}
	defer pipe.feed.stop()
	for lastSave := t.rankSync.now(); t.step < t.steps; {
		if err := t.evaluateDue(ctx); err != nil || t.contest.over {
			return err
		}
		t.times.start()
		save, first := false, t.step == t.firstStep() // the first step is timed separately
		for next, pause := t.step, false; !pause; {
			if err := pipe.step(block, next); err != nil {
				return err
			}
			next++
			if every := t.options.SaveEvery; every > 0 {
				save = next%every == 0
			} else {
				save = t.rankSync.now().Sub(lastSave) >= saveInterval
			}
			pause = first || save || next == t.steps || ctx.Err() != nil ||
				slices.ContainsFunc(t.program.Evals, func(b *program.Block) bool { return isDue(b, next) })
		}
		if err := pipe.drain(); err != nil {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if save {
			if err := t.save(); err != nil {
				return err
			}
			lastSave = t.rankSync.now()
		}
	}
	return nil
}

// receiver returns the function that handles each training batch's results. It checks that the loss is
// finite, and after the last batch of an update it counts the step and logs the reports.
func (t *trainer) receiver() func(driver.Batch) error {
	block := t.program.Train
	tally, terms := newTally(block), &termsCheck{}
	return func(b driver.Batch) error {
		for i, result := range b.Graph.Results {
			if result.Kind == graph.Loss && !finite(b.Result(i).At(0)) {
				return t.diverged(&Diverged{step: t.step, loss: &b.Graph.Results[i], value: b.Result(i).At(0)})
			}
		}
		tally.add(b)
		if warning := terms.add(b); warning != "" {
			t.progress.clear()
			t.say("%s", warning)
		}
		if v := block.VariantOf(b.Graph); v == nil || v.Role != program.Full {
			return nil
		}
		terms.endUpdate()
		t.step++
		t.evaluated = false
		t.times.lap()
		reports := tally.take()
		if err := t.journal.add(block.Name, t.step, reports); err != nil {
			return err
		}
		t.journal.mark()
		t.progress.update(block.Name, t.step, reports)
		return nil
	}
}

// isDue reports whether an eval block runs after this many finished steps.
func isDue(block *program.Block, step int) bool {
	return block.Every > 0 && step > 0 && step%block.Every == 0
}

// evaluateDue runs the evaluations between two steps. Once one of them has changed a variable,
// there is no state to save until the next step has ended, so an interruption waits for that.
func (t *trainer) evaluateDue(ctx context.Context) error {
	spoilsState := func(b *program.Block) bool { return isDue(b, t.step) && changesVariables(b) }
	if t.mayEnd() && slices.ContainsFunc(t.program.Evals, spoilsState) {
		if err := t.save(); err != nil {
			return err
		}
	}
	for _, block := range t.program.Evals {
		if !isDue(block, t.step) {
			continue
		}
		if changesVariables(block) {
			ctx = context.WithoutCancel(ctx)
		}
		if err := t.evaluate(ctx, block, t.options.Progress); err != nil {
			return err
		}
	}
	return nil
}

func changesVariables(block *program.Block) bool { return len(block.Main().Assigns) > 0 }

// finish saves the state, runs every eval block a last time, and writes the weights.
func (t *trainer) finish(ctx context.Context) error {
	if err := t.save(); err != nil {
		return err
	}
	for _, block := range t.program.Evals {
		if t.contest.over && isDue(block, t.step) {
			continue // it has just run
		}
		if err := t.evaluate(ctx, block, t.options.Results); err != nil {
			return err
		}
	}
	t.announceBest()
	return t.saveWeights()
}

// interrupted saves what has been done, and returns the cause.
func (t *trainer) interrupted(ctx context.Context) error {
	if t.program.Train != nil {
		if err := t.save(); err != nil {
			return err
		}
		if err := t.saveWeights(); err != nil {
			return err
		}
		t.say("stopped, and saved the state after step %d; go on with --resume --out %s", t.step, t.Folder())
	}
	return context.Cause(ctx)
}
