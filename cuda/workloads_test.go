package cuda

import (
	"testing"

	"tc/codegen/cu"
	"tc/internal/ir/kernel"
)

// gpuLaunches plans a workload for an H100 in bf16, and counts what a training step gives the GPU to run.
func gpuLaunches(t *testing.T, workload string, set map[string]string) (launches int, codes []cu.Code) {
	p, codes := plannedWith(t, "../bench/workloads/"+workload+".tl", set, 90, kernel.BF16)
	for _, routine := range p.Routines {
		if routine.Name == "fit" {
			for _, l := range routine.Launches {
				launches += max(len(codes[l.Kernel].Entries), 1)
			}
		}
	}
	return launches, codes
}

func TestGPTHasFewLaunchesAndAlignedProducts(t *testing.T) {
	launches, codes := gpuLaunches(t, "gpt", map[string]string{"batch": "32"})
	if launches == 0 || launches > 800 {
		t.Errorf("%d launches, want at most 800", launches)
	}
	products := 0
	for _, code := range codes {
		if g := code.Gemm; g != nil {
			products++
			for _, size := range []int{g.M, g.K, g.A.Lead, g.B.Lead, g.D.Lead} {
				if size%8 != 0 || min(g.A.Align, g.B.Align, g.D.Align) < 16 {
					t.Errorf("%+v is not aligned", *g)
				}
			}
		}
	}
	if products == 0 {
		t.Error("nothing goes to cuBLAS")
	}
}

func TestARecurrenceHasFewLaunches(t *testing.T) {
	const length = 512
	if launches, _ := gpuLaunches(t, "recurrence", nil); launches == 0 || launches > 20*length {
		t.Errorf("%d launches for %d iterations, want at most 20 each", launches, length)
	}
}
