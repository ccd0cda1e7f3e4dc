package cu

import (
	"tc/internal/graph"
	"tc/internal/kernel"
	"tc/internal/tensor"
)

// An A100's published rates. None of this has been measured; the planner needs only the ratios.
const (
	launchSeconds       = 2e-6
	bytesPerSecond      = 1.5e12
	operationsPerSecond = 9.7e12 // an FMA is one
	bf16PerSecond       = 312e12 // FLOPs of the tensor cores

	// The share of a peak that a product is taken to reach.
	blasShare, ownShare = 0.8, 0.5
)

// seconds is a roofline: the launches, and the longer of the arithmetic and the traffic.
func seconds(k *kernel.Kernel, arch Arch) float64 {
	launches, work := 1.0, 0.0
	if k.Loop != nil {
		work = loopOperations(k.Loop) / operationsPerSecond
	}
	product := func(operand int, share float64) float64 {
		if k.Operands[operand].DType == tensor.BF16 && arch.TensorCores() {
			return k.Heavy.FLOPs() / (share * bf16PerSecond)
		}
		return k.Heavy.FLOPs() / (share * 2 * operationsPerSecond)
	}
	bytes := k.Bytes() + 2*workspace(k)
	switch heavy := k.Heavy.(type) {
	case *kernel.MatMul:
		share := ownShare
		if _, ok := callBlas(k, kernel.F32, arch); ok {
			share = blasShare
		}
		work += product(heavy.A.Operand, share)
	case *kernel.Conv:
		if work += product(heavy.First, ownShare); heavy.Makes == graph.Filter || newConvolution(heavy).repacks() {
			launches++
		}
	case *kernel.Attention:
		if work = product(heavy.Q.Operand, ownShare); heavy.Gradient {
			launches, work = 2, work*7/5 // both launches make the scores and the gradient by the weights
		}
	case *kernel.ScatterAdd:
		bytes = 3 * heavy.Shape.Elements() * tensor.F32.Size() // the rest of the table is not touched
	case *kernel.TopK:
		byRounds, byRanks := topKSeconds(heavy)
		work = min(byRounds, byRanks)
	}
	return launches*launchSeconds + max(work, float64(bytes)/bytesPerSecond)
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
