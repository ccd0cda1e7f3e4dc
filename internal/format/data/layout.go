package data

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"tc/internal/program"

	"golang.org/x/text/unicode/norm"
)

// A layout is found from this much of the start of a file, or from three rows if they are wide.
const (
	sampleRecords = 200
	sampleCells   = 1 << 14
)

// A layout says where in a CSV file the table is.
type layout struct {
	delimiter byte
	header    []string // nil if there is none
	firstLine int      // of the data
	width     int
	target    int // -1 in a file that lacks it, for a block without y
	features  []int
	remarks   []int // the features that look like none: an id, or a column without numbers
	blank     []int // columns without a name or values
}

func findLayout(file *io.SectionReader, spec *program.Source, needsTarget bool) (*layout, error) {
	delimiter, sample, err := sniffDelimiter(file)
	if err != nil {
		return nil, err
	}
	l := &layout{delimiter: delimiter}
	top, isHeader := findTop(sample, spec)
	rows := sample[top:]
	l.firstLine, l.width = rows[0].line, commonWidth(rows)
	if isHeader {
		l.header, rows = slices.Clone(rows[0].cells), rows[1:]
		l.header[0] = uncomment(l.header[0])
		l.firstLine, l.width = l.firstLine+1, len(l.header)
	}
	if len(rows) == 0 {
		return nil, errors.New("there are no rows of data")
	}
	if len(rows[0].cells) > l.width {
		return nil, l.checkWidth(rows[0])
	}
	var columns []int
	for c := range l.width {
		switch unnamed := !isHeader || l.header[c] == ""; {
		case unnamed && !slices.ContainsFunc(rows, func(r record) bool { return r.cell(c) != "" }):
			l.blank = append(l.blank, c)
		case isHeader && c == 0 && (unnamed || l.header[c] == "Unnamed: 0"): // the row names of pandas and R
		default:
			columns = append(columns, c)
		}
	}
	if l.target, err = l.findTarget(columns, spec, needsTarget); err != nil {
		return nil, err
	}
	l.features = slices.DeleteFunc(columns, func(c int) bool { return c == l.target })
	for _, c := range l.features {
		isID := isHeader && slices.Contains([]string{"id", "index"}, foldName(l.header[c]))
		if isID || !slices.ContainsFunc(rows, func(r record) bool { return isNumber(r.cell(c)) }) {
			l.remarks = append(l.remarks, c)
		}
	}
	return l, nil
}

// dropRemarks leaves the remarks out, if exactly they are too many.
func (l *layout) dropRemarks(features int) {
	if len(l.features)-len(l.remarks) == features {
		l.features = slices.DeleteFunc(l.features, func(c int) bool {
			_, isRemark := slices.BinarySearch(l.remarks, c)
			return isRemark
		})
	}
}

// sniffDelimiter chooses the delimiter under which the most cells are numbers.
func sniffDelimiter(file *io.SectionReader) (delimiter byte, sample []record, err error) {
	best := -1.0
	for _, candidate := range []byte(",;\t| ") {
		text, textErr := readText(file)
		if textErr != nil {
			return 0, nil, textErr
		}
		records, readErr := readSample(newRecordReader(text, candidate))
		width, numbers, cells := commonWidth(records), 0, 1
		for _, r := range records {
			if len(r.cells) == width {
				numbers += count(r.cells, isNumber)
				cells += count(r.cells, isFilled)
			}
		}
		score := float64(numbers) / float64(cells)
		if width < 2 {
			score /= 100
		}
		if score > best {
			best, delimiter, sample, err = score, candidate, records, readErr
		}
	}
	if err == nil && len(sample) == 0 {
		err = errors.New("the file is empty")
	}
	return delimiter, sample, err
}

func readSample(r *recordReader) (sample []record, err error) {
	for cells, wide := 0, 0; len(sample) < sampleRecords && (cells < sampleCells || wide < 3); {
		next, err := r.next()
		if err == io.EOF {
			break
		} else if err != nil {
			return sample, err
		}
		sample = append(sample, record{next.line, slices.Clone(next.cells)})
		if cells += len(next.cells); cells >= sampleCells {
			wide++
		}
	}
	return sample, nil
}

// commonWidth is the width of the records that hold the most cells.
func commonWidth(records []record) (width int) {
	cells := map[int]int{}
	for _, r := range records {
		n := len(r.cells)
		if cells[n] += n; cells[n] >= cells[width] {
			width = n
		}
	}
	return width
}

func count(cells []string, is func(string) bool) (n int) {
	for _, cell := range cells {
		if is(cell) {
			n++
		}
	}
	return n
}

func isFilled(cell string) bool { return cell != "" }
func isWord(cell string) bool   { return !isMissing(cell) && !isNumber(cell) }

