package report

import (
	"cmp"
	"slices"

	"tc/internal/base/diag"
	"tc/internal/driver/build"
	"tc/internal/ir/graph"
)

// Memory is the report on one plan. Its JSON is what `tc plan --memory --json` prints.
type Memory struct {
	Format     int     `json:"format"`
	Arena      int     `json:"arena_bytes"`
	Live       int     `json:"live_bytes"`
	Unbudgeted int     `json:"unbudgeted_bytes"`
	Recompute  float64 `json:"recompute"`
	FLOPs      int64   `json:"flops"`
	Launches   int     `json:"launches"`

	Peak   Moment         `json:"peak"`
	Phases []PhasePeak    `json:"phases"`
	ByKind map[string]int `json:"by_kind"`
	ByLine []Share        `json:"by_line"`

	ByFormat map[string]int `json:"by_format"` // the parameters' bytes
	Savings  []Saving       `json:"savings"`

	Offloaded int    `json:"offloaded_bytes"` // the size of the second space
	Moved     int    `json:"moved_bytes"`     // in a step, to it and from it
	Written   int    `json:"written_bytes"`   // the part of that which goes to it
	Flows     []Flow `json:"offloaded_by_line"`

	Recomputed   []Repeat `json:"recomputed"`
	ComputedOnce []Repeat `json:"computed_once"`

	// Outside is the memory that a run takes beside the arena. The caller fills it in.
	Outside []Overhead `json:"outside_arena"`

	usages      []*usage
	peakRoutine *usage
}

// A Line is a place in the user's files, with the model that was being called.
type Line struct {
	File string `json:"file"`
	Line int    `json:"line"`
	Path string `json:"path"`

	source *diag.File
}

func lineOf(span diag.Span, path string) Line {
	return Line{span.File.Name, span.Line, path, span.File}
}

func (l Line) compare(m Line) int {
	return cmp.Or(cmp.Compare(l.File, m.File), cmp.Compare(l.Line, m.Line), cmp.Compare(l.Path, m.Path))
}

// A Moment identifies a launch: its block, its position and its source line.
type Moment struct {
	Block  string `json:"block"`
	Phase  string `json:"phase"`
	Launch int    `json:"launch"`
	Line
}

// A PhasePeak is the most that is live during one part of a block. Minimize counts from 1, and is 0
// in a block that has none.
type PhasePeak struct {
	Block    string `json:"block"`
	Minimize int    `json:"minimize"`
	Phase    string `json:"phase"`
	Bytes    int    `json:"bytes"`
}

// A Share is the bytes that a line holds at the peak.
type Share struct {
	Line
	Bytes   int `json:"bytes"`
	Tensors int `json:"tensors"`
}

// A Repeat is an operation that is recomputed, or one that the source repeats and that is computed only once.
type Repeat struct {
	Line
	Op    string `json:"op"`
	Times int    `json:"times"`
	// Time is the replays' estimated share of a step without a budget.
	Time float64 `json:"time,omitempty"`
}

// An Overhead is memory outside the arena.
type Overhead struct {
	What  string `json:"what"`
	Bytes int    `json:"bytes"`
}

// format is the version of the JSON's format.
const format = 1

// New reports on a plan.
func New(plan *build.Plan) *Memory {
	m := &Memory{Format: format, Arena: plan.Arena, Unbudgeted: plan.Unbudgeted, Recompute: plan.Recompute,
		Phases: []PhasePeak{}, Recomputed: []Repeat{}, ComputedOnce: []Repeat{}, Outside: []Overhead{}}
	for _, r := range plan.Routines {
		u := usageOf(plan, r)
		m.usages = append(m.usages, u)
		// At a tie, a block's routine wins over an initialisation.
		live := u.live[u.peak]
		if live > m.Live || live == m.Live && (m.peakRoutine == nil || m.peakRoutine.Block == nil) {
			m.Live, m.peakRoutine = live, u
		}
		if r.Block != nil {
			m.Phases = append(m.Phases, u.phases()...)
			m.addRepeats(u)
		}
	}
	m.FLOPs, m.Launches = work(plan)
	m.Peak = m.peakRoutine.moment(m.peakRoutine.peak)
	m.dividePeak()
	m.divideFormats()
	m.divideSecondSpace(plan)
	return m
}

// work counts the arithmetic and the launches of one step, recomputation included.
func work(plan *build.Plan) (flops int64, launches int) {
	for r, runs := range plan.Step() {
		launches += runs * len(r.Schedule.Steps)
		for _, step := range r.Schedule.Steps {
			flops += int64(runs) * int64(r.Sequence.Calls[step.Op].Kernel.FLOPs())
		}
	}
	return flops, launches
}

