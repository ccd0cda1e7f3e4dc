package cu

import (
	"slices"

	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// A scatterPlan has the sizes that scatter.cuh names.
type scatterPlan struct {
	listAxes, columnAxes   []int // the other axes than the scatter's: those that the index varies along, and the rest
	lists, length, columns int
	buckets                int // for scatter_buckets; 0 for scatter_columns
}

func planScatter(s *clike.Scatter) scatterPlan {
	p := scatterPlan{lists: 1, length: s.Shape[s.Axis], columns: 1}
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
		// A thread goes through a whole list if that is short, or if the lists are many and narrow.
		shortList = 16
		manyLists = 8 * processors
		// Each block reads a whole list's index, so there are no more blocks than can run at once.
		maxBlocks = 8 * processors
		// The fewest indices that a bucket should get, on average.
		minPerBucket = 4
	)
	if p.length > shortList && p.lists*p.columns > 0 && (p.columns >= warp || p.lists < manyLists) {
		p.buckets = max(min(s.Size, p.length/minPerBucket, maxBlocks/(p.lists*p.strips())), 1)
	}
	return p
}

// strips is the blocks that it takes to give each column a thread.
func (p scatterPlan) strips() int { return clike.CeilDiv(p.columns, usualThreads) }

func (w *writer) scatterAdd() {
	s := clike.ScatterOf(w.k)
	if s.Shape.Elements() == 0 {
		return
	}
	p := planScatter(s)
	table := slices.Clone(s.Shape)
	table[s.Axis] = s.Size
	w.begin(usualThreads, s.Shape.Elements())
	w.constants("Count", "Lists", p.lists, "Length", p.length, "Columns", p.columns,
		"Size", s.Size, "Buckets", max(p.buckets, 1))
	w.offsetFunction("index_offset", s.Shape, s.Index.Strides, p.listAxes, []int{s.Axis})
	w.offsetFunction("value_offset", s.Shape, s.Values.Strides, p.listAxes, []int{s.Axis}, p.columnAxes)
	w.offsetFunction("table_offset", table, s.Out.Strides, p.listAxes, []int{s.Axis}, p.columnAxes)
	w.include("elementwise", "scatter")
	function, blocks := "scatter_columns", w.blocksFor(p.lists*p.columns)
	if p.buckets > 0 {
		function, blocks = "scatter_buckets", p.lists*p.buckets*p.strips()
	}
	w.call("", blocks, 0, "%s(p%d, p%d, p%d, [](auto a, auto b) { return fn_%s(a, b); });",
		function, s.Index.Operand, s.Values.Operand, s.Out.Operand, s.Fn.Name())
}

func scatterCost(k *kernel.Kernel, _ Card, _ kernel.Precision) cost {
	const accesses = 3 // for each value: its own load, and the table's load and store
	return cost{launches: 1, bytes: accesses * tensor.F32.Bytes(clike.ScatterOf(k).Shape.Elements())}
}
