package profile

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"tc/internal/base/host"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/internal/program"
)

// A table shows this many rows, and sums the rest in one.
const shownRows = 25

// work is what some launches do in one step, and how long they take.
type work struct{ seconds, launches, flops, bytes float64 }

func (w work) plus(v work) work {
	return work{w.seconds + v.seconds, w.launches + v.launches, w.flops + v.flops, w.bytes + v.bytes}
}

// Report prints a step of the train block, and a batch of each eval block, by phase, by source line
// and by kernel.
func (r *Recorder) Report(w io.Writer) error {
	names := make([]string, len(r.launches.Kernels))
	for i, k := range r.launches.Kernels {
		names[i] = fmt.Sprintf("k%d %s", i, describe(k))
	}
	var text strings.Builder
	for _, block := range r.program.Blocks() {
		for i, routine := range r.ran(block) {
			if routine.Role == program.Full {
				r.reportOn(&text, routine, r.timings[i].counted(), names)
			}
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// reportOn prints a step or a batch at the length of one of a block's full variants.
func (r *Recorder) reportOn(text *strings.Builder, full program.Routine, counted int, kernels []string) {
	unit := "batch"
	if full.Block == r.program.Train {
		unit = "step"
	}
	all := r.sum(full, func(launch.Launch) string { return "" })[""]
	fmt.Fprintf(text, "\n%s: %.3f ms a %s in %.0f launches (mean of %d), %.1f GFLOP/s\n",
		full.Block.NameOf(full.Variant), all.seconds*1e3, unit, all.launches, counted, rate(all.flops, all.seconds))
	r.reportTransfers(text, full, unit)
	if full.Block == r.program.Train {
		table(text, "phase", r.sum(full, func(l launch.Launch) string { return l.Part() }), all)
	}
	table(text, "line", r.sum(full, r.line), all)
	table(text, "kernel", r.sum(full, func(l launch.Launch) string { return kernels[l.Kernel] }), all)
}

// reportTransfers prints what such a step moves, and the lines whose launches were held up by that.
func (r *Recorder) reportTransfers(text *strings.Builder, full program.Routine, unit string) {
	var moved [2]int
	waits, all := map[string]work{}, work{}
	for number, routine := range r.ran(full.Block) {
		t, times := &r.timings[number], full.Block.RunsAt(routine.Variant, full.Length)
		for direction, bytes := range r.launches.Routines[number].Moved() {
			moved[direction] += times * bytes
		}
		for i, l := range r.launches.Routines[number].Launches {
			if wait := float64(times) * t.waited[i].Seconds() / float64(t.counted()); wait > 0 {
				w := work{seconds: wait, launches: float64(times)}
				waits[r.line(l)], all = waits[r.line(l)].plus(w), all.plus(w)
			}
		}
	}
	if moved != [2]int{} {
		fmt.Fprintf(text, "A %s also waits %.3f ms for transfers, which read %s and write %s.\n",
			unit, all.seconds*1e3, host.Size(moved[launch.In]), host.Size(moved[launch.Out]))
		table(text, "waits, by the line that is held up", waits, all)
	}
}

// sum adds up the work of such a step, for each key that its launches have.
func (r *Recorder) sum(full program.Routine, key func(launch.Launch) string) map[string]work {
	groups := map[string]work{}
	for number, routine := range r.ran(full.Block) {
		t, times := &r.timings[number], float64(full.Block.RunsAt(routine.Variant, full.Length))
		if times == 0 {
			continue
		}
		for i, l := range r.launches.Routines[number].Launches {
			k, mean, name := r.launches.Kernels[l.Kernel], t.total[i]/time.Duration(t.counted()), key(l)
			groups[name] = groups[name].plus(work{
				seconds: times * mean.Seconds(), launches: times,
				flops: times * k.FLOPs(), bytes: times * float64(k.Bytes()),
			})
		}
	}
	return groups
}

// table prints the groups, slowest first, each with its share of the time of all.
func table(w *strings.Builder, title string, groups map[string]work, all work) {
	names := slices.SortedFunc(maps.Keys(groups), func(a, b string) int {
		return cmp.Or(cmp.Compare(groups[b].seconds, groups[a].seconds), cmp.Compare(a, b))
	})
	fmt.Fprintf(w, "\n%10s %6s %8s %8s %7s  %s\n", "ms", "share", "launches", "GFLOP/s", "GB/s", title)
	row := func(name string, g work) {
		percent := 100 * g.seconds / max(all.seconds, 1e-12) // never divides by zero
		fmt.Fprintf(w, "%10.3f %5.1f%% %8.0f %8.1f %7.1f  %s\n",
			g.seconds*1e3, percent, g.launches, rate(g.flops, g.seconds), rate(g.bytes, g.seconds), name)
	}
	var rest work
	for i, name := range names {
		if i < shownRows {
			row(name, groups[name])
		} else {
			rest = rest.plus(groups[name])
		}
	}
	if len(names) > shownRows {
		row(fmt.Sprintf("%d more", len(names)-shownRows), rest)
	}
}

// rate is in billions a second.
func rate(count, seconds float64) float64 {
	if seconds == 0 {
		return 0
	}
	return count / seconds / 1e9
}

// line is a launch's file and line number, with the start of that line's text.
func (r *Recorder) line(l launch.Launch) string {
	if l.Place == 0 {
		return "(no line)"
	}
	const width = 60
	place := r.launches.Places[l.Place]
	text := strings.Join(strings.Fields(place.Text), " ")
	if letters := []rune(text); len(letters) > width {
		text = string(letters[:width-3]) + "..."
	}
	return fmt.Sprintf("%s:%d  %s", filepath.Base(place.File), place.Line, text)
}

func describe(k *kernel.Kernel) string { return strings.TrimSpace(k.Name() + " " + k.Sizes()) }
