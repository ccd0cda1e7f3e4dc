package compiler_test

import (
	"slices"
	"testing"

	"tc/internal/devicetest"
	"tc/internal/driver/build"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

func calls(plan *build.Plan) []kernel.Call { return plan.Largest().Sequence.Calls }

func count(plan *build.Plan, kind func(kernel.Call) bool) int {
	return len(slices.DeleteFunc(slices.Clone(calls(plan)), func(c kernel.Call) bool { return !kind(c) }))
}

func largestTemporary(plan *build.Plan) (elements int) {
	for _, b := range plan.Largest().Sequence.Buffers {
		if b.Home.Kind == kernel.Temporary {
			elements = max(elements, b.Shape.Elements())
		}
	}
	return elements
}

func meanOfAll(c *devicetest.Case, x *graph.Node) *graph.Node {
	return c.Reshape(c.Mean(x, 1<<x.Rank()-1), nil)
}

func TestWideLogitsAreMadeInTiles(t *testing.T) {
	const rows, classes = 384, 2048
	for name, tt := range map[string]struct {
		loss     func(c *devicetest.Case, mean *graph.Node) *graph.Node
		products int // for each tile
	}{
		"with their gradients": {func(_ *devicetest.Case, mean *graph.Node) *graph.Node { return mean }, 3},
		"again if the gradient depends on the loss": {
			func(c *devicetest.Case, mean *graph.Node) *graph.Node { return c.Apply(graph.Mul, mean, mean) }, 4},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := devicetest.NewCase(1)
			x, w, bias := c.Floats(2, rows/2, 2), c.Floats(classes, 2), c.Floats(classes)
			logits := c.Apply(graph.Add, c.MatMul(x, c.Transpose(w, 0, 1)), bias)
			flat := c.Reshape(logits, tensor.Shape{rows, classes})
			loss := tt.loss(c, meanOfAll(c, c.CrossEntropy(flat, c.Ints(tensor.I32, classes, rows), 0)))
			c.Output(loss, c.Reduce(graph.Max, logits, graph.AxesOf(2)))
			c.Output(c.Gradients(loss, []*graph.Node{x, w, bias})...)
			backend := simulated(kernel.AnyLoop)
			backend.Target.TileBytes = 1 << 20
			plan := c.Compare(t, backend)
			if got := count(plan, func(c kernel.Call) bool { return c.Kernel.Heavy != nil }); got != 2*tt.products {
				t.Errorf("%d products, want %d", got, 2*tt.products)
			}
			if whole := rows * classes * 4; plan.Arena > whole*6/10 {
				t.Errorf("the arena is %d bytes, and the whole logits are %d", plan.Arena, whole)
			}
		})
	}
}

func TestAVariableThatIsSetTwiceInTilesHasBothVersions(t *testing.T) {
	c := devicetest.NewCase(1)
	w := c.Var(16, 16)
	c.Site.Stage = graph.Update
	c.Assign(w, c.Apply(graph.Tanh, c.Read(w)))
	between := c.Read(w)
	c.Assign(w, c.Apply(graph.Exp, between))
	c.Site.Stage = graph.Forward
	c.Output(c.Transpose(between, 0, 1))
	backend := simulated(kernel.AnyLoop)
	backend.TileBytes = 256
	c.Compare(t, backend)
}

func TestAWeightThatALoopUsesHasOneSumOfItsTiles(t *testing.T) {
	const width, steps = 32, 12
	c := devicetest.NewCase(1)
	w, x := c.Floats(width, width), c.Floats(4, width)
	for range steps {
		x = c.Apply(graph.Tanh, c.Apply(graph.Mul, c.MatMul(x, w), c.Scalar(tensor.F32, 0.1)))
	}
	c.Output(c.Gradients(c.Probe(x), []*graph.Node{w})...)
	backend := simulated(kernel.AnyLoop)
	backend.TileBytes = 256
	if arena := c.Compare(t, backend).Arena; arena > steps/2*w.Bytes() {
		t.Errorf("an arena of %d for a weight of %d", arena, w.Bytes())
	}
}

func TestLongReductionsAreSplit(t *testing.T) {
	c := devicetest.NewCase(2)
	x := c.Floats(30, 40, 33)
	y, _, _ := c.Standardize(x, graph.AxesOf(0, 1), 1e-5, true)
	c.OutputWithGradients(y, x)
	c.Output(meanOfAll(c, x), c.Reduce(graph.Max, c.Transpose(x, 0, 2), graph.AxesOf(1, 2)))
	for _, call := range calls(c.Compare(t, simulated(kernel.AnyLoop))) {
		if l := call.Kernel.Loop; l.Points() == x.Shape.Elements() && l.Axes[0].Reduced {
			t.Errorf("this cannot be shared among threads: %v", call.Kernel)
		}
	}
}

