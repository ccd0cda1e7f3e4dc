package stdlib_test

import (
	"math"
	"slices"
	"testing"

	"tc/internal/ir/tensor"
)

func elements(x tensor.Tensor) []float64 {
	values := make([]float64, x.Shape.Elements())
	for i := range values {
		values[i] = x.At(i)
	}
	return values
}

func draw(t *testing.T, setup, expression string) []float64 {
	t.Helper()
	return elements(interpret(t, setup+"\neval e { output(y = "+expression+") }")["y"])
}

// The functions below return cumulative distribution functions.

func uniform(low, high float64) func(float64) float64 {
	return func(x float64) float64 { return min(max((x-low)/(high-low), 0), 1) }
}

func within(bound float64) func(float64) float64 { return uniform(-bound, bound) }

func normal(std float64) func(float64) float64 {
	return func(x float64) float64 { return math.Erfc(-x/std/math.Sqrt2) / 2 }
}

// chances is the distribution of 0, 1, 2, ... with the given probabilities.
func chances(p ...float64) func(float64) float64 {
	return func(x float64) (below float64) {
		for i := 0; i < len(p) && float64(i) <= x; i++ {
			below += p[i]
		}
		return below
	}
}

func integers(low, high float64) func(float64) float64 {
	return func(x float64) float64 { return uniform(low, high)(math.Floor(x) + 1) }
}

// ksStatistic is the Kolmogorov-Smirnov statistic, times the square root of the sample's size.
func ksStatistic(sample []float64, cdf func(float64) float64) (worst float64) {
	slices.Sort(sample)
	n := float64(len(sample))
	for i, x := range sample {
		if i == 0 || sample[i-1] != x {
			worst = max(worst, math.Abs(float64(i)/n-cdf(math.Nextafter(x, math.Inf(-1)))))
		}
		if i+1 == len(sample) || sample[i+1] != x {
			worst = max(worst, math.Abs(float64(i+1)/n-cdf(x)))
		}
	}
	return worst * math.Sqrt(n)
}

