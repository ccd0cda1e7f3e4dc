package stdlib_test

import (
	"math"
	"testing"

	"tc/internal/devicetest"
	"tc/internal/ir/tensor"
	"tc/internal/program"
	"tc/internal/runtime/device"
	"tc/internal/runtime/interp"
)

// onBoth runs a step of a program in the interpreter, and as kernels.
func onBoth(t *testing.T, text string, check func(got map[string]tensor.Tensor)) {
	t.Helper()
	for _, open := range []func(*program.Program) device.Device{interp.Open, onBackend(t, devicetest.Simulate)} {
		p, _, err := evaluate("import \"probe.tl\"\n" + text)
		must(t, err)
		check(run(t, p, open(p), 1))
	}
}

// unrolled is `scan` as a `for` loop, for one tensor in each place.
const unrolled = `
fn unrolled(f, carry, xs, reverse = false) {
    ys = []
    for x in reversed(unbind(xs)) if reverse else unbind(xs) {
        carry, y = f(carry, x)
        ys += [y]
    }
    return carry, stack(reversed(ys) if reverse else ys)
}
`

func TestAScanEqualsItsUnrolledLoop(t *testing.T) {
	t.Parallel()
	for name, body := range map[string]string{
		"a layer":           "return tanh(h @ w.T + x), sum(h * x, 0)",
		"a lookup":          "return h + w[argmax(x, 1)], h",
		"an unused carry":   "return x * w[0], x",
		"a constant output": "return sin(h), w",
		"an inner loop": "fn each(c, row) { return tanh(c * row + w[1]), c }\n" +
			"return h * x, loop(each, h[0], x, true)[1]",
		"an inner gradient":     "return h - 0.1 * grad(sum(sin(h @ w) * x), h), h",
		"attention":             "return attention(h[none, none], x[none, none], x[none, none] * w[0])[0, 0], h",
		"a part without a path": "return detach(h) * x + w[0], i32(h > 0)",
	} {
		text := unrolled + `
param w = probe.noise([3, 3], 1) / 2
param xs = probe.noise([2, 5, 3], 2)
param first = probe.noise([2, 3], 3)
fn measure(loop, reverse) {
    fn body(h, x) { ` + body + ` }
    last, ys = loop(body, first, transpose(xs, 0, 1), reverse)
    cost = probe.total(last) + probe.total(ys) + 0 * sum(w)
    slopes = grad(cost, [w, xs, first])
    curvatures = grad(sum([sum(sin(g)) for g in slopes]) + cost, [w, xs, first])
    return stack([cost] + [probe.total(g) for g in slopes + curvatures])
}
fn rolled(f, carry, xs, reverse) { return scan(f, carry, xs, reverse = reverse) }
eval e {
    output(got = cat([measure(rolled, false), measure(rolled, true)]))
    output(want = cat([measure(unrolled, false), measure(unrolled, true)]))
}`
		onBoth(t, text, func(values map[string]tensor.Tensor) {
			for i := range values["want"].Shape.Elements() {
				got, want := values["got"].At(i), values["want"].At(i)
				if !(math.Abs(got-want) <= 1e-4*(1+math.Abs(want))) {
					t.Errorf("%s: number %d is %g, want %g", name, i, got, want)
				}
			}
		})
	}
}

// expect checks some reports of a program's first step.
func expect(t *testing.T, text string, want map[string]float64) {
	t.Helper()
	onBoth(t, text, func(got map[string]tensor.Tensor) {
		t.Helper()
		for name, value := range want {
			if !(math.Abs(got[name].At(0)-value) <= 1e-5) {
				t.Errorf("%s is %g, want %g", name, got[name].At(0), value)
			}
		}
	})
}

func TestEachIterationDrawsItsOwnNumbers(t *testing.T) {
	expect(t, `
param w = ones(40)
fn draw(carry, x) { return carry, dropout(w * rand(40), 0.1) }
fn nested(carry, x) { return carry, scan(draw, none, length = 5)[1] }
train fit {
    rows = cat([flatten(scan(nested, none, length = 4)[1], 0, 1), scan(draw, none, length = 5)[1]])
    report(alike = sum(amin(rows[:, none] == rows, -1)))
    report(redrawn = amax(abs(grad(sum(rows), w) - sum(rows, 0))))
}`, map[string]float64{"alike": 25, "redrawn": 0})
}

