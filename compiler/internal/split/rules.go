package split

// This file says how each primitive divides along an axis. One that is not here needs its operands whole.

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// A cut is where a tensor is divided into tiles. Its axis is read as [outer, size, inner], and a tile takes a range of
// the middle part. So rows that a reshape has merged from [batch, time] can be cut by either.
//
// The tensors of a region share one coordinate, on which this one has the positions from start to start+size.
// Overlapping patches would add a margin here. The zero cut is none: every tile has all of the tensor.
type cut struct{ axis, outer, size, inner, start int }

func (c cut) exists() bool  { return c.size > 0 }
func (c cut) isPlain() bool { return c.outer == 1 && c.inner == 1 }

func along(shape tensor.Shape, axis int) cut {
	return cut{axis: axis, outer: 1, size: shape[axis], inner: 1}
}

// A division is how one node runs in tiles, with a cut for each operand and for each output. An operand without a cut
// is shared by the tiles. An output without one is folded: the tiles' results are added up, or their extreme is taken.
type division struct{ in, out []cut }

// A slot is an operand, or an output.
type slot struct {
	output bool
	index  int
}

// A way is a division that names only the axes.
type way struct{ in, out []int }

const none = -1

func (w way) axisOf(s slot) int {
	if s.output {
		return w.out[s.index]
	}
	return w.in[s.index]
}

// ways lists how a node can divide. Reshapes are left to divide itself.
func (s *splitting) ways(n *graph.Node) (ways []way) {
	add := func(out int, in ...int) { ways = append(ways, way{in, []int{out}}) }
	alike := func(axis int) { add(axis, slices.Repeat([]int{axis}, len(n.In))...) }
	last := n.Rank() - 1
	for axis := range n.Rank() {
		switch op := n.Op.(type) {
		case graph.Fn, graph.Assign, graph.Concat, graph.AddAt, graph.Slice:
			alike(axis)
		case graph.Permute:
			add(axis, int(op.Order[axis]))
		case graph.Expand:
			add(axis, choose(n.In[0].Shape[axis] > 1, axis, none))
		case graph.Reduce:
			add(choose(op.Axes.Has(axis), none, axis), axis)
		case graph.Gather:
			add(axis, choose(axis == op.Axis, none, axis), axis)
		case graph.Scan, graph.TopK:
			if axis < last {
				alike(axis)
			}
		case graph.ScatterFold:
			add(choose(axis == op.Axis, none, axis), choose(axis == op.Axis, none, axis), axis, axis)
		case graph.ScatterAdd:
			if axis != op.Axis {
				alike(axis)
				continue
			}
			add(none, none, axis, axis)
			if isSparse(n) { // each tile takes the values that land in it
				add(axis, axis, none, none)
			}
		case graph.MatMul:
			add(axis, choose(axis == last, none, axis), choose(axis == last-1, none, axis))
			if axis == last {
				add(none, last, last-1)
			}
		}
	}
	switch op := n.Op.(type) {
	case graph.Conv:
		image, filter, features := 0, none, 0
		ways = []way{map[graph.ConvPart]way{
			graph.Image:    {[]int{filter, features}, []int{image}},
			graph.Filter:   {[]int{image, features}, []int{filter}},
			graph.Features: {[]int{image, filter}, []int{features}},
		}[op.Makes]}
	case graph.Attention:
		ways = s.attentionWays(n, op, false)
	case graph.AttentionGrad:
		ways = s.attentionWays(n, op.Attention, true)
	}
	return ways
}

// isSparse reports whether a tensor is zeros with some values scattered into it, as a lookup's gradient is.
func isSparse(n *graph.Node) bool {
	for graph.Is[graph.ScatterAdd](n) {
		n = n.In[0]
	}
	return graph.Is[graph.Const](n)
}

// The operands of attention, and some of their axes.
const (
	attentionKeys, attentionValues, attentionMask = 1, 2, 4
	queryAxis, keyAxis                            = 2, 3 // of the mask
	lengthAxis, gradientLengthAxis                = 2, 1 // of q, k and v, and of their gradients
)

// attentionWays are by the batch, and by the queries. A causal kernel skips what is hidden and stores no scores,
// so its queries are worth dividing only for the sake of a large mask.
func (s *splitting) attentionWays(n *graph.Node, a graph.Attention, gradient bool) []way {
	byBatch := way{[]int{0, 0, 0, none}, []int{0, 0}}
	byQueries := way{[]int{queryAxis, none, none, none}, []int{1, queryAxis}}
	if a.Masked {
		byBatch.in, byQueries.in = append(byBatch.in, 0), append(byQueries.in, queryAxis)
	}
	if gradient {
		byBatch = way{append(byBatch.in, 0, 0, 0), []int{0, 0, 0}}
		byQueries = way{append(byQueries.in, 1, queryAxis, 1), []int{1, none, none}}
	}
	if a.Causal && (!a.Masked || !s.takesMemory(base(n.In[attentionMask]))) {
		return []way{byBatch}
	}
	return []way{byBatch, byQueries}
}

