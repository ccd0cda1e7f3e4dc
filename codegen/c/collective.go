package c

import "tc/internal/ir/kernel"

// A collective has no phases: the host calls MPI between two runs of the launch list.
var collectivePrinter = printer{
	source:  func(*kernel.Kernel) source { return source{} },
	seconds: func(k *kernel.Kernel) float64 { return syncSeconds + memorySeconds(k.Bytes()) },
}
