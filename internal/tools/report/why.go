package report

// This file answers `tc plan --why`.

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"tc/internal/base/diag"
	"tc/internal/base/host"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
)

// A Story is the lifetime of a group of tensors that one line made, with one type, in one block.
type Story struct {
	Line
	Block string `json:"block"`
	Name  string `json:"name"` // of a variable or an input; else the operation that made it
	Type  string `json:"type"`
	// Tile is the type of the largest tile, if the tensors are made in tiles. The numbers below then count tiles.
	Tile    string `json:"tile,omitempty"`
	Kind    string `json:"kind"`
	Bytes   int    `json:"bytes"` // of each
	Tensors int    `json:"tensors"`
	AtPeak  int    `json:"at_peak"`
	Replays int    `json:"replays"`

	// With a second space: whether they live there, and what one run of the block moves of them and waits for.
	Offloaded bool    `json:"offloaded,omitempty"`
	Read      int     `json:"read_bytes,omitempty"`
	Written   int     `json:"written_bytes,omitempty"`
	WaitMS    float64 `json:"wait_ms,omitempty"`

	// The rest describes the first tensor of the group. Made and Freed are absent for a variable.
	Made     *Moment  `json:"made,omitempty"`
	Freed    *Moment  `json:"freed,omitempty"`
	NeededBy []Moment `json:"needed_by"`               // the first launch of each line and phase that reads it
	Whole    string   `json:"whole_because,omitempty"` // why all of it is needed at once, though it is large

	peakBytes int
}

// Why describes the tensors that a line made (FILE:LINE), or those of a model, a variable or an input (its path).
func (m *Memory) Why(what string) ([]Story, error) {
	matches, err := m.matcherFor(what)
	if err != nil {
		return nil, err
	}
	stories := []Story{}
	told := map[string]bool{} // paths of variables, which are in every block and should be described once
	for _, u := range m.blocks() {
		var found []int
		for i, a := range u.allocations {
			if matches(u, i) && !a.returns && !u.continues(i) && (!a.fixed || a.path == "" || !told[a.path]) {
				found = append(found, i)
				told[a.path] = told[a.path] || a.fixed
			}
		}
		readers := u.readers()
		for _, group := range groupBy(found, func(i int) string {
			a := u.allocations[i]
			forward := a.fixed || a.offloaded || a.replayed || u.call(a.first).Stage == graph.Forward
			return fmt.Sprint(a.span.File.Name, a.span.Line, folded(a.path), folded(a.name), a.usersType(), a.whole,
				a.kind, forward)
		}) {
			stories = append(stories, m.story(u, group, readers))
		}
	}
	slices.SortStableFunc(stories, func(a, b Story) int { return b.Bytes*b.Tensors - a.Bytes*a.Tensors })
	return stories, nil
}

// continues reports whether an allocation is a later version of a tensor that is built up in place.
func (u *usage) continues(i int) bool {
	a := u.allocations[i]
	writesIt := func(alias kernel.Alias) bool { return alias.Write == u.Schedule.Spans[i].Buffer }
	return a.takesOver >= 0 && slices.ContainsFunc(u.call(a.first).Overwrites, writesIt)
}

// versions follows an allocation through the moves and the in-place updates of its tensor.
func (u *usage) versions(i int) []int {
	chain := []int{i}
	for !u.allocations[i].fixed {
		writes := u.Schedule.Steps[u.allocations[i].last].Writes
		next := slices.IndexFunc(writes, func(span int) bool {
			return span >= 0 && u.allocations[span].takesOver == i && u.continues(span)
		})
		switch {
		case u.allocations[i].nextStay > 0:
			i = u.allocations[i].nextStay
		case next >= 0:
			i = writes[next]
		default:
			return chain
		}
		chain = append(chain, i)
	}
	return chain
}

// A matcher reports whether allocation i of a routine is one that --why asks about.
type matcher func(u *usage, i int) bool

func (m *Memory) matcherFor(what string) (matcher, error) {
	colon := strings.LastIndexByte(what, ':')
	if colon < 0 {
		return m.pathMatcher(what)
	}
	file, line, err := m.findLine(what[:colon], what[colon+1:])
	if err != nil {
		return nil, err
	}
	return m.lineMatcher(file, line), nil
}

