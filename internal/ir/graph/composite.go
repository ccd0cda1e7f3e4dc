package graph

import (
	"math"

	"tc/internal/ir/tensor"
)

// A composite, such as softmax, is made of primitives but has a gradient of its own, which keeps fewer values
// or is more stable than the chain rule on its parts. Its node only marks the result:
//
//   - In[0] is the result, as the primitives compute it. The node equals it.
//   - In[1] is the input, to which the gradient goes.
//   - Any others are values that the gradient needs.
//
// After differentiation, a Rewriter replaces the node by In[0].
type composite interface {
	differentiable
	isComposite()
}

// marker has the methods that all composites share.
type marker struct{}

func (marker) isComposite()                    {}
func (marker) Compute(in, out []tensor.Tensor) { copy(out[0].Data, in[0].Data) }

type distinct struct {
	marker
	serial int
}

func (distinct) Name() string { return "value" }

// Distinct equals x, but is a new node that merges with no other. So the gradient by it counts only its own
// uses, and not those of x.
func (b *Builder) Distinct(x *Node) *Node { return b.add(distinct{serial: b.count}, x.Type, x, x) }

func (distinct) gradient(_ *Builder, _, g *Node, _ int) *Node { return g }

type softmax struct {
	marker
	axes Axes
}

func (softmax) Name() string { return "softmax" }

// Softmax normalises the exponentials of an f32 tensor along an axis.
func (b *Builder) Softmax(x *Node, axis int) *Node {
	axes := AxesOf(axis)
	e := b.Apply(Exp, b.Apply(Sub, x, b.Reduce(Max, x, axes)))
	y := b.Apply(Mul, e, b.Apply(Div, b.f32(1), b.Reduce(Add, e, axes)))
	return b.add(softmax{axes: axes}, x.Type, y, x)
}

func (s softmax) gradient(b *Builder, n, g *Node, _ int) *Node {
	return b.Apply(Mul, n, b.Apply(Sub, g, b.Reduce(Add, b.Apply(Mul, g, n), s.axes)))
}

// logSum gives log(sum(exp(x))) as top + rest, which are kept apart so that large logits lose no digits.
func (b *Builder) logSum(x *Node, axes Axes) (top, rest *Node) {
	const largest = math.MaxFloat32 // keeps the shift finite when the maximum is infinite
	top = b.Apply(Max, b.Apply(Min, b.Reduce(Max, x, axes), b.f32(largest)), b.f32(-largest))
	return top, b.Apply(Log, b.Reduce(Add, b.Apply(Exp, b.Apply(Sub, x, top)), axes))
}

func (b *Builder) logProbabilities(x, top, rest *Node) *Node {
	return b.Apply(Sub, b.Apply(Sub, x, top), rest)
}

type logSumExp struct{ marker }

func (logSumExp) Name() string { return "logsumexp" }

// LogSumExp folds axes of an f32 tensor, and leaves them with size 1.
func (b *Builder) LogSumExp(x *Node, axes Axes) *Node {
	top, rest := b.logSum(x, axes)
	return b.add(logSumExp{}, top.Type, b.Apply(Add, top, rest), x, top, rest)
}

func (logSumExp) gradient(b *Builder, n, g *Node, _ int) *Node {
	return b.Apply(Mul, g, b.Apply(Exp, b.logProbabilities(n.In[1], n.In[2], n.In[3])))
}

type logSoftmax softmax

func (logSoftmax) Name() string { return "log_softmax" }

// LogSoftmax is the logarithm of Softmax.
func (b *Builder) LogSoftmax(x *Node, axis int) *Node {
	top, rest := b.logSum(x, AxesOf(axis))
	return b.add(logSoftmax{axes: AxesOf(axis)}, x.Type, b.logProbabilities(x, top, rest), x)
}

func (s logSoftmax) gradient(b *Builder, n, g *Node, _ int) *Node {
	return b.Apply(Sub, g, b.Apply(Mul, b.Apply(Exp, n), b.Reduce(Add, g, s.axes)))
}

type crossEntropy struct {
	marker
	smoothing float64
}

func (crossEntropy) Name() string { return "cross_entropy" }

