package devicetest

// This file checks, on random programs in the language, that a budget changes no bit.

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"tc/compiler"
	"tc/internal/driver/build"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/internal/ir/tensor"
	"tc/internal/program"
	"tc/internal/runtime/device"
	"tc/internal/runtime/interp"
	"tc/planner"
)

// Statements that take x, an f32[batch, width], to another. N stands for a layer's number.
var statements = []string{
	"x = gelu(layers[N](x))",
	"x = x + layers[N](dropout(tanh(layers[0](x)), 0.2))",
	"x = relu(norms[N](layers[N](x)))",
	"x = layer_norm(x) * gumbel_softmax(layers[N](x)) + x",
	"x = linear(silu(x), layers[N].weight.T)",
	"x = frozen(x) * sigmoid(x)",
	"x = cat([layers[N](x)[:, 1:], x[:, :1] * average[:1]], dim = 1)",
	"set average = 0.9 * average + 0.1 * mean(x, dim = 0)\n x = x - average",
	"checkpoint {\n y = dropout(norms[N](exp(tanh(layers[N](x)))), 0.1)\n }\n x = x + y",
	"for i in range(6) {\n x, old = tanh(layers[N](x) + old), x\n }",
	"no_grad {\n y = softmax(layers[N](x), dim = -1)\n }\n x = x * y + x",
	"x = x + table(i32(arange(batch) * 5 % 37)) * linear(x, table.weight)[:, :1]",
	"x = softmax(x @ x.T / width + (arange(batch)[none] - arange(batch)[:, none]) / 9, -1) @ x",
	"x = attention(x[none, none], layers[N](x)[none, none], x[none, none], causal = true, dropout = 0.1)[0, 0] + x",
	"(x, old), ys = scan(advance, [x, old], randn(13, width))\n x = x + mean(ys)",
	"x = x + scan(sweep, x, length = 14, reverse = true)[1][2]",
	"checkpoint {\n y = scan(advance, [x, x], ones(7))[0][1]\n }\n x = x + y * detach(grad(sum(y), x))",
	"x = x + tanh(grad(sum(tanh(layers[N](x)) ** 2), x))",
}

