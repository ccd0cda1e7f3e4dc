package stdlib_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"tc/internal/base/diag"
	"tc/internal/runtime/interp"
)

// These tests cover what cannot be compared with PyTorch: constant folding, messages, index checks and schedules.

func TestNumbersFold(t *testing.T) {
	for _, claim := range []string{
		"sqrt(64) == 8", "rsqrt(4) == 0.5", "exp(0) == 1", "abs(log(10) - 2.302585092994046) < 1e-15",
		`str([abs(-3), abs(-0.5), relu(-2), sign(-0.2), floor(-2.5), ceil(2.5)]) == "[3, 0.5, 0, -1.0, -3, 3]"`,
		`str([maximum(1, 2), minimum(1, 2.5), clamp(5, 0, 3), clamp(-1, min = 0.5)]) == "[2, 1.0, 3, 0.5]"`,
		"where(1 > 2, 3, 4) == 4", "masked_fill(1, true, 2) == 2", "bool(2) and not bool(0)",
		"abs(gelu(1) - 0.8413447460685429) < 1e-15", "silu(0) == 0",
		"softplus(1000) == 1000", "leaky_relu(-2, 0.5) == -1",
		"optim.cosine(0, 1, 4, 8) == 0.25", "optim.cosine(4, 1, 4, 8) == 1",
		"abs(optim.cosine(6, 1, 4, 8, 0.2) - 0.6) < 1e-15",
		"optim.cosine(99, 1, 4, 8, 0.2) == 0.2", "optim.cosine(0, 1, 0, 8) == 1", "optim.cosine(4, 1, 4, 4) == 0",
		"eye(10 ** 6).shape == [10 ** 6, 10 ** 6]", "f32([1, 2]).shape == [2]",
		"(u8(3) & 1).dtype == u8", "(-u8(3)).dtype == i32",
	} {
		if _, _, err := evaluate("assert(" + claim + `, "false")`); err != nil {
			t.Errorf("%s: %v", claim, err)
		}
	}
}

// operands starts a program. A test appends an expression and the closing brace.
const operands = `
train fit {
    input x: f32[4, 6]
    input ids: i32[4]
    input q: f32[4, 2, 4, 8]
    y = `

func TestMistakesSayWhatToWrite(t *testing.T) {
	for expression, want := range map[string][]string{
		"sum(x, axis = 1)":                           {"no argument `axis`", "did you mean `dim`?"},
		"mean(x, keepdims = true)":                   {"did you mean `keepdim`?"},
		"sum(x, 1, dim = 1)":                         {"`dim` twice"},
		"relu(x, 1)":                                 {"at most 1 argument", "relu(x)"},
		"softmax(x)":                                 {"needs the argument `dim`", "dim = -1"},
		"normalize(x, -1)":                           {"needs the argument `dim`"},
		"sum(x, 2)":                                  {"f32[4, 6] has 2 axes", "from -2 to 1"},
		"mean([x, x])":                               {"a list of 2 items", "stack"},
		"x + ids":                                    {"f32[4, 6]", "i32[4]", "[:, none]"},
		"x @ x":                                      {"f32[4, 6] by f32[4, 6]", ".T"},
		"ids * 2 ** 40":                              {"does not fit in i32"},
		"ids // 0":                                   {"by zero"},
		"x.reshape(4, 6 / 2, -1)":                    {"3.0", "`//`"},
		"x[x > 0]":                                   {"bool[4, 6]", "where"},
		"x[ids, ids[:3]]":                            {"[4] and [3]", "rows[:, none]"},
		"scatter_add(x, 0, ids, x)":                  {"i32[4]", "index_add"},
		"index_add(x, 1, ids, x)":                    {"must have the shape [4, 4]"},
		"x[:step]":                                   {"compile time", "arange"},
		"cat(x, x)":                                  {"cat([a, b]"},
		"linear(x, zeros(3, 5))":                     {"f32[4, 6]", "f32[3, 5]", "nn.Linear(6, 3)"},
		"layer_norm(x, [6])":                         {"normalized_shape"},
		"conv2d(q, zeros(3, 8, 1, 1))":               {"f32[4, 2, 4, 8]", "f32[3, 8, 1, 1]", "permute"},
		`pad(x, [1, 1], mode = "reflct")`:            {`did you mean "reflect"?`},
		`rearrange(x, "b (h d) -> b h d")`:           {"`h` and `d`", "h = 2"},
		`rearrange(x, "b (h d) -> b h d", h = 4)`:    {"6 does not divide by 4"},
		`rearrange(x, "b t -> b")`:                   {"`t` is on only one side"},
		`rearrange(x, "b t d -> b t d")`:             {"3 axes", "f32[4, 6]"},
		`rearrange(x, "b (t -> b t")`:                {"not closed"},
		`einsum("ij,ji", x, x)`:                      {"`j` is 6 in f32[4, 6], but 4"},
		"attention(x, x, x)":                         {"[B, H, T, D]", "rearrange"},
		"attention(q, q, q, mask = ids)":             {"i32[4]", "!= 0"},
		"attention(q[:, :, :1], q, q, none, true)":   {"equal lengths"},
		"cross_entropy(q[:, 0].T, ids.expand(4, 4))": {"f32[4, 8, 4]", "i32[4, 4]", "last axis"},
		"mse_loss(x[:, :1], ids)":                    {"[4, 1]", "[4]", "squeeze"},
		"l1_loss(x, x[0])":                           {"[4, 6]", "[6]"},
		"binary_cross_entropy_with_logits(x, x.T)":   {"[4, 6]", "[6, 4]"},
		"full([0, 1], ids)":                          {"i32[4]", "does not broadcast to [0, 1]"},
		"dropout(x, 1.5)":                            {"between 0 and 1"},
		"randint(3, 3, [2])":                         {"3 and 3"},
		"unbind(zeros(10 ** 9))":                     {"1000000000 tensors"},
		"arange(10 ** 12)":                           {"2^31"},
		"argmax(zeros(2, 2 ** 30))":                  {"2^31", "two axes"},
		"topk(zeros(2 ** 31), 1)":                    {"2^31", "two axes"},
		"zeros(2 ** 32)[[2 ** 31]]":                  {"2^31", "two axes"},
		"gather(zeros(2 ** 31), 0, ids)":             {"2^31", "two axes"},
		"interpolate(q, size = 10 ** 8 + 1)":         {"2^24"},
	} {
		_, _, err := evaluate(operands + expression + "\n}")
		var d *diag.Diagnostic
		if !errors.As(err, &d) {
			t.Errorf("%s: got %v", expression, err)
			continue
		}
		for _, part := range want {
			if !strings.Contains(d.Message+"\n"+d.Help, part) {
				t.Errorf("%s: %q is missing from\n%s\n%s", expression, part, d.Message, d.Help)
			}
		}
	}
}

