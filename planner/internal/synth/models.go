package synth

import (
	"math/rand/v2"
	"slices"

	"tc/planner"
)

// linear applies an in x out weight to rows of floats.
func (n *net) linear(w *param, rows, out, x int, residuals ...int) int {
	return n.product(w, 4*rows*out, float64(rows*n.bytes(w.buffer)/2), x, residuals...)
}

// Transformer trains a stack of blocks, with the given number of updates in one step. With regions,
// each block is a checkpoint region.
func Transformer(layers, updates int, regions bool) *planner.Problem {
	const rows, width, context = 4096, 768, 1024
	const stream = 4 * rows * width
	n := newNet()
	input, stem := n.buffer(stream, true), n.param(4*width*width)
	weights := make([][4]*param, layers)
	for i := range weights {
		for k, widths := range []int{3, 1, 4, 4} {
			weights[i][k] = n.param(4 * widths * width * width)
		}
	}
	for range updates {
		x := n.linear(stem, rows, width, input)
		for i, w := range weights {
			if regions {
				n.region = i + 1
			}
			qkv := n.linear(w[0], rows, 3*width, n.apply(keepInputs, stream, 0, x))
			x = n.linear(w[1], rows, width, n.apply(keepInputs|keepOutput, stream, 2*rows*context*width, qkv), x)
			hidden := n.linear(w[2], rows, 4*width, n.apply(keepInputs, stream, 0, x))
			x = n.linear(w[3], rows, width, n.apply(keepInputs, 4*stream, 0, hidden), x)
		}
		n.minimize(x)
	}
	return &n.Problem
}

// ResNet trains four groups of residual blocks. From each group to the next, activations halve and weights grow.
func ResNet(blocksPerGroup int) *planner.Problem {
	const flops = 2.4e9
	n := newNet()
	bytes, weight := 16<<20, 144<<10
	conv := func(x int) int {
		y := n.product(n.param(weight), bytes, flops, x)
		n.Ops[len(n.Ops)-1].Workspace = weight
		return n.apply(keepInputs, bytes, 0, y, n.apply(0, 512, float64(bytes), y))
	}
	x := n.buffer(bytes/20, true)
	for range 4 {
		x = conv(x)
		for range blocksPerGroup {
			x = n.apply(keepOutput, bytes, 0, conv(conv(x)), x)
		}
		bytes, weight = bytes/2, weight*4
	}
	n.minimize(x)
	return &n.Problem
}

// Recurrence makes each state, of 32 KiB, from the last two.
func Recurrence(length, updates int) *planner.Problem {
	const rows, width = 64, 128
	const state = 4 * rows * width
	n := newNet()
	weight := func(out int) *param { return n.param(4 * width * out) }
	stem, older, chooser := weight(width), weight(width), weight(2)
	branches := [][2]*param{{weight(width / 2), weight(width / 2)}, {weight(2 * width), weight(2 * width)}}
	input := n.buffer(state, true)
	for range updates {
		a := n.linear(stem, rows, width, input)
		b := n.apply(keepOutput, state, 0, a)
		for range length {
			terms := []int{n.apply(keepOutput, 4*rows*2, 0, n.linear(chooser, rows, 2, b))}
			for _, w := range branches {
				hidden := n.linear(w[0], rows, n.bytes(w[0].buffer)/4/width, b)
				terms = append(terms, n.linear(w[1], rows, width, hidden))
			}
			mixed := n.apply(keepInputs, state, 1, terms...)
			a, b = b, n.apply(keepOutput, state, 0, n.linear(older, rows, width, a, mixed, b))
		}
		n.minimize(b)
	}
	return &n.Problem
}

// Decoder is a recurrent decoder with attention. It carries four tensors from step to step, attends to an
// encoder's output that never changes, and stacks its outputs.
func Decoder(length int) *planner.Problem {
	const rows, source, f32 = 32, 107, 4
	n := newNet()
	cell, query, location := n.param(f32*848*1024), n.param(f32*256*128), n.param(f32*62*128)
	score, head := n.param(f32*128), n.param(f32*768*80)
	memory := n.linear(n.param(f32*5*512*512), rows*source, 512, n.buffer(f32*rows*source*512, true))
	keys := n.linear(n.param(f32*512*128), rows*source, 128, memory)
	h, c := n.buffer(f32*rows*256, true), n.buffer(f32*rows*256, true)
	context, seen := n.buffer(f32*rows*512, true), n.buffer(f32*rows*source, true)
	joined := n.apply(0, f32*rows*768, 0, h, context)
	var outputs []int
	for range length {
		gates := n.linear(cell, rows, 1024, joined)
		c = n.apply(keepInputs, f32*rows*256, 0, gates, c)
		h = n.apply(keepInputs, f32*rows*256, 0, gates, c)
		byLocation, byQuery := n.linear(location, rows*source, 128, seen), n.linear(query, rows, 128, h)
		energy := n.apply(keepOutput, f32*rows*source*128, 0, byLocation, byQuery, keys)
		weights := n.apply(keepOutput, f32*rows*source, 0, n.linear(score, rows*source, 1, energy))
		seen = n.apply(0, f32*rows*source, 0, seen, weights)
		context = n.apply(keepInputs, f32*rows*512, 2*rows*source*512, weights, memory)
		joined = n.apply(0, f32*rows*768, 0, h, context)
		outputs = append(outputs, n.linear(head, rows, 80, joined))
	}
	n.minimize(n.concat(outputs))
	return &n.Problem
}

