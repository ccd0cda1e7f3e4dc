package split

// This file applies one operation to the tiles of its operands.

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// apply computes the tile of n. An operand that has no part in the tile is nil.
func (t *tile) apply(n *graph.Node, d division, in []*graph.Node) *graph.Node {
	shape := t.shapeOf(n.Shape, d.out[0])
	switch op := n.Op.(type) {
	case graph.Assign:
		return in[1]
	case graph.Pick:
		if in[0] == nil {
			return nil
		}
		shape = in[0].Outputs()[op.Output].Shape
	case graph.Slice:
		if op.Axis == d.out[0].axis {
			return in[0]
		}
	case graph.Concat:
		if op.Axis == d.out[0].axis {
			return in[slices.IndexFunc(in, func(part *graph.Node) bool { return part != nil })]
		}
	case graph.AddAt:
		switch {
		case in[1] == nil:
			return in[0]
		case op.Axis == d.out[0].axis:
			return t.Apply(graph.Add, in...)
		case isZeros(in[0]) && op.Step == 1 && !t.isGenerated(n): // written once, and rounded as it is
			zeros := func(count int) *graph.Node { return t.Slice(in[0], op.Axis, 0, count, 1) }
			return t.Concat(op.Axis, zeros(op.Start), in[1], zeros(shape[op.Axis]-op.Start-in[1].Shape[op.Axis]))
		}
	case graph.MatMul:
		if slices.ContainsFunc(in, isZeros) { // as the gradient is for rows that a slice leaves out
			return t.Full(tensor.Type{DType: n.DType, Shape: shape}, 0)
		}
		return t.MatMul(in[0], in[1])
	case graph.Reduce:
		return t.Reduce(op.Fn, in[0], op.Axes)
	case graph.Gather:
		// A masked sum fuses with what makes the table, which then need not be stored.
		if shape[op.Axis] == 1 && d.in[0].exists() && n.DType == tensor.F32 {
			return t.Reduce(graph.Add, t.onlyAt(in[1], in[0], op.Axis, in[0].Shape), graph.AxesOf(op.Axis))
		}
	case graph.ScatterAdd:
		return t.scatter(n, op.Axis, d, in)
	case graph.ScatterFold:
		if !d.out[0].exists() && t.folds[n].total != nil {
			in[0] = t.folds[n].total
		}
	case graph.Attention:
		return t.RemakeAs(t.attention(op, n, d, in), n, shape, in)
	case graph.AttentionGrad:
		return t.RemakeAs(graph.AttentionGrad{Attention: t.attention(op.Attention, n, d, in)}, n, shape, in)
	}
	return t.RemakeAs(n.Op, n, shape, in)
}

func isZeros(n *graph.Node) bool {
	v, known := graph.ConstValue(n)
	return known && v == 0
}

func (t *tile) integer(v int) *graph.Node { return t.Scalar(tensor.I32, float64(v)) }

// onlyAt has the given shape, with x where the position on an axis equals the index, and zeros elsewhere.
func (t *tile) onlyAt(index, x *graph.Node, axis int, shape tensor.Shape) *graph.Node {
	isIndex := t.Apply(graph.Equal, t.Positions(shape, axis), index)
	return t.Expand(t.Apply(graph.Where, isIndex, x, t.Scalar(x.DType, 0)), shape)
}

func (t *tile) scatter(n *graph.Node, axis int, d division, in []*graph.Node) *graph.Node {
	base, index, values := in[0], in[1], in[2]
	switch c := d.out[0]; {
	case !c.exists() && t.folds[n].total != nil:
		base = t.folds[n].total
	case !d.in[1].exists(): // the tile is some rows of the table, and other values add nothing
		index = t.Apply(graph.Sub, index, t.integer(t.start()-c.start))
		inside := t.Apply(graph.And,
			t.Apply(graph.LessEqual, t.integer(0), index), t.Apply(graph.Less, index, t.integer(t.length())))
		values = t.Apply(graph.Where, inside, values, t.Scalar(n.DType, 0))
	case c.exists() && index.Shape[axis] == 1: // one value for each row, which fuses with its readers
		return t.Apply(graph.Add, base, t.onlyAt(index, values, axis, base.Shape))
	}
	return t.RemakeAs(n.Op, n, base.Shape, []*graph.Node{base, index, values})
}

// attention returns the operation for a tile, with the dropout that the whole would have. It may change the operands.
func (t *tile) attention(a graph.Attention, n *graph.Node, d division, in []*graph.Node) graph.Attention {
	queries, keys, c := n.In[0].Shape, n.In[attentionKeys].Shape[lengthAxis], d.in[0]
	first := t.start() - c.start
	if a.Dropout > 0 {
		a.Draws = a.Draws.Or(queries[:3], keys)
		a.Draws.First += first * a.Draws.Keys * choose(c.axis == 0, queries[1]*a.Draws.Queries, 1)
	}
	if !a.Causal || c.axis != queryAxis {
		return a
	}
	// The tile has fewer queries than keys, so the mask must hide the later ones. Most are left out altogether, but
	// each number of keys takes a kernel of its own.
	const lengths = 4
	step := (keys + lengths - 1) / lengths
	seen := min((first+t.length()+step-1)/step*step, keys)
	for _, i := range []int{attentionKeys, attentionValues} {
		in[i] = t.Slice(in[i], lengthAxis, 0, seen, 1)
	}
	defer func(site graph.Site) { t.Site = site }(t.Site)
	t.Site.Tile = &graph.Tile{
		Pass: t.number, Replayable: t.replayable,
		Part: slices.Concat(in[attentionMask].Shape[:keyAxis], tensor.Shape{seen}), Whole: n.In[attentionMask].Shape,
	}
	t.Site.Clone = n.Stage != graph.Forward
	mask := t.leading(in[attentionMask], keyAxis, seen)
	position := t.Apply(graph.Add, t.Positions(mask.Shape, queryAxis), t.integer(first))
	visible := t.Apply(graph.LessEqual, t.Positions(mask.Shape, keyAxis), position)
	hidden := t.Scalar(mask.DType, choose(mask.DType == tensor.Bool, 0, graph.Max.Identity(tensor.F32)))
	in[attentionMask], a.Causal = t.Apply(graph.Where, visible, mask, hidden), false
	return a
}

// leading is the first part of a new node on an axis. What the tile has computed element by element is computed
// again at that size, so that the rest of it is dead code.
func (t *tile) leading(x *graph.Node, axis, count int) *graph.Node {
	parts := map[*graph.Node]*graph.Node{}
	var part func(x *graph.Node) *graph.Node
	part = func(x *graph.Node) *graph.Node {
		isOwn := x.Tile != nil && x.Tile.Pass == t.number && (graph.Is[graph.Fn](x) || graph.Is[graph.Expand](x))
		switch {
		case x.Shape[axis] <= count:
			return x
		case parts[x] != nil:
		case isOwn:
			in, shape := make([]*graph.Node, len(x.In)), slices.Clone(x.Shape)
			for i, operand := range x.In {
				in[i] = part(operand)
			}
			shape[axis] = count
			parts[x] = t.RemakeAs(x.Op, x, shape, in)
		default:
			parts[x] = t.Slice(x, axis, 0, count, 1)
		}
		return parts[x]
	}
	return part(x)
}
