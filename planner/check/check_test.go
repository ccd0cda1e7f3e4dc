package check_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"tc/planner"
	"tc/planner/check"
	"tc/planner/internal/synth"
)

// example is a valid plan, written out: x = f(w), y = g(x) in x's place, x again, then an update of w.
func example() (*planner.Problem, *planner.Plan) {
	const w, next, x, y, none = 0, 1, 2, 3, planner.NoSpan
	p := &planner.Problem{
		Align:   8,
		Buffers: []planner.Buffer{{Bytes: 8, External: true}, {Bytes: 8, External: true}, {Bytes: 16}, {Bytes: 8}},
		Ops: []planner.Op{
			{Reads: []int{w}, Writes: []int{x}, Cost: 1},
			{Reads: []int{x}, Writes: []int{y}, Reuses: []planner.Alias{{Read: x, Write: y}}, Cost: 1},
			{
				Reads: []int{w, x, y}, Writes: []int{next}, Overwrites: []planner.Alias{{Read: w, Write: next}},
				Workspace: 8, Cost: 1,
			},
		},
	}
	return p, &planner.Plan{
		Steps: []planner.Step{
			{Op: 0, Reads: []int{none}, Writes: []int{0}, Workspace: none},
			{Op: 1, Reads: []int{0}, Writes: []int{1}, Workspace: none},
			{Op: 0, Replay: true, Reads: []int{none}, Writes: []int{2}, Workspace: none},
			{Op: 2, Reads: []int{none, 2, 1}, Writes: []int{none}, Workspace: 3},
		},
		Spans: []planner.Span{
			{Buffer: x, Offset: 0, Bytes: 16, First: 0, Last: 1, Reused: none},
			{Buffer: y, Offset: 0, Bytes: 8, First: 1, Last: 3, Reused: 0},
			{Buffer: x, Offset: 8, Bytes: 16, First: 2, Last: 3, Reused: none},
			{Buffer: -1, Offset: 24, Bytes: 8, First: 3, Last: 3, Reused: none},
		},
		Bytes: 32, Live: 32, Peak: 3, Cost: 4,
	}
}

