package cu

import "tc/internal/kernel"

const align = 256

// Target describes a GPU to the compiler and the planner. The reserved bytes are cuBLAS's
// workspace, and after it the place where the next step's inputs wait.
func Target(arch Arch) *kernel.Target {
	return &kernel.Target{
		Name:  "cuda",
		Align: align,
		Epilogue: func(heavy kernel.Heavy) kernel.Epilogue {
			if _, ok := heavy.(*kernel.MatMul); ok {
				return kernel.AddOnly
			}
			return kernel.AnyLoop
		},
		Workspace: func(k *kernel.Kernel) int {
			if code, ok := callBlas(k, kernel.F32, arch); ok {
				return code.Workspace
			}
			return workspace(k)
		},
		Seconds:  func(k *kernel.Kernel) float64 { return seconds(k, arch) },
		Reserved: func(inputs int) int { return arch.BlasWorkspace() + (inputs+align-1)/align*align },
	}
}
