package fuse

import (
	"cmp"
	"slices"

	"tc/compiler/internal/lower"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
)

// This file merges two groups, and has the rules for when that is allowed.

// Limits that keep a kernel's values in registers, and the kernel quick to compile.
const (
	// maxOps is the most operations in one kernel.
	maxOps = 96
	// maxLoads is the most operands that a kernel's operations may read from memory. A value counts once for
	// each operand that reads it.
	maxLoads = 20
	// outerProductLoads are allowed on top of maxLoads when an outer product merges into its reader.
	// largeOperands assumed that it would, so refusing it would store a large value that was not counted.
	outerProductLoads = 4
)

// readers lists the other groups that read g's results, in order.
func (f *fusion) readers(g *group) (readers []*group) {
	for _, op := range g.ops {
		for _, v := range op.Out {
			for _, reader := range v.Readers {
				if r := f.groupOf[reader.ID]; r != g {
					readers = append(readers, r)
				}
			}
		}
	}
	slices.SortFunc(readers, func(a, b *group) int { return cmp.Compare(a.position, b.position) })
	return slices.Compact(readers)
}

// predecessors visits the groups that must run before g.
func (f *fusion) predecessors(g *group, visit func(*group)) {
	other := func(op *lower.Op) {
		if op != nil && f.groupOf[op.ID] != g {
			visit(f.groupOf[op.ID])
		}
	}
	for _, op := range g.ops {
		for _, r := range op.In {
			if r.Value != nil {
				other(r.Value.Def)
			}
		}
		if op.Over != nil {
			other(op.Over.Def)
			for _, reader := range op.Over.Readers {
				other(reader)
			}
		}
	}
}

// canDelay reports whether g can wait until later runs: nothing that it reads or writes is overwritten first.
func (f *fusion) canDelay(g, later *group) bool {
	overwritten := func(v *lower.Value) bool {
		if v == nil || v.Next == nil {
			return false
		}
		writer := f.groupOf[v.Next.ID]
		return writer != g && writer.position < later.position
	}
	readsOverwritten := func(r lower.Ref) bool { return overwritten(r.Value) }
	for _, op := range g.ops {
		if slices.ContainsFunc(op.Out, overwritten) || slices.ContainsFunc(op.In, readsOverwritten) {
			return false
		}
	}
	return true
}

// hoist merges later into g, if later can run that early.
func (f *fusion) hoist(g, later *group) bool {
	ready := true
	f.predecessors(later, func(p *group) { ready = ready && p.position <= g.position })
	return ready && f.merge(g, later, g)
}

// sink merges g into later, if g can wait that long.
func (f *fusion) sink(g, later *group) bool {
	return f.readers(g)[0] == later && f.canDelay(g, later) && f.merge(g, later, later)
}

// merge makes one group of two, if they can be one kernel. into is the one that keeps its position.
func (f *fusion) merge(first, second, into *group) bool {
	both, ok := f.combined(first, second)
	if !ok {
		return false
	}
	first.ops, second.ops = nil, nil
	into.ops, into.axes, into.heavy = slices.Clone(both.ops), both.axes, both.heavy
	for _, op := range into.ops {
		f.groupOf[op.ID] = into
	}
	return true
}

// combined returns two groups as one, if a kernel can do their work. The result's ops are valid until the next call.
func (f *fusion) combined(a, b *group) (g group, ok bool) {
	if a.heavy != nil && b.heavy != nil || len(a.ops)+len(b.ops) > maxOps {
		return g, false
	}
	g.axes, ok = unify(a.axes, b.axes)
	if !ok {
		return g, false
	}
	g.heavy = cmp.Or(a.heavy, b.heavy)
	if g.heavy != nil {
		// An epilogue runs over the product's own axes, so it can neither reduce nor split them.
		if g.heavy.Kind == lower.Opaque || g.axes.reduces() || len(g.axes) > len(domain(g.heavy.Axes).squeezed()) {
			return g, false
		}
		g.axes = g.heavy.Axes
	}
	f.candidate = append(append(f.candidate[:0], a.ops...), b.ops...)
	g.ops = f.candidate
	slices.SortStableFunc(g.ops, func(x, y *lower.Op) int { return cmp.Compare(x.Index, y.Index) })
	inside := func(op *lower.Op) bool { return op != nil && (f.groupOf[op.ID] == a || f.groupOf[op.ID] == b) }
	loads := maxLoads
	if len(a.ops) == 1 && isOuterProduct(a.ops[0].Out[0]) {
		loads += outerProductLoads
	}
	return g, g.operandsFit(inside, loads) && g.overwritesSafely(inside) &&
		g.staysRecomputable(inside) && f.targetAccepts(&g, inside)
}

