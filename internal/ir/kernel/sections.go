package kernel

import "slices"

// A Section is a part of a loop's body. A row is one point of the axes that are not reduced, and each row runs
// all sections in order. A softmax, say, has one for the maximum, one for the sum and one for the results.
//
// The instructions of Row run first, once. Those of Sweep then run at each point of the reduced axes. A Reduce
// in Sweep accumulates there, and its value is ready for the next section. Both list positions in the body, in
// the order in which to run them.
type Section struct{ Row, Sweep []int }

// Sections splits a loop's body into sections. A value that varies along the reduced axes is recomputed in each
// sweep that needs it. A loop with no reduced axis is one Row.
//
// Stores come last in the last sweep and in the last Row, so that a result may overwrite an operand.
func (l *Loop) Sections() []Section {
	varies := make([]bool, len(l.Body)) // along the reduced axes
	ready := make([]int, len(l.Body))   // the first section that can use the value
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

	sections := make([]Section, sweeps+1)
	roots := make([][]int, sweeps) // what each sweep must compute: its reductions, and the values that it stores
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
			sections[ready[i]].Row = append(sections[ready[i]].Row, i)
		}
	}
	// Each sweep runs its roots, and the varying values that they depend on.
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
				sections[s].Sweep = append(sections[s].Sweep, i)
			}
		}
	}
	if sweeps > 0 {
		sections[sweeps-1].Sweep = append(sections[sweeps-1].Sweep, sweepStores...)
	}
	sections[sweeps].Row = append(sections[sweeps].Row, rowStores...)
	return sections
}
