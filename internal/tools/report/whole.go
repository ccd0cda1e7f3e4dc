package report

// This file says why a tensor is not made in tiles.

import (
	"fmt"
	"slices"

	"tc/compiler"
	"tc/internal/base/host"
	"tc/internal/ir/graph"
)

// obstacleTo names the operation that needs all of an allocation's tensor, or is "".
func (u *usage) obstacleTo(a allocation) string {
	if a.obstacle == nil {
		return ""
	}
	at := lineOf(u.place(a.obstacle.Origin))
	switch {
	case a.obstacle.Between:
		return fmt.Sprintf("it is read both before and after the %s at %v, which needs every tile", a.obstacle.Op, at)
	case a.obstacle.Op == "output":
		return fmt.Sprintf("the block hands it out at %v", at)
	}
	return fmt.Sprintf("the %s at %v needs all of it at once", a.obstacle.Op, at)
}

// whyWhole explains an allocation that is neither a variable nor a tile that could be freed.
func (u *usage) whyWhole(a allocation) string {
	hasItsShape := func(v *graph.Var) bool { return v.Use == graph.Trained && slices.Equal(v.Shape, a.typ.Shape) }
	switch {
	case a.kind == Inputs:
		return "an input arrives all at once"
	case a.offloaded:
		return "a kernel needs it in the arena while it runs"
	case a.fixed:
		return "the block hands it out"
	case a.kind == Gradients && slices.ContainsFunc(u.plan.Program.Vars, hasItsShape):
		return "a parameter's gradient is a sum over the batch, and `clip_norm`, `accumulate` and ranks need it all"
	case a.obstacle != nil:
		return u.obstacleTo(a)
	case !u.isWorthTiles(a):
		return "tiles would save too little for the time that they cost"
	}
	return "tc has found no axis along which it can be made and read in tiles"
}

func (u *usage) isWorthTiles(a allocation) bool {
	return a.bytes >= compiler.TilesWorthSplitting*u.plan.TileBytes && !a.fixed && !a.offloaded && !a.inTile &&
		a.kind != Workspace
}

// obstacleOrWhy is for any allocation. It is "" for one that is small, or is a tile that nothing holds up.
func (u *usage) obstacleOrWhy(a allocation) string {
	if u.isWorthTiles(a) {
		return u.whyWhole(a)
	}
	return u.obstacleTo(a)
}

// wholeTable lists the largest tensors at the peak that tiles do not help with.
func (m *Memory) wholeTable() *table {
	const rows, leastShare = 3, 20
	candidates := slices.DeleteFunc(m.atPeak(), func(a allocation) bool {
		isVariable := a.fixed && a.kind != Inputs && a.kind != Activations
		return isVariable || a.kind == Workspace || a.inTile && a.obstacle == nil
	})
	t := &table{title: "What must be whole", numbers: 1}
	for _, group := range largestFirst(groupBy(candidates, func(a allocation) string {
		return fmt.Sprint(lineOf(a.span, ""), a.usersType(), m.peakRoutine.whyWhole(a))
	})) {
		if len(t.rows) == rows || len(t.rows) > 0 && bytesOf(group) < m.Arena/leastShare {
			break
		}
		t.add(host.Size(bytesOf(group)), lineOf(group[0].span, "").String(), contents(group),
			m.peakRoutine.whyWhole(group[0]))
	}
	return t
}
