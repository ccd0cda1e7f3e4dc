package main

// This file is the part of `tc run` that deals with MPI: joining the job, checking that every rank
// was given the same one, and reporting a failure once.

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"tc/internal/base/diag"
	"tc/internal/driver"
	"tc/internal/driver/train"
	"tc/internal/runtime/mpi"
)

// A process is this rank of an MPI job.
type process struct {
	world  *mpi.World // nil if no launcher started other ranks
	stderr *os.File   // the real standard error, kept so that a silenced rank can report an error of its own
}

// Run joins the other ranks, if there are any. However the run ends, it ends for all of them.
func (c *runCommand) Run() error {
	if launched := mpi.Launched(); c.Ranks != nil && *c.Ranks != launched {
		return usagef("--ranks is %d, and this job has %d; ranks come from a launcher: mpirun -n %[1]d tc run ...",
			*c.Ranks, launched)
	}
	world, err := mpi.Join()
	if err != nil {
		return err
	}
	p := process{world, os.Stderr}
	c.Ranks = new(world.Size())
	if world == nil {
		return c.run(p)
	}
	err = p.reportFailure(func() (err error) {
		defer recoverFault(&err)
		if err := p.silence(); err != nil {
			return err
		}
		return c.run(p)
	}())
	world.Leave()
	return err
}

// silence stops the output of every rank but the first.
func (p process) silence() error {
	if p.world.Rank() == 0 {
		return nil
	}
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	os.Stdout, os.Stderr = null, null
	return nil
}

// reportFailure prints an error once for the whole job, and returns its exit code as an exitError. If
// other ranks are still working, it aborts the job instead. It returns err unchanged if that is nil or
// already reported, or if there are no other ranks.
func (p process) reportFailure(err error) error {
	if p.world == nil || err == nil || errors.As(err, new(exitError)) {
		return err
	}
	if errors.Is(err, train.ErrStopped) {
		return exitError(exitSignal + syscall.SIGINT)
	}
	if d, ok := errors.AsType[*diag.Diagnostic](err); ok && errors.As(err, new(*train.Diverged)) {
		d.Help = "only a run of one process looks for the line that caused it; " +
			"with `accumulate` it makes the same updates"
	}
	code := exitFailure
	own := !errors.Is(err, train.ErrElsewhere)
	if p.world.Rank() == 0 && own {
		code = printError(err)
	}
	together, repeated := p.world.Fail(err.Error())
	if p.world.Rank() > 0 && own {
		if !repeated {
			os.Stderr = p.stderr
			say("rank %d, on %s:", p.world.Rank(), p.world.Place().Host)
		}
		code = printError(err)
	}
	if !together {
		p.world.Abort(code)
	}
	return exitError(code)
}

// checkRanksAgree fails unless all ranks have the same program and flags. Threads and GPUs change no
// result, so they may differ.
func (j *job) checkRanksAgree() error {
	if j.process.world == nil {
		return nil
	}
	c, text := j.compiler, sha256.New()
	for _, file := range j.program.Files {
		fmt.Fprintf(text, "%d:%s", len(file.Text), file.Text)
	}
	offload := c.Options.Offload
	if offload != "" && offload != driver.OffloadHost {
		offload = "a folder" // each may have its own disk
	}
	facts := map[string]string{
		"their program":        fmt.Sprintf("%s with the checksum %.4x", filepath.Base(c.Path), text.Sum(nil)),
		"their version of tc":  version(),
		"--target":             c.Options.Target,
		"--arch":               c.Options.Arch,
		"--precision":          c.Options.Precision,
		"--budget":             c.Options.Budget,
		"--offload":            offload,
		"--offload-budget":     c.Options.OffloadBudget,
		"--offload-bandwidth":  c.Options.OffloadBandwidth,
		"--disable":            strings.Join(j.Disable, ","),
		"--shard":              flagText(&c.Shard),
		"--steps":              flagText(j.Steps),
		"--seed":               flagText(j.Seed),
		"--weights":            j.Weights,
		"--out":                j.Out,
		"--only":               j.Only,
		"--save":               j.Save,
		"--save-every":         flagText(&j.SaveEvery),
		"--resume":             flagText(&j.Resume),
		"--overwrite":          flagText(&j.Overwrite),
		"--profile":            flagText(&j.Profile),
		"CUDA_LAUNCH_BLOCKING": os.Getenv("CUDA_LAUNCH_BLOCKING"),
	}
	for name, value := range c.Set {
		facts["--set "+name] = value
	}
	return j.process.world.Agree(facts)
}

func flagText[T any](flag *T) string {
	if flag == nil {
		return ""
	}
	return fmt.Sprint(*flag)
}
