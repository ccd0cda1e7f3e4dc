package data

import (
	"bytes"
	"errors"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// readText gives a text as a Unix editor would have saved it: UTF-16 and UTF-32 become UTF-8, the
// byte-order mark goes, and every line ends in \n. Other bytes stay as they are.
func readText(file *io.SectionReader) (io.Reader, error) {
	head := peek(file, 512)
	switch {
	case bytes.HasPrefix(head, []byte(gzipMagic)):
		return nil, errors.New("this is a gzip file, not text: unpack it first")
	case bytes.HasPrefix(head, []byte(zipMagic)), bytes.HasPrefix(head, []byte("\xd0\xcf\x11\xe0")):
		return nil, errors.New("this is a zip archive or an Office document, not text: unpack it, or export it as CSV or plain text")
	}
	mark, wide := sniffEncoding(head)
	var r io.Reader = rest(file, int64(mark))
	if wide != nil {
		r = wide.NewDecoder().Reader(r)
	}
	return transform.NewReader(r, &newlines{}), nil
}

// isPlain reports whether readText would give the file unchanged.
func isPlain(file *io.SectionReader) bool {
	if mark, wide := sniffEncoding(peek(file, 512)); mark > 0 || wide != nil {
		return false
	}
	for r, buffer := rest(file, 0), make([]byte, scratchBytes); ; {
		n, err := r.Read(buffer)
		if bytes.IndexByte(buffer[:n], '\r') >= 0 {
			return false
		}
		if err != nil {
			return err == io.EOF
		}
	}
}

var (
	utf16LE = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	utf16BE = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
)

var byteOrderMarks = []struct {
	mark string
	wide encoding.Encoding
}{
	{"\xef\xbb\xbf", nil},
	{"\xff\xfe\x00\x00", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)},
	{"\x00\x00\xfe\xff", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)},
	{"\xff\xfe", utf16LE},
	{"\xfe\xff", utf16BE},
}

// sniffEncoding returns the length of the byte-order mark, and the encoding if it is not one of
// single bytes. UTF-16 without a mark shows in its zeros, which are all on one side.
func sniffEncoding(head []byte) (mark int, wide encoding.Encoding) {
	for _, bom := range byteOrderMarks {
		if bytes.HasPrefix(head, []byte(bom.mark)) {
			return len(bom.mark), bom.wide
		}
	}
	var zeros [2]int
	for i, b := range head {
		if b == 0 {
			zeros[i%2]++
		}
	}
	switch {
	case zeros[1] > len(head)/4 && zeros[0] == 0:
		return 0, utf16LE
	case zeros[0] > len(head)/4 && zeros[1] == 0:
		return 0, utf16BE
	}
	return 0, nil
}

// newlines turns \r\n and \r into \n.
type newlines struct{ afterReturn bool }

func (t *newlines) Reset() { t.afterReturn = false }

func (t *newlines) Transform(dst, src []byte, _ bool) (written, read int, err error) {
	for i, b := range src {
		if written == len(dst) {
			return written, i, transform.ErrShortDst
		}
		skip := t.afterReturn && b == '\n'
		if t.afterReturn = b == '\r'; t.afterReturn {
			b = '\n'
		}
		if !skip {
			dst[written] = b
			written++
		}
	}
	return written, len(src), nil
}
