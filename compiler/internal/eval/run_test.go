package eval

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
	"tc/internal/runtime/interp"
)

func mustEvaluate(t *testing.T, text string, opts Options) *program.Program {
	t.Helper()
	p, _, err := evaluate("import nn\nimport optim\nimport data\n"+text, opts)
	if err != nil {
		t.Fatal(printed(err))
	}
	return p
}

// reports trains a program without inputs, and returns each report's value at each step.
func reports(t *testing.T, text string) map[string][]float64 {
	t.Helper()
	p := mustEvaluate(t, text, Options{})
	device := interp.Open(p)
	defer device.Close()
	run := func(g *graph.Graph, step, batch int) [][]byte {
		count := graph.Count{Step: int32(step), Batch: int32(batch)}
		if err := device.Submit(slices.Index(p.Graphs(), g), count, nil); err != nil {
			t.Fatal(err)
		}
		results, err := device.Collect()
		if err != nil {
			t.Fatal(err)
		}
		return results
	}
	run(p.Init, 0, 0)
	run(p.InitOptimizers, 0, 0)
	values, b := map[string][]float64{}, p.Train
	for step := range b.Steps {
		for batch := range b.Accumulate - 1 {
			run(b.InRole(program.Accumulating).Graph, step, batch)
		}
		for i, data := range run(b.Main().Graph, step, b.Accumulate-1) {
			if r := b.Main().Results[i]; r.Kind == graph.Mean {
				values[r.Name] = append(values[r.Name], tensor.Tensor{Type: r.Node.Type, Data: data}.At(0))
			}
		}
	}
	return values
}

