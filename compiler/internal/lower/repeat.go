package lower

// This file lowers a graph.Loop to one operation. Its body is compiled apart, for the layouts that the loop's operands
// have, so slicing an operand copies nothing.

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// A repetition is a loop that is being lowered, or has been.
type repetition struct {
	*kernel.Iterations
	loop     graph.Loop
	frame    Frame
	operands []operand
	outputs  []Ref       // by the loop's own numbers; one on the tape has none
	slots    map[int]Ref // for each output on the tape, its place in a slot, in bytes, and its stored type
	tape     *Value
}

// An operand is one of a loop's kernel.
type operand struct {
	Ref
	shape   tensor.Shape
	written bool
}

func (r *repetition) add(ref Ref, shape tensor.Shape, written bool) int {
	r.operands = append(r.operands, operand{ref, shape, written})
	return len(r.operands) - 1
}

// findTapes marks the residuals that go on a tape: those that nothing but one backward loop reads. A loop that
// writes a tape reads none, since it may have to run again.
func (l *lowering) findTapes(nodes []*graph.Node) {
	l.taped, l.loops = map[*graph.Node][]int{}, map[*graph.Node]*repetition{}
	l.sources = map[*graph.Node]*graph.Node{}
	for _, n := range slices.Backward(nodes) {
		loop, ok := n.Op.(graph.Loop)
		if !ok || l.taped[n] != nil {
			continue
		}
		for _, x := range n.In[loop.Carries : loop.Carries+loop.Slices] {
			source := loop.ResidualOf(x)
			isFree := l.sources[n] == nil && l.taped[source] == nil
			if source != nil && l.uses[x.ID] == 1 && (isFree || l.sources[n] == source) {
				l.sources[n], l.taped[source] = source, append(l.taped[source], x.Op.(graph.Pick).Output)
			}
		}
	}
}

func (l *lowering) repeat(n *graph.Node, loop graph.Loop) Ref {
	r := &repetition{
		Iterations: &kernel.Iterations{Count: loop.Count, Reverse: loop.Reverse, Tape: -1},
		loop:       loop, frame: Frame{Carries: loop.Carries, Counters: loop.CountersInput()},
	}
	l.loops[n] = r
	op := &Op{Kind: Opaque, Iterations: r.Iterations}
	source := l.loops[l.sources[n]]
	if source != nil {
		// The loop overwrites the tape, since it does when it has to fill it again.
		whole := Ref{Value: source.tape, Strides: []int{1}}
		op.In, op.Over = []Ref{whole}, source.tape
		r.Source, r.Tape = source.Iterations, r.add(l.nextVersion(whole), source.tape.Shape, true)
	}
	body := loop.Graph()
	for i, x := range n.In {
		switch {
		case i < loop.Carries:
			l.carry(r, x)
		case i >= loop.Carries+loop.Slices:
			r.input(l.invariant(x, body, i), x.Shape, false)
		case source != nil && loop.ResidualOf(x) == l.sources[n] && source.slots[x.Op.(graph.Pick).Output].Value != nil:
			slot := source.slots[x.Op.(graph.Pick).Output]
			r.Inputs = append(r.Inputs, kernel.Port{Operand: r.Tape, Offset: slot.Offset, OnTape: true})
			r.frame.Inputs = append(r.frame.Inputs, denseHome(slot.Value.Type, kernel.InInput, i))
		case i == loop.CountersInput():
			r.input(l.dense(x), x.Shape, true)
		default:
			r.input(l.sliceable(x), x.Shape, true)
		}
	}
	l.stacks(r, body, l.taped[n])
	r.FirstReplayed = len(r.operands)
	if source != nil {
		l.replayOperands(r, source)
	}
	r.Body = l.CompileBody(body, &r.frame)

	for _, o := range r.operands {
		if o.written {
			op.Out = append(op.Out, o.Value)
		} else {
			op.In = append(op.In, o.Ref)
		}
	}
	op.Heavy = r.bind
	l.emit(op)
	return Ref{}
}

func (r *repetition) bind(k Binder) kernel.Heavy {
	for _, o := range r.operands {
		if o.written {
			k.Write(o.Ref, o.shape)
		} else {
			k.Read(o.Ref, o.shape)
		}
	}
	return &kernel.Repeat{Count: r.Count}
}

// denseHome returns a ref to a new row-major value of a body.
func denseHome(t tensor.Type, kind kernel.HomeKind, index int) Ref {
	v := &Value{Buffer: kernel.Buffer{Type: t, Op: "loop", Home: kernel.Home{Kind: kind, Index: index}}}
	return Ref{Value: v, Strides: stridesIn(t.Shape, rowMajor(len(t.Shape)))}
}

