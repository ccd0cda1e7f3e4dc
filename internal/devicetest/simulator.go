package devicetest

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"time"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/internal/ir/tensor"
	"tc/internal/runtime/device"
)

// Simulate opens a device that interprets a launch list's kernels in Go. It needs no C compiler, so the passes
// and the planner can be tested on many programs. It is also the reference for what a kernel means. It panics
// if a kernel goes outside an operand's stated range.
func Simulate(p *launch.Program) (device.Device, error) {
	s := &simulator{program: p, arena: make([]byte, p.Arena), away: make([]byte, p.Offloaded)}
	for _, c := range p.Constants {
		copy(s.arena[c.Offset:], c.Data)
	}
	return s, nil
}

type simulator struct {
	program *launch.Program
	arena   []byte
	away    []byte     // the second space
	waiting [][][]byte // the results of each step that has not been collected

	kernel *kernel.Kernel // being run
	launch *launch.Launch
}

func (s *simulator) Write(v, offset int, data []byte) error {
	copy(s.variable(v)[offset:], data)
	return nil
}

func (s *simulator) Read(v, offset int, into []byte) error {
	copy(into, s.variable(v)[offset:])
	return nil
}

func (s *simulator) variable(number int) []byte {
	if v := s.program.Vars[number]; v.Offloaded {
		return s.away[v.Offset:]
	}
	return s.arena[s.program.Vars[number].Offset:]
}

// transfer spoils a copy's target at its start, and makes the copy only at its wait.
func (s *simulator) transfer(l *launch.Launch, d launch.Direction) {
	for _, t := range l.Around(d) {
		to, from := s.arena[t.Offset:][:t.Bytes], s.away[t.Away:][:t.Bytes]
		if d == launch.Out {
			to, from = from, to
		}
		if !t.Wait {
			from = bytes.Repeat([]byte{0xff}, t.Bytes)
		}
		copy(to, from)
	}
}

func (s *simulator) Waited() time.Duration { return 0 }

func (s *simulator) Close() error { return nil }

func (s *simulator) Collect() (results [][]byte, _ error) {
	results, s.waiting = s.waiting[0], s.waiting[1:]
	return results, nil
}

func (s *simulator) Peek(offset int, into []byte) error {
	copy(into, s.arena[offset:])
	return nil
}

func (s *simulator) Poke(offset int, data []byte) error {
	copy(s.arena[offset:], data)
	return nil
}

func (s *simulator) Submit(routine int, count graph.Count, inputs [][]byte) error {
	return s.Step(routine, count, inputs, func(int, time.Duration) {})
}

func (s *simulator) Step(routine int, count graph.Count, inputs [][]byte, visit func(int, time.Duration)) error {
	r := s.program.Routines[routine]
	for i := r.In.Offset; i < len(s.arena); i++ {
		s.arena[i] = 0xff // NaNs, to expose a read of memory that was never written
	}
	count.Put(s.arena[r.Counters.Offset:])
	for i, slot := range r.Inputs {
		copy(s.arena[slot.Offset:][:slot.Bytes], inputs[i])
	}
	for i := range r.Launches {
		s.transfer(&r.Launches[i], launch.In)
		for l := range r.Launches[i].Unrolled() {
			s.run(s.program.Kernels[l.Kernel], *l)
		}
		s.transfer(&r.Launches[i], launch.Out)
		visit(i, 0)
	}
	var results [][]byte
	for _, slot := range r.Results {
		results = append(results, bytes.Clone(s.arena[slot.Offset:][:slot.Bytes]))
	}
	s.waiting = append(s.waiting, results)
	return nil
}

func (s *simulator) run(k *kernel.Kernel, l launch.Launch) {
	if batch, ok := k.Heavy.(*kernel.Batch); ok {
		// Last to first, to expose a set that wrongly depends on an earlier one.
		sets := slices.Collect(slices.Chunk(l.Operands, len(batch.Of.Operands)))
		for _, operands := range slices.Backward(sets) {
			s.run(batch.Of, launch.Launch{Operands: operands, Scalars: l.Scalars})
		}
		return
	}
	s.kernel, s.launch = k, &l
	product := s.heavy()
	if k.Loop != nil {
		s.loop(product)
	}
}

// element returns an operand's block that has an element, as a tensor, and the element's position in that.
func (s *simulator) element(operand, at int) (tensor.Tensor, int) {
	o, pointer := s.kernel.Operands[operand], s.launch.Operands[operand]
	at += o.First
	if at < o.Low || at >= o.High || o.Aligned && pointer%kernel.AlignedBytes != 0 {
		panic(fmt.Sprintf("element %d of operand %d at byte %d is not as stated in %v",
			at, operand, pointer, s.kernel))
	}
	offset, position := o.DType.Locate(at)
	block := s.arena[pointer+offset:][:o.DType.Bytes(1)]
	return tensor.Tensor{Type: tensor.Type{DType: o.DType}, Data: block}, position
}

