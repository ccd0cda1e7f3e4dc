package report

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"tc/internal/base/host"
)

// The most rows of each table.
const mostRows = 12

// A table aligns cells in columns. The first `numbers` columns are aligned to the right.
type table struct {
	title   string
	numbers int
	rows    [][]string
}

func (t *table) add(cells ...string) { t.rows = append(t.rows, cells) }

func (t *table) String() string {
	if len(t.rows) == 0 {
		return ""
	}
	var widths []int
	for _, row := range t.rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var s strings.Builder
	s.WriteString("\n" + t.title + "\n")
	for _, row := range t.rows {
		line := ""
		for i, cell := range row {
			if i < t.numbers {
				line += fmt.Sprintf("  %*s", widths[i], cell)
			} else if widths[i] > 0 {
				line += fmt.Sprintf("  %-*s", widths[i], cell)
			}
		}
		s.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return s.String()
}

func (l Line) String() string { return fmt.Sprintf("%s:%d", filepath.Base(l.File), l.Line) }

// code is the start of the line's text.
func (l Line) code() string {
	const most = 60
	number := 0
	for text := range strings.Lines(l.source.Text) {
		number++
		if number == l.Line {
			printable := func(r rune) rune { return max(r, ' ') }
			runes := []rune(strings.Join(strings.Fields(strings.Map(printable, text)), " "))
			if len(runes) > most {
				runes = append(runes[:most-3], '.', '.', '.')
			}
			return string(runes)
		}
	}
	return ""
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

func (m *Memory) share(bytes int) []string {
	return []string{host.Size(bytes), percent(float64(bytes) / float64(m.Arena))}
}

// String is the report as tables.
func (m *Memory) String() string {
	var s strings.Builder
	fmt.Fprintf(&s, "The arena is %s (%s bytes).\n", host.Size(m.Arena), humanize.Comma(int64(m.Arena)))
	if m.Arena < m.Unbudgeted {
		cause := map[bool]string{false: "Recomputation adds", true: "Recomputation and transfers add"}[m.Moved > 0]
		fmt.Fprintf(&s, "Without a budget it is %s. %s about %s to a step's time.\n",
			host.Size(m.Unbudgeted), cause, percent(m.Recompute))
	}
	s.WriteString(m.describeSecondSpace())
	fmt.Fprintf(&s, "The peak, %s, comes in %s (%s), at %v: launch %d of %d.\n",
		host.Size(m.Live), m.Peak.Block, m.Peak.Phase, m.Peak.Line, m.Peak.Launch+1, len(m.peakRoutine.live))
	fmt.Fprintf(&s, "A step is %s in %s launches.\n",
		humanize.SIWithDigits(float64(m.FLOPs), 1, "FLOP"), humanize.Comma(int64(m.Launches)))
	s.WriteString(m.peakRoutine.chart())
	for _, t := range []*table{
		m.phaseTable(), m.kindTable(), m.formatTable(), m.lineTable(mostRows), m.pathTable(),
		m.recomputedTable(), m.flowTable(), m.onceTable(), m.outsideTable(), m.savingTable(),
	} {
		s.WriteString(t.String())
	}
	return s.String()
}

func (m *Memory) phaseTable() *table {
	t := &table{title: "Peak of each phase", numbers: 1}
	for _, p := range m.Phases {
		minimize := ""
		otherMinimize := func(q PhasePeak) bool { return q.Block == p.Block && q.Minimize != p.Minimize }
		if slices.ContainsFunc(m.Phases, otherMinimize) {
			minimize = fmt.Sprint("minimize ", p.Minimize)
			if p.Minimize == 0 {
				minimize = "afterwards"
			}
		}
		t.add(host.Size(p.Bytes), p.Block, minimize, p.Phase)
	}
	return t
}

func (m *Memory) kindTable() *table {
	t := &table{title: "At the peak, by kind", numbers: 2}
	for kind := range kinds {
		if bytes := m.ByKind[kind.String()]; bytes > 0 {
			t.add(append(m.share(bytes), kind.String())...)
		}
	}
	return t
}

// groupTable has a row for each of the largest groups, and one for all others.
func (m *Memory) groupTable(title string, most int, groups [][]allocation, cells func([]allocation) []string) *table {
	t := &table{title: title, numbers: 2}
	for i, group := range largestFirst(groups) {
		if i == most && len(groups) > most+1 {
			t.add(append(m.share(bytesOf(slices.Concat(groups[i:]...))), fmt.Sprintf("%d others", len(groups)-i))...)
			break
		}
		t.add(append(m.share(bytesOf(group)), cells(group)...)...)
	}
	return t
}

func (m *Memory) lineTable(most int) *table {
	type key struct {
		Line
		Kind
	}
	groups := groupBy(m.atPeak(), func(a allocation) key { return key{lineOf(a.span, ""), a.kind} })
	return m.groupTable("At the peak, by line", most, groups, func(group []allocation) []string {
		line := lineOf(group[0].span, "")
		return []string{line.String(), group[0].kind.String(), contents(group), line.code()}
	})
}

func (m *Memory) pathTable() *table {
	owned := slices.DeleteFunc(m.atPeak(), func(a allocation) bool { return a.path == "" })
	groups := groupBy(owned, func(a allocation) string { return folded(a.path) })
	return m.groupTable("At the peak, by model path", mostRows, groups, func(group []allocation) []string {
		return []string{folded(group[0].path), contents(group)}
	})
}

func (m *Memory) recomputedTable() *table {
	t := &table{title: "Recomputed (extra time, launches)", numbers: 2}
	for i, r := range m.Recomputed {
		if i == mostRows {
			t.add("", "", fmt.Sprintf("%d others", len(m.Recomputed)-i))
			break
		}
		t.add("+"+percent(r.Time), fmt.Sprint("x ", r.Times), r.String(), r.Path, r.Op)
	}
	return t
}

func (m *Memory) onceTable() *table {
	t := &table{title: "Computed once, though written many times", numbers: 1}
	for _, r := range m.ComputedOnce[:min(len(m.ComputedOnce), mostRows)] {
		t.add(fmt.Sprint("x ", r.Times), r.String(), r.Path, r.Op, r.code())
	}
	return t
}

func (m *Memory) outsideTable() *table {
	t := &table{title: "Outside the arena (estimates)", numbers: 1}
	for _, o := range m.Outside {
		t.add(host.Size(o.Bytes), o.What)
	}
	return t
}
