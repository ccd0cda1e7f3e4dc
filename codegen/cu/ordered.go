package cu

import (
	"slices"

	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
)

// A scattering has the sizes that scatter.cuh names.
type scattering struct {
	listAxes, columnAxes   []int // along which the index varies, and along which it does not
	lists, length, columns int
	buckets                int // 0 if a thread walks each column
}

func newScattering(s *kernel.ScatterAdd) scattering {
	p := scattering{lists: 1, length: s.Shape[s.Axis], columns: 1}
	for axis, size := range s.Shape {
		switch {
		case axis == s.Axis:
		case s.Index.Strides[axis] != 0:
			p.listAxes, p.lists = append(p.listAxes, axis), p.lists*size
		default:
			p.columnAxes, p.columns = append(p.columnAxes, axis), p.columns*size
		}
	}
	const (
		shortList = 16
		manyLists = 8 * processors
		// Each block reads a whole list's index, so there are no more than can run at once.
		mostBlocks = 8 * processors
	)
	if p.length > shortList && p.lists*p.columns > 0 && (p.columns >= warp || p.lists < manyLists) {
		p.buckets = max(min(s.Size, p.length/4, mostBlocks/(p.lists*p.strips())), 1)
	}
	return p
}

func (p scattering) strips() int { return clike.CeilDiv(p.columns, usualThreads) }

func (w *writer) scatterAdd(s *kernel.ScatterAdd) {
	if s.Shape.Elements() == 0 {
		return
	}
	p := newScattering(s)
	table := slices.Clone(s.Shape)
	table[s.Axis] = s.Size
	w.begin(usualThreads, s.Shape.Elements())
	w.constants("Count", "Lists", p.lists, "Length", p.length, "Columns", p.columns, "Size", s.Size, "Buckets", max(p.buckets, 1))
	w.offsetFunction("index_offset", s.Shape, s.Index.Strides, p.listAxes, []int{s.Axis})
	w.offsetFunction("value_offset", s.Shape, s.Values.Strides, p.listAxes, []int{s.Axis}, p.columnAxes)
	w.offsetFunction("table_offset", table, s.Out.Strides, p.listAxes, []int{s.Axis}, p.columnAxes)
	w.include("scatter")
	function, blocks := "scatter_columns", w.blocksFor(p.lists*p.columns)
	if p.buckets > 0 {
		function, blocks = "scatter_buckets", p.lists*p.buckets*p.strips()
	}
	w.call("", blocks, 0, "%s(p%d, p%d, p%d);", function, s.Index.Operand, s.Values.Operand, s.Out.Operand)
}

func (w *writer) scan(s *kernel.Scan) {
	if s.Shape.Elements() == 0 {
		return
	}
	last := len(s.Shape) - 1
	rows, length := s.Shape[:last].Elements(), s.Shape[last]
	function, threads, blocks := "scan_by_blocks", powerOfTwo(min(length, busyThreads/rows), warp, largestTeam), rows
	if length < warp || rows >= busyThreads/8 && jumps(s.Terms.Strides[last]) {
		function, threads, blocks = "scan_by_threads", usualThreads, clike.CeilDiv(rows, usualThreads)
	}
	w.begin(threads, s.Shape.Elements())
	w.Line("typedef %s Value;", cType(w.k.Operands[s.Out.Operand].DType))
	w.constants("Count", "Rows", rows, "Length", length)
	w.offsetFunction("factor_offset", s.Shape, s.Factors.Strides, firstAxes(last), []int{last})
	w.offsetFunction("term_offset", s.Shape, s.Terms.Strides, firstAxes(last), []int{last})
	w.offsetFunction("out_offset", s.Shape, s.Out.Strides, firstAxes(last), []int{last})
	w.include("elementwise", "scan")
	w.call("", blocks, 0, "%s(p%d, p%d, p%d);", function, s.Factors.Operand, s.Terms.Operand, s.Out.Operand)
}

// topKSeconds estimates the two ways of topk.cuh.
func topKSeconds(t *kernel.TopK) (byRounds, byRanks float64) {
	const roundSeconds, comparisonsPerSecond = 1e-6, 1e12
	waves := clike.CeilDiv(t.Rows*topKThreads(t), 2*busyThreads)
	return float64(waves*t.K) * roundSeconds, float64(max(t.Rows*t.Size, busyThreads)) * float64(t.Size) / comparisonsPerSecond
}

func topKThreads(t *kernel.TopK) int { return powerOfTwo(t.Size/8, warp, largestTeam) }

func (w *writer) topK(t *kernel.TopK) {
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
