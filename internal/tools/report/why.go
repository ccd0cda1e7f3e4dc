package report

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

// A Story is the life of tensors that are alike: one line made them, with one type, in one block.
type Story struct {
	Line
	Block   string `json:"block"`
	Name    string `json:"name"` // of a variable or an input; else the operation that made it
	Type    string `json:"type"`
	Kind    string `json:"kind"`
	Bytes   int    `json:"bytes"` // of each
	Tensors int    `json:"tensors"`
	AtPeak  int    `json:"at_peak"`
	Replays int    `json:"replays"`

	// The rest is of the first of them. Made and Freed are absent if its place is fixed.
	Made     *Moment  `json:"made,omitempty"`
	Freed    *Moment  `json:"freed,omitempty"`
	NeededBy []Moment `json:"needed_by"` // the first launch of each line and phase that reads it
}

// Why tells of the tensors that a line made (FILE:LINE), or a model, a variable or an input (its path).
func (m *Memory) Why(what string) ([]Story, error) {
	matches, err := m.matcher(what)
	if err != nil {
		return nil, err
	}
	stories := []Story{}
	told := map[string]bool{} // a variable has a stay in every block
	for _, u := range m.blocks() {
		var found []int
		for i, s := range u.stays {
			if matches(u, i) && !u.continues(i) && (!s.fixed || s.path == "" || !told[s.path]) {
				found = append(found, i)
				told[s.path] = told[s.path] || s.fixed
			}
		}
		readers := u.readers()
		for _, group := range groupBy(found, func(i int) string {
			s := u.stays[i]
			return fmt.Sprint(s.span.File.Name, s.span.Line, folded(s.path), folded(s.name), s.typ, s.kind, s.fixed || s.replayed || u.call(s.first).Stage == graph.Forward)
		}) {
			stories = append(stories, m.story(u, group, readers))
		}
	}
	slices.SortStableFunc(stories, func(a, b Story) int { return b.Bytes*b.Tensors - a.Bytes*a.Tensors })
	return stories, nil
}

// continues reports whether a stay is a later version of a tensor that is built up in place.
func (u *usage) continues(i int) bool {
	s := u.stays[i]
	return s.takesOver >= 0 && slices.ContainsFunc(u.call(s.first).Overwrites, func(a kernel.Alias) bool { return a.Write == u.Schedule.Spans[i].Buffer })
}

func (u *usage) lastVersion(i int) int {
	for !u.stays[i].fixed {
		writes := u.Schedule.Steps[u.stays[i].last].Writes
		next := slices.IndexFunc(writes, func(span int) bool { return span >= 0 && u.stays[span].takesOver == i && u.continues(span) })
		if next < 0 {
			break
		}
		i = writes[next]
	}
	return i
}

