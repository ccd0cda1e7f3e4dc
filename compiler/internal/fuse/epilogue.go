package fuse

// This file decides whether the target accepts a loop as the epilogue of a product. See kernel.Epilogue.

import (
	"slices"

	"tc/compiler/internal/lower"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// epilogueOf is what the target lets follow a heavy operation in its kernel.
func (f *fusion) epilogueOf(heavy *lower.Op) kernel.Epilogue {
	if heavy != f.lastHeavy {
		f.lastHeavy, f.lastEpilogue = heavy, f.target.Epilogue(heavy.Heavy(&operands{}))
	}
	return f.lastEpilogue
}

// finishProducts gives a product the addition or the ReLU that rounds it, where the target takes no longer epilogue.
// In the next loop instead, that would need the product in memory as f32.
func (f *fusion) finishProducts() {
	for _, g := range f.groups {
		if g.heavy == nil || g.heavy.Kind != lower.Product || len(g.heavy.Out[0].Readers) != 1 ||
			g.heavy.Out[0].DType != tensor.F32 {
			continue
		}
		reader := f.groupOf[g.heavy.Out[0].Readers[0].ID]
		if reader.heavy == nil && reader.stored() == tensor.BF16 && f.epilogueOf(g.heavy) == kernel.AddRelu {
			f.hoist(g, reader)
		}
	}
}

// targetAccepts reports whether the target can run g as one kernel. inside reports whether an operation is in g.
func (f *fusion) targetAccepts(g *group, inside func(*lower.Op) bool) bool {
	if g.heavy == nil {
		return true
	}
	switch f.epilogueOf(g.heavy) {
	case kernel.AnyLoop:
		return true
	case kernel.AddRelu:
		return g.isAddRelu(inside)
	}
	return false
}

// isAddRelu reports whether a product's group has the form of kernel.AddRelu, or will have once
// its bias is converted.
func (g *group) isAddRelu(inside func(*lower.Op) bool) bool {
	if g.ops[0] != g.heavy {
		return false
	}
	value, rest := g.heavy.Out[0], g.ops[1:]
	for _, fn := range []graph.Fn{graph.Add, graph.Relu} {
		if len(rest) == 0 || rest[0].Kind != lower.Apply || rest[0].Fn != fn {
			continue
		}
		op := rest[0]
		readsValue := slices.ContainsFunc(op.In, func(r lower.Ref) bool { return r.Value == value })
		if !readsValue || value.Def.Rounds || op.Scattered || escapes(value, inside) {
			return false
		}
		value, rest = op.Out[0], rest[1:]
	}
	if len(rest) > 0 {
		return false
	}
	addend := g.addend()
	if addend == nil {
		return true
	}
	return addend.Value != nil && addend.Value != g.heavy.Out[0] &&
		(g.isBias(addend) || isDense(addend.Strides, g.ops[1].Axes) && addend.Value.DType == value.DType)
}

// addend is what a group of that form adds to its product, or nil.
func (g *group) addend() *lower.Ref {
	if len(g.ops) < 2 || g.ops[1].Fn != graph.Add {
		return nil
	}
	in := g.ops[1].In
	if in[0].Value == g.heavy.Out[0] {
		return &in[1]
	}
	return &in[0]
}

// isBias reports whether an addend is a vector along the last axis. It must fill an aligned load.
func (g *group) isBias(addend *lower.Ref) bool {
	strides := g.axes.restate(addend.Strides, g.ops[1].Axes)
	last := len(strides) - 1
	return strides[last] == 1 && !slices.ContainsFunc(strides[:last], func(s int) bool { return s != 0 }) &&
		g.axes[last].Size*g.stored().Size() >= kernel.AlignedBytes
}

// stored is the element type of the group's last result.
func (g *group) stored() tensor.DType { return g.ops[len(g.ops)-1].Out[0].DType }

// convertBiases copies each bias of a kernel.AddRelu that has the wrong type, or is not aligned.
// The products of one phase share a copy.
func (f *fusion) convertBiases() {
	type conversion struct {
		value         *lower.Value
		offset, count int
		to            tensor.DType
		phase         graph.Phase
	}
	copies := map[conversion]*lower.Value{}
	groups := make([]*group, 0, len(f.groups))
	for _, g := range f.groups {
		if bias := f.biasToConvert(g); bias != nil {
			c := conversion{bias.Value, bias.Offset, g.axes[len(g.axes)-1].Size, g.stored(), g.heavy.Phase}
			if copies[c] == nil {
				t := tensor.Type{DType: c.to, Shape: tensor.Shape{c.count}}
				op := lower.Convert(c.value, c.offset, t, g.ops[1].Site)
				own := &group{ops: []*lower.Op{op}, axes: op.Axes, position: g.position}
				op.ID, f.groupOf = len(f.groupOf), append(f.groupOf, own)
				copies[c], groups = op.Out[0], append(groups, own)
			}
			bias.Value, bias.Offset = copies[c], 0
			bias.Value.Readers = append(bias.Value.Readers, g.ops[1])
		}
		groups = append(groups, g)
	}
	f.groups = groups
}

// biasToConvert returns the group's bias if the target cannot read it as it is, and otherwise nil.
func (f *fusion) biasToConvert(g *group) *lower.Ref {
	if g.heavy == nil || g.addend() == nil || f.epilogueOf(g.heavy) != kernel.AddRelu {
		return nil
	}
	bias := g.addend()
	fits := bias.Value.DType == g.stored() && !bias.Value.Unaligned &&
		bias.Offset*g.stored().Size()%kernel.AlignedBytes == 0
	if fits || !g.isBias(bias) {
		return nil
	}
	return bias
}
