package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"

	"tc/cpu"
	"tc/internal/base/host"
	"tc/internal/runtime/mpi"
	"tc/internal/tools/report"
)

type planCommand struct {
	sourceFlags
	planFlags
	cardFlag
	Memory   bool   `help:"Report on memory. It is the only report, so this may be left out."`
	JSON     bool   `help:"Print one JSON object."`
	HTML     string `placeholder:"FILE" help:"Write a page with pictures of the plan, which needs no network."`
	Why      string `placeholder:"FILE:LINE|PATH" help:"Say who made a line's or a model's tensors, who needs them, and when they are freed."`
	Fit      string `placeholder:"CONST" help:"Find the largest value of a const that fits the budget, or else the free memory."`
	Tradeoff bool   `help:"Tabulate budget against extra time."`
}

func (*planCommand) Help() string {
	return "Allocates no arena, opens no data, and needs no GPU and no C compiler.\n\nExamples:\n\n" +
		"\ttc plan --memory model.tl --budget 2GiB\n" +
		"\ttc plan --memory model.tl --why model.tl:24\n" +
		"\ttc plan --memory model.tl --fit batch --budget 8GiB\n" +
		"\ttc plan --memory model.tl --gpu h100 --precision bf16"
}

// planReport is all that `tc plan` can say.
type planReport struct {
	*report.Memory
	*estimate
	Target    string          `json:"target"`
	Precision string          `json:"precision"`
	Ranks     int             `json:"ranks"`
	Sent      int             `json:"sent_bytes"` // by each rank, in a step
	Fit       *fitted         `json:"fit,omitempty"`
	Why       *[]report.Story `json:"why,omitempty"`
	Tradeoff  []report.Point  `json:"tradeoff,omitempty"`
}

func (c *planCommand) Run() error {
	card, err := c.chooseCard(&c.planFlags)
	if err != nil {
		return err
	}
	p, err := c.prepare(c.sourceFlags, func(*backend) error { return nil })
	if err != nil {
		return err
	}
	program, err := p.evaluate()
	if err != nil {
		return err
	}
	r := planReport{Target: p.flags.Target, Precision: p.flags.Precision}
	if c.Fit != "" {
		if r.Fit, err = p.fitConst(program, c.Fit); err != nil {
			return err
		}
		if program, err = p.evaluate(); err != nil {
			return err
		}
	}
	plan, err := p.plan(program)
	if err != nil {
		return err
	}
	r.Memory, r.Ranks, r.Sent = report.New(plan), p.Ranks, plan.Sent()
	r.Outside = p.overheads()
	if card != nil {
		r.estimate = estimateOn(card, plan)
	}
	if c.Why != "" {
		stories, err := r.Memory.Why(c.Why)
		if err != nil {
			return usagef("--why: %v", err)
		}
		r.Why = &stories
	}
	if c.Tradeoff || c.HTML != "" {
		if r.Tradeoff, err = report.Tradeoff(plan); err != nil {
			return err
		}
	}
	if c.HTML != "" {
		title, budget := p.describe(program, plan), p.options.Budget.Limit(plan.Unbudgeted)
		if err := host.Replace(c.HTML, func(w io.Writer) error { return r.WriteHTML(w, title, budget, r.Tradeoff) }); err != nil {
			return err
		}
		say("wrote %s", c.HTML)
	}
	if c.JSON {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		return encoder.Encode(r)
	}
	_, err = fmt.Print(c.text(p.describe(program, plan), r))
	return err
}

// text answers the question that was asked, or gives the whole report if none was.
func (c *planCommand) text(headline string, r planReport) string {
	text := headline + "\n"
	if r.estimate != nil {
		text += r.estimate.String() + "\n"
	}
	if r.Fit != nil {
		text = r.Fit.String() + "\n\n" + text
	}
	if r.Why != nil {
		text += "\n" + report.Tell(c.Why, *r.Why)
	}
	if c.Tradeoff {
		text += report.TradeoffTable(r.Tradeoff)
	}
	if r.Why == nil && !c.Tradeoff {
		text += "\n" + r.Memory.String()
	}
	return text
}

func (p *planning) overheads() []report.Overhead {
	const process = 48 << 20
	outside := []report.Overhead{{What: "the tc process, its kernels and its batches, on the host", Bytes: process}}
	if p.Ranks > 1 {
		outside = append(outside, report.Overhead{What: "MPI and its buffers, on the host", Bytes: mpi.ScratchBytes})
	}
	if p.backend.arch != "" {
		return append(outside, report.Overhead{What: "the CUDA context and libraries, on the GPU; a run measures it", Bytes: contextBytes})
	}
	return append(outside, report.Overhead{What: "scratch for each thread, at most", Bytes: cpu.ScratchBytes})
}
