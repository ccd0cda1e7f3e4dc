package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"tc/cpu"
	"tc/cuda"
	"tc/internal/base/host"
	"tc/internal/driver"
	"tc/internal/driver/build"
	"tc/internal/runtime/mpi"
	"tc/internal/tools/report"
)

type planCommand struct {
	sourceFlags
	planFlags
	GPU      string `placeholder:"CARD" help:"${gpu_help}"`
	Memory   bool   `help:"Report on memory. It is the only report, so this may be left out."`
	JSON     bool   `help:"Print one JSON object."`
	HTML     string `placeholder:"FILE" help:"Write a page with pictures of the plan, which needs no network."`
	Why      string `placeholder:"FILE:LINE|PATH" help:"${why_help}"`
	Fit      string `placeholder:"CONST" help:"${fit_help}"`
	Only     string `placeholder:"BLOCK" help:"Plan one train or eval block alone, as tc run --only does."`
	WithText bool   `hidden:"" help:"Put the report's text into the JSON, for the Python package."`
	Tradeoff bool   `help:"Tabulate budget against extra time."`
}

func (*planCommand) Help() string {
	return "Allocates no arena, opens no data, and needs no GPU and no C compiler.\n\nExamples:\n\n" +
		"\ttc plan --memory model.tl --budget 2GiB\n" +
		"\ttc plan --memory net.pt2\n" +
		"\ttc plan --memory model.tl --why model.tl:24\n" +
		"\ttc plan --memory model.tl --fit batch --budget 8GiB\n" +
		"\ttc plan --memory model.tl --gpu h100 --precision bf16"
}

// A planReport is the result of `tc plan`, and the object that --json prints.
type planReport struct {
	*report.Memory
	*driver.Estimate
	Assumed   string          `json:"assumed,omitempty"` // of a .pt2 by itself
	Text      string          `json:"text,omitempty"`
	Target    string          `json:"target"`
	Precision string          `json:"precision"`
	Ranks     int             `json:"ranks"`
	Sent      int             `json:"sent_bytes"` // by each rank, in a step
	Fit       *driver.Fitted  `json:"fit,omitempty"`
	Why       *[]report.Story `json:"why,omitempty"`
	Tradeoff  []report.Point  `json:"tradeoff,omitempty"`
}

func (c *planCommand) Run() error {
	options := c.options()
	options.GPU, options.Only, options.PlanOnly = c.GPU, c.Only, true
	compiler, p, err := c.compile(options)
	if err != nil {
		return err
	}
	if c.HTML != "" {
		if err := planPage.checkOutput(p, "--html", c.HTML); err != nil {
			return err
		}
	}
	r := planReport{Target: compiler.Options.Target, Precision: compiler.Options.Precision, Ranks: compiler.Ranks}
	if c.Fit != "" {
		if r.Fit, err = compiler.Fit(p, c.Fit); err != nil {
			return c.drawRefused(compiler, err)
		}
		if p, err = compiler.Evaluate(); err != nil {
			return err
		}
	}
	plan, err := compiler.Plan(p)
	if err != nil {
		return c.drawRefused(compiler, err)
	}
	r.Memory, r.Sent, r.Estimate = report.New(plan), plan.Sent(), compiler.Estimate(plan)
	r.Outside = overheads(compiler, plan)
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
		if err := c.draw(r.Memory, describe(compiler, plan), compiler.Limit(plan), r.Tradeoff); err != nil {
			return err
		}
	}
	r.Assumed = compiler.Assumed
	if c.WithText {
		r.Text = c.text(describe(compiler, plan), r)
	}
	if c.JSON {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		return encoder.Encode(r)
	}
	_, err = fmt.Print(c.text(describe(compiler, plan), r))
	return err
}

func (c *planCommand) draw(m *report.Memory, title string, budget int, tradeoff []report.Point) error {
	page := func(w io.Writer) error { return m.WriteHTML(w, title, budget, tradeoff) }
	if err := host.Replace(c.HTML, page); err != nil {
		return err
	}
	say("wrote %s", c.HTML)
	return nil
}

// drawRefused writes the page of the least plan, if a failure is that of the budget. It returns the failure.
func (c *planCommand) drawRefused(compiler *driver.Compiler, failure error) error {
	over, refused := errors.AsType[*build.BudgetError](failure)
	if !refused || c.HTML == "" {
		return failure
	}
	tradeoff, err := report.Tradeoff(over.Least)
	if err == nil {
		err = c.draw(report.New(over.Least), describe(compiler, over.Least), over.Budget, tradeoff)
	}
	if err != nil {
		say("error: %v", err)
	}
	return failure
}

// text answers the question that was asked, or gives the whole report if none was.
func (c *planCommand) text(headline string, r planReport) string {
	text := headline + "\n"
	if r.Assumed != "" {
		text += r.Assumed + "\n"
	}
	if r.Estimate != nil {
		text += r.Estimate.String() + "\n"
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

// overheads estimates the memory that a run takes outside its arena.
func overheads(c *driver.Compiler, plan *build.Plan) (outside []report.Overhead) {
	running, compiling := driver.ProcessBytes(plan)
	add := func(what string, bytes int) { outside = append(outside, report.Overhead{What: what, Bytes: bytes}) }
	add("the tc process, its kernels and its batches, on the host", running)
	if compiling > 0 {
		add("what the compiler takes beyond all this and the arena, before the first step", compiling)
	}
	images, tokenizers := driver.ReadingBytes(plan)
	if tokenizers > 0 {
		add("the tokenizer, on the host", tokenizers)
	}
	if images > 0 {
		add("decoding images of up to 12 megapixels, at most, on the host", images)
	}
	if c.Ranks > 1 {
		add("MPI and its buffers, on the host", mpi.ScratchBytes)
	}
	if c.Options.Target == "cuda" {
		add("the CUDA context and libraries, on the GPU; a run measures it", driver.ContextBytes)
		if plan.Launch.Offloaded > 0 && c.Options.Offload == driver.OffloadHost {
			add("the second space, pinned on the host", plan.Launch.Offloaded)
		} else if plan.Launch.Offloaded > 0 {
			add("pinned buffers between the GPU and the file", 2*cuda.RelayBytes)
		}
	} else {
		add("scratch for each thread, at most", cpu.ScratchBytes)
	}
	return outside
}
