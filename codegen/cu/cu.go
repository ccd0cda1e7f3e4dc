// Package cu turns a kernel into CUDA source, or into a call of cuBLASLt. It needs no GPU.
//
// A kernel's source is its shapes as constants, the files of kernels/ that use them, and its entries.
// Only a loop's instructions are printed from Go.
//
// The source is the small part of CUDA C++ that both NVRTC and the stand-in under tests/standin
// build, so that the very text that a GPU runs is tested without one:
//
//   - C++17 with templates and lambdas, and no #include. Every source starts with intrinsics.cuh.
//   - An entry point is written `extern "C" __global__ void __launch_bounds__(N) name(...)`, and not
//     through a macro. Other functions are __device__, and may be __forceinline__.
//   - threadIdx, blockIdx, blockDim, gridDim, __restrict__, __align__(N) and #pragma unroll.
//   - __shared__ arrays inside functions, and dynamic_shared() in place of `extern __shared__`.
//     Both start as garbage. There are no other static or global variables.
//   - __syncthreads and __syncwarp; __shfl_sync, __shfl_xor_sync, __shfl_up_sync, __shfl_down_sync,
//     __ballot_sync, __any_sync and __all_sync, always with all 32 lanes. Only the first two order memory.
//   - float2, float4, int2, int4, uint2, uint4, ushort2, ushort4 and uchar4 with their make_
//     functions, each at its natural alignment; __ldg.
//   - The float functions of math.h, rsqrtf, __expf, __logf, __fdividef, __frcp_rn, __fadd_rn,
//     __fsub_rn, __fmul_rn, __fdiv_rn, __fmaf_rn, min, max, abs, __popc, __ffs, __clz, __umulhi, and
//     __float_as_uint with its like.
//   - bf16 is a 16-bit integer. Inline PTX stands in intrinsics.cuh alone. There are no atomics.
//
// NVRTC runs with --fmad=false, so that fusing two kernels changes no bit: write fmaf for an FMA.
package cu

import (
	_ "embed"
	"fmt"
	"strings"

	"tc/internal/ir/kernel"
)

//go:embed intrinsics.cuh
var intrinsics string

// Code is how one kernel runs: as a Gemm, or else as its entries in order.
type Code struct {
	Source    string // empty if there are no entries
	Entries   []Entry
	Gemm      *Gemm
	Workspace int // bytes
}

// An Entry is a __global__ function and the shape of its launch. Every entry of a kernel takes the
// same arguments: a pointer for each operand, an unsigned long long for each scalar, and a pointer
// to the workspace, which is aligned to 256 bytes and is not initialised.
type Entry struct {
	Name        string
	Grid, Block [3]int // each at least 1
	Shared      int    // dynamic shared memory, in bytes
}

// Generate writes the code of a kernel. The result depends on nothing but its arguments.
func Generate(k *kernel.Kernel, precision kernel.Precision, arch Arch) (Code, error) {
	if g, ok := blasCall(k, precision, arch); ok {
		return Code{Gemm: g}, nil
	}
	return GenerateSource(k, precision, arch)
}

// GenerateSource is Generate without cuBLAS, for a product that it turns out to have no algorithm for.
// The workspace is the same either way, so a plan holds for both.
func GenerateSource(k *kernel.Kernel, precision kernel.Precision, arch Arch) (Code, error) {
	code, err := write(k, precision, arch)
	if err != nil {
		return Code{}, fmt.Errorf("kernel %s: %w", k.Name(), err)
	}
	if code.Source != "" {
		code.Source = extents(k, code.Workspace) + intrinsics + "\n" + code.Source
	}
	return code, nil
}

// extents is a comment that says which bytes a kernel may touch through each pointer. The stand-in parses it, and
// checks each access against it.
func extents(k *kernel.Kernel, workspace int) string {
	var s strings.Builder
	line := func(argument int, written bool, low, high int) {
		verb := "reads"
		if written {
			verb = "writes"
		}
		fmt.Fprintf(&s, "// Argument %d: %s bytes [%d, %d)\n", argument, verb, low, high)
	}
	for i, operand := range k.Operands {
		low, high := operand.Extent()
		line(i, operand.Written, low, high)
	}
	line(len(k.Operands)+k.Scalars, true, 0, workspace)
	return s.String() + "\n"
}