func TestSteps(t *testing.T) {
	type series = map[string][]float64
	for name, c := range map[string]struct {
		text string
		want series
	}{
		"a name is a snapshot, a list is not": {`
			state s = 1.0
			fn bumped(t) {
				set t += 1
				return t
			}
			train fit(steps = 2) {
				old, held, both = s, [s], s + bumped(s)
				report(old = old, held = held[0], both = both)
			}`, series{"old": {1, 2}, "held": {2, 3}, "both": {3, 5}}},
		"top-level values are computed where they are used": {`
			state s = 1.0
			scaled = 10 * s + step
			train fit(steps = 2) {
				before = scaled
				set s *= 2
				report(before = before, after = scaled)
			}`, series{"before": {10, 21}, "after": {20, 41}}},
		"a field passes gradients to its parameter, but not in no_grad": {`
			model M {
				param w = 3
				square = w * w
			}
			m = M()
			train fit(steps = 2) {
				no_grad { fixed = m.square }
				minimize(m.square + fixed, optim.SGD(m, lr = 0.1))
				report(w = m.w)
			}`, series{"w": {2.4, 1.92}}},
		"the first loss is the report": {`
			param w = 1
			opt = optim.SGD(w, lr = 1)
			train fit(steps = 2) {
				minimize(2 * w, opt)
				minimize(w + 0, opt)
			}`, series{"loss": {2, -4}}},
		"optimizer states are per parameter, shared by two minimizes, and skipped when unreached": {`
			optimizer Count {
				fn update(p, g) {
					state start = p
					state n = 0
					set n += 1
					return start + n
				}
			}
			param a = 10
			param b = 20
			opt = Count([a, b])
			train fit(steps = 2) {
				minimize(a + b, opt)
				minimize(2 * a, opt)
				report(a = a, b = b)
			}`, series{"a": {12, 14}, "b": {21, 22}}},
		"clipping is joint": {`
			param a = 0
			param b = 0
			train fit(steps = 1) {
				minimize(3 * a + 4 * b, [optim.SGD(a, lr = 1), optim.SGD(b, lr = 2)], clip_norm = 1)
				report(a = a, b = b)
			}`, series{"a": {-0.6}, "b": {-1.6}}},
		"accumulate runs what precedes minimize for each batch": {`
			param w = 0
			state batches = 0.0
			state updates = 0
			train fit(steps = 2, accumulate = 2) {
				set batches += 1
				minimize(batches * w, optim.SGD(w, lr = 3), weight = batches)
				set updates += 1
				report(w = w, batches = batches, updates = updates)
			}`, series{"w": {-5, -5 - 75.0/7}, "batches": {2, 4}, "updates": {1, 2}}},
		"grad keeps a list's structure": {`
			param a = 2
			param b = 5
			train fit(steps = 1) {
				h = a * a
				by_h, (by_a, by_b) = grad(3 * h, [h, [a, b]])
				report(h = by_h, a = by_a, b = by_b)
			}`, series{"h": {3}, "a": {12}, "b": {0}}},
		"grad counts the uses of a value, not those of its equals": {`
			param a = 2
			train fit(steps = 1) {
				h, twin, nudge, start = a * a, a * a, zeros([]), zeros([])
				one, other = detach(h), detach(h)
				by = grad(3 * h + 5 * twin + 7 * nudge + 11 * start + 13 * one + 17 * other, [h, nudge, one, a])
				report(h = by[0], nudge = by[1], one = by[2], a = by[3])
			}`, series{"h": {3}, "nudge": {7}, "one": {13}, "a": {32}}},
		"a copy starts equal, and has its own variables, fields and functions": {`
			model M {
				state s = rand([])
				twice = 2 * s
				fn read(x) { return x + s }
				chain = nn.Sequential([read])
			}
			a = M()
			b = copy(a)
			train fit(steps = 1) {
				gap = a.s - b.s
				set b.s = 4
				set a.s = 1
				report(gap = gap, a = a.twice + a.chain(0), b = b.twice + b.chain(0))
			}`, series{"gap": {0}, "a": {3}, "b": {12}}},
		"set at top level changes the initial value": {`
			net = nn.Linear(2, 1)
			for p in parameters(net) { set p = ones_like(p) }
			set net.bias *= 5
			train fit(steps = 1) { report(y = net(ones(2))) }`, series{"y": {7}}},
		"set takes several": {`
			state a = 1
			state b = 2
			train fit(steps = 2) {
				set a, b = b, a
				report(a = a)
			}`, series{"a": {2, 1}}},
		"encode gives bytes": {`
			train fit(steps = 1) {
				report(n = len(encode("é!")), last = encode("é!")[-1])
			}`, series{"n": {3}, "last": {33}}},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(c.want, reports(t, c.text), cmpopts.EquateApprox(1e-5, 0)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestTopLevelDrawsAreFixedUnlessTheyFollowAVariable(t *testing.T) {
	got := reports(t, `
		fn closure() {
			r = rand([])
			fn get() { return r }
			return get
		}
		fixed, get = rand([]), closure()
		state s = fixed
		mixed = s - fixed
		noisy = s + rand([])
		dropped = sum(dropout(s * ones(1000), 0.5))
		train fit(steps = 2) { report(fixed = fixed, held = get(), mixed = mixed, noisy = noisy, dropped = dropped) }`)
	for name, changes := range map[string]bool{
		"fixed": false, "held": false, "mixed": false, "noisy": true, "dropped": true,
	} {
		if v := got[name]; (v[0] != v[1]) != changes {
			t.Errorf("%s is %v", name, v)
		}
	}
	if got["mixed"][0] != 0 {
		t.Errorf("a state's initial value and the step saw different draws: %v", got)
	}
}

// draws returns the identity of each random node in a program's train block.
func draws(t *testing.T, text string) (calls []uint64) {
	for _, n := range mustEvaluate(t, text, Options{}).Train.Main().Nodes() {
		if r, ok := n.Op.(graph.Random); ok {
			calls = append(calls, r.Call)
		}
	}
	return calls
}

func TestDrawsAreNeverSharedAndIgnoreLayout(t *testing.T) {
	const text = `
		fn noise(x) { return x + rand([]) + rand([]) + rand([]) + rand([]) }
		train fit {
			x = noise(noise(0))
			for i in range(5) { x += rand([]) + sum([rand([]) for j in range(5)]) }
			report(x = nn.Sequential([noise, noise])(x))
		}`
	calls := draws(t, text)
	if want := 8 + 5*6 + 8; len(calls) != want {
		t.Errorf("%d different draws, want %d", len(calls), want)
	}
	spaced := strings.NewReplacer(" + ", "  +  ", "\n", " # note\n\n").Replace(text)
	if !slices.Equal(calls, draws(t, spaced)) {
		t.Error("spaces and comments changed the draws")
	}
}

func TestNames(t *testing.T) {
	const models = `
		model P { param w = 0 }
		model Holder(inner) { state s = 0 }
		fn two() { return P(), P() }
	`
	for text, want := range map[string]string{
		"a, b = two()\nc = a":                              "a.w b.w",
		"xs = [P(), [P()]]":                                "xs.0.w xs.1.0.w",
		"a = P()\nh = Holder(a)":                           "a.w h.s",
		"h = Holder(P())":                                  "h.inner.w h.s",
		"n = nn.Sequential([relu, P()])":                   "n.1.w",
		"a = P()\nh = Holder(a)\nc = copy(h)":              "a.w h.s c.inner.w c.s",
		"model M(m) { body = m }\na = P()\nc = copy(M(a))": "a.w c.body.w",
		"a = P()\na = P()":                                 "a.w a.w_2",
		"for i in [0] { a = P() }\nb = a":                  "a.w",
		"xs = []\nfor i in [0, 1] {\nx = P()\nxs += [x] }": "xs.0.w xs.1.w",
		"model M { p = P()\ntied = p.w }\nm = M()":         "m.p.w",

		"a = P()\nopt = optim.SGD(a, momentum = 0.9)\n" +
			"train fit { minimize(a.w * 2, opt) }": "a.w opt.a.w.momentum_buffer",
	} {
		var names []string
		for _, v := range mustEvaluate(t, models+text, Options{}).Vars {
			names = append(names, v.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%q names %s, want %s", text, got, want)
		}
	}
}

func TestUses(t *testing.T) {
	p := mustEvaluate(t, `
		param frozen = 1
		param unreached = 1
		param trained = 1
		train fit { minimize(frozen * trained, optim.SGD([unreached, trained])) }`, Options{})
	for i, want := range []graph.Use{graph.Frozen, graph.Unreached, graph.Trained} {
		if v := p.Vars[i]; v.Use != want {
			t.Errorf("%s has use %d", v.Name, v.Use)
		}
	}
}

func TestLoad(t *testing.T) {
	p := mustEvaluate(t, `
		model Net(body) { head = nn.Linear(1, 1, bias = false) }
		trunk = nn.Sequential([nn.Linear(1, 1, bias = false)])
		net = Net(trunk)
		twin = copy(trunk)
		load(net, "w.safetensors", prefix = "m.", ignore = ["*.mask"], fresh = ["head.*"])`, Options{})
	var got []string
	for _, v := range p.Vars {
		got = append(got, v.Name+"<"+p.Loads[0].Names[v])
	}
	for _, n := range p.Init.Assigns {
		got = append(got, graph.VarOf(n).Name+"="+fmt.Sprint(graph.VarOf(n.In[1]) == p.Vars[0]))
	}
	got = append(got, p.Loads[0].Ignore...)
	want := []string{
		"trunk.0.weight<m.body.0.weight", "net.head.weight<", "twin.0.weight<",
		"net.head.weight=false", "twin.0.weight=true", "*.mask", "m.head.weight",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestShortBatch(t *testing.T) {
	const text = `
		const batch = 4
		eval test {
			input x: f32[batch, 2]
			output(y = x.reshape(%s, -1))
		}`
	opts := Options{ShortBatch: map[string]int{"test": 3}}
	b := mustEvaluate(t, fmt.Sprintf(text, "x.shape[0]"), opts).Evals[0]
	full, short := b.Main().Results[0].Node.String(), b.InRole(program.Short).Results[0].Node.String()
	if !strings.Contains(full, "[4, 2]") || !strings.Contains(short, "[3, 2]") {
		t.Errorf("the outputs are %s and %s", full, short)
	}
	_, _, err := evaluate(fmt.Sprintf(text, "batch"), opts)
	if err == nil || !strings.Contains(printed(err), "has only 3 rows") {
		t.Errorf("got %v", err)
	}
}

func TestSites(t *testing.T) {
	p := mustEvaluate(t, `net = nn.Sequential([nn.Linear(2, 2)])
		fn f(x) {
			checkpoint { return net(x) }
		}
		loss size(y) { return sum(exp(y)) }
		train fit { minimize(size(f(ones(3, 2))), optim.SGD(net)) }`, Options{})
	var got []string
	for _, n := range p.Train.Main().Nodes() {
		if graph.IsHeavy(n) || n.Op == graph.Exp || graph.Is[graph.Assign](n) {
			got = append(got, fmt.Sprint(n.Stage, " ", n.Origin.Span.Line, " ", n.Origin.Path, " ", n.Checkpoint))
		}
	}
	want := []string{"forward 6 net.0 1", "forward 8 size 0", "backward 6 net.0 0", "update 9  0", "update 9  0"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
