package data

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"tc/internal/format/safetensors"
	"tc/internal/ir/tensor"
)

// llm.c's files start with 256 int32s: a magic number, a version and the count of tokens.
const llmcHeaderBytes = 1024

var llmcTypes = map[[2]uint32]safetensors.DType{{20240520, 1}: safetensors.U16, {20240801, 7}: safetensors.U32}

// tokenTypes are by NumPy's names, and by the language's own.
var tokenTypes = map[string]safetensors.DType{
	"uint8": safetensors.U8, "uint16": safetensors.U16, "uint32": safetensors.U32, "uint64": safetensors.U64,
	"int16": safetensors.I16, "int32": safetensors.I32, "int64": safetensors.I64,
	"u8": safetensors.U8, "u16": safetensors.U16, "u32": safetensors.U32, "u64": safetensors.U64,
	"i16": safetensors.I16, "i32": safetensors.I32, "i64": safetensors.I64,
}

func (s *fileSource) openTokens() error {
	file, err := s.openFile(s.spec.Path)
	if err != nil {
		return err
	}
	a, err := s.readTokens(file)
	if err != nil {
		return fmt.Errorf("%s: %w", s.spec.Path, err)
	}
	return s.useSequence(a.dtype, a.bigEndian, a.data)
}

func (s *fileSource) readTokens(file *io.SectionReader) (array, error) {
	given, known := tokenTypes[s.spec.DType]
	if !known && s.spec.DType != "" {
		return array{}, fmt.Errorf(`dtype is an integer type such as "uint16" or "uint32", not %q`, s.spec.DType)
	}
	if bytes.HasPrefix(peek(file, len(parquetMagic)), []byte(parquetMagic)) {
		return array{}, errors.New("it starts as a Parquet file does")
	}
	a, err := readTokensHeader(file)
	switch {
	case err != nil:
		return a, err
	case a.data == nil:
		if !known {
			given = safetensors.U16
			if err := s.doubtWidth(file); err != nil {
				return a, err
			}
		}
		a = array{dtype: given, shape: tensor.Shape{(int(file.Size()) + given.Size() - 1) / given.Size()}, data: file}
	case known && given != a.dtype:
		return a, fmt.Errorf("its header says that the tokens are %s, and dtype is %q; leave dtype out", a.dtype,
			s.spec.DType)
	}
	if count, size := a.shape.Elements(), a.dtype.Size(); a.data.Size() != int64(count*size) {
		return a, fmt.Errorf("%d bytes are not %d tokens of %d bytes each: is the file cut short?", a.data.Size(),
			count, size)
	}
	return a, nil
}

// readTokensHeader returns an array without data if the file has no header.
func readTokensHeader(file *io.SectionReader) (array, error) {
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
			count := int(le.Uint32(head[8:]))
			return array{dtype: dtype, shape: tensor.Shape{count}, data: rest(file, llmcHeaderBytes)}, nil
		}
	}
	return array{}, nil
}

// doubtWidth looks for wider tokens in a file that is about to be read as uint16. Their upper halves
// would be tokens of their own, all tiny. With hundreds of zeros that is certain, and an error.
func (s *fileSource) doubtWidth(file *io.SectionReader) error {
	const (
		sampleTokens      = 256
		fewestTokens      = 4
		largestVocabulary = 1 << 19
	)
	words := tensor.As[uint32](peek(file, 4*sampleTokens))
	if len(words) < fewestTokens || file.Size()%4 != 0 {
		return nil
	}
	least, most := slices.Min(words), slices.Max(words)
	// Real uint16 tokens from a tiny vocabulary are as small in the lower halves.
	largeLowerHalf := slices.ContainsFunc(words, func(word uint32) bool {
		return uint16(word) >= largestVocabulary>>16
	})
	if least == most || most >= largestVocabulary || most >= 1<<16 && !largeLowerHalf {
		return nil
	}
	const doubt = `every second token is 0 or nearly, so these seem to be 32-bit tokens; give dtype = "uint32", ` +
		`or "uint16" if they are not`
	if len(words) == sampleTokens && most < 1<<16 {
		return errors.New(doubt)
	}
	s.notes = append(s.notes, fmt.Sprintf("warning: %s: %s", s.spec.Path, doubt))
	return nil
}
