package builtin

import (
	"math"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// uniformBits is the number of random bits in one uniform draw, which is a multiple of 2^-24 in [0, 1).
const uniformBits = 24

func (c *call) uniform(shape tensor.Shape) node { return c.Random(c.Draw(), shape) }

// normal uses the Box-Muller transform.
func (c *call) normal(shape tensor.Shape) node {
	radius := c.Apply(graph.Sqrt, c.times(c.Apply(graph.Log, c.sub(c.f32(1), c.uniform(shape))), -2))
	return c.mul(radius, c.Apply(graph.Cos, c.times(c.uniform(shape), 2*math.Pi)))
}

// addGumbelNoise perturbs logits so that the position of the largest is a sample from their softmax.
func (c *call) addGumbelNoise(logits node) node {
	const halfStep = 0.5 / (1 << uniformBits) // replaces a draw of 0, which would give -inf
	u := c.Apply(graph.Max, c.uniform(logits.Shape), c.f32(halfStep))
	return c.sub(logits, c.Apply(graph.Log, c.Apply(graph.Neg, c.Apply(graph.Log, u))))
}

// stochasticRound goes up to the next whole number with the probability of the fraction.
func stochasticRound(c *call) Value {
	x := c.Cast(c.tensor("x"), tensor.F32)
	whole := c.Apply(graph.Floor, x)
	dither := c.Dither(c.Draw(), c.Ranks, x.Shape)
	return c.add(whole, c.Cast(c.Apply(graph.Less, dither, c.sub(x, whole)), tensor.F32))
}

func (c *call) needFloats() {
	if c.dtype(tensor.F32) != tensor.F32 {
		panic(c.wrong("dtype", "f32", c.arg("dtype")).withHelp("draw integers with randint(low, high, size)"))
	}
}

func random(draw func(*call, tensor.Shape) node) func(*call) Value {
	return func(c *call) Value {
		c.needFloats()
		return draw(c, c.shape("size"))
	}
}

func randomLike(draw func(*call, tensor.Shape) node) func(*call) Value {
	return func(c *call) Value {
		c.needFloats()
		return draw(c, c.tensor("x").Shape)
	}
}

func randint(c *call) Value {
	if _, ok := c.arg("high").([]Value); ok && !c.has("size") { // randint(high, size)
		c.values[0], c.values[1], c.values[2] = nil, c.values[0], c.values[1]
	} else if !c.has("high") { // randint(high, size = ...)
		c.values[0], c.values[1] = nil, c.values[0]
	}
	if !c.has("size") || !c.has("high") {
		panic(mistake("randint needs a bound and a shape").
			withHelp("write randint(high, [n]) or randint(low, high, [n])"))
	}
	low, high, shape := 0, c.int("high"), c.shape("size")
	if c.has("low") {
		low = c.int("low")
	}
	d := c.dtype(tensor.I32)
	if high <= low || high-low > math.MaxInt32 {
		panic(mistake("randint draws from `low` up to but not including `high`, which are %d and %d", low, high).
			withHelp("the range must hold from 1 to 2^31 - 1 values"))
	}
	mustFit(int64(low), d)
	mustFit(int64(high-1), min(d, tensor.I32))
	return c.Cast(c.add(c.randomBelow(high-low, shape), c.i32(low)), d)
}

// randomBelow draws integers from 0 to n-1.
func (c *call) randomBelow(n int, shape tensor.Shape) node {
	const (
		// Scaling one draw is even enough up to this range, where at least 4096 of its values give each result.
		maxScaledRange = 1 << (uniformBits / 2)
		extraBits      = 31 - uniformBits // from a second draw, to fill a non-negative i32
	)
	scaled := func(n int) node { return c.Cast(c.times(c.uniform(shape), float64(n)), tensor.I32) }
	if n <= maxScaledRange {
		return scaled(n)
	}
	// 31 random bits modulo n favour the low results. A random shift modulo n spreads that bias over the range.
	bits := c.add(c.mul(scaled(1<<uniformBits), c.i32(1<<extraBits)), scaled(1<<extraBits))
	biased := c.Apply(graph.Mod, bits, c.i32(n))
	return c.Apply(graph.Mod, c.sub(biased, scaled(n)), c.i32(n))
}

// randperm sorts random keys. They have 31 bits, so that ties, which keep their order, are too rare to matter.
func randperm(c *call) Value {
	n := c.intAtLeast("n", 0)
	return c.Cast(c.TopK(c.randomBelow(math.MaxInt32, tensor.Shape{n}), n), c.dtype(tensor.I32))
}

func dropout(c *call) Value {
	x, training := c.tensor("x"), c.Training
	if c.has("training") {
		training = c.bool("training")
	}
	var p, scale node
	if schedule, ok := c.arg("p").(node); ok {
		p = c.Cast(c.broadcastable("p", schedule, x.Shape), tensor.F32)
		scale = c.zeroUnless(c.less(p, c.f32(1)), c.div(c.f32(1), c.sub(c.f32(1), p)))
	} else if rate := c.fraction("p"); rate == 1 {
		p, scale = c.f32(1), c.f32(0)
	} else if rate > 0 {
		p, scale = c.f32(rate), c.f32(1/(1-rate))
	}
	if !training || p == nil {
		return x
	}
	return c.zeroUnless(c.Apply(graph.LessEqual, p, c.uniform(x.Shape)), c.mul(c.Cast(x, tensor.F32), scale))
}

func gumbelSoftmax(c *call) Value {
	logits := c.floats("logits")
	axis, x := c.axis("dim", logits), c.addGumbelNoise(logits)
	if tau, ok := number(c.arg("tau")); !ok {
		x = c.div(x, c.broadcastable("tau", c.floats("tau"), x.Shape))
	} else if tau > 0 {
		x = c.times(x, 1/tau)
	} else {
		panic(c.wrong("tau", "above 0", c.arg("tau")))
	}
	soft := c.Softmax(x, axis)
	if !c.bool("hard") {
		return soft
	}
	hard := c.Cast(c.equal(c.Positions(x.Shape, axis), c.ArgMax(x, axis)), tensor.F32)
	// The straight-through estimator: the value of hard, with the gradient of soft.
	return c.add(hard, c.sub(soft, c.Detach(soft, "detach")))
}

func categorical(c *call) Value {
	logits := c.withMinRank("logits", c.floats("logits"), 1)
	last := logits.Rank() - 1
	c.needElements(logits, graph.AxesOf(last))
	return c.unflatten(c.ArgMax(c.addGumbelNoise(logits), last), last)
}
