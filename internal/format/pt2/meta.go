package pt2

// This file has what the archive records of each tensor: its element type, its sizes and its strides.

import (
	"errors"
	"fmt"
	"slices"

	"tc/internal/format/safetensors"
	"tc/internal/ir/tensor"
)

// A ScalarType is an element type, by its number in the schema.
type ScalarType int

type scalarInfo struct {
	name   string
	stored safetensors.DType // "" for one that tc lacks
	as     tensor.DType      // in which tc keeps it
}

var scalarTypes = map[ScalarType]scalarInfo{
	1: {"uint8", safetensors.U8, tensor.U8}, 2: {"int8", safetensors.I8, tensor.I32},
	3: {"int16", safetensors.I16, tensor.I32}, 4: {"int32", safetensors.I32, tensor.I32},
	5: {"int64", safetensors.I64, tensor.I32}, 6: {"float16", safetensors.F16, tensor.F32},
	7: {"float32", safetensors.F32, tensor.F32}, 8: {"float64", safetensors.F64, tensor.F32},
	9: {name: "complex32"}, 10: {name: "complex64"}, 11: {name: "complex128"},
	12: {"bool", safetensors.Bool, tensor.Bool}, 13: {"bfloat16", safetensors.BF16, tensor.BF16},
	28: {"uint16", safetensors.U16, tensor.I32}, 29: {name: "float8_e4m3fn"}, 30: {name: "float8_e5m2"},
}

func (s ScalarType) String() string {
	if info, ok := scalarTypes[s]; ok {
		return info.name
	}
	return fmt.Sprintf("the element type %d", int(s))
}

// IsInt64 reports whether the elements may be integers that tc's i32 cannot hold.
func (s ScalarType) IsInt64() bool { return scalarTypes[s].stored == safetensors.I64 }

// DType is the type in which tc keeps such elements, if it can.
func (s ScalarType) DType() (tensor.DType, bool) {
	return scalarTypes[s].as, scalarTypes[s].stored != ""
}

// A Meta describes a tensor as PyTorch had it.
type Meta struct {
	DType          ScalarType
	Sizes, Strides []Size
	Offset         Size `json:"storage_offset"`
	RequiresGrad   bool `json:"requires_grad"`
	Layout         int
}

func (m *Meta) check() error {
	if m == nil {
		return errors.New("it has no description")
	}
	_, err := safetensors.Elements(m.Example())
	return err
}

// Lacking says what tc lacks to hold the tensor, or is "".
func (m *Meta) Lacking() string {
	const strided = 7
	switch _, ok := m.DType.DType(); {
	case !ok:
		return "a tensor of " + m.DType.String()
	case m.Layout != strided || len(m.Strides) != len(m.Sizes):
		return "a sparse tensor"
	case slices.ContainsFunc(m.Sizes, Size.dependsOnValues):
		return "a shape that depends on values"
	}
	return ""
}

// Example is the shape that the tensor had for the example inputs.
func (m *Meta) Example() tensor.Shape {
	shape := make(tensor.Shape, len(m.Sizes))
	for i, size := range m.Sizes {
		shape[i] = size.Example
	}
	return shape
}

// A run is a number of elements that lie a stride apart.
type run struct{ count, stride int }

// runs is where the elements lie in row-major order, in a form that a reshape does not change.
func (m *Meta) runs() (runs []run) {
	for axis, size := range m.Sizes[:min(len(m.Sizes), len(m.Strides))] {
		next := run{size.Example, m.Strides[axis].Example}
		if last := len(runs) - 1; next.count == 1 {
			continue
		} else if last >= 0 && runs[last].stride == next.count*next.stride {
			runs[last] = run{runs[last].count * next.count, next.stride}
		} else {
			runs = append(runs, next)
		}
	}
	return runs
}

// IsContiguous reports whether the elements lie in row-major order, without gaps.
func (m *Meta) IsContiguous() bool {
	runs := m.runs()
	return len(runs) == 0 || len(runs) == 1 && runs[0].stride == 1
}

// SamePlaces reports whether two tensors have their elements at the same offsets. That tells whether an operator
// such as reshape, which copies only if it must, has returned a view.
func (m *Meta) SamePlaces(other *Meta) bool {
	return m.DType == other.DType && m.Offset.Example == other.Offset.Example && slices.Equal(m.runs(), other.runs())
}
