package data

// This file finds where a table starts, and whether its first row names the columns. The evidence is
// in the columns: a row of data has numbers where the rows below it have them.

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"tc/internal/program"
)

const headerHint = "give header = true or header = false"

// A sample is the first rows of a file.
type sample struct {
	rows    []record
	width   int    // of most rows
	filled  int    // the most cells that hold something in a row of the lower half
	numeric []bool // by column: most of the lower half's cells are numbers

	startsWithNumbers bool // most rows do
}

func newSample(rows []record) *sample {
	s, numbers := &sample{rows: rows, width: commonWidth(rows)}, 0
	for _, r := range rows[1:] {
		if isNumber(r.cells[0]) {
			numbers++
		} else if r.cells[0] != "" && r.cells[0][0] != '#' {
			numbers--
		}
	}
	s.startsWithNumbers = numbers > 0
	votes := make([]int, s.width)
	for _, r := range rows[len(rows)/2:] {
		s.filled = max(s.filled, count(r.cells, isFilled))
		for c := range min(s.width, len(r.cells)) {
			if isNumber(r.cells[c]) {
				votes[c]++
			} else if isWord(r.cells[c]) && !s.isComment(r) {
				votes[c]--
			}
		}
	}
	for _, v := range votes {
		s.numeric = append(s.numeric, v > 0)
	}
	return s
}

// isWide tells a row of the table from a title.
func (s *sample) isWide(r record) bool { return 2*count(r.cells, isFilled) > s.filled }

func (s *sample) isComment(r record) bool { return isComment(r, s.width, s.startsWithNumbers) }

// isComment reports a line that starts with # and could not be a row of a table of this width.
func isComment(r record, width int, startsWithNumbers bool) bool {
	first := r.cells[0]
	if len(r.cells) == 1 {
		return first[0] == '#' && !isMissing(first) || strings.HasPrefix(first, "```")
	}
	fits := len(r.cells) <= width && r.written >= width && slices.ContainsFunc(r.cells[1:], isNumber)
	return strings.HasPrefix(first, "# ") && (!fits || startsWithNumbers)
}

// inNumericColumns counts a row's numbers and words in those columns.
func (s *sample) inNumericColumns(r record) (numbers, words int) {
	for c, numeric := range s.numeric {
		if numeric && isNumber(r.cell(c)) {
			numbers++
		} else if numeric && isWord(r.cell(c)) {
			words++
		}
	}
	return numbers, words
}

// findTop passes over titles and notes. It returns the position of the header, or else of the first row of data.
func (s *sample) findTop(spec *program.Source) (top int, isHeader bool, err error) {
	for _, column := range append([]program.Column{{Name: spec.Target, ByNumber: spec.ByNumber}}, spec.Columns...) {
		if column.ByNumber || spec.Header != nil && !*spec.Header {
			continue
		}
		name := foldName(column.Name)
		isName := func(cell string) bool { return foldName(cell) == name }
		namesColumn := func(r record) bool { return s.isWide(r) && slices.ContainsFunc(r.cells, isName) }
		if i := slices.IndexFunc(s.rows, namesColumn); i >= 0 {
			return i, true, nil
		}
	}
	top, header := s.firstData()
	switch {
	case spec.Header != nil && !*spec.Header:
		// Any line of the table's width is then a row. A faulty one is an error, and is not lost.
		isRow := func(r record) bool { return r.written == s.width && !s.isComment(r) }
		if i := slices.IndexFunc(s.rows[:top], isRow); i >= 0 {
			top = i
		}
		return min(top, len(s.rows)-1), false, nil
	case header >= 0:
		return header, true, nil
	case spec.Header != nil || top == len(s.rows):
		return min(top, len(s.rows)-1), true, nil
	}
	isHeader, err = s.namesColumnsByNumber(top)
	return top, isHeader, err
}

// firstData finds the first row that looks like data, and the header above it or -1.
func (s *sample) firstData() (top, header int) {
	top = slices.IndexFunc(s.rows, func(r record) bool {
		numbers, words := s.inNumericColumns(r)
		return !slices.ContainsFunc(r.cells, isWord) || numbers > 0 && words == 0 && s.isWide(r) && !s.isComment(r)
	})
	if top < 0 {
		return len(s.rows), max(slices.IndexFunc(s.rows, s.isWide), 0)
	}
	// A row above that is mostly numbers is a faulty one, which must not be taken for a title.
	for ; top > 0; top-- {
		r := s.rows[top-1]
		numbers, words := s.inNumericColumns(r)
		isFaulty := numbers >= max(words, 1) && s.isWide(r) || s.lacksValues(r)
		if !isFaulty || s.isComment(r) {
			break
		}
	}
	for header = top - 1; header >= 0; header-- {
		if r := s.rows[header]; s.isWide(r) && (!s.isComment(r) || len(r.cells) == len(s.rows[top].cells)) {
			break
		}
	}
	return top, header
}

