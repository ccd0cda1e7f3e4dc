package kernel

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// A Sequence is a graph as calls of kernels, in a valid order. Its arithmetic is final: all that is left to
// choose is when each call runs, how often, and where each buffer lies.
type Sequence struct {
	Buffers []Buffer
	Calls   []Call
}

// A Buffer holds one value, which at most one call writes.
type Buffer struct {
	tensor.Type        // as stored; the axes are in the program's order, which need not be memory's
	Op          string // what made it
	graph.Site
	Home Home
}

// A Home is a fixed place for a buffer, which the planner does not choose.
type Home struct {
	Kind  HomeKind
	Var   *graph.Var
	Index int    // of the input or the result
	Data  string // of the constant
}

// A HomeKind is a kind of place.
type HomeKind uint8

// The kinds of place. A Temporary buffer has none: the planner finds it one.
const (
	Temporary HomeKind = iota
	InVar
	InCounters
	InInput
	InResult
	InConstant
)

// A Call is a kernel with its arguments. Equal kernels are one pointer.
type Call struct {
	Kernel  *Kernel
	Args    []Arg // for each of the kernel's operands
	Scalars []uint64
	// Iterations is set if the kernel is a Repeat.
	Iterations *Iterations

	// In Overwrites, the write is the next version of the read, and must use its memory. In Reuses, the write
	// may use the read's memory, if nothing needs the read afterwards.
	Overwrites, Reuses []Alias

	Once bool // never to be run again
	graph.Site
}

// An Arg points into a buffer. Its offset is in bytes.
type Arg struct{ Buffer, Offset int }

// An Alias pairs a buffer that a call reads with one that it writes.
type Alias struct{ Read, Write int }

// Buffers lists, each once, the buffers that a call needs and those that it makes.
func (c *Call) Buffers() (reads, writes []int) {
	add := func(list *[]int, buffer int) {
		if !slices.Contains(*list, buffer) {
			*list = append(*list, buffer)
		}
	}
	reads = make([]int, 0, len(c.Args))
	for i, arg := range c.Args {
		if c.Kernel.Operands[i].Written {
			add(&writes, arg.Buffer)
		} else {
			add(&reads, arg.Buffer)
		}
	}
	for _, alias := range c.Overwrites {
		add(&reads, alias.Read)
	}
	return reads, writes
}
