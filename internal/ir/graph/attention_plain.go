package graph

// This file has attention's gradients as plain products, which store the scores [B, H, T, S]. The gradient by a mask
// is that large anyway. The others are needed only to be differentiated again.

import "tc/internal/ir/tensor"

// plainAttention is one attention, with its weights computed again from the log sums.
type plainAttention struct {
	*Builder
	op                Attention
	q, k, v, counters *Node
	weights           *Node
}

// plain takes Attention's operands and its log sums. The caller must be in full precision: the exponential would
// magnify any rounding of the scores.
func (a Attention) plain(b *Builder, in []*Node, logSums *Node) *plainAttention {
	p := &plainAttention{Builder: b, op: a, q: in[0], k: in[1], v: in[2], counters: in[3]}
	scores := b.times(p.timesKeys(p.q, p.k), float64(a.Scale))
	if a.Masked && in[4].DType == tensor.F32 {
		scores = b.Apply(Add, scores, in[4])
	}
	logWeights := scores
	for part := range logSums.Shape[3] {
		logWeights = b.Apply(Sub, logWeights, b.Slice(logSums, 3, part, 1, 1))
	}
	weights := b.Apply(Exp, logWeights)
	if a.Masked && in[4].DType == tensor.Bool {
		weights = b.zeroUnless(in[4], weights)
	}
	if a.Causal {
		weights = b.zeroUnless(b.Apply(LessEqual, b.Positions(scores.Shape, 3), b.Positions(scores.Shape, 2)), weights)
	}
	// They are the softmax of the scores, and take its gradient. So none flows into the log sums.
	p.weights = b.add(softmax{axes: AxesOf(3)}, scores.Type, weights, scores)
	return p
}

// grouped takes [B, H, T, X] to [B, G, H/G * T, X], the rows that share each key head.
func (p *plainAttention) grouped(rows *Node) *Node {
	q, groups := p.q.Shape, p.k.Shape[1]
	return p.Reshape(rows, tensor.Shape{q[0], groups, q[1] / groups * q[2], rows.Shape[3]})
}

// timesKeys takes rows [B, H, T, X] and keys [B, G, S, X] to their dot products [B, H, T, S].
func (p *plainAttention) timesKeys(rows, keys *Node) *Node {
	return p.Reshape(p.MatMul(p.grouped(rows), p.transposed(keys)), resized(p.q.Shape, 3, keys.Shape[2]))
}

// dropped applies the attention's dropout to a tensor of the scores' shape.
func (p *plainAttention) dropped(x *Node) *Node {
	if p.op.Dropout == 0 {
		return x
	}
	draws := p.add(Random{p.op.Call}, x.Type, p.counters)
	kept := p.Apply(LessEqual, p.f32(float64(p.op.Dropout)), draws)
	return p.zeroUnless(kept, p.times(x, 1/(1-float64(p.op.Dropout))))
}

// byWeights is the gradient by the weights, from g, the result's gradient as [B, T, H, E].
func (p *plainAttention) byWeights(g *Node) *Node {
	return p.dropped(p.timesKeys(p.Transpose(g, 1, 2), p.v))
}

// maskGradient is the gradient by an f32 mask.
func (a Attention) maskGradient(b *Builder, n, result, logSums, g *Node) *Node {
	defer func(full bool) { b.Site.Full = full }(b.Site.Full)
	b.Site.Full = true
	p := a.plain(b, n.In, logSums)
	byWeights := p.byWeights(g)
	mean := b.Transpose(b.Reduce(Add, b.Apply(Mul, g, result), AxesOf(3)), 1, 2)
	return b.Apply(Mul, p.weights, b.Apply(Sub, byWeights, mean))
}

// gradients writes the outputs as plain products, and differentiates those.
func (op AttentionGrad) gradients(b *Builder, n *Node, byOutput []*Node) []*Node {
	defer func(site Site) { b.Site = site }(b.Site)
	b.Site.Full = true
	last := len(n.In) - 1
	in, targets := make([]*Node, len(n.In)), make([]term, len(n.In))
	for i, x := range n.In {
		in[i] = x
		if flows(n, i) {
			in[i] = b.Distinct(x)
			targets[i].of = in[i]
		}
	}
	p := op.Attention.plain(b, in, in[last-1])
	byScores := softmax{axes: AxesOf(3)}.gradient(b, p.weights, p.byWeights(in[last]), 1)
	byScores = p.grouped(b.times(byScores, float64(op.Attention.Scale)))
	outputs := []*Node{
		b.Reshape(b.MatMul(byScores, p.k), p.q.Shape),
		b.MatMul(b.transposed(byScores), p.grouped(p.q)),
		b.MatMul(b.transposed(p.grouped(p.dropped(p.weights))), p.grouped(b.Transpose(in[last], 1, 2))),
	}
	var seeds []term
	for i, g := range byOutput {
		if g != nil {
			seeds = append(seeds, term{outputs[i], b.Transpose(g, 1, 2)})
		}
	}
	return b.pullBack(seeds, targets)
}

// The result and the log sums follow from the other operands, which take their share of a gradient.
func (op AttentionGrad) passesGradient(operand int) bool {
	return operand < op.Attention.operands() || operand == op.Attention.operands()+2
}
