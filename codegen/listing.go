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
	if p.Offloaded > 0 {
		fmt.Fprintf(&s, "second space: %d bytes, whose offsets start with ^\n", p.Offloaded)
	}
	for _, v := range p.Vars {
		fmt.Fprintf(&s, "  %c%-12d %v %s\n", map[bool]rune{false: '@', true: '^'}[v.Offloaded], v.Offset, v.Type,
			v.Name)
	}
	for _, r := range p.Routines {
		fmt.Fprintf(&s, "\n%s: %d launches, inputs @%d, results @%d\n",
			r.Name, len(r.Launches), r.In.Offset, r.Out.Offset)
		for i, l := range r.Launches {
			listTransfers(&s, l.Around(launch.In), "in")
			fmt.Fprintf(&s, "  %5d %s\n", i, launchLine(p, l, addresses(l)))
			listLoop(&s, p, l.Loop, "        ")
			listTransfers(&s, l.Around(launch.Out), "out")
		}
	}
	for i, k := range p.Kernels {
		fmt.Fprintf(&s, "\nkernel %d: %v", i, k)
	}
	return s.String()
}

func listTransfers(s *strings.Builder, transfers []launch.Transfer, direction string) {
	for _, t := range transfers {
		if t.Wait {
			fmt.Fprintf(s, "        wait for %s %d\n", direction, t.Number)
		} else {
			fmt.Fprintf(s, "        start %s %d: %d bytes, @%d and ^%d\n", direction, t.Number, t.Bytes, t.Offset,
				t.Away)
		}
	}
}

func addresses(l launch.Launch) (texts []string) {
	for _, offset := range l.Operands {
		texts = append(texts, fmt.Sprint("@", offset))
	}
	return texts
}

// listLoop prints a loop's launches, if there is one. An operand counts from one of the loop's own, as in p2, or from
// its workspace, w. t is the position, and s the slot of the tape or the snapshot.
func listLoop(s *strings.Builder, p *launch.Program, loop *launch.Loop, indent string) {
	if loop == nil {
		return
	}
	part := func(title string, launches []launch.Inner) {
		if len(launches) > 0 {
			fmt.Fprintf(s, "%s%s:\n", indent, title)
		}
		for _, l := range launches {
			var operands []string
			for _, at := range l.At {
				operands = append(operands, addressText(at))
			}
			fmt.Fprintf(s, "%s  %s\n", indent, launchLine(p, l.Launch, operands))
			listLoop(s, p, l.Loop, indent+"    ")
		}
	}
	part("first", loop.Start)
	part(fmt.Sprint(loop.Tape.Count, " times"), loop.Body)
	part(fmt.Sprintf("%d times, for a tape of %d slots", loop.Tape.Replays(), loop.Tape.Block), loop.Replay)
	part(fmt.Sprintf("to save one of %d snapshots", loop.Tape.Snapshots), loop.Save)
	part("to restore one", loop.Restore)
}

func addressText(at launch.Address) string {
	text := fmt.Sprintf("p%d%+d", at.Base, at.Offset)
	if at.Base == launch.InWorkspace {
		text = fmt.Sprintf("w%+d", at.Offset)
	}
	if at.PerPosition != 0 {
		text += fmt.Sprintf("%+dt", at.PerPosition)
	}
	if at.PerSlot != 0 {
		text += fmt.Sprintf("%+ds", at.PerSlot)
	}
	return text
}

func launchLine(p *launch.Program, l launch.Launch, operands []string) string {
	k := p.Kernels[l.Kernel]
	var reads, writes []string
	for i, at := range operands {
		if k.Operands[i].Written {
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
