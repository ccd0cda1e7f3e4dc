package stdlib_test

import (
	"math"
	"testing"

	"tc/internal/runtime/interp"
)

func TestSampleFollowsTemperatureAndTopK(t *testing.T) {
	for options, weights := range map[string][4]float64{
		"":                             {1, 4, 2, 3},
		"temperature = 0":              {0, 1, 0, 0},
		"temperature = 0.5, top_k = 9": {1, 16, 4, 9},
		"temperature = 0.5, top_k = 2": {0, 16, 0, 9},
	} {
		got := interpret(t, `eval e {
			drawn = nn.sample(expand(log(f32([1, 4, 2, 3])), [4000, 4]), `+options+`)
			output(shares = mean(one_hot(drawn, 4), dim = 0))
		}`)["shares"]
		for i, weight := range weights {
			want := weight / (weights[0] + weights[1] + weights[2] + weights[3])
			if !(math.Abs(got.At(i)-want) <= 4*math.Sqrt(want*(1-want)/4000)) {
				t.Errorf("sample(%s) draws %d with a share of %g, want %g", options, i, got.At(i), want)
			}
		}
	}
}

func TestKVCacheIsCausalAttentionUntilItIsFull(t *testing.T) {
	p, _, err := evaluate(`
		q, k, v = randn(2, 4, 3, 8), randn(2, 2, 3, 8), randn(2, 2, 3, 8)
		cache = nn.KVCache(2, 3, 8, batch = 2)
		fn now(x) { return x[:, :, step[none] % 3] }
		train fit {
			y = cache(now(q), now(k), now(v), step)
			report(difference = amax(abs(y - now(attention(q, k, v, causal = true)))))
		}`)
	must(t, err)
	for steps := 1; steps <= 4; steps++ {
		got := run(t, p, interp.Open(p), steps)
		if _, full := got["bad index"]; full != (steps == 4) || !full && !(got["difference"].At(0) < 1e-6) {
			t.Errorf("at token %d, full is %v and the difference is %g", steps, full, got["difference"].At(0))
		}
	}
}

func TestLoRAScalesItsProductByAlphaOverRank(t *testing.T) {
	got := interpret(t, `
		layer = nn.LoRALinear(5, 3, rank = 2, alpha = 6, dropout = 0.5)
		set layer.lora_B.weight += randn(3, 2)
		eval e {
			merged = layer.weight + 3 * layer.lora_B.weight @ layer.lora_A.weight
			report(difference = amax(abs(layer(eye(5)) - merged.T - layer.bias)))
		}`)
	if difference := got["difference"].At(0); !(difference < 1e-5) {
		t.Errorf("the layer is %g from its merged weight", difference)
	}
}
