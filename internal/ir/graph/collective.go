package graph

import "tc/internal/ir/tensor"

// A Collective is an operation that all ranks do together. It has no gradient rule, and no reference
// result: a device hands it to MPI or NCCL.
type Collective uint8

// The collectives.
const (
	// AllReduce is the sum of every rank's f32 operand.
	AllReduce Collective = iota
	// ReduceScatter takes an f32 [ranks, n] to the rank's own row of the sum, as [1, n].
	ReduceScatter
	// AllGather takes an f32 or i32 [1, n] to the [ranks, n] that has each rank's as a row.
	AllGather
)

// Start and Wait are the halves of a collective, between which other work goes on. The compiler's
// last pass makes them. Wait's operand is a Start, which nothing else reads.
type (
	Start struct{ Of Collective }
	Wait  struct{ Of Collective }
)

// Name implements Op.
func (c Collective) Name() string {
	return [...]string{"all_reduce", "reduce_scatter", "all_gather"}[c]
}

// Name implements Op.
func (s Start) Name() string { return s.Of.Name() }

// Name implements Op.
func (w Wait) Name() string { return w.Of.Name() }

// Collective applies c among the given number of ranks.
func (b *Builder) Collective(c Collective, x *Node, ranks int) *Node {
	return b.add(c, c.result(x, ranks), x)
}

// Start is the first half of Collective. Wait gives its result.
func (b *Builder) Start(c Collective, x *Node, ranks int) *Node {
	return b.add(Start{c}, c.result(x, ranks), x)
}

// Wait is the result of a Start.
func (b *Builder) Wait(start *Node) *Node {
	return b.add(Wait(start.Op.(Start)), start.Type, start)
}

func (c Collective) result(x *Node, ranks int) tensor.Type {
	require(x.DType == tensor.F32 || c == AllGather && x.DType == tensor.I32, c.Name(), x)
	if c == AllReduce {
		return x.Type
	}
	from, to := ranks, 1
	if c == AllGather {
		from, to = 1, ranks
	}
	require(x.Rank() == 2 && x.Shape[0] == from, c.Name(), x)
	return tensor.Type{DType: x.DType, Shape: tensor.Shape{to, x.Shape[1]}}
}

func (c Collective) wellTyped(n *Node) bool {
	if len(n.In) != 1 || c == AllReduce {
		return keepsType(n)
	}
	return n.Rank() == 2 && n.In[0].Equal(n.resized(0, n.In[0].Shape[0])) && min(n.Shape[0], n.In[0].Shape[0]) == 1
}

func (s Start) wellTyped(n *Node) bool { return s.Of.wellTyped(n) }

func (w Wait) wellTyped(n *Node) bool { return keepsType(n) && n.In[0].Op == Start(w) }

// A gradient would flow, and there is no rule for it. So asking for one is an error, rather than zero.
func (Collective) passesGradient(int) bool { return true }
func (Start) passesGradient(int) bool      { return true }
func (Wait) passesGradient(int) bool       { return true }
