package data

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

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
	file      textFile
	delimiter string
	header    []string // nil if there is none
	titles    int      // lines above the table
	firstLine int      // of the data
	width     int
	target    int // -1 in a file that lacks it, for a block without y
	features  []int
	remarks   []int // the features that look like none: an id, or a column without numbers
	blank     []int // columns without a name or values

	startsWithNumbers bool // so a line that starts with # is no row
}

func findLayout(file textFile, spec *program.Source, needsTarget bool) (*layout, error) {
	l := &layout{file: file}
	rows, err := l.chooseDelimiter(spec.Delimiter)
	if err != nil {
		return nil, err
	}
	sample := newSample(rows)
	l.startsWithNumbers = sample.startsWithNumbers
	top, isHeader, err := sample.findTop(spec)
	if err != nil {
		return nil, err
	}
	rows, l.titles = rows[top:], top
	l.firstLine, l.width = rows[0].line, commonWidth(rows)
	if isHeader {
		l.takeHeader(rows[0], rows[1:])
		rows = rows[1:]
	}
	rows = slices.DeleteFunc(rows, func(r record) bool { return isComment(r, l.width, l.startsWithNumbers) })
	if len(rows) == 0 {
		return nil, errors.New("there are no rows of data")
	}
	if len(rows[0].cells) > l.width {
		return nil, l.checkWidth(rows[0])
	}
	columns, target := l.columnsWithData(rows), program.Column{Name: spec.Target, ByNumber: spec.ByNumber}
	if l.target, err = l.findColumn(columns, target, "target", needsTarget); err != nil {
		return nil, err
	}
	if spec.Columns != nil {
		return l, l.chooseColumns(columns, spec.Columns)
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

func (l *layout) takeHeader(header record, rows []record) {
	l.header = slices.Clone(header.cells)
	l.header[0] = uncomment(l.header[0])
	// R's write.table starts each row with its name in quotes, and the header with nothing for that.
	lacksName := func(r record) bool { return !r.quoted || r.written != len(l.header)+1 }
	if header.quoted && len(rows) > 0 && !slices.ContainsFunc(rows, lacksName) && rows[0].cell(len(l.header)) != "" {
		l.header = slices.Insert(l.header, 0, "")
	}
	l.firstLine, l.width = l.firstLine+1, len(l.header)
}

// columnsWithData lists the columns but for the blank ones, which it notes, and for row names.
func (l *layout) columnsWithData(rows []record) (columns []int) {
	for c := range l.width {
		unnamed := l.header == nil || l.header[c] == ""
		switch {
		case unnamed && !slices.ContainsFunc(rows, func(r record) bool { return r.cell(c) != "" }):
			l.blank = append(l.blank, c)
		case l.header != nil && c == 0 && (unnamed || l.header[c] == "Unnamed: 0"): // the row names of pandas and R
		default:
			columns = append(columns, c)
		}
	}
	return columns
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

// chooseDelimiter takes the given one, or else the one under which the most cells are numbers. It
// returns the first rows.
func (l *layout) chooseDelimiter(given string) (rows []record, err error) {
	candidates := []string{",", ";", "\t", "|", " ", blanks}
	if given == " " {
		candidates = []string{blanks}
	} else if given != "" {
		candidates = []string{given}
	}
	scores := map[string]float64{"": -1}
	for _, candidate := range candidates {
		if candidate == blanks && scores["\t"] > onlyWords {
			continue // the spaces between those tabs are part of the cells
		}
		records, failure := readSample(l.file, candidate)
		scores[candidate] = shareOfNumbers(records)
		if scores[candidate] > scores[l.delimiter] {
			l.delimiter, rows, err = candidate, records, failure
		}
	}
	if err == nil && len(rows) == 0 {
		err = errors.New("the file is empty")
	}
	return rows, err
}

// onlyWords is the score of a table without a number, which beats that of a file that is not split at all.
const onlyWords = math.SmallestNonzeroFloat64

// shareOfNumbers scores a way to split a file.
func shareOfNumbers(records []record) float64 {
	const oneColumnPenalty = 100 // a table has at least a feature and a target
	width, numbers, cells := commonWidth(records), 0, 1
	for _, r := range records {
		if len(r.cells) == width {
			numbers += count(r.cells, isNumber)
			cells += count(r.cells, isFilled)
		}
	}
	if width < 2 {
		cells *= oneColumnPenalty
	} else if numbers == 0 {
		return onlyWords
	}
	return float64(numbers) / float64(cells)
}

func readSample(file textFile, delimiter string) (sample []record, err error) {
	const leastRecords = 3 // once there are enough cells
	r, err := newRecordReader(file, delimiter)
	if err != nil {
		return nil, err
	}
	for cells, beyond := 0, 0; len(sample) < sampleRecords && beyond < leastRecords; {
		next, err := r.next()
		if err == io.EOF {
			break
		} else if err != nil {
			return sample, err
		}
		sample, cells = append(sample, next.clone()), cells+len(next.cells)
		if cells >= sampleCells {
			beyond++
		}
	}
	return sample, nil
}

// commonWidth is the width of the records that hold the most cells.
func commonWidth(records []record) (width int) {
	cells := map[int]int{}
	for _, r := range records {
		n := len(r.cells)
		cells[n] += n
		if cells[n] >= cells[width] {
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

// uncomment removes what numpy.savetxt puts before a header.
func uncomment(name string) string { return strings.TrimPrefix(name, "# ") }

// foldName makes "Sepal Length" and "sepal_length" the same.
func foldName(name string) string {
	if !utf8.ValidString(name) {
		return name // folding would make all such names of one length the same
	}
	return strings.Map(func(c rune) rune {
		if isPadding(c) || strings.ContainsRune("_-#'", c) {
			return -1
		}
		return unicode.ToLower(c)
	}, norm.NFC.String(name))
}

// findColumn finds the one that an option names. If there is none and it is not needed, the result is -1.
func (l *layout) findColumn(columns []int, wanted program.Column, option string, needed bool) (int, error) {
	if wanted.ByNumber {
		n, err := strconv.Atoi(wanted.Name)
		if err != nil || n < -len(columns) || n >= len(columns) {
			return 0, fmt.Errorf("%s = %s, but the table has %d columns, counted from 0",
				option, wanted.Name, len(columns))
		}
		return columns[(n+len(columns))%len(columns)], nil
	}
	if l.header == nil {
		return 0, fmt.Errorf("there is no header, so no column %q; give its position instead, such as %s = %d",
			wanted.Name, option, len(columns)-1)
	}
	switch found := columnsCalled(wanted.Name, l.header, columns); {
	case found == nil && !needed:
		return -1, nil
	case found == nil:
		err := fmt.Errorf("line %d: no column is called %q; there are %s", l.firstLine-1, wanted.Name,
			listNames(l.header))
		return 0, explainGarbled(err, l.header...)
	case len(found) > 1:
		return 0, fmt.Errorf("line %d: columns %d and %d are both called %q",
			l.firstLine-1, found[0]+1, found[1]+1, wanted.Name)
	default:
		return found[0], nil
	}
}

// columnsCalled returns those of the columns that have exactly this name, or else nearly.
func columnsCalled(name string, header []string, columns []int) (exact []int) {
	var folded []int
	for _, c := range columns {
		if header[c] == name {
			exact = append(exact, c)
		} else if foldName(header[c]) == foldName(name) {
			folded = append(folded, c)
		}
	}
	if exact == nil {
		return folded
	}
	return exact
}

// fault describes a cell that cannot be used.
func (l *layout) fault(r record, column int, problem error) error {
	place := fmt.Sprintf("line %d, column %d", r.line, column+1)
	if column < len(l.header) {
		place += fmt.Sprintf(" (%.40q)", l.header[column])
	}
	err := fmt.Errorf("%s: %s %w", place, quoteCell(r.cell(column)), problem)
	if l.header == nil && r.line == l.firstLine && errors.Is(problem, errNotNumber) {
		err = fmt.Errorf("%w; if this line is the header, give header = true", err)
	}
	return explainGarbled(err, r.cell(column))
}

func quoteCell(cell string) string {
	if cell == "" {
		return "the empty cell"
	}
	return fmt.Sprintf("%.40q", cell)
}

// explainGarbled adds the likely cause to an error about cells that were not decoded properly.
func explainGarbled(err error, cells ...string) error {
	if slices.ContainsFunc(cells, isGarbled) {
		return fmt.Errorf("%w; its bytes could not be decoded, so %s", err, encodingHint)
	}
	return err
}

// eachRow visits the rows of data. It skips comments, and the header where files were joined, and counts those.
func (l *layout) eachRow(visit func(record) error) (skipped int, err error) {
	reader, err := newRecordReader(l.file, l.delimiter)
	if err != nil {
		return 0, err
	}
	// A header of numbers alone could equal a row of data.
	headerRepeats := slices.ContainsFunc(l.header, isWord)
	for {
		r, err := reader.next()
		switch {
		case err == io.EOF:
			return skipped, nil
		case err != nil:
			return 0, err
		case r.line < l.firstLine:
		case isComment(r, l.width, l.startsWithNumbers) || headerRepeats && slices.Equal(r.cells, l.header):
			skipped++
		default:
			if err := cmp.Or(l.checkWidth(r), visit(r)); err != nil {
				return 0, err
			}
		}
	}
}

func (l *layout) checkWidth(r record) error {
	if len(r.cells) > l.width || r.written < l.width-1 {
		err := fmt.Errorf("line %d has values in %d columns, but the table has %d", r.line, len(r.cells), l.width)
		return explainGarbled(err, r.cells...)
	}
	for _, c := range l.blank {
		if r.cell(c) != "" {
			return l.fault(r, c, errors.New("is in a column that is empty above"))
		}
	}
	return nil
}
