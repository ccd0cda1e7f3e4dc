package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"tc/internal/base/diag"
	"tc/internal/driver/train"
	"tc/internal/runtime/mpi"
)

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
	c.Ranks = new(world.Size())
	if world == nil {
		return c.run(t)
	}
	err = t.settle(func() (err error) {
		defer recoverFault(&err)
		if err := t.silence(); err != nil {
			return err
		}
		return c.run(t)
	}())
	world.Leave()
	return err
}

// silence stops the output of every rank but the first.
func (t team) silence() error {
	if t.world.Rank() == 0 {
		return nil
	}
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	os.Stdout, os.Stderr = null, null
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
func (j *job) agree() error {
	if j.team.world == nil {
		return nil
	}
	c, text := j.compiler, sha256.New()
	for _, file := range j.program.Files {
		fmt.Fprintf(text, "%d:%s", len(file.Text), file.Text)
	}
	facts := map[string]string{
		"their program": fmt.Sprintf("%s with the checksum %.4x", filepath.Base(c.Path), text.Sum(nil)), "their version of tc": version(),
		"--target": c.Options.Target, "--arch": c.Options.Arch, "--precision": c.Options.Precision, "--budget": c.Options.Budget,
		"--disable": strings.Join(j.Disable, ","), "--shard": given(&c.Shard), "--steps": given(j.Steps), "--seed": given(j.Seed),
		"--weights": j.Weights, "--out": j.Out, "--only": j.Only, "--save-every": given(&j.SaveEvery),
		"--resume": given(&j.Resume), "--overwrite": given(&j.Overwrite), "--profile": given(&j.Profile),
		"CUDA_LAUNCH_BLOCKING": os.Getenv("CUDA_LAUNCH_BLOCKING"),
	}
	for name, value := range c.Set {
		facts["--set "+name] = value
	}
	return j.team.world.Agree(facts)
}

func given[T any](flag *T) string {
	if flag == nil {
		return ""
	}
	return fmt.Sprint(*flag)
}
