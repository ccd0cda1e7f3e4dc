package c

import (
	"math"
	"math/rand/v2"
	"testing"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

func (m matrix) times(x []float64) []float64 {
	y := make([]float64, len(m))
	for i, row := range m {
		for j, entry := range row {
			y[i] += entry * x[j]
		}
	}
	return y
}

func TestWinogradTransformsConvolve(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for tile := 1; tile <= 4; tile++ {
		for span := 1; tile+span-1 <= maxAxisPoints; span++ {
			a := winogradAxis{tile: tile, span: span}
			source, taps := make([]float64, a.points()), make([]float64, span)
			for i := range source {
				source[i], taps[i%span] = random.NormFloat64(), random.NormFloat64()
			}
			patch, filter, results := a.transforms()
			x, w := patch.times(source), filter.times(taps)
			for i := range tile {
				var got, want float64
				for point := range a.points() {
					got += results[point][i] * x[point] * w[point]
				}
				for j, tap := range taps {
					want += tap * source[i+j]
				}
				if math.Abs(got-want) > 1e-12 {
					t.Errorf("F(%d, %d), result %d: got %v, want %v", tile, span, i, got, want)
				}
			}
		}
	}
}

// convOf is a convolution of eight images of 64 channels to as many features.
func convOf(makes graph.ConvPart, dtype tensor.DType, side, taps, stride, padding [2]int) conv {
	op := &kernel.Conv{
		Conv:     graph.Conv{Window: graph.Window{Stride: stride, Padding: padding, Dilation: [2]int{1, 1}, Groups: 1}},
		Image:    tensor.Shape{8, side[0], side[1], 64},
		Filter:   tensor.Shape{64, 64, taps[0], taps[1]},
		Features: tensor.Shape{8, 0, 0, 64},
	}
	op.Makes = makes
	for axis := range 2 {
		op.Features[1+axis] = (side[axis]+2*padding[axis]-taps[axis])/stride[axis] + 1
	}
	operand := kernel.Operand{}
	operand.DType = dtype
	return conv{Conv: op, kernel: &kernel.Kernel{Operands: []kernel.Operand{operand}}}
}

func TestWinogradMultiplications(t *testing.T) {
	type pair = [2]int
	for _, test := range []struct {
		dtype                       tensor.DType
		side, taps, stride, padding pair
		want                        int // for a tile; 0 if the method is not used
	}{
		{tensor.F32, pair{32, 32}, pair{3, 3}, pair{1, 1}, pair{1, 1}, 36},
		{tensor.F32, pair{32, 32}, pair{5, 5}, pair{1, 1}, pair{2, 2}, 36}, // for 2 x 2 results
		{tensor.F32, pair{32, 32}, pair{3, 3}, pair{2, 2}, pair{1, 1}, 81},
		{tensor.F32, pair{32, 32}, pair{4, 4}, pair{2, 2}, pair{1, 1}, 100},
		{tensor.F32, pair{1, 200}, pair{1, 5}, pair{1, 1}, pair{0, 2}, 8},
		{tensor.F32, pair{32, 32}, pair{2, 2}, pair{2, 2}, pair{0, 0}, 0},
		{tensor.F32, pair{32, 32}, pair{7, 7}, pair{1, 1}, pair{3, 3}, 0},
		{tensor.BF16, pair{32, 32}, pair{3, 3}, pair{1, 1}, pair{1, 1}, 36},
		{tensor.BF16, pair{32, 32}, pair{3, 3}, pair{2, 2}, pair{1, 1}, 0}, // pairs would be as fast
		{tensor.BF16, pair{4, 4}, pair{3, 3}, pair{1, 1}, pair{1, 1}, 36},  // they would mostly arrange the filter
	} {
		for _, makes := range []graph.ConvPart{graph.Image, graph.Filter, graph.Features} {
			got := 0
			if w, ok := convOf(makes, test.dtype, test.side, test.taps, test.stride, test.padding).winograd(); ok {
				got = w.multiplications()
			}
			if got != test.want {
				t.Errorf("%+v, making part %v: got %d multiplications", test, makes, got)
			}
		}
	}
}
