package planner_test

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"tc/planner"
	"tc/planner/check"
	"tc/planner/internal/synth"
)

const MiB = 1 << 20

func checked(t testing.TB, p *planner.Problem, plan *planner.Plan, err error) *planner.Plan {
	t.Helper()
	if err == nil {
		err = check.Plan(p, plan, 0)
	}
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func plain(t testing.TB, p *planner.Problem) *planner.Plan {
	t.Helper()
	plan, err := planner.Plain(p)
	return checked(t, p, plan, err)
}

func least(t testing.TB, p *planner.Problem) *planner.Plan {
	t.Helper()
	plan, err := planner.Least(p)
	return checked(t, p, plan, err)
}

func fit(t testing.TB, p *planner.Problem, budget int) (*planner.Plan, error) {
	t.Helper()
	plan, err := planner.Fit(p, budget)
	if err == nil && checked(t, p, plan, nil).Bytes > budget {
		t.Fatalf("the plan takes %d bytes of a budget of %d", plan.Bytes, budget)
	}
	return plan, err
}

// givenPeak is the most that is live when the operations run as listed, and nothing is done in place
// that does not have to be.
func givenPeak(p *planner.Problem) int {
	lastUse := make([]int, len(p.Buffers))
	for i, op := range p.Ops {
		for _, b := range slices.Concat(op.Reads, op.Writes) {
			lastUse[b] = i
		}
	}
	live, peak := 0, 0
	for i, op := range p.Ops {
		for _, b := range op.Writes {
			if !p.Buffers[b].External {
				live += p.Buffers[b].Bytes
			}
		}
		peak = max(peak, live+op.Workspace)
		for _, b := range slices.Concat(op.Reads, op.Writes) {
			if !p.Buffers[b].External && lastUse[b] == i {
				live -= p.Buffers[b].Bytes
			}
		}
	}
	return peak
}

func order(plan *planner.Plan) []int {
	var ops []int
	for _, step := range plan.Steps {
		ops = append(ops, step.Op)
	}
	return ops
}

func TestPlainRunsEverythingOnceWithLittlePadding(t *testing.T) {
	for name, p := range map[string]*planner.Problem{
		"transformer": synth.Transformer(12, 2, false), "resnet": synth.ResNet(2),
		"recurrence": synth.Recurrence(512, 1), "decoder": synth.Decoder(100),
	} {
		plan := plain(t, p)
		if len(plan.Steps) != len(p.Ops) {
			t.Errorf("%s: %d steps for %d operations", name, len(plan.Steps), len(p.Ops))
		}
		if plan.Bytes-plan.Live > plan.Bytes/50 || plan.Live > givenPeak(p) {
			t.Errorf("%s: %d bytes for %d live; the given order has %d", name, plan.Bytes, plan.Live, givenPeak(p))
		}
	}
}

func TestUpdatesRunEarlyAndAllocationsLate(t *testing.T) {
	const weight, next, activation, zeros, rate, dy, dx, dz = 0, 1, 2, 3, 4, 5, 6, 7
	p := &planner.Problem{
		Buffers: []planner.Buffer{
			weight: {Bytes: 1000, External: true}, next: {Bytes: 1000, External: true},
			activation: {Bytes: 1000}, zeros: {Bytes: 1000}, rate: {Bytes: 4},
			dy: {Bytes: 1000}, dx: {Bytes: 2000}, dz: {Bytes: 4000},
		},
		Ops: []planner.Op{
			0: {Writes: []int{zeros}},
			1: {Reads: []int{weight}, Writes: []int{activation}},
			2: {Reads: []int{activation}, Writes: []int{dy}, Backward: true, Once: true},
			3: {Reads: []int{dy, weight}, Writes: []int{dx}, Backward: true, Once: true},
			4: {Reads: []int{dx, zeros}, Writes: []int{dz}, Backward: true, Once: true},
			5: {Writes: []int{rate}, Backward: true, Once: true},
			6: {
				Reads: []int{dy, activation, rate, weight}, Writes: []int{next},
				Overwrites: []planner.Alias{{Read: weight, Write: next}}, Backward: true,
			},
		},
	}
	if got, want := order(plain(t, p)), []int{1, 2, 3, 5, 6, 0, 4}; !slices.Equal(got, want) {
		t.Errorf("the order is %v, want %v", got, want)
	}
}

func TestSmallSumsDoNotSinkPastTheBackwardPass(t *testing.T) {
	const steps, gradient = 50, 100_000
	p := &planner.Problem{}
	emit := func(bytes int, reads ...int) int {
		p.Ops = append(p.Ops, planner.Op{Reads: reads, Writes: []int{len(p.Buffers)}, Backward: true, Once: true})
		p.Buffers = append(p.Buffers, planner.Buffer{Bytes: bytes})
		return len(p.Buffers) - 1
	}
	dy, sum := emit(gradient), emit(1000)
	for range steps {
		sum = emit(1000, sum, emit(2000, dy))
		dy = emit(gradient, dy)
	}
	emit(0, sum, dy)
	if plan := plain(t, p); plan.Live > 2*gradient+3000 {
		t.Errorf("%d bytes are live, want two gradients and little else", plan.Live)
	}
}

func TestCheckpointRegionsAreReplayedOnce(t *testing.T) {
	p := synth.Transformer(12, 2, true)
	with, without := plain(t, p), plain(t, synth.Transformer(12, 2, false))
	if with.Bytes > without.Bytes/4 {
		t.Errorf("regions take %d bytes, against %d without", with.Bytes, without.Bytes)
	}
	runs := make([]int, len(p.Ops))
	for _, step := range with.Steps {
		runs[step.Op]++
		if runs[step.Op] > 2 || step.Replay && p.Ops[step.Op].Checkpoint == 0 {
			t.Fatalf("operation %d, of region %d, runs %d times", step.Op, p.Ops[step.Op].Checkpoint, runs[step.Op])
		}
	}
}

func TestBudgetsOnModels(t *testing.T) {
	for _, c := range []struct {
		name    string
		problem *planner.Problem
		budget  int
		cost    float64 // at most, as a multiple of the plain cost
	}{
		{"transformer", synth.Transformer(12, 1, false), 700 * MiB, 1.17},
		{"recurrence, two updates", synth.Recurrence(128, 2), 2 * MiB, 1.45},
		{"decoder", synth.Decoder(100), 45 * MiB, 1.15},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			plan, err := fit(t, c.problem, c.budget)
			if err != nil {
				t.Fatal(err)
			}
			if cost := plan.Cost / plain(t, c.problem).Cost; cost > c.cost {
				t.Errorf("the cost is %.3f times the plain one, want at most %.2f", cost, c.cost)
			}
		})
	}
}

