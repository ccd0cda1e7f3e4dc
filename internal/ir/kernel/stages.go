package kernel

import "slices"

// A Stage is a part of the work for one row: one point of the axes that are not reduced. First
// come the instructions of Row, once, and then those of Sweep at each point of the reduced axes.
// A Reduce in Sweep accumulates there, and its value is ready for the next stage. Both list
// positions in the body, in an order that can be run as it is.
type Stage struct{ Row, Sweep []int }

// Stages orders a loop's body. A value that varies along the reduced axes is made again in each
// sweep that needs it. A loop with no reduced axis is one Row.
//
// Stores come last in the last sweep and in the last Row, so that a result may take an operand's place.
func (l *Loop) Stages() []Stage {
	varies := make([]bool, len(l.Body))
	ready := make([]int, len(l.Body)) // the first stage that can use the value
	sweeps := 0
	for i, instr := range l.Body {
		for axis, stride := range instr.Strides {
			varies[i] = varies[i] || stride != 0 && l.Axes[axis].Reduced
		}
		for _, arg := range instr.Args {
			varies[i], ready[i] = varies[i] || varies[arg], max(ready[i], ready[arg])
		}
		if instr.Op == Reduce || instr.Op == Store && varies[i] {
			sweeps = max(sweeps, ready[i]+1)
		}
		if instr.Op == Reduce {
			varies[i] = false
			ready[i]++
		}
	}

	stages := make([]Stage, sweeps+1)
	roots := make([][]int, sweeps)
	var rowStores, sweepStores []int
	for i, instr := range l.Body {
		switch {
		case instr.Op == Reduce:
			roots[ready[i]-1] = append(roots[ready[i]-1], i)
		case instr.Op == Store && varies[i]:
			sweepStores = append(sweepStores, i)
			roots[sweeps-1] = append(roots[sweeps-1], instr.Args[0])
		case instr.Op == Store:
			rowStores = append(rowStores, i)
		case !varies[i]:
			stages[ready[i]].Row = append(stages[ready[i]].Row, i)
		}
	}
	for s := range sweeps {
		needed := make([]bool, len(l.Body))
		for _, i := range roots[s] {
			needed[i] = varies[i] || l.Body[i].Op == Reduce && ready[i] == s+1
		}
		for i, instr := range slices.Backward(l.Body) {
			for _, arg := range instr.Args {
				needed[arg] = needed[arg] || needed[i] && varies[arg]
			}
		}
		for i := range l.Body {
			if needed[i] {
				stages[s].Sweep = append(stages[s].Sweep, i)
			}
		}
	}
	if sweeps > 0 {
		stages[sweeps-1].Sweep = append(stages[sweeps-1].Sweep, sweepStores...)
	}
	stages[sweeps].Row = append(stages[sweeps].Row, rowStores...)
	return stages
}