// CrossEntropy takes f32 logits [N, C] and i32 classes [N] to each row's loss [N]. The caller
// checks the classes, and masks the rows to be ignored.
func (b *Builder) CrossEntropy(logits, classes *Node, smoothing float64) *Node {
	oneClassPerRow := logits.Rank() == 2 && classes.Rank() == 1 && classes.Shape[0] == logits.Shape[0]
	require(oneClassPerRow, "cross_entropy", logits, classes)
	axes, column := AxesOf(1), b.Reshape(classes, tensor.Shape{classes.Shape[0], 1})
	top, rest := b.logSum(logits, axes)
	// A masked sum rather than a gather, so that it fuses with the loop that finds the maximum.
	target := b.Reduce(Add, b.zeroUnless(b.Apply(Equal, b.Positions(logits.Shape, 1), column), logits), axes)
	if smoothing != 0 {
		target = b.Apply(Add, b.times(target, 1-smoothing), b.times(b.Mean(logits, axes), smoothing))
	}
	losses := b.Apply(Sub, rest, b.Apply(Sub, target, top))
	marked := b.add(crossEntropy{smoothing: smoothing}, losses.Type, losses, logits, top, rest, column)
	return b.Reshape(marked, classes.Shape)
}

func (c crossEntropy) gradient(b *Builder, n, g *Node, _ int) *Node {
	logits, top, rest, classes := n.In[1], n.In[2], n.In[3], n.In[4]
	spread := c.smoothing / float64(logits.Shape[1])
	isClass := b.Apply(Equal, b.Positions(logits.Shape, 1), classes)
	wanted := b.Apply(Where, isClass, b.f32(1-c.smoothing+spread), b.f32(spread))
	return b.Apply(Mul, b.Apply(Sub, b.Apply(Exp, b.logProbabilities(logits, top, rest)), wanted), g)
}

type standardize struct {
	marker
	axes     Axes
	centered bool
}

func (standardize) Name() string { return "norm" }

// Standardize is the core of the norms: (x - mean) / sqrt(variance + eps) over some axes. If not
// centered, the mean counts as 0. The biased variance and the mean keep those axes with size 1.
func (b *Builder) Standardize(x *Node, axes Axes, eps float64, centered bool) (y, mean, variance *Node) {
	deviation := x
	mean = b.f32(0)
	if centered {
		mean = b.Mean(x, axes)
		deviation = b.Apply(Sub, x, mean)
	}
	variance = b.Mean(b.Apply(Mul, deviation, deviation), axes)
	scale := b.Apply(Div, b.f32(1), b.Apply(Sqrt, b.Apply(Add, variance, b.f32(eps))))
	y = b.add(standardize{axes: axes, centered: centered}, x.Type, b.Apply(Mul, deviation, scale), x, mean, scale)
	return y, mean, variance
}

// The gradient reads the input, and computes the result again. In a residual network that input is the residual
// stream, which the planner can then use as a checkpoint.
func (s standardize) gradient(b *Builder, n, g *Node, _ int) *Node {
	x, mean, scale := n.In[1], n.In[2], n.In[3]
	y := b.Apply(Mul, b.Apply(Sub, x, mean), scale)
	correction := b.Apply(Mul, y, b.Mean(b.Apply(Mul, g, y), s.axes))
	if s.centered {
		correction = b.Apply(Add, correction, b.Mean(g, s.axes))
	}
	return b.Apply(Mul, b.Apply(Sub, g, correction), scale)
}

type norm struct{ marker }

func (norm) Name() string { return "norm" }

// Root is the square root of a sum of squares. Unlike Sqrt's, its gradient at 0 is 0, as a norm's is.
func (b *Builder) Root(squares *Node) *Node {
	return b.add(norm{}, squares.Type, b.Apply(Sqrt, squares), squares)
}

func (norm) gradient(b *Builder, n, g *Node, _ int) *Node {
	// The divisor is never 0, or this gradient's own gradient would be 0 / 0 there.
	positive := b.Apply(NotEqual, n, b.f32(0))
	return b.zeroUnless(positive, b.Apply(Div, g, b.Apply(Where, positive, b.times(n, 2), b.f32(1))))
}

func (marker) wellTyped(n *Node) bool { return len(n.In) >= 2 && n.Equal(n.In[0].Type) }

func (marker) passesGradient(operand int) bool { return operand == 1 }
