package host

import (
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
)

// KeepHeapSmall makes the garbage collector work harder as the Go runtime nears a number of bytes.
// If more than that is live, the limit rises, so that a huge program still compiles quickly.
// It does nothing if GOMEMLIMIT is set.
func KeepHeapSmall(bytes int64) {
	if debug.SetMemoryLimit(-1) == math.MaxInt64 {
		limitHeap(bytes)
	}
}

// highWater is the largest live heap since the last ReleaseHeap. The process has had that much already, so garbage may
// fill it again at no cost to its peak.
var highWater atomic.Int64

// ReleaseHeap gives the system back all that is not live, and keeps the heap near that size from now on.
func ReleaseHeap() {
	debug.FreeOSMemory()
	highWater.Store(0)
	runtime.GC() // which sets the limit again
}

// limitHeap sets the memory limit from the live heap, and never below least. It runs again after each collection.
func limitHeap(least int64) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	const (
		overhead       = 12 << 20 // the runtime's own memory, and fragmentation
		garbageDivisor = 5        // garbage may reach a fifth of the live heap
	)
	bytes := max(int64(live[0].Value.Uint64()), highWater.Load())
	highWater.Store(bytes)
	debug.SetMemoryLimit(max(least, bytes+bytes/garbageDivisor+overhead))
	// Nothing refers to this object, so the next collection runs its cleanup.
	runtime.AddCleanup(new([64]byte), limitHeap, least)
}
