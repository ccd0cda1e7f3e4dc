package graph

import (
	"math"
	"slices"

	"tc/internal/ir/tensor"
)

// Attention is scaled dot-product attention, with B sequences, H query heads, G key heads, T queries and S
// keys. Head h reads key head h / (H/G).
//
// Its operands are q [B, H, T, D], k [B, G, S, D], v [B, G, S, E], Counters and, if Masked, a bool or f32 mask
// [B, H, T, S]. Its outputs are the result as [B, T, H, E], and each row's log of the sum of exponentials [B,
// H, T, LogSumParts], which is +inf for a row with nothing to attend to. Dropout keeps a weight whose Random draw, by
// position in [B, H, T, S], is at least Dropout.
type Attention struct {
	Scale, Dropout float32
	Causal, Masked bool
	Call           uint64
	Draws          Draws
}

// Draws places a tile of attention in the whole, so that it has the whole's dropout. It is zero for a whole one.
type Draws struct {
	First         int // the draw for the tile's first weight
	Queries, Keys int // of the whole
	All           int // the draws of the whole
}

// Or returns d for a tile, and otherwise the Draws of a whole with that many rows [B, H, T] and keys.
func (d Draws) Or(rows tensor.Shape, keys int) Draws {
	if d == (Draws{}) {
		return Draws{Queries: rows[2], Keys: keys, All: rows.Elements() * keys}
	}
	return d
}

// AttentionGrad takes Attention's operands, then its two outputs and the first's gradient. It gives
// the gradients by q as [B, T, H, D], by k as [B, S, G, D] and by v as [B, S, G, E].
type AttentionGrad struct{ Attention Attention }

// Pick is one output of an operation that has several.
type Pick struct{ Output int }

// Name implements Op.
func (Attention) Name() string { return "attention" }

// Name implements Op.
func (AttentionGrad) Name() string { return "attention_grad" }

// Name implements Op.
func (Pick) Name() string { return "pick" }

// positionMajor is the type [B, T, H, width], for a node of shape [B, H, T, any].
func positionMajor(heads *Node, width int) tensor.Type {
	return tensor.Type{DType: tensor.F32, Shape: tensor.Shape{heads.Shape[0], heads.Shape[2], heads.Shape[1], width}}
}

func (Attention) outputs(n *Node) []tensor.Type {
	parts := LogSumParts(n.In[len(n.In)-1].DType) // the last operand is the mask, or else the i32 counters
	return []tensor.Type{n.Type, {DType: tensor.F32, Shape: resized(n.In[0].Shape, 3, parts)}}
}

// LogSumParts is how many numbers hold a row's log sum, under a mask of some type. An f32 mask can make every
// score of a row -1e9, beside which the rest would be lost. So the largest score and the rest are then kept apart.
func LogSumParts(mask tensor.DType) int {
	if mask == tensor.F32 {
		return 2
	}
	return 1
}

func (AttentionGrad) outputs(n *Node) []tensor.Type {
	return []tensor.Type{n.Type, positionMajor(n.In[1], n.In[1].Shape[3]), positionMajor(n.In[2], n.In[2].Shape[3])}
}

func (b *Builder) pick(n *Node, output int) *Node { return b.add(Pick{output}, n.Outputs()[output], n) }

// Attention returns [B, H, T, E]. The mask may be nil, and broadcasts; op.Masked follows from it.
func (b *Builder) Attention(op Attention, q, k, v, mask *Node) *Node {
	for _, x := range []*Node{q, k, v} {
		require(x.Rank() == 4 && x.DType == tensor.F32 && x.Shape.Elements() > 0, "attention", q, k, v)
	}
	require(q.Shape[0] == k.Shape[0] && q.Shape[1]%k.Shape[1] == 0 && q.Shape[3] == k.Shape[3] &&
		slices.Equal(k.Shape[:3], v.Shape[:3]) && (!op.Causal || q.Shape[2] == k.Shape[2]), "attention", q, k, v)
	in := []*Node{q, k, v, b.counters()}
	op.Masked = mask != nil
	if op.Masked {
		require(mask.DType == tensor.Bool || mask.DType == tensor.F32, "attention's mask", mask)
		in = append(in, b.Expand(mask, resized(q.Shape, 3, k.Shape[2])))
	}
	if op.Dropout == 0 {
		op.Call = 0
	} else {
		in[3] = b.drawCounters()
	}
	return b.Transpose(b.pick(b.add(op, positionMajor(q, v.Shape[3]), in...), 0), 1, 2)
}

// An attentionRow is what the reference implementation knows of one query.
type attentionRow struct {
	index         int       // of the row in [B, H, T]
	outIndex      int       // of the same row in [B, T, H]
	firstKey      int       // its first key in [B, G, S]
	outFirstKey   int       // the same key in [B, S, G]
	weights, keep []float64 // for each key: the softmax, and dropout's factor
	top, rest     float64   // of the log sum
}

