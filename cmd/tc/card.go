package main

import (
	"fmt"
	"strconv"
	"time"

	"tc/codegen/cu"
	"tc/cuda"
	"tc/internal/driver/build"
)

// contextBytes is an estimate of what the CUDA context and the libraries take of a GPU.
const contextBytes = 512 << 20

// cardFlag names a GPU that need not be at hand.
type cardFlag struct {
	GPU string `placeholder:"CARD" help:"Plan for a card such as h100, a100 or rtx4090, and estimate a step's time on it. It sets --arch, and --budget unless that is given."`
}

// chooseCard sets the flags that follow from the card, and returns that, or nil if none is named.
func (f cardFlag) chooseCard(flags *planFlags) (*cu.Card, error) {
	if f.GPU == "" {
		return nil, nil
	}
	card, err := cu.FindCard(f.GPU)
	if _, notNumber := strconv.Atoi(f.GPU); err != nil && notNumber == nil {
		return nil, usagef("--gpu takes a card's name, such as h100; --device chooses one of this machine's GPUs")
	}
	switch {
	case err != nil:
		return nil, usagef("--gpu: %v", err)
	case flags.Target != "" && flags.Target != "cuda":
		return nil, usagef("--gpu is for --target cuda, not %s", flags.Target)
	case flags.Arch != "" && flags.Arch != card.Arch.String():
		return nil, usagef("--gpu %s is %v, and --arch says %s; leave one out", card.Name, card.Arch, flags.Arch)
	}
	flags.Target, flags.Arch = "cuda", card.Arch.String()
	if flags.Budget == "" {
		flags.Budget = strconv.Itoa(card.Memory - contextBytes - cuda.Headroom)
	}
	return &card, nil
}

// An estimate is a step's time on a card, worked out from its published rates.
type estimate struct {
	GPU    string  `json:"gpu"`
	StepMS float64 `json:"estimated_step_ms"`

	ranks int
}

func estimateOn(card *cu.Card, plan *build.Plan) *estimate {
	seconds := make([]float64, len(plan.Launch.Kernels))
	for i, k := range plan.Launch.Kernels {
		seconds[i] = card.Seconds(k, plan.Launch.Precision)
	}
	e := &estimate{GPU: card.Name, ranks: plan.Program.Ranks}
	for r, runs := range plan.Step() {
		for _, l := range plan.Launch.Routines[r.Graph].Launches {
			e.StepMS += 1e3 * float64(runs) * seconds[l.Kernel]
		}
	}
	return e
}

func (e *estimate) String() string {
	step, unit := time.Duration(e.StepMS*float64(time.Millisecond)), time.Duration(1)
	for step/unit >= 100 { // two digits are more than it deserves
		unit *= 10
	}
	text := fmt.Sprintf("A step would take about %v on the %s. That is an estimate from the card's published rates, not a measurement",
		step.Round(unit), e.GPU)
	if e.ranks > 1 {
		text += ", and it leaves out the network"
	}
	return text + "."
}
