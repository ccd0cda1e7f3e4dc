package planner_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"tc/planner"
	"tc/planner/check"
	"tc/planner/internal/synth"
)

// withSecondSpace makes a part of each chain of external buffers.
func withSecondSpace(p *planner.Problem, bandwidth float64) *planner.Problem {
	p.Away = &planner.Away{Bandwidth: bandwidth, Latency: 100 / bandwidth, Touches: make([][]planner.Touch, len(p.Ops))}
	partOf := map[int]int{}
	for i, op := range p.Ops {
		for _, a := range op.Overwrites {
			if p.Buffers[a.Read].External {
				partOf[a.Write] = part(p, partOf, a.Read)
			}
		}
		for k, b := range slices.Concat(op.Reads, op.Writes) {
			if !p.Buffers[b].External || p.Buffers[b].Bytes == 0 {
				continue
			}
			own, touches := part(p, partOf, b), &p.Away.Touches[i]
			at := slices.IndexFunc(*touches, func(t planner.Touch) bool { return t.Part == own })
			if at < 0 {
				at, *touches = len(*touches), append(*touches, planner.Touch{Part: own, Reads: k < len(op.Reads)})
			}
			(*touches)[at].Writes = k >= len(op.Reads)
		}
	}
	return p
}

func part(p *planner.Problem, partOf map[int]int, buffer int) int {
	if _, known := partOf[buffer]; !known {
		partOf[buffer], p.Away.Parts = len(p.Away.Parts), append(p.Away.Parts, p.Buffers[buffer].Bytes)
	}
	return partOf[buffer]
}

func offloader(t *testing.T, p *planner.Problem) *planner.Offloader {
	t.Helper()
	o, err := planner.NewOffloader(p)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func offloaded(t *testing.T, p *planner.Problem, o *planner.Offloader, l planner.Limits) *planner.Plan {
	t.Helper()
	plan := o.Fit(l)
	if plan == nil {
		t.Fatalf("no plan within %d bytes, and the floor is %d", l.Bytes, o.Floor(l.Resident))
	}
	if err := check.Plan(p, plan, l.Bytes); err != nil || plan.SlotBytes > l.SlotBytes {
		t.Fatalf("%d bytes of slots: %v", plan.SlotBytes, err)
	}
	return plan
}

func TestRandomProblemsFitNearTheirFloorWithASecondSpace(t *testing.T) {
	for seed := range uint64(60) {
		rng := rand.New(rand.NewPCG(seed, 2))
		p := withSecondSpace(synth.Tangle(rng, 10+rng.IntN(30)), math.Pow(10, 6*rng.Float64()))
		for i, op := range p.Ops {
			p.Ops[i].Holds = rng.IntN(30) == 0
			if p.Ops[i].Holds { // what is held must not be recomputed either
				for k, other := range p.Ops {
					isHeld := func(b int) bool { return slices.Contains(op.Reads, b) }
					p.Ops[k].Once = other.Once || k == i || slices.ContainsFunc(other.Writes, isHeld)
				}
			}
		}
		resident := make([]bool, len(p.Away.Parts))
		for i := range resident {
			resident[i] = rng.IntN(4) == 0
		}
		o := offloader(t, p)
		for _, times := range []float64{1.5, 2, 3} {
			bytes := int(times*float64(o.Floor(resident))) + 1
			offloaded(t, p, o, planner.Limits{Bytes: bytes, SlotBytes: math.MaxInt, Resident: resident})
		}
	}
}

func TestTheBandwidthDecidesBetweenMovingAndRecomputing(t *testing.T) {
	whole := plain(t, synth.Transformer(6, 1, false))
	for _, fast := range []bool{true, false} {
		seconds := map[bool]float64{true: 0.05, false: 100}[fast] * whole.Cost // to move the whole peak
		p := withSecondSpace(synth.Transformer(6, 1, false), float64(whole.Bytes)/seconds)
		l := planner.Limits{Bytes: whole.Bytes * 6 / 10, SlotBytes: math.MaxInt}
		l.Resident = slices.Repeat([]bool{true}, len(p.Away.Parts))
		o := offloader(t, p)
		plan := offloaded(t, p, o, l)
		if moves := len(plan.Transfers) > 0; moves != fast || fast && plan.Cost+plan.Delay > 1.02*whole.Cost {
			t.Errorf("%d transfers, and %g of the plain time", len(plan.Transfers), (plan.Cost+plan.Delay)/whole.Cost)
		}
		l.SlotBytes = 0
		if plan := offloaded(t, p, o, l); len(plan.Transfers) > 0 {
			t.Errorf("%d transfers without any slots", len(plan.Transfers))
		}
	}
}
