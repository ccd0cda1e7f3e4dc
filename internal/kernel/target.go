package kernel

// A Target is what the compiler and the planner know of a back end. All of it is a rule of the
// kernel alone, never of the threads or of a timing, so planning needs no device and repeats.
type Target struct {
	Name  string
	Align int // of every buffer, in bytes

	// Epilogue says what may follow a *MatMul or a *Conv in its kernel.
	Epilogue func(Heavy) Epilogue
	// RowMajorWeights asks that a matrix which many products take as B is copied once to [K, N].
	RowMajorWeights bool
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
	// AddOnly stores, densely, the sum of the Product and one Load. That is either dense, with the
	// store's type, or a bias: it varies along the last axis alone.
	AddOnly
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
	for _, operand := range k.Operands {
		elements := operand.High - operand.Low
		if k.Heavy == nil {
			elements = min(elements, k.Loop.Points())
		}
		bytes += elements * operand.DType.Size()
	}
	return bytes
}
