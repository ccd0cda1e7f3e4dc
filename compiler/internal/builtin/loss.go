package builtin

import (
	"math"
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// reduceLosses applies `reduction` to the losses. A mean divides by total (by 1 if that is 0), or by the number of
// losses if total is nil.
func (c *call) reduceLosses(losses, total node) node {
	reduction := c.choice("reduction", "mean", "sum", "none")
	if reduction == "none" {
		return losses
	}
	all := c.Reshape(c.sum(losses, upTo(losses.Rank())...), nil)
	switch {
	case reduction == "sum":
		return all
	case total == nil:
		return c.div(all, c.f32(float64(losses.Shape.Elements())))
	}
	total = c.Reshape(total, nil)
	return c.div(all, c.where(c.equal(total, c.f32(0)), c.f32(1), total))
}

// crossEntropy takes logits [..., classes]. The target is class indices [...], or probabilities [..., classes].
func crossEntropy(c *call) Value {
	logits, target := c.withMinRank("logits", c.floats("logits"), 1), c.tensor("target")
	last := logits.Rank() - 1
	leading, classes := logits.Shape[:last], logits.Shape[last]
	c.needElements(logits, graph.AxesOf(last))
	weight, smoothing := c.optionalFloats("weight", tensor.Shape{classes}, logits), c.fraction("label_smoothing")
	if target.DType == tensor.F32 && slices.Equal(target.Shape, logits.Shape) {
		return c.reduceLosses(c.softLosses(logits, target, weight, smoothing), nil)
	}
	if !slices.Equal(target.Shape, leading) {
		e := mistake("cross_entropy: the logits are %v, so the target must be i32%v, but it is %v",
			logits.Type, leading, target.Type).
			withHelp("give one class for each row, or f32 probabilities in the logits' shape")
		if last > 1 && slices.Equal(target.Shape, replaceAxis(logits.Shape, 1)) {
			e = e.withHelp("classes are on the last axis: move them there with permute")
		}
		panic(e)
	}
	ignored := c.int("ignore_index")
	ids := c.flat(c.checkedIndex(c.indexes("target"), classes, min(max(ignored, math.MinInt32), math.MaxInt32)))
	rows := c.Reshape(logits, tensor.Shape{leading.Elements(), classes})
	kept := c.Apply(graph.NotEqual, ids, c.i32(ignored))
	var losses, rowWeights node
	if weight == nil {
		losses, rowWeights = c.CrossEntropy(rows, ids, smoothing), c.Cast(kept, tensor.F32)
	} else {
		rowWeights = c.zeroUnless(kept, c.take(weight, 0, c.zeroUnless(kept, ids)))
		losses = c.mul(c.CrossEntropy(rows, ids, 0), rowWeights)
		if smoothing > 0 {
			targetPart := c.times(losses, 1-smoothing)
			uniformPart := c.softLosses(rows, c.f32(smoothing/float64(classes)), weight, 0)
			losses = c.add(targetPart, uniformPart)
		}
	}
	return c.reduceLosses(c.Reshape(c.zeroUnless(kept, losses), leading), c.sum(rowWeights, 0))
}

// softLosses is each row's cross-entropy against probabilities.
func (c *call) softLosses(logits, target, weight node, smoothing float64) node {
	last := logits.Rank() - 1
	if smoothing > 0 {
		target = c.add(c.times(target, 1-smoothing), c.f32(smoothing/float64(logits.Shape[last])))
	}
	if weight != nil {
		target = c.mul(target, weight)
	}
	return c.unflatten(c.Apply(graph.Neg, c.sum(c.mul(target, c.LogSoftmax(logits, last)), last)), last)
}

// predictionAndTarget returns the named argument and the target. Their shapes must be equal, since broadcasting
// them is rarely meant.
func (c *call) predictionAndTarget(name string) (x, target node) {
	x, target = c.floats(name), c.floats("target")
	if !slices.Equal(x.Shape, target.Shape) {
		panic(mistake("%s needs equal shapes, but the prediction is %v and the target is %v",
			c.name, x.Shape, target.Shape).
			withHelp("make them equal with squeeze, reshape or expand"))
	}
	return x, target
}

func mseLoss(c *call) Value {
	d := c.sub(c.predictionAndTarget("x"))
	return c.reduceLosses(c.mul(d, d), nil)
}

func l1Loss(c *call) Value {
	return c.reduceLosses(c.Apply(graph.Abs, c.sub(c.predictionAndTarget("x"))), nil)
}

func binaryCrossEntropy(c *call) Value {
	x, y := c.predictionAndTarget("logits")
	// -log(sigmoid(x)) is tail - min(x, 0), and -log(sigmoid(-x)) is tail + max(x, 0). Neither overflows.
	// All parts take 0 to be on the same side, so that their kinks cancel in the second gradient too.
	isNegative := c.less(x, c.f32(0))
	tail := c.Apply(graph.Log1p, c.Apply(graph.Exp, c.where(isNegative, x, c.Apply(graph.Neg, x))))
	losses := c.add(c.sub(c.where(isNegative, c.f32(0), x), c.mul(x, y)), tail)
	if c.has("pos_weight") {
		more := c.mul(c.sub(c.broadcastable("pos_weight", c.floats("pos_weight"), x.Shape), c.f32(1)), y)
		losses = c.add(losses, c.mul(more, c.sub(tail, c.zeroUnless(isNegative, x))))
	}
	if c.has("weight") {
		losses = c.mul(losses, c.broadcastable("weight", c.floats("weight"), x.Shape))
	}
	return c.reduceLosses(losses, nil)
}

// nllLoss takes log-probabilities [..., classes] as crossEntropy does, and class indices [...]. If only PyTorch's
// [N, classes, ...] fits the indices, it takes that.
func nllLoss(c *call) Value {
	x, target := c.withMinRank("x", c.floats("x"), 1), c.indexes("target")
	last := x.Rank() - 1
	switch fitsSecond := last > 1 && slices.Equal(target.Shape, replaceAxis(x.Shape, 1)); {
	case slices.Equal(target.Shape, x.Shape[:last]):
		if fitsSecond {
			c.Warn("nll_loss takes the classes of "+x.Type.String()+" from its last axis, and PyTorch from its second",
				"move them to the last axis, and flatten the others")
		}
	case fitsSecond:
		x = c.Permute(x, slices.Concat([]int{0}, upTo(x.Rank())[2:], []int{1})...)
	default:
		panic(mistake("nll_loss: the log-probabilities are %v, so the target must be i32%v, but it is %v",
			x.Type, x.Shape[:last], target.Type).withHelp("give one class for each row"))
	}
	c.needElements(x, graph.AxesOf(last))
	ignored := c.int("ignore_index")
	kept := c.Apply(graph.NotEqual, target, c.i32(ignored))
	ids := c.zeroUnless(kept, c.checkedIndex(target, x.Shape[last], ignored))
	losses, weights := c.Apply(graph.Neg, c.unflatten(c.Gather(x, c.unsqueeze(ids, last), last), last)), c.f32(1)
	if weight := c.optionalFloats("weight", x.Shape[last:], x); weight != nil {
		weights = c.take(weight, 0, ids)
		losses = c.mul(losses, weights)
	}
	return c.reduceLosses(c.zeroUnless(kept, losses), c.sum(c.flat(c.zeroUnless(kept, weights)), 0))
}

func klDiv(c *call) Value {
	x, target := c.predictionAndTarget("x")
	var losses node
	if c.bool("log_target") {
		losses = c.mul(c.Apply(graph.Exp, target), c.sub(target, x))
	} else { // 0 log 0 is 0
		logTarget := c.Apply(graph.Log, c.where(c.equal(target, c.f32(0)), c.f32(1), target))
		losses = c.mul(target, c.sub(logTarget, x))
	}
	if c.choice("reduction", "mean", "batchmean", "sum", "none") != "batchmean" {
		return c.reduceLosses(losses, nil)
	}
	rows := x.Shape[:min(1, x.Rank())].Elements()
	return c.div(c.Reshape(c.sum(c.flat(losses), 0), nil), c.f32(float64(rows)))
}

// huber is quadratic in an error up to a threshold, and linear beyond it, with the threshold as its slope.
func (c *call) huber(threshold float64) node {
	d := c.sub(c.predictionAndTarget("x"))
	size := c.Apply(graph.Abs, d)
	linear := c.times(c.sub(size, c.f32(threshold/2)), threshold)
	return c.where(c.less(size, c.f32(threshold)), c.times(c.mul(d, d), 0.5), linear)
}

func huberLoss(c *call) Value {
	if !(c.number("delta") > 0) {
		panic(c.wrong("delta", "above 0", c.arg("delta")))
	}
	return c.reduceLosses(c.huber(c.number("delta")), nil)
}

func smoothL1Loss(c *call) Value {
	beta := c.number("beta")
	if beta == 0 {
		return l1Loss(c)
	} else if !(beta > 0) {
		panic(c.wrong("beta", "at least 0", c.arg("beta")))
	}
	return c.reduceLosses(c.times(c.huber(beta), 1/beta), nil)
}
