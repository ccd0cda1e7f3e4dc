// Package synth makes planning problems in the shapes that the compiler produces, for tests.
package synth

import (
	"slices"

	"tc/planner"
)

// A net records a forward pass, and derives the backward pass and the updates from it.
type net struct {
	planner.Problem
	tape    []layer
	region  int
	params  []*param
	rate    int // the learning rate, made just before the first update
	updates []planner.Op
}

// A param is a weight.
type param struct {
	buffer int // its current version
	uses   int // in this forward pass
	sum    int // the buffer of its gradient so far, or absent
}

// A layer is a forward operation, as the backward pass needs it.
type layer struct {
	inputs, saved []int
	output        int
	weight        *param
	cost          float64
}

const absent = -1

// costPerByte is the cost of writing a byte, where one arithmetic operation costs 1.
const costPerByte = 4

func newNet() *net { return &net{Problem: planner.Problem{Align: 64}} }

func (n *net) buffer(bytes int, external bool) int {
	n.Buffers = append(n.Buffers, planner.Buffer{Bytes: bytes, External: external})
	return len(n.Buffers) - 1
}

func (n *net) bytes(b int) int { return n.Buffers[b].Bytes }

func (n *net) param(bytes int) *param {
	p := &param{buffer: n.buffer(bytes, true), sum: absent}
	n.params = append(n.params, p)
	return p
}

// emit adds an operation with one new output, and charges it for the bytes that it moves.
func (n *net) emit(op planner.Op, bytes int) int {
	out := n.buffer(bytes, false)
	op.Reads = slices.Compact(slices.Sorted(slices.Values(op.Reads)))
	op.Writes = append(op.Writes, out)
	op.Cost += costPerByte * float64(bytes)
	op.Checkpoint = n.region
	for _, aliases := range [][]planner.Alias{op.Reuses, op.Overwrites} {
		for i := range aliases {
			aliases[i].Write = out
		}
	}
	n.Ops = append(n.Ops, op)
	return out
}

// product applies a weight to x and adds the residuals.
func (n *net) product(w *param, bytes int, flops float64, x int, residuals ...int) int {
	inputs := append([]int{x}, residuals...)
	out := n.emit(planner.Op{Reads: append([]int{w.buffer}, inputs...), Cost: flops}, bytes)
	w.uses++
	n.tape = append(n.tape, layer{inputs: inputs, output: out, weight: w, cost: flops})
	return out
}

// What the gradient of an operation without weights reads.
const (
	keepInputs = 1 << iota
	keepOutput
)

// apply adds an operation without weights. keep says what its gradient reads. With no flops it is elementwise,
// and may work in place.
func (n *net) apply(keep, bytes int, flops float64, inputs ...int) int {
	op := planner.Op{Reads: inputs, Cost: flops}
	if flops == 0 && n.bytes(inputs[0]) >= bytes {
		op.Reuses = []planner.Alias{{Read: inputs[0]}}
	}
	l := layer{inputs: inputs, output: n.emit(op, bytes), cost: flops}
	if keep&keepInputs != 0 {
		l.saved = slices.Clone(inputs)
	}
	if keep&keepOutput != 0 {
		l.saved = append(l.saved, l.output)
	}
	n.tape = append(n.tape, l)
	return l.output
}

// concat joins parts by a chain of overwrites.
func (n *net) concat(parts []int) int {
	bytes := len(parts) * n.bytes(parts[0])
	whole := n.emit(planner.Op{Reads: parts[:1]}, bytes)
	for _, part := range parts[1:] {
		whole = n.emit(planner.Op{Reads: []int{whole, part}, Overwrites: []planner.Alias{{Read: whole}}}, bytes)
		n.Ops[len(n.Ops)-1].Cost = costPerByte * float64(n.bytes(part))
	}
	n.tape = append(n.tape, layer{inputs: parts, output: whole})
	return whole
}

// accumulate adds a term to a running sum, in place.
func (n *net) accumulate(sum, bytes int, flops float64, reads ...int) int {
	op := planner.Op{Reads: reads, Cost: flops, Once: true, Backward: true}
	if sum != absent {
		op.Reads, op.Reuses = append(op.Reads, sum), []planner.Alias{{Read: sum}}
	}
	return n.emit(op, bytes)
}

// minimize differentiates the tape. It leaves all updates to the end, and fuses the gradient of a
// weight that is used once into its update.
func (n *net) minimize(y int) {
	n.region, n.rate = 0, n.buffer(4, false)
	n.updates = []planner.Op{{Writes: []int{n.rate}, Cost: 1, Once: true, Backward: true}}
	grads := slices.Repeat([]int{absent}, len(n.Buffers))
	grads[y] = n.accumulate(absent, n.bytes(y), 0, y)
	for _, l := range slices.Backward(n.tape) {
		dy := grads[l.output]
		if dy == absent {
			continue
		}
		for i, x := range l.inputs {
			reads, flops := append([]int{dy}, l.saved...), l.cost
			if l.weight != nil && i == 0 {
				reads = append(reads, l.weight.buffer)
			} else if l.weight != nil {
				flops = 0
			}
			if !n.Buffers[x].External {
				grads[x] = n.accumulate(grads[x], n.bytes(x), flops, reads...)
			}
		}
		if w := l.weight; w != nil && w.uses == 1 {
			n.update(w, l.cost, dy, l.inputs[0])
		} else if w != nil {
			w.sum = n.accumulate(w.sum, n.bytes(w.buffer), l.cost, dy, l.inputs[0])
		}
	}
	for _, w := range n.params {
		if w.sum != absent {
			n.update(w, 0, w.sum)
		}
		w.uses, w.sum = 0, absent
	}
	n.Ops, n.tape = append(n.Ops, n.updates...), nil
}

func (n *net) update(w *param, flops float64, reads ...int) {
	next := n.buffer(n.bytes(w.buffer), true)
	n.updates = append(n.updates, planner.Op{
		Reads: append(reads, w.buffer, n.rate), Writes: []int{next},
		Overwrites: []planner.Alias{{Read: w.buffer, Write: next}},
		Cost:       flops + 3*costPerByte*float64(n.bytes(next)), Once: true, Backward: true,
	})
	w.buffer = next
}
