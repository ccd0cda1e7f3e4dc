// Package graph is a step as a static graph of a few primitives. Each primitive is defined in one file,
// with its shape rule, its gradient and its reference result.
//
// A front end makes nodes with a Builder, and keeps Builder.Site up to date so that each node knows
// where it came from. Builder.Read and Builder.Assign use variables, Builder.Gradients
// differentiates, and Builder.Finish returns the Graph. A pass copies a graph with a Rewriter.
package graph

import (
	"encoding/gob"
	"fmt"
	"reflect"

	"tc/internal/base/diag"
	"tc/internal/ir/tensor"
)

// A Node is a value. Only its stage ever changes: see makeForward.
type Node struct {
	ID int // inputs have lower IDs; the order of IDs is the program's
	Op Op
	In []*Node
	tensor.Type
	Site
	Rounded bool // its f32 elements are all bf16 numbers, so storing it as bf16 loses nothing
}

// An Op is a primitive with its attributes. Ops are comparable.
type Op interface {
	// Name is what reports call it.
	Name() string

	// wellTyped reports whether a node's type and operands follow the primitive's shape rule. The
	// Builder's methods make only such nodes; Verify uses this to check the passes.
	wellTyped(n *Node) bool

	// passesGradient reports whether a gradient flows from an f32 result to an f32 operand. If so, the
	// primitive must be differentiable or sparse, or else differentiating through it is an error.
	passesGradient(operand int) bool
}

// A Computer is an Op with a reference implementation in Go, which the interpreter and the simulator run.
// Inputs, Counters, Read, Pick and the collectives have none.
type Computer interface {
	// Compute fills out, which starts as zeros: one tensor for each of Node.Outputs.
	Compute(in, out []tensor.Tensor)
}

// A Standalone primitive always has a kernel to itself, and needs no code between this package and
// the back ends' printers: lowering, the kernel form and the simulator treat all of them alike.
type Standalone interface {
	Op
	Computer
	// Needs says how its kernel wants its operands.
	Needs() Needs
}

// register lets a Standalone be a part of a kernel. Kernels are compared as JSON and cached as gobs, and both
// would silently drop an attribute that is not exported.
func register(op Standalone) {
	for _, field := range reflect.VisibleFields(reflect.TypeOf(op)) {
		if !field.IsExported() {
			panic(fmt.Sprintf("the attribute %s of %s must be exported", field.Name, op.Name()))
		}
	}
	gob.Register(op)
}

// Needs are the layouts that a Standalone primitive requires. Its results are always row-major.
type Needs struct {
	Dense   bool // each operand is row-major; otherwise it has any strides
	InPlace bool // the result starts as the first operand, and takes its place
}

// A Site is where in the program a node was made.
type Site struct {
	Origin *Origin
	Phase
	Checkpoint int   // not 0 inside a `checkpoint` region, and different for each time one is entered
	Sweep      int32 // of a backward value: which call of Builder.Gradients made it, from 1
	Full       bool  // in a `full_precision` region, or the gradient of something that is
	ForPrint   bool  // made only to look at values: by the arguments of a `print`, or to trace a NaN
	Clone      bool  // a forward value that the backward pass recomputes, so that the original need not be kept
	Tile       *Tile // nil unless the pass `split` has divided it, or has found that it cannot
}

// An Origin is a place in the user's own files, never in the standard library.
type Origin struct {
	Span   diag.Span
	Path   string  // the innermost model instance or `loss` function being called, as in net.blocks.0.up
	Caller *Origin // the user's call that led here, if any
}

// A Phase is one stage of one `minimize`. A step may have several of those.
type Phase struct {
	Stage Stage
	Round int // how many `minimize` came before
}

// A Stage is a part of one `minimize`.
type Stage uint8

// The stages.
const (
	Forward Stage = iota
	Backward
	Update
)

func (s Stage) String() string { return [...]string{"forward", "backward", "update"}[s] }

// A multiOutput is an Op with several outputs, which Pick takes apart. Its node's type is the first's.
type multiOutput interface{ outputs(n *Node) []tensor.Type }

// Outputs are the types of all that the node makes.
func (n *Node) Outputs() []tensor.Type {
	if m, ok := n.Op.(multiOutput); ok {
		return m.outputs(n)
	}
	return []tensor.Type{n.Type}
}

// Rank is the number of axes.
func (n *Node) Rank() int { return len(n.Shape) }

func (n *Node) String() string {
	ids := make([]int, len(n.In))
	for i, in := range n.In {
		ids[i] = in.ID
	}
	return fmt.Sprintf("%d: %v = %s%v", n.ID, n.Type, n.Op.Name(), ids)
}

// Is reports whether the node's operation is a T.
func Is[T Op](n *Node) bool {
	_, ok := n.Op.(T)
	return ok
}
