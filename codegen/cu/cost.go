package cu

import (
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// What a kernel is taken to reach of a card's published rates. None of these has been measured.
const (
	launchSeconds     = 2e-6 // from one kernel of a CUDA graph to the next
	trafficShare      = 0.8
	blasShare         = 0.7
	unalignedSlowdown = 3 // of cuBLAS on the tensor cores
	ownShare          = 0.5
	// From sm_90 on, the full rate takes instructions that only cuBLAS uses; mma.sync has about 60% of it.
	ownShareFromHopper = 0.3
)

// A cost is what a kernel asks of a card, but for its workspace.
type cost struct {
	launches int
	seconds  float64 // of arithmetic
	bytes    int     // read and written
}

// Seconds estimates a launch's time as a roofline: its launches, and the longer of its arithmetic
// and its traffic.
func (c Card) Seconds(k *kernel.Kernel, precision kernel.Precision) float64 {
	work := cost{launches: 1, bytes: k.Bytes()}
	if estimate := printerOf(k).cost; estimate != nil {
		work = estimate(k, c, precision)
	}
	traffic := float64(work.bytes+2*workspace(k, c.Arch)) / (trafficShare * c.bytesPerSecond)
	return float64(work.launches)*launchSeconds + max(work.seconds, traffic)
}

func loopCost(k *kernel.Kernel, c Card, _ kernel.Precision) cost {
	return cost{launches: 1, seconds: c.loopSeconds(k.Loop), bytes: k.Bytes()}
}

// productCost is that of one launch which multiplies operands like the given one.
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
		if c.Arch >= 90 && c.Arch < 120 {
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

// loopOperations takes every instruction to run at every point, once.
func loopOperations(l *kernel.Loop) float64 {
	const random = 16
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
