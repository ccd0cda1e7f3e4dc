// Package cuda_test runs the CUDA back end against the stand-in, with its checker on.
package cuda_test

import (
	"fmt"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"tc/codegen/cu"
	"tc/cuda"
	"tc/internal/devicetest"
	"tc/internal/driver/build"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/internal/ir/tensor"
	"tc/internal/runtime/device"
	"tc/internal/runtime/interp"
	"tc/tests/standin/standintest"
)

func TestMain(m *testing.M) { standintest.Main(m) }

var _ device.Stepper = (*cuda.Device)(nil)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func backend(precision kernel.Precision) devicetest.Backend {
	return devicetest.Backend{
		Options:   build.Options{Target: *cu.Target(must(cuda.Find(0)).Arch), Precision: precision},
		Open:      func(p *launch.Program) (device.Device, error) { return cuda.Open(p, cuda.Options{}) },
		Tolerance: map[kernel.Precision]float64{kernel.TF32: 0.01, kernel.BF16: 0.02}[precision],
	}
}

func TestRandomProgramsEqualTheInterpreter(t *testing.T) {
	programs := uint64(2)
	if os.Getenv("TC_LONG_TESTS") != "" {
		programs = 24
	}
	for seed := range programs {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			b := backend([]kernel.Precision{kernel.F32, kernel.BF16, kernel.F32, kernel.TF32}[seed%4])
			if seed%4 == 2 {
				b.Budget = build.Least
			}
			b.TileBytes = []int{0, 1000, 0}[seed%3]
			devicetest.RandomCase(seed, 8+int(seed%23), b.Precision != kernel.F32).Compare(t, b)
		})
	}
}

func TestABudgetChangesNoBitInTiles(t *testing.T) {
	if os.Getenv("TC_LONG_TESTS") == "" {
		t.Skip("long: set TC_LONG_TESTS")
	}
	for seed := range uint64(3) {
		b := backend([]kernel.Precision{kernel.F32, kernel.BF16}[seed%2])
		b.TileBytes = 400
		devicetest.CheckBudgets(t, b, seed)
	}
}

func TestOffloadingChangesNoBit(t *testing.T) {
	seeds := uint64(1)
	if os.Getenv("TC_LONG_TESTS") != "" {
		seeds = 4
	}
	for seed := range seeds {
		for _, dir := range []string{"", t.TempDir()} {
			b := backend([]kernel.Precision{kernel.F32, kernel.BF16}[seed%2])
			b.TileBytes = []int{0, 0, 400}[seed%3]
			b.Open = func(p *launch.Program) (device.Device, error) { return cuda.Open(p, cuda.Options{Offload: dir}) }
			devicetest.CheckOffloading(t, b, seed)
		}
	}
}

func TestProductsGoToCuBLAS(t *testing.T) {
	for _, precision := range []kernel.Precision{kernel.F32, kernel.TF32, kernel.BF16} {
		t.Run(string(precision), func(t *testing.T) {
			c := devicetest.NewCase(1)
			flipped := func(x *graph.Node) *graph.Node { return c.Transpose(x, len(x.Shape)-2, len(x.Shape)-1) }
			small := func() *graph.Node { return c.MatMul(c.Floats(5, 7), c.Floats(7, 8)) }
			plus := func(addend *graph.Node) *graph.Node {
				return c.MatMul(c.Apply(graph.Add, small(), addend), c.Floats(8, 3))
			}
			c.Output(
				c.MatMul(c.Floats(5, 7), c.Floats(7, 3)),
				c.MatMul(flipped(c.Floats(7, 5)), c.Floats(7, 3)),
				c.MatMul(c.Floats(5, 7), flipped(c.Floats(3, 7))),
				flipped(c.MatMul(c.Floats(5, 7), c.Floats(7, 3))),
				c.MatMul(c.Slice(c.Floats(5, 11), 1, 1, 7, 1), c.Floats(7, 3)),
				c.MatMul(c.Floats(2, 3, 5, 7), flipped(c.Floats(2, 3, 3, 7))),
				plus(c.Floats(8)),
				plus(c.Slice(c.Floats(9), 0, 1, 8, 1)),
				plus(c.MatMul(c.Floats(5, 2), c.Floats(2, 8))),
				c.MatMul(c.Apply(graph.Relu, small()), c.Floats(8, 3)),
				c.MatMul(c.Apply(graph.Relu, c.Apply(graph.Add, small(), c.Floats(8))), c.Floats(8, 3)),
			)
			var biases, sums, relus int
			for _, call := range c.Compare(t, backend(precision)).Largest().Sequence.Calls {
				k := call.Kernel
				if _, ok := k.Heavy.(*kernel.MatMul); !ok {
					continue
				}
				switch g := must(cu.Generate(k, precision, cu.DefaultArch)).Gemm; {
				case g == nil:
					t.Errorf("cuBLAS is not given %v", k)
				case g.TF32 != (precision == kernel.TF32):
					t.Errorf("TF32 is %v", g.TF32)
				case g.Relu:
					relus++
				case g.Bias != cu.None:
					biases++
				case g.C != cu.None:
					sums++
				}
			}
			if biases < 2 || sums < 1 || relus < 2 {
				t.Errorf("cuBLAS adds %d biases and %d matrices, and applies %d ReLUs", biases, sums, relus)
			}
		})
	}
}