// lacksValues reports whether a row reaches the table's last column, but has gaps where the others have numbers.
func (s *sample) lacksValues(r record) bool {
	_, words := s.inNumericColumns(r)
	return words == 0 && len(r.cells) == s.width && slices.ContainsFunc(r.cells, isMissing) && r.cells[0] != ""
}

// namesColumnsByNumber decides whether a first row of numbers is a header: pandas' 0, 1, 2, say, or
// years. If it may well be either, that is an error.
func (s *sample) namesColumnsByNumber(top int) (bool, error) {
	first, below := s.rows[top], s.rows[top+1:]
	if len(below) == 0 {
		return false, nil
	}
	_, words := s.inNumericColumns(first)
	hasFraction := func(cell string) bool { return strings.ContainsAny(cell, ".,") }
	if n := countsFromZero(first); n >= 2 &&
		(first.cells[0] == "" || words > 0 || n >= 3 && count(below[0].cells, hasFraction) >= n-1) {
		return true, nil
	}
	if s.risesAlone(top) && slices.ContainsFunc(first.cells, isWord) {
		return true, nil
	}
	isRare := func(like func(record) bool) bool {
		const oneIn = 10
		alike := slices.DeleteFunc(slices.Clone(below), func(r record) bool { return !like(r) })
		return like(first) && oneIn*len(alike) < len(below)
	}
	counts := func(r record) bool { return countsFromZero(r) >= 2 && countsFromZero(r) == count(r.cells, isNumber) }
	if words == 0 && (isRare(risesEvenly) || isRare(counts) || s.risesAlone(top) || s.hasOnlyNewClasses(top)) {
		return false, fmt.Errorf("line %d may be the header or a row of data; %s", first.line, headerHint)
	}
	return false, nil
}

// risesAlone reports whether the first row's numbers rise, as years or wavelengths do, and none is like the
// numbers below it: it lies outside their range, or is whole where they have fractions.
func (s *sample) risesAlone(top int) bool {
	const leastRows = 3
	first, below := s.rows[top], s.rows[top+1:]
	columns, previous := 0, math.Inf(-1)
	for c, numeric := range s.numeric {
		if !numeric || !isNumber(first.cell(c)) {
			continue
		}
		v, low, high, fractions := readNumber(first.cell(c)).withPoint, math.Inf(1), math.Inf(-1), 0
		for _, r := range below {
			n := readNumber(r.cell(c))
			low, high = min(low, n.withPoint), max(high, n.withPoint)
			if strings.ContainsAny(r.cell(c), ".,") {
				fractions++
			}
		}
		// An extreme value of the column itself is near the others.
		isOutside := v > high+(high-low) || v < low-(high-low)
		isOnlyWhole := !strings.ContainsAny(first.cell(c), ".,") && fractions == len(below)
		if v <= previous || !isOutside && !isOnlyWhole {
			return false
		}
		columns, previous = columns+1, v
	}
	return columns >= 2 && len(below) >= leastRows
}

// countsFromZero returns how many numbers a row has if they are 0, 1, 2 and so on, or else 0.
func countsFromZero(r record) (n int) {
	for _, cell := range r.cells {
		if cell == strconv.Itoa(n) {
			n++
		} else if isNumber(cell) {
			return 0
		}
	}
	return n
}

// risesEvenly reports whether a row has three or more whole numbers, all a fixed step apart.
func risesEvenly(r record) bool {
	var numbers []int
	for _, cell := range r.cells {
		if n, err := strconv.Atoi(cell); err == nil {
			numbers = append(numbers, n)
		} else if isNumber(cell) {
			return false
		}
	}
	for i := 2; i < len(numbers); i++ {
		if numbers[i]-numbers[i-1] != numbers[1]-numbers[0] {
			return false
		}
	}
	return len(numbers) >= 3 && numbers[1] > numbers[0]
}

// hasOnlyNewClasses reports whether there are columns of a few repeated words, and in each the first
// row has a word that never comes again, as a column's name would not.
func (s *sample) hasOnlyNewClasses(top int) bool {
	const leastRepeats = 3 // on average, for a column to be one of classes
	found, below := false, s.rows[top+1:]
	for c, numeric := range s.numeric {
		if numeric || !isWord(s.rows[top].cell(c)) {
			continue
		}
		seen := map[string]bool{}
		for _, r := range below {
			seen[className(r.cell(c))] = true
		}
		if seen[className(s.rows[top].cell(c))] {
			return false
		}
		found = found || leastRepeats*len(seen) <= len(below)
	}
	return found
}
