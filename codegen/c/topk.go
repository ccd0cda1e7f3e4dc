package c

import (
	"strconv"

	"tc/codegen/internal/clike"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
)

func topKWork(k *kernel.Kernel) float64 {
	const lookCycles, keepCycles = 2, 100 // to compare an element, and to put one of the results in the heap
	s := k.Heavy.(*kernel.Standalone)
	return float64(lookCycles*s.In[0].Shape.Elements()+keepCycles*s.Out[0].Shape.Elements()) / cyclesPerSecond
}

func topKSource(k *kernel.Kernel) source {
	s := k.Heavy.(*kernel.Standalone)
	in, out := s.In[0], s.Out[0]
	if out.Shape.Elements() == 0 {
		return source{}
	}
	rows, size := clike.Rows(in.Shape)
	_, kept := clike.Rows(out.Shape)
	var t text
	tasks := min(rows, taskCount(topKWork(k)))
	t.define("ROWS", rows, "SIZE", size, "KEPT", kept, "TASKS", tasks, "IN", in.Operand, "OUT", out.Operand)
	d := k.Operands[in.Operand].DType
	rank := "k_rank_" + d.String()
	if s.Op.(graph.TopK).Smallest {
		rank = "~" + rank
	}
	t.define("ELEMENT", elementType(d), "RANK", rank)
	t.paste("topk.h")
	return source{text: t.String(), phases: []phase{{run: "k_run", tasks: strconv.Itoa(tasks)}}}
}