func (s *simulator) load(operand, at int) float64 {
	block, position := s.element(operand, at)
	return block.At(position)
}

func (s *simulator) store(operand, at int, v float64) {
	block, position := s.element(operand, at)
	block.Set(position, v)
}

func (s *simulator) counters(operand int) []byte {
	return s.arena[s.launch.Operands[operand]:][:graph.CountType.Bytes()]
}

func dot(strides, index []int) (at int) {
	for axis, stride := range strides {
		at += stride * index[axis]
	}
	return at
}

// each sets the given axes of index to each of their positions in turn.
func each(index []int, shape tensor.Shape, axes []int, visit func()) {
	if len(axes) == 0 {
		visit()
		return
	}
	for i := range shape[axes[0]] {
		index[axes[0]] = i
		each(index, shape, axes[1:], visit)
	}
	index[axes[0]] = 0
}

// loop runs the kernel's loop, section by section for each row. product is the result of its heavy operation.
func (s *simulator) loop(product tensor.Tensor) {
	l := s.kernel.Loop
	var shape tensor.Shape
	var rows, reduced []int
	for i, axis := range l.Axes {
		shape = append(shape, axis.Size)
		if axis.Reduced {
			reduced = append(reduced, i)
		} else {
			rows = append(rows, i)
		}
	}
	index, dense, sections := make([]int, len(shape)), shape.Strides(), l.Sections()
	values := make([]float64, len(l.Body)) // of each instruction
	run := func(instrs []int) {
		for _, i := range instrs {
			if l.Body[i].Op == kernel.Product {
				values[i] = product.At(dot(dense, index))
			} else {
				values[i] = s.execute(&l.Body[i], values[i], values, index)
			}
		}
	}
	each(index, shape, rows, func() {
		for i, instr := range l.Body {
			values[i] = instr.Fn.Identity(instr.DType)
		}
		for _, section := range sections {
			run(section.Row)
			each(index, shape, reduced, func() { run(section.Sweep) })
		}
	})
}

// execute runs one instruction at a point of the loop. total is what a Reduce has accumulated so far.
func (s *simulator) execute(instr *kernel.Instr, total float64, values []float64, index []int) float64 {
	var x [3]float64
	for i, arg := range instr.Args {
		x[i] = values[arg]
	}
	at := dot(instr.Strides, index)
	switch instr.Op {
	case kernel.Load:
		return s.load(instr.Operand, at)
	case kernel.Gather:
		return s.load(instr.Operand, at+instr.Step*min(max(int(x[0]), 0), instr.Size-1))
	case kernel.Scalar:
		if word := s.launch.Scalars[instr.Scalar]; instr.DType == tensor.F32 {
			return float64(math.Float32frombits(uint32(word)))
		}
		fallthrough
	case kernel.Index:
		return float64(int32(s.launch.Scalars[instr.Scalar]) + int32(at))
	case kernel.UpperIndex:
		return float64((int(s.launch.Scalars[instr.Scalar]) + at) >> 32)
	case kernel.Random:
		key := graph.RandomKey(tensor.As[uint32](s.counters(instr.Operand)), s.launch.Scalars[instr.Scalar])
		return float64(graph.Uniform(key, uint64(uint32(int32(x[0])))|uint64(x[1])<<32))
	case kernel.Apply:
		return instr.Fn.Value(instr.DType, x[0], x[1], x[2])
	case kernel.Reduce:
		return instr.Fn.Value(instr.DType, total, x[0], 0)
	}
	s.store(instr.Operand, at, x[0])
	return 0
}

// walk visits a view's elements in row-major order. A view without strides is dense.
func walk(view kernel.View, shape tensor.Shape, visit func(i, at int)) {
	if view.Strides == nil {
		view.Strides = shape.Strides()
	}
	index, axes, i := make([]int, len(shape)), make([]int, len(shape)), 0
	for axis := range axes {
		axes[axis] = axis
	}
	each(index, shape, axes, func() {
		visit(i, dot(view.Strides, index))
		i++
	})
}

// blank is a dense tensor of zeros, of the type that a view's elements have once loaded.
func (s *simulator) blank(view kernel.View, shape ...int) tensor.Tensor {
	return tensor.New(tensor.Type{DType: s.kernel.Operands[view.Operand].DType.Computed(), Shape: shape})
}

