package graph

import (
	"slices"
	"testing"

	"tc/internal/ir/tensor"
)

// A back end goes through all of an image's channels once for each pixel of the stride, so folded axes must have none.
func TestFoldedAxesLoseTheirStrides(t *testing.T) {
	for _, c := range []struct {
		rows, height int // of the features and of the image
		stride       [2]int
	}{{1, 4, [2]int{1, 1}}, {3, 8, [2]int{2, 1}}} {
		b := NewBuilder()
		floats := func(name string, shape ...int) *Node {
			return b.Input(Field{Name: name, Type: tensor.Type{DType: tensor.F32, Shape: shape}})
		}
		w := Window{Stride: [2]int{2, 3}, Dilation: [2]int{1, 1}, Groups: 1}
		image := b.ConvTranspose(w, floats("features", 2, c.rows, 1, 5), floats("filter", 5, 3, 4, 4), c.height, 4)
		nodes := Ancestors(image)
		folded := nodes[slices.IndexFunc(nodes, Is[Conv])]
		if got := folded.Op.(Conv).Stride; got != c.stride || folded.Shape[2] != 1 {
			t.Errorf("%d rows of features make %v with a stride of %v, want one column and %v",
				c.rows, folded.Shape, got, c.stride)
		}
	}
}
