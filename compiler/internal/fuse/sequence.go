package fuse

import (
	"cmp"
	"slices"

	"tc/compiler/internal/lower"
	"tc/internal/ir/kernel"
)

// sequence writes each group as a call, and numbers the values that need memory.
func (f *fusion) sequence(counters *lower.Value, kernels *kernel.Set) *kernel.Sequence {
	s := &kernel.Sequence{
		Calls:   make([]kernel.Call, 0, len(f.groups)),
		Buffers: make([]kernel.Buffer, 0, 2*len(f.groups)),
	}
	w := &loopWriter{counters: counters}
	buffer := func(v *lower.Value) int {
		if v.Number == 0 {
			s.Buffers = append(s.Buffers, v.Buffer)
			v.Number = len(s.Buffers)
		}
		return v.Number - 1
	}
	for _, g := range f.groups {
		outputs := f.outputs(g)
		k, args := w.kernelOf(g, outputs, kernels), &w.operands
		call := kernel.Call{Kernel: k, Scalars: slices.Clone(args.scalars), Site: cmp.Or(g.heavy, outputs[0].Def).Site}
		call.Iterations = g.ops[0].Iterations
		call.Args = make([]kernel.Arg, len(args.refs))
		for i, r := range args.refs {
			offset, _ := k.Operands[i].DType.Locate(r.Offset)
			call.Args[i] = kernel.Arg{Buffer: buffer(r.Value), Offset: offset}
		}
		for _, v := range outputs {
			call.Once = call.Once || !isTemporary(v) || !isForward(v.Def) && !isReplayable(v)
			if v.Def.Over != nil && v == v.Def.Out[0] {
				call.Overwrites = append(call.Overwrites, kernel.Alias{Read: buffer(v.Def.Over), Write: buffer(v)})
				continue
			}
			for i, r := range args.refs {
				offer := kernel.Alias{Read: call.Args[i].Buffer, Write: buffer(v)}
				if !k.Operands[i].Written && g.mayReplace(r.Value, v) && !slices.Contains(call.Reuses, offer) {
					call.Reuses = append(call.Reuses, offer)
				}
			}
		}
		s.Calls = append(s.Calls, call)
	}
	return s
}

// isReplayable reports whether a value may be computed again, even in the backward pass.
func isReplayable(v *lower.Value) bool { return v.Recast || v.Tile != nil && v.Tile.Replayable }

// mayReplace reports whether the group can store a result over an operand as it reads it.
func (g *group) mayReplace(operand, result *lower.Value) bool {
	if !isTemporary(operand) || !isTemporary(result) || operand.Next != nil {
		return false
	}
	sameSize := operand.Elements() == result.Elements() && operand.DType.Size() == result.DType.Size()
	if !sameSize || result.Def.Kind == lower.Opaque {
		return false
	}
	for _, op := range g.ops {
		for i, r := range op.In {
			if r.Value == operand && !g.sameElements(op, i, result.Def) {
				return false
			}
		}
	}
	return true
}
