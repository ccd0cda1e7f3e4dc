// Package train runs a program on a device: it fills the variables, feeds the blocks their data, and keeps
// the run's folder. A run that is stopped at any moment can resume from that folder, with identical results.
package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"tc/internal/base/diag"
	"tc/internal/driver"
	"tc/internal/format/data"
	"tc/internal/format/export"
	"tc/internal/ir/graph"
	"tc/internal/program"
	"tc/internal/runtime/mpi"
)

// Options are the choices of one run.
type Options struct {
	Out               string // the folder; "" for a new one under runs/
	Resume, Overwrite bool
	Weights           string  // initial values
	Only              string  // the one block to run; "" for all
	Seed              *uint64 // nil: as in the run that is resumed, else 0
	Save              string  // SaveAll or SaveTrained; "": as in the run that is resumed, else all
	SaveEvery         int     // steps; 0 saves by the clock

	// Steps is the step to train to. If it is nil, the program's number applies, unless the run that is
	// resumed was given a number that is higher, or that it has not reached yet.
	Steps *int

	World *mpi.World // the other ranks, if there are any

	Results  io.Writer // the closing reports, and what print_text prints
	Progress io.Writer
	Terminal bool // Progress can show a bar
}

// Which variables go in the files of weights.
const (
	SaveAll     = "all"
	SaveTrained = "trained" // those that a block changes
)

// A Run is one training run: its locked folder, and its open data and weights.
type Run struct {
	options Options
	folder  *folder
	saved   *state // what a resume starts from; nil at the beginning
	seed    uint64
	steps   int // the step at which training ends
	schema  data.Schema
	sources map[string]data.Source // by block
	weights *driver.Weights
	base    *export.Base // nil if the program loads no model
	frozen  frozen
	summary Summary

	precision    string
	fingerprints map[string]uint32 // of the sources and the data, by what a warning calls them
	setByOthers  map[string]bool   // the variables that only the eval blocks which --only leaves out change
	looksOnly    bool              // --resume --only takes no step, so all that the run wrote must stay
}

// A Summary is what a run did.
type Summary struct {
	Step     int           // finished training steps, those before a resume included
	StepTime time.Duration // the median, without the first step unless it is the only one
	Seed     uint64
	Save     string
	Best     *Score // of the weights in BestFile; nil if the run keeps none
}

// Open checks the folder, the saved state, the weights and the data, so that a mistake in them is found
// before the program is planned. Nothing that the folder holds changes until Train.
func Open(p *program.Program, options Options) (*Run, error) {
	r := &Run{options: options, sources: map[string]data.Source{}}
	if err := r.open(p); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Run) open(whole *program.Program) (err error) {
	if len(whole.Blocks()) == 0 {
		return fmt.Errorf("%s has no train or eval block, so there is nothing to run", whole.Files[0].Name)
	}
	if err := driver.CheckOnly(whole, r.options.Only); err != nil {
		return err
	}
	p := r.Select(whole)
	if r.isLeader() {
		if r.folder, err = claimFolder(whole, p, r.options); err == nil && r.options.Resume {
			err = r.resume(whole, p)
		}
	}
	if err := r.shareFolder(err); err != nil {
		return err
	}
	if err := r.openWeights(whole); err != nil {
		return err
	}
	r.options.Save = cmp.Or(r.options.Save, SaveAll)
	if r.options.Seed != nil {
		r.seed = *r.options.Seed
	}
	if err := r.chooseSteps(p); err != nil {
		return err
	}
	if r.saved != nil && r.options.Only != "" {
		r.looksOnly = r.steps == r.saved.Step && (p.Train == nil || r.saved.HasWeights)
		r.setByOthers = setByOtherEvals(whole, r.options.Only)
	}
	r.base = export.BaseOf(whole, r.wasGiven)
	if err := r.openData(whole, p); err != nil {
		return err
	}
	if err := r.takeFingerprints(p); err != nil {
		return err
	}
	return r.agreeOnData()
}

