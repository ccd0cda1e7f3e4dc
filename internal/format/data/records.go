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

	"golang.org/x/text/transform"
)

// Limits on one row of a CSV file.
const (
	maxRowBytes = 8 << 20
	maxColumns  = 1 << 18
)

// A record is a row of a CSV file, without its trailing empty cells.
type record struct {
	line    int
	cells   []string
	written int  // cells, with the trailing empty ones
	quoted  bool // its first cell is
}

func (r record) cell(i int) string {
	if i < len(r.cells) {
		return r.cells[i]
	}
	return ""
}

// clone returns a record that outlasts the next one's reading.
func (r record) clone() record {
	r.cells = slices.Clone(r.cells)
	return r
}

// A recordReader splits text into records. Unlike encoding/csv, it takes spaces around quotes and
// runs of spaces as a delimiter, and limits a row's size.
type recordReader struct {
	lines     *bufio.Scanner
	delimiter string // one character, or blanks
	line      int
	cells     []string

	// verbatim is for cells of text. It keeps their spaces, and refuses a quote that closes before its cell ends.
	verbatim bool
	spaced   bool // a space after each delimiter is the file's style, and no part of a verbatim cell

	keepsEmpty bool // in a file of one column, "" is a row with a missing value
}

// blanks is the delimiter of a file whose columns are aligned with both spaces and tabs.
const blanks = " \t"

func newRecordReader(file textFile, delimiter string) (*recordReader, error) {
	// Bytes that are not UTF-8 do no harm in a title, or in a column that is left out.
	text, err := file.decoded(transform.Nop)
	if err != nil {
		return nil, err
	}
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxRowBytes)
	return &recordReader{lines: lines, delimiter: delimiter}, nil
}

func (r *recordReader) nextLine() (string, error) {
	if !r.lines.Scan() {
		if r.lines.Err() == bufio.ErrTooLong {
			return "", fmt.Errorf("line %d is longer than the limit of %d MiB", r.line+1, maxRowBytes>>20)
		}
		return "", cmp.Or(r.lines.Err(), io.EOF)
	}
	r.line++
	return r.lines.Text(), nil
}

// next skips blank rows. The record's cells last until the next call.
func (r *recordReader) next() (record, error) {
	for {
		text, err := r.nextLine()
		if err != nil {
			return record{}, err
		}
		next := record{line: r.line, quoted: strings.HasPrefix(text, `"`)}
		if err := r.split(text); err != nil {
			return record{}, fmt.Errorf("line %d%w", next.line, err)
		}
		next.written = len(r.cells)
		for len(r.cells) > 0 && r.cells[len(r.cells)-1] == "" {
			r.cells = r.cells[:len(r.cells)-1]
		}
		if r.delimiter[0] == ' ' {
			if len(r.cells) > 1 && r.cells[0] == "#" { // the mark of a comment is no cell
				r.cells = slices.Replace(r.cells, 0, 2, "# "+r.cells[1])
			}
			next.written = len(r.cells) // spaces at the end of a line make no cell
		}
		if len(r.cells) > 0 || r.keepsEmpty && next.quoted {
			next.cells = r.cells
			return next, nil
		}
	}
}

// split fills r.cells. Its errors are worded to follow a line's number.
func (r *recordReader) split(text string) (err error) {
	r.cells = r.cells[:0]
	for more := true; more; {
		var cell string
		if cell, text, more, err = r.cut(text); err != nil {
			return fmt.Errorf(", column %d: %w", len(r.cells)+1, err)
		}
		if trimmed := strings.TrimFunc(cell, isPadding); !r.verbatim || trimmed == "" {
			cell = trimmed
		}
		r.cells = append(r.cells, cell)
		if len(r.cells) > maxColumns {
			return fmt.Errorf(" has more than the limit of %d columns", maxColumns)
		}
	}
	return nil
}

// isPadding includes the zero-width space, a stray byte-order mark, NUL and DOS's end of file.
func isPadding(c rune) bool {
	return unicode.IsSpace(c) || c == '\u200b' || c == '\ufeff' || c == 0 || c == 0x1a
}

// cut takes the first cell off text, reading on if it is quoted and spans lines.
func (r *recordReader) cut(text string) (cell, after string, more bool, err error) {
	if r.verbatim {
		return r.cutVerbatim(text)
	}
	text = strings.TrimLeft(text, " ")
	if r.delimiter == blanks {
		text = strings.TrimLeft(text, blanks)
	}
	if strings.HasPrefix(text, `="`) { // how spreadsheets are told to keep a cell as text
		text = text[1:]
	}
	if strings.HasPrefix(text, `"`) {
		if cell, text, err = r.unquote(text[1:]); err != nil {
			return "", "", false, err
		}
	}
	if i := strings.IndexAny(text, r.delimiter); i >= 0 {
		return cell + text[:i], text[i+1:], true, nil
	}
	return cell + text, "", false, nil
}

func (r *recordReader) cutVerbatim(text string) (cell, after string, more bool, err error) {
	inside, quoted := strings.CutPrefix(strings.TrimLeft(text, " "), `"`)
	if !quoted {
		cell, after, more = strings.Cut(text, r.delimiter)
		if r.spaced && len(r.cells) > 0 {
			cell = strings.TrimPrefix(cell, " ")
		}
		return cell, after, more, nil
	}
	line := r.line
	if cell, after, err = r.unquote(inside); err != nil {
		return "", "", false, err
	}
	beyond, after, more := strings.Cut(after, r.delimiter)
	switch {
	case strings.TrimFunc(beyond, isPadding) == "":
	case r.delimiter == "\t" && r.line == line: // files with tabs are often written without quoting
		cell, after, more = strings.Cut(text, r.delimiter)
	default:
		err = errors.New(`the text goes on after its closing quote; within quotes, a quote is written twice: ""`)
	}
	return cell, after, more, err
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
