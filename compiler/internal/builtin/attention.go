package builtin

import (
	"fmt"
	"math"
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// attention takes q [B, H, T, D], k [B, Hkv, S, D] and v [B, Hkv, S, Dv], and returns [B, H, T, Dv]. H is a
// multiple of Hkv, and a batch of 1 broadcasts.
func attention(c *call) Value {
	q, k, v := c.attentionOperand("q"), c.attentionOperand("k"), c.attentionOperand("v")
	op := graph.Attention{Causal: c.bool("causal"), Scale: float32(1 / math.Sqrt(float64(q.Shape[3])))}
	switch {
	case !slices.Equal(k.Shape[:3], v.Shape[:3]):
		panic(mistake("attention: `k` is %v and `v` is %v, but they may differ only on the last axis", k.Type, v.Type))
	case q.Shape[3] != k.Shape[3]:
		panic(mistake("attention: `q` is %v and `k` is %v, but their last axes must be equal", q.Type, k.Type))
	case q.Shape[0] != k.Shape[0] && min(q.Shape[0], k.Shape[0]) != 1:
		panic(mistake("attention: `q` is %v and `k` is %v, but their batches must be equal", q.Type, k.Type))
	case q.Shape[1]%k.Shape[1] != 0:
		panic(mistake("attention: the %d heads of `q`, %v, are not a multiple of the %d of `k`, %v",
			q.Shape[1], q.Type, k.Shape[1], k.Type).
			withHelp("the layout is [B, H, T, D]: heads come before positions"))
	case op.Causal && q.Shape[2] != k.Shape[2]:
		panic(mistake("attention: `causal` needs equal lengths, but `q` is %v and `k` is %v", q.Type, k.Type).
			withHelp("say which keys each query sees with a bool `mask`"))
	}
	batch := max(q.Shape[0], k.Shape[0])
	for _, x := range []*node{&q, &k, &v} {
		*x = c.Expand(*x, replaceAxis((*x).Shape, 0, batch))
	}
	if scale, ok := c.arg("scale").(node); ok {
		// The primitive's scale is a constant, so a tensor scales q instead.
		q, op.Scale = c.mul(q, c.broadcastable("scale", c.Cast(scale, tensor.F32), replaceAxis(q.Shape, 3, 1))), 1
	} else if c.has("scale") {
		op.Scale = float32(c.number("scale"))
	}
	mask := c.attentionMask(replaceAxis(q.Shape, 3, k.Shape[2]))
	if p := float32(c.fraction("dropout")); p == 1 && c.Training {
		return c.times(c.Attention(op, q, k, v, mask), 0)
	} else if p > 0 && c.Training {
		op.Dropout, op.Call = p, c.Draw()
	}
	return c.Attention(op, q, k, v, mask)
}

// attentionOperand returns q, k or v, which must have four axes and not be empty.
func (c *call) attentionOperand(name string) node {
	x := c.floats(name)
	if x.Rank() != 4 {
		const help = `split the heads with rearrange(%s, "b t (h d) -> b h t d", h = heads), ` +
			`or write %[1]s[:, none] for one`
		panic(c.wrong(name, "[B, H, T, D]", x).withHelp(help, name))
	}
	if x.Shape.Elements() == 0 {
		panic(c.wrong(name, "a tensor with elements", x))
	}
	return x
}

// attentionMask returns the argument `mask`, or nil for none. scores is [B, H, T, S].
func (c *call) attentionMask(scores tensor.Shape) node {
	if !c.has("mask") {
		return nil
	}
	mask := c.tensor("mask")
	if mask.DType != tensor.Bool && mask.DType != tensor.F32 {
		panic(c.wrong("mask", "bool (true where attending is allowed) or f32 (added to the scores)", mask).
			withHelp("compare it, as in mask != 0"))
	}
	if joint, ok := graph.Broadcast(scores, mask.Shape); !ok || !slices.Equal(joint, scores) {
		panic(mistake("attention: `mask` is %v, which does not broadcast to the scores, %v", mask.Type, scores).
			withHelp("for a mask of each row's keys, write mask[:, none, none, :]"))
	}
	if mask.Rank() == 2 && scores[0] == scores[2] && mask.Shape[0] > 1 {
		const format = "the 2-D attention mask %v is read as [T, S], but B and T are both %d, so it could be [B, S]"
		c.Warn(fmt.Sprintf(format, mask.Type, scores[0]),
			"write mask[:, none, none, :] for each row's padding, or mask[none, none] for a mask of positions")
	}
	if mask.DType == tensor.F32 && isZeroOneMask(mask) {
		c.Warn("this attention mask is a bool cast to f32: its 0 and 1 are added to the scores, and hide nothing",
			"pass the bool mask itself")
	}
	return mask
}

// isZeroOneMask reports whether an f32 tensor is a bool cast to f32, or selects between 1 and 0, as tril(ones(n,
// n)) does.
func isZeroOneMask(x node) bool {
	for graph.IsView(x) || graph.Is[graph.Detach](x) || graph.Is[graph.Hint](x) {
		x = x.In[0]
	}
	if x.Op == graph.Where {
		no, known := graph.ConstValue(x.In[2])
		yes, _ := graph.ConstValue(x.In[1])
		return known && no == 0 && (yes == 1 || isZeroOneMask(x.In[1]))
	}
	return x.Op == graph.Cast && x.In[0].DType == tensor.Bool
}