func (s *simulator) read(view kernel.View, shape ...int) tensor.Tensor {
	t := s.blank(view, shape...)
	walk(view, shape, func(i, at int) { t.Set(i, s.load(view.Operand, at)) })
	return t
}

// compute runs a primitive's reference, and stores each result through its view.
func (s *simulator) compute(op graph.Computer, in []tensor.Tensor, views []kernel.View, shapes ...tensor.Shape) {
	out := make([]tensor.Tensor, len(views))
	for i, view := range views {
		out[i] = s.blank(view, shapes[i]...)
	}
	op.Compute(in, out)
	for k, view := range views {
		walk(view, shapes[k], func(i, at int) { s.store(view.Operand, at, out[k].At(i)) })
	}
}

// heavy runs the kernel's heavy operation, and returns the product if a loop takes it.
func (s *simulator) heavy() (product tensor.Tensor) {
	type tensors = []tensor.Tensor
	dense := func(operand int) kernel.View { return kernel.View{Operand: operand} }
	switch h := s.kernel.Heavy.(type) {
	case *kernel.MatMul:
		with := func(sizes ...int) tensor.Shape { return slices.Concat(h.Batch, sizes) }
		product = s.blank(h.A, with(h.M, h.N)...)
		a, b := s.read(h.A, with(h.M, h.K)...), s.read(h.B, with(h.K, h.N)...)
		if h.Rounds {
			a, b = a.To(tensor.BF16).To(tensor.F32), b.To(tensor.BF16).To(tensor.F32)
		}
		graph.MatMul{}.Compute(tensors{a, b}, tensors{product})
	case *kernel.Conv:
		parts := []tensor.Shape{h.Image, h.Filter, h.Features}
		product = s.blank(dense(h.First), parts[h.Makes]...)
		parts = slices.Delete(parts, int(h.Makes), int(h.Makes)+1)
		h.Compute(tensors{s.read(dense(h.First), parts[0]...), s.read(dense(h.Second), parts[1]...)}, tensors{product})
	case *kernel.Attention:
		s.attention(h)
	case *kernel.Standalone:
		var in tensors
		for _, t := range h.In {
			in = append(in, s.read(t.View, t.Shape...))
		}
		var views []kernel.View
		var shapes []tensor.Shape
		for _, t := range h.Out {
			views, shapes = append(views, t.View), append(shapes, t.Shape)
		}
		s.compute(h.Op, in, views, shapes...)
	}
	return product
}

func (s *simulator) attention(h *kernel.Attention) {
	op := graph.Attention{Scale: h.Scale, Dropout: h.Dropout, Causal: h.Causal, Masked: h.Mask != nil}
	counters := tensor.New(graph.CountType)
	if h.Dropout > 0 {
		counters.Data, op.Call = s.counters(h.Counters), s.launch.Scalars[h.Call]
		op.Draws = h.Draws
		op.Draws.First = int(s.launch.Scalars[h.FirstDraw])
	}
	in := []tensor.Tensor{
		s.read(h.Q, h.Batch, h.Heads, h.Queries, h.Depth), s.read(h.K, h.Batch, h.KeyHeads, h.Keys, h.Depth),
		s.read(h.V, h.Batch, h.KeyHeads, h.Keys, h.Width), counters,
	}
	if op.Masked {
		in = append(in, s.read(*h.Mask, h.Batch, h.Heads, h.Queries, h.Keys))
	}
	byRow := func(v kernel.View) kernel.View { // from [B, H, T, E] to [B, T, H, E]
		return kernel.View{Operand: v.Operand, Strides: []int{v.Strides[0], v.Strides[2], v.Strides[1], v.Strides[3]}}
	}
	result := tensor.Shape{h.Batch, h.Queries, h.Heads, h.Width}
	logSums := tensor.Shape{h.Batch, h.Heads, h.Queries, h.LogSumParts(s.kernel)}
	if !h.Gradient {
		s.compute(op, in, []kernel.View{byRow(h.Out), {Operand: h.LogSums}}, result, logSums)
		return
	}
	in = append(in,
		s.read(byRow(h.Out), result...),
		s.read(kernel.View{Operand: h.LogSums}, logSums...),
		s.read(byRow(h.DOut), result...))
	s.compute(graph.AttentionGrad{Attention: op}, in, []kernel.View{byRow(h.DQ), byRow(h.DK), byRow(h.DV)},
		tensor.Shape{h.Batch, h.Queries, h.Heads, h.Depth},
		tensor.Shape{h.Batch, h.Keys, h.KeyHeads, h.Depth},
		tensor.Shape{h.Batch, h.Keys, h.KeyHeads, h.Width})
}
