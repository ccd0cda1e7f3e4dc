package interp

import (
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// runLoop evaluates a loop's body for each position, and returns the last carries and the stacks.
func runLoop(loop graph.Loop, in []tensor.Tensor, types []tensor.Type) []tensor.Tensor {
	out := make([]tensor.Tensor, len(types))
	copy(out, in[:loop.Carries])
	var roots []*graph.Node
	for i, r := range loop.Graph().Results {
		roots = append(roots, r.Node)
		if i >= loop.Carries {
			out[i] = tensor.New(types[i])
		}
	}
	for i := range loop.Count {
		position := i
		if loop.Reverse {
			position = loop.Count - 1 - i
		}
		row := func(t tensor.Tensor) []byte {
			bytes := len(t.Data) / loop.Count
			return t.Data[position*bytes:][:bytes]
		}
		results := evaluate(roots, nil, func(n *graph.Node) []byte {
			switch input, ok := n.Op.(graph.Input); {
			case !ok:
				return row(in[loop.CountersInput()])
			case input.Field < loop.Carries:
				return out[input.Field].Data
			case input.Field < loop.Carries+loop.Slices:
				return row(in[input.Field])
			default:
				return in[input.Field].Data
			}
		})
		copy(out, results[:loop.Carries])
		for k := loop.Carries; k < len(out); k++ {
			copy(row(out[k]), results[k].Data)
		}
	}
	return out
}
