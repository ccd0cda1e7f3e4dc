package tensor

import "math"

// A DType is an element type. The table below has how each is stored and computed in. A back end or a file
// format adds only its own name for it.
type DType uint8

// The element types. A program computes in the first four. The others are only ways to store an F32.
const (
	Bool DType = iota // one byte, 0 or 1
	U8
	I32
	F32
	BF16
	Int8 // see blocks.go
	NF4
)

// Formats are the types that `store` takes, from the largest down.
var Formats = []DType{F32, BF16, Int8, NF4}

// A dtypeTraits describes one element type.
type dtypeTraits struct {
	name string

	// Elements are stored in blocks, which are read and written whole.
	block, blockBits int // the elements in a block, and its size

	computes DType // the type that a value has once it is loaded
	rank     int   // for Promote: of two types, the one of higher rank can hold both

	get   func(data []byte, i int) float64
	set   func(data []byte, i int, v float64) // nil if an element cannot be changed by itself
	round func(v float64) float64             // likewise
}

var traits = [...]dtypeTraits{
	// name, block, blockBits, computes, rank, get, set, round
	Bool: {"bool", 1, 8, Bool, 0, getByte, setByte, roundBool},
	U8:   {"u8", 1, 8, U8, 1, getByte, setByte, wrap[uint8]},
	I32:  {"i32", 1, 32, I32, 2, get[int32], set[int32], wrap[int32]},
	F32:  {"f32", 1, 32, F32, 3, get[float32], set[float32], roundF32},
	BF16: {"bf16", 1, 16, F32, 3, getBF16, setBF16, roundBF16},
	Int8: {"int8", Block, 8*ScaleBytes + 8*Block, F32, 3, getInt8, nil, nil},
	NF4:  {"nf4", Block, 8*ScaleBytes + 4*Block, F32, 3, getNF4, nil, nil},
}

func (d DType) String() string { return traits[d].name }

// Bytes is the size of the given number of elements, in whole blocks.
func (d DType) Bytes(elements int) int {
	t := &traits[d]
	return (elements + t.block - 1) / t.block * (t.blockBits / 8)
}

// Size is the bytes of one element, for a type whose blocks have one element each.
func (d DType) Size() int { return d.Bytes(1) }

// InBlocks reports whether a block has several elements.
func (d DType) InBlocks() bool { return traits[d].block > 1 }

// Locate returns the byte at which an element's block starts, and its position in that block. It may be negative.
func (d DType) Locate(element int) (offset, position int) {
	t := &traits[d]
	position = element & (t.block - 1)
	return (element - position) / t.block * (t.blockBits / 8), position
}

// Computed is the type that a value stored as d has once it is loaded.
func (d DType) Computed() DType { return traits[d].computes }

// Round converts v to the nearest thing that the type holds: floats round to even, integers drop
// the fraction and wrap, and a bool is whether v is not 0.
func (d DType) Round(v float64) float64 { return traits[d].round(v) }

// Promote returns the type to compute in when values of two types meet.
func Promote(a, b DType) DType {
	if traits[a].rank < traits[b].rank {
		return b.Computed()
	}
	return a.Computed()
}

func get[T float32 | int32](data []byte, i int) float64    { return float64(As[T](data)[i]) }
func set[T float32 | int32](data []byte, i int, v float64) { As[T](data)[i] = T(v) }
func getByte(data []byte, i int) float64                   { return float64(data[i]) }
func setByte(data []byte, i int, v float64)                { data[i] = byte(v) }
func wrap[T uint8 | int32](v float64) float64              { return float64(T(int64(v))) }
func roundF32(v float64) float64                           { return float64(float32(v)) }

func roundBool(v float64) float64 {
	if v != 0 {
		return 1
	}
	return 0
}

// A bf16 is the upper half of an f32.

func getBF16(data []byte, i int) float64 {
	return float64(math.Float32frombits(uint32(As[uint16](data)[i]) << 16))
}

func setBF16(data []byte, i int, v float64) {
	As[uint16](data)[i] = uint16(math.Float32bits(float32(roundBF16(v))) >> 16)
}

func roundBF16(v float64) float64 {
	if math.IsNaN(v) {
		return v
	}
	bits := math.Float32bits(float32(v))
	lowestKept := bits >> 16 & 1 // adding it makes a tie go to the even neighbour
	return float64(math.Float32frombits((bits + 0x7fff + lowestKept) &^ 0xffff))
}
