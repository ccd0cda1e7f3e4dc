// Package fuse gathers operations into kernels, so that most values never reach memory.
//
// Groups always stand in a valid order. Two merge only if one can move to the other's place, past
// nothing that it depends on or that depends on it. So no merge makes a cycle, and none needs a search.
package fuse

import (
	"cmp"
	"slices"

	"tc/compiler/internal/lower"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
)

// A group is the operations of one kernel.
type group struct {
	ops     []*lower.Op // in order; none once merged into another
	axes    domain
	heavy   *lower.Op
	place   int // in the order
	heavies int // how many heavy operations come before it
}

type fusion struct {
	target kernel.Target
	groups []*group
	of     []*group // by operation

	candidate []*lower.Op // scratch, for a merge that may fail
	asked     *lower.Op   // the last heavy operation whose epilogues were looked up
	answer    kernel.Epilogue
}

// Program fuses operations, unless each is to stay apart, and writes their kernels.
func Program(p *lower.Program, target kernel.Target, apart bool, kernels *kernel.Set) *kernel.Sequence {
	f := &fusion{target: target, of: make([]*group, len(p.Ops))}
	for _, op := range p.Ops {
		g := &group{ops: []*lower.Op{op}, axes: op.Axes}
		if op.IsHeavy() {
			g.heavy = op
		}
		f.groups, f.of[op.ID] = append(f.groups, g), g
	}
	f.renumber()
	if !apart {
		for _, step := range []func(){f.absorbProducers, f.hoistUpdates, f.joinElementwise, f.addEpilogues, f.joinLoops, f.joinSiblings, f.convertBiases} {
			step()
			f.renumber()
		}
	}
	return f.sequence(p.Counters, kernels)
}

// renumber drops merged groups, and sorts the rest by place.
func (f *fusion) renumber() {
	f.groups = slices.DeleteFunc(f.groups, func(g *group) bool { return g.ops == nil })
	slices.SortStableFunc(f.groups, func(a, b *group) int { return cmp.Compare(a.place, b.place) })
	heavies := 0
	for i, g := range f.groups {
		g.place, g.heavies = i, heavies
		if g.heavy != nil {
			heavies++
		}
	}
}

// absorbProducers moves each elementwise operation into the kernel that reads it, if there is only
// one: its result then needs no memory. A cheap one is repeated in each of a few kernels.
func (f *fusion) absorbProducers() {
	for _, g := range slices.Backward(f.groups) {
		op := g.ops[0]
		if op.IsHeavy() || op.Kind == lower.Reduce || op.Out[0].Home.Kind != kernel.Temporary {
			continue
		}
		readers := f.readers(g)
		// Sinking a sum of several large terms past a product would keep them all alive.
		large := largeOperands(op)
		stays := func(r *group) bool {
			return r.heavy != nil || r.ops[0].Phase != op.Phase && isForward(op) || large > 1 && r.heavies > g.heavies
		}
		switch {
		case len(readers) == 0 || slices.ContainsFunc(readers, stays):
		case len(readers) == 1:
			f.sink(g, readers[0])
		case len(readers) <= 4 && isCheap(op):
			f.repeat(g, readers)
		}
	}
}

func isForward(op *lower.Op) bool { return op.Stage == graph.Forward }

// largeOperands counts the full-sized temporaries that an operation keeps alive. An outer product
// does not count, since it will be computed where it is read: a loop's running sum of those then
// takes many terms in one pass over memory.
func largeOperands(op *lower.Op) (count int) {
	for i, r := range op.In {
		if isLarge(r, op) && isTemporary(r.Value) && !readBefore(op, i) && !isOuterProduct(r.Value) {
			count++
		}
	}
	return count
}

func isOuterProduct(v *lower.Value) bool {
	op := v.Def
	return op.Kind == lower.Apply && len(v.Readers) == 1 && !slices.ContainsFunc(op.In, func(r lower.Ref) bool { return isLarge(r, op) })
}

func isLarge(r lower.Ref, op *lower.Op) bool {
	return r.Value != nil && 2*r.Value.Elements() > op.Points()
}

func readBefore(op *lower.Op, operand int) bool {
	return slices.ContainsFunc(op.In[:operand], func(r lower.Ref) bool { return r.Value == op.In[operand].Value })
}

