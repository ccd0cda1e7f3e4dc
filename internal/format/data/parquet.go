package data

import (
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

const parquetMagic = "PAR1"

// Limits on a Parquet file.
const (
	maxFooterBytes = 16 << 20
	maxChunkBytes  = 2 << 30 // of one column in one row group, unpacked
)

// parquetRows reads a page of each wanted column at a time, and never touches the other columns.
type parquetRows struct{ file *io.SectionReader }

func (parquetRows) unit() string { return "row" }

func (p parquetRows) each(columns []string, visit func(record) error) error {
	var file *parquet.File
	if err := guarded(func() (err error) { file, err = p.open(); return err }); err != nil {
		return err
	}
	leaves, err := leavesOf(file.Root(), columns)
	if err != nil {
		return err
	}
	row := record{cells: make([]string, len(columns))}
	for _, group := range file.RowGroups() {
		if err := eachInGroup(group, leaves, &row, visit); err != nil {
			return err
		}
	}
	return nil
}

// guarded runs a call of the library, which may panic on a damaged file.
func guarded(call func() error) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%v", fault)
		}
		if err != nil {
			err = fmt.Errorf("this Parquet file is damaged or cut short: %w", err)
		}
	}()
	return call()
}

func (p parquetRows) open() (*parquet.File, error) {
	const tailBytes = 8 // the footer's length, and the magic number
	tail := peek(rest(p.file, max(p.file.Size()-tailBytes, 0)), tailBytes)
	if len(tail) < tailBytes || string(tail[4:]) != parquetMagic {
		return nil, errors.New("its footer is missing")
	}
	if size := int64(le.Uint32(tail)); size > min(p.file.Size(), maxFooterBytes) {
		return nil, fmt.Errorf("its footer of %d bytes is larger than the file, or than the limit of %d MiB",
			size, maxFooterBytes>>20)
	}
	file, err := parquet.OpenFile(p.file, p.file.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, err
	}
	for _, group := range file.Metadata().RowGroups {
		for _, chunk := range group.Columns {
			size := chunk.MetaData
			if size.TotalCompressedSize > p.file.Size() || size.TotalUncompressedSize > maxChunkBytes {
				return nil, fmt.Errorf("a column is larger than the file, or than the limit of %d GiB",
					maxChunkBytes>>30)
			}
		}
	}
	return file, nil
}

func leavesOf(root *parquet.Column, columns []string) (leaves []*parquet.Column, err error) {
	var names []string
	for _, column := range root.Columns() {
		names = append(names, column.Name())
	}
	positions, err := matchColumns(columns, names)
	for _, position := range positions {
		leaf := root.Columns()[position]
		if !leaf.Leaf() || leaf.Repeated() || !isPlain(leaf.Type()) {
			return nil, fmt.Errorf("the column %q is not text, bools, integers or floats of 32 or 64 bits", leaf.Name())
		}
		leaves = append(leaves, leaf)
	}
	return leaves, err
}

// isPlain reports whether stored values mean what they seem to, as a decimal's or a date's do not.
func isPlain(t parquet.Type) bool {
	if t.Kind() == parquet.Int96 || t.Kind() == parquet.FixedLenByteArray {
		return false
	}
	switch meaningOf(t).(type) {
	case nil, *format.StringType, *format.EnumType, *format.IntType, *format.NullType:
		return true
	}
	return false
}

func meaningOf(t parquet.Type) format.LogicalTypeValue {
	if logical := t.LogicalType(); logical != nil {
		return logical.Value
	}
	return nil
}

func eachInGroup(group parquet.RowGroup, leaves []*parquet.Column, row *record, visit func(record) error) error {
	readers := make([]*cellReader, len(leaves))
	for i, leaf := range leaves {
		readers[i] = &cellReader{group: group, leaf: leaf}
		defer readers[i].close()
	}
	for range group.NumRows() {
		row.line++
		err := guarded(func() (err error) {
			for i := 0; i < len(readers) && err == nil; i++ {
				row.cells[i], err = readers[i].next()
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("row %d: %w", row.line, err)
		}
		if err := visit(*row); err != nil {
			return err
		}
	}
	return nil
}

// A cellReader gives the values of one column of a row group, as text.
type cellReader struct {
	group  parquet.RowGroup
	leaf   *parquet.Column
	values parquet.ColumnChunkValueReader
	value  [1]parquet.Value
}

func (r *cellReader) next() (string, error) {
	if r.values == nil {
		r.values = parquet.NewColumnChunkValueReader(r.group.ColumnChunks()[r.leaf.Index()])
	}
	if n, err := r.values.ReadValues(r.value[:]); n == 0 {
		return "", fmt.Errorf("the column %q ends here: %v", r.leaf.Name(), err)
	}
	integer, _ := meaningOf(r.leaf.Type()).(*format.IntType)
	v, unsigned := r.value[0], integer != nil && !integer.IsSigned
	switch {
	case v.IsNull():
		return "", nil
	case unsigned && v.Kind() == parquet.Int32:
		return strconv.FormatUint(uint64(v.Uint32()), 10), nil
	case unsigned:
		return strconv.FormatUint(v.Uint64(), 10), nil
	case v.Kind() == parquet.Double:
		return strconv.FormatFloat(v.Double(), 'g', -1, 64), nil
	}
	return v.String(), nil
}

func (r *cellReader) close() {
	if r.values != nil {
		_ = r.values.Close() // nothing was written
	}
}
