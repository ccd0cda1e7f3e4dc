package driver

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"tc/codegen/cu"
	"tc/cuda"
	"tc/internal/driver/build"
)

// ContextBytes is an estimate of what the CUDA context and the libraries take of a GPU.
const ContextBytes = 512 << 20

// resolveCard sets the target, the architecture and the default budget from the card that --gpu names.
func (c *Compiler) resolveCard() error {
	o := &c.Options
	if o.GPU == "" {
		return nil
	}
	if _, err := strconv.Atoi(o.GPU); err == nil {
		return badOption("--gpu takes a card's name, such as h100; --device chooses one of this machine's GPUs")
	}
	card, err := cu.FindCard(o.GPU)
	switch {
	case err != nil:
		return badOption("--gpu: %v", err)
	case o.Target != "" && o.Target != "cuda":
		return badOption("--gpu is for --target cuda, not %s", o.Target)
	case o.Arch != "" && o.Arch != card.Arch.String():
		return badOption("--gpu %s is %v, and --arch says %s; leave one out", card.Name, card.Arch, o.Arch)
	}
	c.card, o.Target, o.Arch = &card, "cuda", card.Arch.String()
	o.Budget = cmp.Or(o.Budget, strconv.Itoa(card.Memory-ContextBytes-cuda.Headroom))
	return nil
}

// An Estimate is a step's time on a card, worked out from its published rates.
type Estimate struct {
	GPU    string  `json:"gpu"`
	StepMS float64 `json:"estimated_step_ms"`

	ranks int
}

// Estimate returns nil unless the options name a card.
func (c *Compiler) Estimate(plan *build.Plan) *Estimate {
	if c.card == nil {
		return nil
	}
	seconds := make([]float64, len(plan.Launch.Kernels))
	for i, k := range plan.Launch.Kernels {
		seconds[i] = c.card.Seconds(k, plan.Launch.Precision)
	}
	e := &Estimate{GPU: c.card.Name, ranks: c.Ranks}
	for r, runs := range plan.Step() {
		e.StepMS += 1e3 * float64(runs) * r.Schedule.Delay
		for _, l := range plan.Launch.Routines[r.Number].Launches {
			e.StepMS += 1e3 * float64(runs) * l.Sum(seconds)
		}
	}
	return e
}

func (e *Estimate) String() string {
	step, unit := time.Duration(e.StepMS*float64(time.Millisecond)), time.Duration(1)
	for step/unit >= 100 { // round to two significant digits, since it is only an estimate
		unit *= 10
	}
	text := fmt.Sprintf("A step would take about %v on the %s. "+
		"That is an estimate from the card's published rates, not a measurement", step.Round(unit), e.GPU)
	if e.ranks > 1 {
		text += ", and it leaves out the network"
	}
	return text + "."
}
