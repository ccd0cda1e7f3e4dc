package driver

import (
	"bytes"
	"fmt"
	"path/filepath"

	"tc/internal/ir/graph"
	"tc/internal/program"
)

// runPrints runs what the `print`s of a batch show. That comes before the batch changes the variables.
func (s *Session) runPrints(b Batch, inputs [][]byte) (*Batch, error) {
	b.Graph = s.prints[b.Graph]
	for i := range s.waiting { // the device gives results in order
		if err := s.collectEarly(&s.waiting[i]); err != nil {
			return nil, err
		}
	}
	if err := s.submit(b, inputs); err != nil {
		return nil, err
	}
	return &b, s.collectEarly(&b)
}

// collectEarly gives a batch a copy of its results, which lasts while others run.
func (s *Session) collectEarly(b *Batch) error {
	if b.collected {
		return nil
	}
	results, err := s.device.Collect()
	b.Results, b.collected = make([][]byte, len(results)), true
	for i, result := range results {
		b.Results[i] = bytes.Clone(result)
	}
	return err
}

// showPrints says what each `print` has seen, given the result of runPrints.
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
