package graph

import "tc/internal/ir/tensor"

// A Collective is an operation that all ranks do together. It has no gradient, and no reference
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

// Collective applies c among so many ranks.
func (b *Builder) Collective(c Collective, x *Node, ranks int) *Node {
	return b.add(c, c.result(x, ranks), x)
}

// Start begins what Collective does in one piece.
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

// Average returns each gradient averaged over the ranks by weight, an f32 scalar. A nil gradient stays nil.
func (b *Builder) Average(gradients []*Node, weight *Node, ranks int) []*Node {
	defer func(site Site) { b.Site = site }(b.Site)
	b.Site.Stage = Backward
	terms := make([]*Node, len(gradients))
	for i, g := range gradients {
		if g != nil {
			terms[i] = b.Apply(Mul, g, weight)
		}
	}
	return b.means(terms, weight, ranks)
}

// means divides weighted sums by their weight, once both are summed over the ranks. It starts the
// update's stage.
func (b *Builder) means(sums []*Node, weight *Node, ranks int) []*Node {
	if ranks > 1 {
		if each, same := ConstValue(weight); same {
			weight = b.f32(each * float64(ranks))
		} else {
			weight = b.Collective(AllReduce, weight, ranks)
		}
		for i, sum := range sums {
			if sum != nil {
				sums[i] = b.Collective(AllReduce, sum, ranks)
			}
		}
	}
	b.Site.Stage = Update
	scale := b.Apply(Where, b.Apply(Equal, weight, b.f32(0)), b.f32(0), b.Apply(Div, b.f32(1), weight))
	for i, sum := range sums {
		if sum != nil {
			sums[i] = b.Apply(Mul, sum, scale)
		}
	}
	return sums
}

// OwnVars are the variables in which ranks may come to differ: those that a block changes, but
// not through an optimizer.
func (p *Program) OwnVars() map[*Var]bool {
	own := map[*Var]bool{}
	for _, block := range p.Blocks() {
		for _, n := range block.Main.Assigns {
			if v := VarOf(n); v.Kind != OptimizerState && v.Use != Trained {
				own[v] = true
			}
		}
	}
	return own
}
