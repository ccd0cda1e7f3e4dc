package cu

// This file has what the printers of all kernels share: the start of a source, its constants and its entries.

import (
	"embed"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"tc/codegen/internal/clike"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

//go:embed kernels
var kernels embed.FS

const (
	warp = 32
	// usualThreads is a block's size where nothing asks for another.
	usualThreads = 256
	// maxTeam is the most threads that work on one row. It leaves each of them 128 registers.
	maxTeam = 512
	// processors is how many multiprocessors a launch should keep busy: an A100 has 108, and an H100 132.
	processors = 128
	// busyThreads is about how many threads it takes to hide the latency of memory.
	busyThreads = 512 * processors
	// packBytes is the most that one instruction loads or stores.
	packBytes = 16
)

// limit32Bit is the size from which positions take 64 bits. It leaves room for a block to count past the end of a
// tensor before it checks. It is a variable for tests.
var limit32Bit = 1 << 30

// A writer prints one kernel: its shapes as constants, the files of kernels/ that use them, and its entries.
type writer struct {
	clike.Text
	k         *kernel.Kernel
	precision kernel.Precision
	arch      Arch
	sets      int  // of operands, in a batch; otherwise 1
	threads   int  // in a block of any entry
	tiled     bool // the entries multiply tiles, and need many registers more than they need many blocks at once
	entries   []Entry
}

// write gives the code of a kernel that cuBLAS does not take. Its source does not yet have intrinsics.cuh.
func write(k *kernel.Kernel, precision kernel.Precision, arch Arch) (Code, error) {
	if k.Loop != nil && slices.Contains(k.Loop.Axes, kernel.Axis{}) {
		return Code{}, nil
	}
	w := &writer{k: k, precision: precision.For(k), arch: arch, sets: 1}
	printerOf(k).print(w)
	for _, entry := range w.entries {
		if entry.Grid[0] > math.MaxInt32 {
			return Code{}, fmt.Errorf("it needs %d blocks, which is more than a GPU can launch", entry.Grid[0])
		}
	}
	if len(w.entries) == 0 {
		return Code{}, nil
	}
	return Code{Source: w.String(), Entries: w.entries, Workspace: workspace(k, arch)}, nil
}

// begin prints what every source starts with. Positions are 32-bit, which is much the faster, unless
// an operand or one of the given counts is too large for that.
func (w *writer) begin(threads int, counts ...int) {
	for _, operand := range w.k.Operands {
		counts = append(counts, operand.High-operand.Low)
	}
	if slices.Max(counts) < limit32Bit {
		w.Line("typedef u32 Count;\ntypedef int Offset;")
	} else {
		w.Line("typedef u64 Count;\ntypedef i64 Offset;")
	}
	w.threads = threads
	w.include("access")
	if w.usesBlocks() {
		w.include("blocks")
	}
	w.constants("int", "Threads", threads)
}

// usesBlocks reports whether the kernel reads a type in blocks, or computes the codes of one.
func (w *writer) usesBlocks() bool {
	return slices.ContainsFunc(w.k.Operands, func(o kernel.Operand) bool { return o.DType.InBlocks() }) ||
		w.k.Loop != nil && slices.ContainsFunc(w.k.Loop.Body, func(i kernel.Instr) bool {
			return i.Fn == graph.NF4Code
		})
}

// include copies files of kernels/ into the source.
func (w *writer) include(names ...string) {
	for _, name := range names {
		text, err := kernels.ReadFile("kernels/" + name + ".cuh")
		if err != nil {
			panic(err)
		}
		w.Line("\n%s", text)
	}
}

// constants takes names and values in turn, and declares a constexpr for each pair.
func (w *writer) constants(cType string, pairs ...any) {
	var list []string
	for pair := range slices.Chunk(pairs, 2) {
		value := pair[1]
		if f, ok := value.(float32); ok {
			value = strconv.FormatFloat(float64(f), 'e', -1, 32) + "f"
		}
		list = append(list, fmt.Sprintf("%s = %v", pair[0], value))
	}
	w.Line("constexpr %s %s;", cType, strings.Join(list, ", "))
}

// entry prints a __global__ function, and records its launch. Its operands are p0, p1... and its scalars s0, s1...
// The suffix tells a kernel's entries apart, and shared is the bytes of dynamic shared memory.
func (w *writer) entry(suffix string, blocks, shared int, body func()) {
	if blocks == 0 {
		return
	}
	var parameters []string
	for i := range w.sets * len(w.k.Operands) {
		if w.sets > 1 {
			parameters = append(parameters, fmt.Sprintf("%s a%d", w.pointerType(i%len(w.k.Operands)), i))
		} else {
			parameters = append(parameters, w.pointer(i))
		}
	}
	for i := range w.k.Scalars {
		parameters = append(parameters, fmt.Sprintf("u64 s%d", i))
	}
	bounds := fmt.Sprint(w.threads)
	if w.tiled {
		bounds += ", 1" // or ptxas may spill a few registers to fit one more block
	}
	name := "tc_" + w.k.Name() + suffix
	w.Line(`extern "C" __global__ void __launch_bounds__(%s) %s(%s, void* workspace) {`,
		bounds, name, strings.Join(parameters, ", "))
	if w.sets > 1 {
		w.chooseSet()
	}
	body()
	w.CloseTo(0)
	w.entries = append(w.entries,
		Entry{Name: name, Grid: [3]int{blocks, w.sets, 1}, Block: [3]int{w.threads, 1, 1}, Shared: shared})
}

func (w *writer) pointerType(operand int) string {
	if o := w.k.Operands[operand]; o.Written {
		return cType(o.DType) + "*"
	}
	return "const " + cType(w.k.Operands[operand].DType) + "*"
}

// pointer declares an operand.
func (w *writer) pointer(operand int) string {
	if w.inPlace(operand) {
		return fmt.Sprintf("%s p%d", w.pointerType(operand), operand)
	}
	return fmt.Sprintf("%s __restrict__ p%d", w.pointerType(operand), operand)
}

// call prints an entry that is one statement.
func (w *writer) call(suffix string, blocks, shared int, format string, args ...any) {
	w.entry(suffix, blocks, shared, func() { w.Line(format, args...) })
}

// blocksFor is how many blocks it takes to have the given number of threads.
func (w *writer) blocksFor(threads int) int { return clike.CeilDiv(threads, w.threads) }

// inPlace reports whether an operand may be the same memory as another, with one of the two written.
func (w *writer) inPlace(operand int) bool {
	if w.k.Loop == nil {
		return false
	}
	for _, store := range w.k.Loop.Body {
		if store.Op != kernel.Store {
			continue
		}
		for _, load := range w.k.Loop.Body {
			if load.Op == kernel.Load && (load.Operand == operand || store.Operand == operand) &&
				w.size(load.Operand) == w.size(store.Operand) && slices.Equal(load.Strides, store.Strides) {
				return true
			}
		}
	}
	return false
}

// size is the bytes of an operand's element.
func (w *writer) size(operand int) int { return w.k.Operands[operand].DType.Size() }

// packs reports whether runs of n elements along an axis, which start at multiples of n, are dense and aligned.
func (w *writer) packs(v kernel.View, axis, n int) bool {
	if operand := w.k.Operands[v.Operand]; operand.DType.InBlocks() {
		const wordCodes = 4
		starts := append(slices.Delete(slices.Clone(v.Strides), axis, axis+1), operand.First)
		isOdd := func(start int) bool { return start%n != 0 }
		return v.Strides[axis] == 1 && n%wordCodes == 0 && !slices.ContainsFunc(starts, isOdd)
	}
	for other, stride := range v.Strides {
		if other != axis && stride*w.size(v.Operand)%min(n*w.size(v.Operand), packBytes) != 0 {
			return false
		}
	}
	return w.k.Operands[v.Operand].Aligned && v.Strides[axis] == 1
}

// whole reports whether a view can be moved 16 bytes at a time along an axis of the given length.
func (w *writer) whole(v kernel.View, axis, length int) bool {
	n := packBytes / w.size(v.Operand)
	return length%n == 0 && w.packs(v, axis, n)
}

// offsetFunction prints a function that gives an element's offset. It takes a flat position in each group of axes.
func (w *writer) offsetFunction(name string, shape tensor.Shape, strides []int, groups ...[]int) {
	var parameters, terms []string
	for i, axes := range groups {
		parameters = append(parameters, fmt.Sprintf("Count i%d", i))
		var sizes, steps []int // of the group's axes, after merging those that one stride can step through
		for _, axis := range axes {
			if last := len(sizes) - 1; last >= 0 && steps[last] == shape[axis]*strides[axis] {
				sizes[last], steps[last] = sizes[last]*shape[axis], strides[axis]
			} else if shape[axis] > 1 {
				sizes, steps = append(sizes, shape[axis]), append(steps, strides[axis])
			}
		}
		for j, position := range unflatten(fmt.Sprintf("i%d", i), sizes) {
			if steps[j] != 0 {
				terms = append(terms, fmt.Sprintf("Offset(%s) * %d", position, steps[j]))
			}
		}
	}
	if terms == nil {
		terms = []string{"0"}
	}
	w.Line("INLINE Offset %s(%s) { return %s; }", name, strings.Join(parameters, ", "), strings.Join(terms, " + "))
}

// unflatten takes an expression for a flat index over axes of these sizes, outermost first. It returns an expression
// for the position on each axis.
func unflatten(number string, sizes []int) []string {
	positions := make([]string, len(sizes))
	after := 1
	for i, size := range slices.Backward(sizes) {
		positions[i] = number
		if after > 1 {
			positions[i] += fmt.Sprintf(" / %d", after)
		}
		if i > 0 {
			positions[i] += fmt.Sprintf(" %% %d", size)
		}
		after *= size
	}
	return positions
}

// firstAxes lists the axes below n.
func firstAxes(n int) []int {
	axes := make([]int, n)
	for i := range axes {
		axes[i] = i
	}
	return axes
}

// cType is the type of an element in memory.
func cType(d tensor.DType) string {
	return [...]string{
		tensor.Bool: "bool", tensor.U8: "u8", tensor.I32: "int", tensor.F32: "float", tensor.BF16: "bf16",
		tensor.Int8: "int8", tensor.NF4: "nf4",
	}[d]
}

// powerOfTwo rounds n up to a power of two, and clamps the result to the range from low to high.
func powerOfTwo(n, low, high int) int { return min(max(1<<bits.Len(uint(max(n, 1)-1)), low), high) }
