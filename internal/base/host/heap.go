package host

import (
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// KeepHeapSmall makes the garbage collector work harder as the Go runtime nears a number of bytes.
// If more than that is live, the limit rises, so that a huge program still compiles quickly.
// It does nothing if GOMEMLIMIT is set.
func KeepHeapSmall(bytes int64) {
	if debug.SetMemoryLimit(-1) == math.MaxInt64 {
		limitHeap(bytes)
	}
}

// limitHeap sets the memory limit from the live heap, and never below least. It runs again after each collection.
func limitHeap(least int64) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	const (
		overhead       = 12 << 20 // the runtime's own memory, and fragmentation
		garbageDivisor = 8        // garbage may always reach an eighth of the live heap
	)
	bytes := int64(live[0].Value.Uint64())
	garbage := max(bytes/garbageDivisor, bytes-least) // how much may gather before the next collection
	debug.SetMemoryLimit(max(least, bytes+garbage+overhead))
	// Nothing refers to this object, so the next collection runs its cleanup.
	runtime.AddCleanup(new([64]byte), limitHeap, least)
}