// rows computes each query's attention weights in turn, and calls visit with them.
func (a Attention) rows(in []tensor.Tensor, visit func(*attentionRow)) {
	q, k := tensor.As[float32](in[0].Data), tensor.As[float32](in[1].Data)
	heads, length, depth := in[0].Shape[1], in[0].Shape[2], in[0].Shape[3]
	groups, keys := in[1].Shape[1], in[1].Shape[2]
	key := RandomKey(tensor.As[uint32](in[3].Data), a.Call)
	draws := a.Draws.Or(in[0].Shape[:3], keys)
	r := &attentionRow{weights: make([]float64, keys), keep: make([]float64, keys)}
	for r.index = range len(q) / depth {
		batch, head, t := r.index/length/heads, r.index/length%heads, r.index%length
		group := head / (heads / groups)
		r.outIndex = (batch*length+t)*heads + head
		r.firstKey, r.outFirstKey = (batch*groups+group)*keys, batch*keys*groups+group
		for s := range keys {
			score := float64(a.Scale) * dot(q[r.index*depth:][:depth], k[(r.firstKey+s)*depth:])
			if a.Masked && in[4].DType == tensor.F32 {
				score = tensor.F32.Round(score + in[4].At(r.index*keys+s)) // a large mask absorbs the score
			}
			hidden := a.Causal && s > t || a.Masked && in[4].DType == tensor.Bool && in[4].At(r.index*keys+s) == 0
			r.weights[s] = choose(hidden, math.Inf(-1), score)
			draw := draws.First + ((batch*heads+head)*draws.Queries+t)*draws.Keys + s
			r.keep[s] = choose(Uniform(key, uint64(draw)) >= a.Dropout, 1/(1-float64(a.Dropout)), 0)
		}
		top, sum := slices.Max(r.weights), 0.0
		for _, score := range r.weights {
			sum += math.Exp(score - top)
		}
		empty := math.IsInf(top, -1)
		r.top, r.rest = choose(empty, math.Inf(1), top), choose(empty, 0, math.Log(sum))
		for s, score := range r.weights {
			r.weights[s] = choose(empty, 0, math.Exp(score-top)/sum)
		}
		visit(r)
	}
}

func dot(x, y []float32) (sum float64) {
	for i, v := range x {
		sum += float64(v) * float64(y[i])
	}
	return sum
}

func addScaled(to []float32, factor float64, x []float32) {
	for i := range to {
		to[i] += float32(factor * float64(x[i]))
	}
}

// Compute implements Computer.
func (a Attention) Compute(in, out []tensor.Tensor) {
	v, result, width := tensor.As[float32](in[2].Data), tensor.As[float32](out[0].Data), in[2].Shape[3]
	a.rows(in, func(r *attentionRow) {
		if out[1].Shape[3] == 1 {
			out[1].Set(r.index, r.top+r.rest)
		} else {
			out[1].Set(2*r.index, r.top)
			out[1].Set(2*r.index+1, r.rest)
		}
		for s, weight := range r.weights {
			addScaled(result[r.outIndex*width:][:width], weight*r.keep[s], v[(r.firstKey+s)*width:])
		}
	})
}

// Compute implements Computer.
func (op AttentionGrad) Compute(in, out []tensor.Tensor) {
	floats := func(t tensor.Tensor) []float32 { return tensor.As[float32](t.Data) }
	q, k, v, result, g := floats(in[0]), floats(in[1]), floats(in[2]), floats(in[len(in)-3]), floats(in[len(in)-1])
	depth, groups, width := in[0].Shape[3], in[1].Shape[1], in[2].Shape[3]
	op.Attention.rows(in, func(r *attentionRow) {
		row := g[r.outIndex*width:][:width]
		mean := dot(row, result[r.outIndex*width:])
		for s, weight := range r.weights {
			key := r.outFirstKey + s*groups
			byScore := float64(op.Attention.Scale) * weight * (r.keep[s]*dot(row, v[(r.firstKey+s)*width:]) - mean)
			addScaled(floats(out[0])[r.outIndex*depth:][:depth], byScore, k[(r.firstKey+s)*depth:])
			addScaled(floats(out[1])[key*depth:][:depth], byScore, q[r.index*depth:])
			addScaled(floats(out[2])[key*width:][:width], weight*r.keep[s], row)
		}
	})
}

// Only attention's first output carries a gradient. Operations with more are jointlyDifferentiable.
func (Pick) gradient(_ *Builder, _, g *Node, _ int) *Node { return g }

func (a Attention) gradient(b *Builder, n, g *Node, operand int) *Node {
	site := b.Site
	b.Site = n.Site
	result, logSums := b.pick(n, 0), b.pick(n, 1)
	b.Site = site
	if operand < 3 {
		q := n.In[0]
		all := b.add(AttentionGrad{a}, positionMajor(q, q.Shape[3]), append(slices.Clone(n.In), result, logSums, g)...)
		return b.Transpose(b.pick(all, operand), 1, 2)
	}
	return a.maskGradient(b, n, result, logSums, g)
}

func (a Attention) wellTyped(n *Node) bool {
	return len(n.In) == a.operands() && n.Equal(positionMajor(n.In[0], n.In[2].Shape[3]))
}

func (op AttentionGrad) wellTyped(n *Node) bool {
	return len(n.In) == op.Attention.operands()+3 && n.Equal(positionMajor(n.In[0], n.In[0].Shape[3]))
}

func (p Pick) wellTyped(n *Node) bool {
	return len(n.In) == 1 && p.Output < len(n.In[0].Outputs()) && n.Equal(n.In[0].Outputs()[p.Output])
}

func (Attention) passesGradient(int) bool { return true }
func (Pick) passesGradient(int) bool      { return true }

// operands counts q, k, v, the counters and any mask.
func (a Attention) operands() int {
	if a.Masked {
		return 5
	}
	return 4
}
