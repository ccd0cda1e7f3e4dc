package kernel

import "tc/internal/ir/tensor"

// A Target is what the compiler and the planner know of a back end. Its functions depend only on their
// arguments, never on the number of threads or on a timing. So planning needs no device, and is repeatable.
type Target struct {
	Name  string
	Align int // of every buffer, in bytes

	// Epilogue says what may follow a *MatMul or a *Conv in its kernel.
	Epilogue func(Heavy) Epilogue
	// RowMajorWeights asks that a matrix which many products take as B is copied once to [K, N].
	RowMajorWeights bool
	// ReadsAnyFactor says that a matrix product reads floats of any type, and can round them as it does.
	ReadsAnyFactor bool
	// TileBytes is the best size for a tile of a large tensor. With 0, nothing is split.
	TileBytes int
	// ProductMultiple is what the sides of a matrix product should be multiples of. It may be nil.
	ProductMultiple func(Precision) int
	// LaunchFLOPs is the arithmetic that takes as long as starting a launch. The compiler joins
	// products that are smaller. It is 0 where the cost of a launch is negligible.
	LaunchFLOPs float64
	// MaxArguments is the most operands and scalars that a Batch may have, or 0 if there are no batches.
	MaxArguments int

	// Workspace is the bytes of the arena that a kernel needs while it runs.
	Workspace func(*Kernel) int
	// Seconds estimates a launch's time.
	Seconds func(*Kernel) float64
	// Reserved is the bytes of the arena that the device keeps for itself, given the most that any
	// routine's inputs take.
	Reserved func(inputs int) int
}

// An Epilogue is a kind of loop over a heavy operation's result.
type Epilogue int

// The kinds, each of which includes those before it.
const (
	// StoreOnly stores the Product, densely.
	StoreOnly Epilogue = iota
	// AddRelu stores, densely, the Product after an addition, a Relu or both. What is added has the
	// store's type. It is dense, or else a bias: an aligned vector along the last axis.
	AddRelu
	// AnyLoop is any loop without reduced axes.
	AnyLoop
)

// A Precision is how a program's floats are stored and multiplied.
type Precision string

// The precisions. TF32 differs from F32 only where there are tensor cores.
const (
	F32  Precision = "f32"
	TF32 Precision = "tf32"
	BF16 Precision = "bf16"
)

// For is the precision of one kernel.
func (p Precision) For(k *Kernel) Precision {
	if k.Full {
		return F32
	}
	return p
}

// ProductType is how the operands and the result of a product are stored.
func (p Precision) ProductType() tensor.DType {
	if p == BF16 {
		return tensor.BF16
	}
	return tensor.F32
}

// Points is how many times a loop's body runs in one sweep.
func (l *Loop) Points() int {
	points := 1
	for _, axis := range l.Axes {
		points *= axis.Size
	}
	return points
}

// FLOPs counts a kernel's arithmetic, with one for each elementwise operation.
func (k *Kernel) FLOPs() (flops float64) {
	if k.Heavy != nil {
		flops = k.Heavy.FLOPs()
	}
	if k.Loop != nil {
		for _, instr := range k.Loop.Body {
			if instr.Op == Apply || instr.Op == Reduce {
				flops += float64(k.Loop.Points())
			}
		}
	}
	return flops
}

// Bytes estimates the memory that a kernel reads and writes.
func (k *Kernel) Bytes() (bytes int) {
	if batch, ok := k.Heavy.(*Batch); ok {
		return batch.Sets * batch.Of.Bytes()
	}
	for _, operand := range k.Operands {
		elements := operand.High - operand.Low
		if k.Heavy == nil {
			elements = min(elements, k.Loop.Points())
		}
		bytes += operand.DType.Bytes(elements)
	}
	return bytes
}