// NVIDIA does not say what cuBLAS's ReLU makes of a NaN, and a run that has diverged must not look healthy.
func TestAProductsReluKeepsANaN(t *testing.T) {
	for _, precision := range []kernel.Precision{kernel.F32, kernel.TF32, kernel.BF16} {
		c := devicetest.NewCase(1)
		x := tensor.New(tensor.Type{DType: tensor.F32, Shape: tensor.Shape{64, 64}})
		x.Set(70, math.NaN())
		hidden := c.Apply(graph.Relu, c.Apply(graph.Add, c.MatMul(c.Given(x), c.Floats(64, 64)), c.Floats(64)))
		c.Output(c.MatMul(hidden, c.Floats(64, 64)))
		kernels := c.Compare(t, backend(precision)).Launch.Kernels
		if !slices.ContainsFunc(kernels, func(k *kernel.Kernel) bool { return k.Name() == "matmul_add_relu" }) {
			t.Errorf("the ReLU is not in the product's launch: %v", kernels)
		}
	}
}

// Code for an architecture runs on every later GPU, and so must fit in the shared memory of the smallest.
func TestAPlanForAnEarlierGPULoads(t *testing.T) {
	for _, arch := range []cu.Arch{70, 80} {
		if arch > must(cuda.Find(0)).Arch {
			continue
		}
		c := devicetest.NewCase(1)
		q := c.Floats(1, 1, 64, 128)
		c.OutputWithGradients(c.Attention(graph.Attention{Scale: 0.01}, q, q, q, nil), q)
		c.Compare(t, devicetest.Backend{
			Options: build.Options{Target: *cu.Target(arch), Precision: kernel.F32},
			Open:    func(p *launch.Program) (device.Device, error) { return cuda.Open(p, cuda.Options{Arch: arch}) },
		})
	}
}

// The stand-in delays work, and runs the streams in varying orders, so a missing wait would give one run the inputs of
// another.
func TestOverlappingRunsKeepTheirOwnInputs(t *testing.T) {
	c := devicetest.NewCase(1)
	c.Output(c.Apply(graph.Add, c.Floats(64), c.Floats(64)))
	p := c.Program()
	plan := must(build.New(p, backend(kernel.F32).Options))
	gpu := must(cuda.Open(plan.Launch, cuda.Options{}))

	visits := 0
	results := func(d device.Device) (all []float32) {
		defer d.Close()
		input := make([]byte, 4*64)
		for step := range 10 {
			tensor.As[float32](input)[5] = float32(step)
			if stepper, ok := d.(device.Stepper); ok && step == 6 {
				must(0, stepper.Step(0, graph.Count{}, [][]byte{input, input}, func(int, time.Duration) { visits++ }))
			} else {
				must(0, d.Submit(0, graph.Count{}, [][]byte{input, input}))
			}
			if step > 0 {
				all = append(all, tensor.As[float32](must(d.Collect())[0])[5])
			}
		}
		return all
	}
	if got, want := results(gpu), results(interp.Open(p)); !slices.Equal(got, want) || want[8] != 16 {
		t.Errorf("got %v, want %v", got, want)
	}
	if want := len(plan.Launch.Routines[0].Launches); visits != want {
		t.Errorf("%d of %d launches were visited", visits, want)
	}
}
