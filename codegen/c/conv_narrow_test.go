package c

import (
	"testing"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// dilatedConv keeps the size of two images, with a 3 x 3 filter.
func dilatedConv(makes graph.ConvPart, rows, columns, channels, features, dilation int) conv {
	both := [2]int{dilation, dilation}
	op := &kernel.Conv{
		Image:    tensor.Shape{2, rows, columns, channels},
		Filter:   tensor.Shape{features, channels, 3, 3},
		Features: tensor.Shape{2, rows, columns, features},
	}
	op.Makes, op.Window = makes, graph.Window{Stride: [2]int{1, 1}, Padding: both, Dilation: both, Groups: 1}
	return conv{Conv: op}
}

// Such a band is too large even at its least width, where the search for its size once went on forever.
func TestAWideWindowGetsTheSmallestBand(t *testing.T) {
	b, _ := dilatedConv(graph.Features, 33, 33, 64, 64, 12).band(0)
	if want := [2]int{1, bandColumns}; b.size != want {
		t.Errorf("the band is %v, want %v", b.size, want)
	}
}