func TestWarnings(t *testing.T) {
	for expression, want := range map[string]string{
		"x[:, :1] - ids":                                        "the result is [4, 4]",
		"ids == ids[:, none]":                                   "the result is [4, 4]",
		"x[:, :1] - ids[none]":                                  "",
		"x[:, :1] - x[0]":                                       "",
		"attention(q, q, q, x[:, :4] > 0)":                      "B and T are both 4",
		"attention(q[:3], q[:3], q[:3], x[:, :4] > 0)":          "",
		"attention(q, q, q, f32(ids > 0)[none, none])":          "bool cast to f32",
		"attention(q, q, q, tril(ones(1, 4, 4)))":               "bool cast to f32",
		"attention(q, q, q, where(ids > 0, 0, -inf))":           "",
		"attention(q, q, q, triu(full([1, 4, 4], -inf), 1))":    "",
		"attention(q, q, q, (f32(ids > 0) - 1) * 1e9)":          "",
		"cross_entropy(x, ids) + sum(one_hot(ids[:, none], 4))": "",
	} {
		_, warnings, err := evaluate(operands + expression + "\nreport(y = sum(y))\n}")
		must(t, err)
		found := len(warnings) == 1 && strings.Contains(warnings[0].Message, want)
		if want == "" && len(warnings) > 0 || want != "" && !found {
			t.Errorf("%s: the warnings are %v, want %q", expression, warnings, want)
		}
	}
}

func TestAnIndexOutsideItsTableIsReported(t *testing.T) {
	for _, expression := range []string{
		"zeros(3, 2)[ids]", "zeros(2, 3)[:, ids]", "one_hot(ids, 3)", "gather(zeros(3), 0, ids)",
		"gather(zeros(3, 5), 0, expand(ids[:, none], [2, 5]))", "cross_entropy(zeros(2, 3), ids)",
		"nll_loss(zeros(2, 3), ids)", "zeros(9, 3)[arange(2), ids]", "index_add(zeros(3), 0, ids, ones(2))",
		`scatter_reduce(zeros(3), 0, ids, ones(2), "amax")`,
	} {
		for bad, value := range map[string]float64{"3": 3, "-1": -1} {
			got := interpret(t, "state ids = tensor([2, "+bad+"])\neval e { report(y = sum("+expression+")) }")
			if check, ok := got["bad index"]; !ok || check.At(0) != 1 || check.At(1) != value {
				t.Errorf("%s does not report the index %s at position 1", expression, bad)
			}
		}
	}
}

func TestLayersNameTheirMistakes(t *testing.T) {
	for layer, want := range map[string]string{
		"Linear(6, -3)":                   "cannot be negative",
		"Conv2d(1, 2, 1.5)":               "must be int",
		"LayerNorm(5)":                    "ends in [5], not [4, 6]",
		"GroupNorm(1, 5)":                 "5 channels on axis 1, but its input is [4, 6]",
		"BatchNorm2d(6)":                  "use BatchNorm1d",
		"BatchNorm1d(6, momentum = none)": "must be a number",
		"RandomCrop(2, [1, 2, 3])":        "a list of 2 or 4",
		"RandomResizedCrop(2, [1, 0.5])":  "[least, most]",
		"RandomHorizontalFlip()":          "takes [N, C, H, W]",
		"InstanceNorm2d(6)":               "takes 4 axes",
	} {
		_, _, err := evaluate("layer = nn." + layer + operands + "layer(x)\n}")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", layer, err, want)
		}
	}
}

// Every option of an optimizer may follow a schedule. With a constant gradient, each of these has a closed form.
func TestScheduledOptions(t *testing.T) {
	for optimizer, want := range map[string]float64{
		"SGD(w, lr = 1 + step)":                                       -(1 + 2 + 3),
		"SGD(w, lr = 1, momentum = 0.25 * step)":                      -(1 + 1.25 + 1.625),
		"AdamW(w, lr = 1, weight_decay = 0.5 * step)":                 -1,
		"Adam(w, lr = 1, betas = [0.9 + 0 * step, 0.999 + 0 * step])": -3,
		"Adam(w, lr = optim.cosine(step, 2, 2, 4))":                   -(1 + 2 + 2),
	} {
		const block = "\ntrain fit {\nminimize(w, opt)\nreport(w = w)\n}"
		p, _, err := evaluate("param w = zeros([])\nopt = optim." + optimizer + block)
		must(t, err)
		if got := run(t, p, interp.Open(p), 3)["w"].At(0); !(math.Abs(got-want) < 1e-5) {
			t.Errorf("%s moves w to %g, want %g", optimizer, got, want)
		}
	}
}
