package mpi

import (
	"slices"

	"tc/internal/ir/graph"
)

// MPI allocates scratch as large as the data that it sums, outside the arena. So a sum is split into
// pieces, and only a few are in flight at a time.
const (
	pieceBytes = 2 << 20
	slots      = 4 // pieces in flight; at most SLOTS of shim.c
	// ScratchBytes is about what MPI takes, its own code and buffers included.
	ScratchBytes = 16<<20 + 2*slots*pieceBytes
)

// A piece is one non-blocking MPI call.
type piece struct {
	of      graph.Collective
	in, out []byte
	root    int // the rank that receives the sum, where a reduce-scatter is split into plain reduces; else -1
}

// A queue hands pieces to MPI in order. Pieces are numbered from the start of the job.
type queue struct {
	pieces       []piece // the unfinished ones; the first has the number `ended`
	begun, ended int     // how many pieces have started, and how many have finished
	ends         []int   // for each collective not yet waited for, the value of `ended` at which it is complete
}

// Start implements device.Peers.
func (w *World) Start(c graph.Collective, in, out []byte) {
	switch {
	case c == graph.AllReduce:
		for part := range slices.Chunk(in, pieceBytes) {
			w.pieces = append(w.pieces, piece{c, part, part, -1})
		}
	case c == graph.ReduceScatter && len(in) > pieceBytes:
		for start := 0; start < len(out); start += pieceBytes {
			end := min(start+pieceBytes, len(out))
			for root := range w.size {
				w.pieces = append(w.pieces, piece{c, in[root*len(out):][start:end], out[start:end], root})
			}
		}
	default:
		w.pieces = append(w.pieces, piece{c, in, out, -1})
	}
	w.ends = append(w.ends, w.ended+len(w.pieces))
	w.Poll()
}

// Poll implements device.Peers.
func (w *World) Poll() {
	for w.fillSlots(); w.ended < w.begun && w.c.Ended(int32(w.ended%slots)) != 0; w.fillSlots() {
		w.retire()
	}
}

// Wait implements device.Peers.
func (w *World) Wait() {
	for ; w.ended < w.ends[0]; w.fillSlots() {
		w.c.Await(int32(w.ended % slots))
		w.retire()
	}
	w.ends = slices.Delete(w.ends, 0, 1)
}

// retire drops the oldest piece, which has finished.
func (w *World) retire() {
	w.pieces = slices.Delete(w.pieces, 0, 1)
	w.ended++
}

// fillSlots starts queued pieces until no slot is free.
func (w *World) fillSlots() {
	const elementBytes = 4
	for ; w.begun-w.ended < min(slots, len(w.pieces)); w.begun++ {
		p, slot := w.pieces[w.begun-w.ended], int32(w.begun%slots)
		switch count := int32(min(len(p.in), len(p.out)) / elementBytes); {
		case p.of == graph.AllReduce:
			w.c.AllReduce(slot, p.in, count)
		case p.of == graph.AllGather:
			w.c.AllGather(slot, p.in, p.out, count)
		case p.root < 0:
			w.c.ReduceScatter(slot, p.in, p.out, count)
		default:
			w.c.Reduce(slot, p.in, p.out, count, int32(p.root))
		}
	}
}
