package cu

import (
	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
)

// A topK has the sizes that topk.cuh names, and its two operands.
type topK struct{ Rows, Size, K, In, Out int }

func topKOf(k *kernel.Kernel) (t topK) {
	s := k.Heavy.(*kernel.Standalone)
	t.Rows, t.Size = clike.Rows(s.In[0].Shape)
	_, t.K = clike.Rows(s.Out[0].Shape)
	t.In, t.Out = s.In[0].Operand, s.Out[0].Operand
	return t
}

func topKCost(k *kernel.Kernel, _ Card, _ kernel.Precision) cost {
	byRounds, byRanks := topKSeconds(topKOf(k))
	return cost{launches: 1, seconds: min(byRounds, byRanks), bytes: k.Bytes()}
}

// topKSeconds estimates the time of each of the two methods of topk.cuh.
func topKSeconds(t topK) (byRounds, byRanks float64) {
	const (
		roundSeconds         = 1e-6 // for a block to find one of its row's K
		comparisonsPerSecond = 1e12 // on the whole GPU
	)
	waves := clike.CeilDiv(t.Rows*topKThreads(t), 2*busyThreads)
	comparisons := float64(max(t.Rows*t.Size, busyThreads)) * float64(t.Size)
	return float64(waves*t.K) * roundSeconds, comparisons / comparisonsPerSecond
}

// topKThreads is the size of a block of topk_by_rounds.
func topKThreads(t topK) int {
	const perThread = 8 // elements of a row
	return powerOfTwo(t.Size/perThread, warp, maxTeam)
}

func (w *writer) topK() {
	t := topKOf(w.k)
	if t.Rows*t.K == 0 {
		return
	}
	function, threads, blocks := "topk_by_rounds", topKThreads(t), t.Rows
	if byRounds, byRanks := topKSeconds(t); byRanks < byRounds {
		function, threads, blocks = "topk_by_ranks", usualThreads, clike.CeilDiv(t.Rows*t.Size, usualThreads)
	}
	w.begin(threads)
	w.constants("Count", "Rows", t.Rows, "Size", t.Size, "K", t.K)
	w.include("fold", "topk")
	w.call("", blocks, 0, "%s(p%d, p%d);", function, t.In, t.Out)
}