func TestLongRecurrence(t *testing.T) {
	if !long() {
		t.Skip("set TC_LONG_TESTS=1")
	}
	if plan := least(t, synth.Recurrence(4096, 1)); plan.Bytes > 2*MiB {
		t.Errorf("4096 steps take %d bytes", plan.Bytes)
	}
}

func TestTradeoffRunsFromLeastToPlain(t *testing.T) {
	p := synth.ResNet(1)
	rows, err := planner.Tradeoff(p)
	if err != nil || len(rows) < 8 || len(rows) > 12 {
		t.Fatalf("%d rows, error %v", len(rows), err)
	}
	if !reflect.DeepEqual(rows[0], least(t, p)) || !reflect.DeepEqual(rows[len(rows)-1], plain(t, p)) {
		t.Error("the ends are not the least plan and the plain one")
	}
	for i, row := range rows[1:] {
		if checked(t, p, row, nil).Bytes <= rows[i].Bytes || row.Cost > rows[i].Cost {
			t.Errorf("%d bytes at %g follow %d at %g", row.Bytes, row.Cost, rows[i].Bytes, rows[i].Cost)
		}
	}
}

func TestRandomProblemsKeepEveryPromise(t *testing.T) {
	problems := 10
	if long() {
		problems = 150
	}
	for seed := range problems {
		rng := rand.New(rand.NewPCG(uint64(seed), 0))
		p := synth.Tangle(rng, seed*7%40)
		most, small := plain(t, p), least(t, p)
		if most.Live > givenPeak(p)+len(p.Buffers)*p.Align && len(most.Steps) == len(p.Ops) {
			t.Errorf("problem %d: %d bytes live, but %d in the given order", seed, most.Live, givenPeak(p))
		}
		if small.Cost > 4*most.Cost || len(small.Steps) > 4*len(most.Steps) {
			t.Errorf("problem %d: the least plan costs %g in %d steps", seed, small.Cost, len(small.Steps))
		}
		var tooSmall *planner.BudgetError
		if _, err := fit(t, p, small.Bytes-1); !errors.As(err, &tooSmall) || !reflect.DeepEqual(tooSmall.Least, small) {
			t.Errorf("problem %d: one byte under the least plan gives %v", seed, err)
		}
		cheapest := small.Cost
		for _, budget := range []int{small.Bytes, small.Bytes + rng.IntN(most.Bytes-small.Bytes+1), most.Bytes} {
			plan, err := fit(t, p, budget)
			if err != nil {
				t.Fatalf("problem %d in %d bytes: %v", seed, budget, err)
			}
			if plan.Cost > cheapest+0.01*most.Cost || budget == most.Bytes && !reflect.DeepEqual(plan, most) {
				t.Errorf("problem %d costs %g in %d bytes, but %g in fewer", seed, plan.Cost, budget, cheapest)
			}
			cheapest = min(cheapest, plan.Cost)
		}
	}
}

