package nvidia

import (
	"cmp"
	"fmt"
	"runtime"
	"testing"

	"tc/internal/ir/gemm"
	"tc/internal/ir/tensor"
	"tc/tests/standin/standintest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A fixture is a context with a stream and 1 KiB of memory.
type fixture struct {
	Driver
	stream Stream
	memory Pointer
}

func newFixture() fixture {
	runtime.LockOSThread()
	d := must(OpenDriver())
	must(0, d.Push(must(d.Retain(0))))
	return fixture{d, must(d.NewStream()), must(d.Allocate(1024))}
}

// run launches a kernel whose operand `out` is the first 64 floats of the memory.
func (b fixture) run(body string, grid, block [3]int, shared int) error {
	source := fmt.Sprintf("// Argument 0: writes bytes [0, 256)\n"+
		"extern \"C\" __global__ void __launch_bounds__(64) test(float* out) { int t = threadIdx.x; %s }", body)
	cubin, log, err := must(OpenNVRTC(0)).Compile("test.cu", source, "--gpu-architecture=sm_80")
	if err != nil {
		panic(log)
	}
	f := must(b.Function(must(b.Load(cubin)), "test", 0))
	return cmp.Or(b.Launch(b.stream, f, grid, block, shared, []uint64{uint64(b.memory)}), b.Finish(b.stream))
}

func kernel(blocks int, body string) func(fixture) error {
	return func(b fixture) error { return b.run(body, [3]int{blocks, 1, 1}, [3]int{64, 1, 1}, 64) }
}

func shaped(grid, block [3]int, shared int) func(fixture) error {
	return func(b fixture) error { return b.run("", grid, block, shared) }
}

func product(lead int, offset Pointer) func(fixture) error {
	return func(b fixture) error {
		matrix := func(argument int) gemm.Matrix {
			return gemm.Matrix{Argument: argument, DType: tensor.F32, Lead: lead, Align: 16}
		}
		m := must(must(OpenBlas(0)).NewMultiplier(256))
		p, err := m.Prepare(&gemm.Call{
			M: 4, N: 4, K: 4, Batch: 1, A: matrix(0), B: matrix(0), D: matrix(1), C: gemm.None, Bias: gemm.None,
		})
		if err != nil {
			return err
		}
		return p.Run(b.stream, []uint64{uint64(b.memory + offset), uint64(b.memory + 256)}, b.memory+768)
	}
}

func captured(call func(fixture) error) func(fixture) error {
	return func(b fixture) error {
		_, err := b.Capture(b.stream, func() error { _ = call(b); return nil })
		return err
	}
}

func TestTheStandInRefusesWhatAGPUWould(t *testing.T) {
	const exchange = "__shared__ float s[64]; s[t] = t; %s out[t] = s[t ^ %d];"
	const (
		pastArray  = "__shared__ float s[32]; s[t] = t; __syncthreads(); out[t] = s[1];"
		misaligned = "if (t == 1) *(float4*)(out + t) = make_float4(1, 2, 3, 4);"
		divergent  = "if (t % 2) out[t] = __shfl_xor_sync(~0u, t, 1); __syncthreads();"
	)
	startBlas := func(fixture) error { _, err := must(OpenBlas(0)).NewMultiplier(256); return err }
	one := [3]int{1, 1, 1}
	for name, c := range map[string]struct {
		do   func(fixture) error
		says string // nothing if it is legal
	}{
		"barrier":            {kernel(1, fmt.Sprintf(exchange, "__syncthreads();", 32)), ""},
		"no_barrier":         {kernel(1, fmt.Sprintf(exchange, "", 32)), "a race in shared memory"},
		"warp_barrier":       {kernel(1, fmt.Sprintf(exchange, "__syncwarp();", 1)), ""},
		"warp_barrier_alone": {kernel(1, fmt.Sprintf(exchange, "__syncwarp();", 32)), "a race in shared memory"},
		"blocks_race":        {kernel(2, "out[t] = t;"), "of another block"},
		"past_an_operand":    {kernel(1, "out[t + 1] = t;"), "writes 4 bytes outside the operands"},
		"past_an_array":      {kernel(1, pastArray), "outside its array"},
		"past_dynamic":       {kernel(1, "dynamic_shared()[t + 1] = 0;"), "outside its dynamic shared memory"},
		"misaligned":         {kernel(1, misaligned), "a misaligned access"},
		"divergent_shuffle":  {kernel(1, divergent), "diverge"},
		"grid":               {shaped([3]int{1, 65536, 1}, one, 0), "gy <= 65535"},
		"launch_bounds":      {shaped(one, [3]int{65, 1, 1}, 0), "max_threads"},
		"shared_memory":      {shaped(one, one, 48<<10+1), "dynamic_limit"},
		"product":            {product(4, 0), ""},
		"leading_dimension":  {product(3, 0), "a leading dimension of 3"},
		"misaligned_matrix":  {product(4, 4), "less aligned"},

		"cublas_starts_in_capture": {captured(startBlas), "illegal during a capture"},
		"wait_in_capture": {
			captured(func(b fixture) error { return b.Finish(b.stream) }), "illegal during a capture"},
		"allocate_in_capture": {
			captured(func(b fixture) error { _, err := b.Allocate(1); return err }), "illegal during a capture"},
		"no_context": {func(b fixture) error { return cmp.Or(b.Pop(), b.Finish(b.stream)) }, "context_is_current"},
	} {
		t.Run(name, func(t *testing.T) {
			standintest.Alone(t, c.says, nil, func() {
				if err := c.do(newFixture()); (err == nil) != (c.says == "") {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}
