package data

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"tc/internal/format/safetensors"
)

const (
	npyMagic     = "\x93NUMPY"
	maxNPYHeader = 64 << 10
)

// The header is a Python dict with these three keys.
var (
	npyDescr = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([<>|=]?)([^'"]*)['"]|\[)`)
	npyOrder = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	npyShape = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
)

var npyTypes = map[string]safetensors.DType{
	"b1": safetensors.Bool,
	"u1": safetensors.U8, "u2": safetensors.U16, "u4": safetensors.U32, "u8": safetensors.U64,
	"i1": safetensors.I8, "i2": safetensors.I16, "i4": safetensors.I32, "i8": safetensors.I64,
	"f2": safetensors.F16, "f4": safetensors.F32, "f8": safetensors.F64,
}

func openNPY(file *io.SectionReader) (array, error) {
	r := rest(file, 0)
	a, err := readNPYHeader(r)
	if err != nil {
		return a, err
	}
	start, err := r.Seek(0, io.SeekCurrent)
	a.data = rest(file, start)
	return a, err
}

// readNPYHeader leaves r at the first element.
func readNPYHeader(r io.Reader) (array, error) {
	var head [8]byte
	if _, err := io.ReadFull(r, head[:]); err != nil || string(head[:6]) != npyMagic {
		return array{}, errors.New("not in NumPy's .npy format")
	}
	lengthBytes, known := map[byte]int{1: 2, 2: 4, 3: 4}[head[6]]
	if !known {
		return array{}, fmt.Errorf("version %d of the .npy format is not supported", head[6])
	}
	var length [4]byte
	_, err := io.ReadFull(r, length[:lengthBytes])
	n := le.Uint32(length[:])
	if n > maxNPYHeader {
		return array{}, fmt.Errorf("the header claims %d bytes; the limit is %d", n, maxNPYHeader)
	}
	header := make([]byte, n)
	if err == nil {
		_, err = io.ReadFull(r, header)
	}
	if err != nil {
		return array{}, fmt.Errorf("the header is cut short: %w", err)
	}
	return parseNPYHeader(string(header))
}

func parseNPYHeader(header string) (array, error) {
	damaged := fmt.Errorf("the header is damaged: %.100q", strings.TrimSpace(header))
	descr := npyDescr.FindStringSubmatch(header)
	order := npyOrder.FindStringSubmatch(header)
	shape := npyShape.FindStringSubmatch(header)
	if descr == nil || order == nil || shape == nil {
		return array{}, damaged
	}
	a := array{dtype: npyTypes[descr[2]], bigEndian: descr[1] == ">", fortran: order[1] == "True"}
	if a.dtype == "" {
		kind := npyOtherKinds[descr[2][:min(len(descr[2]), 1)]]
		return array{}, fmt.Errorf("it holds %s; save it as plain numbers, with astype(\"float32\") say",
			cmp.Or(kind, fmt.Sprintf("the type %.20q", descr[2])))
	}
	for size := range strings.FieldsSeq(strings.ReplaceAll(shape[1], ",", " ")) {
		n, err := strconv.Atoi(strings.TrimSuffix(size, "L")) // Python 2 wrote the L
		if err != nil {
			return array{}, damaged
		}
		a.shape = append(a.shape, n)
	}
	_, err := safetensors.Elements(a.shape)
	return a, err
}

// npyOtherKinds names what cannot be read, by the first letter of its type.
var npyOtherKinds = map[string]string{
	"": "records", "O": "Python objects", "U": "strings", "S": "strings", "c": "complex numbers",
}
