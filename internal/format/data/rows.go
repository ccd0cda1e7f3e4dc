package data

// This file reads named columns of text from CSV and from JSON. parquet.go does the same for Parquet.

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/transform"
)

// A rowFile is a table of texts, in any format.
type rowFile interface {
	// each visits every row, with the cells of the named columns. A cell without a value is "". The row's line is
	// its place, in the file's unit.
	each(columns []string, visit func(record) error) error
	unit() string
}

// startsAsJSON matches an object, or a list of them.
var startsAsJSON = regexp.MustCompile(`^\s*(\[\s*)?\{\s*["}]`)

// openRows tells the formats apart by how they start.
func (s *fileSource) openRows(file *io.SectionReader) (rowFile, error) {
	file, err := s.unpacked(file)
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(peek(file, len(parquetMagic)), []byte(parquetMagic)) {
		return parquetRows{file}, nil
	}
	source := textFile{file, s.spec.Encoding}
	text, err := source.decoded(transform.Nop)
	if err != nil {
		return nil, err
	}
	head, _ := bufio.NewReader(text).Peek(1 << 10) // a later read reports any failure
	if start := startsAsJSON.FindSubmatch(head); start != nil {
		return jsonRows{source, start[1] != nil}, nil
	}
	return csvRows{source, s.spec.Delimiter}, nil
}

// matchColumns finds each wanted name among a file's.
func matchColumns(wanted, names []string) (positions []int, err error) {
	all := make([]int, len(names))
	for i := range all {
		all[i] = i
	}
	for _, name := range wanted {
		switch found := columnsCalled(name, names, all); len(found) {
		case 0:
			return nil, explainGarbled(fmt.Errorf("no column is called %q; there are %s", name, listNames(names)),
				names...)
		case 1:
			positions = append(positions, found[0])
		default:
			return nil, fmt.Errorf("columns %d and %d are both called %q", found[0]+1, found[1]+1, name)
		}
	}
	return positions, nil
}

type csvRows struct {
	file      textFile
	delimiter string // "" for the one under which the header has the columns
}

func (csvRows) unit() string { return "line" }

func (c csvRows) each(columns []string, visit func(record) error) error {
	found, err := c.findHeader(columns)
	if err != nil {
		return err
	}
	reader, header := found.reader, found.cells
	reader.keepsEmpty = found.written == 1
	isName := func(cell, name string) bool { return strings.TrimFunc(cell, isPadding) == name }
	reader.verbatim, reader.spaced = true, strings.Contains(reader.lines.Text(), reader.delimiter+" ")
	cells := make([]string, len(columns))
	for {
		r, err := reader.next()
		switch {
		case err == io.EOF:
			return nil
		case err != nil:
			return err
		case slices.EqualFunc(r.cells, header, isName) && len(header) > 1:
			continue // files were joined here
		case slices.EqualFunc(r.cells, header, isName) && r.quoted == found.quoted:
			return fmt.Errorf("line %d repeats the header; if it is a text, put just one of the two in quotes", r.line)
		case !r.quoted && slices.Equal(r.cells, []string{"```"}):
			continue // it ends a table that was copied from Markdown
		case len(r.cells) > len(header) || r.written < len(header):
			return fmt.Errorf("line %d has %d cells, but the header has %d; a text with %q or a line end needs quotes",
				r.line, r.written, len(header), reader.delimiter)
		}
		for i, position := range found.positions {
			cells[i] = r.cell(position)
			// Files with tabs are often written without quoting, so a text that starts with a quote would swallow rows.
			hasRows := strings.Contains(cells[i], "\t") && strings.Contains(cells[i], "\n")
			if hasRows && c.delimiter == "" && reader.delimiter == "\t" {
				return fmt.Errorf(`line %d opens a quote that takes in further rows; `+
					`if that is meant, give delimiter = "\t"`, r.line)
			}
		}
		if err := visit(record{line: r.line, cells: cells}); err != nil {
			return err
		}
	}
}

// A csvHeader is the row that names the columns, with a reader that is just past it.
type csvHeader struct {
	record
	reader    *recordReader
	positions []int // of the wanted columns
}

