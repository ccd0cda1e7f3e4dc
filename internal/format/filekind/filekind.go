// Package filekind names a file by its first bytes, for the message about one that could not be read.
package filekind

import (
	"bytes"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/gabriel-vasile/mimetype"
)

// A Kind is a phrase such as "a Parquet file".
type Kind string

// The kinds that tc reads somewhere.
const (
	Parquet     Kind = "a Parquet file"
	JSON        Kind = "JSON"
	NumPy       Kind = "a NumPy array"
	Safetensors Kind = "a safetensors file"
	Zip         Kind = "a zip archive"
	Gzip        Kind = "a gzip file"
	Image       Kind = "an image"
	Spreadsheet Kind = "a spreadsheet"
)

var byType = map[string]Kind{
	"application/vnd.apache.parquet": Parquet,
	"application/zip":                Zip, "application/gzip": Gzip,
	"application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": Spreadsheet,
	"application/vnd.oasis.opendocument.spreadsheet":                    Spreadsheet,
	"application/vnd.ms-excel":                                          Spreadsheet,
	"application/x-elf":                                                 "machine code",
	"application/x-mach-binary":                                         "machine code",
	"application/vnd.microsoft.portable-executable":                     "machine code",
}

// headBytes is how much of a file tells its kind.
const headBytes = 3 << 10

// Of returns the kind of a file that starts with these bytes. It is "" for plain text, and for what is not known.
func Of(content []byte) Kind {
	const lengthBytes = 8 // of the number that starts a safetensors file
	head := content[:min(len(content), headBytes)]
	found := mimetype.Detect(head)
	switch {
	case found.Is("application/json") || found.Is("application/x-ndjson"):
		return JSON
	case utf8.Valid(head) && bytes.IndexByte(head, 0) < 0: // text may start as another format does, as with "ID3"
		return ""
	case len(head) > lengthBytes && bytes.HasPrefix(head[lengthBytes-2:], []byte("\x00\x00{")):
		return Safetensors
	case bytes.HasPrefix(head, []byte("\x93NUMPY")):
		return NumPy
	}
	for t := found; t.Parent() != nil; t = t.Parent() {
		if kind := byType[t.String()]; kind != "" {
			return kind
		} else if strings.HasPrefix(t.String(), "text/") {
			return ""
		}
	}
	switch {
	case strings.HasPrefix(found.String(), "image/"):
		return Image
	case found.Extension() != "":
		return Kind("a " + found.Extension() + " file")
	}
	return ""
}

// At is Of for the file at a path. It is "" for anything but a file that can be read.
func At(path string) Kind {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, headBytes)) // what was read is all that there is to go by
	return Of(head)
}
