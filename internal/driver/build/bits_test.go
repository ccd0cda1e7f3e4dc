package build_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"tc/codegen/c"
	"tc/compiler"
	"tc/cpu"
	"tc/internal/devicetest"
	"tc/internal/driver/build"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/internal/runtime/device"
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
	"x = attention(x[none, none], layers[N](x)[none, none], x[none, none], causal = true, dropout = 0.1)[0, 0] + x",
}

// randomProgram has two updates a step, with randomness, batch statistics, tied and frozen weights and `set`.
func randomProgram(r *rand.Rand) string {
	var s strings.Builder
	fmt.Fprintf(&s, `import nn
import optim
const batch = %d
const width = %d
layers = [nn.Linear(width, width) for i in range(3)]
norms = [nn.BatchNorm1d(width) for i in range(3)]
frozen = nn.Linear(width, width)
state average = zeros(width)
opt = optim.%s(layers + norms, lr = 0.01)
train fit {
`, 5+r.IntN(20), 3+r.IntN(14), []string{"SGD", "AdamW"}[r.IntN(2)])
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

// sourceOf returns a source whose every file has the given text.
func sourceOf(text string) compiler.Source {
	return compiler.Source{ReadFile: func(string) ([]byte, error) { return []byte(text), nil }}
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

// train returns the bytes of every report of three steps, and then of every variable.
func train(plan *build.Plan, d device.Stepper, poison bool) (record []byte) {
	for _, r := range plan.Routines {
		visit, steps := func(int, time.Duration) {}, int32(1)
		if poison {
			visit = poisoner(d, r)
		}
		if r.Block != nil {
			steps = 3
		}
		for step := range steps {
			must(0, d.Step(r.Number, graph.Count{Seed: 7, Step: step}, nil, visit))
			record = append(record, bytes.Join(must(d.Collect()), nil)...)
		}
	}
	for i, v := range plan.Program.Vars {
		value := make([]byte, v.Bytes())
		must(0, d.Read(i, 0, value))
		record = append(record, value...)
	}
	must(0, d.Close())
	return record
}

func TestABudgetChangesNoBit(t *testing.T) {
	simulated, compiled := uint64(7), uint64(1)
	if os.Getenv("TC_LONG_TESTS") != "" {
		simulated, compiled = 150, 10
	}
	for seed := range simulated + compiled {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			open := func(p *launch.Program) device.Stepper { return must(devicetest.Simulate(p)).(device.Stepper) }
			if seed < compiled {
				open = func(p *launch.Program) device.Stepper { return must(cpu.Open(p, cpu.Options{})) }
			}
			r := rand.New(rand.NewPCG(seed, 1))
			text := randomProgram(r)
			program, _, err := compiler.Load("random.tl", sourceOf(text), nil)
			if err != nil {
				t.Fatalf("%v\n%s", err, text)
			}
			precision := []kernel.Precision{kernel.F32, kernel.F32, kernel.BF16}[seed%3]
			plain := must(build.New(program, build.Options{Target: c.Target, Precision: precision}))
			want := train(plain, open(plain.Launch), false)
			if bytes.Contains(want, []byte{0, 0, 0xc0, 0x7f}) {
				t.Fatalf("the program makes a NaN, which would hide a poisoned read:\n%s", text)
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
				if !bytes.Equal(train(plan, open(plan.Launch), true), want) {
					t.Errorf("an arena of %d gives other bits than one of %d:\n%s", plan.Arena, plain.Arena, text)
				}
			}
		})
	}
}