// matcher returns a test of a routine's stays. A line matches what it made itself or, if that is
// nothing, what the calls on it made.
func (m *Memory) matcher(what string) (func(u *usage, stay int) bool, error) {
	if colon := strings.LastIndexByte(what, ':'); colon >= 0 {
		file, line, err := m.findLine(what[:colon], what[colon+1:])
		here := func(s stay) bool { return s.span.File == file && s.span.Line == line }
		own := slices.ContainsFunc(m.usages, func(u *usage) bool { return slices.ContainsFunc(u.stays, here) })
		return func(u *usage, i int) bool {
			origin := &graph.Origin{Span: u.stays[i].span}
			if !own && i < len(u.Schedule.Spans) && u.Schedule.Spans[i].Buffer >= 0 {
				origin = u.Sequence.Buffers[u.Schedule.Spans[i].Buffer].Origin
			}
			for ; origin != nil; origin = origin.Caller {
				if origin.Span.File == file && origin.Span.Line == line {
					return true
				}
			}
			return false
		}, err
	}
	under := func(path string) bool { return path == what || strings.HasPrefix(path, what+".") }
	matches := func(u *usage, i int) bool {
		s := u.stays[i]
		return under(s.path) || under(folded(s.path)) || s.kind == Inputs && s.name == what
	}
	var paths []string
	for _, u := range m.usages {
		for i, s := range u.stays {
			if matches(u, i) {
				return matches, nil
			}
			paths = append(paths, s.path)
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
	for _, file := range m.lead.plan.Program.Files {
		if names = append(names, file.Name); filepath.Clean(name) != filepath.Clean(file.Name) && name != filepath.Base(file.Name) {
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

// readers lists, for each stay, the launches that read it.
func (u *usage) readers() map[int][]int {
	byOffset := map[int]int{}
	for i, s := range u.stays {
		if s.fixed {
			byOffset[s.offset] = i
		}
	}
	readers := map[int][]int{}
	launches := u.plan.Launch.Routines[u.Number].Launches
	for launch, step := range u.Schedule.Steps {
		for _, span := range step.Reads {
			if span >= 0 {
				readers[span] = append(readers[span], launch)
			}
		}
		call := u.call(launch)
		for k, arg := range call.Args {
			if u.Sequence.Buffers[arg.Buffer].Home.Kind != kernel.Temporary && !call.Kernel.Operands[k].Written {
				i := byOffset[launches[launch].Operands[k]-arg.Offset]
				readers[i] = append(readers[i], launch)
			}
		}
	}
	return readers
}

func (m *Memory) story(u *usage, group []int, readers map[int][]int) Story {
	first := u.stays[group[0]]
	story := Story{Line: lineOf(first.span, first.path), Block: u.Name, Name: first.name, Type: first.typ.String(), Kind: first.kind.String(),
		Bytes: first.bytes, NeededBy: []Moment{}}
	for _, i := range group {
		if s := u.stays[i]; s.replayed {
			story.Replays++
		} else {
			story.Tensors++
		}
		if whole := u.lastVersion(i); u == m.lead && (u.isLive(u.stays[i], u.peak) || u.stays[i].last < u.peak && u.peak <= u.stays[whole].last) {
			story.AtPeak++
		}
		if u.stays[i].path != first.path {
			story.Path, story.Name = folded(first.path), folded(first.name)
		}
	}
	whole := u.lastVersion(group[0])
	if !first.fixed {
		story.Made, story.Freed = new(u.moment(first.first)), new(u.moment(u.stays[whole].last))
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
		return fmt.Sprintf("Nothing of %s is in the arena: it is known at compile time, a view, unused, or fused into a kernel of another line.\n", what)
	}
	var s strings.Builder
	at := func(m Moment) string {
		return strings.TrimSpace(fmt.Sprintf("launch %d, %s, %v %s", m.Launch+1, m.Phase, m.Line, m.Path))
	}
	for i, story := range stories {
		if i == mostRows {
			fmt.Fprintf(&s, "and %d smaller, which --json lists\n\n", len(stories)-i)
			break
		}
		title := strings.TrimSpace(fmt.Sprintf("%s%s (%s, %s each): %s at %v %s", story.Type, times(story.Tensors), story.Kind, host.Size(story.Bytes),
			story.Name, story.Line, strings.TrimPrefix(story.Path, story.Name)))
		t := &table{title: title}
		if story.Made != nil {
			t.add(map[bool]string{true: "first "}[story.Tensors > 1]+"made", at(*story.Made)+", in "+story.Block)
		}
		for k, use := range story.NeededBy[:min(len(story.NeededBy), 6)] {
			t.add(map[bool]string{true: "needed by"}[k == 0], at(use))
		}
		if story.Freed != nil {
			t.add("freed", "after "+at(*story.Freed))
		} else {
			t.add("freed", "never: its place is fixed")
		}
		if story.Replays > 0 {
			t.add("recomputed", fmt.Sprint(story.Replays, " times in all"))
		}
		t.add("at the peak", fmt.Sprintf("%d live, %s", story.AtPeak, host.Size(story.AtPeak*story.Bytes)))
		s.WriteString(strings.TrimPrefix(t.String(), "\n") + "\n")
	}
	return strings.TrimSuffix(s.String(), "\n")
}