// divide returns the division of a node in which one slot has the given cut, if there is one.
func (s *splitting) divide(n *graph.Node, at slot, c cut) (division, bool) {
	if graph.Is[graph.Reshape](n) {
		from, to := n.In[0].Shape, n.Shape
		if at.output {
			operand, ok := c.reshaped(to, from)
			return division{[]cut{operand}, []cut{c}}, ok
		}
		result, ok := c.reshaped(from, to)
		return division{[]cut{c}, []cut{result}}, ok
	}
	ways := s.ways(n)
	i := slices.IndexFunc(ways, func(w way) bool { return w.axisOf(at) == c.axis })
	if i < 0 {
		return division{}, false
	}
	onAxes := func(axes []int) []cut {
		cuts := make([]cut, len(axes))
		for i, axis := range axes {
			if axis != none {
				cuts[i] = c
				cuts[i].axis = axis
			}
		}
		return cuts
	}
	d := division{onAxes(ways[i].in), onAxes(ways[i].out)}
	return d, s.adjust(d, n, at, c)
}

// adjust moves the cuts of an operation that shifts positions along their axis. It reports whether the node
// can take them.
func (s *splitting) adjust(d division, n *graph.Node, at slot, c cut) bool {
	const maxParts = 8 // each part ends a tile, so more must be large
	switch op := n.Op.(type) {
	case graph.Slice:
		return op.Axis != c.axis || op.Step == 1 && d.shift(n, at, c, op.Start, 0)
	case graph.AddAt:
		return op.Axis != c.axis || op.Step == 1 && d.shift(n, at, c, 0, 0, op.Start)
	case graph.Concat:
		starts := make([]int, len(n.In))
		for i, part := range n.In[:len(n.In)-1] {
			starts[i+1] = starts[i] + part.Shape[op.Axis]
		}
		areFew := len(n.In) <= max(maxParts, smallestPart*s.bytes(n)/max(s.tileBytes(), 1))
		return op.Axis != c.axis || areFew && d.shift(n, at, c, 0, starts...)
	case graph.ScatterAdd:
		return d.in[1].exists() || c.isPlain()
	case graph.Assign:
		return c.outer == 1 && slices.Equal(n.Shape, n.In[1].Shape) && !op.Var.DType.InBlocks()
	case graph.Attention:
		return c.isPlain() || !op.Causal && op.Dropout == 0
	case graph.AttentionGrad:
		return c.isPlain() || !op.Attention.Causal && op.Attention.Dropout == 0
	}
	return true
}

// shift gives the result and each operand its own length on the axis, and a start that is as given relative to
// the others.
func (d division) shift(n *graph.Node, at slot, c cut, result int, operands ...int) bool {
	origin := c.start - result
	if !at.output {
		origin = c.start - operands[at.index]
	}
	d.out[0].start, d.out[0].size = origin+result, n.Shape[c.axis]
	for i, in := range n.In {
		d.in[i].start, d.in[i].size = origin+operands[i], in.Shape[c.axis]
	}
	return c.isPlain()
}

// reshaped is the same cut on another shape. It fails if the middle part would then span several axes.
func (c cut) reshaped(from, to tensor.Shape) (cut, bool) {
	before := from[:c.axis].Elements() * c.outer
	for axis, leading := 0, 1; axis < len(to) && before%leading == 0; axis++ {
		if outer := before / leading; to[axis]%(outer*c.size) == 0 {
			return cut{axis, outer, c.size, to[axis] / (outer * c.size), c.start}, true
		}
		leading *= to[axis]
	}
	return cut{}, false
}

// factors lists the sizes into which a shape's axes divide the middle part of a cut on another shape.
func (c cut) factors(from, to tensor.Shape) (sizes []int) {
	before := from[:c.axis].Elements() * c.outer
	reached, leading := before, 1
	for _, size := range to {
		leading *= size
		if leading > reached && leading%reached == 0 && before*c.size%leading == 0 {
			sizes, reached = append(sizes, leading/reached), leading
		}
	}
	if rest := before * c.size / reached; rest > 1 {
		sizes = append(sizes, rest)
	}
	return sizes
}

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
