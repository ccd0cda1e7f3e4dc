package data

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// encodingHint ends every message about text that could not be decoded.
const encodingHint = `name the file's encoding, as in encoding = "windows-1252" or "utf-16le"`

// A textFile is a file with the name of its encoding.
type textFile struct {
	*io.SectionReader
	encoding string // "" is UTF-8, or what a byte-order mark says
}

// decoded reads the file from its start as UTF-8, with every line ending in \n. Where the file is
// taken to be UTF-8, its bytes go through asUTF8, which decides what becomes of invalid ones.
func (f textFile) decoded(asUTF8 transform.Transformer) (io.Reader, error) {
	if err := refuseArchives(peek(f.SectionReader, 4)); err != nil {
		return nil, err
	}
	decoder := unicode.BOMOverride(asUTF8)
	switch strings.ToLower(f.encoding) {
	case "", "utf-8-sig":
	case "utf-32": // which the index of the web's encodings lacks
		decoder = utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewDecoder()
	default:
		named, err := htmlindex.Get(strings.Replace(strings.ToLower(f.encoding), "latin-", "latin",
			1)) // as Python spells it
		if err != nil {
			return nil, fmt.Errorf(`%q is not a known encoding; names are like "utf-8", "windows-1251" and "shift_jis"`,
				f.encoding)
		}
		if named != unicode.UTF8 {
			decoder = unicode.BOMOverride(named.NewDecoder())
		}
	}
	return transform.NewReader(rest(f.SectionReader, 0), transform.Chain(decoder, &newlines{})), nil
}

func refuseArchives(head []byte) error {
	const officeMagic = "\xd0\xcf\x11\xe0"
	switch {
	case bytes.HasPrefix(head, []byte(gzipMagic)):
		return errors.New("this is a gzip file, not text: unpack it first")
	case bytes.HasPrefix(head, []byte(zipMagic)), bytes.HasPrefix(head, []byte(officeMagic)):
		return errors.New("this is a zip archive or an Office document, not text: " +
			"unpack it, or export it as CSV or plain text")
	}
	return nil
}

// isGarbled reports whether a text shows that its file was decoded in the wrong way.
func isGarbled(text string) bool {
	return !utf8.ValidString(text) || strings.ContainsAny(text, "\x00\ufffd")
}

// check decodes the whole file, and reports whether that leaves its bytes as they are.
func (f textFile) check() (unchanged bool, err error) {
	text, err := f.decoded(encoding.UTF8Validator)
	if err != nil {
		return false, err
	}
	table := crc64.MakeTable(crc64.ISO)
	before, after := crc64.New(table), crc64.New(table)
	if _, err := io.Copy(before, rest(f.SectionReader, 0)); err != nil {
		return false, err
	}
	lines := bufio.NewReaderSize(io.TeeReader(text, after), scratchBytes)
	for line := 1; ; {
		part, err := lines.ReadSlice('\n')
		switch {
		case errors.Is(err, encoding.ErrInvalidUTF8), bytes.IndexByte(part, 0) >= 0:
			return false, fmt.Errorf(`line %d is not UTF-8 text; %s, or give "bytes" to take the file as it is`,
				line, encodingHint)
		case f.encoding != "" && bytes.Contains(part, []byte("\ufffd")):
			return false, fmt.Errorf("line %d is not %s text", line, f.encoding)
		case err == nil:
			line++
		case err == io.EOF:
			return before.Sum64() == after.Sum64(), nil
		case err != bufio.ErrBufferFull:
			return false, err
		}
	}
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
		t.afterReturn = b == '\r'
		if t.afterReturn {
			b = '\n'
		}
		if !skip {
			dst[written] = b
			written++
		}
	}
	return written, len(src), nil
}
