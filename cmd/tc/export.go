package main

import (
	"cmp"
	"fmt"
	"path/filepath"

	"tc/internal/driver/train"
	"tc/internal/format/export"
)

type exportCommand struct {
	Folder string `arg:"" name:"run" help:"The folder of a run whose program loads a published model."`
	Format string `required:"" enum:"peft,transformers" help:"peft for a LoRA adapter, or transformers."`
	Out    string `short:"o" placeholder:"DIR" help:"A new or empty folder: RUN/FORMAT by default."`
	Last   bool   `help:"Take the last weights, even if the run has kept the best."`
	Base   string `placeholder:"DIR" help:"The published model, if it has moved since the run."`
}

func (*exportCommand) Help() string {
	return "Needs neither the program nor Python.\n\nExamples:\n\n" +
		"\ttc export runs/first --format peft\n\ttc export runs/first --format transformers --out my-model"
}

func (c *exportCommand) Run() (err error) {
	r := export.Request{
		Format: export.Format(c.Format), Out: cmp.Or(c.Out, filepath.Join(c.Folder, c.Format)),
		Say: say,
	}
	if r.Base, err = export.ReadBase(c.Folder); err != nil {
		return err
	}
	if c.Base != "" {
		if r.Base.Path, err = filepath.Abs(c.Base); err != nil {
			return err
		}
	}
	r.Weights = train.WeightsIn(c.Folder, r.Base.KeepsBest && !c.Last)
	schema, err := train.ReadSchema(c.Folder)
	if err != nil {
		return err
	}
	r.Classes = schema.Classes
	if err := export.Write(r); err != nil {
		return err
	}
	_, err = fmt.Printf("wrote %s from %s\n", r.Out, r.Weights)
	return err
}
