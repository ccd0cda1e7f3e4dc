package fuse

import (
	"cmp"
	"slices"

	"tc/compiler/internal/lower"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
)

// Limits that keep a kernel within the registers, and quick to compile.
const (
	maxOps   = 96
	maxLoads = 20
)

// readers lists the other groups that read g's results, in order.
func (f *fusion) readers(g *group) (readers []*group) {
	for _, op := range g.ops {
		for _, v := range op.Out {
			for _, reader := range v.Readers {
				if r := f.of[reader.ID]; r != g {
					readers = append(readers, r)
				}
			}
		}
	}
	slices.SortFunc(readers, func(a, b *group) int { return cmp.Compare(a.place, b.place) })
	return slices.Compact(readers)
}

// predecessors visits the groups that must run before g.
func (f *fusion) predecessors(g *group, visit func(*group)) {
	other := func(op *lower.Op) {
		if op != nil && f.of[op.ID] != g {
			visit(f.of[op.ID])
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

// overwritersFollow reports whether all that g reads or makes is still in place when later runs.
func (f *fusion) overwritersFollow(g, later *group) bool {
	early := func(v *lower.Value) bool {
		return v != nil && v.Next != nil && f.of[v.Next.ID] != g && f.of[v.Next.ID].place < later.place
	}
	for _, op := range g.ops {
		if slices.ContainsFunc(op.Out, early) || slices.ContainsFunc(op.In, func(r lower.Ref) bool { return early(r.Value) }) {
			return false
		}
	}
	return true
}

// hoist merges later into g, if it can run that early.
func (f *fusion) hoist(g, later *group) bool {
	free := true
	f.predecessors(later, func(p *group) { free = free && p.place <= g.place })
	return free && f.merge(g, later, g)
}

// sink merges g into later, if it can wait that long.
func (f *fusion) sink(g, later *group) bool {
	return f.readers(g)[0] == later && f.overwritersFollow(g, later) && f.merge(g, later, later)
}

// merge makes one group of two, at the place of into, if they can be one kernel.
func (f *fusion) merge(first, second, into *group) bool {
	joint, ok := f.joint(first, second)
	if !ok {
		return false
	}
	first.ops, second.ops = nil, nil
	into.ops, into.axes, into.heavy = slices.Clone(joint.ops), joint.axes, joint.heavy
	for _, op := range into.ops {
		f.of[op.ID] = into
	}
	return true
}

// joint returns two groups as one, if a kernel can do their work.
func (f *fusion) joint(a, b *group) (g group, ok bool) {
	if a.heavy != nil && b.heavy != nil || len(a.ops)+len(b.ops) > maxOps {
		return g, false
	}
	if g.axes, ok = unify(a.axes, b.axes); !ok {
		return g, false
	}
	if g.heavy = cmp.Or(a.heavy, b.heavy); g.heavy != nil {
		if g.heavy.Kind == lower.Opaque || g.axes.reduces() || len(g.axes) > len(domain(g.heavy.Axes).squeezed()) {
			return g, false
		}
		g.axes = g.heavy.Axes
	}
	f.candidate = append(append(f.candidate[:0], a.ops...), b.ops...)
	g.ops = f.candidate
	slices.SortStableFunc(g.ops, func(x, y *lower.Op) int { return cmp.Compare(x.Index, y.Index) })
	inside := func(op *lower.Op) bool { return op != nil && (f.of[op.ID] == a || f.of[op.ID] == b) }
	loads := maxLoads
	if len(a.ops) == 1 && isOuterProduct(a.ops[0].Out[0]) { // its reader was let in on the promise of it
		loads += 4
	}
	return g, g.edgesMatch(inside, loads) && g.overwritesSafely(inside) && g.keepsPhasesApart(inside) && f.targetAccepts(&g, inside)
}

// edgesMatch reports whether each value that stays inside is read at the point that makes it, and
// the others need no more than the given loads.
func (g *group) edgesMatch(inside func(*lower.Op) bool, loads int) bool {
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
			// A row's value goes back to its elements. The sweep that follows is cheap only if
			// the row lies together in memory.
			if op.Points() != points || !g.axes[len(g.axes)-1].Reduced ||
				!slices.Equal(g.axes.spread(r.Strides, op.Axes), lower.DenseStrides(g.axes, true)) {
				return false
			}
		}
	}
	return loads >= 0
}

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

// overwritesSafely reports whether each element that is overwritten is read only at its own point.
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
	return !op.IsHeavy() && (op.Kind != lower.Gather || operand != 0) && r.Offset == writer.Dest.Offset &&
		slices.Equal(g.axes.spread(r.Strides, op.Axes), g.axes.spread(writer.Dest.Strides, writer.Axes))
}

// keepsPhasesApart reports whether every forward value that leaves the kernel can be made again by
// running it again: it has no effect, and is no part of the backward pass.
func (g *group) keepsPhasesApart(inside func(*lower.Op) bool) bool {
	var replayable, pinned, placed int
	for _, op := range g.ops {
		if isForward(op) != isForward(g.ops[0]) || op.Round != g.ops[0].Round && op.Points() > 1 {
			return false
		}
		switch v := op.Out[0]; {
		case !isTemporary(v):
			pinned++
		case op.Stage != graph.Forward || !escapes(v, inside):
		case op.Over != nil || v.Next != nil: // a link in a chain, which is replayed as a whole
			placed++
		default:
			replayable++
		}
	}
	return placed == 0 && (pinned == 0 || replayable == 0) || placed == 1 && pinned+replayable == 0
}

// escapes reports whether a value needs memory.
func escapes(v *lower.Value, inside func(*lower.Op) bool) bool {
	return !isTemporary(v) || v.Next != nil || slices.ContainsFunc(v.Readers, func(op *lower.Op) bool { return !inside(op) })
}

func (f *fusion) outputs(g *group) (values []*lower.Value) {
	for _, op := range g.ops {
		for _, v := range op.Out {
			if op.Kind == lower.Opaque || escapes(v, func(op *lower.Op) bool { return f.of[op.ID] == g }) {
				values = append(values, v)
			}
		}
	}
	return values
}
