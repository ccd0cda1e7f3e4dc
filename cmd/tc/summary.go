package main

import (
	"fmt"
	"os"

	"tc/internal/base/host"
	"tc/internal/driver"
	"tc/internal/driver/train"
	"tc/internal/ir/launch"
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
	Offloaded  int     `json:"offloaded_bytes"`
	Moved      int     `json:"moved_bytes"`
	PeakRSS    int     `json:"peak_rss_bytes"`
	StepMS     float64 `json:"step_ms"`
	CompileS   float64 `json:"compile_s"`

	Best *train.Score     `json:"best,omitempty"`
	GPU  *driver.GPUUsage `json:"gpu,omitempty"`
}

// summaryFormat is the version of run.json's format.
const summaryFormat = 1

// summarise writes run.json, and prints the planned memory beside the measured.
func (j *job) summarise() error {
	done, c := j.run.Summary(), j.compiler
	s := summary{
		Format: summaryFormat, Version: version(), Program: c.Path, Target: c.Options.Target, Command: os.Args[1:],
		Flags: map[string]any{
			"set": c.Set, "budget": c.Options.Budget, "precision": c.Options.Precision,
			"steps": j.Steps, "weights": j.Weights, "only": j.Only, "seed": done.Seed,
			"out": j.run.Folder(), "save": done.Save, "save_every": j.SaveEvery, "resume": j.Resume,
			"threads": c.Options.Threads, "profile": j.Profile, "ranks": c.Ranks, "shard": c.Shard,
			"offload": c.Options.Offload, "offload_budget": c.Options.OffloadBudget,
		},
		Steps: done.Step, Arena: j.plan.Arena, Unbudgeted: j.plan.Unbudgeted, Recompute: j.plan.Recompute,
		Offloaded: j.plan.Launch.Offloaded, Moved: j.plan.Moved[launch.In] + j.plan.Moved[launch.Out],
		PeakRSS: host.PeakMemory(), StepMS: done.StepTime.Seconds() * 1e3, CompileS: j.compiling.Seconds(), GPU: j.gpu,
		Best: done.Best,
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
		say("on %s: the arena %s + the context and any other process %s = %s, as nvidia-smi will show",
			s.GPU.Name, host.Size(s.Arena), host.Size(s.GPU.Context), host.Size(s.GPU.Used))
	}
	say("the results are in %s", j.run.Folder())
	return nil
}
