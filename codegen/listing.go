package codegen

import (
	"fmt"
	"strings"

	"tc/internal/ir/launch"
)

// Listing prints a launch list for people to read: the variables, each routine's launches with
// their offsets and source lines, and the kernels.
func Listing(p *launch.Program) string {
	var s strings.Builder
	fmt.Fprintf(&s, "arena: %d bytes\n", p.Arena)
	for _, v := range p.Vars {
		fmt.Fprintf(&s, "  @%-12d %v %s\n", v.Offset, v.Type, v.Name)
	}
	for _, r := range p.Routines {
		fmt.Fprintf(&s, "\n%s: %d launches, inputs @%d, results @%d\n",
			r.Name, len(r.Launches), r.In.Offset, r.Out.Offset)
		for i, l := range r.Launches {
			fmt.Fprintf(&s, "  %5d %s\n", i, launchLine(p, l))
		}
	}
	for i, k := range p.Kernels {
		fmt.Fprintf(&s, "\nkernel %d: %v", i, k)
	}
	return s.String()
}

func launchLine(p *launch.Program, l launch.Launch) string {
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
	text := fmt.Sprintf("%-8s kernel %d %s(%s) -> %s",
		stage, l.Kernel, k.Name(), strings.Join(reads, " "), strings.Join(writes, " "))
	if l.Workspace.Bytes > 0 {
		text += fmt.Sprintf(", workspace @%d", l.Workspace.Offset)
	}
	if l.Place != 0 {
		text += fmt.Sprintf("  # %v %s", p.Places[l.Place], p.Places[l.Place].Path)
	}
	return strings.TrimSpace(text)
}
