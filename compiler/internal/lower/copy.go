package lower

// This file has the copies that lowering adds, and the operations that write in place.

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// copyInto copies from one ref to another. over is the version that the copy overwrites, or nil.
func (l *lowering) copyInto(to, from Ref, shape tensor.Shape, over *Value) {
	l.store(&Op{Kind: Copy, In: []Ref{from}, Dest: to, Over: over}, shape)
}

// store emits a loop whose destination is already chosen. The loop follows the source's order of axes if both
// have the same innermost axis, since it can then fuse with the kernel that makes the source.
func (l *lowering) store(op *Op, shape tensor.Shape) {
	order := op.Dest.order()
	if from := op.In[len(op.In)-1]; from.covers(shape) {
		if axis := slices.Index(from.Strides, 1); axis >= 0 && op.Dest.Strides[axis] == 1 {
			order = from.order()
		}
	}
	op.arrange(shape, 0, order)
	l.emit(op)
}

// copyOf returns a ref to a new copy, of type t, with its axes in the given order.
func (l *lowering) copyOf(from Ref, t tensor.Type, order []int) Ref {
	to := l.newValue(t, order)
	to.Value.Op = "copy"
	fromForward := from.Value != nil && (from.Value.Stage == graph.Forward || from.Value.Clone)
	to.Value.Clone = l.node.Stage == graph.Backward && fromForward
	l.copyInto(to, from, t.Shape, nil)
	return to
}

// dense returns a ref to n in row-major order, in memory.
func (l *lowering) dense(n *graph.Node) Ref {
	r := l.ref(n)
	if r.Value != nil && slices.Equal(r.Strides, stridesIn(n.Shape, rowMajor(n.Rank()))) {
		return r
	}
	key := copyKey{node: n}
	if r.Value == nil || r.Value.Home.Kind != kernel.Temporary {
		key.phase = l.node.Phase
	}
	if _, ok := l.copies[key]; !ok {
		l.copies[key] = l.copyOf(r, copiedType(n, r), rowMajor(n.Rank()))
	}
	return l.copies[key]
}

// inMemory returns a ref to n that reads memory. A generator is stored first, with size 1 on each axis along
// which it does not vary.
func (l *lowering) inMemory(n *graph.Node) Ref {
	r := l.ref(n)
	if r.Value != nil {
		return r
	}
	t := tensor.Type{DType: n.DType, Shape: slices.Clone(n.Shape)}
	for axis, stride := range r.Strides {
		if stride == 0 {
			t.Shape[axis] = 1
		}
	}
	return l.copyOf(r, t, rowMajor(n.Rank()))
}

// owned returns a ref to all of a value that equals n, and that only the caller will ever read, so that the
// caller may overwrite it. If n's own value will not do, it is a copy with its axes in the given order.
func (l *lowering) owned(n *graph.Node, order []int) Ref {
	r := l.ref(n)
	if l.isExclusive(n, r) && r.Value.DType == n.DType &&
		(r.Value.Def == nil || len(r.Value.Def.Out) == 1 && r.Value.Def.Out[0] == r.Value) {
		return r
	}
	return l.copyOf(r, n.Type, order)
}

// isExclusive reports whether n, which is at r, is all of a value that only the node being lowered reads.
func (l *lowering) isExclusive(n *graph.Node, r Ref) bool {
	exclusive := r.covers(n.Shape) && (r.Value.Home.Kind == kernel.Temporary || l.isCarry(r.Value)) &&
		len(r.Value.Readers) == 0
	for ; graph.IsView(n); n = n.In[0] {
		exclusive = exclusive && l.uses[n.ID] == 1
	}
	return exclusive && l.uses[n.ID] == 1 && l.refs[n.ID].Value == r.Value
}

// nextVersion returns r for a new value that takes the place of r's.
func (l *lowering) nextVersion(r Ref) Ref {
	r.Value = &Value{Buffer: r.Value.Buffer}
	return r
}

// addAt adds the part into the base, in place.
func (l *lowering) addAt(n *graph.Node, at graph.AddAt) Ref {
	shape, part := n.In[1].Shape, l.ref(n.In[1])
	base := l.owned(n.In[0], part.order())
	result := l.nextVersion(base)
	region := func(r Ref) Ref { return r.sliced(graph.Slice(at), shape[at.Axis]) }
	add := &Op{Kind: Apply, Fn: graph.Add, In: []Ref{region(base), part}, Dest: region(result), Over: base.Value}
	l.store(add, shape)
	return result
}

func (l *lowering) assign(n *graph.Node, a graph.Assign) Ref {
	before, value := l.refs[n.In[0].ID], l.ref(n.In[1])
	if value.Value == before.Value { // a view of the variable itself would be overwritten as it is read
		value = l.copyOf(value, n.In[1].Type, rowMajor(n.Rank()))
	}
	after := l.version(a.Var)
	to, shape := after, n.In[1].Shape
	if !slices.Equal(shape, n.Shape) {
		to = after.sliced(a.Part(), shape[a.Axis])
	}
	l.copyInto(to, value, shape, before.Value)
	return after
}

// assignBlocks writes the codes and then the scales. Each Dest counts in elements of what is written.
func (l *lowering) assignBlocks(n *graph.Node, a graph.AssignBlocks) Ref {
	parts, version := []Ref{l.ref(n.In[1]), l.ref(n.In[2])}, l.refs[n.In[0].ID]
	for i, start := range []int{tensor.ScaleBytes, 0} {
		x, before := n.In[i+1], version.Value
		version = l.version(a.Var)
		size, last := x.DType.Size(), x.Rank()-1
		block := a.Var.DType.Bytes(tensor.Block) / size
		to := Ref{Value: version.Value, Offset: a.First * block,
			Strides: stridesIn(append(x.Shape[:last:last], block), rowMajor(x.Rank()))}
		l.copyInto(to.sliced(graph.Slice{Axis: last, Start: start, Step: 1}, x.Shape[last]), parts[i], x.Shape, before)
		version.Value.Def.DType = x.DType
	}
	return version
}

// snapshot returns a copy of a version of a variable, for those that read it after it has changed.
func (l *lowering) snapshot(old *Value) *Value {
	if l.snapshots[old.Next] == nil {
		t := tensor.Type{DType: copyable(old.DType), Shape: old.Shape}
		kept := &Value{Buffer: kernel.Buffer{Type: t, Op: "snapshot", Site: old.Next.Site}}
		op := &Op{Kind: Copy, DType: t.DType.Computed(), Site: kept.Site, Out: []*Value{kept}, Index: old.Next.Index,
			In: []Ref{{Value: old, Strides: []int{1}}}, Dest: Ref{Value: kept, Strides: []int{1}}}
		op.arrange(tensor.Shape{old.Elements()}, 0, []int{0})
		op.link()
		l.snapshots[old.Next] = op
	}
	return l.snapshots[old.Next].Out[0]
}

// placeSnapshots inserts each snapshot just before the operation that overwrites its source, and numbers all
// operations.
func (l *lowering) placeSnapshots() {
	ops := make([]*Op, 0, len(l.Ops)+len(l.snapshots))
	for _, op := range l.Ops {
		switch snapshot := l.snapshots[op]; {
		case snapshot == nil:
		case len(snapshot.Out[0].Readers) > 0:
			ops = append(ops, snapshot)
		default: // unused: its would-be reader took a copy that was made before the change
			op.Over.Readers = slices.DeleteFunc(op.Over.Readers, func(reader *Op) bool { return reader == snapshot })
		}
		ops = append(ops, op)
	}
	for i, op := range ops {
		op.Index, op.ID = i, i
	}
	l.Ops = ops
}
