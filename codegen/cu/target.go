package cu

import "tc/internal/ir/kernel"

const (
	// align is the alignment of every buffer, in bytes.
	align = 256
	// tileBytes is large, since each tile of logits reads and writes the whole gradient of their weights.
	tileBytes = 256 << 20
	// launchFLOPs is what an A100's tensor cores do in launchSeconds, at the rate that a small product reaches.
	launchFLOPs = 256 << 20
	// maxArguments is a limit of the drivers: with the workspace's pointer, they fill the 4 KiB that every one takes.
	maxArguments = 511
)

// Target describes a GPU to the compiler and the planner. The reserved bytes are cuBLAS's
// workspace, and after it the staging area for the next step's inputs.
func Target(arch Arch) *kernel.Target {
	// Plans need only the ratios of times, so one card's rates serve for all.
	typical := a100
	typical.Arch = arch
	return &kernel.Target{
		Name:  "cuda",
		Align: align,
		Epilogue: func(heavy kernel.Heavy) kernel.Epilogue {
			if _, ok := heavy.(*kernel.MatMul); ok {
				return kernel.AddRelu
			}
			return kernel.AnyLoop
		},
		TileBytes: tileBytes,
		ProductMultiple: func(precision kernel.Precision) int {
			if precision == kernel.F32 || !arch.TensorCores() {
				return 1
			}
			return packBytes / precision.ProductType().Size()
		},
		LaunchFLOPs:  launchFLOPs,
		MaxArguments: maxArguments,
		Workspace:    func(k *kernel.Kernel) int { return workspace(k, arch) },
		Seconds:      func(k *kernel.Kernel) float64 { return typical.Seconds(k, kernel.F32) },
		Reserved:     func(inputs int) int { return arch.BlasWorkspace() + (inputs+align-1)/align*align },
	}
}
