// Package kernel describes kernels and their calls, in the one form from which every target prints its source.
//
// A kernel has shapes and strides, but no addresses and no constants: those are its arguments. So
// the kernels of a loop's iterations, or of a model's layers, are equal and are generated once.
// A kernel is pure, adds nothing atomically, and sums in an order that its shape alone fixes.
package kernel

import (
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// A Kernel is a loop, a heavy operation, or a heavy operation whose result goes through a loop.
// A launch gives it a pointer for each operand, a 64-bit word for each scalar, and its workspace.
type Kernel struct {
	Operands []Operand
	Scalars  int
	Heavy    Heavy // may be nil
	Loop     *Loop // nil unless Heavy is nil, a *MatMul or a *Conv
	Full     bool  // it multiplies in f32, whatever the precision
}

// An Operand is a pointer to the element at index 0 of a view. Two operands may lie in one buffer.
//
// Where Loop loads one operand and stores another with the same strides and element size, the two may be the
// same memory. So a kernel must not keep partial results in a stored operand, unless the loop has no such load.
// What a Heavy reads never overlaps what its kernel writes.
type Operand struct {
	DType     tensor.DType
	Written   bool
	Low, High int  // the kernel touches no element before Low (at most 0), nor any from High on
	Aligned   bool // the pointer is a multiple of AlignedBytes

	// A pointer to a type in blocks, which is only read, is to the start of a block. Low and High count from there,
	// and First is the element at index 0.
	First int
}

// Extent is the range of bytes that the kernel may touch, from the pointer.
func (o Operand) Extent() (low, high int) {
	low, _ = o.DType.Locate(o.Low)
	return low, o.DType.Bytes(o.High)
}

// AlignedBytes is the alignment that a vector load needs.
const AlignedBytes = 16

// A View is an operand with the distance, in elements, between neighbours on each axis. A stride
// may be 0 or negative. An axis of size 1 has the stride 0.
type View struct {
	Operand int
	Strides []int
}

// A Loop runs its body at each point of its axes, which are listed outermost first: most views are
// dense along the last. There may be none. Reduced axes may be at any position.
type Loop struct {
	Axes []Axis
	Body []Instr // each refers to earlier ones only
}

// An Axis is one dimension of a loop.
type Axis struct {
	Size    int
	Reduced bool
}

// An Instr makes one value, or stores one. Values are f32, i32, u8 or bool: any other type widens to f32
// as it is loaded, and bf16 rounds to even as it is stored.
type Instr struct {
	Op    Opcode
	DType tensor.DType
	Args  []int // positions in the body
	Fn    graph.Fn
	View
	Scalar     int
	Step, Size int
}

// An Opcode says what an instruction does, and which of its fields it uses.
type Opcode uint8

// The opcodes.
const (
	// Load reads View.
	Load Opcode = iota
	// Gather reads View, Step elements further for each of Args[0], an i32 clamped to [0, Size).
	Gather
	// Scalar is the low 32 bits of the launch's word number Scalar, as a DType.
	Scalar
	// Index is the i32 sum of that word and each axis's position times its stride in Strides.
	Index
	// UpperIndex is the upper 32 bits of that sum.
	UpperIndex
	// Random is graph.Uniform at Args[0], an Index, with an UpperIndex in Args[1] if there are that many draws. Its
	// key is graph.RandomKey of the four words at Operand and the launch's word number Scalar.
	Random
	// Apply is Fn of Args. A comparison's or a cast's operand has a type of its own.
	Apply
	// Reduce folds Args[0] over all reduced axes with Fn, which is Add, Max or Min.
	Reduce
	// Store writes Args[0] to View, whose strides are not 0 on any axis that the value varies along.
	Store
	// Product is the result of the kernel's Heavy.
	Product
)
