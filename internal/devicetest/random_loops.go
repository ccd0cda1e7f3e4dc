package devicetest

// The moves that make loops and gradients of gradients.

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// A move may use other moves, which makes the list refer to itself.
func init() { moves = append(moves, loop, loop, slope, scatter) }

// inner applies a few moves that set no variable, and brings the result back to the shape of x.
func (g *generator) inner(x *graph.Node) *graph.Node {
	y := x
	for range 1 + g.Rand.IntN(3) {
		move := oneOf(g, unary, binary, selection, dropout, permute, slice, concat, normalize, product, layer,
			convolution, attention, lookup, scatter, loop, slope)
		if g.depth++; g.depth <= maxDepth {
			if next := move(g, y); next.Shape.Elements() <= maxElements {
				y = next
			}
		}
		g.depth--
	}
	if slices.Equal(y.Shape, x.Shape) {
		return g.bounded(y)
	}
	return g.Apply(graph.Mul, g.bounded(x), g.bounded(g.scaled(g.Probe(y), y.Shape.Elements())))
}

const (
	maxDepth         = 2   // of loops and gradients within each other
	maxInnerElements = 300 // of a value that a loop carries, or that is differentiated twice
)

// loop has carries that swap places, a counter, a slice with any strides, and values from outside.
func loop(g *generator, x *graph.Node) *graph.Node {
	if x.Shape.Elements() > maxInnerElements || x.Rank() > 4 {
		return x
	}
	count, axis := oneOf(g, 1, 2, 3, 5), g.Rand.IntN(x.Rank()+1)
	order := slices.Insert(slices.Delete(upTo(x.Rank()+1), axis, axis+1), 0, axis)
	xs := g.Permute(g.leaf(slices.Insert(slices.Clone(x.Shape), axis, count)), order...)
	if g.chance(25) {
		xs = g.Slice(xs, 0, count-1, count, -1)
	}
	second := oneOf(g, x, g.Full(x.Type, 0.5))
	l := g.OpenLoop(count, g.chance(30))
	a, b, counter := l.Carry(x), l.Carry(second), l.Carry(g.Scalar(tensor.I32, 1))
	g.calls++
	l.DrawAnew(g.calls * 0x9e3779b97f4a7c15)
	mixed := g.Apply(graph.Add, g.Apply(graph.Div, a, g.Cast(counter, tensor.F32)), g.Apply(graph.Mul, b, l.Slice(xs)))
	next := g.inner(g.bounded(mixed))
	counter = g.Apply(graph.Add, counter, g.Scalar(tensor.I32, 1))
	out := l.Close([]*graph.Node{oneOf(g, next, b), oneOf(g, next, a), counter, oneOf(g, next, a, mixed)}, 0)
	return oneOf(g, out[0], out[3], g.Apply(graph.Add, out[1], out[3]))
}

func upTo(n int) (all []int) {
	for i := range n {
		all = append(all, i)
	}
	return all
}

// slope uses a gradient as a value, so that the step differentiates it again.
func slope(g *generator, x *graph.Node) *graph.Node {
	if x.Shape.Elements() > maxInnerElements {
		return x
	}
	x = g.Distinct(x)
	if gradient := g.Gradients(g.Probe(g.inner(x)), []*graph.Node{x})[0]; gradient != nil {
		return g.Apply(graph.Add, x, g.bounded(g.Distinct(gradient)))
	}
	return x
}

func scatter(g *generator, x *graph.Node) *graph.Node {
	axis, base := g.axis(x), slices.Clone(x.Shape)
	index := oneOf(g, slices.Clone(x.Shape), slices.Repeat(tensor.Shape{1}, x.Rank()))
	index[axis], base[axis] = x.Shape[axis], oneOf(g, 1, 3, 8)
	at := g.Ints(tensor.I32, base[axis], index...)
	switch g.Rand.IntN(5) {
	case 0:
		return g.Scatter(oneOf(g, graph.Max, graph.Min), g.Floats(base...), at, g.withNoise(x), axis)
	case 1:
		return g.Scatter(graph.Mul, g.leaf(base), at, g.Apply(graph.Sigmoid, x), axis)
	case 2:
		f, counts := oneOf(g, graph.Add, graph.Max), g.Ints(tensor.I32, 3, base...)
		counts = g.Scatter(f, counts, at, g.Ints(tensor.I32, 2, x.Shape...), axis)
		return g.Apply(graph.Mul, x, g.bounded(g.Cast(g.Gather(counts, at, axis), tensor.F32)))
	}
	return g.scaled(g.ScatterAdd(g.leaf(base), at, x, axis), x.Shape[axis])
}
