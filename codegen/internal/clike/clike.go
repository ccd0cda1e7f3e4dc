// Package clike is what the printers of C and of CUDA share.
package clike

import (
	"fmt"
	"strings"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// Text builds indented source.
type Text struct {
	strings.Builder
	Depth int // how many braces are open
}

// Line prints one line. A "{" at its end indents the lines after it, and a "}" at its start ends that.
func (t *Text) Line(format string, args ...any) {
	s := fmt.Sprintf(format, args...)
	if strings.HasPrefix(s, "}") {
		t.Depth--
	}
	t.WriteString(strings.Repeat("    ", t.Depth) + s + "\n")
	if strings.HasSuffix(s, "{") {
		t.Depth++
	}
}

// CloseTo prints closing braces until only depth are open.
func (t *Text) CloseTo(depth int) {
	for t.Depth > depth {
		t.Line("}")
	}
}

// Offset is the text to append to a view's pointer, such as " + i0 * 8 + i2". The position on axis 2 is called i2.
func Offset(strides []int) (sum string) {
	for axis, stride := range strides {
		switch stride {
		case 0:
		case 1:
			sum += fmt.Sprintf(" + i%d", axis)
		default:
			sum += fmt.Sprintf(" + i%d * %d", axis, stride)
		}
	}
	return sum
}

// Variation lists, for each instruction, the axes along which its value changes.
func Variation(l *kernel.Loop) []graph.Axes {
	var reduced graph.Axes
	for axis, a := range l.Axes {
		if a.Reduced {
			reduced |= graph.AxesOf(axis)
		}
	}
	sets := make([]graph.Axes, len(l.Body))
	for i, instr := range l.Body {
		for axis, stride := range instr.Strides {
			if stride != 0 {
				sets[i] |= graph.AxesOf(axis)
			}
		}
		for _, arg := range instr.Args {
			sets[i] |= sets[arg]
		}
		switch instr.Op {
		case kernel.Product:
			sets[i] = 1<<len(l.Axes) - 1
		case kernel.Reduce:
			sets[i] &^= reduced
		}
	}
	return sets
}

// CeilDiv divides, and rounds up.
func CeilDiv(a, b int) int { return (a + b - 1) / b }

// RoundUp is the least multiple of b that is at least a.
func RoundUp(a, b int) int { return CeilDiv(a, b) * b }

// Rows counts the rows along a shape's last axis, and gives their length.
func Rows(shape tensor.Shape) (rows, length int) {
	last := len(shape) - 1
	return shape[:last].Elements(), shape[last]
}

// NeedsDoubles reports whether an instruction is a sum that would drift in an f32, given how many
// running totals share its terms. Up to the limit, the worst drift is about one part in 10,000.
func NeedsDoubles(l *kernel.Loop, i, totals int) bool {
	const maxFloatTerms = 8192
	terms := 1
	for _, axis := range l.Axes {
		if axis.Reduced {
			terms *= axis.Size
		}
	}
	instr := l.Body[i]
	return instr.Op == kernel.Reduce && instr.Fn == graph.Add && instr.DType == tensor.F32 &&
		terms > totals*maxFloatTerms
}
