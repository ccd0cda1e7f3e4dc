package safetensors

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"tc/internal/format/filekind"
	"tc/internal/ir/tensor"
)

// Limits on what a header may claim.
const (
	maxHeaderBytes = 16 << 20
	maxNames       = 1 << 17
	maxAxes        = 32
	maxElements    = 1 << 48
)

// A file is the header's length as a little-endian uint64, the header as a JSON object, and the tensors' bytes.
const (
	lengthBytes = 8
	metadataKey = "__metadata__" // the one member of the header that is not a tensor
)

// A description is a tensor's part of the header.
type description struct {
	DType   DType    `json:"dtype"`
	Shape   axes     `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
}

// axes refuses an overlong shape before decoding it.
type axes []int

func (a *axes) UnmarshalJSON(text []byte) error {
	if bytes.Count(text, []byte(",")) >= maxAxes {
		return fmt.Errorf("more than %d axes", maxAxes)
	}
	return json.Unmarshal(text, (*[]int)(a))
}

// Elements is the product of a shape that a file claims, or an error if no file could hold it.
func Elements(shape tensor.Shape) (int, error) {
	if len(shape) > maxAxes {
		return 0, fmt.Errorf("the shape has more than %d axes", maxAxes)
	}
	bound := 1
	for _, size := range shape {
		if size < 0 || size > maxElements/bound {
			return 0, fmt.Errorf("the shape %v is negative, or has more than 2^48 elements", shape)
		}
		bound *= max(size, 1)
	}
	return shape.Elements(), nil
}

// isZipOrPickle recognises the first bytes of the two formats that torch.save writes.
func isZipOrPickle(head []byte) bool {
	const pickleOpcode, lastPickleProtocol = 0x80, 5
	return bytes.HasPrefix(head, []byte("PK\x03\x04")) || head[0] == pickleOpcode && head[1] <= lastPickleProtocol
}

// readHeader returns the tensors and the metadata of a file of the given size, once it has checked them.
func readHeader(r io.ReaderAt, size int64) ([]*Entry, map[string]string, error) {
	var head [16]byte
	n, err := r.ReadAt(head[:], 0)
	if err != nil && err != io.EOF {
		return nil, nil, err
	}
	length := le.Uint64(head[:])
	switch {
	case string(head[:]) == "version https://":
		return nil, nil, errors.New("this is a Git LFS pointer, not the tensors: run `git lfs pull`")
	case length > maxHeaderBytes && isZipOrPickle(head[:]):
		return nil, nil, errors.New("this is a zip or a pickle (torch.save?), not a safetensors file: " +
			"save it with safetensors.torch.save_file")
	case n < lengthBytes+len("{}") || head[lengthBytes] != '{':
		if kind := filekind.Of(head[:n]); kind != "" && kind != filekind.Safetensors {
			return nil, nil, fmt.Errorf("this is %s, not a safetensors file", kind)
		}
		return nil, nil, errors.New("not a safetensors file")
	case length > maxHeaderBytes:
		return nil, nil, fmt.Errorf("the header claims %d bytes; the limit is %d MiB", length, maxHeaderBytes>>20)
	case int64(length) > size-lengthBytes:
		return nil, nil, fmt.Errorf("the file is cut short: it has %d bytes, and its header alone needs %d",
			size, length+lengthBytes)
	}
	start := lengthBytes + int64(length)
	var entries []*Entry
	var metadata stringMap
	header := json.NewDecoder(io.NewSectionReader(r, lengthBytes, int64(length)))
	err = eachMember(header, func(name string, value *json.Decoder) error {
		if name == metadataKey {
			return value.Decode(&metadata)
		}
		var d description
		if err := value.Decode(&d); err != nil {
			return err
		}
		if err := d.check(size - start); err != nil {
			return err
		}
		raw := io.NewSectionReader(r, start+d.Offsets[0], d.Offsets[1]-d.Offsets[0])
		entries = append(entries, &Entry{Name: name, DType: d.DType, Shape: tensor.Shape(d.Shape), Raw: raw})
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	return entries, metadata, checkDisjoint(entries)
}

// A stringMap decodes a JSON object within the limit on names.
type stringMap map[string]string

func (m *stringMap) UnmarshalJSON(text []byte) error {
	*m = stringMap{}
	if string(text) == "null" {
		return nil
	}
	return eachMember(json.NewDecoder(bytes.NewReader(text)), func(name string, value *json.Decoder) error {
		var s string
		err := value.Decode(&s)
		(*m)[name] = s
		return err
	})
}

// eachMember walks a JSON object. Decoding into a map would hide a name that is there twice.
func eachMember(d *json.Decoder, decode func(name string, value *json.Decoder) error) error {
	seen := map[string]bool{}
	token, err := d.Token()
	if err == nil && token != json.Delim('{') {
		return errors.New("not a JSON object")
	}
	for err == nil {
		token, err = d.Token()
		if token == json.Delim('}') {
			return nil
		}
		if name, ok := token.(string); ok {
			if seen[name] {
				return fmt.Errorf("%.200q is in the header twice", name)
			}
			seen[name] = true
			if len(seen) > maxNames {
				return fmt.Errorf("there are more than the limit of %d names", maxNames)
			}
			if err := decode(name, d); err != nil {
				return fmt.Errorf("%.200q: %w", name, err)
			}
		}
	}
	return fmt.Errorf("the header is damaged: %w", err)
}

// check verifies a tensor's shape and offsets. It accepts an unknown element type, since the tensor may never be read.
func (d description) check(dataBytes int64) error {
	elements, err := Elements(tensor.Shape(d.Shape))
	begin, end := d.Offsets[0], d.Offsets[1]
	switch {
	case err != nil:
		return err
	case d.DType == "" || begin < 0 || end < begin:
		return errors.New("its dtype or its data_offsets are missing or wrong")
	case end > dataBytes:
		return fmt.Errorf("the file is cut short: it ends %d bytes before this tensor does", end-dataBytes)
	case d.DType.Size() > 0 && int64(elements*d.DType.Size()) != end-begin:
		return fmt.Errorf("%s%v takes %d bytes, but the header gives it %d",
			d.DType, tensor.Shape(d.Shape), elements*d.DType.Size(), end-begin)
	}
	return nil
}

// checkDisjoint sorts the entries by offset, and fails if two overlap.
func checkDisjoint(entries []*Entry) error {
	begin := func(e *Entry) int64 { _, offset, _ := e.Raw.Outer(); return offset }
	slices.SortFunc(entries, func(a, b *Entry) int {
		return cmp.Or(cmp.Compare(begin(a), begin(b)), cmp.Compare(a.Raw.Size(), b.Raw.Size()))
	})
	for i := 1; i < len(entries); i++ {
		if a, b := entries[i-1], entries[i]; begin(a)+a.Raw.Size() > begin(b) {
			return fmt.Errorf("%q and %q overlap", a.Name, b.Name)
		}
	}
	return nil
}
