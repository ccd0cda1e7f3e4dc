package data

// This file has what a program may ask of a CSV file beyond its form: which columns to take, and what to do
// about missing values.

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize/english"

	"tc/internal/program"
)

// chooseColumns makes the given ones the features, in that order.
func (l *layout) chooseColumns(columns []int, chosen []program.Column) error {
	l.features = nil
	for _, wanted := range chosen {
		c, err := l.findColumn(columns, wanted, "columns", true)
		if err != nil {
			return err
		}
		if c == l.target || slices.Contains(l.features, c) {
			return fmt.Errorf("`columns` has %s, which is the target or is listed twice", l.nameOf(c))
		}
		l.features = append(l.features, c)
	}
	return nil
}

func (l *layout) nameOf(column int) string {
	if l.header == nil || l.header[column] == "" {
		return fmt.Sprint("column ", column+1)
	}
	return fmt.Sprintf("%.40q", l.header[column])
}

// drops reports whether a row is left out for a missing value.
func (c *csvFile) drops(r record) bool {
	lacks := func(column int) bool { return isMissing(r.cell(column)) }
	return c.missing == program.DropMissing &&
		(c.needsTarget && lacks(c.target) || slices.ContainsFunc(c.features, lacks))
}

// categoriesFor numbers the names in a column of x, or returns nil if it is to be read as numbers.
func (s *Schema) categoriesFor(feature int, t *tally) (*classes, error) {
	if names := s.Categories[feature]; names != nil {
		return newClasses(names), nil
	}
	if !t.isText() {
		return nil, nil
	}
	if s.filled {
		return nil, errors.New("it has names, but the first file has numbers there")
	}
	c, err := t.classes()
	if err != nil {
		return nil, err
	}
	if 2*count(c.names, isAmount) > len(c.names) {
		name := c.names[slices.IndexFunc(c.names, isAmount)]
		return nil, fmt.Errorf("%q, on line %d, is an amount and no category; save the column as plain numbers",
			name, t.firstLine[name])
	}
	if s.Categories == nil {
		s.Categories = map[int][]string{}
	}
	s.Categories[feature] = c.names
	return c, nil
}

// isAmount reports a number with a currency's sign or a percent sign.
func isAmount(cell string) bool {
	bare := strings.Map(func(c rune) rune {
		if c == '%' || unicode.Is(unicode.Sc, c) {
			return -1
		}
		return c
	}, cell)
	return bare != cell && isNumber(strings.TrimSpace(bare))
}

// A streak follows the rows at the end of a table that have one target.
type streak struct {
	target string
	rows   int
}

func (s *streak) add(target string) {
	if target != s.target {
		*s = streak{target: target}
	}
	s.rows++
}

// leastForOneTarget is how many rows it takes for one target among them to be no accident.
const leastForOneTarget = 20

func (s *fileSource) warnOfOneTarget() {
	s.notes = append(s.notes, fmt.Sprintf("warning: %s: all rows%s have one target; "+
		"the held-out rows are the last, so shuffle a file that is sorted", s.spec.Path, partPhrases[s.spec.Part]))
}

// describeChoices continues describe.
func (c *csvFile) describeChoices() string {
	var text strings.Builder
	if c.dropped > 0 {
		fmt.Fprintf(&text, "; dropped %s with a missing value", english.Plural(c.dropped, "row", ""))
	}
	if c.nans > 0 {
		fmt.Fprintf(&text, "; %s read as NaN", english.Plural(c.nans, "missing value", ""))
	}
	for _, column := range c.features {
		if named := c.classes[column]; named != nil {
			fmt.Fprintf(&text, "; %s is numbered from 0: %s", c.nameOf(column), listNames(named.names))
		}
	}
	return text.String()
}
