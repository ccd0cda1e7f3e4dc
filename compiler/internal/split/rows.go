package split

import (
	"slices"

	"tc/internal/ir/graph"
)

// MixesRows reports whether the gradient for one row of a batch depends on the other rows, as
// with a batch norm or a contrastive loss. Then several small batches do not add up to one large batch.
func MixesRows(g *graph.Graph) bool {
	type dependence struct {
		rows           []cut // of each output, if it follows from the batch row by row
		mixed, trained bool  // it follows from several rows, and from a parameter
		joined         bool  // it has passed a `cat` of batches, after which one row has several positions
	}
	s := newSplitting(g, Options{})
	of := make([]dependence, len(s.values))
	isDifferentiated := map[*graph.Node]bool{} // the backward pass depends on it, as it does not on a report
	for _, n := range slices.Backward(s.nodes) {
		for _, in := range n.In {
			isDifferentiated[in] = isDifferentiated[in] || isDifferentiated[n] || n.Stage == graph.Backward
		}
	}
	for _, n := range s.nodes {
		own := &of[n.ID]
		if graph.Is[graph.Input](n) && n.Rank() > 0 && n.Shape[0] > 1 {
			own.rows = []cut{along(n.Shape, 0)}
		}
		own.trained = graph.VarOf(n) != nil && graph.VarOf(n).Use == graph.Trained
		for _, in := range n.In {
			own.mixed, own.trained = own.mixed || of[in.ID].mixed, own.trained || of[in.ID].trained
			own.joined = own.joined || of[in.ID].joined
			if n.Stage == graph.Backward && in.Stage == graph.Forward && of[in.ID].mixed && of[in.ID].trained {
				return true
			}
		}
		first := slices.IndexFunc(n.In, func(in *graph.Node) bool { return of[in.ID].rows != nil })
		if first < 0 || graph.Is[graph.Loop](n) { // the rows are not followed through a loop
			continue
		}
		if pick, ok := n.Op.(graph.Pick); ok {
			own.rows = of[n.In[0].ID].rows[pick.Output:]
			continue
		}
		c := of[n.In[first].ID].rows[0]
		d, ok := s.divide(n, slot{index: first}, c)
		own.joined = own.joined || n.Op == graph.Concat{Axis: c.axis}
		for i, in := range n.In {
			rows := of[in.ID].rows
			ok = ok && (rows == nil || d.in[i].exists() && rows[0].axis == d.in[i].axis &&
				(own.joined || rows[0].start == d.in[i].start))
			if rows == nil && of[in.ID].mixed && n.Stage == graph.Forward && graph.Is[graph.Fn](n) &&
				isDifferentiated[n] {
				return true // a row meets something of all rows, such as their mean
			}
		}
		if ok && d.out[0].exists() {
			own.rows = d.out
		} else {
			own.mixed = true
		}
	}
	return false
}
