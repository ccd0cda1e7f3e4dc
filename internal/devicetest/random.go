package devicetest

import (
	"math"
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// RandomCase is a random training step of about the given number of operations. It has odd sizes, axes of size
// 1, broadcasts, views of views, values used twice, gradients, and two rounds of updates. With smooth, it never
// compares computed values, since a low precision could change the outcome.
func RandomCase(seed uint64, operations int, smooth bool) *Case {
	g := &generator{Case: NewCase(seed), smooth: smooth}
	for round := range 2 {
		g.Site.Phase = graph.Phase{Round: round}
		g.pool = []*graph.Node{g.leaf(g.shape())}
		for range operations / 2 {
			if y := moves[g.Rand.IntN(len(moves))](g, g.recent()); y.Shape.Elements() <= maxElements {
				g.pool = append(g.pool, y)
			}
		}
		g.train()
	}
	return g.Case
}

// maxElements bounds each value, so that the interpreter stays quick. The moves' limits on sizes do the same.
const maxElements = 6000

type generator struct {
	*Case
	smooth bool
	pool   []*graph.Node // the values of this round so far
	calls  uint64        // the last identity given to a random draw
	depth  int           // of the loops and gradients that are being made
}

func oneOf[T any](g *generator, choices ...T) T { return choices[g.Rand.IntN(len(choices))] }

func (g *generator) chance(percent int) bool { return g.Rand.IntN(100) < percent }
func (g *generator) size() int               { return oneOf(g, 1, 2, 3, 4, 5, 6, 7, 8, 12, 17, 35) }
func (g *generator) axis(x *graph.Node) int  { return g.Rand.IntN(x.Rank()) }
func (g *generator) number(v float64) *graph.Node {
	return g.Scalar(tensor.F32, v)
}

func (g *generator) shape() tensor.Shape {
	shape := tensor.Shape{g.size()}
	for g.chance(70) && len(shape) < 4 && shape.Elements() < 100 {
		shape = append(shape, g.size())
	}
	return shape
}

// recent is usually the last value, and sometimes any earlier one.
func (g *generator) recent() *graph.Node {
	if g.chance(25) {
		return oneOf(g, g.pool...)
	}
	return g.pool[len(g.pool)-1]
}

// leaf is an input or a variable, which may be tied to an earlier one.
func (g *generator) leaf(shape tensor.Shape) *graph.Node {
	for _, v := range g.vars {
		if v.Kind == graph.Parameter && slices.Equal(v.Shape, shape) && g.chance(60) {
			return g.Read(v)
		}
	}
	if g.chance(50) {
		return g.Read(g.weight(shape...))
	}
	return g.Floats(shape...)
}

// weight is a variable in any format. Only one in f32 changes, or a rounding error could choose another code.
func (g *generator) weight(shape ...int) *graph.Var {
	return g.Stored(oneOf(g, tensor.F32, tensor.F32, tensor.F32, tensor.F32, tensor.BF16, tensor.Int8, tensor.NF4),
		shape...)
}

// partner is a value that broadcasts to x.
func (g *generator) partner(x *graph.Node) *graph.Node {
	for _, y := range g.pool {
		if shape, ok := graph.Broadcast(x.Shape, y.Shape); ok && slices.Equal(shape, x.Shape) && g.chance(40) {
			return y
		}
	}
	shape := slices.Clone(x.Shape[g.Rand.IntN(2)*g.axis(x):])
	for axis := range shape {
		if g.chance(25) {
			shape[axis] = 1
		}
	}
	return g.leaf(shape)
}

// withNoise adds noise to x, so that no comparison of its elements depends on rounding. In a smooth case it
// returns the noise alone.
func (g *generator) withNoise(x *graph.Node) *graph.Node {
	if g.smooth {
		return g.Floats(x.Shape...)
	}
	return g.Apply(graph.Add, x, g.Floats(x.Shape...))
}

func (g *generator) bounded(x *graph.Node) *graph.Node { return g.Apply(graph.Tanh, x) }

// scaled brings a sum of the given number of terms back to about the size of one.
func (g *generator) scaled(x *graph.Node, terms int) *graph.Node {
	return g.Apply(graph.Mul, x, g.number(1/math.Sqrt(float64(terms))))
}

// axes is a random set of up to two axes of x.
func (g *generator) axes(x *graph.Node) graph.Axes {
	last := x.Rank() - 1
	axes := graph.AxesOf(g.axis(x), oneOf(g, g.axis(x), last))
	return axes & oneOf(g, ^graph.Axes(0), graph.AxesOf(0, last))
}

// withRank reshapes x to a rank, by joining its leading axes or adding some.
func (g *generator) withRank(x *graph.Node, rank int) *graph.Node {
	if extra := x.Rank() - rank; extra > 0 {
		return g.Reshape(x, append(tensor.Shape{x.Shape[:extra+1].Elements()}, x.Shape[extra+1:]...))
	}
	return g.Reshape(x, append(slices.Repeat(tensor.Shape{1}, rank-x.Rank()), x.Shape...))
}

// train ends a round with a loss, its gradients and an update. Sometimes it also assigns a variable a view of
// itself, differentiates twice, or reads a variable's old version after the update.
func (g *generator) train() {
	last := g.pool[len(g.pool)-1]
	g.Output(last, oneOf(g, g.pool...))
	mainLoss := g.scaled(g.Probe(last), last.Shape.Elements())
	sideLoss := g.Apply(graph.Mul, g.Probe(g.bounded(g.recent())), g.number(0.05))
	loss := g.Apply(graph.Add, mainLoss, sideLoss)
	if len(g.vars) > 0 && g.chance(30) {
		v := oneOf(g, g.vars...)
		if !v.DType.InBlocks() {
			g.Assign(v, g.Slice(g.Read(v), 0, v.Shape[0]-1, v.Shape[0], -1))
		}
	}
	values := make([]*graph.Node, len(g.vars))
	for i, v := range g.vars {
		values[i] = g.Read(v)
	}
	if g.chance(30) {
		g.Output(g.Gradients(loss, g.pool[:1])...)
	}
	gradients := g.Gradients(loss, append(values, oneOf(g, g.pool...)))
	g.Output(gradients[len(values)])
	g.Site.Stage = graph.Update
	for i, v := range g.vars {
		if gradients[i] != nil && v.DType == tensor.F32 {
			g.Assign(v, g.Apply(graph.Sub, values[i], g.Apply(graph.Mul, g.bounded(gradients[i]), g.number(0.05))))
		}
	}
	g.Site.Stage = graph.Forward
	if len(values) > 0 && g.chance(50) {
		g.Output(g.Apply(graph.Sub, g.Read(g.vars[0]), values[0]))
	}
}

// A move makes a new value, of moderate size, from x.
var moves = []func(g *generator, x *graph.Node) *graph.Node{
	unary, unary, binary, binary, binary, selection, dropout, permute, slice, reshape, expand,
	concat, reduce, normalize, product, product, convolution, attention, lookup, scan, integers, recurrence,
	state, layer, fullPrecision,
}

func unary(g *generator, x *graph.Node) *graph.Node {
	switch g.Rand.IntN(4) {
	case 0:
		f := oneOf(g, graph.Log, graph.Log1p, graph.Sqrt)
		return g.Apply(f, g.Apply(graph.Add, g.Apply(graph.Mul, x, x), g.number(1)))
	case 1:
		return g.Apply(oneOf(g, graph.Relu, graph.Abs, graph.Floor), g.withNoise(x))
	case 2:
		return g.Apply(graph.Mul, x, g.Apply(graph.Sigmoid, x))
	}
	f := oneOf(g, graph.Neg, graph.Sin, graph.Cos, graph.Atan, graph.Erf, graph.Exp, graph.Expm1)
	return g.Apply(f, g.bounded(x))
}

func binary(g *generator, x *graph.Node) *graph.Node {
	y := g.partner(x)
	switch g.Rand.IntN(5) {
	case 0:
		return g.Apply(graph.Mul, x, g.bounded(y))
	case 1:
		f := oneOf(g, graph.Div, graph.Pow)
		return g.Apply(f, g.Apply(graph.Add, g.bounded(x), g.number(2)), g.Apply(graph.Exp, g.bounded(y)))
	}
	return g.Apply(oneOf(g, graph.Add, graph.Sub), y, x)
}

func selection(g *generator, x *graph.Node) *graph.Node {
	if !g.smooth && g.chance(50) {
		return g.Apply(oneOf(g, graph.Max, graph.Min), g.withNoise(x), g.partner(x))
	}
	return g.Apply(graph.Where, g.Apply(graph.Less, g.withNoise(x), g.number(0.2)), x, g.partner(x))
}

func dropout(g *generator, x *graph.Node) *graph.Node {
	g.calls++
	return g.Apply(graph.Where, g.Apply(graph.Less, g.Random(g.calls, x.Shape), g.number(0.7)), x, g.number(0))
}

func permute(g *generator, x *graph.Node) *graph.Node { return g.Permute(x, g.Rand.Perm(x.Rank())...) }

func slice(g *generator, x *graph.Node) *graph.Node {
	axis, step := g.axis(x), oneOf(g, 1, 1, 2, 3)
	start := g.Rand.IntN((x.Shape[axis] + 1) / 2)
	count := (x.Shape[axis]-start-1)/step + 1
	if g.chance(25) {
		start, step = start+(count-1)*step, -step
	}
	return g.Slice(x, axis, start, count, step)
}

func reshape(g *generator, x *graph.Node) *graph.Node {
	var shape tensor.Shape
	left := x.Shape.Elements()
	for range 6 {
		if size := g.size(); left%size == 0 && len(shape) < 3 {
			shape, left = append(shape, size), left/size
		}
	}
	return g.Reshape(x, slices.Insert(shape, g.Rand.IntN(len(shape)+1), left))
}

func expand(g *generator, x *graph.Node) *graph.Node {
	x = g.withRank(x, min(x.Rank(), 3))
	axis := g.Rand.IntN(x.Rank() + 1)
	with := func(size int) tensor.Shape { return slices.Insert(slices.Clone(x.Shape), axis, size) }
	return g.Expand(g.Reshape(x, with(1)), with(oneOf(g, 2, 3, 5)))
}

func concat(g *generator, x *graph.Node) *graph.Node {
	axis := g.axis(x)
	other := slices.Clone(x.Shape)
	other[axis] = oneOf(g, 1, 2, 5)
	extra := oneOf(g, g.leaf(other), g.Full(tensor.Type{DType: tensor.F32, Shape: other}, 0.5))
	parts := []*graph.Node{x, extra, g.bounded(x)}
	g.Rand.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
	return g.Concat(axis, parts[:2+g.Rand.IntN(2)]...)
}

func reduce(g *generator, x *graph.Node) *graph.Node {
	axes := g.axes(x)
	mean, logSum := g.Mean(x, axes), g.LogSumExp(x, axes)
	extreme := g.Reduce(oneOf(g, graph.Max, graph.Min), g.withNoise(x), axes)
	y := oneOf(g, mean, logSum, extreme)
	if g.chance(50) {
		return g.Apply(graph.Sub, x, y)
	}
	return y
}

func normalize(g *generator, x *graph.Node) *graph.Node {
	standard, _, _ := g.Standardize(x, g.axes(x), 0.3, g.chance(70))
	matrix := g.withRank(x, 2)
	losses := g.CrossEntropy(matrix, g.Ints(tensor.I32, matrix.Shape[1], matrix.Shape[0]), oneOf(g, 0, 0.1))
	return oneOf(g, standard, standard, g.Softmax(x, g.axis(x)), g.LogSoftmax(x, g.axis(x)), losses)
}

func product(g *generator, x *graph.Node) *graph.Node {
	x = g.withRank(x, max(x.Rank(), 2))
	last := x.Rank() - 1
	k, n := x.Shape[last], g.size()
	if k > 200 {
		return x
	}
	var y *graph.Node
	switch g.Rand.IntN(4) {
	case 0:
		y = g.Transpose(g.bounded(x), last-1, last)
	case 1:
		y = g.leaf(append(slices.Clone(x.Shape[:last-1]), k, n))
	case 2:
		y = g.leaf(tensor.Shape{k, n})
	default:
		y = g.Transpose(g.leaf(tensor.Shape{n, k}), 0, 1)
	}
	return g.scaled(g.MatMul(x, y), k)
}

// layer is a product with a bias, and perhaps a ReLU or a second product added to it.
func layer(g *generator, x *graph.Node) *graph.Node {
	x = g.withRank(x, 2)
	k, n := x.Shape[1], g.size()
	if k > 200 {
		return x
	}
	x = g.scaled(x, k)
	y := g.Apply(graph.Add, g.MatMul(x, g.leaf(tensor.Shape{k, n})), g.Hint(graph.Bias, g.leaf(tensor.Shape{n})))
	if g.chance(50) {
		return g.Apply(graph.Add, oneOf(g, y, g.Hint(graph.Wide, y)), g.MatMul(x, g.leaf(tensor.Shape{k, n})))
	}
	if g.smooth {
		return y
	}
	return g.Apply(graph.Relu, y)
}

func fullPrecision(g *generator, x *graph.Node) *graph.Node {
	g.Site.Full = true
	defer func() { g.Site.Full = false }()
	return oneOf(g, product, layer, convolution, attention)(g, x)
}

// state reads a new variable through views, and sets it while gradients will still need its old value.
func state(g *generator, x *graph.Node) *graph.Node {
	order := g.Rand.Perm(x.Rank())
	shape := make(tensor.Shape, x.Rank())
	for axis, from := range order {
		shape[from] = x.Shape[axis]
	}
	v, axis := g.Var(shape...), g.axis(x)
	v.Kind = graph.State
	old := g.Permute(g.Read(v), order...)
	old = g.Slice(old, axis, x.Shape[axis]-1, x.Shape[axis], -1)
	y := g.Apply(graph.Mul, x, g.bounded(old))
	if q := g.withRank(x, 4); q.Shape[2] <= 80 && q.Shape[3] <= 80 && g.chance(50) {
		k := g.withRank(old, 4)
		y = g.Attention(graph.Attention{Scale: 1 / float32(q.Shape[3])}, g.bounded(q), k, k, nil)
	} else if x.Rank() == 2 && x.Shape[1] <= 200 && g.chance(50) {
		y = g.scaled(g.MatMul(x, g.Transpose(old, 0, 1)), x.Shape[1])
	}
	g.Assign(v, g.Floats(shape...))
	return y
}

// recurrence unrolls a cell whose layers read the same states, with the same weights each time.
func recurrence(g *generator, x *graph.Node) *graph.Node {
	x = g.withRank(x, 2)
	if x.Shape[0] > 12 || x.Shape[1] > 200 {
		return x
	}
	cell := func(from, to int) func(*graph.Node) *graph.Node {
		weight, bias := g.Transpose(g.Read(g.weight(to, from)), 0, 1), g.Read(g.weight(to))
		biased, rectified := g.chance(70), !g.smooth && g.chance(60)
		return func(x *graph.Node) *graph.Node {
			y := g.MatMul(x, weight)
			if biased {
				y = g.Apply(graph.Add, y, bias)
			}
			if rectified {
				return g.Apply(graph.Relu, y)
			}
			return y
		}
	}
	width, hidden := oneOf(g, 5, 8, 8, 16), oneOf(g, 3, 8, 16)
	older, newer, up, down := cell(width, width), cell(width, width), cell(width, hidden), cell(hidden, width)
	a := g.bounded(g.scaled(cell(x.Shape[1], width)(x), x.Shape[1]))
	b := g.bounded(a)
	for range oneOf(g, 3, 5, 5, 19) {
		sum := g.Apply(graph.Add, g.Apply(graph.Add, older(a), newer(b)), g.scaled(down(up(b)), 4*hidden))
		a, b = b, g.bounded(g.scaled(sum, 16*width))
	}
	return b
}

func convolution(g *generator, x *graph.Node) *graph.Node {
	x = g.withRank(x, 4)
	w := graph.Window{Groups: oneOf(g, 1, 1, 2, x.Shape[3])}
	if x.Shape[3]%w.Groups != 0 {
		w.Groups = 1
	}
	filter := tensor.Shape{w.Groups * oneOf(g, 1, 2, 5), x.Shape[3] / w.Groups, 0, 0}
	for axis := range 2 {
		filter[2+axis] = oneOf(g, 1, 2, 3, 3)
		w.Stride[axis], w.Dilation[axis], w.Padding[axis] = oneOf(g, 1, 1, 2, 3), oneOf(g, 1, 1, 2), g.Rand.IntN(2)
		for w.Positions(axis, x.Shape[1+axis], filter[2+axis]) == 0 {
			w.Padding[axis]++
		}
	}
	if filter.Elements() > maxElements {
		return x
	}
	weights := g.leaf(filter)
	y := g.scaled(g.Conv(w, x, weights), filter[1:].Elements())
	if g.chance(25) {
		return g.scaled(g.ConvTranspose(w, y, weights, x.Shape[1], x.Shape[2]), filter[0]*filter[2]*filter[3])
	}
	return y
}

func attention(g *generator, x *graph.Node) *graph.Node {
	q := g.bounded(g.withRank(x, 4))
	if q.Shape[3] > 80 || q.Shape[2] > 80 {
		return x
	}
	g.calls++
	op := graph.Attention{
		Scale: float32(1 / math.Sqrt(float64(q.Shape[3]))), Causal: g.chance(40),
		Dropout: oneOf[float32](g, 0, 0, 0.25), Call: g.calls,
	}
	keys := tensor.Shape{q.Shape[0], oneOf(g, 1, q.Shape[1]), q.Shape[2], q.Shape[3]}
	if !op.Causal {
		keys[2] = g.size()
	}
	k, v := g.leaf(keys), g.leaf(append(slices.Clone(keys[:3]), g.size()))
	floatMask := g.leaf(tensor.Shape{q.Shape[2], keys[2]})
	boolMask := g.Ints(tensor.Bool, 2, q.Shape[0], 1, q.Shape[2], keys[2])
	padding := g.Apply(graph.Where, g.Ints(tensor.Bool, 2, q.Shape[2], 1), floatMask, g.number(-1e9))
	mask := oneOf(g, nil, nil, floatMask, boolMask, padding)
	if g.chance(25) && op.Causal {
		k, v = q, q
	}
	return g.Attention(op, q, k, v, mask)
}

func lookup(g *generator, x *graph.Node) *graph.Node {
	axis := g.axis(x)
	if last := x.Rank() - 1; g.chance(25) {
		return g.Gather(x, g.TopK(g.withNoise(x), 1+g.Rand.IntN(min(4, x.Shape[last]))), last)
	}
	shape := oneOf(g, slices.Clone(x.Shape), slices.Repeat(tensor.Shape{1}, x.Rank()))
	shape[axis] = g.size()
	return g.Gather(x, g.Ints(tensor.I32, x.Shape[axis], shape...), axis)
}

func scan(g *generator, x *graph.Node) *graph.Node {
	factors := oneOf(g, g.number(1), g.Apply(graph.Sigmoid, g.partner(x)))
	return g.scaled(g.Scan(factors, g.bounded(x)), x.Shape[x.Rank()-1])
}

func integers(g *generator, x *graph.Node) *graph.Node {
	i32 := func(v float64) *graph.Node { return g.Scalar(tensor.I32, v) }
	best, positions := g.ArgMax(g.withNoise(x), g.axis(x)), g.Positions(x.Shape, g.axis(x))
	n := oneOf(g, best, positions, g.Cast(g.Ints(tensor.U8, 256, x.Shape...), tensor.I32))
	f := oneOf(g, graph.Mod, graph.And, graph.Min)
	n = g.Apply(f, g.Apply(graph.FloorDiv, g.Apply(graph.Sub, n, g.Step()), i32(2)), i32(3))
	return g.Apply(graph.Add, x, g.Cast(oneOf(g, n, g.Apply(graph.Equal, n, i32(1))), tensor.F32))
}
