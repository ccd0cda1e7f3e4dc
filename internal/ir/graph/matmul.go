package graph

import (
	"slices"

	"tc/internal/ir/tensor"
)

// MatMul takes [..., M, K] and [..., K, N], with the same leading axes, to [..., M, N].
type MatMul struct{}

// Name implements Op.
func (MatMul) Name() string { return "matmul" }

// MatMul multiplies f32 tensors of two or more axes, whose leading axes broadcast.
func (b *Builder) MatMul(x, y *Node) *Node {
	require(x.Rank() >= 2 && y.Rank() >= 2 && x.DType == tensor.F32 && y.DType == tensor.F32, "matmul", x, y)
	m, k, n := x.Shape[x.Rank()-2], x.Shape[x.Rank()-1], y.Shape[y.Rank()-1]
	batch, ok := Broadcast(x.Shape[:x.Rank()-2], y.Shape[:y.Rank()-2])
	require(ok && k == y.Shape[y.Rank()-2], "matmul", x, y)
	with := func(sizes ...int) tensor.Shape { return slices.Concat(batch, sizes) }
	t := tensor.Type{DType: tensor.F32, Shape: with(m, n)}
	switch {
	case k == 0:
		return b.Full(t, 0)
	case len(batch) > 0 && y.Shape[:y.Rank()-2].Elements() == 1: // one y for the whole batch: a single product
		rows := b.Reshape(x, tensor.Shape{batch.Elements() * m, k})
		return b.Reshape(b.MatMul(rows, b.Reshape(y, tensor.Shape{k, n})), t.Shape)
	// A product with a vector uses each element once. As a sum of products it fuses with its neighbours.
	case k == 1:
		return b.Apply(Mul, x, y)
	case m == 1:
		return b.Reduce(Add, b.Apply(Mul, b.transposed(x), y), AxesOf(len(batch)))
	case n == 1:
		return b.Reduce(Add, b.Apply(Mul, x, b.transposed(y)), AxesOf(len(batch)+1))
	}
	return b.add(MatMul{}, t, b.Expand(x, with(m, k)), b.Expand(y, with(k, n)))
}

func (b *Builder) transposed(x *Node) *Node { return b.Transpose(x, x.Rank()-2, x.Rank()-1) }

// Compute implements Computer.
func (MatMul) Compute(in, out []tensor.Tensor) {
	x, y, z := tensor.As[float32](in[0].Data), tensor.As[float32](in[1].Data), tensor.As[float32](out[0].Data)
	rank := len(out[0].Shape)
	m, k, n := in[0].Shape[rank-2], in[0].Shape[rank-1], in[1].Shape[rank-1]
	sums := make([]float64, n)
	for row := range len(z) / n {
		clear(sums)
		for i, factor := range x[row*k:][:k] {
			for j, v := range y[(row/m*k+i)*n:][:n] {
				sums[j] += float64(factor) * float64(v)
			}
		}
		for j, sum := range sums {
			z[row*n+j] = float32(sum)
		}
	}
}

// The gradient by a transposed operand is computed transposed too. It then has the weight's layout in memory,
// so the update can fuse with this product.
func (MatMul) gradient(b *Builder, n, g *Node, operand int) *Node {
	x, y := g, b.transposed(n.In[1])
	if operand == 1 {
		x, y = b.transposed(n.In[0]), g
	}
	if p, ok := n.In[operand].Op.(Permute); ok && int(p.Order[n.Rank()-2]) == n.Rank()-1 {
		return b.transposed(b.MatMul(b.transposed(y), b.transposed(x)))
	}
	return b.MatMul(x, y)
}

func (MatMul) wellTyped(n *Node) bool {
	if len(n.In) != 2 || n.DType != tensor.F32 {
		return false
	}
	x, y, last := n.In[0], n.In[1], n.Rank()-1
	depth := x.Shape[x.Rank()-1]
	return x.Equal(n.resized(last, depth)) && y.Equal(n.resized(last-1, depth))
}

func (MatMul) passesGradient(int) bool { return true }
