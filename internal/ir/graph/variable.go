package graph

import (
	"maps"

	"tc/internal/ir/tensor"
)

// A Var is a tensor that persists between steps.
type Var struct {
	Name        string // its path, unique in the program
	Root        string // an expression for the top-level model that holds it, or for itself; "" if that has no name
	Kind        VarKind
	tensor.Type // as stored; its nodes have the type that is computed in
	Origin      *Origin
	Use         Use // of a parameter

	// Whole is set for an optimizer's state that is split over the ranks, and is its shape before the split.
	// Each rank has the next Shape.Elements() of its elements, and the last ranks may have padding.
	Whole tensor.Shape
}

// A VarKind says where a variable is saved and how reports count it.
type VarKind int

// The kinds of variable.
const (
	Parameter      VarKind = iota
	State                  // saved with the weights
	OptimizerState         // saved for a resume only
	Accumulator            // sums over the batches of one update; never saved
)

// Use says what training does with a parameter.
type Use int

// The uses.
const (
	Frozen    Use = iota // no optimizer has it
	Unreached            // an optimizer has it, but no loss depends on it
	Trained
)

// Read is a variable's value when the graph starts.
type Read struct{ Var *Var }

// Assign is a variable's next version. Its operands are the version before, whose place it takes,
// and the new value. That may be a part, which replaces the positions from Start on along Axis. The
// version has the nearest values that the variable can store.
type Assign struct {
	Var         *Var
	Axis, Start int
}

// Name implements Op.
func (Read) Name() string { return "read" }

// Name implements Op.
func (Assign) Name() string { return "set" }

// Compute implements Computer.
func (a Assign) Compute(in, out []tensor.Tensor) {
	if in[1].Equal(out[0].Type) {
		copy(out[0].Data, in[1].To(a.Var.DType).To(out[0].DType).Data)
		return
	}
	copy(out[0].Data, in[0].Data)
	a.Part().walk(out[0].Shape, in[1].Shape, func(i, at int) { out[0].Set(at, a.Var.DType.Round(in[1].At(i))) })
}

// Part is where a value that is smaller than the variable goes.
func (a Assign) Part() Slice { return Slice{a.Axis, a.Start, 1} }

// Read is the variable's value at this point of the program.
func (b *Builder) Read(v *Var) *Node {
	if n, ok := b.current[v]; ok {
		return n
	}
	return b.add(Read{v}, v.Computed())
}

// Assign gives a variable a value of its own type, without gradient.
func (b *Builder) Assign(v *Var, value *Node) {
	require(v.Computed().Equal(value.Type), "set", b.Read(v), value)
	if v.Bytes() > 0 {
		b.current[v] = b.add(Assign{Var: v}, value.Type, b.Read(v), value)
	}
}

// AssignPart returns the version of a variable that follows another, with a part of it replaced.
func (b *Builder) AssignPart(version, part *Node, axis, start int) *Node {
	return b.add(Assign{VarOf(version), axis, start}, version.Type, version, part)
}

// VarOf returns the variable that n is a version of, or nil.
func VarOf(n *Node) *Var {
	switch op := n.Op.(type) {
	case Read:
		return op.Var
	case Assign:
		return op.Var
	case AssignBlocks:
		return op.Var
	}
	return nil
}

// Aside calls assign, and returns the graph of all assignments so far. It then undoes those that assign made,
// so that the Builder goes on without them.
func (b *Builder) Aside(assign func()) *Graph {
	before := maps.Clone(b.current)
	assign()
	g := b.graph(nil)
	b.current = before
	return g
}

func (r Read) wellTyped(n *Node) bool { return len(n.In) == 0 && n.Equal(r.Var.Computed()) }

func (a Assign) wellTyped(n *Node) bool {
	return len(n.In) == 2 && VarOf(n.In[0]) == a.Var && n.Equal(a.Var.Computed()) &&
		(n.Equal(n.In[1].Type) || a.Part().selects(n, n.In[1]))
}

func (Read) passesGradient(int) bool   { return false }
func (Assign) passesGradient(int) bool { return false }
