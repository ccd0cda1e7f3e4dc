package safetensors

// The format has no types in blocks. Such a tensor is saved as U8[blocks, bytes], and the metadata says what it is:
//
//	"tc.stored.net.weight": "{\"format\":\"nf4\",\"shape\":[64,32]}"

import (
	"encoding/json"
	"fmt"
	"slices"

	"tc/internal/ir/tensor"
)

const blocksPrefix = "tc.stored."

type blocksNote struct {
	Format DType `json:"format"`
	Shape  axes  `json:"shape"`
}

// inBlocks returns the type in blocks that d stands for, if it does.
func (d DType) inBlocks() (tensor.DType, bool) {
	i := slices.IndexFunc(tensor.Formats, func(t tensor.DType) bool { return t.InBlocks() && Stored(t) == d })
	return tensor.Formats[max(i, 0)], i >= 0
}

// asBytes returns an item of bytes for one in blocks, and adds its note to the metadata.
func (item Item) asBytes(metadata map[string]string) Item {
	note, _ := json.Marshal(blocksNote{Stored(item.DType), append(axes{}, item.Shape...)}) // cannot fail
	metadata[blocksPrefix+item.Name] = string(note)
	block := item.DType.Bytes(tensor.Block)
	item.Type = tensor.Type{DType: tensor.U8, Shape: tensor.Shape{item.Bytes() / block, block}}
	return item
}

// readNote gives the entry the type and the shape that the metadata has for it, if any.
func (e *Entry) readNote(metadata map[string]string) error {
	text, noted := metadata[blocksPrefix+e.Name]
	if !noted || e.DType != U8 { // a tool may have replaced the tensor, and kept the metadata
		return nil
	}
	var note blocksNote
	if err := json.Unmarshal([]byte(text), &note); err != nil {
		return fmt.Errorf("the metadata of %q is damaged: %w", e.Name, err)
	}
	format, known := note.Format.inBlocks()
	if !known {
		return fmt.Errorf("%q is stored as %.20q, which this tc does not know", e.Name, note.Format)
	}
	elements, err := Elements(tensor.Shape(note.Shape))
	if err != nil || int64(format.Bytes(elements)) != e.Raw.Size() {
		return fmt.Errorf("%q has %d bytes, so it is not the %v%v that the metadata says",
			e.Name, e.Raw.Size(), format, tensor.Shape(note.Shape))
	}
	e.DType, e.Shape = note.Format, tensor.Shape(note.Shape)
	return nil
}

// bytes is the size of some elements, or 0 for a type that cannot be converted.
func (d DType) bytes(elements int) int {
	if format, ok := d.inBlocks(); ok {
		return format.Bytes(elements)
	}
	return elements * d.Size()
}

// A converter is Convert for types that may be in blocks, with buffers for one piece of a tensor.
type converter struct {
	from              DType
	to                tensor.DType
	stored, converted []byte
}

// convert returns the first n elements of the stored piece, in the wanted type.
func (c converter) convert(n int) ([]byte, *RangeError) {
	stored, from := c.stored[:c.from.bytes(n)], c.from
	if format, ok := from.inBlocks(); ok && format == c.to {
		return stored, nil
	} else if ok {
		blocks := tensor.Tensor{Type: tensor.Type{DType: format, Shape: tensor.Shape{n}}, Data: stored}
		stored, from = blocks.To(tensor.F32).Data, F32
	}
	if !c.to.InBlocks() {
		return c.converted[:c.to.Bytes(n)], Convert(c.converted, c.to, stored, from)
	}
	if bad := Convert(c.converted, tensor.F32, stored, from); bad != nil {
		return nil, bad
	}
	values := tensor.As[float32](c.converted)[:n]
	// One infinity would make a NaN of its whole block.
	if i := slices.IndexFunc(values, func(v float32) bool { return v-v != 0 }); i >= 0 {
		return nil, &RangeError{i, float64(values[i]), c.to}
	}
	c.to.Encode(c.converted, values) // in place, since a block is read before its smaller form is written
	return c.converted[:c.to.Bytes(n)], nil
}
