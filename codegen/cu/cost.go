package cu

import (
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// How much of a card's published rates a kernel is assumed to reach. None of these has been measured.
const (
	launchSeconds     = 2e-6 // from one kernel of a CUDA graph to the next
	trafficShare      = 0.8  // of the memory's bandwidth
	blasShare         = 0.7  // of the FLOP/s, in cuBLAS
	unalignedSlowdown = 3    // of cuBLAS on the tensor cores, if a matrix is not aligned to 16 bytes
	ownShare          = 0.5  // of the FLOP/s, in generated products
	// From sm_90 on, the full rate takes instructions that only cuBLAS uses; mma.sync has about 60% of it.
	ownShareFromHopper = 0.3
)

// A cost is the work that a kernel gives a card. It leaves out the traffic to the workspace.
type cost struct {
	launches int
	seconds  float64 // of arithmetic
	bytes    int     // read and written
}

// Seconds estimates a kernel's time by a roofline model: the overhead of its launches, plus the longer of its
// arithmetic and its memory traffic. The workspace counts as written once and read once.
func (c Card) Seconds(k *kernel.Kernel, precision kernel.Precision) float64 {
	work := cost{launches: 1, bytes: k.Bytes()}
	if estimate := printerOf(k).cost; estimate != nil {
		work = estimate(k, c, precision.For(k))
	}
	traffic := float64(work.bytes+2*workspace(k, c.Arch)) / (trafficShare * c.bytesPerSecond)
	return float64(work.launches)*launchSeconds + max(work.seconds, traffic)
}

func loopCost(k *kernel.Kernel, c Card, _ kernel.Precision) cost {
	return cost{launches: 1, seconds: c.loopSeconds(k.Loop), bytes: k.Bytes()}
}

// productCost is the cost of one launch of a product and its epilogue. The given operand sets the element type.
func (c Card) productCost(k *kernel.Kernel, operand int, precision kernel.Precision, byBlas bool) cost {
	work := loopCost(k, c, precision)
	work.seconds += k.Heavy.FLOPs() / c.productRate(k.Operands[operand].DType, precision, byBlas)
	return work
}

// productRate is the FLOP/s of a product of operands of one type.
func (c Card) productRate(element tensor.DType, precision kernel.Precision, byBlas bool) float64 {
	peak, share := c.f32, ownShare
	if usesTensorCores(c.Arch, element, precision) {
		peak = c.tf32
		if element == tensor.BF16 {
			peak = c.bf16
		}
		if c.Arch >= hopper && c.Arch < geForceBlackwell {
			share = ownShareFromHopper
		}
	}
	if byBlas {
		share = blasShare
	}
	return share * peak
}

func (c Card) loopSeconds(l *kernel.Loop) float64 {
	if l == nil {
		return 0
	}
	return loopOperations(l) / (c.f32 / 2) // the published rate counts an FMA as two
}

// loopOperations counts a loop's arithmetic, as if every instruction ran once at every point.
func loopOperations(l *kernel.Loop) float64 {
	const random = 16 // operations for a random number
	each := 0
	for _, instr := range l.Body {
		switch instr.Op {
		case kernel.Apply, kernel.Reduce:
			each += instr.Fn.Cost()
		case kernel.Random:
			each += random
		}
	}
	return float64(each) * float64(l.Points())
}
