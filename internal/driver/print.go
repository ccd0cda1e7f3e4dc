package driver

import (
	"fmt"
	"path/filepath"

	"tc/internal/ir/graph"
	"tc/internal/program"
)

// showPrints says what each `print` of a finished batch has seen.
func (s *Session) showPrints(b Batch) {
	for i, r := range b.Graph.Results {
		if r.Kind != graph.Summary || s.say == nil {
			continue
		}
		when := fmt.Sprint("step ", b.Step+1)
		if block := s.blockOf(b.Graph); block != s.Plan.Program.Train {
			when = fmt.Sprintf("%s, batch %d", block.Name, b.Position+1)
		} else if block.Accumulate > 1 {
			when += fmt.Sprint(", batch ", b.Position+1)
		}
		s.say("%s:%d, %s: %s", filepath.Base(r.Span.File.Name), r.Span.Line, when, r.Describe(b.Result(i)))
	}
}

func (s *Session) blockOf(g *graph.Graph) *program.Block {
	return s.Plan.Program.Routines()[s.routines[g]].Block
}