func TestAnActivationKeepsOnlyItsOperand(t *testing.T) {
	c := devicetest.NewCase(3)
	up, down := c.Floats(8, 512), c.Floats(512, 8)
	z := c.MatMul(c.Floats(64, 8), up)
	erf := c.Apply(graph.Erf, c.Apply(graph.Mul, z, c.Scalar(tensor.F32, 0.7)))
	gelu := c.Apply(graph.Mul, z, c.Apply(graph.Add, erf, c.Scalar(tensor.F32, 1)))
	c.Output(c.Gradients(c.Probe(c.MatMul(gelu, down)), []*graph.Node{up, down})...)
	plan := c.Compare(t, simulated(kernel.AnyLoop))
	if wide := z.Bytes(); plan.Largest().Schedule.Live > wide*5/2 {
		t.Errorf("%d bytes are live, more than two tensors of %d", plan.Largest().Schedule.Live, wide)
	}
}

func TestAnUpdateJoinsItsGradientsProduct(t *testing.T) {
	c := devicetest.NewCase(4)
	w := c.Var(48, 40)
	x := c.Floats(4, 40)
	gradients := c.Gradients(c.Probe(c.MatMul(x, c.Transpose(c.Read(w), 0, 1))), []*graph.Node{x, c.Read(w)})
	c.Output(gradients[0])
	c.Site.Stage = graph.Update
	step := c.Cast(c.Apply(graph.Add, c.Step(), c.Scalar(tensor.I32, 1)), tensor.F32)
	rate := c.Apply(graph.Div, c.Scalar(tensor.F32, 0.1), step)
	c.Assign(w, c.Apply(graph.Sub, c.Read(w), c.Apply(graph.Mul, gradients[1], rate)))
	if got := largestTemporary(c.Compare(t, simulated(kernel.AnyLoop))); got >= w.Shape.Elements() {
		t.Errorf("a temporary of %d elements: the gradient reached memory", got)
	}
}

func TestALoopsKernelsAreGeneratedOnce(t *testing.T) {
	kernels := func(length int) int {
		c := devicetest.NewCase(5)
		w, frames := c.Floats(8, 8), c.Floats(4, 40, 8)
		h := c.Floats(4, 8)
		for i := range length {
			frame := c.Reshape(c.Slice(frames, 1, i, 1, 1), h.Shape)
			scaled := c.Apply(graph.Mul, c.MatMul(h, w), c.Scalar(tensor.F32, 1/float64(i+3)))
			h = c.Apply(graph.Tanh, c.Apply(graph.Add, scaled, frame))
		}
		c.OutputWithGradients(h, w)
		return len(c.Compare(t, simulated(kernel.AnyLoop)).Launch.Kernels)
	}
	if short, long := kernels(10), kernels(40); long != short {
		t.Errorf("%d kernels for 10 iterations, %d for 40", short, long)
	}
}

func TestOddSidesArePaddedAndThePaddingNeverShows(t *testing.T) {
	const rows, width, classes = 400, 5, 2051
	c := devicetest.NewCase(6)
	x, w, bias := c.Floats(rows, width), c.Floats(classes, width), c.Floats(classes)
	logits := c.Apply(graph.Add, c.MatMul(x, c.Transpose(w, 0, 1)), bias)
	loss := meanOfAll(c, c.CrossEntropy(logits, c.Ints(tensor.I32, classes, rows), 0.1))
	c.Output(loss, c.Reduce(graph.Min, logits, graph.AxesOf(1)))
	c.Output(c.Gradients(loss, []*graph.Node{x, w, bias})...)
	backend := likeAGPU()
	backend.Target.TileBytes = 1 << 20
	plan := c.Compare(t, backend)
	for _, call := range calls(plan) {
		m, ok := call.Kernel.Heavy.(*kernel.MatMul)
		if ok && (m.N%8 != 0 || slices.Max(m.A.Strides)%8 != 0 || slices.Max(m.B.Strides)%8 != 0) {
			t.Errorf("this is not padded: %v", call.Kernel)
		}
	}
	if tile := rows / 2 * (classes + 5) * 4; plan.Arena > tile*5/4 {
		t.Errorf("the arena is %d bytes, so there is more than one tile of %d", plan.Arena, tile)
	}
}

