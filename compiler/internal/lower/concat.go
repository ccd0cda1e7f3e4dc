package lower

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// concat writes each part into its place, so that the copy can fuse with the kernel that makes the part.
func (l *lowering) concat(n *graph.Node, c graph.Concat) Ref {
	parts := l.operands(n)
	order := rowMajor(n.Rank())
	for i, part := range parts {
		if part.Value != nil && !part.repeats(n.In[i].Shape) {
			order = part.order()
			break
		}
	}
	whole := l.newValue(l.storedType(n), order)
	places, start := make([]Ref, len(parts)), 0
	for i, in := range n.In {
		places[i] = whole.sliced(graph.Slice{Axis: c.Axis, Start: start, Step: 1}, in.Shape[c.Axis])
		start += in.Shape[c.Axis]
	}
	if l.makeInPlace(n, parts, places) {
		return whole
	}
	var before *Value
	for i, part := range parts {
		if before != nil {
			whole = l.nextVersion(whole)
		}
		places[i].Value = whole.Value
		l.copyInto(places[i], part, n.In[i].Shape, before)
		before = whole.Value
	}
	return whole
}

// makeInPlace has an operation write its results straight to their places in a concatenation, if they are exactly its
// parts, as the gradients of q, k and v are if one product has made the three.
func (l *lowering) makeInPlace(n *graph.Node, parts, places []Ref) bool {
	if parts[0].Value == nil || parts[0].Value.Def == nil || len(parts[0].Value.Def.places) != len(parts) {
		return false
	}
	op, whole := parts[0].Value.Def, places[0].Value
	moved := make([]Ref, len(parts))
	for i, part := range parts {
		result := slices.Index(op.Out, part.Value)
		if result < 0 || !l.isExclusive(n.In[i], part) || part.Value.DType != whole.DType {
			return false
		}
		var ok bool
		if moved[result], ok = placeOfValue(part, places[i], n.In[i].Shape); !ok {
			return false
		}
	}
	copy(op.places, moved)
	whole.Def, whole.Site, op.Out = op, op.Site, []*Value{whole}
	return true
}

// placeOfValue takes a view of all of a dense value, and the place that a copy of the view would go to. It returns that
// place with the value's own axes, and fails unless its last axis is dense there too.
func placeOfValue(view, place Ref, shape tensor.Shape) (Ref, bool) {
	order, own := view.order(), view.Value.Shape
	place.Strides = pick(place.Strides, order)
	place, ok := place.reshaped(pick(shape, order), own)
	return place, ok && place.Strides[len(own)-1] == min(1, own[len(own)-1]-1)
}
