package rewrite

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// EncodeBlocks computes the codes and the scales of each value that goes to a variable in blocks, as
// tensor.DType.Encode does. They fuse with the value's own arithmetic, so it is never in memory as f32.
func EncodeBlocks(g *graph.Graph) *graph.Graph {
	inBlocks := func(n *graph.Node) bool { return graph.Is[graph.Assign](n) && graph.VarOf(n).DType.InBlocks() }
	if !slices.ContainsFunc(g.Assigns, inBlocks) {
		return g
	}
	return graph.Rewrite(g, func(r *graph.Rewriter, n *graph.Node) *graph.Node {
		if !inBlocks(n) {
			return nil
		}
		r.Site.Stage = graph.Update // a forward kernel may not both write a variable and keep the scales
		e := encoder{r, r.Get(n.In[1])}
		version, elements := r.Get(n.In[0]), n.Shape.Elements()
		blocks, rest := elements/tensor.Block, elements%tensor.Block
		flat := func(x *graph.Node, start, count int) *graph.Node {
			return r.Slice(r.Reshape(x, tensor.Shape{elements}), 0, start, count, 1)
		}
		if last := n.Rank() - 1; last >= 0 && n.Shape[last]%tensor.Block == 0 { // no broadcast has to be flattened
			shape := append(n.Shape[:last:last], n.Shape[last]/tensor.Block, tensor.Block)
			return e.assign(version, 0, func(x *graph.Node) *graph.Node { return r.Reshape(x, shape) })
		}
		if blocks > 0 {
			version = e.assign(version, 0, func(x *graph.Node) *graph.Node {
				return r.Reshape(flat(x, 0, elements-rest), tensor.Shape{blocks, tensor.Block})
			})
		}
		if rest > 0 {
			zeros := r.Full(tensor.Type{DType: tensor.F32, Shape: tensor.Shape{tensor.Block - rest}}, 0)
			tail := e.viewed(func(x *graph.Node) *graph.Node { return flat(x, elements-rest, rest) })
			e.value = r.Concat(0, tail, zeros)
			version = e.assign(version, blocks, func(x *graph.Node) *graph.Node { return x })
		}
		return version
	})
}

type encoder struct {
	*graph.Rewriter
	value *graph.Node
}

// assign writes the blocks from first on. view gives their elements, with a block on the last axis.
func (e encoder) assign(version *graph.Node, first int, view func(*graph.Node) *graph.Node) *graph.Node {
	number := func(v float64) *graph.Node { return e.Scalar(tensor.F32, v) }
	part := func(start, count int) *graph.Node {
		return e.viewed(func(x *graph.Node) *graph.Node {
			x = view(x)
			return e.Slice(x, x.Rank()-1, start, count, 1)
		})
	}
	var codes, scales *graph.Node
	level := func(x *graph.Node) *graph.Node {
		return e.Apply(graph.Div, x, e.Apply(graph.Max, scales, number(tensor.LeastScale)))
	}
	if graph.VarOf(version).DType == tensor.NF4 {
		low, high := part(0, tensor.Block/2), part(tensor.Block/2, tensor.Block/2)
		larger := e.Apply(graph.Max, e.Apply(graph.Abs, low), e.Apply(graph.Abs, high))
		scales = e.Reduce(graph.Max, larger, graph.AxesOf(low.Rank()-1))
		shifted := e.Apply(graph.Mul, e.Apply(graph.NF4Code, level(high)), number(16))
		codes = e.Apply(graph.Add, e.Apply(graph.NF4Code, level(low)), shifted)
	} else {
		all := part(0, tensor.Block)
		scales = e.Reduce(graph.Max, e.Apply(graph.Abs, all), graph.AxesOf(all.Rank()-1))
		codes = e.Apply(graph.Add, e.Apply(graph.Mul, level(all), number(tensor.Int8Steps)),
			number(tensor.Int8Zero+0.5))
	}
	return e.AssignBlocks(version, e.Cast(codes, tensor.U8), scales, first)
}

// viewed returns a view of the value. What is elementwise is computed again from views of its operands, since a view of
// it would need it in memory.
func (e encoder) viewed(view func(*graph.Node) *graph.Node) *graph.Node {
	made := map[*graph.Node]*graph.Node{}
	var visit func(x *graph.Node) *graph.Node
	visit = func(x *graph.Node) *graph.Node {
		switch {
		case made[x] != nil:
		case graph.Is[graph.Fn](x):
			in := make([]*graph.Node, len(x.In))
			for i, operand := range x.In {
				in[i] = visit(operand)
			}
			made[x] = e.RemakeAs(x.Op, x, in[0].Shape, in)
		default:
			made[x] = view(x)
		}
		return made[x]
	}
	return visit(e.value)
}
