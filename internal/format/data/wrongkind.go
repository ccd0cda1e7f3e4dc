package data

import (
	"cmp"
	"fmt"
	"slices"

	"tc/internal/format/filekind"
	"tc/internal/program"
)

// readers are the formats that take each kind of file, and what to do with one that another format was given.
var readers = map[filekind.Kind]struct {
	formats []program.SourceFormat
	advice  string
}{
	filekind.Parquet:     {rowFormats, "data.texts and data.completions read its texts; save numbers as CSV"},
	filekind.JSON:        {append(rowFormats, program.PlainText), "data.texts and data.completions read rows of it"},
	filekind.NumPy:       {[]program.SourceFormat{program.Arrays}, "data.arrays reads it"},
	filekind.Safetensors: {[]program.SourceFormat{program.Arrays}, "data.arrays reads it"},
	filekind.Zip:         {[]program.SourceFormat{program.Arrays}, "unpack it, unless it is an .npz for data.arrays"},
	filekind.Gzip:        {append(rowFormats, program.CSV, program.IDX), "unpack it first"},
	filekind.Image:       {nil, "data.images reads a folder of them"},
	filekind.Spreadsheet: {nil, "export it as CSV"},
}

var rowFormats = []program.SourceFormat{program.Texts, program.Completions}

// blameKind replaces the error of a source whose file is of a kind that its format never reads.
func blameKind(spec *program.Source, err error) error {
	kind := filekind.At(spec.Path)
	takesAnyBytes := spec.Encoding == "bytes" || spec.Format == program.Tokens && kind != filekind.Parquet
	if kind == "" || takesAnyBytes || slices.Contains(readers[kind].formats, spec.Format) {
		return err
	}
	return fmt.Errorf("%s is %s, which data.%s does not read: %s",
		spec.Path, kind, spec.Format, cmp.Or(readers[kind].advice, "is it the right file?"))
}
