package planner_test

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"tc/planner"
	"tc/planner/internal/minheap"
	"tc/planner/internal/synth"
)

// These tests compare the planner with outside references, and log the figures of docs/planner.md:
//
//	TC_LONG_TESTS=1 go test ./planner -run Reference -v

func long() bool { return os.Getenv("TC_LONG_TESTS") == "1" }

func referenceFiles(t *testing.T, pattern string) []string {
	t.Helper()
	if !long() {
		t.Skip("set TC_LONG_TESTS=1")
	}
	files, err := filepath.Glob(filepath.Join("../../shared/planning", pattern))
	if err != nil || len(files) == 0 {
		t.Skip("../shared/planning is absent")
	}
	return files
}

func stem(file string) string { return strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)) }

func TestReferencePacking(t *testing.T) {
	for _, file := range referenceFiles(t, "packing/*.csv") {
		p := readTrace(t, file)
		begin := time.Now()
		plan := plain(t, p)
		best, target := plan.Live, 1.02
		if strings.HasPrefix(stem(file), "minimalloc") {
			best, target = 1<<20, 1.15 // its exact search fits each of these traces in 1 MiB
		}
		ratio := float64(plan.Bytes) / float64(best)
		t.Logf("%-14s %6d buffers  +%5.2f%%  %.2f s",
			stem(file), len(p.Buffers), 100*(ratio-1), time.Since(begin).Seconds())
		if ratio > target {
			t.Errorf("%s is packed in %.4f times the best known, want at most %.2f", stem(file), ratio, target)
		}
	}
}

// readTrace makes a problem that has one order only, with one operation for each moment of the trace.
func readTrace(t *testing.T, file string) *planner.Problem {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	number := func(field string) int {
		n, err := strconv.Atoi(field)
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
	p := &planner.Problem{Align: 1}
	writes, reads, end := map[int][]int{}, map[int][]int{}, 0
	for b, row := range rows[1:] {
		first, last := number(row[1]), number(row[2])-1
		p.Buffers = append(p.Buffers, planner.Buffer{Bytes: number(row[3])})
		writes[first], end = append(writes[first], b), max(end, last)
		if last > first {
			reads[last] = append(reads[last], b)
		}
	}
	for now := range end + 1 {
		if op := (planner.Op{Reads: reads[now], Writes: writes[now]}); op.Reads != nil || op.Writes != nil {
			if len(p.Ops) > 0 {
				op.After = []int{len(p.Ops) - 1}
			}
			p.Ops = append(p.Ops, op)
		}
	}
	return p
}

func TestReferenceCheckmate(t *testing.T) {
	// Extra costs that are known to be reachable on ResNet-50, in percent, by budget. The target is 1.2 times these.
	reachable := map[int]float64{90: 0.12, 80: 0.33, 70: 0.66, 50: 1.67}
	for _, file := range referenceFiles(t, "recompute/*.json") {
		p := readCheckmate(t, file)
		peak, cost := givenPeak(p), plain(t, p).Cost
		for _, share := range []int{90, 80, 70, 50} {
			begin := time.Now()
			plan, err := fit(t, p, peak*share/100)
			if tooSmall := (*planner.BudgetError)(nil); errors.As(err, &tooSmall) && stem(file) != "resnet50" {
				t.Logf("%-10s %d%%  does not fit; the least is %.1f%%",
					stem(file), share, 100*float64(tooSmall.Least.Bytes)/float64(peak))
				continue
			} else if err != nil {
				t.Fatal(err)
			}
			extra := 100 * (plan.Cost/cost - 1)
			t.Logf("%-10s %d%%  +%.3f%%  %.2f s", stem(file), share, extra, time.Since(begin).Seconds())
			if target := 1.2 * reachable[share]; stem(file) == "resnet50" && extra > target {
				t.Errorf("resnet50 at %d%% costs %.3f%% more, want at most %.3f%%", share, extra, target)
			}
		}
	}
}

func readCheckmate(t *testing.T, file string) *planner.Problem {
	t.Helper()
	var graph struct {
		Nodes []struct {
			ID       int
			Backward bool
			Cost     float64 `json:"cost_cpu"`
			Bytes    int     `json:"cost_ram"`
		}
		Links []struct{ Source, Target int }
	}
	text, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(text, &graph)
	}
	if err != nil {
		t.Fatal(err)
	}
	p := &planner.Problem{Align: 1}
	p.Buffers, p.Ops = make([]planner.Buffer, len(graph.Nodes)), make([]planner.Op, len(graph.Nodes))
	for _, n := range graph.Nodes {
		p.Buffers[n.ID].Bytes = n.Bytes
		p.Ops[n.ID] = planner.Op{Writes: []int{n.ID}, Cost: n.Cost, Backward: n.Backward}
	}
	for _, l := range graph.Links {
		p.Ops[l.Target].Reads = append(p.Ops[l.Target].Reads, l.Source)
	}
	return p
}

// revolve is the least number of forward steps that reverse a chain with so many snapshots, the
// initial state's among them.
func revolve(length, snapshots int) int {
	binomial := func(n, k int) int {
		if k > n {
			return 0
		}
		c := 1
		for i := range n - k {
			c = c * (k + i + 1) / (i + 1)
		}
		return c
	}
	r := 0
	for binomial(snapshots+r, snapshots) < length {
		r++
	}
	return r*length - binomial(snapshots+r, snapshots+1)
}

// In synth.Chain the initial state is external and the current one takes a slot, so a budget of s
// slots is Revolve with s snapshots.
func TestRevolveIsTheOptimumOfShortChains(t *testing.T) {
	for length := 2; length <= 10; length++ {
		for slots := 1; slots <= 4; slots++ {
			if got, want := reverseExhaustively(length, slots), revolve(length, slots); got != want {
				t.Errorf("%d steps in %d slots take %d forward steps, but the formula says %d",
					length, slots, got, want)
			}
		}
	}
}

