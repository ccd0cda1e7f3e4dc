// Package fuse gathers operations into kernels, so that most values never reach memory.
//
// Each operation starts as a group of its own, and a few steps then merge groups. The groups are always in a
// valid order. Two merge only if the later one can move up to the earlier (hoist), or the earlier down to the
// later (sink), without passing anything that it depends on or that depends on it. So a merge cannot make a
// cycle, and no search for one is needed.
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
	ops           []*lower.Op // in order; none once merged into another
	axes          domain
	heavy         *lower.Op
	position      int // in the order of groups
	heaviesBefore int // how many heavy operations come before it
}

type fusion struct {
	target  kernel.Target
	groups  []*group
	groupOf []*group // by the operation's ID

	candidate []*lower.Op // scratch, for a merge that may fail

	// A cache of the last call of epilogueOf.
	lastHeavy    *lower.Op
	lastEpilogue kernel.Epilogue
}

// Program fuses operations, and writes their kernels. With apart, each operation gets a kernel of its own.
func Program(p *lower.Program, target kernel.Target, apart bool, kernels *kernel.Set) *kernel.Sequence {
	f := &fusion{target: target, groupOf: make([]*group, len(p.Ops))}
	for _, op := range p.Ops {
		g := &group{ops: []*lower.Op{op}, axes: op.Axes}
		if op.IsHeavy() {
			g.heavy = op
		}
		f.groups, f.groupOf[op.ID] = append(f.groups, g), g
	}
	f.renumber()
	if !apart {
		steps := []func(){
			f.finishProducts, f.absorbProducers, f.hoistUpdates, f.joinElementwise, f.addEpilogues,
			f.joinLoops, f.joinSiblings, f.convertBiases,
		}
		for _, step := range steps {
			step()
			f.renumber()
		}
	}
	return f.sequence(p.Counters, kernels)
}

// renumber drops merged groups, and sorts the rest by position.
func (f *fusion) renumber() {
	f.groups = slices.DeleteFunc(f.groups, func(g *group) bool { return g.ops == nil })
	slices.SortStableFunc(f.groups, func(a, b *group) int { return cmp.Compare(a.position, b.position) })
	heavies := 0
	for i, g := range f.groups {
		g.position, g.heaviesBefore = i, heavies
		if g.heavy != nil {
			heavies++
		}
	}
}

// absorbProducers moves each elementwise operation into the kernel that reads it, if there is only one, so that
// its result needs no memory. A cheap operation with a few readers is repeated in each.
func (f *fusion) absorbProducers() {
	for _, g := range slices.Backward(f.groups) {
		op := g.ops[0]
		if op.IsHeavy() || op.Kind == lower.Reduce || op.Out[0].Home.Kind != kernel.Temporary {
			continue
		}
		readers := f.readers(g)
		large := largeOperands(op)
		refuses := func(r *group) bool {
			leavesForward := isForward(op) && r.ops[0].Phase != op.Phase
			// Moving a sum of several large terms past a product would keep them all in memory meanwhile.
			prolongsOperands := large > 1 && r.heaviesBefore > g.heaviesBefore
			return r.heavy != nil || leavesForward || prolongsOperands
		}
		switch {
		case len(readers) == 0 || slices.ContainsFunc(readers, refuses):
		case len(readers) == 1:
			f.sink(g, readers[0])
		case len(readers) <= maxRepeats(op):
			f.repeat(g, readers)
		}
	}
}

func isForward(op *lower.Op) bool { return op.Stage == graph.Forward }

// largeOperands counts the large temporaries that an operation reads. An outer product does not count, since it will be
// computed where it is read. That lets a loop's running sum of outer products add many terms in one pass over memory.
func largeOperands(op *lower.Op) int {
	var few [4]*lower.Value
	sources := few[:0]
	for _, r := range op.In {
		if !isLarge(r, op) || !isTemporary(r.Value) || isOuterProduct(r.Value) {
			continue
		}
		if v := sourceOf(r.Value); !slices.Contains(sources, v) {
			sources = append(sources, v)
		}
	}
	return len(sources)
}

// sourceOf is the value that must be in memory for v to be read, once absorbProducers has moved the functions between
// them. So x * sigmoid(x) has one source.
func sourceOf(v *lower.Value) *lower.Value {
	const maxDepth = 8 // enough for an activation function
	for range maxDepth {
		op := v.Def
		large := slices.DeleteFunc(slices.Clone(op.In), func(r lower.Ref) bool { return !isLarge(r, op) })
		isOther := func(r lower.Ref) bool { return r.Value != large[0].Value || !isTemporary(r.Value) }
		if op.Kind != lower.Apply || len(v.Readers) != 1 || len(large) == 0 || slices.ContainsFunc(large, isOther) {
			break
		}
		v = large[0].Value
	}
	return v
}

// isOuterProduct reports whether a value has one reader, and is computed element by element from small operands.
func isOuterProduct(v *lower.Value) bool {
	op := v.Def
	return op.Kind == lower.Apply && len(v.Readers) == 1 &&
		!slices.ContainsFunc(op.In, func(r lower.Ref) bool { return isLarge(r, op) })
}

// isLarge reports whether an operand is in memory, and has more than half as many elements as op has points.
// One that is broadcast has fewer.
func isLarge(r lower.Ref, op *lower.Op) bool {
	return r.Value != nil && 2*r.Value.Elements() > op.Points()
}