func TestALoopsProductsAreJoined(t *testing.T) {
	const length = 32
	c := devicetest.NewCase(7)
	var weights []*graph.Node
	for range 3 {
		weights = append(weights, c.Read(c.Var(8, 8)))
	}
	h := c.Floats(4, 8)
	for range length {
		gate := func(i int) *graph.Node {
			return c.Apply(graph.Sigmoid, c.MatMul(h, c.Transpose(weights[i], 0, 1)))
		}
		h = c.Apply(graph.Sub, c.Apply(graph.Mul, gate(0), gate(1)), gate(2))
	}
	c.OutputWithGradients(h, weights...)
	isProduct := func(c kernel.Call) bool { return c.Kernel.Heavy != nil && c.Kernel.Loop != nil }
	products := count(c.Compare(t, likeAGPU()), isProduct)
	// One for each iteration forward, one back but for the first, and two for each weight's gradient.
	if want := length + length - 1 + 2*len(weights); products != want {
		t.Errorf("%d products, want %d", products, want)
	}
}

func TestSmallIndependentCallsShareALaunch(t *testing.T) {
	c := devicetest.NewCase(8)
	halve := func(x *graph.Node) *graph.Node { return c.Apply(graph.Mul, x, c.Scalar(tensor.F32, 0.5)) }
	var vars []*graph.Var
	for i := range 10 {
		vars = append(vars, c.Var(3))
		c.Assign(vars[i], halve(c.Read(vars[i])))
	}
	// This one overwrites what the first wrote, so it cannot join them.
	c.Assign(vars[0], halve(c.Read(vars[0])))
	if got := calls(c.Compare(t, likeAGPU())); len(got) != 2 {
		t.Errorf("%d calls, want 2", len(got))
	}
}

func TestAnIndexCheckIsTwoLaunches(t *testing.T) {
	c := devicetest.NewCase(9)
	index := c.Ints(tensor.I32, 60, 4, 70)
	c.CheckIndex(index, 50)
	c.CheckIndex(index, 50) // as two tables of one size do
	if got := calls(c.Compare(t, simulated(kernel.AnyLoop))); len(got) != 2 {
		t.Errorf("%d calls, want 2", len(got))
	}
}

func TestProductsOutsideALoopAreNotJoined(t *testing.T) {
	c := devicetest.NewCase(9)
	x := c.Floats(4, 8)
	weights, sum := []*graph.Node{x}, c.Scalar(tensor.F32, 0)
	for range 3 {
		w := c.Read(c.Var(8, 8))
		c.Output(c.Apply(graph.Neg, w), c.Apply(graph.Abs, w), c.Apply(graph.Exp, w)) // as an optimizer reads it
		weights = append(weights, w)
		sum = c.Apply(graph.Add, sum, c.Apply(graph.Tanh, c.MatMul(x, c.Transpose(w, 0, 1))))
	}
	c.OutputWithGradients(sum, weights...)
	if got := largestTemporary(c.Compare(t, likeAGPU())); got > 8*8 {
		t.Errorf("a temporary of %d elements: the weights were copied side by side", got)
	}
}

func TestStoredVariablesEqualTheInterpreter(t *testing.T) {
	for _, format := range tensor.Formats {
		for _, backend := range []devicetest.Backend{simulated(kernel.AnyLoop), likeAGPU()} {
			for _, backend.Precision = range []kernel.Precision{kernel.F32, kernel.BF16} {
				c := devicetest.NewCase(1)
				devicetest.ReadStored(format)(c)
				devicetest.WriteStored(format)(c)
				backend.Tolerance = 1e-6
				c.Compare(t, backend)
			}
		}
	}
}

func TestAttentionWritesItsGradientsWhereTheyAreJoined(t *testing.T) {
	const batch, length, heads, width = 2, 5, 3, 4
	c := devicetest.NewCase(1)
	x := c.Floats(batch, length, 3*heads*width)
	var qkv [3]*graph.Node
	for i, position := range []int{2, 0, 1} {
		part := c.Slice(x, 2, position*heads*width, heads*width, 1)
		qkv[i] = c.Transpose(c.Reshape(part, tensor.Shape{batch, length, heads, width}), 1, 2)
	}
	c.OutputWithGradients(c.Attention(graph.Attention{Scale: 0.5, Causal: true}, qkv[0], qkv[1], qkv[2], nil), x)
	plan := c.Compare(t, simulated(kernel.AnyLoop))
	joined := count(plan, func(call kernel.Call) bool {
		a, ok := call.Kernel.Heavy.(*kernel.Attention)
		return ok && a.Gradient && call.Args[a.DQ.Operand].Buffer == call.Args[a.DV.Operand].Buffer
	})
	if joined != 1 {
		t.Errorf("%d gradients of attention write to one buffer, want 1", joined)
	}
}
