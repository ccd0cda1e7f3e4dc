package cu

// This file decides whether cuBLASLt can do a matrix product with its epilogue, and describes the call.
// cuBLAS's matrices are column-major.

import (
	"math"
	"slices"

	"tc/internal/ir/gemm"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// A Gemm is one call of cublasLtMatmul, and a Matrix is one of its arguments.
type (
	Gemm   = gemm.Call
	Matrix = gemm.Matrix
)

// BiasAlign and None are as for a Gemm.
const (
	BiasAlign = gemm.BiasAlign
	None      = gemm.None
)

// blasCall describes a matrix product to cuBLAS. It returns false for other kernels, and for
// strides, types and epilogues that cuBLAS does not take, such as bf16 before sm_80.
func blasCall(k *kernel.Kernel, precision kernel.Precision, arch Arch) (*Gemm, bool) {
	product, ok := k.Heavy.(*kernel.MatMul)
	if !ok || k.Operands[product.A.Operand].DType == tensor.BF16 && !arch.TensorCores() {
		return nil, false
	}
	e, ok := epilogueOf(k.Loop)
	if !ok {
		return nil, false
	}
	g, ok := bareProduct(k, product, e.out)
	if !ok {
		return nil, false
	}
	g.Relu, g.TF32 = e.relu, precision.For(k) == kernel.TF32 && g.A.DType == tensor.F32 && arch.TensorCores()
	if e.addend == nil {
		return g, true
	}
	added := k.Operands[e.addend.Operand]
	switch {
	case added.DType != g.D.DType:
		return nil, false
	case slices.Equal(e.addend.Strides, e.out.Strides):
		g.C, g.D.Align = e.addend.Operand, min(g.D.Align, alignment(added))
	case isBias(e.addend.Strides, product, e.out) && added.Aligned:
		g.Bias = e.addend.Operand
	default:
		return nil, false
	}
	return g, true
}

// An epilogue is a loop of the form kernel.AddRelu: out = relu(product + addend), where both steps are optional.
type epilogue struct {
	addend *kernel.View // may be nil
	relu   bool
	out    kernel.View
}

// epilogueOf matches a loop to that form, from its store back to the product. It fails if any instruction is left over.
func epilogueOf(loop *kernel.Loop) (e epilogue, ok bool) {
	store := loop.Body[len(loop.Body)-1]
	if store.Op != kernel.Store {
		return e, false
	}
	e.out = store.View
	value, seen := loop.Body[store.Args[0]], 2 // the store and the product
	if value.Op == kernel.Apply && value.Fn == graph.Relu {
		e.relu, value, seen = true, loop.Body[value.Args[0]], seen+1
	}
	if value.Op == kernel.Apply && value.Fn == graph.Add {
		product, load := loop.Body[value.Args[0]], loop.Body[value.Args[1]]
		if product.Op != kernel.Product {
			product, load = load, product
		}
		if load.Op != kernel.Load {
			return e, false
		}
		e.addend, value, seen = &load.View, product, seen+2
	}
	return e, value.Op == kernel.Product && seen == len(loop.Body)
}

// bareProduct describes a product without its epilogue. For a row-major result it asks for the transpose, B' A',
// which in column-major order is the same memory.
func bareProduct(k *kernel.Kernel, p *kernel.MatMul, out kernel.View) (*Gemm, bool) {
	g := &Gemm{M: p.M, N: p.N, K: p.K, Batch: p.Batch.Elements(), C: None, Bias: None}
	left, right := p.A, p.B
	if rowMajor(p, out) {
		g.M, g.N = p.N, p.M
		left, right, out = transposed(p.B), transposed(p.A), transposed(out)
	}
	var okA, okB, okD bool
	g.A, okA = matrix(k, left, p.Batch, g.M, g.K)
	g.B, okB = matrix(k, right, p.Batch, g.K, g.N)
	g.D, okD = matrix(k, out, p.Batch, g.M, g.N)
	types := g.A.DType == g.B.DType && (g.A.DType == tensor.BF16 || g.A.DType == tensor.F32 && g.D.DType == tensor.F32)
	sizes := min(g.M, g.N, g.K, g.Batch) > 0 && max(g.M, g.N, g.K) <= math.MaxInt32 && g.Batch <= math.MaxUint16
	return g, okA && okB && okD && !g.D.Transposed && types && sizes
}

func rowMajor(p *kernel.MatMul, out kernel.View) bool {
	return out.Strides[len(p.Batch)+1] == 1 || p.N == 1 && out.Strides[len(p.Batch)] != 1
}

func transposed(v kernel.View) kernel.View {
	v.Strides = slices.Clone(v.Strides)
	slices.Reverse(v.Strides[len(v.Strides)-2:])
	return v
}

// matrix describes a view [batch..., rows, columns] to cuBLAS. It returns false unless one of the last two axes is
// dense, the other does not overlap it, and a single stride steps through the whole batch.
func matrix(k *kernel.Kernel, v kernel.View, batch tensor.Shape, rows, columns int) (Matrix, bool) {
	operand := k.Operands[v.Operand]
	m := Matrix{Argument: v.Operand, DType: operand.DType, Align: alignment(operand)}
	down, across := v.Strides[len(batch)], v.Strides[len(batch)+1]
	var ok bool
	m.Lead, ok = leadingDimension(rows, down, columns, across)
	if !ok {
		m.Transposed = true
		m.Lead, ok = leadingDimension(columns, across, rows, down)
	}
	inner := 1
	for axis, size := range slices.Backward(batch) {
		if inner == 1 {
			m.Stride = v.Strides[axis]
		}
		ok = ok && (size == 1 || v.Strides[axis] == m.Stride*inner)
		inner *= size
	}
	return m, ok && m.Stride >= 0
}

// leadingDimension is the distance between the columns of a matrix with the strides down and across. It returns false
// if the matrix is not column-major.
func leadingDimension(rows, down, columns, across int) (int, bool) {
	if columns == 1 {
		across = rows
	}
	return across, (down == 1 || rows == 1) && across >= rows && across <= math.MaxInt32
}

// alignment is the bytes that an operand's address is sure to be a multiple of. It depends on the kernel alone, and
// not on the actual address, so that no budget changes which algorithm cuBLAS chooses.
func alignment(operand kernel.Operand) int {
	if operand.Aligned {
		return kernel.AlignedBytes
	}
	return operand.DType.Size()
}

// isBias reports whether a view is a dense vector along the first axis of cuBLAS's result.
func isBias(strides []int, p *kernel.MatMul, out kernel.View) bool {
	want := make([]int, len(strides))
	axis, size := len(p.Batch), p.M
	if rowMajor(p, out) {
		axis, size = axis+1, p.N
	}
	if size > 1 {
		want[axis] = 1
	}
	return slices.Equal(strides, want)
}

// isAligned reports whether cuBLAS can move every column of every matrix 16 bytes at a time.
func isAligned(g *Gemm) bool {
	return !slices.ContainsFunc([]Matrix{g.A, g.B, g.D}, func(m Matrix) bool {
		return m.Align < packBytes || m.DType.Bytes(m.Lead)%packBytes != 0
	})
}
