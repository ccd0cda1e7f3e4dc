package codegen

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tc/internal/ir/graph"
	"tc/internal/ir/launch"
)

// Listing prints a launch list for people to read: the variables, each routine's launches with
// their offsets and source lines, and the kernels.
func Listing(p *launch.Program) string {
	var s strings.Builder
	fmt.Fprintf(&s, "arena: %d bytes\n", p.Arena)
	byOffset := func(a, b *graph.Var) int {
		return cmp.Or(p.Vars[a].Offset-p.Vars[b].Offset, cmp.Compare(a.Name, b.Name))
	}
	for _, v := range slices.SortedFunc(maps.Keys(p.Vars), byOffset) {
		fmt.Fprintf(&s, "  @%-12d %v %s\n", p.Vars[v].Offset, v.Type, v.Name)
	}
	byName := func(a, b *launch.Routine) int { return cmp.Compare(a.Name, b.Name) }
	for _, r := range slices.SortedFunc(maps.Values(p.Routines), byName) {
		fmt.Fprintf(&s, "\n%s: %d launches, inputs @%d, results @%d\n", r.Name, len(r.Launches), r.In.Offset, r.Out.Offset)
		for i, l := range r.Launches {
			fmt.Fprintf(&s, "  %5d %s\n", i, line(p, l))
		}
	}
	for i, k := range p.Kernels {
		fmt.Fprintf(&s, "\nkernel %d: %v", i, k)
	}
	return s.String()
}

func line(p *launch.Program, l launch.Launch) string {
	k := p.Kernels[l.Kernel]
	var reads, writes []string
	for i, offset := range l.Operands {
		if at := fmt.Sprint("@", offset); k.Operands[i].Written {
			writes = append(writes, at)
		} else {
			reads = append(reads, at)
		}
	}
	stage := l.Stage.String()
	if l.Replay {
		stage = "replay"
	}
	text := fmt.Sprintf("%-8s kernel %d %s(%s) -> %s", stage, l.Kernel, k.Name(), strings.Join(reads, " "), strings.Join(writes, " "))
	if l.Workspace.Bytes > 0 {
		text += fmt.Sprintf(", workspace @%d", l.Workspace.Offset)
	}
	if l.Origin != nil {
		text += fmt.Sprintf("  # %v %s", l.Origin.Span, l.Origin.Path)
	}
	return strings.TrimSpace(text)
}
