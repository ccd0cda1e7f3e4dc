package c

import "tc/internal/ir/kernel"

// The machine that estimates are for: two cores with 512-bit vectors. Only their ratios matter to a plan.
const (
	cores           = 2
	cyclesPerSecond = 3.5e9
	cacheBytes      = 512 << 10 // what a core's own cache can be counted on to hold
	launchSeconds   = 0.05e-6
	handOverSeconds = 0.3e-6
)

// memorySeconds is the time for one core to move a kernel's bytes, from the nearest level that holds them.
func memorySeconds(bytes int) float64 {
	switch {
	case bytes <= cacheBytes:
		return float64(bytes) / 100e9
	case bytes <= 16<<20:
		return float64(bytes) / 50e9
	}
	return float64(bytes) / 30e9
}

// taskCount is a power of two, so that common numbers of threads share the tasks evenly. Even
// short work is divided: its rows are in the caches of the cores that made them, and to fetch them
// all to one takes longer than a hand-over.
func taskCount(seconds float64) int {
	const shortTask, longTask, fewTasks = 0.25e-6, 2e-6, 4
	tasks := 1
	for tasks < maxTasks && (seconds >= float64(2*tasks)*longTask || tasks < fewTasks && seconds >= float64(2*tasks)*shortTask) {
		tasks *= 2
	}
	return tasks
}

// sharedSeconds is a launch's time, given one core's.
func sharedSeconds(seconds float64, tasks int) float64 {
	if tasks == 1 {
		return launchSeconds + seconds
	}
	return handOverSeconds + seconds/cores
}

// whenShared turns the work of one core into the time of a launch.
func whenShared(work func(*kernel.Kernel) float64) func(*kernel.Kernel) float64 {
	return func(k *kernel.Kernel) float64 { return sharedSeconds(work(k), taskCount(work(k))) }
}
