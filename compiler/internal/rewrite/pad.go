package rewrite

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

const (
	// slowestRatio is the most by which an unaligned product is taken to be slower than an aligned one. A
	// product of under launchFLOPs / slowestRatio is faster than a launch even then, so padding gains nothing.
	slowestRatio = 256
	// generatedDepth is how many elementwise operations deep a mask is recomputed at the padded size.
	generatedDepth = 4
)

// PadProducts rounds the sides of matrix products up to a multiple, as tensor cores need them. A vocabulary of
// 50,257 becomes one of 50,264.
//
// A padded value is larger than the original on some axes, and has the original as its leading slice. The rest
// may hold anything, so a product or a reduction masks it first. Padding propagates through elementwise
// operations and views, so the logits' gradient arrives at its products already padded. Both forms of each such
// value are made, and the unused one is dropped as dead code.
//
// Padding an operand may cost a launch, so in a loop, products below launchFLOPs are not padded.
func PadProducts(g *graph.Graph, multiple int, launchFLOPs float64) *graph.Graph {
	if multiple <= 1 {
		return g
	}
	p := &padding{uses: usesOf(g), multiple: multiple, launchFLOPs: launchFLOPs, padded: map[*graph.Node]*graph.Node{}}
	if !slices.ContainsFunc(g.Nodes(), p.needsPadding) {
		return g
	}
	return graph.Rewrite(g, func(r *graph.Rewriter, n *graph.Node) *graph.Node {
		p.Rewriter = r
		larger := p.pad(n)
		if larger == nil {
			return nil
		}
		if !slices.Equal(larger.Shape, n.Shape) {
			p.padded[n] = larger
		}
		// These become slices of their padded form. For the last three, that lets them be the product's epilogue,
		// which they could not be if they read a slice of it.
		if graph.Is[graph.MatMul](n) || graph.Is[graph.Reduce](n) ||
			n.Op == graph.Add || n.Op == graph.Relu || n.Op == graph.Round {
			return p.resized(larger, n.Shape)
		}
		return nil
	})
}

type padding struct {
	uses
	multiple    int
	launchFLOPs float64

	*graph.Rewriter
	padded map[*graph.Node]*graph.Node // by old node
}

// sides returns the sizes that a product should have. A side is rounded only if it is the contiguous axis of an
// operand or of the result.
func (p *padding) sides(product *graph.Node) (rows, depth, columns int) {
	left, right, last := product.In[0], product.In[1], product.Rank()-1
	rounded := func(size int, matters bool) int {
		if !matters {
			return size
		}
		return roundUp(size, p.multiple)
	}
	return rounded(left.Shape[last-1], isTransposed(left)),
		rounded(left.Shape[last], !isTransposed(left) || isTransposed(right)),
		rounded(right.Shape[last], true)
}

func isTransposed(n *graph.Node) bool {
	if graph.Is[graph.Expand](n) {
		n = n.In[0]
	}
	permute, ok := n.Op.(graph.Permute)
	return ok && int(permute.Order[n.Rank()-2]) == n.Rank()-1
}

func (p *padding) needsPadding(n *graph.Node) bool {
	if !graph.Is[graph.MatMul](n) {
		return false
	}
	if flops := productFLOPs(n); flops*slowestRatio < p.launchFLOPs || p.isInLoop(n) && flops < p.launchFLOPs {
		return false
	}
	rows, depth, columns := p.sides(n)
	last := n.Rank() - 1
	return rows != n.Shape[last-1] || columns != n.Shape[last] || depth != n.In[0].Shape[last]
}

// pad computes n from padded operands, or returns nil if it needs no padded form.
func (p *padding) pad(n *graph.Node) *graph.Node {
	if p.needsPadding(n) {
		return p.product(n)
	}
	from := slices.IndexFunc(n.In, func(in *graph.Node) bool { return p.padded[in] != nil })
	if from < 0 {
		return nil
	}
	x, larger := n.In[from], p.padded[n.In[from]]
	switch op := n.Op.(type) {
	case graph.Fn:
		return p.elementwise(n, larger.Shape, generatedDepth)
	case graph.Reduce:
		return p.Reduce(op.Fn, p.masked(larger, x.Shape, op.Fn.Identity(n.DType)), op.Axes)
	case graph.Permute:
		return p.Permute(larger, op.Axes(n.Rank())...)
	case graph.Slice:
		return p.Slice(larger, op.Axis, op.Start, n.Shape[op.Axis], op.Step)
	case graph.Reshape:
		was, now := x.Rank()-1, n.Rank()-1
		if now >= 0 && n.Shape[now] == x.Shape[was] && slices.Equal(larger.Shape[:was], x.Shape[:was]) {
			return p.Reshape(larger, slices.Concat(n.Shape[:now], larger.Shape[was:]))
		}
	}
	return nil
}

