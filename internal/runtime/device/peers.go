package device

import "tc/internal/ir/graph"

// Peers are the other ranks, as a device that computes in the host's memory sees them. A failure
// ends every rank, so none is returned.
type Peers interface {
	// Start begins a collective. For an all-reduce, in and out are the same memory.
	Start(c graph.Collective, in, out []byte)
	// Poll moves what has started along, without blocking.
	Poll()
	// Wait ends the oldest collective.
	Wait()
}
