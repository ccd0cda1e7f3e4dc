package nvidia

import (
	"fmt"
	"os"

	"github.com/ebitengine/purego"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// Values of nccl.h, by its own names.
const (
	ncclSum     = 0
	ncclInt32   = 2
	ncclFloat32 = 7
)

// connectLazily is NCCL's environment variable for putting off each connection until it is first used.
const connectLazily = "NCCL_RUNTIME_CONNECT"

// A UniqueID identifies a communicator while the ranks join it. NCCL takes it by value.
type UniqueID struct{ Words [16]int64 }

// The signatures of the collectives. count is the elements of the smaller of in and out.
type (
	reduceFunc = func(in, out Pointer, count int, element, op int32, comm uintptr, s Stream) int32
	gatherFunc = func(in, out Pointer, count int, element int32, comm uintptr, s Stream) int32
)

// ncclFunctions are the functions of NCCL that tc calls. bind fills them in.
type ncclFunctions struct {
	ErrorString func(int32) string                                              `c:"ncclGetErrorString"`
	LastError   func(comm uintptr) string                                       `c:"ncclGetLastError"`
	UniqueID    func(*UniqueID) int32                                           `c:"ncclGetUniqueId"`
	InitRank    func(comm *uintptr, ranks int32, id UniqueID, rank int32) int32 `c:"ncclCommInitRank"`
	Destroy     func(comm uintptr) int32                                        `c:"ncclCommDestroy"`

	AllReduce     reduceFunc `c:"ncclAllReduce"`
	ReduceScatter reduceFunc `c:"ncclReduceScatter"`
	AllGather     gatherFunc `c:"ncclAllGather"`
}

// A Communicator is one rank's end of NCCL, on the GPU whose context was current when it joined.
type Communicator struct {
	c      ncclFunctions
	handle uintptr
}

// JoinNCCL loads NCCL and waits for every rank to do so. share must overwrite each rank's id with that of rank 0.
func JoinNCCL(rank, ranks int, share func(*UniqueID)) (*Communicator, error) {
	path, err := FindNCCL()
	if err != nil {
		return nil, err
	}
	// Otherwise NCCL connects each of its algorithms, and allocates for it, only when a message first needs it.
	if _, given := os.LookupEnv(connectLazily); !given {
		if err := os.Setenv(connectLazily, "0"); err != nil {
			return nil, err
		}
	}
	library, err := purego.Dlopen(path, purego.RTLD_NOW)
	if err != nil {
		return nil, fmt.Errorf("cannot load NCCL: %w", err)
	}
	n, id := &Communicator{}, new(UniqueID)
	if err := bind(library, path, &n.c); err != nil {
		return nil, err
	}
	if rank == 0 {
		if err := n.check(n.c.UniqueID(id)); err != nil {
			return nil, err
		}
	}
	share(id)
	if err := n.check(n.c.InitRank(&n.handle, int32(ranks), *id, int32(rank))); err != nil {
		return nil, fmt.Errorf("%w\neach rank needs a GPU of its own; NCCL_DEBUG=INFO tells more", err)
	}
	return n, nil
}

func (n *Communicator) check(result int32) error {
	if result == 0 {
		return nil
	}
	return fmt.Errorf("NCCL: %s: %s", n.c.ErrorString(result), n.c.LastError(0))
}

// Run queues a collective on a stream. count is the elements of the smaller of in and out.
func (n *Communicator) Run(s Stream, c graph.Collective, in, out Pointer, count int, d tensor.DType) error {
	element := int32(ncclFloat32)
	if d == tensor.I32 {
		element = ncclInt32
	}
	switch c {
	case graph.AllReduce:
		return n.check(n.c.AllReduce(in, out, count, element, ncclSum, n.handle, s))
	case graph.ReduceScatter:
		return n.check(n.c.ReduceScatter(in, out, count, element, ncclSum, n.handle, s))
	}
	return n.check(n.c.AllGather(in, out, count, element, n.handle, s))
}

// Close may wait for the other ranks, and for every graph that captured a collective to be destroyed.
func (n *Communicator) Close() error { return n.check(n.c.Destroy(n.handle)) }
