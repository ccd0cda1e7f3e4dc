package data

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/text/encoding"

	"tc/internal/format/safetensors"
	"tc/internal/format/tokenizer"
	"tc/internal/ir/tensor"
)

// useSequence makes windows on one array of tokens feed x and y.
func (s *fileSource) useSequence(dtype safetensors.DType, bigEndian bool, tokens *io.SectionReader) error {
	count := int(tokens.Size()) / dtype.Size()
	a := array{name: s.spec.Path, dtype: dtype, bigEndian: bigEndian, shape: tensor.Shape{count}, data: tokens}
	if err := s.makeSeekable(&a); err != nil {
		return fmt.Errorf("%s: %w", a.name, err)
	}
	s.length, s.window = a.shape[0], s.fields[0].Shape[1:].Elements()
	for _, f := range s.fields {
		if first := s.fields[0]; !slices.Equal(f.Shape, first.Shape) {
			return fmt.Errorf("%s: y is x one token later, so they need one shape, but %s is %v and %s is %v",
				a.name, first.Name, first.Type, f.Name, f.Type)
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

// tokenize returns a text's tokens: its bytes, if there is no tokenizer.
func (s *fileSource) tokenize(
	file *io.SectionReader, by *tokenizer.Tokenizer,
) (safetensors.DType, *io.SectionReader, error) {
	if s.spec.Encoding == "bytes" {
		if by != nil {
			return "", nil, errors.New(`a tokenizer needs text, so it cannot go with encoding = "bytes"`)
		}
		return safetensors.U8, file, nil
	}
	source := textFile{file, s.spec.Encoding}
	unchanged, err := source.check()
	if err != nil || unchanged && by == nil {
		return safetensors.U8, file, err
	}
	text, err := source.decoded(encoding.UTF8Validator)
	if err != nil {
		return "", nil, err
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
