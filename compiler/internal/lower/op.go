// Package lower turns a graph into operations on memory. It gives each value a layout, and each use of a value
// a Ref: an offset and strides. Views such as slices and transposes become Refs and cost nothing. A copy is
// made only where strides cannot express what is wanted.
package lower

import (
	"math"
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// A Value is a contiguous array of elements. It gets memory unless fusion keeps it inside one kernel.
type Value struct {
	kernel.Buffer
	Def     *Op // nil if it is there from the start
	Readers []*Op
	Next    *Op  // the operation that overwrites it
	Number  int  // of its buffer, from 1, once it has one
	Recast  bool // it is a variable in another type, for a heavy operation
	// Unaligned says that it may not start at a multiple of kernel.AlignedBytes, as in a loop a row of a stack may not.
	Unaligned bool

	elements int // cached, because fusion asks often
}

// A Ref maps the points of some axes to the elements of a value, or of a generator. A generator is a Const, an
// Iota or a Random, which needs no memory: kernels compute it where they read it.
type Ref struct {
	Value     *Value
	Generator *graph.Node
	Offset    int
	Strides   []int
}

// A Kind is a form of operation.
type Kind uint8

// The kinds.
const (
	Copy   Kind = iota
	Apply       // Fn of the operands
	Gather      // In[0] at an extra offset of Step * In[1], where In[1] is below Size
	Reduce      // folds In[0] with Fn
	// Product is a heavy operation whose results a loop over Axes can take one by one.
	Product
	// Opaque is a heavy operation that has its kernel to itself.
	Opaque
)

// An Op is a primitive over laid-out values.
type Op struct {
	Kind      Kind
	Fn        graph.Fn
	DType     tensor.DType // of the result, before it is stored
	Rounds    bool         // storing the result changes it, to a bf16 number
	Scattered bool         // see Dest

	Step, Size int
	graph.Site

	// Axes are outermost first. Except in a heavy operation, each Ref of In has a stride for each of them.
	Axes []kernel.Axis
	In   []Ref

	// Dest is where a loop's result goes. Unless Scattered, that is all of its value, in the order
	// of the axes that are not reduced.
	Dest Ref
	Out  []*Value
	Over *Value // the version whose place Out[0] takes

	// Heavy describes a heavy operation, given how to make its refs into a kernel's operands.
	Heavy      func(Binder) kernel.Heavy
	Iterations *kernel.Iterations // of a loop
	// places are where Heavy will put each result, if it takes any strides but for a dense last axis.
	places []Ref

	Index int // its place in the order
	ID    int // different for each, from 0
}

// A Binder adds operands and scalars to a kernel.
type Binder interface {
	Read(r Ref, shape tensor.Shape) kernel.View
	Write(r Ref, shape tensor.Shape) kernel.View
	Scalar(word uint64) int
}

// Word is a constant as a kernel's scalar.
func Word(d tensor.DType, v float64) uint64 {
	if d == tensor.F32 {
		return uint64(math.Float32bits(float32(v)))
	}
	return uint64(uint32(int32(v)))
}

// IsHeavy reports whether each target has code of its own for the operation.
func (op *Op) IsHeavy() bool { return op.Kind >= Product }

// Points is the product of the axes' sizes.
func (op *Op) Points() int {
	points := 1
	for _, axis := range op.Axes {
		points *= axis.Size
	}
	return points
}

// Elements is the length of the value.
func (v *Value) Elements() int {
	if v.elements == 0 {
		v.elements = v.Shape.Elements()
	}
	return v.elements
}

// refs visits the operands and the destination of a loop.
func (op *Op) refs(visit func(*Ref)) {
	for i := range op.In {
		visit(&op.In[i])
	}
	visit(&op.Dest)
}

// arrange puts a loop's axes, and its refs' strides, in the given order. It drops axes of size 1,
// and joins neighbours that every ref walks as one.
func (op *Op) arrange(shape tensor.Shape, reduced graph.Axes, order []int) {
	kept := make([]int, 0, len(order)) // the innermost of each run of joined axes
	for _, axis := range order {
		if shape[axis] == 1 {
			continue
		}
		last := len(kept) - 1
		joins := last >= 0 && op.Axes[last].Reduced == reduced.Has(axis)
		op.refs(func(r *Ref) { joins = joins && r.Strides[kept[last]] == r.Strides[axis]*shape[axis] })
		if joins {
			op.Axes[last].Size *= shape[axis]
			kept[last] = axis
		} else {
			op.Axes = append(op.Axes, kernel.Axis{Size: shape[axis], Reduced: reduced.Has(axis)})
			kept = append(kept, axis)
		}
	}
	op.refs(func(r *Ref) { r.Strides = pick(r.Strides, kept) })
	op.Scattered = op.Dest.Offset != 0 || !slices.Equal(op.Dest.Strides, DenseStrides(op.Axes, true)) ||
		op.Kind != Reduce && op.Points() != op.Dest.Value.Elements()
}

// DenseStrides are the row-major strides of the axes. With rows, reduced axes are skipped and get the stride 0,
// which is the layout of a reduction's result.
func DenseStrides(axes []kernel.Axis, rows bool) []int {
	strides, n := make([]int, len(axes)), 1
	for i, axis := range slices.Backward(axes) {
		if axis.Size > 1 && (!rows || !axis.Reduced) {
			strides[i] = n
			n *= axis.Size
		}
	}
	return strides
}

// unitStride is shared by most refs of elementwise work, of which an unrolled loop has very many.
var unitStride = []int{1}

func pick(values, positions []int) []int {
	if len(positions) == 1 && values[positions[0]] == 1 {
		return unitStride
	}
	picked := make([]int, len(positions))
	for i, position := range positions {
		picked[i] = values[position]
	}
	return picked
}

// Twin returns a copy of a loop operation, whose result the given operations read in place of op's.
func (op *Op) Twin(readers []*Op) *Op {
	twin, old := *op, op.Out[0]
	value := &Value{Buffer: old.Buffer}
	twin.In, twin.Out, twin.Dest.Value = slices.Clone(op.In), []*Value{value}, value
	twin.link()
	for _, reader := range readers {
		for i := range reader.In {
			if reader.In[i].Value == old {
				reader.In[i].Value, value.Readers = value, append(value.Readers, reader)
			}
		}
	}
	old.Readers = slices.DeleteFunc(old.Readers, func(reader *Op) bool { return slices.Contains(readers, reader) })
	return &twin
}

// Convert returns an operation that copies a run of a value's elements, from an offset on, to a new
// vector of type t.
func Convert(from *Value, offset int, t tensor.Type, site graph.Site) *Op {
	to := &Value{Buffer: kernel.Buffer{Type: t, Op: "copy", Site: site}}
	op := &Op{
		Kind: Copy, DType: t.DType.Computed(), Rounds: t.DType == tensor.BF16, Site: site, Out: []*Value{to},
		In: []Ref{{Value: from, Offset: offset, Strides: []int{1}}}, Dest: Ref{Value: to, Strides: []int{1}},
	}
	op.arrange(t.Shape, 0, []int{0})
	op.link()
	return op
}
