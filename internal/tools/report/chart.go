package report

import (
	"fmt"
	"slices"
	"strings"

	"tc/internal/base/host"
)

// chart draws the live bytes against the routine's estimated time, from the least that is ever live up to
// the peak. The letter under each column is the activity that takes most of its time.
func (u *usage) chart() string {
	const (
		columns, rows = 64, 5
		levels        = 8 // heights of bar within one character
		minLaunches   = 8 // for a chart to be worth drawing
	)
	low, high := slices.Min(u.live), u.live[u.peak]
	if len(u.live) < minLaunches || low == high {
		return ""
	}
	var heights [columns]int
	var spent [columns]map[string]float64
	at := 0.0
	for launch, step := range u.Schedule.Steps {
		end := at + columns*u.Problem.Ops[step.Op].Cost/u.Schedule.Cost
		for column := min(int(at), columns-1); column <= min(int(end), columns-1); column++ {
			if spent[column] == nil {
				spent[column] = map[string]float64{}
			}
			spent[column][u.activity(launch)] += min(end, float64(column+1)) - max(at, float64(column))
			heights[column] = max(heights[column], 1+(u.live[launch]-low)*(levels*rows-1)/(high-low))
		}
		at = end
	}
	var s strings.Builder
	for row := rows - 1; row >= 0; row-- {
		bars := make([]rune, columns)
		for column, height := range heights {
			bars[column] = []rune(" ▁▂▃▄▅▆▇█")[min(max(height-levels*row, 0), levels)]
		}
		label := map[int]string{rows - 1: host.Size(high), 0: host.Size(low)}[row]
		s.WriteString("\n" + strings.TrimRight(fmt.Sprintf("%12s │%s", label, string(bars)), " "))
	}
	fmt.Fprintf(&s, "\n%12s  ", "")
	for _, times := range spent {
		most := activities[0]
		for _, activity := range activities {
			if times[activity] > times[most] {
				most = activity
			}
		}
		s.WriteByte(most[0])
	}
	fmt.Fprintf(&s, "\n%12s  time → (f forward, r recomputation, b backward, u update)\n", "")
	return s.String()
}