// operandsFit reports whether each value that is made inside the group is read at the point, or in the row, that
// makes it, so that it can stay in a register. The other operands may need at most the given number of loads.
func (g *group) operandsFit(inside func(*lower.Op) bool, loads int) bool {
	points := g.axes.points()
	for _, op := range g.ops {
		for i, r := range op.In {
			if r.Value == nil {
				continue
			}
			def := r.Value.Def
			if !inside(def) {
				loads--
				continue
			}
			if op.IsHeavy() || op.Kind == lower.Gather && i == 0 || def.Scattered || r.Offset != 0 {
				return false
			}
			if r.Value.Elements() == op.Points() {
				if !isDense(r.Strides, op.Axes) {
					return false
				}
				continue
			}
			// A row's value, such as a mean, is broadcast back to the row's elements. That takes another sweep
			// over the row, which is cheap only if the row is contiguous in memory.
			if op.Points() != points || !g.axes[len(g.axes)-1].Reduced ||
				!slices.Equal(g.axes.restate(r.Strides, op.Axes), lower.DenseStrides(g.axes, true)) {
				return false
			}
		}
	}
	return loads >= 0
}

// isDense reports whether the strides are row-major over the axes.
func isDense(strides []int, axes []kernel.Axis) bool {
	n := 1
	for i, axis := range slices.Backward(axes) {
		if strides[i] != n {
			return false
		}
		n *= axis.Size
	}
	return true
}

// overwritesSafely reports whether each element that the group overwrites is read only at the point that
// overwrites it. Otherwise the result would depend on the order of the points.
func (g *group) overwritesSafely(inside func(*lower.Op) bool) bool {
	for _, writer := range g.ops {
		if writer.Over == nil {
			continue
		}
		if inside(writer.Over.Def) {
			return false
		}
		for _, op := range g.ops {
			for i, r := range op.In {
				if r.Value == writer.Over && !g.sameElements(op, i, writer) {
					return false
				}
			}
		}
	}
	return true
}

// sameElements reports whether an operand of op is read just where writer stores.
func (g *group) sameElements(op *lower.Op, operand int, writer *lower.Op) bool {
	r := op.In[operand]
	if op.IsHeavy() || op.Kind == lower.Gather && operand == 0 || r.Value.DType.InBlocks() {
		return false
	}
	return r.Offset == writer.Dest.Offset &&
		slices.Equal(g.axes.restate(r.Strides, op.Axes), g.axes.restate(writer.Dest.Strides, writer.Axes))
}

// staysRecomputable reports whether the planner can recompute each forward value that leaves the kernel, by
// launching the kernel again. So a kernel with such a value has no backward work, and writes no variable or
// result. Operations of different rounds merge only if they are scalars.
func (g *group) staysRecomputable(inside func(*lower.Op) bool) bool {
	var recomputable, persistent, versions int // counts of the kernel's outputs
	for _, op := range g.ops {
		if isForward(op) != isForward(g.ops[0]) || op.Round != g.ops[0].Round && op.Points() > 1 {
			return false
		}
		switch v := op.Out[0]; {
		case !isTemporary(v):
			persistent++
		case op.Stage != graph.Forward || !escapes(v, inside):
		case op.Over != nil || v.Next != nil: // one version of a buffer, whose versions are all recomputed together
			versions++
		default:
			recomputable++
		}
	}
	if versions > 0 {
		return versions == 1 && persistent+recomputable == 0
	}
	return persistent == 0 || recomputable == 0
}

// escapes reports whether a value needs memory.
func escapes(v *lower.Value, inside func(*lower.Op) bool) bool {
	outside := func(op *lower.Op) bool { return !inside(op) }
	return !isTemporary(v) || v.Next != nil || slices.ContainsFunc(v.Readers, outside)
}

// outputs lists the values that g's kernel must store.
func (f *fusion) outputs(g *group) (values []*lower.Value) {
	for _, op := range g.ops {
		for _, v := range op.Out {
			if op.Kind == lower.Opaque || escapes(v, func(op *lower.Op) bool { return f.groupOf[op.ID] == g }) {
				values = append(values, v)
			}
		}
	}
	return values
}
