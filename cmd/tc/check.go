package main

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"tc/internal/ir/graph"
	"tc/internal/program"
)

type checkCommand struct {
	sourceFlags
}

func (*checkCommand) Help() string {
	return "Opens no data and no weights.\n\nExample:\n\n\ttc check model.tl --set batch=32"
}

func (c *checkCommand) Run() error {
	s, err := c.open()
	if err != nil {
		return err
	}
	s.PlanOnly = true
	p, err := s.Evaluate()
	if err != nil {
		return err
	}
	counts := countParameters(p)
	_, err = fmt.Printf("%s: ok, %s: %s trained, %s frozen, %s unreached\n", s.Path, counted(counts.all(), "parameter"),
		humanize.Comma(counts[graph.Trained]),
		humanize.Comma(counts[graph.Frozen]),
		humanize.Comma(counts[graph.Unreached]))
	return err
}

// parameterCounts has the number of parameter elements that are trained, frozen and unreached.
type parameterCounts map[graph.Use]int64

func countParameters(p *program.Program) parameterCounts {
	counts := parameterCounts{}
	for _, v := range p.Vars {
		if v.Kind == graph.Parameter {
			counts[v.Use] += int64(v.Shape.Elements())
		}
	}
	return counts
}

func (c parameterCounts) all() int64 { return c[graph.Trained] + c[graph.Frozen] + c[graph.Unreached] }

// counted writes a count with its noun, as in "1 parameter" or "1,024 parameters".
func counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}