// Chain is the problem that Revolve solves: equal steps, run forward and then reversed. State 0 is external. Each
// forward step costs 1 and may work in place. Each backward step runs once, reads one state, and takes no room.
func Chain(length int) *planner.Problem {
	n := &net{Problem: planner.Problem{Align: 1}}
	n.buffer(1, true)
	for i := 1; i < length; i++ {
		n.Ops = append(n.Ops, planner.Op{
			Reads: []int{i - 1}, Writes: []int{n.buffer(1, false)},
			Reuses: []planner.Alias{{Read: i - 1, Write: i}}, Cost: 1,
		})
	}
	for i := length - 1; i >= 0; i-- {
		op := planner.Op{Reads: []int{i}, Cost: 2, Once: true, Backward: true}
		if i < length-1 {
			op.After = []int{len(n.Ops) - 1}
		}
		n.Ops = append(n.Ops, op)
	}
	return &n.Problem
}

// Graph is a random graph of operations with one output each, of which all but the last are read.
func Graph(rng *rand.Rand, ops int) *planner.Problem {
	n := &net{Problem: planner.Problem{Align: 1}}
	for i := range ops {
		output := n.buffer(1+rng.IntN(16), false)
		n.Ops = append(n.Ops, planner.Op{Writes: []int{output}, Cost: float64(1 + rng.IntN(16))})
		if i > 0 {
			n.Ops[i].Reads = []int{max(0, i-1-rng.IntN(2))}
		}
	}
	for i := range ops - 1 {
		if reader := &n.Ops[i+1+rng.IntN(ops-1-i)]; !slices.Contains(reader.Reads, i) {
			reader.Reads = append(reader.Reads, i)
		}
	}
	return &n.Problem
}

// Tangle is a random problem that uses every field of planner.Op.
func Tangle(rng *rand.Rand, ops int) *planner.Problem {
	n := newNet()
	size := func() int { return rng.IntN(40) * rng.IntN(40) }
	readable := []int{n.buffer(size(), true), n.buffer(size(), true), n.buffer(size(), true)}
	for i := range ops {
		op := planner.Op{
			Cost:       float64(rng.IntN(10)),
			Once:       rng.IntN(8) == 0,
			Backward:   i > ops/2 != (rng.IntN(10) == 0), // the second half, with a few exceptions either way
			Checkpoint: i / 4 % 3,
		}
		for range rng.IntN(4) {
			at := rng.IntN(len(readable))
			if rng.IntN(2) == 0 {
				at = max(0, len(readable)-1-rng.IntN(2))
			}
			if !slices.Contains(op.Reads, readable[at]) {
				op.Reads = append(op.Reads, readable[at])
			}
		}
		for _, b := range op.Reads {
			switch rng.IntN(8) {
			case 0:
				next := n.buffer(n.bytes(b), n.Buffers[b].External)
				op.Writes = append(op.Writes, next)
				op.Overwrites = append(op.Overwrites, planner.Alias{Read: b, Write: next})
				readable = slices.DeleteFunc(readable, func(r int) bool { return r == b })
			case 1:
				next := n.buffer(n.bytes(b)>>rng.IntN(2), false)
				op.Writes = append(op.Writes, next)
				op.Reuses = append(op.Reuses, planner.Alias{Read: b, Write: next})
			}
		}
		if len(op.Writes) == 0 || rng.IntN(4) == 0 {
			op.Writes = append(op.Writes, n.buffer(size(), rng.IntN(12) == 0))
		}
		if rng.IntN(6) == 0 {
			op.Workspace = size()
		}
		if i > 0 && rng.IntN(10) == 0 {
			op.After = []int{rng.IntN(i)}
		}
		readable = append(readable, op.Writes...)
		n.Ops = append(n.Ops, op)
	}
	return &n.Problem
}
