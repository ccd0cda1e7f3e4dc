// Package mpi connects the processes that a launcher such as mpirun started. It loads the machine's own
// MPI library at run time, and only if there are several processes.
package mpi

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"
	"unsafe"
)

// A World is all the ranks of a job. Every rank calls the same methods in the same order, from the
// goroutine that joined. A failure of MPI itself ends the job, with MPI's message.
//
// A nil World stands for a single process, and supports only Rank, Size and Place.
type World struct {
	c          shim
	rank, size int
	place      Place
	failWord   *uint64 // keeps Fail's buffer alive
	queue
}

// Launched is how many processes a launcher says that it started: 1 without one.
func Launched() int {
	// Open MPI's mpirun; MPICH's, Intel's and Slurm's PMI-2; any other srun.
	for _, name := range []string{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"} {
		if size, err := strconv.Atoi(os.Getenv(name)); err == nil && size > 0 {
			return size
		}
	}
	return 1
}

// Join returns the job that this process belongs to, or nil if it is alone.
func Join() (*World, error) {
	launched := Launched()
	if launched == 1 {
		return nil, nil
	}
	compiler, err := Compiler()
	if err != nil {
		return nil, err
	}
	w := &World{}
	if err := w.c.load(compiler); err != nil {
		return nil, err
	}
	runtime.LockOSThread()
	var rank, size int32
	w.c.Join(&rank, &size)
	w.rank, w.size = int(rank), int(size)
	if w.size != launched {
		w.Leave()
		return nil, fmt.Errorf("the launcher started %d ranks, and the MPI of %s sees %d\n"+
			"set MPICC to the mpicc that belongs with the launcher; under Slurm, try `srun --mpi=pmix`",
			launched, compiler, size)
	}
	w.place = placeOf(w.rank, Exchange(w, ownBinding()))
	return w, nil
}

// Rank is this process's number, from 0.
func (w *World) Rank() int {
	if w == nil {
		return 0
	}
	return w.rank
}

// Size is the number of ranks.
func (w *World) Size() int {
	if w == nil {
		return 1
	}
	return w.size
}

// Broadcast gives every rank the root's data.
func (w *World) Broadcast(root int, data []byte) { w.c.Broadcast(data, int32(len(data)), int32(root)) }

// AllGather fills all with each rank's data, in rank order. Every rank's data must have the same length.
func (w *World) AllGather(mine, all []byte) { w.c.Gather(mine, all, int32(len(mine)), 1) }

// Gather is like AllGather, but only rank 0 receives.
func (w *World) Gather(mine, all []byte) { w.c.Gather(mine, all, int32(len(mine)), 0) }

// Exchange returns every rank's value, which must be one that JSON can hold.
func Exchange[T any](w *World, mine T) []T {
	text, err := json.Marshal(mine)
	if err != nil {
		panic(err)
	}
	length, lengths := []int64{int64(len(text))}, make([]int64, w.size)
	w.AllGather(Bytes(length), Bytes(lengths))
	longest := int(slices.Max(lengths))
	texts, all := make([]byte, longest*w.size), make([]T, w.size)
	w.AllGather(append(text, make([]byte, longest-len(text))...), texts)
	for rank := range all {
		if err := json.Unmarshal(texts[rank*longest:][:lengths[rank]], &all[rank]); err != nil {
			panic(err)
		}
	}
	return all
}

// Bytes views words as bytes, without copying.
func Bytes(words []int64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), 8*len(words))
}

// Agree compares named values across the ranks. If any differs, every rank gets the same error.
func (w *World) Agree(facts map[string]string) error {
	all := Exchange(w, facts)
	for rank, theirs := range all {
		names := slices.AppendSeq(slices.Collect(maps.Keys(all[0])), maps.Keys(theirs))
		slices.Sort(names)
		for _, name := range names {
			if a, b := all[0][name], theirs[name]; a != b {
				return fmt.Errorf("the ranks differ in %s: rank 0 has %s, and rank %d has %s",
					name, orNone(a), rank, orNone(b))
			}
		}
	}
	return nil
}

func orNone(fact string) string {
	if fact == "" {
		return "none"
	}
	return fact
}

// Barrier sleeps until every rank has called it.
func (w *World) Barrier() { w.c.Barrier() }

// Leave waits until every rank has called it, and shuts MPI down.
func (w *World) Leave() { w.c.Leave() }

// Fail waits a moment for the other ranks to call it too. If all do, together is true and they may Leave;
// repeated then tells whether rank 0 has the same message. Otherwise some are still working, and only
// Abort ends them.
func (w *World) Fail(message string) (together, repeated bool) {
	const timeout = 2 * time.Second
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(message))
	first := new(uint64)
	if w.rank == 0 {
		*first = hash.Sum64()
	}
	w.failWord = first // MPI may still write to it after a timeout
	together = w.c.Fail(first, int32(timeout.Milliseconds())) != 0
	return together, together && *first == hash.Sum64()
}

// Abort ends every rank at once.
func (w *World) Abort(code int) {
	time.Sleep(200 * time.Millisecond) // for the launcher to pass on what was printed
	w.c.Abort(int32(code))
	os.Exit(code)
}