// lineMatcher matches what a line made itself or, if that is nothing, what the calls on it made.
func (m *Memory) lineMatcher(file *diag.File, line int) matcher {
	here := func(a allocation) bool { return a.span.File == file && a.span.Line == line }
	own := slices.ContainsFunc(m.usages, func(u *usage) bool { return slices.ContainsFunc(u.allocations, here) })
	return func(u *usage, i int) bool {
		origin := &graph.Origin{Span: u.allocations[i].span}
		if !own && i < len(u.Schedule.Spans) && u.Schedule.Spans[i].Buffer >= 0 {
			origin = u.Sequence.Buffers[u.Schedule.Spans[i].Buffer].Origin
		}
		for ; origin != nil; origin = origin.Caller {
			if origin.Span.File == file && origin.Span.Line == line {
				return true
			}
		}
		return false
	}
}

// pathMatcher matches the tensors at or under a model path, or the input of that name. It fails if there are none.
func (m *Memory) pathMatcher(what string) (matcher, error) {
	under := func(path string) bool { return path == what || strings.HasPrefix(path, what+".") }
	matches := func(u *usage, i int) bool {
		a := u.allocations[i]
		return under(a.path) || under(folded(a.path)) || a.kind == Inputs && a.name == what
	}
	var paths []string
	for _, u := range m.usages {
		for i, a := range u.allocations {
			if matches(u, i) {
				return matches, nil
			}
			paths = append(paths, a.path)
		}
	}
	slices.Sort(paths)
	if nearest := diag.Nearest(what, slices.Compact(paths)); nearest != "" {
		return nil, fmt.Errorf("no tensor in the arena has the path %q; the nearest is %q", what, nearest)
	}
	return nil, fmt.Errorf("no tensor in the arena has the path %q; give a model's path, or FILE:LINE", what)
}

func (m *Memory) findLine(name, number string) (*diag.File, int, error) {
	var names []string
	for _, file := range slices.Concat(m.program().Files, m.program().Traced) {
		names = append(names, file.Name)
		if filepath.Clean(name) != filepath.Clean(file.Name) && name != filepath.Base(file.Name) {
			continue
		}
		lines := strings.Count(strings.TrimSuffix(file.Text, "\n"), "\n") + 1
		if line, err := strconv.Atoi(number); err == nil && line >= 1 && line <= lines {
			return file, line, nil
		}
		return nil, 0, fmt.Errorf("%s has lines 1 to %d, and no line %q", file.Name, lines, number)
	}
	return nil, 0, fmt.Errorf("%q is not a file of this program, which has %s", name, strings.Join(names, ", "))
}

// readers lists the launches that read each value, by its last allocation.
func (u *usage) readers() map[int][]int {
	byOffset := map[int]int{}
	for i, a := range u.allocations {
		if a.fixed {
			byOffset[a.offset] = i
		}
	}
	readers := map[int][]int{}
	launches := u.plan.Launch.Routines[u.Number].Launches
	for launch, step := range u.Schedule.Steps {
		reads := slices.Clone(step.Reads)
		for k, span := range step.Parts {
			if u.Problem.Away.Touches[step.Op][k].Reads {
				reads = append(reads, span)
			}
		}
		call := u.call(launch)
		for k, arg := range call.Args {
			home := u.Sequence.Buffers[arg.Buffer].Home
			if home.Kind != kernel.Temporary && !call.Kernel.Operands[k].Written && !u.plan.IsOffloaded(home.Var) {
				reads = append(reads, byOffset[launches[launch].Operands[k]-arg.Offset])
			}
		}
		for _, i := range reads {
			if i >= 0 {
				readers[u.lastStay(i)] = append(readers[u.lastStay(i)], launch)
			}
		}
	}
	return readers
}

