package cu

// This file prints a kernel that is a loop alone: elementwise, or with reductions. As in kernel.Section, a row is one
// point of the axes that are not reduced, and a sweep is one pass over the reduced axes.

import (
	"fmt"
	"slices"
	"strings"

	"tc/codegen/internal/clike"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

const (
	// maxHeldValues is the most loaded values that a thread keeps in registers.
	maxHeldValues = 64
	// maxUnroll is the most runs that a thread takes in one iteration.
	maxUnroll = 16
)

// A loopNest prints a loop. A team of threads shares the runs of a sweep. In each iteration a thread takes `unroll`
// runs, and starts all their loads before it uses any, so that the loads overlap.
type loopNest struct {
	body
	swept  []int  // the axes of a sweep, outermost first
	team   int    // threads
	unroll int    // runs
	held   []bool // by instruction: it is a Load whose values are already in registers
}

// loop chooses the lane axis and the length of a run, and prints the loop in the form that suits it.
func (w *writer) loop() {
	const maxColumnRun = 4 // if each element of a run has sums of its own
	lane := w.denseAxis(-1)
	length, loads := 1, 1
	if lane >= 0 {
		length = w.k.Loop.Axes[lane].Size
	}
	for _, instr := range w.k.Loop.Body {
		if instr.Op == kernel.Load && lane >= 0 && instr.Strides[lane] != 0 {
			loads++
		}
	}
	// A run is short enough for all the loads to stay in registers.
	longest := powerOfTwo(maxHeldValues/loads/2+1, 1, packBytes/tensor.BF16.Size())
	reduces := slices.ContainsFunc(w.k.Loop.Axes, func(a kernel.Axis) bool { return a.Reduced })
	if reduces && !w.k.Loop.Axes[lane].Reduced {
		longest = min(longest, maxColumnRun)
	}
	n := loopNest{body: w.vectorBody(lane, length, longest), held: make([]bool, len(w.k.Loop.Body))}
	if reduces {
		n.reduction()
	} else if t, ok := w.transposition(lane); ok {
		t.print()
	} else {
		n.elementwise()
	}
}

// axes lists the axes that are reduced, or those that are not, with the lane axis innermost.
func (n *loopNest) axes(reduced bool) (axes []int) {
	for axis, a := range n.Axes {
		if a.Reduced == reduced && axis != n.lane {
			axes = append(axes, axis)
		}
	}
	if n.lane >= 0 && n.Axes[n.lane].Reduced == reduced {
		axes = append(axes, n.lane)
	}
	return axes
}

// runs counts the runs in some axes.
func (n *loopNest) runs(axes []int) int { return n.counts(axes, n.run).Elements() }

// runsInFlight is how many runs a thread must load at once to have 16 bytes on their way.
func (n *loopNest) runsInFlight() int { return max(n.fullRun()/n.run, 1) }

// elementwise prints a loop with no reduced axis. It treats all the axes as one sweep, and each block as a team that
// does one iteration of it.
func (n *loopNest) elementwise() {
	n.swept = n.axes(false)
	runs := n.runs(n.swept)
	n.team = powerOfTwo(runs/processors, 2*warp, usualThreads)
	n.unroll = min(max(runs/busyThreads, 1), n.runsInFlight())
	n.begin(n.team, n.Points())
	n.includeFunctions()
	n.entry("", clike.CeilDiv(runs, n.team*n.unroll), 0, func() {
		n.randomKeys()
		n.Line("const Count first = Count(blockIdx.x) * %d + threadIdx.x;", n.team*n.unroll)
		n.iteration(n.Sections()[0].Row, "first", "")
	})
}

// reduction prints a loop with reduced axes, in which each row has a team of its own.
func (n *loopNest) reduction() {
	sections, kept := n.Sections(), n.axes(false)
	n.swept = n.axes(true)
	rows, runs := n.runs(kept), n.runs(n.swept)
	loads := n.sweptLoads(sections)
	runsHeld := max(maxHeldValues/max(len(loads)*n.run, 1), 1) // the most that fit in a thread's registers
	threads, spacing := n.chooseTeam(rows, runs, runsHeld)

	// If a team can hold its whole row in registers, it loads the row once for all the sweeps.
	n.unroll = clike.CeilDiv(runs, n.team)
	holdsRow := n.unroll <= min(runsHeld, maxUnroll)
	if !holdsRow {
		const packsInFlight = 4 // of 16 bytes, for each thread and Load
		n.unroll = min(runsHeld, packsInFlight*n.runsInFlight(), maxUnroll)
	}

	n.begin(threads, n.Points())
	n.includeFunctions()
	n.include("fold")
	n.entry("", clike.CeilDiv(rows, threads/n.team), 0, func() {
		n.randomKeys()
		member, team := fmt.Sprintf("threadIdx.x %% %d", n.team), fmt.Sprintf("threadIdx.x / %d", n.team)
		if spacing > 1 {
			member, team = fmt.Sprintf("threadIdx.x / %d", spacing), fmt.Sprintf("threadIdx.x %% %d", spacing)
		}
		n.Line("const Count member = %s, team = Count(blockIdx.x) * %d + %s;", member, threads/n.team, team)
		if rows%(threads/n.team) == 0 {
			n.Line("const bool live = true;")
		} else {
			n.Line("const bool live = team < %d;  // a team past the last row still joins each fold", rows)
		}
		n.Line("const Count row = live ? team : 0;")
		n.positions("row", kept, n.run)
		if holdsRow {
			n.preload(loads, "member", "live")
		}
		for _, section := range sections {
			n.sectionRow(section)
			n.sectionSweep(section, spacing)
		}
	})
}

// chooseTeam sets n.team, for rows of the given runs. It returns a block's threads, and the distance between the
// threads of one team. Either way, consecutive threads read consecutive memory: if the lane axis is reduced they are
// in one team, and otherwise they take consecutive rows.
func (n *loopNest) chooseTeam(rows, runs, runsHeld int) (threads, spacing int) {
	const (
		minRuns, usualRuns = 4, 8 // for each thread; a team stops growing when its threads would have under minRuns
		maxAdjacentRows    = 8    // enough runs side by side to use whole sectors of memory
	)
	if n.Axes[n.lane].Reduced {
		// A team of one warp needs no barrier, so it is larger only to hold its row or to fill the GPU.
		n.team = powerOfTwo(clike.CeilDiv(runs, min(runsHeld, usualRuns)), powerOfTwo(runs, 1, warp), maxTeam)
		for n.team < maxTeam && rows*n.team < busyThreads && runs >= minRuns*n.team {
			n.team *= 2
		}
		return max(n.team, usualThreads/2), 1
	}
	adjacentRows := powerOfTwo(n.Axes[n.lane].Size/n.run, 1, maxAdjacentRows)
	n.team = powerOfTwo(min(clike.CeilDiv(2*busyThreads, rows), runs/minRuns), 1, maxTeam/adjacentRows)
	threads = max(n.team*adjacentRows, usualThreads)
	return threads, threads / n.team
}

// sweptLoads lists the Loads that some sweep uses.
func (n *loopNest) sweptLoads(sections []kernel.Section) (loads []int) {
	for i, instr := range n.Body {
		sweeps := func(s kernel.Section) bool { return slices.Contains(s.Sweep, i) }
		if instr.Op == kernel.Load && slices.ContainsFunc(sections, sweeps) {
			loads = append(loads, i)
		}
	}
	return loads
}

// sectionRow prints the part of a section that runs once for each row. Every thread of the team computes it, and the
// first does the stores.
func (n *loopNest) sectionRow(section kernel.Section) {
	stores := n.withOp(kernel.Store, section.Row)
	for _, i := range section.Row {
		switch instr := n.Body[i]; {
		case instr.Op == kernel.Load && n.inPlace(instr.Operand):
			// A team past the last row must not read row 0, which that row's own team may be overwriting.
			n.Line("%s = {};", n.declaration(i, fmt.Sprintf("v%d", i)))
			n.Line("if (live) { %s }", n.assignment(i, fmt.Sprintf("v%d", i)))
		case instr.Op != kernel.Store:
			n.instr(i)
		}
	}
	if n.team > 1 && slices.ContainsFunc(stores, func(i int) bool { return n.inPlace(n.Body[i].Operand) }) {
		n.Line("__syncthreads();  // the whole team has read what a store may replace")
	}
	if len(stores) > 0 {
		n.Line("if (live && member == 0) {")
		for _, i := range stores {
			n.instr(i)
		}
		n.Line("}")
	}
}

// sectionSweep prints a section's sweep, and then combines each reduction across the team.
func (n *loopNest) sectionSweep(section kernel.Section, spacing int) {
	if len(section.Sweep) == 0 {
		return
	}
	sums := n.withOp(kernel.Reduce, section.Sweep)
	for _, i := range sums {
		declaration := n.declaration(i, fmt.Sprintf("v%d", i))
		n.Line("%s; %s%s = %s;", declaration, n.eachIf(n.isArray(i)), n.element(i), identity(n.Body[i]))
		if clike.NeedsDoubles(n.Loop, i, n.team) {
			n.Line("double wide%d[%d] = {};", i, n.run)
		}
	}
	if runs := n.runs(n.swept); runs <= n.team*n.unroll {
		n.iteration(section.Sweep, "member", "live")
	} else {
		n.Line("#pragma unroll 1")
		n.Line("for (Count first = member; live && first < %d; first += %d) {", runs, n.team*n.unroll)
		n.iteration(section.Sweep, "first", "")
		n.Line("}")
	}
	for _, i := range sums {
		n.Line("%s%s = fold<%d, %d>(%[2]s, [](%[5]s a, %[5]s b) { return fn_%s(a, b); });",
			n.eachIf(n.isArray(i)), n.element(i), n.team, spacing, cType(n.Body[i].DType), n.Body[i].Fn.Name())
	}
}

// eachRun prints a loop over a thread's runs in one iteration. They start at first, and are n.team apart. The
// condition, if there is one, guards each run.
func (n *loopNest) eachRun(first, condition string, inside func()) {
	depth := n.Depth
	n.Line("EACH(u, %d) {", n.unroll)
	n.Line("const Count run = %s + u * %d;", first, n.team)
	if runs := n.runs(n.swept); runs%(n.team*n.unroll) != 0 {
		condition = strings.TrimPrefix(fmt.Sprintf("%s && run < %d", condition, runs), " && ")
	}
	if condition != "" {
		n.Line("if (%s) {", condition)
	}
	n.positions("run", n.swept, n.run)
	inside()
	n.CloseTo(depth)
}

// preload prints the given Loads for all the runs of an iteration, into arrays: held3 for instruction 3.
func (n *loopNest) preload(loads []int, first, condition string) {
	if len(loads) == 0 {
		return
	}
	for _, i := range loads {
		n.Line("%s;", n.declaration(i, fmt.Sprintf("held%d[%d]", i, n.unroll)))
		n.held[i] = true
	}
	n.eachRun(first, condition, func() {
		for _, i := range loads {
			n.Line("%s", n.assignment(i, fmt.Sprintf("held%d[u]", i)))
		}
	})
}

// iteration prints one iteration of a sweep: first its loads, and then the other instructions.
func (n *loopNest) iteration(instrs []int, first, condition string) {
	var loads []int
	if n.unroll > 1 {
		loads = slices.DeleteFunc(n.withOp(kernel.Load, instrs), func(i int) bool { return n.held[i] })
	}
	n.preload(loads, first, condition)
	n.eachRun(first, condition, func() {
		for _, i := range instrs {
			if n.held[i] {
				n.Line("const auto& v%[1]d = held%[1]d[u];", i)
			} else if clike.NeedsDoubles(n.Loop, i, n.team) {
				n.addInDoubles(i)
			} else {
				n.instr(i)
			}
		}
	})
	for _, i := range loads {
		n.held[i] = false
	}
}

// addInDoubles prints one step of a long sum, whose running total is wide3 for instruction 3.
func (n *loopNest) addInDoubles(i int) {
	total := "0"
	if n.isArray(i) {
		total = "e"
	}
	each := n.eachIf(n.isArray(i) || n.run > 1 && n.Axes[n.lane].Reduced)
	n.Line("%s%s = wide%d[%s] += %s;", each, n.element(i), i, total, n.element(n.Body[i].Args[0]))
}

// identity is the value that a reduction starts from.
func identity(reduce kernel.Instr) string {
	if reduce.DType == tensor.I32 {
		return fmt.Sprint(int(reduce.Fn.Identity(tensor.I32)))
	}
	return map[graph.Fn]string{graph.Add: "0", graph.Max: "-INF", graph.Min: "INF"}[reduce.Fn]
}
