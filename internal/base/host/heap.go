package host

import (
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// KeepHeapSmall makes the garbage collector work harder as the Go runtime nears a number of bytes.
// Where more than that is live, the limit gives way, so that a huge program still compiles quickly.
// It does nothing if GOMEMLIMIT is set.
func KeepHeapSmall(bytes int64) {
	if debug.SetMemoryLimit(-1) == math.MaxInt64 {
		limitHeap(bytes)
	}
}

// limitHeap sets the limit, now and after each collection.
func limitHeap(least int64) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	const overhead = 12 << 20 // the runtime's own, and what it loses between objects
	bytes := int64(live[0].Value.Uint64())
	garbage := max(bytes/8, bytes-least) // that may gather before the next collection
	debug.SetMemoryLimit(max(least, bytes+garbage+overhead))
	runtime.AddCleanup(new([64]byte), limitHeap, least)
}
