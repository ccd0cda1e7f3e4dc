package cu

import "tc/internal/ir/kernel"

// A printer gives the source, the workspace and the cost of one kind of kernel.
type printer struct {
	print     func(*writer)
	workspace func(*kernel.Kernel, Arch) int                    // bytes of the arena; nil for none
	cost      func(*kernel.Kernel, Card, kernel.Precision) cost // nil for one launch that only moves its operands
}

// printers are by kernel.Kernel.Kind.
var printers = map[string]printer{
	"loop":           {print: (*writer).loop, cost: loopCost},
	"batch":          {print: (*writer).batch, cost: batchCost},
	"matmul":         {print: (*writer).matMul, cost: matMulCost},
	"conv":           {print: (*writer).conv, workspace: convWorkspace, cost: convCost},
	"attention":      {print: (*writer).attention, workspace: attentionWorkspace, cost: attentionCost},
	"collective":     {print: func(*writer) {}}, // it has no source: NCCL does it
	"repeat":         {print: func(*writer) {}}, // nor has a loop: the host unrolls it
	"scan":           {print: (*writer).scan},
	"scatter_add":    {print: (*writer).scatterAdd, cost: scatterCost},
	"scatter_reduce": {print: (*writer).scatterAdd, cost: scatterCost},
	"topk":           {print: (*writer).topK, workspace: topKWorkspace, cost: topKCost},
}

func printerOf(k *kernel.Kernel) printer {
	p, ok := printers[k.Kind()]
	if !ok {
		panic("CUDA has no printer for " + k.Kind())
	}
	return p
}

// workspace is the bytes of the arena that a kernel needs while it runs.
func workspace(k *kernel.Kernel, arch Arch) int {
	if bytes := printerOf(k).workspace; bytes != nil {
		return bytes(k, arch)
	}
	return 0
}
