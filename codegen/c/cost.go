package c

// This file estimates a kernel's time, and from that the number of tasks to cut it into. A kernel's "work" is the
// seconds that it would take on one core.

import "tc/internal/ir/kernel"

// The machine that estimates are for: two cores with 512-bit vectors. A plan depends only on the ratios of times.
const (
	cores           = 2
	cyclesPerSecond = 3.5e9
	launchSeconds   = 0.05e-6 // the overhead of a launch that runs on one thread
	syncSeconds     = 0.3e-6  // the overhead of a launch that threads share

	pairedTime = 0.55 // of a product in pairs.h's instructions, against one in f32

	// What each level of cache can be counted on to hold, and the bytes a second that one core gets from each level.
	ownCacheBytes, ownCacheRate       = 512 << 10, 100e9
	sharedCacheBytes, sharedCacheRate = 16 << 20, 50e9
	memoryRate                        = 30e9
)

// memorySeconds is the time for one core to move a kernel's bytes, from the nearest level that holds them.
func memorySeconds(bytes int) float64 {
	switch {
	case bytes <= ownCacheBytes:
		return float64(bytes) / ownCacheRate
	case bytes <= sharedCacheBytes:
		return float64(bytes) / sharedCacheRate
	}
	return float64(bytes) / memoryRate
}

// taskCount is how many tasks to cut a kernel's work into. It is a power of two, so that common numbers of threads
// share the tasks evenly. Even short work is cut into a few: its rows are in the caches of the cores that made them,
// and fetching them all to one core takes longer than synchronising.
func taskCount(seconds float64) int {
	const (
		fewTasks, maxTasks = 4, 256
		shortTask          = 0.25e-6 // the least seconds for each of up to fewTasks tasks
		longTask           = 2e-6    // the least for each of more
	)
	tasks := 1
	for tasks < maxTasks {
		shortest := longTask
		if tasks < fewTasks {
			shortest = shortTask
		}
		if seconds < float64(2*tasks)*shortest {
			break
		}
		tasks *= 2
	}
	return tasks
}

// parallelSeconds is a launch's time, given its work and its tasks.
func parallelSeconds(work float64, tasks int) float64 {
	if tasks == 1 {
		return launchSeconds + work
	}
	return syncSeconds + work/cores
}

// secondsFromWork turns an estimate of a kernel's work into one of its launch's time.
func secondsFromWork(work func(*kernel.Kernel) float64) func(*kernel.Kernel) float64 {
	return func(k *kernel.Kernel) float64 { return parallelSeconds(work(k), taskCount(work(k))) }
}
