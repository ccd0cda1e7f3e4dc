package build

// This file cuts variables into the parts that a routine can move by themselves.

import (
	"cmp"
	"slices"

	"tc/codegen"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/program"
	"tc/planner"
)

// An access is the bytes of a variable that one operand of a call reaches.
type access struct {
	call, operand int
	low, high     int
}

// partsOf cuts each variable wherever no operand reaches across. So an update in tiles moves its state a tile
// at a time. It returns the parts, and each call's use of them.
func partsOf(p *program.Program, s *kernel.Sequence, align int) (parts []codegen.Part, touches [][]planner.Touch) {
	byVar := map[*graph.Var][]access{}
	for i, call := range s.Calls {
		for k, arg := range call.Args {
			v := s.Buffers[arg.Buffer].Home.Var
			if v == nil || v.Bytes() == 0 {
				continue
			}
			a := access{i, k, 0, v.Bytes()}
			if call.Iterations == nil { // a loop's operand moves with each iteration
				low, high := call.Kernel.Operands[k].Extent()
				a.low, a.high = arg.Offset+low, arg.Offset+high
			}
			byVar[p.Holder(v)] = append(byVar[p.Holder(v)], a)
		}
	}
	touches = make([][]planner.Touch, len(s.Calls))
	for _, v := range p.Vars {
		accesses := byVar[v]
		slices.SortStableFunc(accesses, func(a, b access) int { return cmp.Compare(a.low, b.low) })
		for len(accesses) > 0 {
			low, high, count := accesses[0].low, accesses[0].high, 1
			for ; count < len(accesses) && accesses[count].low < high; count++ {
				high = max(high, accesses[count].high)
			}
			for _, a := range accesses[:count] {
				touches[a.call] = touching(touches[a.call], len(parts), s.Calls[a.call].Kernel, a.operand, high-low)
			}
			parts = append(parts, codegen.Part{Var: v, Offset: low, Bytes: high - low, Lead: low % align})
			accesses = accesses[count:]
		}
	}
	return parts, touches
}

// touching adds an operand's use of a part, of some bytes, to those of its call.
func touching(touches []planner.Touch, part int, k *kernel.Kernel, operand, bytes int) []planner.Touch {
	if len(touches) == 0 || touches[len(touches)-1].Part != part {
		touches = append(touches, planner.Touch{Part: part})
	}
	touch := &touches[len(touches)-1]
	touch.Reads = touch.Reads || storedBytes(k, operand) < bytes
	touch.Writes = touch.Writes || k.Operands[operand].Written
	return touches
}

// storedBytes is how much a kernel's loop writes through an operand.
func storedBytes(k *kernel.Kernel, operand int) int {
	if k.Loop == nil {
		return 0
	}
	i := slices.IndexFunc(k.Loop.Body, func(i kernel.Instr) bool {
		return i.Op == kernel.Store && i.Operand == operand
	})
	if i < 0 {
		return 0
	}
	elements := 1
	for axis, stride := range k.Loop.Body[i].Strides {
		if stride != 0 {
			elements *= k.Loop.Axes[axis].Size
		}
	}
	return k.Operands[operand].DType.Bytes(elements)
}
