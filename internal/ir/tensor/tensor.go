// Package tensor holds element types, shapes, and dense tensors in host memory.
package tensor

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unsafe"
)

// A DType is an element type. The language's four are in the order of promotion.
type DType uint8

// The element types. Bool is one byte, 0 or 1. BF16 is a way to store an F32, and never appears
// in a program.
const (
	Bool DType = iota
	U8
	I32
	F32
	BF16
)

// Size is the bytes of one element.
func (d DType) Size() int { return [...]int{1, 1, 4, 4, 2}[d] }

func (d DType) String() string { return [...]string{"bool", "u8", "i32", "f32", "bf16"}[d] }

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

func (s Shape) String() string { return strings.ReplaceAll(fmt.Sprint([]int(s)), " ", ", ") }

// A Type is all that is known of a tensor at compile time.
type Type struct {
	DType DType
	Shape Shape
}

// Bytes is the size of a dense tensor of this type.
func (t Type) Bytes() int { return t.DType.Size() * t.Shape.Elements() }

// Equal reports whether element type and shape agree.
func (t Type) Equal(u Type) bool { return t.DType == u.DType && slices.Equal(t.Shape, u.Shape) }

func (t Type) String() string { return t.DType.String() + t.Shape.String() }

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
func (t Tensor) At(i int) float64 {
	switch t.DType {
	case F32:
		return float64(As[float32](t.Data)[i])
	case I32:
		return float64(As[int32](t.Data)[i])
	case BF16:
		return float64(math.Float32frombits(uint32(As[uint16](t.Data)[i]) << 16))
	default:
		return float64(t.Data[i])
	}
}

// Set stores v, which Round must leave as it is for a type that is not a float, as element i.
func (t Tensor) Set(i int, v float64) {
	switch t.DType {
	case F32:
		As[float32](t.Data)[i] = float32(v)
	case I32:
		As[int32](t.Data)[i] = int32(v)
	case BF16:
		As[uint16](t.Data)[i] = uint16(math.Float32bits(float32(BF16.Round(v))) >> 16)
	default:
		t.Data[i] = byte(v)
	}
}

// Round converts v to the nearest thing that the type holds: floats round to even, integers drop
// the fraction and wrap, and a bool is whether v is not 0.
func (d DType) Round(v float64) float64 {
	switch d {
	case F32:
		return float64(float32(v))
	case I32:
		return float64(int32(int64(v)))
	case U8:
		return float64(uint8(int64(v)))
	case BF16:
		if math.IsNaN(v) {
			return v
		}
		bits := math.Float32bits(float32(v))
		return float64(math.Float32frombits((bits + 0x7fff + bits>>16&1) &^ 0xffff))
	default:
		if v != 0 {
			return 1
		}
		return 0
	}
}
