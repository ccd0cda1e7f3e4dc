package cu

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
	// heldValues is the most loaded values that a thread keeps in registers.
	heldValues = 64
	// busyThreads is about how many threads hide the latency of memory.
	busyThreads = 512 * processors
	// largestTeam leaves each thread 128 registers.
	largestTeam = 512
	// mostTurn is the most runs whose code is unrolled.
	mostTurn = 16
)

// A nest prints a loop. A team of threads shares the runs of a sweep. Each takes several at a turn,
// and asks for all their loads before it uses any.
type nest struct {
	body
	swept      []int // the axes of a sweep, outermost first
	team, turn int
	held       []bool // by instruction: is a Load whose whole sweep is in registers
}

func (w *writer) loop() {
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
	longest := powerOfTwo(heldValues/loads/2+1, 1, packBytes/tensor.BF16.Size())
	reduces := slices.ContainsFunc(w.k.Loop.Axes, func(a kernel.Axis) bool { return a.Reduced })
	if reduces && !w.k.Loop.Axes[lane].Reduced {
		longest = min(longest, 4) // each element of a run has sums of its own
	}
	n := nest{body: w.widest(lane, length, longest), held: make([]bool, len(w.k.Loop.Body))}
	if reduces {
		n.reduction()
	} else if t, ok := w.transposition(lane); ok {
		t.print()
	} else {
		n.elementwise()
	}
}

