package safetensors

import (
	"encoding/binary"
	"fmt"
	"math"

	"tc/internal/ir/tensor"
)

// A DType is an element type as files store it: little-endian, and named as the format names it.
type DType string

// The stored types that can be converted.
const (
	Bool DType = "BOOL"
	U8   DType = "U8"
	I8   DType = "I8"
	U16  DType = "U16"
	I16  DType = "I16"
	U32  DType = "U32"
	I32  DType = "I32"
	U64  DType = "U64"
	I64  DType = "I64"
	F16  DType = "F16"
	BF16 DType = "BF16"
	F32  DType = "F32"
	F64  DType = "F64"
)

// Stored returns the stored type that has the same bytes as t.
func Stored(t tensor.DType) DType {
	if t.InBlocks() {
		return DType(t.String()) // see blocks.go
	}
	return [...]DType{tensor.Bool: Bool, tensor.U8: U8, tensor.I32: I32, tensor.F32: F32, tensor.BF16: BF16}[t]
}

// Size is the bytes of one element, or 0 for a type that cannot be converted.
func (d DType) Size() int {
	switch d {
	case Bool, U8, I8:
		return 1
	case U16, I16, F16, BF16:
		return 2
	case U32, I32, F32:
		return 4
	case U64, I64, F64:
		return 8
	}
	return 0
}

// A RangeError is a stored value that the wanted type cannot hold.
type RangeError struct {
	Index int // of the element
	Value float64
	To    tensor.DType
}

func (e *RangeError) Error() string {
	const maxExactInteger = 1 << 53 // in a float64
	if e.Value == math.Trunc(e.Value) && math.Abs(e.Value) < maxExactInteger {
		return fmt.Sprintf("%.0f is outside the range of %s", e.Value, e.To)
	}
	return fmt.Sprintf("%v cannot be held by %s", e.Value, e.To)
}

// Convert fills dst with the elements of src. Floats round to nearest. It stops at a value that
// would overflow, or lose its fraction.
func Convert(dst []byte, to tensor.DType, src []byte, from DType) *RangeError {
	if from == Stored(to) && from != Bool {
		copy(dst, src)
		return nil
	}
	if from == U8 && to == tensor.F32 { // a fast path for images, whose conversion could slow a step
		floats := tensor.As[float32](dst)
		for i, v := range src {
			floats[i] = float32(v)
		}
		return nil
	}
	if from == BF16 && to == tensor.F32 { // and one for published weights
		bits := tensor.As[uint32](dst)
		for i, v := range tensor.As[uint16](src) {
			bits[i] = uint32(v) << 16
		}
		return nil
	}
	out := tensor.Tensor{Type: tensor.Type{DType: to}, Data: dst}
	decode, size := decoders[from], from.Size()
	for i := range len(src) / size {
		v := decode(src[i*size:])
		if !holds(to, v) {
			return &RangeError{i, v, to}
		}
		out.Set(i, v)
	}
	return nil
}

// holds reports whether type t can represent v: exactly for an integer type, and without overflow for a float.
func holds(t tensor.DType, v float64) bool {
	if t.Computed() == tensor.F32 {
		return !math.IsInf(t.Round(v), 0) || math.IsInf(v, 0)
	}
	return t.Round(v) == v
}

var le = binary.LittleEndian

var decoders = map[DType]func([]byte) float64{
	Bool: func(b []byte) float64 { return float64(min(b[0], 1)) },
	U8:   func(b []byte) float64 { return float64(b[0]) },
	I8:   func(b []byte) float64 { return float64(int8(b[0])) },
	U16:  func(b []byte) float64 { return float64(le.Uint16(b)) },
	I16:  func(b []byte) float64 { return float64(int16(le.Uint16(b))) },
	U32:  func(b []byte) float64 { return float64(le.Uint32(b)) },
	I32:  func(b []byte) float64 { return float64(int32(le.Uint32(b))) },
	U64:  func(b []byte) float64 { return float64(le.Uint64(b)) },
	I64:  func(b []byte) float64 { return float64(int64(le.Uint64(b))) },
	F16:  func(b []byte) float64 { return float64(fromHalf(le.Uint16(b))) },
	BF16: func(b []byte) float64 { return float64(math.Float32frombits(uint32(le.Uint16(b)) << 16)) },
	F32:  func(b []byte) float64 { return float64(math.Float32frombits(le.Uint32(b))) },
	F64:  func(b []byte) float64 { return math.Float64frombits(le.Uint64(b)) },
}

// fromHalf converts an IEEE half, which has 1 sign, 5 exponent and 10 fraction bits, to an f32, which has 1, 8 and 23.
func fromHalf(h uint16) float32 {
	sign, exponent, fraction := uint32(h>>15)<<31, uint32(h>>10&0x1f), uint32(h&0x3ff)
	switch exponent {
	case 0: // zero or subnormal
		return math.Float32frombits(sign | math.Float32bits(float32(fraction)*0x1p-24))
	case 0x1f: // infinity or NaN
		exponent = 0xff
	default:
		exponent += 127 - 15 // the two formats' biases
	}
	return math.Float32frombits(sign | exponent<<23 | fraction<<13)
}
