package kernel

import (
	"fmt"

	"tc/internal/ir/tensor"
)

// Repeat is the kernel of a graph.Loop. It has no source: its call has Iterations, whose own calls do the work.
type Repeat struct {
	Count int
	// Work is its FLOPs, recomputation included. That depends on the budget, so it is no part of the kernel's text.
	Work float64 `json:"-"`
}

// Name implements Heavy.
func (*Repeat) Name() string { return "repeat" }

// Kind implements Heavy.
func (*Repeat) Kind() string { return "repeat" }

// Sizes implements Heavy.
func (r *Repeat) Sizes() string { return fmt.Sprint(r.Count, " times") }

// FLOPs implements Heavy.
func (r *Repeat) FLOPs() float64 { return r.Work }

// Iterations are what the call of a Repeat does. They reach memory only through that call's operands and workspace.
//
// A loop whose residuals go to one backward loop writes them to a tape, an operand with a slot for each iteration.
// Under a budget the tape has fewer slots, and the backward loop runs the forward one's body again to fill them.
type Iterations struct {
	Count   int
	Reverse bool
	Body    *Sequence
	// Inputs and Results are where the body's homes of those kinds lie. The first inputs are the carries, which the
	// body changes in place, and which therefore have no result.
	Inputs, Results []Port
	Carries         []Carry

	Tape      int // the operand that it writes its residuals to, or that it reads Source's from, or -1
	SlotBytes int // of a tape that it writes

	// Source is the loop whose tape it reads, or nil. The operands from FirstReplayed on are there only to run that
	// loop again. Replayed is Source.Inputs, with the numbers of those operands.
	Source        *Iterations
	FirstReplayed int
	Replayed      []Port
}

// A Port is where a body finds one value, in bytes from an operand of its loop.
type Port struct {
	Operand, Offset int
	Step            int  // from one position of the loop to the next
	OnTape          bool // Offset is within the iteration's slot
	Bytes           int  // of a result
}

// A Carry says how a carry gets its first value.
type Carry struct {
	Bytes int
	Copy  *Kernel // of the carry, from its first operand to its second
	From  int     // the operand to copy, unless there is a Fill
	Fill  *Kernel // sets every element to its scalar
	Value uint64
}

// NewCopy returns a kernel that copies a dense tensor.
func NewCopy(t tensor.Type) *Kernel {
	k := denseStore(t, Instr{Op: Load, DType: t.DType, View: View{Strides: []int{1}}})
	k.Operands = append([]Operand{{DType: t.DType, High: t.Shape.Elements()}}, k.Operands...)
	k.Loop.Body[1].Operand = 1
	return k
}

// NewFill returns a kernel that sets each element of a dense tensor to its scalar.
func NewFill(t tensor.Type) *Kernel {
	k := denseStore(t, Instr{Op: Scalar, DType: t.DType})
	k.Scalars = 1
	return k
}

func denseStore(t tensor.Type, value Instr) *Kernel {
	store, loop := Instr{Op: Store, DType: t.DType, Args: []int{0}}, &Loop{}
	if n := t.Shape.Elements(); n > 1 {
		loop.Axes, store.Strides = []Axis{{Size: n}}, []int{1}
	} else {
		value.Strides = nil
	}
	loop.Body = []Instr{value, store}
	return &Kernel{Operands: []Operand{{DType: t.DType, Written: true, High: t.Shape.Elements()}}, Loop: loop}
}
