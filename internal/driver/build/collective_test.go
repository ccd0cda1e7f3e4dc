package build_test

import (
	"slices"
	"testing"

	"tc/codegen/c"
	"tc/codegen/cu"
	"tc/compiler"
	"tc/internal/driver/build"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
)

func planRanks(t *testing.T, source compiler.Source, target kernel.Target) *build.Plan {
	t.Helper()
	program, _, err := compiler.Load("../../../bench/workloads/gpt.tl", source, nil)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := build.New(program, build.Options{Target: target, Precision: kernel.F32})
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestShardingSavesMemoryAndSendsNoMore(t *testing.T) {
	whole := planRanks(t, compiler.Source{Ranks: 8}, c.Target)
	sharded := planRanks(t, compiler.Source{Ranks: 8, Shard: true}, c.Target)
	if saved := whole.Arena - sharded.Arena; saved < 750<<20 {
		t.Errorf("sharding saves %d MiB, want 750", saved>>20)
	}
	// GPT-2's parameters, in f32. Of 8 ranks, each sends 7/8 of them twice: to sum them, and to gather the result.
	const want = 124_439_808 * 4 * 2 * 7 / 8
	if whole.Sent() != want || sharded.Sent() != want {
		t.Errorf("a rank sends %d bytes, or %d if sharded, want %d", whole.Sent(), sharded.Sent(), want)
	}
}

func TestCollectivesKeepTheirOrderAndOverlap(t *testing.T) {
	small := map[string]string{"layers": "3", "width": "384", "vocab": "4000", "context": "256", "batch": "2"}
	for _, target := range []kernel.Target{c.Target, *cu.Target(80)} {
		for _, shard := range []bool{false, true} {
			plan := planRanks(t, compiler.Source{Set: small, Ranks: 7, Shard: shard}, target)
			least, err := plan.Within(build.Least)
			if err != nil {
				t.Fatal(err)
			}
			order, sums, overlapped := collectivesOf(t, plan)
			// No product follows the first layer's bucket, the embedding's, and what is left over.
			if overlapped < sums-3 || sums < 6 {
				t.Errorf("%s, shard %v: %d of %d buckets of gradients overlap a product",
					target.Name, shard, overlapped, sums)
			}
			if tight, _, _ := collectivesOf(t, least); least.Arena >= plan.Arena || !slices.Equal(order, tight) {
				t.Errorf("%s, shard %v: in %d and %d bytes, the collectives are\n%v\n%v",
					target.Name, shard, plan.Arena, least.Arena, order, tight)
			}
		}
	}
}

// collectivesOf lists a plan's starts and waits, and counts its sums and those that a product overlaps.
// It also checks that no launch touches a collective's memory while it is in flight.
func collectivesOf(t *testing.T, plan *build.Plan) (order []*kernel.Kernel, sums, overlapped int) {
	touches := func(l launch.Launch) (slots []launch.Slot) {
		for i, operand := range plan.Launch.Kernels[l.Kernel].Operands {
			size := operand.DType.Size()
			slots = append(slots, launch.Slot{
				Offset: l.Operands[i] + operand.Low*size, Bytes: (operand.High - operand.Low) * size,
			})
		}
		return append(slots, l.Workspace)
	}
	type flight struct {
		launch.Launch
		products int
	}
	var flights []flight
	for i, l := range plan.Launch.Routines[plan.Largest().Number].Launches {
		k := plan.Launch.Kernels[l.Kernel]
		half := k.Collective()
		if half != nil && half.Wait {
			if !slices.Equal(flights[0].Operands, l.Operands) {
				t.Fatalf("launch %d waits for %v, and the oldest start has %v", i, l.Operands, flights[0].Operands)
			}
			if half.Of != graph.AllGather {
				sums, overlapped = sums+1, overlapped+min(flights[0].products, 1)
			}
			flights = flights[1:]
		}
		for j, f := range flights {
			if _, ok := k.Heavy.(*kernel.MatMul); ok {
				flights[j].products++
			}
			for _, a := range touches(f.Launch) {
				overlaps := func(b launch.Slot) bool {
					return max(a.Offset, b.Offset) < min(a.Offset+a.Bytes, b.Offset+b.Bytes)
				}
				if slices.ContainsFunc(touches(l), overlaps) {
					t.Fatalf("launch %d touches %v, which is in flight", i, a)
				}
			}
		}
		if half != nil {
			order = append(order, k)
			if !half.Wait {
				flights = append(flights, flight{Launch: l})
			}
		}
		if len(flights) > kernel.MaxInFlight {
			t.Fatalf("%d collectives are in flight at launch %d", len(flights), i)
		}
	}
	return order, sums, overlapped
}