// findTop passes over titles and notes, to the header or else the first row of data.
func findTop(sample []record, spec *program.Source) (top int, isHeader bool) {
	filled := 0
	for _, r := range sample[len(sample)/2:] {
		filled = max(filled, count(r.cells, isFilled))
	}
	isWide := func(r record) bool { return 2*count(r.cells, isFilled) > filled }
	if !spec.ByNumber {
		target := foldName(spec.Target)
		namesTarget := func(cell string) bool { return foldName(cell) == target }
		if i := slices.IndexFunc(sample, func(r record) bool { return isWide(r) && slices.ContainsFunc(r.cells, namesTarget) }); i >= 0 {
			return i, true
		}
	}
	// A row of data has one word at most: its class.
	first := slices.IndexFunc(sample, func(r record) bool {
		words := count(r.cells, isWord)
		return words == 0 || words == 1 && isWide(r) && slices.ContainsFunc(r.cells, isNumber) && !isComment(r)
	})
	if first < 0 {
		return max(slices.IndexFunc(sample, isWide), 0), true
	}
	if first+1 < len(sample) && isNumberedHeader(sample[first], sample[first+1]) {
		return first, true
	}
	// What stands above is the header, or a faulty row that must not be taken for a title.
	top = first
	for top > 0 && isWide(sample[top-1]) && 2*count(sample[top-1].cells, isNumber) >= filled && !isComment(sample[top-1]) {
		top--
	}
	for above := top - 1; above >= 0; above-- {
		if r := sample[above]; isWide(r) && (!isComment(r) || len(r.cells) == len(sample[first].cells)) {
			return above, true
		}
	}
	return top, false
}

// isNumberedHeader recognises the names 0, 1, 2, ... that pandas gives to unnamed columns, where
// the next row tells them from data.
func isNumberedHeader(r, next record) bool {
	numbered := 0
	for _, cell := range r.cells {
		if cell == strconv.Itoa(numbered) {
			numbered++
		} else if isNumber(cell) {
			return false
		}
	}
	hasFraction := func(cell string) bool { return strings.ContainsAny(cell, ".,") }
	return numbered >= 2 && (r.cells[0] == "" || count(r.cells, isWord) > count(next.cells, isWord) || count(next.cells, hasFraction) >= numbered-1 && numbered >= 3)
}

func isComment(r record) bool {
	first := r.cells[0]
	if len(r.cells) > 1 { // a row's first cell may be a class such as "# 1"
		return strings.HasPrefix(first, "# ") && count(r.cells, isNumber) < len(r.cells)-1
	}
	return first[0] == '#' && !isMissing(first) || strings.HasPrefix(first, "```")
}

// uncomment removes what numpy.savetxt puts before a header.
func uncomment(name string) string { return strings.TrimPrefix(name, "# ") }

// foldName makes "Sepal Length" and "sepal_length" the same.
func foldName(name string) string {
	return strings.Map(func(c rune) rune {
		if isPadding(c) || strings.ContainsRune("_-#'", c) {
			return -1
		}
		return unicode.ToLower(c)
	}, norm.NFC.String(name))
}

func (l *layout) findTarget(columns []int, spec *program.Source, needed bool) (int, error) {
	if spec.ByNumber {
		n, err := strconv.Atoi(spec.Target)
		if err != nil || n < -len(columns) || n >= len(columns) {
			return 0, fmt.Errorf("target = %s, but the table has %d columns, counted from 0", spec.Target, len(columns))
		}
		return columns[(n+len(columns))%len(columns)], nil
	}
	if l.header == nil {
		return 0, fmt.Errorf("there is no header, so no column %q; give the target's position instead, such as target = %d", spec.Target, len(columns)-1)
	}
	var exact, folded []int
	for _, c := range columns {
		if l.header[c] == spec.Target {
			exact = append(exact, c)
		} else if foldName(l.header[c]) == foldName(spec.Target) {
			folded = append(folded, c)
		}
	}
	if exact == nil {
		exact = folded
	}
	switch len(exact) {
	case 0:
		if !needed {
			return -1, nil
		}
		return 0, fmt.Errorf("line %d: no column is called %q; there are %s", l.firstLine-1, spec.Target, listNames(l.header))
	case 1:
		return exact[0], nil
	}
	return 0, fmt.Errorf("line %d: columns %d and %d are both called %q", l.firstLine-1, exact[0]+1, exact[1]+1, spec.Target)
}

// fault describes a cell that cannot be used.
func (l *layout) fault(r record, column int, problem error) error {
	place := fmt.Sprintf("line %d, column %d", r.line, column+1)
	if column < len(l.header) {
		place += fmt.Sprintf(" (%.40q)", l.header[column])
	}
	what := "the empty cell"
	if cell := r.cell(column); cell != "" {
		what = fmt.Sprintf("%.40q", cell)
	}
	return fmt.Errorf("%s: %s %w", place, what, problem)
}

// eachRow visits the rows of data. It skips comments, and the header where files were joined.
func (l *layout) eachRow(file *io.SectionReader, visit func(record) error) error {
	text, err := readText(file)
	if err != nil {
		return err
	}
	for reader := newRecordReader(text, l.delimiter); ; {
		r, err := reader.next()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		if r.line < l.firstLine || isComment(r) || slices.Equal(r.cells, l.header) {
			continue
		}
		if err := cmp.Or(l.checkWidth(r), visit(r)); err != nil {
			return err
		}
	}
}

func (l *layout) checkWidth(r record) error {
	if len(r.cells) > l.width || len(r.cells) < l.width-1 {
		return fmt.Errorf("line %d has values in %d columns, but the table has %d", r.line, len(r.cells), l.width)
	}
	for _, c := range l.blank {
		if r.cell(c) != "" {
			return l.fault(r, c, errors.New("is in a column that is empty above"))
		}
	}
	return nil
}