// reverseExhaustively finds the same number as revolve, by a search over all schedules.
func reverseExhaustively(length, slots int) int {
	// A state has a bit for each live value, and above those bits the number of backward steps done.
	done := func(state int) bool { return state>>length == length }
	return int(shortestPath(1, done, func(state int, to func(int, float64)) {
		used := 0
		for i := 1; i < length; i++ {
			used += state >> i & 1
		}
		for i := range length {
			if state>>i&1 == 0 {
				continue
			}
			if i == length-1-state>>length {
				to(state+1<<length, 0) // a backward step
			}
			if i > 0 {
				to(state&^(1<<i), 0) // drop a value
			}
			if i+1 < length && i > 0 {
				to(state&^(1<<i)|1<<(i+1), 1) // a forward step in place
			}
			if i+1 < length && used < slots {
				to(state|1<<(i+1), 1) // a forward step into a free slot
			}
		}
	}))
}

func TestReferenceChains(t *testing.T) {
	cases := [][2]int{{30, 3}, {100, 6}}
	if long() {
		cases = append(cases, [][2]int{
			{100, 4}, {100, 20}, {300, 5},
			{1000, 7}, {1000, 12}, {1000, 30}, {1000, 100}, {1000, 500},
			{5000, 10}, {5000, 25}, {5000, 200},
		}...)
	}
	for _, c := range cases {
		length, slots := c[0], c[1]
		plan, err := fit(t, synth.Chain(length), slots)
		if err != nil {
			t.Fatalf("%d steps in %d slots: %v", length, slots, err)
		}
		got, best := len(plan.Steps)-length, revolve(length, slots)
		t.Logf("%4d steps in %3d slots: %5d forward steps, optimum %5d", length, slots, got, best)
		if got < best || float64(got) > 1.02*float64(best) {
			t.Errorf("%d steps in %d slots take %d forward steps, want within 2%% of %d", length, slots, got, best)
		}
	}
}

// knownMisses are the cases, as {seed of the graph, budget}, in which the planner is not within 3% of the
// optimum. Each has the share by which it may be over. The exhaustive search ignores padding, so it may be that
// no layout meets the budgets that are refused.
var knownMisses = map[[2]int]float64{
	{17, 50}: 0.077,
	{89, 65}: 0.034,
	{2, 40}:  refused,
	{57, 56}: refused,
	{95, 55}: refused,
}

var refused = math.Inf(1)

func TestReferenceExhaustive(t *testing.T) {
	graphs, ops := 4, 12
	if long() {
		graphs, ops = 100, 16
	}
	var cases, optimal, near, unmet int
	var sum, worst float64
	for seed := range uint64(graphs) {
		p := synth.Graph(rand.New(rand.NewPCG(seed, 0)), ops)
		for _, share := range []int{90, 80, 70, 60} {
			budget := givenPeak(p) * share / 100
			best := cheapestExhaustively(p, budget)
			if math.IsInf(best, 1) {
				continue
			}
			cases++
			allowed := 0.03
			if miss, known := knownMisses[[2]int{int(seed), budget}]; known && long() {
				allowed = miss
			}
			plan, err := fit(t, p, budget)
			if err != nil {
				if allowed != refused {
					t.Errorf("graph %d in %d bytes: %v", seed, budget, err)
				}
				unmet++
				continue
			}
			excess := plan.Cost/best - 1
			if excess < 0 {
				t.Fatalf("graph %d in %d bytes costs %g, under the optimum of %g", seed, budget, plan.Cost, best)
			}
			sum, worst = sum+excess, max(worst, excess)
			if excess == 0 {
				optimal++
			}
			if excess > allowed {
				t.Errorf("graph %d in %d bytes: %.1f%% over the optimum", seed, budget, 100*excess)
			}
			if excess <= 0.03 {
				near++
			}
		}
	}
	t.Logf("of %d cases: %d optimal, %d within 3%%, %d not met; mean +%.2f%%, worst +%.1f%%",
		cases, optimal, near, unmet, 100*sum/float64(cases-unmet), 100*worst)
	if cases == 0 {
		t.Error("no budget can be met")
	}
}

// cheapestExhaustively searches all sets of live values, in any order and with no padding.
func cheapestExhaustively(p *planner.Problem, budget int) float64 {
	last := len(p.Ops) - 1
	return shortestPath(0, func(live int) bool { return live>>last == 1 }, func(live int, to func(int, float64)) {
		free := budget
		for b, buf := range p.Buffers {
			free -= (live >> b & 1) * buf.Bytes
		}
		for i, op := range p.Ops {
			reads := 0
			for _, b := range op.Reads {
				reads |= 1 << b
			}
			if live>>i&1 == 1 {
				to(live&^(1<<i), 0)
			} else if live&reads == reads && p.Buffers[i].Bytes <= free {
				to(live|1<<i, op.Cost)
			}
		}
	})
}

// shortestPath is Dijkstra's algorithm. It returns the least cost to reach a goal, or +Inf.
func shortestPath(from int, goal func(state int) bool, moves func(state int, to func(next int, cost float64))) float64 {
	known := map[int]float64{from: 0}
	for queue := (minheap.Heap[float64, int]{{Value: from}}); len(queue) > 0; {
		paid, at := queue.Pop()
		if goal(at) {
			return paid
		}
		moves(at, func(state int, cost float64) {
			if old, ok := known[state]; !ok || paid+cost < old {
				known[state] = paid + cost
				queue.Push(paid+cost, state)
			}
		})
	}
	return math.Inf(1)
}
