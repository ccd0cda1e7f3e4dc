package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"time"

	"tc/internal/base/host"
	"tc/internal/driver"
	"tc/internal/driver/build"
	"tc/internal/driver/train"
	"tc/internal/program"
	"tc/internal/tools/profile"
)

type runCommand struct {
	sourceFlags
	planFlags
	Threads   int     `placeholder:"N" help:"${threads_help}"`
	Steps     *int    `placeholder:"N" help:"Train to this step, instead of the program's."`
	Weights   string  `placeholder:"FILE" help:"Initial values, by the names that weights.safetensors uses."`
	Out       string  `placeholder:"DIR" help:"Where the results go: a new folder under runs/ by default."`
	Save      string  `placeholder:"all|trained" help:"Which weights to write: all, or only those that change."`
	SaveEvery int     `placeholder:"STEPS" help:"How often to save the state: every ten minutes by default."`
	Resume    bool    `xor:"old" help:"Go on with the run in --out."`
	Overwrite bool    `xor:"old" help:"Replace the run in --out."`
	Only      string  `placeholder:"BLOCK" help:"Run one train or eval block alone."`
	Seed      *uint64 `placeholder:"N" help:"Fixes initial values, shuffling and every random draw: 0 by default."`
	Profile   bool    `help:"${profile_help}"`
}

func (*runCommand) Help() string {
	return "FILE may be a .tcx. Ctrl-C saves the state, and --resume goes on to the same bits.\n\nExamples:\n\n" +
		"\ttc run model.tl --steps 5000 --budget 2GiB --out runs/first\n" +
		"\ttc run model.tl --out runs/first --resume\n" +
		"\ttc run model.tl --weights runs/first/weights.safetensors --only sample"
}

// Validate is called by kong.
func (c *runCommand) Validate() error {
	switch {
	case c.Steps != nil && (*c.Steps < 0 || *c.Steps > math.MaxInt32):
		return fmt.Errorf("--steps must be from 0 to %d", math.MaxInt32)
	case c.Save != "" && c.Save != train.SaveAll && c.Save != train.SaveTrained:
		return fmt.Errorf("--save is all or trained, not %q", c.Save)
	case c.SaveEvery < 0:
		return errors.New("--save-every cannot be negative")
	case c.Threads < 0:
		return errors.New("--threads cannot be negative")
	case c.Resume && c.Out == "":
		return errors.New("--resume needs --out, the folder of the run to go on with")
	}
	return nil
}

// heapBytes is the limit on Go's memory. It keeps the process within 100 MiB of its arena, with room
// for its code and the threads' scratch.
const heapBytes = 72 << 20

// A job is one `tc run`, once it has been planned.
type job struct {
	*runCommand
	process   process
	compiler  *driver.Compiler
	run       *train.Run
	program   *program.Program
	plan      *build.Plan
	gpu       *driver.GPUUsage // nil on the host
	compiling time.Duration    // in the front end, the planner and the back end's compiler
}

func (c *runCommand) run(self process) (err error) {
	host.KeepHeapSmall(heapBytes)
	j := &job{runCommand: c, process: self}
	begun := time.Now()
	options := c.options()
	options.Threads, options.World = c.Threads, self.world
	if j.compiler, j.program, err = c.compile(options); err != nil {
		return err
	}
	j.compiling = time.Since(begun)
	if err := j.checkRanksAgree(); err != nil {
		return err
	}
	j.run, err = train.Open(j.program, train.Options{
		Out: c.Out, Resume: c.Resume, Overwrite: c.Overwrite, Save: c.Save, SaveEvery: c.SaveEvery,
		Weights: c.Weights, Only: c.Only, Steps: c.Steps, Seed: c.Seed, World: self.world,
		Results: os.Stdout, Progress: os.Stderr, Terminal: isTerminal(os.Stderr),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, j.run.Close()) }()
	if err := j.compiler.SetPrecision(j.run.Precision(c.Precision, j.compiler.Options.Precision)); err != nil {
		return err
	}
	session, err := j.load()
	if err != nil {
		return err
	}
	err = j.train(session)
	if failure, ok := errors.AsType[*train.Diverged](err); ok {
		return j.explain(failure)
	}
	return err
}

// load plans the part of the program that will run, and puts it on a device.
func (j *job) load() (s *driver.Session, err error) {
	defer func(begun time.Time) { j.compiling += time.Since(begun) }(time.Now())
	// Now that the data is open, the size of each evaluation's last batch is known. A short one needs its own graph.
	if short := j.run.ShortBatches(j.program); len(short) > 0 {
		j.compiler.ShortBatch, j.program = short, nil
		if j.program, err = j.compiler.Evaluate(); err != nil {
			return nil, err
		}
	}
	j.program = j.run.Select(j.program)
	if j.plan, err = j.compiler.LaunchesHere(j.program); err != nil {
		return nil, err
	}
	say("%s", describe(j.compiler, j.plan))
	if s, err = j.compiler.Open(j.plan); err != nil {
		return nil, err
	}
	j.gpu = s.GPU()
	if j.gpu != nil && j.gpu.Refused > 0 {
		say("warning: cuBLAS has no algorithm for %s on this GPU, so tc's own kernels do them, which may be slower",
			counted(int64(j.gpu.Refused), "matrix product"))
	}
	return s, nil
}

// train runs the job in a session, writes the profile and the summary, and closes the session.
func (j *job) train(s *driver.Session) (err error) {
	defer func() { err = errors.Join(err, s.Close()) }()
	var recorder *profile.Recorder
	if j.Profile { // on every rank, since an NCCL call must be inside a CUDA graph on all ranks or on none
		recorder = profile.Record(s)
		if recorder == nil {
			return usagef("--profile times kernels, and --target %s has none", j.compiler.Options.Target)
		}
	}
	stopped := interruptible(func(ctx context.Context) error { return j.run.Train(ctx, s) })
	// Report a failure before closing the device, which may wait for the other ranks.
	stopped = j.process.reportFailure(stopped)
	// A run that a signal stopped still gets its profile and its summary.
	bySignal := errors.As(stopped, new(exitError)) && stopped != exitError(exitFailure)
	if stopped != nil && !bySignal {
		return stopped
	}
	if recorder != nil && j.process.world.Rank() == 0 {
		trace := filepath.Join(j.run.Folder(), train.TraceFile)
		err := errors.Join(recorder.Report(os.Stdout), j.run.WriteResult(train.TraceFile, recorder.WriteTrace))
		if err != nil {
			return err
		}
		say("open %s in Perfetto for the launches in order", trace)
	}
	if err := j.summarise(); err != nil {
		return err
	}
	return stopped
}

// explain reports a NaN or an infinity in training, and then finds the source line that caused it.
func (j *job) explain(failure *train.Diverged) error {
	printError(failure)
	cause, err := j.run.Explain(j.program, failure, func(watched *program.Program) (*driver.Session, error) {
		plan, err := j.compiler.LaunchesHere(watched)
		// Watching values takes more memory, so the budget may no longer be enough.
		if over, ok := errors.AsType[*build.BudgetError](err); ok && j.compiler.Options.Budget != "" {
			plan, err = over.Least, nil
		}
		if err != nil {
			return nil, err
		}
		return j.compiler.Open(plan)
	})
	if err != nil {
		return fmt.Errorf("the cause was not found: %v", err)
	}
	return cause
}
