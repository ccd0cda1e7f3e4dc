package cu

import (
	"fmt"
	"strconv"
	"strings"
)

// An Arch is a GPU's compute capability: 90 for sm_90.
type Arch int

// The generations at which something changes for tc.
const (
	turing           Arch = 75
	ampere           Arch = 80
	hopper           Arch = 90
	geForceBlackwell Arch = 120
)

// DefaultArch is the architecture to plan for if the machine has no GPU and the user names none.
const DefaultArch Arch = 80

// ParseArch reads a name such as sm_90.
func ParseArch(name string) (Arch, error) {
	digits, ok := strings.CutPrefix(name, "sm_")
	n, err := strconv.Atoi(digits)
	if !ok || err != nil || n < 70 || n > 999 {
		return 0, fmt.Errorf("%q is not a GPU architecture from sm_70 on, "+
			"such as sm_80 (A100), sm_89 (RTX 4090) or sm_90 (H100)", name)
	}
	return Arch(n), nil
}

func (a Arch) String() string { return fmt.Sprintf("sm_%d", int(a)) }

// TensorCores reports whether the mma functions of intrinsics.cuh exist.
func (a Arch) TensorCores() bool { return a >= ampere }

// SharedLimit is the most shared memory that one block may have, in bytes.
func (a Arch) SharedLimit() int {
	switch a {
	case 70, 72:
		return 96 << 10
	case 75:
		return 64 << 10
	case 80, 87:
		return 163 << 10
	case 90, 100, 103:
		return 227 << 10
	}
	return 99 << 10
}

// portableShared is the shared memory that code for an architecture may count on. It also runs on
// later GPUs, and some of those have less: an RTX 3090 has less than an A100, and an RTX 5090 less than an H100.
func (a Arch) portableShared() int {
	if a <= turing {
		return turing.SharedLimit()
	}
	return geForceBlackwell.SharedLimit()
}

// BlasWorkspace is the size of workspace that cuBLAS's manual recommends, in bytes.
func (a Arch) BlasWorkspace() int {
	if a >= hopper {
		return 32 << 20
	}
	return 4 << 20
}
