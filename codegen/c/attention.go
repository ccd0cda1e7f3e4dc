package c

import (
	"fmt"
	"math"

	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

var attentionPrinter = printer{
	source:    func(k *kernel.Kernel) source { return planAttention(k).source(k) },
	workspace: func(k *kernel.Kernel) int { p := planAttention(k); return p.slotsBytes + p.stagedBytes },
	seconds:   func(k *kernel.Kernel) float64 { p := planAttention(k); return sharedSeconds(p.work(), p.tasks) },
}

const (
	queryGroup = 2 * widest
	keyBlock   = 64
	// attentionBytes is what a job should keep to, to stay in a core's own cache.
	attentionBytes = 384 << 10
	// fewJobs is the jobs below which a head's queries are divided, at the price of a workspace.
	fewJobs = 8
)

// An attentionPlan has the sizes that attention.h explains.
type attentionPlan struct {
	*kernel.Attention
	block, parts, jobs, tasks int
	slotsBytes, stagedBytes   int
}

func planAttention(k *kernel.Kernel) attentionPlan {
	p := attentionPlan{Attention: k.Heavy.(*kernel.Attention), block: 256, parts: 1}
	blocks := func() int { return clike.CeilDiv(p.Queries, p.block) }
	for p.block > queryGroup && (p.block >= 2*p.Queries || p.memory() > attentionBytes || p.Batch*p.Heads*blocks() < fewJobs) {
		p.block /= 2
	}
	p.jobs = p.Batch * p.Heads * blocks()
	tasks := taskCount(p.work())
	if p.Gradient {
		heads := p.Batch * p.KeyHeads
		visits := p.jobs / heads
		p.parts = min(visits, clike.CeilDiv(min(fewJobs, tasks), heads))
		p.jobs = heads * p.parts
		rounds := k.Operands[p.DK.Operand].DType == tensor.BF16 || k.Operands[p.DV.Operand].DType == tensor.BF16
		if p.parts > 1 || rounds && visits > 1 {
			p.stagedBytes = 4 * p.jobs * p.Keys * (p.Depth + p.Width)
		}
	}
	p.tasks = min(p.jobs, tasks)
	if p.memory() > ScratchBytes {
		p.tasks = min(p.tasks, fewJobs)
		p.slotsBytes = p.tasks * p.memory()
	}
	return p
}

// memory is the bytes of a k_state, at the widest vector.
func (p attentionPlan) memory() int {
	d, e := clike.CeilDiv(p.Depth, queryGroup)*queryGroup, clike.CeilDiv(p.Width, queryGroup)*queryGroup
	const ahead = 128
	shared := ahead + keyBlock*(queryGroup+d+e)
	if p.Gradient {
		return 4 * (2*shared + p.block*(3*d+2*e+2))
	}
	return 4 * (shared + p.block*(d+e+2))
}

// work is the seconds that one core takes.
func (p attentionPlan) work() float64 {
	queries, keys := clike.CeilDiv(p.Queries, widest), float64(p.Keys)
	if p.Causal {
		keys = min(keys, (keys+queryGroup)/2)
	}
	products, moves := p.Depth+p.Width, p.Depth+p.Width
	if p.Gradient {
		products, moves = 3*p.Depth+2*p.Width, 3*moves
	}
	cycles := float64(p.Batch*p.Heads*queries) * (keys*(0.55*float64(products)+8) + 16*float64(moves))
	return cycles / cyclesPerSecond
}

func (p attentionPlan) source(k *kernel.Kernel) source {
	var t text
	keep := float32(0)
	if p.Dropout < 1 {
		keep = float32(1 / (1 - float64(p.Dropout)))
	}
	t.define("HEADS", p.Heads, "KEY_HEADS", p.KeyHeads, "QUERIES", p.Queries, "KEYS", p.Keys, "DEPTH", p.Depth, "WIDTH", p.Width,
		"SCALE", floatLiteral(p.Scale), "CAUSAL", p.Causal, "DROPOUT", floatLiteral(p.Dropout), "KEEP", floatLiteral(keep),
		"LOG_SUMS", p.LogSums, "COUNTERS", p.Counters, "CALL", p.Call,
		"BLOCK", p.block, "KEY_BLOCK", keyBlock, "JOBS", p.jobs, "TASKS", p.tasks, "MEMORY_BYTES", p.memory())
	view := func(name string, v kernel.View) {
		t.define(name+"_TYPE", elementType(k.Operands[v.Operand].DType), name+"_OPERAND", v.Operand,
			name+"_BATCH", v.Strides[0], name+"_HEAD", v.Strides[1], name+"_ROW", v.Strides[2])
	}
	view("Q", p.Q)
	view("K", p.K)
	view("V", p.V)
	view("OUT", p.Out)
	if p.Mask != nil {
		d := k.Operands[p.Mask.Operand].DType
		view("MASK", *p.Mask)
		t.define("MASK_KEY", p.Mask.Strides[3], "MASK_IS_BOOL", d == tensor.Bool, "MASK_ACCESS(how)", "how##_"+d.String())
	}
	t.paste("attention.h")
	phases := []phase{{"k_run", "TASKS"}}
	if !p.Gradient {
		t.paste("attention_forward.h")
		return source{text: t.String(), phases: phases}
	}
	view("DOUT", p.DOut)
	view("DQ", p.DQ)
	view("DK", p.DK)
	view("DV", p.DV)
	t.define("PARTS", p.parts, "STAGED", p.stagedBytes > 0, "SLOTS_BYTES", p.slotsBytes)
	t.paste("attention_backward.h")
	if p.stagedBytes > 0 {
		phases = append(phases, phase{"k_gather", "TASKS"})
	}
	return source{text: t.String(), phases: phases}
}

func floatLiteral(x float32) string {
	if math.IsInf(float64(x), 0) || x != x {
		return fmt.Sprintf("float_of_bits(%#x)", math.Float32bits(x))
	}
	return fmt.Sprintf("(%xf)", x)
}
