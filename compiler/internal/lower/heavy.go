package lower

import (
	"fmt"
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// heavy lowers a node that is not a loop over elements.
func (l *lowering) heavy(n *graph.Node) Ref {
	switch op := n.Op.(type) {
	case graph.MatMul:
		return l.matMul(n)
	case graph.Conv:
		return l.conv(n, op)
	case graph.Attention:
		return l.attention(n, op, false)
	case graph.AttentionGrad:
		return l.attention(n, op.Attention, true)
	case graph.Loop:
		return l.repeat(n, op)
	case graph.Pick:
		if loop := l.loops[n.In[0]]; loop != nil {
			return loop.outputs[op.Output]
		}
		return Ref{Value: l.refs[n.In[0].ID].Value.Def.Out[op.Output], Strides: stridesIn(n.Shape, rowMajor(n.Rank()))}
	case graph.Standalone:
		return l.standalone(n, op)
	case graph.Start:
		return l.start(n, op.Of)
	case graph.Wait:
		return l.wait(n, op.Of)
	}
	panic(fmt.Sprintf("no lowering for %v", n))
}

// product emits an operation with a dense result, which an epilogue sees with the given axes.
func (l *lowering) product(n *graph.Node, axes tensor.Shape, in []Ref, heavy func(Binder) kernel.Heavy) Ref {
	result := l.newValue(l.storedType(n), rowMajor(n.Rank()))
	dest := Ref{Value: result.Value, Strides: stridesIn(axes, rowMajor(len(axes)))}
	op := &Op{Kind: Product, In: in, Heavy: heavy, Dest: dest}
	for _, size := range axes {
		op.Axes = append(op.Axes, kernel.Axis{Size: size})
	}
	l.emit(op)
	return result
}

// needsDense reports whether a product's operand, which is at r, must or should be copied to row-major order. A small
// weight that a loop multiplies many times is worth one such copy, if the target prefers that.
func (l *lowering) needsDense(x *graph.Node, r Ref, isLoopWeight bool) bool {
	const smallWeight = 4 << 20 // bytes
	rows, columns := r.Strides[x.Rank()-2], r.Strides[x.Rank()-1]
	if r.Value == nil || min(rows, columns) != 1 {
		return true
	}
	return isLoopWeight && l.Target.RowMajorWeights && x.Bytes() <= smallWeight &&
		columns != 1 && !r.Value.DType.InBlocks()
}

func (l *lowering) matMul(n *graph.Node) Ref {
	const manyUses = 4
	in, rounds := make([]Ref, 2), false
	for i, x := range n.In {
		r := l.ref(x)
		if l.needsDense(x, r, i == 1 && l.uses[x.ID] >= manyUses) {
			r = l.dense(x)
		}
		if !l.Target.ReadsAnyFactor {
			r = l.asFactor(r)
		}
		in[i], rounds = r, rounds || l.multipliesBF16() && r.Value.DType != tensor.BF16
	}
	a, b := n.In[0].Shape, n.In[1].Shape
	rank := n.Rank()
	batch := append(tensor.Shape(nil), a[:rank-2]...)
	return l.product(n, n.Shape, in, func(k Binder) kernel.Heavy {
		return &kernel.MatMul{
			Batch: batch, M: a[rank-2], N: b[rank-1], K: a[rank-1],
			A: k.Read(in[0], a), B: k.Read(in[1], b), Rounds: rounds,
		}
	})
}

func (l *lowering) conv(n *graph.Node, c graph.Conv) Ref {
	in := []Ref{l.asFactor(l.dense(n.In[0])), l.asFactor(l.dense(n.In[1]))}
	axes := tensor.Shape{n.Shape[:3].Elements(), n.Shape[3]}
	if c.Makes == graph.Filter {
		axes = tensor.Shape{n.Shape[0], n.Shape[1:].Elements()}
	}
	direct := !l.Winograd
	return l.product(n, axes, in, func(k Binder) kernel.Heavy {
		conv := &kernel.Conv{Conv: c, Direct: direct}
		conv.First, conv.Second = k.Read(in[0], n.In[0].Shape).Operand, k.Read(in[1], n.In[1].Shape).Operand
		conv.Image, conv.Filter, conv.Features = graph.ConvParts(c.Makes, n.Shape, n.In[0].Shape, n.In[1].Shape)
		return conv
	})
}

// opaque emits an operation whose results are dense. With anyStrides, concat may still move them.
func (l *lowering) opaque(
	types []tensor.Type, in []Ref, anyStrides bool, heavy func(k Binder, out []Ref) kernel.Heavy,
) Ref {
	out := make([]Ref, len(types))
	op := &Op{Kind: Opaque, In: in, Heavy: func(k Binder) kernel.Heavy { return heavy(k, out) }}
	if anyStrides {
		op.places = out
	}
	for i, t := range types {
		out[i] = l.newValue(t, rowMajor(len(t.Shape)))
		op.Out = append(op.Out, out[i].Value)
	}
	l.emit(op)
	return out[0]
}

// attention lowers a graph.Attention, or with gradient a graph.AttentionGrad.
func (l *lowering) attention(n *graph.Node, a graph.Attention, gradient bool) Ref {
	const q, k, v, counters, mask = 0, 1, 2, 3, 4
	last := len(n.In) - 1 // with a gradient, the result, its log sums and its gradient come last
	in := make([]Ref, len(n.In))
	for i, x := range n.In {
		switch {
		case i == counters || a.Masked && i == mask:
			in[i] = l.widened(l.inMemory(x))
		case gradient && i == last-1:
			in[i] = l.dense(x)
		default:
			in[i] = l.ref(x)
			if in[i].Value == nil || in[i].Strides[3] != min(1, x.Shape[3]-1) { // the last axis must be contiguous
				in[i] = l.dense(x)
			}
			in[i] = l.asFactor(in[i])
		}
	}
	types := slices.Clone(n.Outputs())
	for i := range types {
		if gradient || i == 0 { // all but the log sums, which stay f32
			types[i].DType = in[q].Value.DType
		}
	}
	return l.opaque(types, in, gradient, func(bind Binder, out []Ref) kernel.Heavy {
		read := func(i int) kernel.View { return bind.Read(in[i], n.In[i].Shape) }
		write := func(i int) kernel.View { return bind.Write(out[i], types[i].Shape) }
		byHead := func(view kernel.View) kernel.View { // from [B, T, H, E] to [B, H, T, E]
			return kernel.View{Operand: view.Operand, Strides: pick(view.Strides, []int{0, 2, 1, 3})}
		}
		queries, values := n.In[q].Shape, n.In[v].Shape
		h := &kernel.Attention{
			Batch: queries[0], Heads: queries[1], Queries: queries[2], Depth: queries[3],
			KeyHeads: values[1], Keys: values[2], Width: values[3],
			Scale: a.Scale, Dropout: a.Dropout, Causal: a.Causal, Gradient: gradient,
			Q: read(q), K: read(k), V: read(v),
		}
		if a.Masked {
			h.Mask = new(read(mask))
		}
		if a.Dropout > 0 {
			h.Counters, h.Call = read(counters).Operand, bind.Scalar(a.Call)
			h.Draws, h.FirstDraw = a.Draws.Or(queries[:3], h.Keys), bind.Scalar(uint64(a.Draws.First))
			h.Draws.First = 0
		}
		if gradient {
			h.Out, h.LogSums, h.DOut = byHead(read(last-2)), read(last-1).Operand, byHead(read(last))
			h.Divided = !l.WholeHeads
			h.DQ, h.DK, h.DV = byHead(write(0)), byHead(write(1)), byHead(write(2))
		} else {
			h.Out, h.LogSums = byHead(write(0)), write(1).Operand
		}
		return h
	})
}

// standalone lowers any graph.Standalone, with its operands laid out as its Needs say.
func (l *lowering) standalone(n *graph.Node, primitive graph.Standalone) Ref {
	needs, types := primitive.Needs(), n.Outputs()
	op := &Op{Kind: Opaque, In: make([]Ref, len(n.In))}
	for i, x := range n.In {
		switch {
		case i == 0 && needs.InPlace:
		case needs.Dense:
			op.In[i] = l.widened(l.dense(x))
		default:
			op.In[i] = l.widened(l.inMemory(x))
		}
	}
	out := make([]Ref, len(types))
	for i, t := range types {
		if i == 0 && needs.InPlace {
			op.In[0] = l.owned(n.In[0], rowMajor(n.Rank()))
			op.Over, out[0] = op.In[0].Value, l.nextVersion(op.In[0])
		} else {
			out[i] = l.newValue(t, rowMajor(len(t.Shape)))
		}
		op.Out = append(op.Out, out[i].Value)
	}
	op.Heavy = func(bind Binder) kernel.Heavy {
		h := &kernel.Standalone{Op: primitive, In: make([]kernel.Tensor, len(n.In))}
		for i, x := range n.In {
			if i > 0 || !needs.InPlace {
				h.In[i] = kernel.Tensor{View: bind.Read(op.In[i], x.Shape), Shape: x.Shape}
			}
		}
		for i, t := range types {
			h.Out = append(h.Out, kernel.Tensor{View: bind.Write(out[i], t.Shape), Shape: t.Shape})
		}
		if needs.InPlace {
			h.In[0] = h.Out[0]
		}
		return h
	}
	l.emit(op)
	return out[0]
}