// axes lists those that are reduced, or those that are not, with the lane axis innermost.
func (n *nest) axes(reduced bool) (axes []int) {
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

func (n *nest) runs(axes []int) int { return n.counts(axes, n.run).Elements() }

// runsInFlight is how many runs make up for one that is too short to load 16 bytes.
func (n *nest) runsInFlight() int { return max(n.fullRun()/n.run, 1) }

// elementwise prints a loop with no reduced axis as one sweep, of which each block takes one turn.
func (n *nest) elementwise() {
	n.swept = n.axes(false)
	runs := n.runs(n.swept)
	n.team = powerOfTwo(runs/processors, 2*warp, usualThreads)
	n.turn = min(max(runs/busyThreads, 1), n.runsInFlight())
	n.begin(n.team, n.Points())
	n.includeFunctions()
	n.entry("", clike.CeilDiv(runs, n.team*n.turn), 0, func() {
		n.keys()
		n.Line("const Count first = Count(blockIdx.x) * %d + threadIdx.x;", n.team*n.turn)
		n.takeTurn(n.Sections()[0].Row, "first", "")
	})
}

// reduction prints a team for each row. Where the lane axis is reduced, a team's threads are
// neighbours. Otherwise neighbours take neighbouring rows, and a team's threads stand apart.
func (n *nest) reduction() {
	stages, kept := n.Sections(), n.axes(false)
	n.swept = n.axes(true)
	rows, runs := n.runs(kept), n.runs(n.swept)
	loads := n.sweptLoads(stages)
	turns := max(heldValues/max(len(loads)*n.run, 1), 1) // the most that the registers hold

	threads, spacing := usualThreads, 1
	if n.Axes[n.lane].Reduced {
		// A warp needs no barrier, so a team is larger only to hold its row or to fill the GPU.
		n.team = powerOfTwo(clike.CeilDiv(runs, min(turns, 8)), powerOfTwo(runs, 1, warp), largestTeam)
		for n.team < largestTeam && rows*n.team < busyThreads && runs >= 4*n.team {
			n.team *= 2
		}
		threads = max(n.team, usualThreads/2)
	} else {
		// Eight runs side by side still use whole sectors of memory.
		abreast := powerOfTwo(n.Axes[n.lane].Size/n.run, 1, 8)
		n.team = powerOfTwo(min(clike.CeilDiv(2*busyThreads, rows), runs/4), 1, largestTeam/abreast)
		threads = max(n.team*abreast, threads)
		spacing = threads / n.team
	}
	n.turn = clike.CeilDiv(runs, n.team)
	holds := n.turn <= min(turns, mostTurn)
	if !holds {
		n.turn = min(turns, 4*n.runsInFlight(), mostTurn)
	}

	n.begin(threads, n.Points())
	n.includeFunctions()
	n.include("fold")
	n.entry("", clike.CeilDiv(rows, threads/n.team), 0, func() {
		n.keys()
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
		if holds {
			n.hold(loads, "member", "live")
		}
		for _, stage := range stages {
			n.stage(stage, spacing)
		}
	})
}

func (n *nest) sweptLoads(stages []kernel.Section) (loads []int) {
	for i, instr := range n.Body {
		if instr.Op == kernel.Load && slices.ContainsFunc(stages, func(s kernel.Section) bool { return slices.Contains(s.Sweep, i) }) {
			loads = append(loads, i)
		}
	}
	return loads
}

func (n *nest) stage(stage kernel.Section, spacing int) {
	stores := n.only(kernel.Store, stage.Row)
	for _, i := range stage.Row {
		switch instr := n.Body[i]; {
		case instr.Op == kernel.Load && n.inPlace(instr.Operand):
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
	if len(stage.Sweep) == 0 {
		return
	}

	sums := n.only(kernel.Reduce, stage.Sweep)
	for _, i := range sums {
		n.Line("%s; %s%s = %s;", n.declaration(i, fmt.Sprintf("v%d", i)), n.eachIf(n.wide(i)), n.element(i), identity(n.Body[i]))
	}
	if runs := n.runs(n.swept); runs <= n.team*n.turn {
		n.takeTurn(stage.Sweep, "member", "live")
	} else {
		n.Line("#pragma unroll 1")
		n.Line("for (Count first = member; live && first < %d; first += %d) {", runs, n.team*n.turn)
		n.takeTurn(stage.Sweep, "first", "")
		n.Line("}")
	}
	for _, i := range sums {
		n.Line("%s%s = fold<%d, %d>(%[2]s, [](%[5]s a, %[5]s b) { return fn_%s(a, b); });",
			n.eachIf(n.wide(i)), n.element(i), n.team, spacing, cType(n.Body[i].DType), n.Body[i].Fn.Name())
	}
}

// eachRun prints a loop over the runs of a turn, which start at first and lie a team apart.
func (n *nest) eachRun(first, condition string, inside func()) {
	depth := n.Depth
	n.Line("EACH(u, %d) {", n.turn)
	n.Line("const Count run = %s + u * %d;", first, n.team)
	if runs := n.runs(n.swept); runs%(n.team*n.turn) != 0 {
		condition = strings.TrimPrefix(fmt.Sprintf("%s && run < %d", condition, runs), " && ")
	}
	if condition != "" {
		n.Line("if (%s) {", condition)
	}
	n.positions("run", n.swept, n.run)
	inside()
	n.CloseTo(depth)
}

// hold loads a turn's worth of each of these, into arrays such as held3.
func (n *nest) hold(loads []int, first, condition string) {
	if len(loads) == 0 {
		return
	}
	for _, i := range loads {
		n.Line("%s;", n.declaration(i, fmt.Sprintf("held%d[%d]", i, n.turn)))
		n.held[i] = true
	}
	n.eachRun(first, condition, func() {
		for _, i := range loads {
			n.Line("%s", n.assignment(i, fmt.Sprintf("held%d[u]", i)))
		}
	})
}

func (n *nest) takeTurn(instrs []int, first, condition string) {
	var loads []int
	if n.turn > 1 {
		loads = slices.DeleteFunc(n.only(kernel.Load, instrs), func(i int) bool { return n.held[i] })
	}
	n.hold(loads, first, condition)
	n.eachRun(first, condition, func() {
		for _, i := range instrs {
			if n.held[i] {
				n.Line("const auto& v%[1]d = held%[1]d[u];", i)
			} else {
				n.instr(i)
			}
		}
	})
	for _, i := range loads {
		n.held[i] = false
	}
}

func identity(reduce kernel.Instr) string {
	if reduce.DType == tensor.I32 {
		return fmt.Sprint(int(reduce.Fn.Identity(tensor.I32)))
	}
	return map[graph.Fn]string{graph.Add: "0", graph.Max: "-INF", graph.Min: "INF"}[reduce.Fn]
}
