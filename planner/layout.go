package planner

// This file turns a schedule into a Plan, with a span and an offset for each value.

import "tc/planner/internal/pack"

// How many blocks a layout may place, over all its trials. A search under a budget lays out many schedules, so
// each gets less.
const (
	plainEffort  = 1_500_000
	budgetEffort = 60_000
)

// layout turns a schedule into a plan: it finds the spans and gives each a place.
func (g *graph) layout(s schedule, effort int) *Plan {
	plan := g.trace(s)
	g.shareSpans(plan)
	plan.findPeak()
	g.place(plan, effort)
	return plan
}

// trace makes the steps and their spans.
func (g *graph) trace(s schedule) *Plan {
	plan := &Plan{Steps: make([]Step, len(s)), Spans: make([]Span, 0, len(s))}
	current := filled(len(g.values), NoSpan) // per buffer, its latest span
	ran := make([]bool, len(g.ops))
	open := func(buffer, bytes, step int) int {
		plan.Spans = append(plan.Spans, Span{Buffer: buffer, Bytes: bytes, First: step, Last: step, Reused: NoSpan})
		return len(plan.Spans) - 1
	}
	for i, u := range s {
		op := &g.problem.Ops[u]
		step := Step{Op: int(u), Replay: ran[u], Workspace: NoSpan}
		step.Reads, step.Writes = make([]int, len(op.Reads)), make([]int, len(op.Writes))
		for k, b := range op.Reads {
			step.Reads[k] = current[b]
			if current[b] != NoSpan {
				plan.Spans[current[b]].Last = i
			}
		}
		for k, b := range op.Writes {
			if buf := g.problem.Buffers[b]; !buf.External {
				current[b] = open(b, buf.Bytes, i)
			}
			step.Writes[k] = current[b]
		}
		if op.Workspace > 0 {
			step.Workspace = open(OfWorkspace, op.Workspace, i)
		}
		ran[u] = true
		plan.Steps[i] = step
		plan.Cost += op.Cost
	}
	return plan
}

// shareSpans decides which writes take the place of a read.
func (g *graph) shareSpans(plan *Plan) {
	current := make([]int, len(g.values))
	for i, step := range plan.Steps {
		for k, b := range g.problem.Ops[step.Op].Writes {
			current[b] = step.Writes[k]
		}
		g.ops[step.Op].eachInPlace(
			func(b id) bool { return plan.Spans[current[b]].Last == i },
			func(a inPlace) { plan.Spans[current[a.write]].Reused = current[a.read] })
	}
}

// ownFirst is the first step at which the span has its place to itself.
func (s *Span) ownFirst() int {
	if s.Reused != NoSpan {
		return s.First + 1
	}
	return s.First
}

// findPeak sets Live and Peak.
func (p *Plan) findPeak() {
	change := make([]int, len(p.Steps)+1)
	for _, s := range p.Spans {
		change[s.ownFirst()] += s.Bytes
		change[s.Last+1] -= s.Bytes
	}
	live := 0
	for i := range p.Steps {
		live += change[i]
		if live > p.Live {
			p.Live, p.Peak = live, i
		}
	}
}

// place sets the offsets. Spans that take each other's place form one block.
func (g *graph) place(plan *Plan, effort int) {
	blocks := make([]pack.Block, 0, len(plan.Spans))
	blockOf := make([]int, len(plan.Spans))
	for i, s := range plan.Spans {
		piece := pack.Piece{Start: s.ownFirst(), End: s.Last + 1, Size: g.aligned(s.Bytes)}
		if s.Reused == NoSpan {
			blockOf[i] = len(blocks)
			blocks = append(blocks, pack.Block{piece})
			continue
		}
		blockOf[i] = blockOf[s.Reused]
		block := &blocks[blockOf[i]]
		if last := &(*block)[len(*block)-1]; last.Size == piece.Size {
			last.End = piece.End
		} else if piece.Start < piece.End {
			*block = append(*block, piece)
		}
	}
	offsets, height := pack.Place(blocks, effort)
	for i := range plan.Spans {
		plan.Spans[i].Offset = offsets[blockOf[i]]
	}
	plan.Bytes = height
}
