// Package tensor holds element types, shapes, and dense tensors in host memory.
package tensor

import (
	"slices"
	"strconv"
	"unsafe"
)

// A Shape is the size of each axis, outermost first.
type Shape []int

// Elements is the product of the sizes.
func (s Shape) Elements() int {
	n := 1
	for _, size := range s {
		n *= size
	}
	return n
}

// Strides are the distances, in elements, between neighbours on each axis of a dense tensor.
func (s Shape) Strides() []int {
	strides := make([]int, len(s))
	for axis, n := len(s)-1, 1; axis >= 0; axis-- {
		strides[axis] = n
		n *= s[axis]
	}
	return strides
}

func (s Shape) String() string { return string(s.append(nil)) }

func (s Shape) append(text []byte) []byte {
	text = append(text, '[')
	for axis, size := range s {
		if axis > 0 {
			text = append(text, ", "...)
		}
		text = strconv.AppendInt(text, int64(size), 10)
	}
	return append(text, ']')
}

// A Type is all that is known of a tensor at compile time.
type Type struct {
	DType DType
	Shape Shape
}

// Bytes is the size of a dense tensor of this type.
func (t Type) Bytes() int { return t.DType.Bytes(t.Shape.Elements()) }

// Computed is the type that a tensor stored in this way has once it is loaded.
func (t Type) Computed() Type { return Type{t.DType.Computed(), t.Shape} }

// Equal reports whether element type and shape agree.
func (t Type) Equal(u Type) bool { return t.DType == u.DType && slices.Equal(t.Shape, u.Shape) }

func (t Type) String() string { return string(t.Append(nil)) }

// Append adds the type to a text, as String writes it.
func (t Type) Append(text []byte) []byte { return t.Shape.append(append(text, t.DType.String()...)) }

// A Tensor is dense, row-major and little-endian.
type Tensor struct {
	Type
	Data []byte
}

// New returns a tensor of zeros.
func New(t Type) Tensor { return Tensor{t, make([]byte, t.Bytes())} }

// As views bytes as elements, without a copy.
func As[T float32 | int32 | uint32 | uint16](data []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(element)))
}

// At returns element i. A float64 holds every element type exactly.
func (t Tensor) At(i int) float64 { return traits[t.DType].get(t.Data, i) }

// Set stores v as element i. A float is rounded; any other value must be one that the type holds.
func (t Tensor) Set(i int, v float64) { traits[t.DType].set(t.Data, i, v) }

// To returns the tensor in another way of storing floats. It is t itself if that has the type already.
func (t Tensor) To(d DType) Tensor {
	if t.DType == d {
		return t
	}
	out := New(Type{d, t.Shape})
	if d.InBlocks() {
		d.Encode(out.Data, As[float32](t.To(F32).Data)[:t.Shape.Elements()])
		return out
	}
	for i := range t.Shape.Elements() {
		out.Set(i, t.At(i))
	}
	return out
}