// isCheap reports whether computing a value again costs no more than loading it.
func isCheap(op *lower.Op) bool {
	large := 0
	for i, r := range op.In {
		if isLarge(r, op) && !readBefore(op, i) {
			large++
		}
	}
	return large <= 1 && op.Over == nil && (op.Kind == lower.Copy || op.Kind == lower.Apply && op.Fn.Cost() <= 2)
}

// repeat gives each reader its own copy of g's one operation.
func (f *fusion) repeat(g *group, readers []*group) {
	op := g.ops[0]
	for _, reader := range readers {
		if _, ok := f.joint(g, reader); !ok || !f.overwritersFollow(g, reader) {
			return
		}
	}
	for _, reader := range readers[1:] {
		twin := op.Twin(reader.ops)
		own := &group{ops: []*lower.Op{twin}, axes: twin.Axes}
		twin.ID, f.of = len(f.of), append(f.of, own)
		f.merge(own, reader, reader)
	}
	f.merge(g, readers[0], readers[0])
}

// hoistUpdates moves each part of an update up to the last thing that it waits for, so that it
// can join the kernel that makes its gradient.
func (f *fusion) hoistUpdates() {
	for _, g := range f.groups {
		if g.heavy != nil || g.ops[len(g.ops)-1].Stage != graph.Update {
			continue
		}
		hoists := g.axes.points() == 1 || !slices.ContainsFunc(f.outputs(g), isTemporary)
		for _, op := range g.ops {
			hoists = hoists || largeOperands(op) > 0 && slices.ContainsFunc(op.In, func(r lower.Ref) bool {
				return r.Value != nil && r.Value.Def != nil && f.of[r.Value.Def.ID] != g && isLarge(r, op)
			})
		}
		if hoists {
			place := -1
			f.predecessors(g, func(p *group) { place = max(place, p.place) })
			g.place = place
		}
	}
}

func isTemporary(v *lower.Value) bool { return v.Home.Kind == kernel.Temporary }

// joinElementwise pulls elementwise kernels into those that feed them, before epilogues are chosen:
// an activation that is computed again and its gradient then share one pass.
func (f *fusion) joinElementwise() {
	for _, g := range f.groups {
		if isElementwise(g) {
			f.grow(g, func(reader *group) bool { return isElementwise(reader) && f.hoist(g, reader) })
		}
	}
}

func isElementwise(g *group) bool { return g.heavy == nil && !g.axes.reduces() }

func (f *fusion) addEpilogues() {
	for _, g := range f.groups {
		if g.heavy != nil && g.heavy.Kind == lower.Product {
			f.grow(g, func(reader *group) bool {
				return isElementwise(reader) && (f.hoist(g, reader) || reader.heavies <= g.heavies+1 && f.sink(g, reader))
			})
		}
	}
}

func (f *fusion) joinLoops() {
	for _, g := range f.groups {
		if g.heavy == nil {
			f.grow(g, func(reader *group) bool {
				return reader.heavy == nil && (f.hoist(g, reader) || reader.heavies == g.heavies && f.sink(g, reader))
			})
		}
	}
}

// joinSiblings lets reductions of the same value share a pass over it.
func (f *fusion) joinSiblings() {
	last := map[*lower.Value][]*group{} // the latest reductions that read each value
	for _, g := range f.groups {
		if !g.axes.reduces() {
			continue
		}
		for _, op := range slices.Clone(g.ops) {
			for _, r := range op.In {
				if !isLarge(r, op) || op.Points() < g.axes.points() {
					continue
				}
				for _, other := range last[r.Value] {
					if other != g && other.ops != nil && other.place < g.place && other.heavies == g.heavies &&
						other.axes.points() == g.axes.points() && f.hoist(other, g) {
						g = other
					}
				}
				seen := append(last[r.Value], g)
				last[r.Value] = seen[max(0, len(seen)-4):]
			}
		}
	}
}

// grow offers g its readers, nearest first, until it takes no more or has moved into one.
func (f *fusion) grow(g *group, take func(reader *group) bool) {
	const nearest = 8 // a value that a loop reads has thousands
	for g.ops != nil {
		readers := f.readers(g)
		if !slices.ContainsFunc(readers[:min(len(readers), nearest)], take) {
			return
		}
	}
}
