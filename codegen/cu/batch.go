package cu

import (
	"fmt"
	"strings"

	"tc/internal/ir/kernel"
)

// batch prints the loop of a kernel.Batch, with a row of the grid for each set of operands.
func (w *writer) batch() {
	b := w.k.Heavy.(*kernel.Batch)
	w.k, w.sets = b.Of, b.Sets
	w.loop()
}

func batchCost(k *kernel.Kernel, c Card, _ kernel.Precision) cost {
	b := k.Heavy.(*kernel.Batch)
	return cost{launches: 1, seconds: float64(b.Sets) * c.loopSeconds(b.Of.Loop), bytes: k.Bytes()}
}

// chooseSet prints the code that picks this block's set of operands, by blockIdx.y, from the arguments a0, a1...
// It uses a switch, because indexing the arguments would first copy them all to local memory.
func (w *writer) chooseSet() {
	operands := len(w.k.Operands)
	for i := range operands {
		w.Line("%s = a%d;", w.pointer(i), i)
	}
	w.Line("switch (blockIdx.y) {")
	for set := 1; set < w.sets; set++ {
		assignments := make([]string, operands)
		for i := range assignments {
			assignments[i] = fmt.Sprintf("p%d = a%d", i, set*operands+i)
		}
		w.Line("case %d: %s; break;", set, strings.Join(assignments, ", "))
	}
	w.Line("}")
}
