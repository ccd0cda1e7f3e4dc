package cu

import (
	"fmt"

	"tc/codegen/internal/clike"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
)

// A topK has the sizes that topk.cuh names, and its two operands.
type topK struct {
	Rows, Size, K, In, Out int
	Smallest               bool
}

func topKOf(k *kernel.Kernel) (t topK) {
	s := k.Heavy.(*kernel.Standalone)
	t.Rows, t.Size = clike.Rows(s.In[0].Shape)
	_, t.K = clike.Rows(s.Out[0].Shape)
	t.In, t.Out, t.Smallest = s.In[0].Operand, s.Out[0].Operand, s.Op.(graph.TopK).Smallest
	return t
}

const (
	firstRun   = 256 // the keys that a sort ranks by counting
	mergedRuns = 8   // by each later pass
	keyBytes   = 8
)

// runs is the length of the sorted runs after each pass of a sort.
func (t topK) runs() []int {
	runs := []int{min(firstRun, t.Size)}
	for last := runs[0]; last < t.Size; runs = append(runs, last) {
		last = min(last*mergedRuns, t.Size)
	}
	return runs
}

// seconds estimates the time of each of the two methods of topk.cuh.
func (t topK) seconds() (byRounds, bySorting float64) {
	const (
		roundSeconds         = 1e-6 // for a block to find one of its row's K
		comparisonsPerSecond = 1e12 // on the whole GPU
		mergeComparisons     = 512  // that take as long as an element's scattered reads in a later pass
	)
	waves, runs := clike.CeilDiv(t.Rows*t.threads(), 2*busyThreads), t.runs()
	comparisons := float64(max(t.Rows*t.Size, busyThreads)) * float64(runs[0]+mergeComparisons*(len(runs)-1))
	return float64(waves*t.K) * roundSeconds, comparisons / comparisonsPerSecond
}

func (t topK) sorts() bool {
	byRounds, bySorting := t.seconds()
	return bySorting < byRounds
}

// threads is the size of a block of topk_by_rounds.
func (t topK) threads() int {
	const perThread = 8 // elements of a row
	return powerOfTwo(t.Size/perThread, warp, maxTeam)
}

func topKCost(k *kernel.Kernel, _ Card, _ kernel.Precision) cost {
	t := topKOf(k)
	byRounds, bySorting := t.seconds()
	c := cost{launches: 1, seconds: min(byRounds, bySorting), bytes: k.Bytes()}
	if t.sorts() {
		c.launches = len(t.runs())
	}
	return c
}

// topKWorkspace has the keys that one pass of a sort leaves for the next, in two arrays that take turns.
func topKWorkspace(k *kernel.Kernel, _ Arch) int {
	t := topKOf(k)
	if !t.sorts() {
		return 0
	}
	return min(len(t.runs())-1, 2) * t.Rows * t.Size * keyBytes
}

func (w *writer) topK() {
	t := topKOf(w.k)
	if t.Rows*t.K == 0 {
		return
	}
	if t.sorts() {
		w.begin(usualThreads)
	} else {
		w.begin(t.threads())
	}
	w.constants("Count", "Rows", t.Rows, "Size", t.Size, "K", t.K)
	w.constants("bool", "Smallest", t.Smallest)
	w.include("fold", "topk")
	if !t.sorts() {
		w.call("", t.Rows, 0, "topk_by_rounds(p%d, p%d);", t.In, t.Out)
		return
	}
	runs, blocks := t.runs(), w.blocksFor(t.Rows*t.Size)
	keys := func(pass int) string { return fmt.Sprintf("(u64*)workspace + %d", pass%2*t.Rows*t.Size) }
	w.call("", blocks, 0, "topk_by_ranks<%d>(p%d, %s, p%d);", runs[0], t.In, keys(0), t.Out)
	for pass := 1; pass < len(runs); pass++ {
		w.call(fmt.Sprint("_merge", pass), blocks, 0, "topk_by_merging<%d, %d>(%s, %s, p%d);",
			runs[pass-1], runs[pass], keys(pass-1), keys(pass), t.Out)
	}
}
