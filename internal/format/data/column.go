package data

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"tc/internal/format/safetensors"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

var le = binary.LittleEndian

// scratchBytes is how much is converted at a time.
const scratchBytes = 64 << 10

// An array is elements as a file stores them.
type array struct {
	name      string // for messages, with the file's
	dtype     safetensors.DType
	shape     tensor.Shape
	bigEndian bool
	fortran   bool // the first axis varies fastest

	// The elements are in data, or else in a stream that has to be read from its start.
	data   *io.SectionReader
	stream io.Reader
}

// A column feeds one field from a row-major array.
type column struct {
	array
	to       tensor.DType
	rowBytes int    // in the field
	stride   int    // the elements of a record
	shift    int    // the elements to skip: y is one token later than x
	unit     string // what a record is called
	scratch  []byte // nil if the stored bytes are the field's
}

func newColumn(a array, f graph.Field) *column {
	c := &column{array: a, to: f.DType, rowBytes: f.Bytes() / f.Shape[0], stride: a.shape[1:].Elements(), unit: "row"}
	if a.bigEndian || a.dtype != safetensors.Stored(f.DType) || a.dtype == safetensors.Bool {
		c.scratch = make([]byte, scratchBytes)
	}
	return c
}

// addColumn makes the rows of an array feed the next field.
func (s *fileSource) addColumn(a array, f graph.Field) error {
	switch {
	case a.dtype.Size() == 0:
		return fmt.Errorf("%s has the element type %s, which is not supported", a.name, a.dtype)
	case len(a.shape) == 0 || !sameRows(a.shape[1:], f.Shape[1:]):
		return fmt.Errorf("%s has the shape %v, but input %s is %v: the axes after the first must agree", a.name,
			a.shape, f.Name, f.Type)
	case len(s.columns) > 0 && a.shape[0] != s.length:
		return fmt.Errorf("%s has %d rows, but %s has %d", a.name, a.shape[0], s.columns[0].name, s.length)
	}
	if err := s.makeSeekable(&a); err != nil {
		return fmt.Errorf("%s: %w", a.name, err)
	}
	s.columns, s.length = append(s.columns, newColumn(a, f)), a.shape[0]
	return nil
}

// sameRows allows axes of one to come and go, and a row to be flattened or unflattened. Any other
// reshaping, [28, 28, 3] as [3, 28, 28] say, would more likely scramble the data than be meant.
func sameRows(a, b tensor.Shape) bool {
	isOne := func(size int) bool { return size == 1 }
	a, b = slices.DeleteFunc(slices.Clone(a), isOne), slices.DeleteFunc(slices.Clone(b), isOne)
	return slices.Equal(a, b) || (len(a) == 1 || len(b) == 1) && a.Elements() == b.Elements()
}

// makeSeekable leaves all the array's elements in a.data, in row-major order.
func (s *fileSource) makeSeekable(a *array) error {
	elements, err := safetensors.Elements(a.shape)
	if err != nil {
		return err
	}
	want := int64(elements * a.dtype.Size())
	if a.stream == nil && a.data.Size() <= spoolMemory { // saves a system call for each row
		a.stream = rest(a.data, 0)
	}
	if a.stream != nil {
		// Asking for a byte more reaches the end, where a decompressor checks its sum.
		if a.data, err = s.spoolFrom(io.LimitReader(a.stream, want+1)); err != nil {
			return err
		}
	}
	switch {
	case a.data.Size() < want:
		return fmt.Errorf("the file is cut short: the shape %v needs %d bytes, and there are %d", a.shape, want,
			a.data.Size())
	case a.data.Size() > want:
		return fmt.Errorf("there is more data than the %d bytes that the shape %v needs", want, a.shape)
	case a.fortran && len(a.shape) > 1 && elements > 0:
		a.data, err = toRowMajor(s.newSpool(), a)
	}
	return err
}

// toRowMajor transposes a block of rows at a time. In Fortran order, one position of all those
// rows is one run of the file.
func toRowMajor(out *spool, a *array) (*io.SectionReader, error) {
	size, rows, row := a.dtype.Size(), a.shape[0], a.shape[1:]
	width, strides := row.Elements(), row.Strides()
	height := min(max(4*spoolMemory/(width*size), 1), rows)
	run, block := make([]byte, height*size), make([]byte, height*width*size)
	for first := 0; first < rows; first += height {
		n := min(height, rows-first)
		for stored := range width {
			if _, err := a.data.ReadAt(run[:n*size], int64((stored*rows+first)*size)); err != nil {
				return nil, err
			}
			position, left := 0, stored
			for axis, length := range row {
				position, left = position+left%length*strides[axis], left/length
			}
			for r := range n {
				copy(block[(r*width+position)*size:], run[r*size:(r+1)*size])
			}
		}
		if _, err := out.Write(block[:n*width*size]); err != nil {
			return nil, err
		}
	}
	return out.finish()
}

// read fills dst with the elements from the start of a record on.
func (c *column) read(dst []byte, record int) error {
	size := c.dtype.Size()
	for at := record*c.stride + c.shift; len(dst) > 0; {
		n, stored := len(dst)/c.to.Size(), dst
		if c.scratch != nil {
			n = min(n, len(c.scratch)/size)
			stored = c.scratch[:n*size]
		}
		if got, err := c.data.ReadAt(stored, int64(at*size)); got < len(stored) {
			return fmt.Errorf("%s, %s %d: the file changed during the run, or cannot be read: %w", c.name, c.unit,
				at/c.stride, err)
		}
		if c.scratch == nil {
			break
		}
		for i := 0; c.bigEndian && size > 1 && i < len(stored); i += size {
			slices.Reverse(stored[i : i+size])
		}
		if bad := safetensors.Convert(dst, c.to, stored, c.dtype); bad != nil {
			return fmt.Errorf("%s, %s: %w", c.name, c.place(at+bad.Index), bad)
		}
		dst, at = dst[n*c.to.Size():], at+n
	}
	return nil
}

func (c *column) place(element int) string {
	if c.stride == 1 {
		return fmt.Sprintf("%s %d", c.unit, element)
	}
	return fmt.Sprintf("%s %d, column %d", c.unit, element/c.stride, element%c.stride)
}