func TestFaultyProblemsAreNamed(t *testing.T) {
	type ops = []planner.Op
	overwrite := func(read, write int) planner.Op {
		alias := planner.Alias{Read: read, Write: write}
		return planner.Op{Reads: []int{read}, Writes: []int{write}, Overwrites: []planner.Alias{alias}}
	}
	first := planner.Op{Writes: []int{0}}
	for want, ops := range map[string]ops{
		"operation 0 reads buffer 9, which does not exist":  {{Reads: []int{9}}},
		"operation 0 reads buffer 0, which nothing writes":  {{Reads: []int{0}}},
		"operation 1 writes buffer 0, as operation 0 does":  {first, first},
		"operation 1 lists buffer 0 twice":                  {first, {Reads: []int{0, 0}}},
		"operation 0 waits for itself":                      {{After: []int{1}}, {After: []int{0}}},
		"operation 0 has a workspace of 0 and a cost of -1": {{Cost: -1}},
		"in the place of the smaller buffer 0":              {first, overwrite(0, 3)},
		"but only one is external":                          {first, overwrite(0, 4)},
		"overwrites buffer 0, as operation 1 does":          {first, overwrite(0, 1), overwrite(0, 2)},
	} {
		buffers := []planner.Buffer{{Bytes: 8}, {Bytes: 8}, {Bytes: 8}, {Bytes: 16}, {Bytes: 8, External: true}}
		_, err := planner.Plain(&planner.Problem{Buffers: buffers, Ops: ops})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func BenchmarkPlanning(b *testing.B) {
	for _, c := range []struct {
		name    string
		problem *planner.Problem
	}{
		{"transformer48", synth.Transformer(48, 1, false)}, {"transformer480", synth.Transformer(480, 1, false)},
		{"recurrence400", synth.Recurrence(400, 1)}, {"recurrence4000", synth.Recurrence(4000, 1)},
	} {
		b.Run(c.name+"/plain", func(b *testing.B) {
			for b.Loop() {
				plain(b, c.problem)
			}
		})
		b.Run(c.name+"/least", func(b *testing.B) {
			for b.Loop() {
				least(b, c.problem)
			}
		})
	}
}