func TestDistributions(t *testing.T) {
	t.Parallel()
	const logits = "logits = expand(log(tensor([0.1, 0, 0.6, 0.3])), [20000, 4])"
	const crop = "images = expand(reshape(f32(arange(12)), [3, 4]), [8000, 2, 3, 4])\ncrop = nn.RandomCrop(2)"
	for _, test := range []struct {
		setup, expression string
		cdf               func(float64) float64
	}{
		{"", "rand(200, 100)", uniform(0, 1)},
		{"", "rand_like(zeros(20000, dtype = i32))", uniform(0, 1)},
		{"", "randn(20000)", normal(1)},
		{"", "randn_like(zeros(20000)) + randn(20000)", normal(math.Sqrt2)},
		{"", "sum(randn(5000, 16), dim = 1)", normal(4)},
		{"", "randint(7, [20000])", integers(0, 7)},
		{"", "randint(3, size = [20000])", integers(0, 3)},
		{"", "randint(-3, 2, [20000])", integers(-3, 2)},
		{"", "randint(50257, [20000])", integers(0, 50257)},
		{"", "randint(-10, 1500000000, [20000])", integers(-10, 1.5e9)},
		{"", "randint(2 ** 30, [20000]) % 4", integers(0, 4)},
		{"", "dropout(ones(20000), 0.75, training = true)", chances(0.75, 0, 0, 0, 0.25)},
		{"", "dropout(ones(20000), 0.5 + 0 * step, true)", chances(0.5, 0, 0.5)},
		{"", "dropout(ones(20000), 1, true)", chances(1)},
		{"", "dropout(ones(20000), 0.5)", chances(0, 1)},
		{logits, "categorical(logits)", chances(0.1, 0, 0.6, 0.3)},
		{logits, "argmax(gumbel_softmax(logits.T, tau = 3, dim = 0), dim = 0)", chances(0.1, 0, 0.6, 0.3)},
		{logits, "gumbel_softmax(logits, hard = true) @ arange(4)", chances(0.1, 0, 0.6, 0.3)},
		{"", "gumbel_softmax(zeros(20000, 2))[:, 0]", uniform(0, 1)},
		{"", "gumbel_softmax(zeros(20000, 2), 2 + step)[:, 0]",
			func(x float64) float64 { return x * x / (x*x + (1-x)*(1-x)) }},

		{"m = nn.Linear(400, 50)", "m.weight", within(0.05)},
		{"m = nn.Linear(4, 5000)", "m.bias", within(0.5)},
		{"m = nn.Linear(400, 50, std = 0.02)", "m.weight", normal(0.02)},
		{"m = nn.Linear(4, 50, std = 0.02)", "m.bias", chances(1)},
		{"m = nn.Embedding(400, 50)", "m.weight", normal(1)},
		{"m = nn.Embedding(400, 50, std = 0.1)", "m.weight", normal(0.1)},
		{"m = nn.Embedding(4, 50, padding_idx = -1)", "m.weight[3]", chances(1)},
		{"m = nn.Conv1d(50, 200, 4, groups = 2)", "m.weight", within(0.1)},
		{"m = nn.Conv1d(1, 5000, 4)", "m.bias", within(0.5)},
		{"m = nn.Conv2d(50, 200, 2, groups = 2)", "m.weight", within(0.1)},
		{"m = nn.Conv2d(1, 5000, [1, 4])", "m.bias", within(0.5)},
		{"m = nn.ConvTranspose2d(200, 50, 2, groups = 2)", "m.weight", within(0.1)},
		{"m = nn.ConvTranspose2d(1, 2500, 2)", "m.bias", within(0.01)},
		{"m = nn.GRUCell(9, 100)", "cat([flatten(p) for p in parameters(m)])", within(0.1)},
		{"m = nn.LSTMCell(9, 100)", "cat([flatten(p) for p in parameters(m)])", within(0.1)},
		{"crop = nn.RandomCrop([7, 5], [1, 2, 3, 4])", "crop(ones(1, 1, 1, 1))[0, 0, 2, 1].expand(100)", chances(0, 1)},
		{crop, "crop(images)[:, 1, 0, 0]", chances(0, 1)},
	} {
		const criticalValue = 1.95 // one in a thousand samples from the right distribution exceeds it
		if d := ksStatistic(draw(t, test.setup, test.expression), test.cdf); !(d < criticalValue) {
			t.Errorf("%s; %s is at a distance of %.2f from its distribution", test.setup, test.expression, d)
		}
	}
}

func TestRandomCallsWhileTraining(t *testing.T) {
	got := interpret(t, `
images = expand(reshape(f32(arange(12)), [3, 4]), [6000, 2, 3, 4])
crop = nn.RandomCrop(2)
padded = nn.RandomCrop([3, 4], padding = 1, fill = -1)
train fit {
    y = crop(images)
    corner = y[:, :1, :1, :1]
    report(torn = amax(abs(y - corner - tensor([[0, 1], [4, 5]]))))
    report(rarest = amin(mean(flatten(corner)[:, none] == tensor([0, 1, 2, 4, 5, 6]), dim = 0)))
    report(filled = mean(padded(images) == -1))

    x = rand(20000) + 1
    dropped = dropout(x, 0.2)
    report(kept = mean(dropped != 0), stray = amax(abs(grad(sum(dropped), x) * x - dropped)))

    q = zeros(1, 1, 2000, 4)
    weights = attention(q, q[:, :, :4], eye(4)[none, none], dropout = 0.75)
    report(attended = mean(weights == 1), ignored = mean(weights == 0))

    logits = randn(5, 2)
    hard = gumbel_softmax(logits, hard = true)
    slopes = grad(sum(hard[:, 0]), logits)
    report(straight_through = f32(amin(slopes[:, 0]) > 0), balance = amax(abs(sum(slopes, dim = 1))))
}`)
	for name, want := range map[string][2]float64{ // the expected value, and the tolerance
		"torn": {0, 0}, "rarest": {1. / 6, 0.02}, "filled": {1 - 7./9*10/12, 0.01},
		"kept": {0.8, 0.01}, "stray": {0, 1e-6},
		"attended": {0.25, 0.02}, "ignored": {0.75, 0.02},
		"straight_through": {1, 0}, "balance": {0, 1e-6},
	} {
		if v := got[name].At(0); !(math.Abs(v-want[0]) <= want[1]) {
			t.Errorf("%s is %g, want %g", name, v, want[0])
		}
	}
}
