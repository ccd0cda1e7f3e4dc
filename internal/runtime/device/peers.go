package device

import "tc/internal/ir/graph"

// Peers runs collectives with the other ranks, for a device that computes in the host's memory. A failure
// ends every rank, so no method returns an error.
type Peers interface {
	// Start begins a collective. For an all-reduce, in and out are the same memory.
	Start(c graph.Collective, in, out []byte)
	// Poll lets the started collectives make progress, without blocking.
	Poll()
	// Wait blocks until the oldest collective has finished.
	Wait()
}
