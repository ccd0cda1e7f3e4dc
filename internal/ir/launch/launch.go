// Package launch is a compiled program as data: kernels, and where in one arena each launch finds
// its operands. Every back end runs it as it is. It refers to nothing outside itself, so it can be stored.
package launch

import (
	"fmt"
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// A Program is all that a device needs. Its arena starts as zeros, except for the constants.
type Program struct {
	Arena     int // bytes
	Offloaded int // the bytes of the second space, which starts as zeros too; 0 if there is none
	Precision kernel.Precision
	Kernels   []*kernel.Kernel // all different
	Vars      []Variable       // in the program's order
	Constants []Constant
	Reserved  Slot      // see kernel.Target
	Routines  []Routine // in the program's order
	Places    []Place   // Places[0] stands for no source line
}

// A Slot is a range of bytes in the arena.
type Slot struct{ Offset, Bytes int }

// A Variable is a tensor that lasts from one run to the next.
type Variable struct {
	Name string
	Type tensor.Type
	Slot
	Offloaded bool // its slot is in the second space
}

// A Place is where in the user's files some launches come from.
type Place struct {
	File         string
	Line, Column int
	Text         string // the whole line
	Path         string // of the model or the loss that was being called
}

func (p Place) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column) }

// A Constant is a tensor literal of the program, with its place in the arena.
type Constant struct {
	Offset int
	Data   string
}

// A Routine runs one graph. Only variables and constants last from one routine to the next.
type Routine struct {
	Name string

	// Counters holds a graph.Count. It and the inputs lie within In, and the results within Out,
	// so that one copy to the device and one back are enough.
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
	Loop      *Loop      // if the kernel is a kernel.Repeat
	Transfers *Transfers // may be nil

	Stage  graph.Stage
	Place  int
	Replay bool // it recomputes a value that the plan dropped
}

// Part is what a launch does for a step: its stage, or "recomputation".
func (l *Launch) Part() string {
	if l.Replay {
		return "recomputation"
	}
	return l.Stage.String()
}

// Locate returns where some bytes of a variable lie: in the arena, or if offloaded in the second space.
func (p *Program) Locate(variable, offset, bytes int) (at int, offloaded bool, err error) {
	if variable < 0 || variable >= len(p.Vars) {
		return 0, false, fmt.Errorf("the program has no variable %d", variable)
	}
	v := &p.Vars[variable]
	if offset < 0 || offset+bytes > v.Bytes {
		return 0, false, fmt.Errorf("bytes %d to %d are outside %s", offset, offset+bytes, v.Name)
	}
	return v.Offset + offset, v.Offloaded, nil
}

// CheckInputs returns an error unless there is such a routine, and it takes inputs of these sizes.
func (p *Program) CheckInputs(routine int, inputs [][]byte) error {
	if routine < 0 || routine >= len(p.Routines) {
		return fmt.Errorf("the program has no routine %d", routine)
	}
	r := &p.Routines[routine]
	if !slices.EqualFunc(inputs, r.Inputs, func(input []byte, s Slot) bool { return len(input) == s.Bytes }) {
		return fmt.Errorf("the inputs are not of the sizes that %s takes", r.Name)
	}
	return nil
}
