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

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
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
		if r.timings[block.Main] == nil {
			continue
		}
		unit, counted := "batch", r.timings[block.Main].counted()
		if block == r.program.Train {
			unit = "step"
		}
		all := r.sum(block, func(launch.Launch) string { return "" })[""]
		fmt.Fprintf(&text, "\n%s: %.3f ms a %s in %.0f launches (mean of %d), %.1f GFLOP/s\n", block.Name, all.seconds*1e3, unit, all.launches, counted, rate(all.flops, all.seconds))
		if block == r.program.Train {
			table(&text, "phase", r.sum(block, phase), all)
		}
		table(&text, "line", r.sum(block, line), all)
		table(&text, "kernel", r.sum(block, func(l launch.Launch) string { return names[l.Kernel] }), all)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// sum groups the launches of one step of a block.
func (r *Recorder) sum(block *graph.Block, key func(launch.Launch) string) map[string]work {
	groups := map[string]work{}
	for _, g := range r.graphs(block) {
		t, times := r.timings[g], 1.0
		if g == block.Short {
			continue
		} else if g == block.Early {
			times = float64(block.Accumulate - 1)
		}
		for i, l := range r.launches.Routines[g].Launches {
			k, mean, name := r.launches.Kernels[l.Kernel], t.total[i]/time.Duration(t.counted()), key(l)
			groups[name] = groups[name].plus(work{times * mean.Seconds(), times, times * k.FLOPs(), times * float64(k.Bytes())})
		}
	}
	return groups
}

func table(w *strings.Builder, title string, groups map[string]work, all work) {
	names := slices.SortedFunc(maps.Keys(groups), func(a, b string) int {
		return cmp.Or(cmp.Compare(groups[b].seconds, groups[a].seconds), cmp.Compare(a, b))
	})
	fmt.Fprintf(w, "\n%10s %6s %8s %8s %7s  %s\n", "ms", "share", "launches", "GFLOP/s", "GB/s", title)
	row := func(name string, g work) {
		fmt.Fprintf(w, "%10.3f %5.1f%% %8.0f %8.1f %7.1f  %s\n",
			g.seconds*1e3, 100*g.seconds/max(all.seconds, 1e-12), g.launches, rate(g.flops, g.seconds), rate(g.bytes, g.seconds), name)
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

// line is the place of a launch, with the start of what is written there.
func line(l launch.Launch) string {
	if l.Origin == nil || l.Origin.Span.File == nil {
		return "(no line)"
	}
	const width = 60
	span := l.Origin.Span
	text, _, _ := strings.Cut(span.File.Text[strings.LastIndexByte(span.File.Text[:span.Start], '\n')+1:], "\n")
	if text = strings.Join(strings.Fields(text), " "); len([]rune(text)) > width {
		text = string([]rune(text)[:width-3]) + "..."
	}
	return fmt.Sprintf("%s:%d  %s", filepath.Base(span.File.Name), span.Line, text)
}

// describe names a kernel with its sizes. Those of reduced axes are in parentheses.
func describe(k *kernel.Kernel) string {
	switch heavy := k.Heavy.(type) {
	case *kernel.MatMul:
		return fmt.Sprintf("%s %d x [%d, %d] @ [%d, %d]", k.Name(), heavy.Batch.Elements(), heavy.M, heavy.K, heavy.K, heavy.N)
	case *kernel.Conv:
		return fmt.Sprintf("%s image %v, filter %v", k.Name(), heavy.Image, heavy.Filter)
	case *kernel.Attention:
		return fmt.Sprintf("%s [%d, %d, %d, %d], %d keys", k.Name(), heavy.Batch, heavy.Heads, heavy.Queries, heavy.Depth, heavy.Keys)
	case nil:
		sizes := make([]string, len(k.Loop.Axes))
		for i, axis := range k.Loop.Axes {
			if sizes[i] = fmt.Sprint(axis.Size); axis.Reduced {
				sizes[i] = "(" + sizes[i] + ")"
			}
		}
		return fmt.Sprintf("%s [%s]", k.Name(), strings.Join(sizes, ", "))
	}
	return k.Name()
}
