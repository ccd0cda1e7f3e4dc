package c_test

import (
	"testing"

	"tc/internal/devicetest"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
)

// convolve adds a convolution and both of its gradients to a case. The gradients get an epilogue.
func convolve(test *devicetest.Case, w graph.Window, image, filter []int) {
	x, f := test.Floats(image...), test.Floats(filter...)
	y := test.Conv(w, x, f)
	gradients := test.Gradients(test.Probe(y), []*graph.Node{x, f})
	test.Output(y, test.Apply(graph.Add, gradients[0], x), test.Apply(graph.Sub, f, gradients[1]))
}

func square(stride, padding, dilation, groups int) graph.Window {
	both := func(n int) [2]int { return [2]int{n, n} }
	return graph.Window{Stride: both(stride), Padding: both(padding), Dilation: both(dilation), Groups: groups}
}

func TestConvMethods(t *testing.T) {
	plain := func(test *devicetest.Case) {
		convolve(test, square(2, 1, 1, 1), []int{5, 31, 29, 3}, []int{20, 3, 3, 3})  // few channels
		convolve(test, square(1, 2, 2, 1), []int{2, 19, 41, 21}, []int{2, 21, 3, 4}) // few features
		convolve(test, square(2, 1, 1, 1), []int{5, 31, 29, 7}, []int{20, 7, 3, 3})  // cosets and splits
		convolve(test, square(2, 1, 1, 6), []int{2, 6, 7, 18}, []int{30, 3, 2, 3})   // merged groups
	}
	compareProducts(t, kernel.BF16, 1, plain)
	compareProducts(t, kernel.F32, 1, func(test *devicetest.Case) {
		plain(test)
		convolve(test, square(1, 1, 1, 1), []int{3, 11, 14, 32}, []int{48, 32, 3, 3}) // Winograd, with tiles cut short
		convolve(test, square(2, 1, 1, 1), []int{8, 15, 16, 48}, []int{32, 48, 3, 3}) // and in phases
		convolve(test, square(2, 2, 2, 21), []int{2, 9, 8, 21}, []int{21, 1, 3, 2})   // depthwise
		convolve(test, square(1, 0, 1, 1), []int{2, 5, 3, 19}, []int{7, 19, 1, 1})    // a matrix product
	})
}

func randomConv(test *devicetest.Case) {
	groups, ins, outs := size(test, 1, 1, 6), size(test, 1, 3, 40), size(test, 1, 3, 40)
	if test.Rand.IntN(6) == 0 {
		groups, ins, outs = size(test, 2, 80), 1, 1
	}
	randomWindow(test, groups, ins, outs, 16)
}

// randomWindow chooses a filter's height and width, with their strides, padding and dilation, independently.
func randomWindow(test *devicetest.Case, groups, ins, outs, maxSide int) {
	w := graph.Window{Groups: groups}
	image, filter := []int{size(test, 1, 4), 0, 0, groups * ins}, []int{groups * outs, ins, 0, 0}
	for axis := range 2 {
		w.Stride[axis] = size(test, 1, 1, 4)
		w.Padding[axis] = size(test, 0, 4)
		w.Dilation[axis] = size(test, 1, 1, 3)
		filter[2+axis] = size(test, 1, 1, 3, 6)
		image[1+axis] = size(test, max(1, w.Dilation[axis]*(filter[2+axis]-1)+1-2*w.Padding[axis]), 4, maxSide)
	}
	convolve(test, w, image, filter)
}

func TestRandomConvs(t *testing.T) {
	for seed := range seeds() {
		compareProducts(t, kernel.F32, seed, func(test *devicetest.Case) {
			randomConv(test)
			randomConv(test)
		})
		compareProducts(t, kernel.BF16, 100+seed, randomConv)
	}
}

func TestRandomNarrowConvs(t *testing.T) {
	for seed := range seeds() {
		precision := []kernel.Precision{kernel.F32, kernel.F32, kernel.BF16}[seed%3]
		compareProducts(t, precision, seed, func(test *devicetest.Case) {
			few, other := size(test, 1, 4), size(test, 1, 4, 70)
			randomWindow(test, 1, few, other, 40)
			randomWindow(test, 1, other, few, 40)
		})
	}
}

func TestRandomWinogradConvs(t *testing.T) {
	if !isLong() {
		t.Skip("set TC_LONG_TESTS=1")
	}
	for seed := range 3 * seeds() {
		precision := []kernel.Precision{kernel.F32, kernel.F32, kernel.BF16}[seed%3]
		compareProducts(t, precision, seed, func(test *devicetest.Case) {
			w := square(1, 0, 1, 1)
			ins, outs := 16*size(test, 2, 2, 8), 16*size(test, 2, 2, 8)
			image, filter := []int{size(test, 4, 4), 1, 1, ins}, []int{outs, ins, 1, 1}
			axes := [][]int{{0, 1}, {0, 1}, {0}, {1}}[test.Rand.IntN(4)]
			for _, axis := range axes {
				w.Stride[axis], w.Padding[axis] = size(test, 1, 1, 2, 3), size(test, 0, 4)
				filter[2+axis] = size(test, 2*w.Stride[axis], 2, 4)
				image[1+axis] = w.Stride[axis] * size(test, 8, 8) << (3 * (2 - len(axes)))
			}
			convolve(test, w, image, filter)
		})
	}
}