// carry adds a carry, which lives in the loop's output from the start.
func (l *lowering) carry(r *repetition, first *graph.Node) {
	carry := kernel.Carry{Bytes: first.Bytes(), Copy: l.Kernels.Intern(kernel.NewCopy(first.Type))}
	if v, known := graph.ConstValue(first); known {
		carry.Fill, carry.Value = l.Kernels.Intern(kernel.NewFill(first.Type)), Word(first.DType, v)
	} else {
		carry.From = r.add(l.widened(l.dense(first)), first.Shape, false)
	}
	out := l.newValue(first.Type, rowMajor(first.Rank()))
	out.Value.Op = "carry"
	r.frame.Inputs = append(r.frame.Inputs, denseHome(first.Type, kernel.InInput, len(r.Inputs)))
	r.Inputs = append(r.Inputs, kernel.Port{Operand: r.add(out, first.Shape, true)})
	r.Results = append(r.Results, kernel.Port{})
	r.Carries, r.outputs = append(r.Carries, carry), append(r.outputs, out)
}

// invariant returns an operand that every iteration reads whole, laid out as the body's products want it.
func (l *lowering) invariant(x *graph.Node, body *graph.Graph, field int) Ref {
	ref := l.inMemory(x)
	for _, n := range body.Nodes() {
		for i, in := range n.In {
			if graph.Is[graph.MatMul](n) && in.Op == (graph.Input{Field: field}) && l.needsDense(x, ref, i == 1) {
				return l.dense(x)
			}
		}
	}
	return ref
}

// sliceable returns an operand whose slices are a whole number of bytes apart, as those of one in blocks may not be.
func (l *lowering) sliceable(x *graph.Node) Ref {
	ref := l.inMemory(x)
	if _, within := ref.Value.DType.Locate(ref.Strides[0]); within != 0 {
		return l.widened(ref)
	}
	return ref
}

// input adds an operand that the body reads where it is: all of it, or if sliced one position of its first axis.
func (r *repetition) input(ref Ref, shape tensor.Shape, sliced bool) {
	port, d := kernel.Port{Operand: r.add(ref, shape, false)}, ref.Value.DType
	strides := ref.Strides
	if sliced {
		port.Step, _ = d.Locate(strides[0])
		strides, shape = strides[1:], shape[1:]
	}
	low, high := 0, 1 // the elements that it reaches
	for axis, stride := range strides {
		low, high = low+min(0, stride*(shape[axis]-1)), high+max(0, stride*(shape[axis]-1))
	}
	pointer, _ := d.Locate(ref.Offset)
	start, skipped := d.Locate(ref.Offset + low)
	port.Offset = start - pointer
	inner := denseHome(tensor.Type{DType: d, Shape: tensor.Shape{skipped + high - low}}, kernel.InInput, len(r.Inputs))
	inner.Offset, inner.Strides = skipped-low, strides
	inner.Value.Unaligned = ref.Value.Unaligned || (start|port.Step)%kernel.AlignedBytes != 0
	r.Inputs, r.frame.Inputs = append(r.Inputs, port), append(r.frame.Inputs, inner)
}

// stacks adds the outputs after the carries. Those listed as taped share a slot of the tape.
func (l *lowering) stacks(r *repetition, body *graph.Graph, taped []int) {
	const cacheLine = 64
	r.slots, r.frame.Results = map[int]Ref{}, make([]Ref, r.loop.Carries)
	align := kernel.AlignedBytes
	for i := r.loop.Carries; i < len(body.Results); i++ {
		result := body.Results[i].Node
		t, port, out := result.Type, kernel.Port{Bytes: result.Bytes()}, Ref{}
		if slices.Contains(taped, i) {
			if result.Rounded {
				t.DType = tensor.BF16
			}
			if t.Bytes() >= cacheLine {
				align, r.SlotBytes = cacheLine, roundUp(r.SlotBytes, cacheLine)
			}
			port.Offset, port.OnTape = r.SlotBytes, true
			r.slots[i] = Ref{Value: &Value{Buffer: kernel.Buffer{Type: t}}, Offset: r.SlotBytes}
			r.SlotBytes += roundUp(t.Bytes(), kernel.AlignedBytes)
		} else {
			shape := slices.Concat(tensor.Shape{r.Count}, t.Shape)
			out = l.newValue(tensor.Type{DType: t.DType, Shape: shape}, rowMajor(len(shape)))
			out.Value.Op, port.Operand, port.Step = "stack", r.add(out, shape, true), t.Bytes()
		}
		home := denseHome(t, kernel.InResult, i)
		home.Value.Unaligned = port.Step%kernel.AlignedBytes != 0
		r.Results, r.outputs = append(r.Results, port), append(r.outputs, out)
		r.frame.Results = append(r.frame.Results, home)
	}
	if taped == nil {
		return
	}
	r.SlotBytes = roundUp(r.SlotBytes, align)
	tape := l.newValue(tensor.Type{DType: tensor.U8, Shape: tensor.Shape{r.Count * r.SlotBytes}}, rowMajor(1))
	r.tape, tape.Value.Op = tape.Value, "tape"
	r.Tape = r.add(tape, r.tape.Shape, true)
	for _, i := range taped {
		r.Results[i].Operand = r.Tape
	}
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

// replayOperands gives a backward loop what the body of its source reads.
func (l *lowering) replayOperands(r, source *repetition) {
	r.Replayed = slices.Clone(source.Inputs)
	for i := len(source.Carries); i < len(r.Replayed); i++ {
		o := source.operands[r.Replayed[i].Operand]
		r.Replayed[i].Operand = r.add(l.current(o.Ref), o.shape, false)
	}
}
