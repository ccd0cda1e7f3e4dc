package c_test

import (
	"os"
	"slices"
	"testing"

	host "golang.org/x/sys/cpu"

	"tc/codegen/c"
	"tc/cpu"
	"tc/internal/devicetest"
	"tc/internal/driver/build"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/internal/ir/tensor"
	"tc/internal/runtime/device"
)

// compareProducts checks a case against the interpreter, on three threads, and in bf16 also in pairs. The long
// tests do so again with narrower vectors, whose tiles and blocks differ.
func compareProducts(t *testing.T, precision kernel.Precision, seed uint64, fill func(*devicetest.Case)) {
	t.Helper()
	backend := devicetest.Backend{
		Options:   build.Options{Target: c.Target, Precision: precision},
		Open:      func(p *launch.Program) (device.Device, error) { return cpu.Open(p, cpu.Options{Threads: 3}) },
		Tolerance: map[kernel.Precision]float64{kernel.F32: 1e-5, kernel.BF16: 0.02}[precision],
	}
	compare := func() {
		test := devicetest.NewCase(seed)
		fill(test)
		test.Compare(t, backend)
	}
	compare()
	if precision == kernel.BF16 && !host.X86.HasAVX512BF16 {
		t.Setenv("TC_CFLAGS", "-DEMULATE_PAIRS")
		compare()
		t.Setenv("TC_CFLAGS", "")
	}
	if isLong() && host.X86.HasAVX2 {
		for _, machine := range []string{"-march=x86-64", "-march=haswell"} {
			t.Setenv("TC_CFLAGS", machine)
			compare()
		}
	}
}

func isLong() bool { return os.Getenv("TC_LONG_TESTS") != "" }

// seeds is how many random cases to try.
func seeds() uint64 {
	if isLong() {
		return 4
	}
	return 1
}

// size is least plus a random number below one of the limits. Each limit is equally likely.
func size(test *devicetest.Case, least int, limits ...int) int {
	return least + test.Rand.IntN(limits[test.Rand.IntN(len(limits))])
}

func transposed(test *devicetest.Case, rows, columns int) *graph.Node {
	return test.Transpose(test.Floats(columns, rows), 0, 1)
}

func TestMatMulPaths(t *testing.T) {
	compareProducts(t, kernel.F32, 1, func(test *devicetest.Case) {
		test.Output(
			test.MatMul(test.Floats(67, 35), test.Floats(35, 100)),                // tiles that overlap at both edges
			test.MatMul(transposed(test, 131, 1100), transposed(test, 1100, 131)), // several passes, fetching ahead
			test.MatMul(transposed(test, 1531, 1100), test.Floats(1100, 47)),      // tasks that run together
			test.MatMul(test.Floats(9, 2051), test.Floats(2051, 21)),              // a split depth
			test.MatMul(test.Floats(13, 77), test.Floats(77, 3)),                  // dot products
		)
	})
}

// Where the processor multiplies in pairs, an odd depth ends in half of one, and each layout has its own packer.
func TestMatMulPathsInBF16(t *testing.T) {
	compareProducts(t, kernel.BF16, 1, func(test *devicetest.Case) {
		inBF16 := test.MatMul(test.Floats(67, 35), test.Floats(35, 100))
		test.Output(
			test.MatMul(inBF16, transposed(test, 100, 37)), // A is read in place
			test.MatMul(test.Transpose(inBF16, 0, 1), inBF16),
			test.MatMul(test.Floats(7, 70), test.Floats(70, 100)), // so few rows that the tile pairs B
			test.MatMul(test.Floats(7, 66), test.Slice(inBF16, 0, 1, 66, 1)),
			test.MatMul(test.Floats(7, 67), inBF16),                               // but not at an odd depth
			test.MatMul(transposed(test, 131, 2301), transposed(test, 2301, 531)), // several passes
		)
	})
}

// The result may be the same memory as an operand of the epilogue, so partial sums must not be kept there.
func TestMatMulUpdatesInPlace(t *testing.T) {
	compareProducts(t, kernel.F32, 1, func(test *devicetest.Case) {
		w := test.Var(131, 141)
		gradient := test.MatMul(transposed(test, 131, 1100), test.Floats(1100, 141))
		step := test.Apply(graph.Mul, gradient, test.Scalar(tensor.F32, 0.01))
		test.Assign(w, test.Apply(graph.Sub, test.Read(w), step))
	})
}

// randomMatrices is a view [batch..., rows, columns] with random strides, some of them 0 or negative.
func randomMatrices(test *devicetest.Case, batch tensor.Shape, rows, columns int) *graph.Node {
	shape, rank := append(slices.Clone(batch), rows, columns), len(batch)
	if rank > 0 && test.Rand.IntN(3) == 0 {
		shape[test.Rand.IntN(rank)] = 1
	}
	swapped, axis, step := test.Rand.IntN(2) == 0, rank+test.Rand.IntN(2), []int{1, 1, 2, -1}[test.Rand.IntN(4)]
	if swapped {
		shape[rank], shape[rank+1] = columns, rows
	}
	count := shape[axis]
	shape[axis] = 2*count + 1
	x := test.Slice(test.Floats(shape...), axis, 1+max(0, -step*count), count, step)
	if swapped {
		x = test.Transpose(x, rank, rank+1)
	}
	return x
}

func randomProducts(count int) func(*devicetest.Case) {
	return func(test *devicetest.Case) {
		for range count {
			m, n, k := size(test, 2, 8, 90), size(test, 2, 4, 30, 150), size(test, 2, 8, 100, 1500)
			batch := tensor.Shape{2, 3}[test.Rand.IntN(3):]
			y := test.MatMul(randomMatrices(test, batch, m, k), randomMatrices(test, batch, k, n))
			if test.Rand.IntN(2) == 0 {
				y = test.Apply(graph.Relu, test.Apply(graph.Add, y, test.Floats(n)))
			}
			test.Output(y)
		}
	}
}

func TestRandomMatMuls(t *testing.T) {
	for seed := range seeds() {
		compareProducts(t, kernel.F32, seed, randomProducts(6))
		compareProducts(t, kernel.BF16, 100+seed, randomProducts(2))
	}
}
