package data

// This file decides what 1,234 and 1.234 mean. A number such as 1.5 or 0,25 shows its column's
// decimal mark. The other columns can confirm a reading or put it in doubt, which is an error, but
// they never give a cell another value.

import (
	"errors"
	"fmt"
	"strings"
)

const decimalHint = `give decimal = "." or decimal = ","`

var errAmbiguous = errors.New("is ambiguous: its mark may be a decimal one or separate thousands; " + decimalHint)

// decimals are what the columns that are read show of their marks.
type decimals struct {
	given     marks // by the program; none if it did not say
	delimiter string
	byColumn  []evidence
	all       evidence
}

// evidence counts the cells that make sense with only one mark.
type evidence struct {
	points, commas int
	ambiguous      int    // the cells that make sense with either
	firstComma     record // the row of the first with a comma, which is in this column
	column         int
}

func (e *evidence) add(r record, column int, mark marks) {
	switch {
	case mark == point:
		e.points++
	case e.commas == 0:
		e.commas, e.firstComma, e.column = 1, r.clone(), column
	default:
		e.commas++
	}
}

// shows returns the mark that all the evidence is for, with its number of cells. It is none if there
// is no evidence, and both if it conflicts.
func (e *evidence) shows() (shown marks, cells int) {
	if e.points > 0 {
		shown |= point
	}
	if e.commas > 0 {
		shown |= comma
	}
	return shown, e.points + e.commas
}

// observe takes note of a cell that will be read as a number.
func (d *decimals) observe(r record, column int) {
	if cell := r.cell(column); d.given == 0 && strings.ContainsAny(cell, ".,") {
		if n := readNumber(cell); n.marks == point || n.marks == comma {
			d.byColumn[column].add(r, column, n.marks)
			d.all.add(r, column, n.marks)
		} else if n.isAmbiguous() {
			d.byColumn[column].ambiguous++
		}
	}
}

// read returns the value of a cell, once all have been observed.
func (d *decimals) read(cell string, column int) (float64, error) {
	n := readNumber(cell)
	mark := n.marks
	switch {
	case n.marks == 0 && isMissing(cell):
		return 0, errMissing
	case n.marks == 0:
		return 0, errNotNumber
	case d.given != 0 && n.marks&d.given == 0:
		return 0, errors.New("is not a number with the decimal mark that the program gives")
	case d.given != 0:
		mark = d.given
	case n.isAmbiguous():
		mark = d.markFor(cell, column)
	}
	switch mark {
	case 0:
		return 0, errAmbiguous
	case comma:
		return n.withComma, nil
	}
	return n.withPoint, nil
}

// markFor returns the decimal mark under which to read an ambiguous cell, or none.
func (d *decimals) markFor(cell string, column int) marks {
	written, usual := point, point
	if strings.Contains(cell, ",") {
		written = comma
	}
	if d.delimiter == ";" { // which spreadsheets write where the comma is the decimal mark
		usual = comma
	}
	own, cells := d.byColumn[column].shows()
	others, _ := d.all.shows()
	if own == written && (own == usual || own == point) || own == point && usual == point {
		return own
	}
	if own != 0 {
		// A few stray cells are not enough to change their neighbours by a factor of a thousand.
		const mostForEach = 4
		enough := cells*mostForEach >= d.byColumn[column].ambiguous && (cells > 1 || own == usual)
		if own != point|comma && others == own && enough {
			return own
		}
		return 0
	}
	// The likeliest reading: 1.234 has decimals, and 1,234 has them only between semicolons.
	likeliest := point
	if written == comma {
		likeliest = usual
	}
	if others == likeliest || others == 0 && written == point && usual == point {
		return likeliest
	}
	return 0
}

// blame words the doubt about a cell that is ambiguous only because some other has a decimal comma.
// It returns nil if that is not the cause.
func (d *decimals) blame(l *layout, r record, column int) error {
	cell := r.cell(column)
	if d.delimiter == ";" || strings.Contains(cell, ",") || d.all.commas == 0 {
		return nil
	}
	return l.fault(d.all.firstComma, d.all.column, fmt.Errorf(
		"has a decimal comma, which makes %q on line %d ambiguous; mend that cell, or %s", cell, r.line, decimalHint))
}