// RandomSource has two updates a step, with randomness, batch statistics, tied and frozen weights and `set`.
func RandomSource(r *rand.Rand) string {
	// A large eps keeps Adam from magnifying the rounding errors in a gradient that should be zero.
	optimizers := []string{"SGD(trained, lr = 0.01)", "AdamW(trained, lr = 0.01, eps = 0.01)"}
	var s strings.Builder
	fmt.Fprintf(&s, `import nn
import optim
const batch = %d
const width = %d
layers = [nn.Linear(width, width) for i in range(3)]
norms = [nn.BatchNorm1d(width) for i in range(3)]
table = nn.Embedding(37, width, std = 0.3)
frozen = nn.Linear(width, width)
store(frozen, %q)
state average = zeros(width)
trained = layers + norms + [table]
opt = optim.%s
fn advance(carry, shift) {
    h = tanh(layers[1](dropout(carry[0], 0.1)) + carry[1] * sigmoid(shift))
    return [h, carry[0]], mean(frozen(h))
}
fn sweep(h, unused) {
    h = scan(advance, [h, h], table.weight[:2])[0][0]
    return h, h
}
train fit {
`, 5+r.IntN(20), 3+r.IntN(14), tensor.Formats[r.IntN(len(tensor.Formats))], optimizers[r.IntN(2)])
	for round := range 2 {
		s.WriteString("old = randn(batch, width)\nx = layers[0](old)\n")
		for range 3 + r.IntN(6) {
			statement := statements[r.IntN(len(statements))]
			s.WriteString(strings.ReplaceAll(statement, "[N]", fmt.Sprintf("[%d]", r.IntN(3))) + "\n")
		}
		fmt.Fprintf(&s, "loss = mean(x * x)\nminimize(loss, opt, clip_norm = %s)\n", []string{"none", "1.0"}[r.IntN(2)])
		fmt.Fprintf(&s, "report(loss%d = loss, most%[1]d = amax(x))\n", round)
	}
	return s.String() + "}\n"
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// poisoner fills each buffer with NaN as soon as the plan has freed it.
func poisoner(d device.Stepper, r *build.Routine) func(int, time.Duration) {
	freed, taken := map[int][]planner.Span{}, map[int]bool{}
	for _, span := range r.Schedule.Spans {
		taken[span.Reused] = true
	}
	for i, span := range r.Schedule.Spans {
		if !taken[i] {
			freed[span.Last] = append(freed[span.Last], span)
		}
	}
	return func(launch int, _ time.Duration) {
		for _, span := range freed[launch] {
			must(0, d.Poke(r.Base+span.Offset, bytes.Repeat([]byte{0xff}, span.Bytes)))
		}
	}
}

// train returns the bytes of every report of three steps, and then of every variable. All of them are floats.
func train(plan *build.Plan, d device.Device, poison bool) (record []byte) {
	for _, r := range plan.Routines {
		steps := int32(1)
		if r.Block != nil {
			steps = 3
		}
		for step := range steps {
			count := graph.Count{Seed: 7, Step: step}
			if poison {
				must(0, d.(device.Stepper).Step(r.Number, count, nil, poisoner(d.(device.Stepper), r)))
			} else {
				must(0, d.Submit(r.Number, count, nil))
			}
			for i, result := range must(d.Collect()) {
				if r.Results[i].Node.DType == tensor.F32 && r.Results[i].Kind != graph.Summary {
					record = append(record, result...)
				}
			}
		}
	}
	for i, v := range plan.Program.Vars {
		value := make([]byte, v.Bytes())
		must(0, d.Read(i, 0, value))
		if v.DType == tensor.F32 {
			record = append(record, value...)
		}
	}
	must(0, d.Close())
	return record
}

func load(t *testing.T, text string) *program.Program {
	t.Helper()
	source := compiler.Source{ReadFile: func(string) ([]byte, error) { return []byte(text), nil }}
	p, _, err := compiler.Load("random.tl", source, nil)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return p
}

// CheckPrints fails the test unless a random program gives the same bits with a `print` after each statement.
func CheckPrints(t *testing.T, backend Backend, seed uint64) {
	t.Helper()
	text := RandomSource(rand.New(rand.NewPCG(seed, 1)))
	printing := strings.NewReplacer(
		"\nx = ", "\nprint(x, layers[1](x), randn(2))\nx = ", "    return [h,", "    print(h)\n    return [h,",
	).Replace(strings.ReplaceAll(text, "\nx = layers[0]", "\n x = layers[0]"))
	var records [2][]byte
	for i, source := range []string{text, printing} {
		plan := must(build.New(load(t, source), backend.Options))
		records[i] = train(plan, must(backend.Open(plan.Launch)), false)
	}
	if !bytes.Equal(records[0], records[1]) {
		t.Errorf("printing changes a result:\n%s", printing)
	}
}

// CheckBudgets trains a random program without a budget, in the least one, and in a random one between them. It fails
// the test unless all give the same bits, and in f32 nearly what the interpreter does.
func CheckBudgets(t *testing.T, backend Backend, seed uint64) {
	t.Helper()
	r := rand.New(rand.NewPCG(seed, 1))
	text := RandomSource(r)
	p := load(t, text)
	plain := must(build.New(p, backend.Options))
	want := train(plain, must(backend.Open(plain.Launch)), false)
	if bytes.Contains(want, []byte{0, 0, 0xc0, 0x7f}) {
		t.Fatalf("the program makes a NaN, which would hide a poisoned read:\n%s", text)
	}
	if backend.Precision == kernel.F32 {
		floats := tensor.Type{DType: tensor.F32, Shape: tensor.Shape{len(want) / 4}}
		got := tensor.Tensor{Type: floats, Data: want}
		reference := tensor.Tensor{Type: floats, Data: train(plain, interp.Open(p), false)}
		if at := firstDifference(got, reference, 1e-3); at >= 0 {
			t.Errorf("number %d is %v, and the interpreter's is %v:\n%s", at, got.At(at), reference.At(at), text)
		}
	}

	least := must(plain.Within(build.Least))
	if least.Recompute == 0 {
		t.Errorf("nothing is recomputed, so nothing is tested:\n%s", text)
	}
	if _, err := plain.Within(build.Bytes(least.Largest().Base)); !errors.As(err, new(*build.BudgetError)) {
		t.Errorf("a budget with no room for temporaries gave %v", err)
	}
	budget := least.Arena + r.IntN(plain.Arena-least.Arena+1)
	between := must(plain.Within(build.Bytes(budget)))
	if between.Arena > budget {
		t.Errorf("an arena of %d for a budget of %d", between.Arena, budget)
	}
	for _, plan := range []*build.Plan{plain, between, least} {
		if !bytes.Equal(train(plan, must(backend.Open(plan.Launch)), true), want) {
			t.Errorf("an arena of %d gives other bits than one of %d:\n%s", plan.Arena, plain.Arena, text)
		}
	}
}

// CheckOffloading trains a random program without a budget, and with a second space of a random speed in the least
// budget and in a random one. It fails the test unless all give the same bits, whole and with freed buffers spoilt.
func CheckOffloading(t *testing.T, backend Backend, seed uint64) {
	t.Helper()
	r := rand.New(rand.NewPCG(seed, 1))
	text := RandomSource(r)
	backend.Offload = build.Offload{Enabled: true, Bandwidth: math.Pow(10, 8+4*r.Float64()), Latency: 1e-8}
	plain := must(build.New(load(t, text), backend.Options))
	want := train(plain, must(backend.Open(plain.Launch)), false)
	least := must(plain.Within(build.Least))
	if least.Moved[launch.In] == 0 || least.Moved[launch.Out] == 0 {
		t.Errorf("nothing moves, so nothing is tested:\n%s", text)
	}
	budget := least.Arena + r.IntN(plain.Arena-least.Arena)/2
	between := must(plain.Within(build.Bytes(budget)))
	if between.Arena > budget {
		t.Errorf("an arena of %d for a budget of %d", between.Arena, budget)
	}
	for i, plan := range []*build.Plan{between, least} {
		if !bytes.Equal(train(plan, must(backend.Open(plan.Launch)), (uint64(i)+seed)%2 == 0), want) {
			t.Errorf("an arena of %d gives other bits than one of %d:\n%s", plan.Arena, plain.Arena, text)
		}
	}
}
