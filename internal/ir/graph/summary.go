package graph

import (
	"fmt"
	"math"
	"strings"

	"tc/internal/ir/tensor"
)

// The parts of a Summary's f32 vector. Each takes one pass over the tensor, so that none has to stay in memory.
const (
	summaryMin = iota
	summaryMax
	summaryMean
	summaryMeanSquare
	summaryNotFinite
	summaryElements // the elements themselves follow, if they are few
)

const mostShownElements = 8

// printed is the value that a Summary reads. Nothing that follows from it merges with the program's own values.
type printed struct{ distinct }

// IsPrinted reports whether a node is where a Summary starts.
func IsPrinted(n *Node) bool { return Is[printed](n) }

// Summarize gives the host a Summary of x.
func (b *Builder) Summarize(name string, x *Node) {
	result := Result{Kind: Summary, Name: name, Span: b.Site.Origin.Span, Of: x.Type, Iterations: 1}
	x = b.Cast(b.add(printed{distinct{serial: b.count}}, x.Type, x, x), tensor.F32)
	all := Axes(1<<x.Rank() - 1)
	isFinite := b.Apply(Less, b.Apply(Abs, x), b.f32(math.Inf(1)))
	parts := []*Node{
		b.Reduce(Min, x, all), b.Reduce(Max, x, all), b.Mean(x, all), b.Mean(b.Apply(Mul, x, x), all),
		b.Reduce(Add, b.Apply(Where, isFinite, b.f32(0), b.f32(1)), all),
	}
	if x.Shape.Elements() <= mostShownElements {
		parts = append(parts, x)
	}
	for i, part := range parts {
		parts[i] = b.Reshape(part, tensor.Shape{part.Shape.Elements()})
	}
	result.Node = b.Concat(0, parts...)
	b.checks = append(b.checks, result)
}

// joinSummaries makes one summary of a loop's stack of them.
func (b *Builder) joinSummaries(rows *Node) *Node {
	part := func(i int) *Node { return b.Slice(rows, 1, i, 1, 1) }
	down := AxesOf(0)
	return b.Reshape(b.Concat(1,
		b.Reduce(Min, part(summaryMin), down), b.Reduce(Max, part(summaryMax), down), b.Mean(part(summaryMean), down),
		b.Mean(part(summaryMeanSquare), down), b.Reduce(Add, part(summaryNotFinite), down),
	), tensor.Shape{summaryElements})
}

// Describe writes a Summary, given its value.
func (r Result) Describe(value tensor.Tensor) string {
	text := fmt.Sprintf("%s: %v", r.Name, r.Of)
	number := func(i int) string {
		if r.Of.DType != tensor.F32 && i != summaryMean {
			return fmt.Sprintf("%.8g", value.At(i))
		}
		return fmt.Sprintf("%.5g", value.At(i))
	}
	if r.Iterations > 1 {
		text += fmt.Sprintf(" in %d iterations", r.Iterations)
	}
	if n := r.Of.Shape.Elements(); value.Shape[0] == summaryElements+n || n == 0 {
		elements := make([]string, n)
		for i := range elements {
			elements[i] = number(summaryElements + i)
		}
		if len(r.Of.Shape) == 0 {
			return text + " = " + elements[0]
		}
		return text + " = [" + strings.Join(elements, ", ") + "]"
	}
	text += fmt.Sprintf(", min %s, max %s, mean %s, rms %.5g",
		number(summaryMin), number(summaryMax), number(summaryMean), math.Sqrt(value.At(summaryMeanSquare)))
	if bad := value.At(summaryNotFinite); bad > 0 {
		text += fmt.Sprintf(", %.0f not finite", bad)
	}
	return text
}
