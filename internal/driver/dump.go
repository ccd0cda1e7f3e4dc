package driver

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"tc/compiler"
	"tc/internal/driver/build"
	"tc/internal/ir/graph"
	"tc/internal/program"
)

// Dump returns the text of each form that the program takes, by file name. A routine has a folder, with its
// graph as it was built and after each pass, then its kernels, and then its plan: the least one, if
// the budget is refused.
func (c *Compiler) Dump() (map[string]string, error) {
	files, written := map[string]string{}, map[string]int{}
	add := func(routine, form string, print func(io.Writer) error) {
		var text strings.Builder
		_ = print(&text) // writing to a Builder cannot fail
		folder := strings.Trim(notInNames.ReplaceAllString(routine, "-"), "-")
		files[fmt.Sprintf("%s/%02d-%s.txt", folder, written[routine], form)] = text.String()
		written[routine]++
	}
	addGraph := func(routine, pass string, g *graph.Graph) {
		add(routine, pass, func(w io.Writer) error { return graph.Print(w, g, (*graph.Origin).String) })
	}
	p, _, err := compiler.Load(c.Path, c.Source.Source, func(pass string, p *program.Program) {
		for _, r := range p.Routines() {
			addGraph(r.Name, pass, r.Graph)
		}
	})
	if err != nil {
		return nil, err
	}
	options := c.build
	options.Watch = addGraph
	plan, err := build.New(p, options)
	if refusal, ok := errors.AsType[*build.BudgetError](err); ok {
		plan = refusal.Least
	} else if err != nil {
		return files, err
	}
	for _, r := range plan.Routines {
		add(r.Name, "kernels", r.Sequence.Print)
		add(r.Name, "plan", r.Print)
	}
	return files, err
}

// notInNames matches the characters of a routine's name that its folder's name leaves out.
var notInNames = regexp.MustCompile(`[^\pL\pN_]+`)
