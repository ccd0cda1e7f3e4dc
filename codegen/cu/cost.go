package cu

import (
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// What a kernel is taken to reach of a card's published rates. None of these has been measured.
const (
	launchSeconds = 2e-6 // from one kernel of a CUDA graph to the next
	trafficShare  = 0.8
	blasShare     = 0.7
	ownShare      = 0.5
	// From sm_90 on, the full rate takes instructions that only cuBLAS uses; mma.sync has about 60% of it.
	ownShareFromHopper = 0.3
)

// Seconds estimates a launch's time as a roofline: its launches, and the longer of its arithmetic
// and its traffic.
func (c Card) Seconds(k *kernel.Kernel, precision kernel.Precision) float64 {
	launches, work := 1.0, c.loopSeconds(k.Loop)
	product := func(operand int, byBlas bool) float64 {
		return k.Heavy.FLOPs() / c.productRate(k.Operands[operand].DType, precision, byBlas)
	}
	bytes := k.Bytes() + 2*workspace(k, c.Arch)
	switch heavy := k.Heavy.(type) {
	case *kernel.Batch:
		work = float64(heavy.Sets) * c.loopSeconds(heavy.Of.Loop)
	case *kernel.MatMul:
		_, byBlas := callBlas(k, precision, c.Arch)
		work += product(heavy.A.Operand, byBlas)
	case *kernel.Conv:
		work += product(heavy.First, false)
		if heavy.Makes == graph.Filter || newConvolution(heavy).repacks() {
			launches++
		}
	case *kernel.Attention:
		work = product(heavy.Q.Operand, false)
		if heavy.Gradient && !tileAttention(k, heavy, c.Arch).wholeHeads {
			launches, work = 2, work*7/5 // both launches make the scores and the gradient by the weights
		}
	case *kernel.ScatterAdd:
		bytes = 3 * heavy.Shape.Elements() * tensor.F32.Size() // the rest of the table is not touched
	case *kernel.TopK:
		byRounds, byRanks := topKSeconds(heavy)
		work = min(byRounds, byRanks)
	}
	return launches*launchSeconds + max(work, float64(bytes)/(trafficShare*c.bytesPerSecond))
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