func (u *usage) moment(launch int) Moment {
	if len(u.Schedule.Steps) == 0 {
		return Moment{Block: u.Name, Phase: graph.Forward.String(), Line: lineOf(u.place(nil))}
	}
	return Moment{u.Name, u.activity(launch), launch, lineOf(u.place(u.call(launch).Origin))}
}

// blocks lists the routine with the peak, and then those of the other blocks.
func (m *Memory) blocks() []*usage {
	omit := func(u *usage) bool { return u == m.peakRoutine || u.Block == nil }
	others := slices.DeleteFunc(slices.Clone(m.usages), omit)
	return append([]*usage{m.peakRoutine}, others...)
}

// atPeak lists what is live at the peak.
func (m *Memory) atPeak() []allocation {
	u := m.peakRoutine
	return slices.DeleteFunc(slices.Clone(u.allocations), func(a allocation) bool { return !u.isLive(a, u.peak) })
}

// dividePeak fills in ByKind and ByLine.
func (m *Memory) dividePeak() {
	m.ByKind = map[string]int{}
	for kind := range kinds {
		m.ByKind[kind.String()] = 0
	}
	m.ByKind[Padding.String()] = m.Arena - m.Live
	for _, group := range groupBy(m.atPeak(), func(a allocation) Line { return lineOf(a.span, a.path) }) {
		share := Share{Line: lineOf(group[0].span, group[0].path), Bytes: bytesOf(group), Tensors: len(group)}
		m.ByLine = append(m.ByLine, share)
		for _, a := range group {
			m.ByKind[a.kind.String()] += a.bytes
		}
	}
	slices.SortFunc(m.ByLine, func(a, b Share) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), a.compare(b.Line)) })
}

// phases finds each phase's peak. Recomputation counts toward the backward pass that it serves. A
// launch that only hands a result to the host may run at any time, so it counts toward none.
func (u *usage) phases() []PhasePeak {
	peaks := map[graph.Phase]int{}
	rounds, round := 0, 0
	for launch, step := range slices.Backward(u.Schedule.Steps) {
		phase := u.call(launch).Phase
		if phase.Stage != graph.Forward {
			round, rounds = phase.Round, max(rounds, phase.Round+1)
		}
		if step.Replay {
			phase = graph.Phase{Stage: graph.Backward, Round: round}
		}
		if phase.Stage != graph.Forward || slices.ContainsFunc(step.Writes, func(span int) bool { return span >= 0 }) {
			peaks[phase] = max(peaks[phase], u.live[launch])
		}
		if update := (graph.Phase{Stage: graph.Update, Round: phase.Round}); u.updates(launch) {
			peaks[update] = max(peaks[update], u.live[launch])
		}
	}
	if rounds == 0 {
		return []PhasePeak{{Block: u.Name, Phase: graph.Forward.String(), Bytes: u.live[u.peak]}}
	}
	var list []PhasePeak
	for round := range rounds + 1 {
		for _, stage := range []graph.Stage{graph.Forward, graph.Backward, graph.Update} {
			if bytes, ok := peaks[graph.Phase{Stage: stage, Round: round}]; ok {
				// What follows the last `minimize` gets the number 0.
				list = append(list, PhasePeak{u.Name, (round + 1) % (rounds + 1), stage.String(), bytes})
			}
		}
	}
	return list
}

// addRepeats adds a routine's rows to Recomputed and ComputedOnce.
func (m *Memory) addRepeats(u *usage) {
	var replays, merges []Repeat
	for launch, step := range u.Schedule.Steps {
		call, op := u.call(launch), "scan's iterations"
		times, seconds := u.LoopReplays(step.Op)
		if step.Replay {
			op, times, seconds = call.Kernel.Name(), 1, u.Problem.Ops[step.Op].Cost
		}
		if times > 0 {
			span, path := u.place(call.Origin)
			replays = append(replays, Repeat{lineOf(span, folded(path)), op, times, seconds / u.Plain.Cost})
		}
	}
	for _, group := range groupBy(replays, func(r Repeat) Repeat { return Repeat{Line: r.Line, Op: r.Op} }) {
		sum := Repeat{Line: group[0].Line, Op: group[0].Op}
		for _, r := range group {
			sum.Times, sum.Time = sum.Times+r.Times, sum.Time+r.Time
		}
		m.Recomputed = append(m.Recomputed, sum)
	}
	slices.SortStableFunc(m.Recomputed, func(a, b Repeat) int { return cmp.Compare(b.Time, a.Time) })
	if u.Variant != u.Block.Main() {
		return
	}
	for _, merge := range u.Merged {
		span, path := u.place(merge.Origin)
		merges = append(merges, Repeat{Line: lineOf(span, folded(path)), Op: merge.Op, Times: merge.Times})
	}
	for _, group := range groupBy(merges, func(r Repeat) Repeat { return r }) {
		m.ComputedOnce = append(m.ComputedOnce, group[0])
	}
}