func (p *padding) product(n *graph.Node) *graph.Node {
	rows, depth, columns := p.sides(n)
	last := n.Rank() - 1
	with := func(sizes ...int) tensor.Shape { return slices.Concat(n.Shape[:last-1], sizes) }
	return p.MatMul(p.factor(n.In[0], with(rows, depth)), p.factor(n.In[1], with(depth, columns)))
}

// factor returns an operand of a product at a larger shape, padded with zeros.
// It pads the value under a view, so that the layout stays the same.
func (p *padding) factor(n *graph.Node, shape tensor.Shape) *graph.Node {
	if slices.Equal(n.Shape, shape) {
		return p.Get(n)
	}
	switch op := n.Op.(type) {
	case graph.Permute:
		order, inner := op.Axes(n.Rank()), make(tensor.Shape, len(shape))
		for axis, from := range order {
			inner[from] = shape[axis]
		}
		return p.Permute(p.factor(n.In[0], inner), order...)
	case graph.Expand:
		// The padding of an axis that repeats would not be zeros.
		core, kept := n.In[0], true
		for axis, size := range core.Shape {
			kept = kept && (size == n.Shape[axis] || shape[axis] == n.Shape[axis])
		}
		if kept {
			return p.Expand(p.factor(core, unexpandedShape(core, shape)), shape)
		}
	}
	return p.masked(p.resized(p.paddedOrCopy(n), shape), n.Shape, 0)
}

// unexpandedShape is the shape that the operand of an expansion needs, for that to have the given one.
func unexpandedShape(core *graph.Node, expanded tensor.Shape) tensor.Shape {
	shape := slices.Clone(expanded)
	for axis, size := range core.Shape {
		if size == 1 {
			shape[axis] = 1
		}
	}
	return shape
}

// paddedOrCopy returns the padded form of an old node if it has one, and otherwise its plain copy.
func (p *padding) paddedOrCopy(n *graph.Node) *graph.Node {
	if larger := p.padded[n]; larger != nil {
		return larger
	}
	return p.Get(n)
}

// elementwise computes n at a larger shape, or returns nil if an operand would have to be copied whole.
func (p *padding) elementwise(n *graph.Node, shape tensor.Shape, depth int) *graph.Node {
	in := make([]*graph.Node, len(n.In))
	for i, x := range n.In {
		switch op := x.Op.(type) {
		case graph.Const:
			in[i] = p.Full(tensor.Type{DType: x.DType, Shape: shape}, op.Value())
		case graph.Expand:
			in[i] = p.Expand(p.resized(p.paddedOrCopy(x.In[0]), unexpandedShape(x.In[0], shape)), shape)
		default:
			in[i] = p.padded[x]
		}
		if in[i] == nil && graph.Is[graph.Fn](x) && depth > 0 && isGenerated(x, depth) {
			in[i] = p.elementwise(x, shape, depth-1)
		}
		if in[i] == nil || !slices.Equal(in[i].Shape, shape) {
			return nil
		}
	}
	if n.Op == graph.Cast {
		return p.Cast(in[0], n.DType)
	}
	return p.Apply(n.Op.(graph.Fn), in...)
}

// isGenerated reports whether n follows from constants and broadcasts alone, as a one-hot mask does.
func isGenerated(n *graph.Node, depth int) bool {
	if graph.Is[graph.Const](n) || graph.Is[graph.Expand](n) {
		return true
	}
	return graph.Is[graph.Fn](n) && depth > 0 &&
		!slices.ContainsFunc(n.In, func(in *graph.Node) bool { return !isGenerated(in, depth-1) })
}

// resized cuts or extends each axis of a new node at its end.
func (p *padding) resized(x *graph.Node, shape tensor.Shape) *graph.Node {
	for axis, size := range shape {
		switch {
		case size <= x.Shape[axis]:
			x = p.Slice(x, axis, 0, size, 1)
		case graph.Is[graph.Iota](beforeRearranging(x)) && x.Shape[axis] == x.Shape.Elements():
			x = p.Positions(shape, axis)
		default:
			x = p.Gather(x, p.Positions(shape, axis), axis) // which clamps, and so repeats the last element
		}
	}
	return x
}

// masked fills what a padded value has beyond its original shape. It does so on axes that are not
// summed too, so that all readers share one masked value.
func (p *padding) masked(x *graph.Node, original tensor.Shape, fill float64) *graph.Node {
	for axis, size := range original {
		if size < x.Shape[axis] {
			inside := p.Apply(graph.Less, p.Positions(x.Shape, axis), p.Scalar(tensor.I32, float64(size)))
			x = p.Apply(graph.Where, inside, x, p.Scalar(x.DType, fill))
		}
	}
	return x
}