// story describes a group of a routine's allocations, which are given by index.
func (m *Memory) story(u *usage, group []int, readers map[int][]int) Story {
	first := u.allocations[group[0]]
	story := Story{
		Line: lineOf(first.span, first.path), Block: u.Name, Name: first.name,
		Type: first.usersType(), Kind: first.kind.String(), NeededBy: []Moment{}, Whole: u.obstacleOrWhy(first),
	}
	for _, i := range group {
		if a := u.allocations[i]; a.bytes > story.Bytes {
			story.Bytes, story.Tile = a.bytes, map[bool]string{true: a.typ.String()}[a.whole != nil]
		}
		if a := u.allocations[i]; a.replayed {
			story.Replays++
		} else {
			story.Tensors++
		}
		for _, version := range u.versions(i) {
			a := u.allocations[version]
			if u == m.peakRoutine && u.isLive(a, u.peak) {
				story.AtPeak, story.peakBytes = story.AtPeak+1, story.peakBytes+a.bytes
			}
			read, written := u.traffic(version)
			story.Read, story.Written, story.WaitMS = story.Read+read, story.Written+written, story.WaitMS+1e3*a.stall
		}
		if u.allocations[i].path != first.path {
			story.Path, story.Name = folded(first.path), folded(first.name)
		}
	}
	versions := u.versions(group[0])
	whole := versions[len(versions)-1]
	story.Offloaded = first.offloaded
	if !first.fixed && !first.offloaded {
		story.Made, story.Freed = new(u.moment(first.first)), new(u.moment(u.allocations[whole].last))
	}
	for _, alike := range groupBy(readers[whole], func(launch int) Moment {
		at := u.moment(launch)
		at.Launch, at.Path = 0, folded(at.Path)
		return at
	}) {
		story.NeededBy = append(story.NeededBy, u.moment(alike[0]))
	}
	return story
}

// Tell writes stories as text.
func Tell(what string, stories []Story) string {
	if len(stories) == 0 {
		return fmt.Sprintf("Nothing of %s is in the arena: "+
			"it is known at compile time, a view, unused, or fused into a kernel of another line.\n", what)
	}
	const mostReaders = 6 // that are listed for one story
	var s strings.Builder
	at := func(m Moment) string {
		return strings.TrimSpace(fmt.Sprintf("launch %d, %s, %v %s", m.Launch+1, m.Phase, m.Line, m.Path))
	}
	for i, story := range stories {
		if i == mostRows {
			fmt.Fprintf(&s, "and %d smaller, which --json lists\n\n", len(stories)-i)
			break
		}
		count := times(story.Tensors)
		if story.Tile != "" {
			count = fmt.Sprintf(" in %d tiles of %s", story.Tensors, story.Tile)
		}
		title := strings.TrimSpace(fmt.Sprintf("%s%s (%s, %s each): %s at %v %s",
			story.Type, count, story.Kind, host.Size(story.Bytes),
			story.Name, story.Line, strings.TrimPrefix(story.Path, story.Name)))
		t := &table{title: title}
		if story.Made != nil {
			t.add(map[bool]string{true: "first "}[story.Tensors > 1]+"made", at(*story.Made)+", in "+story.Block)
		}
		for k, use := range story.NeededBy[:min(len(story.NeededBy), mostReaders)] {
			t.add(map[bool]string{true: "needed by"}[k == 0], at(use))
		}
		switch {
		case story.Freed != nil:
			t.add("freed", "after "+at(*story.Freed))
		case story.Offloaded:
			t.add("offloaded", "it is in the arena only around its uses, in "+story.Block)
		default:
			t.add("freed", "never: its place is fixed")
		}
		if story.Read+story.Written > 0 {
			t.add("moved", fmt.Sprintf("%s in and %s out; waited for about %.1f ms",
				host.Size(story.Read), host.Size(story.Written), story.WaitMS))
		}
		if story.Whole != "" {
			t.add("whole because", story.Whole)
		}
		if story.Replays > 0 {
			t.add("recomputed", fmt.Sprint(story.Replays, " times in all"))
		}
		t.add("at the peak", fmt.Sprintf("%d live, %s", story.AtPeak, host.Size(story.peakBytes)))
		s.WriteString(strings.TrimPrefix(t.String(), "\n") + "\n")
	}
	return strings.TrimSuffix(s.String(), "\n")
}
