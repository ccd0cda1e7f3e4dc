package c

import "tc/internal/ir/kernel"

// ScratchBytes is what each thread has outside the arena: SCRATCH_BYTES of abi.h.
const ScratchBytes = 1 << 20

// Target is the CPU, as the compiler and the planner see it.
var Target = kernel.Target{
	Name:     "cpu",
	Align:    64,
	Epilogue: func(kernel.Heavy) kernel.Epilogue { return kernel.AnyLoop },
	Workspace: func(k *kernel.Kernel) int {
		if workspace := printerOf(k).workspace; workspace != nil {
			return workspace(k)
		}
		return 0
	},
	Seconds:  func(k *kernel.Kernel) float64 { return printerOf(k).seconds(k) },
	Reserved: func(int) int { return 0 },

	RowMajorWeights: true,
	ReadsAnyFactor:  true,
	TileBytes:       16 << 20, // enough for every thread of a large machine, and about the size of its last cache
}
