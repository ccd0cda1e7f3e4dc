package main

import (
	"fmt"
	"os"

	"tc/internal/base/host"
	"tc/internal/driver/train"
)

// A summary is the content of run.json.
type summary struct {
	Format  int            `json:"format"`
	Version string         `json:"version"`
	Program string         `json:"program"`
	Target  string         `json:"target"`
	Flags   map[string]any `json:"flags"`
	Command []string       `json:"command"`

	Steps      int     `json:"steps"`
	Arena      int     `json:"arena_bytes"`
	Unbudgeted int     `json:"unbudgeted_bytes"`
	Recompute  float64 `json:"recompute"`
	PeakRSS    int     `json:"peak_rss_bytes"`
	StepMS     float64 `json:"step_ms"`
	CompileS   float64 `json:"compile_s"`

	GPU *gpuSummary `json:"gpu,omitempty"`
}

const summaryFormat = 1

// summarise writes run.json, and sets the planned memory against the measured.
func (j *job) summarise() error {
	done, p := j.run.Summary(), j.planning
	s := summary{
		Format: summaryFormat, Version: version(), Program: p.path, Target: p.flags.Target, Command: os.Args[1:],
		Flags: map[string]any{
			"set": p.Set, "budget": p.flags.Budget, "precision": p.flags.Precision, "steps": j.Steps, "weights": j.Weights, "out": j.run.Folder(),
			"save_every": j.SaveEvery, "resume": j.Resume, "only": j.Only, "threads": j.Threads, "seed": done.Seed, "profile": j.Profile,
			"ranks": p.Ranks, "shard": p.Shard,
		},
		Steps: done.Step, Arena: j.plan.Arena, Unbudgeted: j.plan.Unbudgeted, Recompute: j.plan.Recompute,
		PeakRSS: host.PeakMemory(), StepMS: done.StepTime.Seconds() * 1e3, CompileS: j.compile.Seconds(), GPU: j.gpu,
	}
	if err := j.run.WriteJSON(train.SummaryFile, s); err != nil {
		return err
	}
	speed := ""
	if done.StepTime > 0 {
		speed = fmt.Sprintf("%s a step; ", train.Duration(done.StepTime))
	}
	say("%splanned an arena of %s; the whole process peaked at %s", speed, host.Size(s.Arena), host.Size(s.PeakRSS))
	if s.GPU != nil {
		say("%v", s.GPU)
	}
	say("the results are in %s", j.run.Folder())
	return nil
}
