package main

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"tc/cpu"
	"tc/cuda"
	"tc/internal/base/diag"
	"tc/internal/driver/train"
	"tc/internal/ir/graph"
	"tc/internal/ir/launch"
	"tc/internal/runtime/device"
	"tc/internal/runtime/mpi"
)

// rankFlags say how training is spread over processes. A run has as many as its launcher started.
type rankFlags struct {
	Ranks *int `placeholder:"N" help:"Plan for one of N ranks. A run gets them from mpirun or srun."`
	Shard bool `help:"Split the optimizers' state over the ranks."`
}

const maxRanks = 1 << 20

// apply settles the flags into a source, whose .tcx may have its own.
func (f rankFlags) apply(s *source) error {
	s.Ranks, s.Shard = 1, f.Shard || s.archive.Options["shard"] == "true"
	if f.Ranks != nil {
		s.Ranks = *f.Ranks
	} else if _, err := fmt.Sscan(s.archive.Options["ranks"], &s.Ranks); err != nil {
		s.Ranks = 1
	}
	if s.Ranks < 1 || s.Ranks > maxRanks {
		return usagef("--ranks must be from 1 to %d", maxRanks)
	}
	return nil
}

// A team is this process among those that a launcher started. Its world is nil if it is alone.
type team struct {
	world  *mpi.World
	stderr *os.File // which only rank 0 uses, until another has an error of its own to tell
}

// Run joins the other ranks, if there are any. However the run ends, it ends for all of them.
func (c *runCommand) Run() error {
	if launched := mpi.Launched(); c.Ranks != nil && *c.Ranks != launched {
		return usagef("--ranks is %d, and this job has %d; ranks come from a launcher: mpirun -n %[1]d tc run ...", *c.Ranks, launched)
	}
	world, err := mpi.Join()
	if err != nil {
		return err
	}
	t := team{world, os.Stderr}
	c.Ranks, c.world = new(world.Size()), world
	if world == nil {
		return c.run(t)
	}
	err = t.settle(func() (err error) {
		defer recoverFault(&err)
		if err := t.takePlace(c); err != nil {
			return err
		}
		return c.run(t)
	}())
	world.Leave()
	return err
}

// takePlace gives the rank its share of the machine, and silences all but the first.
func (t team) takePlace(c *runCommand) error {
	if t.world.Rank() > 0 {
		null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		os.Stdout, os.Stderr = null, null
	}
	place := t.world.Place()
	gpus, _ := cuda.GPUs()
	onGPU := len(gpus) > 0 && cmp.Or(c.Target, "cuda") == "cuda"
	// A launcher that gives each rank a GPU of its own shows it no other.
	if onGPU && c.Device == nil && len(gpus) > 1 {
		if place.Locals > len(gpus) {
			return fmt.Errorf("%s has %d ranks and %d GPUs, and each rank needs its own", place.Host, place.Locals, len(gpus))
		}
		c.local = place.LocalRank
	}
	if !onGPU && c.Threads == 0 && place.Idle > place.Cores/2 {
		say("warning: the launcher has bound the ranks to %d of this machine's %d cores; `mpirun --bind-to none` lets them use all",
			place.Cores-place.Idle, place.Cores)
	}
	c.Threads = cmp.Or(c.Threads, max(1, cpu.DefaultThreads()/place.Sharers))
	return nil
}

// settle tells of a failure once, and returns the exit code. If other ranks are still at work, it
// ends the job instead. It keeps nil, and whatever a process by itself has.
func (t team) settle(err error) error {
	if t.world == nil || err == nil || errors.As(err, new(exitError)) {
		return err
	}
	if errors.Is(err, train.ErrStopped) {
		return exitError(130)
	}
	if d, ok := errors.AsType[*diag.Diagnostic](err); ok && errors.As(err, new(*train.Diverged)) {
		d.Help = "only a run of one process looks for the line that caused it; with `accumulate` it makes the same updates"
	}
	code := exitFailure
	if t.world.Rank() == 0 {
		code = complain(err)
	}
	together, repeated := t.world.Fail(err.Error())
	if t.world.Rank() > 0 {
		if !repeated {
			os.Stderr = t.stderr
			say("rank %d, on %s:", t.world.Rank(), t.world.Place().Host)
		}
		code = complain(err)
	}
	if !together {
		t.world.Abort(code)
	}
	return exitError(code)
}

// agree refuses ranks that were not given the same job. Threads and GPUs change no result, and may differ.
func (j *job) agree(program *graph.Program) error {
	if j.world == nil {
		return nil
	}
	p, text := j.planning, sha256.New()
	for _, file := range program.Files {
		fmt.Fprintf(text, "%d:%s", len(file.Text), file.Text)
	}
	facts := map[string]string{
		"their program": fmt.Sprintf("%s with the checksum %.4x", filepath.Base(p.path), text.Sum(nil)), "their version of tc": version(),
		"--target": p.flags.Target, "--arch": p.backend.arch, "--precision": p.flags.Precision, "--budget": p.flags.Budget,
		"--disable": strings.Join(j.Disable, ","), "--shard": given(&p.Shard), "--steps": given(j.Steps), "--seed": given(j.Seed),
		"--weights": j.Weights, "--out": j.Out, "--only": j.Only, "--save-every": given(&j.SaveEvery),
		"--resume": given(&j.Resume), "--overwrite": given(&j.Overwrite), "--profile": given(&j.Profile),
		"CUDA_LAUNCH_BLOCKING": os.Getenv("CUDA_LAUNCH_BLOCKING"),
	}
	for name, value := range p.Set {
		facts["--set "+name] = value
	}
	return j.world.Agree(facts)
}

// buildOnce has the first rank of each machine fill the cache of kernels, while the others wait.
func (j *job) buildOnce(launches *launch.Program) {
	if j.world == nil {
		return
	}
	if place := j.world.Place(); place.LocalRank == 0 && place.Locals > 1 && j.planning.archive.Objects == nil {
		_, _ = j.planning.backend.build(launches) // every rank meets a failure again as it opens its device
	}
	j.world.Barrier()
}

func given[T any](flag *T) string {
	if flag == nil {
		return ""
	}
	return fmt.Sprint(*flag)
}

// peers is nil for a process by itself.
func (f deviceFlags) peers() device.Peers {
	if f.world == nil {
		return nil
	}
	return f.world
}
