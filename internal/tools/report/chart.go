package report

import (
	"fmt"
	"slices"
	"strings"

	"tc/internal/base/host"
)

// chart draws the live bytes over the routine's estimated time, above the least that is ever live,
// with a letter under each column for what most of its time goes to.
func (u *usage) chart() string {
	const columns, rows = 64, 5
	low, high := slices.Min(u.live), u.live[u.peak]
	if len(u.live) < 8 || low == high {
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
			spent[column][u.stage(launch)] += min(end, float64(column+1)) - max(at, float64(column))
			heights[column] = max(heights[column], 1+(u.live[launch]-low)*(8*rows-1)/(high-low))
		}
		at = end
	}
	var s strings.Builder
	for row := rows - 1; row >= 0; row-- {
		bars := make([]rune, columns)
		for column, height := range heights {
			bars[column] = []rune(" ▁▂▃▄▅▆▇█")[min(max(height-8*row, 0), 8)]
		}
		label := map[int]string{rows - 1: host.Size(high), 0: host.Size(low)}[row]
		s.WriteString("\n" + strings.TrimRight(fmt.Sprintf("%12s │%s", label, string(bars)), " "))
	}
	fmt.Fprintf(&s, "\n%12s  ", "")
	for _, times := range spent {
		most := stages[0]
		for _, stage := range stages {
			if times[stage] > times[most] {
				most = stage
			}
		}
		s.WriteByte(most[0])
	}
	fmt.Fprintf(&s, "\n%12s  time → (f forward, r recomputation, b backward, u update)\n", "")
	return s.String()
}
