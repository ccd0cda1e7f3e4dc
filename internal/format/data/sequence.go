package data

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/text/encoding/charmap"

	"tc/internal/format/safetensors"
	"tc/internal/format/tokenizer"
	"tc/internal/ir/tensor"
)

// useSequence makes windows on one array of tokens feed x and y.
func (s *fileSource) useSequence(dtype safetensors.DType, bigEndian bool, tokens *io.SectionReader) error {
	a := array{name: s.spec.Path, dtype: dtype, bigEndian: bigEndian, shape: tensor.Shape{int(tokens.Size()) / dtype.Size()}, data: tokens}
	if err := s.makeSeekable(&a); err != nil {
		return fmt.Errorf("%s: %w", a.name, err)
	}
	s.length, s.window = a.shape[0], s.fields[0].Shape[1:].Elements()
	for _, f := range s.fields {
		if first := s.fields[0]; !slices.Equal(f.Shape, first.Shape) {
			return fmt.Errorf("%s: y is x one token later, so they need one shape, but %s is %v and %s is %v", a.name, first.Name, first.Type, f.Name, f.Type)
		}
		c := newColumn(a, f)
		c.unit = "token"
		if f.Name == "y" {
			c.shift = 1
		}
		s.columns = append(s.columns, c)
	}
	return nil
}

func (s *fileSource) openText() error {
	file, err := s.openFile(s.spec.Path)
	if err != nil {
		return err
	}
	var by *tokenizer.Tokenizer
	if s.spec.Tokenizer != "" {
		if by, err = tokenizer.Open(s.spec.Tokenizer); err != nil {
			return err
		}
	}
	dtype, tokens, err := s.tokenize(file, by)
	if err != nil {
		return fmt.Errorf("%s: %w", s.spec.Path, err)
	}
	return s.useSequence(dtype, false, tokens)
}

func (s *fileSource) tokenize(file *io.SectionReader, by *tokenizer.Tokenizer) (safetensors.DType, *io.SectionReader, error) {
	text, err := readText(file)
	if err != nil {
		return "", nil, err
	}
	kind, err := surveyText(file)
	switch {
	case err != nil:
		return "", nil, err
	case by == nil && kind.isVerbatim():
		return safetensors.U8, file, nil
	case kind.isWestern():
		text = charmap.Windows1252.NewDecoder().Reader(text)
	case by != nil && kind.invalid > 0:
		return "", nil, fmt.Errorf("line %d is not UTF-8, which the tokenizer needs; save the file as UTF-8", kind.firstInvalidLine)
	}
	if by == nil {
		file, err = s.spoolFrom(text)
		return safetensors.U8, file, err
	}
	tokens := s.newSpool()
	err = by.EncodeStream(text, func(ids []int32) error { return binary.Write(tokens, le, ids) })
	if err == nil {
		file, err = tokens.finish()
	}
	return safetensors.I32, file, err
}

// llm.c's files start with 256 int32s: a magic number, a version and the count of tokens.
const llmcHeaderBytes = 1024

var llmcTypes = map[[2]uint32]safetensors.DType{{20240520, 1}: safetensors.U16, {20240801, 7}: safetensors.U32}

func (s *fileSource) openTokens() error {
	file, err := s.openFile(s.spec.Path)
	if err != nil {
		return err
	}
	a, err := readTokens(file)
	if err == nil && a.data.Size() != int64(a.shape.Elements()*a.dtype.Size()) {
		err = fmt.Errorf("%d bytes are not %d tokens of %d bytes each: is the file cut short?", a.data.Size(), a.shape.Elements(), a.dtype.Size())
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.spec.Path, err)
	}
	return s.useSequence(a.dtype, a.bigEndian, a.data)
}

func readTokens(file *io.SectionReader) (array, error) {
	head := peek(file, llmcHeaderBytes)
	if bytes.HasPrefix(head, []byte(npyMagic)) {
		a, err := openNPY(file)
		if err == nil && len(a.shape) != 1 {
			err = fmt.Errorf("tokens have one axis, not the shape %v; data.arrays reads rows", a.shape)
		}
		return a, err
	}
	for id, dtype := range llmcTypes {
		switch {
		case len(head) < 4 || le.Uint32(head) != id[0]:
		case len(head) < llmcHeaderBytes:
			return array{}, errors.New("llm.c's header is cut short")
		case le.Uint32(head[4:]) != id[1]:
			return array{}, fmt.Errorf("version %d of llm.c's format is not supported", le.Uint32(head[4:]))
		default:
			return array{dtype: dtype, shape: tensor.Shape{int(le.Uint32(head[8:]))}, data: rest(file, llmcHeaderBytes)}, nil
		}
	}
	if len(head) == llmcHeaderBytes && looksWide(head) {
		return array{}, errors.New("every second token is 0, so these seem to be 32-bit tokens without a header; save them as uint16, or with numpy.save")
	}
	return array{dtype: safetensors.U16, shape: tensor.Shape{int(file.Size()+1) / 2}, data: file}, nil
}

// looksWide reports whether the bytes are varied 32-bit numbers that all fit 16 bits.
func looksWide(head []byte) bool {
	words := tensor.As[uint32](head)
	return slices.Max(words) < 1<<16 && slices.Min(words) != slices.Max(words)
}
