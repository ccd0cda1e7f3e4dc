// Package gemm describes a matrix product as cuBLAS sees it. The code generator writes such
// descriptions and the bindings to NVIDIA's libraries read them, and neither needs the other.
package gemm

import "tc/internal/ir/tensor"

// A Call is one call of cublasLtMatmul: D = op(A) op(B) + C + bias for each of Batch matrices,
// where D is M x N, perhaps with a ReLU. Everything is column-major, and sums are f32.
type Call struct {
	M, N, K, Batch int
	A, B, D        Matrix
	C, Bias        int // arguments, or None. C has D's layout, and may be D. Bias has D's type and M elements.
	Relu           bool
	TF32           bool // f32 operands may be rounded for the tensor cores
}

// BiasAlign is the alignment, in bytes, that the pointer to a bias must have.
const BiasAlign = 16

// None stands for an argument that a Call does not have.
const None = -1

// A Matrix is an argument of a launch, as cuBLAS sees it.
type Matrix struct {
	Argument     int
	DType        tensor.DType
	Transposed   bool
	Lead, Stride int // elements from one column to the next, and from one matrix to the next
	Align        int // bytes that the pointer is known to be a multiple of; for D, C's too
}