func TestScanTakesEmptyAndNestedValues(t *testing.T) {
	expect(t, `
fn count(carry, x) { return [carry[0] + 1, none, [carry[2][0]]], [none, x, step] }
train fit {
    (n, nothing, kept), (none_too, rows, steps) = scan(count, [0, none, [zeros(0)]], zeros(7, 0))
    assert(nothing == none and none_too == none and kept[0].shape == [0] and rows.shape == [7, 0])
    (zero, _, _), (_, no_rows, _) = scan(count, [0, none, [ones(2)]], zeros(0, 3))
    assert(no_rows.shape == [0, 3])
    report(n = n, zero = zero, steps = sum(steps + 2))
}`, map[string]float64{"n": 7, "zero": 0, "steps": 14})
}

func TestABadIndexInAScanIsReported(t *testing.T) {
	onBoth(t, `
state ids = tensor([[0, 1], [2, 7], [9, 0]])
fn look(carry, row) { return carry + ones(3)[row], none }
eval e { report(y = sum(scan(look, zeros(2), ids)[0])) }`, func(got map[string]tensor.Tensor) {
		if check, ok := got["bad index"]; !ok || check.At(0) != 1 || check.At(1) != 7 {
			t.Errorf("the first bad index is 7, at position 1, and the check gives %v", check)
		}
	})
}

func TestGradientsOfAnyOrder(t *testing.T) {
	expect(t, `
state at = tensor(0.5)
eval e {
    x = at * 2
    y = x ** 5
    for order in range(4) { y = grad(y, x) }
    report(fourth = y, detached = grad(x * detach(grad(x ** 3, x)), x))
}`, map[string]float64{"fourth": 120, "detached": 3})
}

func TestRandomBoxesAndFlipsAreDrawnForEachImage(t *testing.T) {
	got := interpret(t, `
crop = nn.RandomResizedCrop(2, scale = [0.25, 0.5], ratio = [1, 1], interpolation = "nearest")
mirror = nn.RandomHorizontalFlip(0.25)
train fit {
    images = u8(expand(arange(16)[:, none] * 16 + arange(16), [500, 1, 16, 16]))
    corners = i32(crop(images))[:, 0]
    top, left, half = corners[:, 0, 0] // 16, corners[:, 0, 0] % 16, corners[:, 0, 1] - corners[:, 0, 0]
    report(least = amin(half), most = amax(half), top = mean(top), left = mean(left), same = mean(top == left))
    report(flipped = mean(mirror(images)[:, 0, 0, 0] == 15))
    eval_mode { report(changed = sum(mirror(images) != images)) }
}`)
	// A side is from 8 to 11 pixels, and 9.7 on average, which leaves 6.3 for the two margins.
	for name, ends := range map[string][2]float64{
		"least": {4, 4}, "most": {5, 5}, "top": {2.8, 3.5}, "left": {2.8, 3.5}, "same": {0.08, 0.2},
		"flipped": {0.18, 0.32}, "changed": {0, 0},
	} {
		if v := got[name].At(0); !(v >= ends[0] && v <= ends[1]) {
			t.Errorf("%s is %g, want it within %v", name, v, ends)
		}
	}
}

func TestAPlainIntInACarryBecomesAFloatIfTheBodyMakesIt(t *testing.T) {
	t.Parallel()
	onBoth(t, `
fn body(c, x) { return [c[0] + x, c[0] + c[1], c[2] + 1, 7], none }
eval e {
    (a, b, count, fixed), nothing = scan(body, [0, 0, 0, 0.5], arange(4) / 2)
    assert(count.dtype == i32)
    output(got = stack([a, b, f32(count), fixed]))
}`, func(values map[string]tensor.Tensor) {
		for i, want := range []float64{3, 2, 4, 7} {
			if got := values["got"].At(i); got != want {
				t.Errorf("carry %d is %g, want %g", i, got, want)
			}
		}
	})
}

// Finite differences at random points miss these: a smooth function that is written with kinks or cases.
func TestSecondGradientsAtZero(t *testing.T) {
	t.Parallel()
	for formula, want := range map[string][3]float64{
		`logsigmoid(x * 0.5)[0]`: {-1.0 / 16},
		`binary_cross_entropy_with_logits(x[:1], ones(1), pos_weight = tensor(3.0))`: {0.75},
		`scatter_reduce(ones(1), 0, tensor([0, 0, 0]), x, "prod")`:                   {5, 3, 2},
	} {
		text := "eval e {\nx = tensor([0.0, 2, 3])\noutput(got = grad(sum(grad(sum(" + formula + "), x)), x))\n}"
		onBoth(t, text, func(values map[string]tensor.Tensor) {
			for i := range want {
				if got := values["got"].At(i); !(math.Abs(got-want[i]) < 1e-6) {
					t.Errorf("%s: element %d is %g, want %g", formula, i, got, want[i])
				}
			}
		})
	}
}
