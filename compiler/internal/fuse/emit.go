package fuse

// This file writes a group of operations as a kernel.

import (
	"slices"

	"tc/compiler/internal/lower"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// operands collects a kernel's arguments. It is a lower.Binder.
type operands struct {
	operands []kernel.Operand
	refs     []lower.Ref
	scalars  []uint64
}

func (o *operands) Read(r lower.Ref, shape tensor.Shape) kernel.View  { return o.bind(r, shape, false) }
func (o *operands) Write(r lower.Ref, shape tensor.Shape) kernel.View { return o.bind(r, shape, true) }

func (o *operands) Scalar(word uint64) int {
	o.scalars = append(o.scalars, word)
	return len(o.scalars) - 1
}

// bind adds an operand for a ref, with the range of elements that it reaches.
func (o *operands) bind(r lower.Ref, shape tensor.Shape, written bool) kernel.View {
	d := r.Value.DType
	if written && d.InBlocks() { // as codes, or as scales
		d = r.Value.Def.DType
	}
	offset, first := d.Locate(r.Offset)
	operand := kernel.Operand{DType: d, Written: written, First: first, Low: first, High: first + 1}
	for axis, stride := range r.Strides {
		operand.Low += min(0, stride*(shape[axis]-1))
		operand.High += max(0, stride*(shape[axis]-1))
	}
	// Alignment is promised only where a vector could use it, so that more kernels are equal.
	fillsVector := slices.Contains(r.Strides, 1) && d.Bytes(operand.High) >= kernel.AlignedBytes && !d.InBlocks()
	operand.Aligned = fillsVector && !r.Value.Unaligned && offset%kernel.AlignedBytes == 0
	o.operands, o.refs = append(o.operands, operand), append(o.refs, r)
	return kernel.View{Operand: len(o.operands) - 1, Strides: r.Strides}
}

// A loopWriter turns a group's operations into a loop's body.
type loopWriter struct {
	*group
	operands
	counters *lower.Value
	shape    tensor.Shape
	body     []kernel.Instr
	leaves   []leaf
	made     []*lower.Value // the results of the operations so far
	madeAt   []int          // the instruction of each
}

// A leaf is a value or a generator that the body has already read.
type leaf struct {
	ref   lower.Ref
	instr int
}

// add appends an instruction, unless it repeats an earlier computation.
func (w *loopWriter) add(instr kernel.Instr) int {
	if instr.Op == kernel.Apply || instr.Op == kernel.Reduce {
		for i := range w.body {
			old := &w.body[i]
			sameOperation := old.Op == instr.Op && old.Fn == instr.Fn && old.DType == instr.DType
			if sameOperation && slices.Equal(old.Args, instr.Args) {
				return i
			}
		}
	}
	w.body = append(w.body, instr)
	return len(w.body) - 1
}

// restate returns a ref of op with its strides along the kernel's axes.
func (w *loopWriter) restate(r lower.Ref, op *lower.Op) lower.Ref {
	r.Strides = w.axes.restate(r.Strides, op.Axes)
	return r
}

// operand returns the instruction that holds operand i of op, and adds a load if there is none yet.
func (w *loopWriter) operand(op *lower.Op, i int) int {
	if made := slices.Index(w.made, op.In[i].Value); made >= 0 {
		if op.In[i].Value.Def.Rounds { // so it has the value that a reader of its memory would get
			round := kernel.Instr{Op: kernel.Apply, Fn: graph.Round, DType: tensor.F32, Args: []int{w.madeAt[made]}}
			return w.add(round)
		}
		return w.madeAt[made]
	}
	r := w.restate(op.In[i], op)
	if op.Stage == graph.Update && r.Value == nil && graph.Is[graph.Const](r.Generator) {
		// Each use gets an argument of its own. Otherwise a learning rate that happens to equal another
		// constant, such as 1 - beta1, would make another kernel, which would have to be compiled.
		return w.generate(r)
	}
	for _, l := range w.leaves {
		sameSource := l.ref.Value == r.Value && l.ref.Generator == r.Generator
		if sameSource && l.ref.Offset == r.Offset && slices.Equal(l.ref.Strides, r.Strides) {
			return l.instr
		}
	}
	var instr int
	if r.Value != nil {
		instr = w.add(kernel.Instr{Op: kernel.Load, DType: r.Value.DType.Computed(), View: w.Read(r, w.shape)})
	} else {
		instr = w.generate(r)
	}
	w.leaves = append(w.leaves, leaf{r, instr})
	return instr
}

// generate adds the instructions that compute a constant, an index or a random number.
func (w *loopWriter) generate(r lower.Ref) int {
	d := r.Generator.DType
	if c, ok := r.Generator.Op.(graph.Const); ok {
		return w.add(kernel.Instr{Op: kernel.Scalar, DType: d, Scalar: w.Scalar(lower.Word(d, c.Value()))})
	}
	index := w.add(kernel.Instr{
		Op: kernel.Index, DType: tensor.I32,
		Scalar: w.Scalar(uint64(r.Offset)), View: kernel.View{Strides: r.Strides},
	})
	random, ok := r.Generator.Op.(graph.Random)
	if !ok {
		return index
	}
	position := []int{index}
	if r.Generator.Shape.Elements() > 1<<32 {
		upper := w.body[index]
		upper.Op = kernel.UpperIndex
		position = append(position, w.add(upper))
	}
	counters := w.Read(lower.Ref{Value: w.counters, Strides: []int{1}}, w.counters.Shape).Operand
	return w.add(kernel.Instr{
		Op: kernel.Random, DType: d, Args: position,
		Scalar: w.Scalar(random.Call), View: kernel.View{Operand: counters},
	})
}

// compute adds the instructions of an operation, and returns the one that holds its result.
func (w *loopWriter) compute(op *lower.Op) int {
	instr := kernel.Instr{DType: op.DType, Fn: op.Fn}
	switch op.Kind {
	case lower.Copy:
		return w.operand(op, 0)
	case lower.Product:
		instr.Op = kernel.Product
		return w.add(instr)
	case lower.Gather:
		instr.Op, instr.Args, instr.Step, instr.Size = kernel.Gather, []int{w.operand(op, 1)}, op.Step, op.Size
		instr.View = w.Read(w.restate(op.In[0], op), w.shape)
		table, reach := &w.operands.operands[instr.Operand], op.Step*(op.Size-1)
		table.Low, table.High = table.Low+min(0, reach), table.High+max(0, reach)
		return w.add(instr)
	case lower.Reduce:
		instr.Op = kernel.Reduce
	default:
		instr.Op = kernel.Apply
	}
	instr.Args = make([]int, len(op.In))
	for i := range op.In {
		instr.Args[i] = w.operand(op, i)
	}
	return w.add(instr)
}

// kernelOf returns the set's kernel for a group that stores the given values, and leaves its arguments in w.
// Most kernels are in the set already, so w reuses its slices from one call to the next.
func (w *loopWriter) kernelOf(g *group, outputs []*lower.Value, kernels *kernel.Set) *kernel.Kernel {
	w.group, w.shape, w.body = g, w.shape[:0], w.body[:0]
	w.leaves, w.made, w.madeAt = w.leaves[:0], w.made[:0], w.madeAt[:0]
	w.operands = operands{w.operands.operands[:0], w.refs[:0], w.scalars[:0]}
	k := &kernel.Kernel{}
	if g.heavy != nil {
		k.Heavy, k.Full = g.heavy.Heavy(&w.operands), g.heavy.Full
	}
	if g.heavy == nil || g.heavy.Kind == lower.Product {
		for _, axis := range g.axes {
			w.shape = append(w.shape, axis.Size)
		}
		for _, op := range g.ops {
			w.madeAt = append(w.madeAt, w.compute(op))
			w.made = append(w.made, op.Out[0])
		}
		for _, v := range outputs {
			value := w.madeAt[slices.Index(w.made, v)]
			dest := w.Write(w.restate(v.Def.Dest, v.Def), w.shape)
			w.add(kernel.Instr{Op: kernel.Store, DType: v.Def.DType, Args: []int{value}, View: dest})
		}
		k.Loop = &kernel.Loop{Axes: g.axes, Body: w.body}
	}
	k.Operands, k.Scalars = w.operands.operands, len(w.scalars)
	known := kernels.Intern(k)
	if known == k { // the set now owns these slices
		w.body, w.operands.operands = nil, nil
	}
	return known
}