// findHeader finds the first row that names all the columns. Of the delimiters that it does so under, the one that
// makes the most cells wins, or else the first.
func (c csvRows) findHeader(columns []string) (best *csvHeader, err error) {
	delimiters := []string{",", "\t", ";", "|"}
	if c.delimiter != "" {
		delimiters = []string{c.delimiter}
	}
	failure, widest := errors.New("the file is empty"), 0
	for _, delimiter := range delimiters {
		reader, err := newRecordReader(c.file, delimiter)
		if err != nil {
			return nil, err
		}
		for n := 0; n < sampleRecords && (best == nil || reader.line < best.line); n++ {
			r, err := reader.next()
			if err != nil {
				if widest == 0 && err != io.EOF {
					failure = err
				}
				break
			}
			positions, err := matchColumns(columns, r.cells)
			if err == nil {
				if best == nil || r.line < best.line || r.line == best.line && r.written > best.written {
					best = &csvHeader{r.clone(), reader, positions}
				}
				break
			}
			if n == 0 && len(r.cells) > widest {
				failure, widest = fmt.Errorf("line %d: %w", r.line, err), len(r.cells)
			}
		}
	}
	if best == nil {
		return nil, failure
	}
	return best, nil
}

// jsonRows are objects, one on each line or all in one list.
type jsonRows struct {
	file   textFile
	isList bool
}

func (j jsonRows) unit() string {
	if j.isList {
		return "item"
	}
	return "line"
}

func (j jsonRows) each(columns []string, visit func(record) error) error {
	cells, seen := make([]string, len(columns)), make([]bool, len(columns))
	var first []string // the keys of the first object
	err := j.eachObject(func(place int, text []byte) error {
		var object map[string]json.RawMessage
		if !utf8.Valid(text) {
			return fmt.Errorf("%s %d is not UTF-8 text; %s", j.unit(), place, encodingHint)
		}
		if err := json.Unmarshal(text, &object); err != nil {
			return fmt.Errorf("%s %d is not a whole JSON object: %w", j.unit(), place, err)
		}
		if first == nil {
			first = slices.Sorted(maps.Keys(object))
		}
		for i, name := range columns {
			value, has := object[name]
			seen[i] = seen[i] || has
			var ok bool
			if cells[i], ok = jsonCell(value); !ok {
				return fmt.Errorf("%s %d: %q is a list or an object, and not a text or a number", j.unit(), place, name)
			}
		}
		return visit(record{line: place, cells: cells})
	})
	// A row may lack a key, but one that no row so far has had is more likely misspelt.
	if i := slices.Index(seen, false); i >= 0 && first != nil && (err == nil || errors.Is(err, errNoText)) {
		return fmt.Errorf("the first %s has no key %q; it has %s", j.unit(), columns[i], listNames(first))
	}
	return err
}

func jsonCell(value json.RawMessage) (cell string, ok bool) {
	switch {
	case len(value) == 0 || value[0] == 'n':
		return "", true
	case value[0] == '"':
		err := json.Unmarshal(value, &cell)
		return cell, err == nil
	}
	return string(value), value[0] != '[' && value[0] != '{'
}

func (j jsonRows) eachObject(visit func(place int, text []byte) error) error {
	if j.isList {
		return j.eachItem(visit)
	}
	lines, err := newRecordReader(j.file, "")
	for err == nil {
		var text string
		if text, err = lines.nextLine(); err == nil && strings.TrimFunc(text, isPadding) != "" {
			err = visit(lines.line, []byte(strings.TrimFunc(text, isPadding)))
		}
	}
	if err == io.EOF {
		return nil
	}
	return err
}

func (j jsonRows) eachItem(visit func(place int, text []byte) error) error {
	text, err := j.file.decoded(transform.Nop)
	if err != nil {
		return err
	}
	limited := &io.LimitedReader{R: text, N: maxRowBytes}
	list, place := json.NewDecoder(limited), 1
	_, err = list.Token()
	for ; err == nil && list.More(); place++ {
		var item json.RawMessage
		if err = list.Decode(&item); err != nil {
			break
		}
		if err := visit(place, item); err != nil {
			return err
		}
		limited.N = maxRowBytes
	}
	if err == nil {
		_, err = list.Token()
	}
	if err != nil {
		return fmt.Errorf("item %d is cut short, is not JSON, or is over the limit of %d MiB: %v",
			place, maxRowBytes>>20, err)
	}
	if _, err := list.Token(); err != io.EOF {
		return errors.New("there is more after the end of the list")
	}
	return nil
}
