package serve

// This file copies variables from and to the shared file, in which each has the client's element type.

import (
	"encoding/binary"
	"fmt"
	"io"

	"tc/internal/driver"
	"tc/internal/format/safetensors"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

func (s *Server) each(slots []slot, move func(*graph.Var, slot) error) error {
	for _, place := range slots {
		v := s.variables[place.Name]
		if v == nil {
			return fmt.Errorf("the program has no variable %s", place.Name)
		}
		if err := move(v, place); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) load(v *graph.Var, from slot) error {
	raw := io.NewSectionReader(s.Values, from.Offset, int64(v.Shape.Elements()*from.DType.Size()))
	entries := []*safetensors.Entry{{Name: v.Name, DType: from.DType, Shape: v.Shape, Raw: raw}}
	return driver.Fill(s.session, []*graph.Var{v}, safetensors.Over("the model", nil, entries).Lookup)
}

func (s *Server) save(v *graph.Var, to slot) error {
	out := io.NewOffsetWriter(s.Values, to.Offset)
	return driver.Stream(s.session, v, make([]byte, min(driver.PieceBytes, v.Bytes())), func(piece []byte) error {
		if err := writeAs(out, piece, v.DType, to.DType); err != nil {
			return fmt.Errorf("saving %s: %w", v.Name, err)
		}
		return nil
	})
}

// writeAs converts only to a type that holds all of the variable's values, so that a later load restores them.
func writeAs(out io.Writer, piece []byte, from tensor.DType, to safetensors.DType) (err error) {
	if from == tensor.BF16 && to != safetensors.BF16 {
		narrow := tensor.Tensor{Type: tensor.Type{DType: from, Shape: tensor.Shape{len(piece) / 2}}, Data: piece}
		piece, from = narrow.To(tensor.F32).Data, tensor.F32
	}
	switch {
	case safetensors.Stored(from) == to:
		_, err = out.Write(piece)
	case from == tensor.F32 && to == safetensors.F64:
		err = writeWidened[float32, float64](out, piece)
	case from == tensor.I32 && to == safetensors.I64:
		err = writeWidened[int32, int64](out, piece)
	default:
		err = fmt.Errorf("%s cannot hold the values of %v", to, from)
	}
	return err
}

func writeWidened[From float32 | int32, To float64 | int64](out io.Writer, piece []byte) error {
	var wide []To
	for _, v := range tensor.As[From](piece) {
		wide = append(wide, To(v))
	}
	return binary.Write(out, binary.LittleEndian, wide)
}
