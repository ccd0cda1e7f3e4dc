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

func TestBandsAreUsedOnlyWhereTheyCopyLess(t *testing.T) {
	for _, test := range []struct {
		makes                                       graph.ConvPart
		rows, columns, channels, features, dilation int
		want                                        bool
	}{
		{graph.Features, 64, 64, 64, 2, 1, true},
		{graph.Features, 64, 64, 64, 2, 2, true},
		{graph.Features, 64, 64, 64, 2, 12, false},
		{graph.Features, 2048, 1, 64, 2, 1, false},
		{graph.Image, 128, 128, 3, 16, 1, true},
		{graph.Image, 128, 128, 3, 16, 24, false},
		{graph.Filter, 128, 128, 3, 16, 1, true},
		{graph.Filter, 128, 128, 3, 16, 24, true}, // a band of three channels is small
	} {
		c := dilatedConv(test.makes, test.rows, test.columns, test.channels, test.features, test.dilation)
		if _, got := c.narrow(); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestAWindowThatCoversItsImageDoesNotSlideOverTheFeatures(t *testing.T) {
	c := dilatedConv(graph.Filter, 3, 3, 512, 1, 1)
	c.Padding, c.Features = [2]int{}, tensor.Shape{2, 1, 1, 1}
	if _, ok := c.narrow(); ok {
		t.Error("it takes nine times the multiplications")
	}
}
