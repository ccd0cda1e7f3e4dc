package data

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// Limits on one row of a CSV file.
const (
	maxRowBytes = 8 << 20
	maxColumns  = 1 << 18
)

// A record is a row of a CSV file, without its trailing empty cells.
type record struct {
	line  int
	cells []string
}

func (r record) cell(i int) string {
	if i < len(r.cells) {
		return r.cells[i]
	}
	return ""
}

// A recordReader splits text into records. Unlike encoding/csv, it takes spaces around quotes and
// runs of spaces as a delimiter, and limits a row's size.
type recordReader struct {
	lines     *bufio.Scanner
	delimiter byte
	line      int
	cells     []string
}

func newRecordReader(text io.Reader, delimiter byte) *recordReader {
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxRowBytes)
	return &recordReader{lines: lines, delimiter: delimiter}
}

func (r *recordReader) nextLine() (string, error) {
	if !r.lines.Scan() {
		if r.lines.Err() == bufio.ErrTooLong {
			return "", fmt.Errorf("line %d is longer than the limit of %d MiB", r.line+1, maxRowBytes>>20)
		}
		return "", cmp.Or(r.lines.Err(), io.EOF)
	}
	r.line++
	if !utf8.Valid(r.lines.Bytes()) { // what Excel saves as plain CSV in the West
		return charmap.Windows1252.NewDecoder().String(r.lines.Text())
	}
	return r.lines.Text(), nil
}

// next skips blank rows. The record's cells last until the next call.
func (r *recordReader) next() (record, error) {
	for {
		text, err := r.nextLine()
		if err != nil {
			return record{}, err
		}
		line := r.line
		r.cells = r.cells[:0]
		for more := true; more; {
			var cell string
			if cell, text, more, err = r.cut(text); err != nil {
				return record{}, fmt.Errorf("line %d, column %d: %w", line, len(r.cells)+1, err)
			}
			if r.cells = append(r.cells, strings.TrimFunc(cell, isPadding)); len(r.cells) > maxColumns {
				return record{}, fmt.Errorf("line %d has more than the limit of %d columns", line, maxColumns)
			}
		}
		for len(r.cells) > 0 && r.cells[len(r.cells)-1] == "" {
			r.cells = r.cells[:len(r.cells)-1]
		}
		if r.delimiter == ' ' && len(r.cells) > 1 && r.cells[0] == "#" { // the mark of a comment is no cell
			r.cells = slices.Replace(r.cells, 0, 2, "# "+r.cells[1])
		}
		if len(r.cells) > 0 {
			return record{line, r.cells}, nil
		}
	}
}

// isPadding includes the zero-width space, a stray byte-order mark, NUL and DOS's end of file.
func isPadding(c rune) bool {
	return unicode.IsSpace(c) || c == '\u200b' || c == '\ufeff' || c == 0 || c == 0x1a
}

// cut takes the first cell off text, reading on if it is quoted and spans lines.
func (r *recordReader) cut(text string) (cell, after string, more bool, err error) {
	text = strings.TrimLeft(text, " ")
	if strings.HasPrefix(text, `="`) { // how spreadsheets are told to keep a cell as text
		text = text[1:]
	}
	if strings.HasPrefix(text, `"`) {
		if cell, text, err = r.unquote(text[1:]); err != nil {
			return "", "", false, err
		}
	}
	if i := strings.IndexByte(text, r.delimiter); i >= 0 {
		return cell + text[:i], text[i+1:], true, nil
	}
	return cell + text, "", false, nil
}

func (r *recordReader) unquote(text string) (cell, after string, err error) {
	var content strings.Builder
	for content.Len() <= maxRowBytes {
		inside, after, found := strings.Cut(text, `"`)
		content.WriteString(inside)
		switch {
		case !found:
			content.WriteByte('\n')
			if text, err = r.nextLine(); err == io.EOF {
				return "", "", errOpenQuote
			} else if err != nil {
				return "", "", err
			}
		case strings.HasPrefix(after, `"`):
			content.WriteByte('"')
			text = after[1:]
		default:
			return content.String(), after, nil
		}
	}
	return "", "", errOpenQuote
}

var errOpenQuote = errors.New("a quote is never closed")
