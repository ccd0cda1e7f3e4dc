// Package launch is a compiled program as data: kernels, and where in one arena each launch finds
// its operands. Every back end runs it as it is.
package launch

import (
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
)

// A Program is all that a device needs. Its arena starts as zeros, but for the constants.
type Program struct {
	Arena     int // bytes
	Precision kernel.Precision
	Kernels   []*kernel.Kernel // all different
	Vars      map[*graph.Var]Slot
	Constants []Constant
	Reserved  Slot // see kernel.Target
	Routines  map[*graph.Graph]*Routine
}

// A Slot is a range of bytes in the arena.
type Slot struct{ Offset, Bytes int }

// A Constant is a tensor that the program wrote out.
type Constant struct {
	Offset int
	Data   string
}

// A Routine runs one graph. Only variables and constants last from one routine to the next.
type Routine struct {
	Name string

	// Counters holds a graph.Count. It and the inputs lie within In, and the results within Out,
	// so that each way takes one copy.
	In, Out  Slot
	Counters Slot
	Inputs   []Slot // of the graph's inputs
	Results  []Slot // of its results

	Launches []Launch
}

// A Launch runs a kernel once, after the launch before it has ended.
type Launch struct {
	Kernel    int
	Operands  []int // offsets in the arena, in bytes
	Scalars   []uint64
	Workspace Slot

	graph.Site
	Replay bool // it makes again what was dropped to fit a budget
}