func TestEachFaultIsFound(t *testing.T) {
	if p, plan := example(); check.Plan(p, plan, 32) != nil {
		t.Fatal(check.Plan(p, plan, 32))
	}
	type problem = *planner.Problem
	type plan = *planner.Plan
	for want, damage := range map[string]func(problem, plan){
		"of a budget of 32":            func(_ problem, l plan) { l.Bytes = 40 },
		"outside the region":           func(_ problem, l plan) { l.Spans[3].Offset = 32 },
		"not aligned":                  func(_ problem, l plan) { l.Spans[3].Offset = 20 },
		"spans 1 and 2 overlap":        func(_ problem, l plan) { l.Spans[2].Offset = 0 },
		"spans 2 and 3 overlap":        func(_ problem, l plan) { l.Spans[3].Offset = 16 },
		"spans 0 and 1 overlap":        func(_ problem, l plan) { l.Spans[1].Reused = planner.NoSpan },
		"span 0, which does not hold":  func(_ problem, l plan) { l.Steps[3].Reads[1] = 0 },
		"span 1, which does not hold":  func(_ problem, l plan) { l.Steps[3].Reads[1] = 1 },
		"which is not its own":         func(_ problem, l plan) { l.Spans[2].Bytes = 8 },
		"which is still needed":        func(_ problem, l plan) { l.Spans[0].Last = 2 },
		"in the place of buffer 2":     func(_ problem, l plan) { l.Spans[1].Offset = 8 },
		"may not write buffer 3":       func(p problem, _ plan) { p.Ops[1].Reuses = nil },
		"only once":                    func(p problem, _ plan) { p.Ops[0].Once = true },
		"Replay wrongly set":           func(_ problem, l plan) { l.Steps[2].Replay = false },
		"comes before operation 2":     func(p problem, _ plan) { p.Ops[1].After = []int{2} },
		"operation 3 never runs":       func(p problem, _ plan) { p.Ops = append(p.Ops, planner.Op{}) },
		"no workspace":                 func(_ problem, l plan) { l.Steps[3].Workspace = planner.NoSpan },
		"its steps cost 4":             func(_ problem, l plan) { l.Cost = 3 },
		"the peak is 32":               func(_ problem, l plan) { l.Live = 24 },
		"at step 2, where 24":          func(_ problem, l plan) { l.Peak = 2 },
		"buffer 0, which is not there": func(_ problem, l plan) { l.Steps = append(l.Steps, l.Steps[2]) },
		"does not overwrite buffer 2": func(p problem, l plan) {
			p.Ops[1].Overwrites, l.Spans[1].Reused = p.Ops[1].Reuses, planner.NoSpan
		},
	} {
		p, plan := example()
		damage(p, plan)
		if err := check.Plan(p, plan, 32); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOverlapsAgreeWithComparingAllPairs(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	p := synth.Recurrence(40, 1)
	plan, err := planner.Plain(p)
	if err != nil {
		t.Fatal(err)
	}
	plan.Bytes += plan.Bytes / 4
	overlaps := 0
	const trials = 300
	for range trials {
		at := rng.IntN(len(plan.Spans))
		s := &plan.Spans[at]
		before := s.Offset
		s.Offset = rng.IntN(plan.Bytes-s.Bytes) / p.Align * p.Align
		wrong := false
		for i, o := range plan.Spans {
			sameTime := o.First <= s.Last && s.First <= o.Last
			sameBytes := o.Offset < s.Offset+s.Bytes && s.Offset < o.Offset+o.Bytes
			if s.Reused == i || o.Reused == at {
				wrong = wrong || o.Offset != s.Offset
			} else if i != at && sameTime && sameBytes {
				wrong = true
			}
		}
		if err := check.Plan(p, plan, 0); (err != nil) != wrong {
			t.Fatalf("span %d at %d: the checker says %v", at, s.Offset, err)
		} else if wrong {
			overlaps++
		}
		s.Offset = before
	}
	if overlaps == 0 || overlaps == trials {
		t.Errorf("%d of %d moves overlap, so one answer was never tried", overlaps, trials)
	}
}

// moving is a valid plan with a second space: x = f(w), then a step for which x leaves, then w is updated from x.
func moving() (*planner.Problem, *planner.Plan) {
	const w, next, x, none = 0, 1, 2, planner.NoSpan
	p := &planner.Problem{
		Align:   8,
		Buffers: []planner.Buffer{{Bytes: 8, External: true}, {Bytes: 8, External: true}, {Bytes: 16}},
		Ops: []planner.Op{
			{Reads: []int{w}, Writes: []int{x}}, {},
			{Reads: []int{w, x}, Writes: []int{next}, Overwrites: []planner.Alias{{Read: w, Write: next}}},
		},
		Away: &planner.Away{Parts: []int{8},
			Touches: [][]planner.Touch{{{Reads: true}}, nil, {{Reads: true, Writes: true}}}},
	}
	return p, &planner.Plan{
		Steps: []planner.Step{
			{Op: 0, Reads: []int{none}, Writes: []int{1}, Workspace: none, Parts: []int{0}},
			{Op: 1, Workspace: none},
			{Op: 2, Reads: []int{none, 2}, Writes: []int{none}, Workspace: none, Parts: []int{0}},
		},
		Spans: []planner.Span{
			{Buffer: planner.OfPart, Bytes: 8, Last: 2, Reused: none},
			{Buffer: x, Offset: 8, Bytes: 16, Reused: none},
			{Buffer: x, Offset: 8, Bytes: 16, First: 1, Last: 2, Reused: none},
		},
		Transfers: []planner.Transfer{
			{Span: 0, Slot: none}, {Span: 2, Start: 1, Wait: 2},
			{Span: 1, Out: true}, {Span: 0, Slot: none, Out: true, Start: 2, Wait: 2},
		},
		Slots: []planner.Span{{Buffer: x, Bytes: 16, Last: 2, Reused: none}}, SlotBytes: 16,
		Resident: []bool{false}, Bytes: 24, Live: 24,
	}
}

func TestEachFaultOfATransferIsFound(t *testing.T) {
	if p, plan := moving(); check.Plan(p, plan, 0) != nil {
		t.Fatal(check.Plan(p, plan, 0))
	}
	type problem = *planner.Problem
	type plan = *planner.Plan
	for want, damage := range map[string]func(problem, plan){
		"part 0, which has not arrived":     func(_ problem, l plan) { l.Transfers[0].Wait = 1 },
		"outside the lifetime of its span":  func(_ problem, l plan) { l.Transfers[2].Wait = 1 },
		"before its value is in the second": func(_ problem, l plan) { l.Transfers[2].Wait, l.Spans[1].Last = 1, 1 },
		"span 2, which does not hold it":    func(_ problem, l plan) { l.Transfers = slices.Delete(l.Transfers, 1, 2) },
		"has changed, and is not copied":    func(_ problem, l plan) { l.Transfers = l.Transfers[:3] },
		"while it is being copied":          func(_ problem, l plan) { l.Transfers[3].Start = 1 },
		"a slot that is not its own":        func(_ problem, l plan) { l.Slots[0].Last = 1 },
		"second space, span 0, of 16 bytes": func(_ problem, l plan) { l.SlotBytes = 8 },
		"second space, spans 0 and 1":       func(_ problem, l plan) { l.Slots = append(l.Slots, l.Slots[0]) },
		"has moved while it was held":       func(p problem, _ plan) { p.Ops[0].Holds = true },
		"in span 0, which is not its own":   func(_ problem, l plan) { l.Resident[0] = true },
		"one that is listed earlier":        func(_ problem, l plan) { slices.Reverse(l.Transfers) },
	} {
		p, plan := moving()
		damage(p, plan)
		if err := check.Plan(p, plan, 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
