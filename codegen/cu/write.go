package cu

import (
	"errors"

	"tc/internal/kernel"
)

// write gives the source, less the intrinsics, of a kernel that cuBLAS does not take.
func write(*kernel.Kernel, kernel.Precision, Arch) (Code, error) {
	return Code{}, errors.New("no CUDA source for it")
}

// workspace is the Workspace of the code that write gives.
func workspace(*kernel.Kernel) int { return 0 }
