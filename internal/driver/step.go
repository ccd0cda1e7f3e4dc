package driver

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

// Inputs are a batch's tensors, in the order of its block's `input` lines.
type Inputs []tensor.Tensor

// Values are a batch's reports and outputs, by name. They belong to the caller.
type Values map[string]tensor.Tensor

// Step takes one training step, given the number of finished steps, and waits for it. It needs as many
// batches as the train block accumulates, and returns the values of each.
func (s *Session) Step(finished int, batches ...Inputs) ([]Values, error) {
	block := s.Plan.Program.Train
	if block == nil {
		return nil, errors.New("the program has no train block")
	}
	if len(batches) != block.Accumulate {
		return nil, fmt.Errorf("a step of %s takes %d batches, not %d", block.Name, block.Accumulate, len(batches))
	}
	all := make([]Values, len(batches))
	for i, inputs := range batches {
		var err error
		if all[i], err = s.run(block, finished, i, inputs); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// Evaluate runs one batch of an eval block, at a position in its evaluation, and waits for it.
func (s *Session) Evaluate(name string, finished, position int, inputs Inputs) (Values, error) {
	evals := s.Plan.Program.Evals
	i := slices.IndexFunc(evals, func(b *program.Block) bool { return b.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("the program has no eval block %q", name)
	}
	return s.run(evals[i], finished, position, inputs)
}

func (s *Session) run(block *program.Block, step, position int, inputs Inputs) (Values, error) {
	if s.Waiting() > 0 {
		return nil, errors.New("an earlier batch has not been pulled")
	}
	types, data := make([]tensor.Type, len(inputs)), make([][]byte, len(inputs))
	for i, input := range inputs {
		if len(input.Data) != input.Bytes() {
			return nil, fmt.Errorf("input %d is %v, which takes %d bytes, not %d", i, input.Type, input.Bytes(),
				len(input.Data))
		}
		types[i], data[i] = input.Type, input.Data
	}
	variant := block.For(position, func(g *graph.Graph) bool {
		return slices.EqualFunc(g.Inputs, types, func(f graph.Field, t tensor.Type) bool { return f.Equal(t) })
	})
	if variant == nil {
		return nil, fmt.Errorf("%s does not take the inputs %v", block.Name, types)
	}
	b, err := s.runAndWait(Batch{Graph: variant.Graph, Step: step, Position: position}, data)
	if err != nil {
		return nil, err
	}
	values := Values{}
	for i, r := range b.Graph.Results {
		if r.Kind == graph.Mean || r.Kind == graph.Total || r.Kind == graph.Output {
			values[r.Name] = tensor.Tensor{Type: r.Node.Type, Data: bytes.Clone(b.Results[i])}
		}
	}
	return values, nil
}

func (s *Session) runAndWait(b Batch, inputs [][]byte) (Batch, error) {
	if err := s.Push(b, inputs); err != nil {
		return b, err
	}
	return s.Pull()
}
