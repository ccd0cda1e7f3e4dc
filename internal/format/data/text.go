package data

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

const sniffBytes = 512

// readText gives a text as a Unix editor would have saved it: UTF-16 and UTF-32 become UTF-8, the
// byte-order mark goes, and every line ends in \n. Other bytes stay as they are.
func readText(file *io.SectionReader) (io.Reader, error) {
	head := peek(file, sniffBytes)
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

// A textKind is what one pass over a file tells of how it was saved.
type textKind struct {
	marked           bool // it has a byte-order mark, or wide characters
	returns, zeros   bool
	ascii, multibyte int // characters
	invalid          int // bytes
	firstInvalidLine int
}

func surveyText(file *io.SectionReader) (textKind, error) {
	mark, wide := sniffEncoding(peek(file, sniffBytes))
	kind := textKind{marked: mark > 0 || wide != nil}
	if wide != nil {
		return kind, nil
	}
	for r, line := bufio.NewReaderSize(rest(file, 0), scratchBytes), 1; ; {
		c, size, err := r.ReadRune()
		switch {
		case err == io.EOF:
			return kind, nil
		case err != nil:
			return kind, err
		case c < utf8.RuneSelf:
			kind.ascii++
			kind.returns, kind.zeros = kind.returns || c == '\r', kind.zeros || c == 0
			if c == '\n' {
				line++
			}
		case size > 1:
			kind.multibyte++
		default:
			kind.invalid++
			kind.firstInvalidLine = cmp.Or(kind.firstInvalidLine, line)
		}
	}
}

// isWestern reports a text in Windows-1252: mostly ASCII, with other bytes that are not UTF-8.
func (k textKind) isWestern() bool {
	return !k.zeros && k.invalid > 100*k.multibyte && k.invalid < k.ascii/4
}

// isVerbatim reports that the file's own bytes are its tokens: it is clean, or it is not text.
func (k textKind) isVerbatim() bool {
	return !k.marked && !k.isWestern() && (!k.returns || k.zeros)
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