// warnOfUntrained warns if an eval block by itself reads parameters that only training would have given a use.
func (r *Run) warnOfUntrained(p *program.Program) {
	if p.Train != nil || r.options.Only == "" {
		return
	}
	var names []string
	for _, n := range p.Evals[0].Main().Nodes() {
		if read, ok := n.Op.(graph.Read); ok && read.Var.Use == graph.Trained && !r.weights.Has(read.Var) {
			names = append(names, read.Var.Name)
		}
	}
	if names != nil {
		r.say("warning: %s runs with the untrained initial values of %s; give --weights FILE, or --resume --out FOLDER",
			r.options.Only, diag.List(names, ", "))
	}
}

// wasGiven reports whether a frozen variable's value came from --weights. A state holds just those of the frozen ones.
func (r *Run) wasGiven(v *graph.Var) bool {
	if r.saved != nil && r.saved.file != nil {
		return r.saved.file.Lookup(v.Name) != nil
	}
	return r.weights != nil && r.weights.Given(v) != nil
}

// writesFolder reports whether this process keeps the run's logs, weights and summary.
func (r *Run) writesFolder() bool { return r.isLeader() && !r.looksOnly }

// Select returns the part of a program that the run needs, which is the part to plan.
func (r *Run) Select(p *program.Program) *program.Program {
	p = p.Apart(func(v, _ *graph.Var) bool { return r.frozen.Apart[v.Name] })
	if r.options.Only == "" {
		return p
	}
	return p.Only(r.options.Only, func(v *graph.Var) bool { return r.frozen.Given[v.Name] })
}

// chooseSteps sets the step at which training ends; see Options.Steps.
func (r *Run) chooseSteps(p *program.Program) error {
	if s := r.saved; r.options.Steps == nil && s != nil && s.Steps != nil {
		if paused := p.Train != nil && s.Step == *s.Steps && s.Step < p.Train.Steps; !paused {
			r.options.Steps = s.Steps
		}
	}
	switch {
	case p.Train == nil:
		r.steps = r.firstStep()
	case r.options.Steps != nil:
		r.steps = *r.options.Steps
	default:
		r.steps = p.Train.Steps
	}
	if r.steps < r.firstStep() {
		return fmt.Errorf("the run in %s is at step %d, past the %d steps asked for; give --steps %d or more",
			r.Folder(), r.firstStep(), r.steps, r.firstStep())
	}
	return nil
}

// firstStep is how many steps had finished when the state was last saved.
func (r *Run) firstStep() int {
	if r.saved == nil {
		return 0
	}
	return r.saved.Step
}

// Train runs a session to the end of training. The session's program must come from Select, and have
// been evaluated with the run's ShortBatches. If the context ends first, Train saves the state and returns
// the context's cause. If a loss is not finite, the error is a *Diverged.
func (r *Run) Train(ctx context.Context, s *driver.Session) error {
	t := &trainer{runner: r.runnerFor(s), step: r.firstStep()}
	t.rankSync, ctx = newRankSync(ctx, r.options.World)
	err := t.run(ctx)
	r.summary = Summary{Step: t.step, StepTime: t.times.median(), Seed: r.seed, Save: r.options.Save,
		Best: t.contest.kept}
	return err
}

// Summary describes the last call of Train.
func (r *Run) Summary() Summary { return r.summary }

// Folder is where the run's files go.
func (r *Run) Folder() string { return r.folder.dir }

// Close releases the files and the folder, which it removes if it is new and the run never began.
func (r *Run) Close() error {
	err := errors.Join(r.weights.Close(), r.saved.close())
	for _, source := range r.sources {
		err = errors.Join(err, source.Close())
	}
	return errors.Join(err, r.folder.release())
}

func (r *Run) say(format string, args ...any) {
	_, _ = fmt.Fprintf(r.options.Progress, format+"\n", args...)
}
