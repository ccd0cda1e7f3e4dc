package data

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"tc/internal/format/safetensors"
)

const gzipMagic = "\x1f\x8b"

var idxTypes = map[byte]safetensors.DType{
	0x08: safetensors.U8, 0x09: safetensors.I8, 0x0b: safetensors.I16,
	0x0c: safetensors.I32, 0x0d: safetensors.F32, 0x0e: safetensors.F64,
}

func (s *fileSource) openIDX() error {
	for _, f := range s.fields {
		path := s.spec.Path
		if f.Name == "y" {
			path = s.spec.Labels
		}
		file, err := s.openFile(path)
		if err != nil {
			return err
		}
		a, err := readIDX(file)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		a.name = path
		if err := s.addColumn(a, f); err != nil {
			return err
		}
	}
	return nil
}

func readIDX(file *io.SectionReader) (array, error) {
	a := array{bigEndian: true}
	var r io.Reader = rest(file, 0)
	if bytes.Equal(peek(file, 2), []byte(gzipMagic)) {
		var err error
		if r, err = gzip.NewReader(r); err != nil {
			return a, err
		}
		a.stream = r
	}
	var head [4]byte
	_, err := io.ReadFull(r, head[:])
	a.dtype = idxTypes[head[2]]
	if err != nil || head[0] != 0 || head[1] != 0 || a.dtype == "" {
		return a, errors.New("not in the IDX format")
	}
	sizes := make([]uint32, head[3])
	if err := binary.Read(r, binary.BigEndian, sizes); err != nil {
		return a, fmt.Errorf("the header is cut short: %w", err)
	}
	for _, size := range sizes {
		a.shape = append(a.shape, int(size))
	}
	if a.stream == nil {
		a.data = rest(file, int64(4+4*len(sizes)))
	}
	_, err = safetensors.Elements(a.shape)
	return a, err
}
