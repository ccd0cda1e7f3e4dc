package kernel

import "tc/internal/ir/graph"

// MaxInFlight is the most collectives that may have started and not yet been waited for.
const MaxInFlight = 2

// Collective is half of a graph.Collective. It has no source: a device hands it to MPI or NCCL.
// Both halves have the same dense operands, of 4-byte elements, which belong to the library from
// the start to the wait. Waits come in the order of their starts.
type Collective struct {
	Of      graph.Collective
	Wait    bool
	In, Out int // operands; for an all-reduce they are the same memory
}

// Name implements Heavy.
func (c *Collective) Name() string {
	if c.Wait {
		return c.Of.Name() + "_wait"
	}
	return c.Of.Name() + "_start"
}

// Kind implements Heavy.
func (*Collective) Kind() string { return "collective" }

// Sizes implements Heavy.
func (*Collective) Sizes() string { return "" }

// FLOPs implements Heavy.
func (*Collective) FLOPs() float64 { return 0 }

// Collective returns the kernel's collective, or nil if it is none.
func (k *Kernel) Collective() *Collective {
	c, _ := k.Heavy.(*Collective)
	return c
}

// Sent is the bytes that a launch sends from each rank, if the library uses the ring algorithm. No algorithm
// sends less.
func (k *Kernel) Sent(ranks int) int {
	c := k.Collective()
	if c == nil || c.Wait {
		return 0
	}
	in := k.Operands[c.In]
	bytes := in.High * in.DType.Size() * (ranks - 1)
	switch c.Of {
	case graph.AllReduce:
		return 2 * bytes / ranks
	case graph.ReduceScatter:
		return bytes / ranks
	}
	return bytes
}