// isDuplicate reports whether an earlier operand of op is the same value.
func isDuplicate(op *lower.Op, operand int) bool {
	return slices.ContainsFunc(op.In[:operand], func(r lower.Ref) bool { return r.Value == op.In[operand].Value })
}

// maxRepeats is the most kernels that may each compute an operation's value, rather than load it.
func maxRepeats(op *lower.Op) int {
	switch {
	case op.Over != nil:
	case op.Tile != nil && op.Tile.Wide: // enough for a loss with all its parts, and a report
		return 12
	case isCheap(op):
		return 4
	}
	return 1
}

// isCheap reports whether computing a value again costs no more than loading it.
func isCheap(op *lower.Op) bool {
	const maxCost = 2 // in additions: allows add, mul, comparisons and max, but not div or exp
	large := 0
	for i, r := range op.In {
		if isLarge(r, op) && !isDuplicate(op, i) {
			large++
		}
	}
	fewInstructions := op.Kind == lower.Copy || op.Kind == lower.Apply && op.Fn.Cost() <= maxCost
	return large <= 1 && fewInstructions
}

// repeat gives each reader its own copy of g's one operation, or does nothing unless all of them can take it.
func (f *fusion) repeat(g *group, readers []*group) {
	op := g.ops[0]
	for _, reader := range readers {
		if _, ok := f.combined(g, reader); !ok || !f.canDelay(g, reader) {
			return
		}
	}
	for _, reader := range readers[1:] {
		twin := op.Twin(reader.ops)
		own := &group{ops: []*lower.Op{twin}, axes: twin.Axes}
		twin.ID, f.groupOf = len(f.groupOf), append(f.groupOf, own)
		f.merge(own, reader, reader)
	}
	f.merge(g, readers[0], readers[0])
}

// hoistUpdates moves each part of an optimizer's update to just after the last group that it depends on, so
// that it can fuse with the kernel that computes its gradient. A part moves only if that costs little memory:
// it is a scalar, or it writes no temporary, or it consumes a large value of another group.
func (f *fusion) hoistUpdates() {
	for _, g := range f.groups {
		if g.heavy != nil || g.ops[len(g.ops)-1].Stage != graph.Update {
			continue
		}
		hoists := g.axes.points() == 1 || !slices.ContainsFunc(f.outputs(g), isTemporary)
		for _, op := range g.ops {
			hoists = hoists || largeOperands(op) > 0 && slices.ContainsFunc(op.In, func(r lower.Ref) bool {
				return r.Value != nil && r.Value.Def != nil && f.groupOf[r.Value.Def.ID] != g && isLarge(r, op)
			})
		}
		if hoists {
			position := -1
			f.predecessors(g, func(p *group) { position = max(position, p.position) })
			g.position = position
		}
	}
}

func isTemporary(v *lower.Value) bool { return v.Home.Kind == kernel.Temporary }

// joinElementwise merges elementwise kernels into those that feed them. It runs before addEpilogues, so that a
// recomputed activation and its gradient share one pass over memory.
func (f *fusion) joinElementwise() {
	for _, g := range f.groups {
		if isElementwise(g) {
			f.grow(g, func(reader *group) bool { return isElementwise(reader) && f.hoist(g, reader) })
		}
	}
}

func isElementwise(g *group) bool { return g.heavy == nil && !g.axes.reduces() }

// addEpilogues merges each product with the elementwise kernels that read it. A product may move down to its
// reader, but not past another heavy operation.
func (f *fusion) addEpilogues() {
	for _, g := range f.groups {
		if g.heavy != nil && g.heavy.Kind == lower.Product {
			f.grow(g, func(reader *group) bool {
				isNear := reader.heaviesBefore <= g.heaviesBefore+1 // g itself counts as one
				return isElementwise(reader) && (f.hoist(g, reader) || isNear && f.sink(g, reader))
			})
		}
	}
}

// joinLoops merges the remaining loops, reductions included, with the loops that read them.
func (f *fusion) joinLoops() {
	for _, g := range f.groups {
		if g.heavy == nil {
			f.grow(g, func(reader *group) bool {
				isNear := reader.heaviesBefore == g.heaviesBefore
				return reader.heavy == nil && (f.hoist(g, reader) || isNear && f.sink(g, reader))
			})
		}
	}
}

// joinSiblings lets reductions of the same value share a pass over it.
func (f *fusion) joinSiblings() {
	const remembered = 4                // bounds the merges that are tried for each operand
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
					isEarlier := other != g && other.ops != nil && other.position < g.position
					isNear := other.heaviesBefore == g.heaviesBefore
					if isEarlier && isNear && other.axes.points() == g.axes.points() && f.hoist(other, g) {
						g = other
					}
				}
				seen := append(last[r.Value], g)
				last[r.Value] = seen[max(0, len(seen)-remembered):]
			}
		}
	}
}

// grow calls take, which tries a merge, on g's readers from the nearest on. It starts again after each merge,
// and stops when none succeeds or g has been merged into a reader.
func (f *fusion) grow(g *group, take func(reader *group) bool) {
	const nearest = 8 // readers to try: a value that an unrolled loop reads has thousands
	for g.ops != nil {
		readers := f.readers(g)
		if !slices.ContainsFunc(readers[:min(len(readers), nearest)], take) {
			return
		}
	}
}
