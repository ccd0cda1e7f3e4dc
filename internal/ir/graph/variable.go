package graph

import (
	"maps"

	"tc/internal/ir/tensor"
)

// Read is a variable's value when the graph starts.
type Read struct{ Var *Var }

// Assign is a variable's next version. Its operands are the version before, whose place it takes,
// and the new value.
type Assign struct{ Var *Var }

// Name implements Op.
func (Read) Name() string { return "read" }

// Name implements Op.
func (Assign) Name() string { return "set" }

// Compute implements Computer.
func (Assign) Compute(in, out []tensor.Tensor) { copy(out[0].Data, in[1].Data) }

// Read is the variable's value at this point of the program.
func (b *Builder) Read(v *Var) *Node {
	if n, ok := b.current[v]; ok {
		return n
	}
	return b.add(Read{v}, v.Type)
}

// Assign gives a variable a value of its own type, without gradient.
func (b *Builder) Assign(v *Var, value *Node) {
	require(v.Equal(value.Type), "set", b.Read(v), value)
	if v.Bytes() > 0 {
		b.current[v] = b.add(Assign{v}, v.Type, b.Read(v), value)
	}
}

// VarOf returns the variable that n is a version of, or nil.
func VarOf(n *Node) *Var {
	switch op := n.Op.(type) {
	case Read:
		return op.Var
	case Assign:
		return op.Var
	}
	return nil
}

// Accumulate ends the part of a step that runs for each batch. It returns each parameter's
// gradient averaged over all ranks' batches by weight, an f32 scalar, and the variables that hold the
// sums, for the program to adopt. They start as zeros. A nil gradient stays nil.
func (b *Builder) Accumulate(params []*Var, gradients []*Node, weight *Node, ranks int) (means []*Node, sums []*Var) {
	defer func(site Site) { b.Site = site }(b.Site)
	b.Site.Stage = Backward
	before := maps.Clone(b.current)
	sum := func(name string, origin *Origin, term *Node) *Node {
		v := &Var{Name: name, Kind: Accumulator, Type: term.Type, Origin: origin}
		sums = append(sums, v)
		total := b.Apply(Add, b.Read(v), term)
		b.Assign(v, total)
		return total
	}
	total := sum("weight.sum", b.Site.Origin, weight)
	means = make([]*Node, len(gradients))
	for i, g := range gradients {
		if g != nil {
			means[i] = sum(params[i].Name+".grad", params[i].Origin, b.Apply(Mul, g, weight))
		}
	}
	b.early, b.current, b.updated = b.graph(nil), before, b.count
	b.resets = sums
	return b.means(means, total, ranks), sums
}
