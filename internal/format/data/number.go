package data

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/width"
)

// A marks is a set of decimal marks.
type marks uint8

const (
	point marks = 1 << iota
	comma
)

var (
	errMissing   = errors.New(`is a missing value; fill it in, or give missing = "drop" or "nan"`)
	errNotNumber = errors.New("is not a number")
)

// These match a number whose digits are in groups, once other separators have become spaces.
var (
	groupedWithPoint = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}([, ]\d{2,3})*[, ]\d{3}(\.\d*)?$`)
	groupedWithComma = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}([. ]\d{3})+(,\d*)?$`)
	typography       = strings.NewReplacer("\u2212", "-", "\u00a0", " ", "\u202f", " ", "\u2009", " ", "'", " ",
		"\u2019", " ")
)

// accountantsNegative matches (0.25) and 0.25-. It needs a mark, since (1) and 1- may be labels.
var accountantsNegative = regexp.MustCompile(`^(?:\((\d[\d ]*[.,][\d.,]*\d)\)|(\d[\d ]*[.,][\d.,]*\d)-)$`)

// A number is what a cell means under each decimal mark that makes sense of it.
type number struct {
	marks                marks // none if it is not a number
	withPoint, withComma float64
}

func readNumber(cell string) number {
	if v, ok := parsePlain(cell); ok {
		whole, fraction, hasPoint := strings.Cut(cell, ".")
		if !hasPoint {
			return number{point | comma, v, v}
		}
		whole = strings.TrimLeft(whole, "+-")
		if len(fraction) != 3 || len(whole) > 3 || whole == "" || whole[0] == '0' ||
			strings.ContainsAny(fraction, "eE") {
			return number{point, v, 0}
		}
		return number{point | comma, v, math.Round(1000 * v)} // the point may separate thousands
	}
	switch {
	case strings.EqualFold(cell, "true"):
		return number{point | comma, 1, 1}
	case strings.EqualFold(cell, "false"):
		return number{point | comma, 0, 0}
	}
	var n number
	cell = typography.Replace(width.Fold.String(cell))
	if amount := accountantsNegative.FindStringSubmatch(cell); amount != nil {
		cell = "-" + amount[1] + amount[2]
	}
	if v, ok := parsePlain(ungroup(cell, groupedWithPoint, ",")); ok {
		n.marks, n.withPoint = point, v
	}
	digits := ungroup(cell, groupedWithComma, ".")
	if !strings.Contains(digits, ".") && !strings.HasSuffix(digits, ",") {
		if v, ok := parsePlain(strings.Replace(digits, ",", ".", 1)); ok {
			n.marks, n.withComma = n.marks|comma, v
		}
	}
	return n
}

func ungroup(cell string, grouped *regexp.Regexp, separator string) string {
	if !strings.ContainsAny(cell, separator+" ") || !grouped.MatchString(cell) {
		return cell
	}
	return strings.ReplaceAll(strings.ReplaceAll(cell, " ", ""), separator, "")
}

// parsePlain is ParseFloat without infinities, NaN and hexadecimal.
func parsePlain(cell string) (float64, bool) {
	for _, c := range []byte(cell) {
		if (c < '0' || c > '9') && c != '.' && c != '-' && c != '+' && c != 'e' && c != 'E' {
			return 0, false
		}
	}
	v, err := strconv.ParseFloat(cell, 64)
	return v, err == nil
}

func isNumber(cell string) bool { return readNumber(cell).marks != 0 }

// isAmbiguous reports a number such as 1,234, which depends on the decimal mark.
func (n number) isAmbiguous() bool { return n.marks == point|comma && n.withPoint != n.withComma }

func isMissing(cell string) bool {
	switch strings.ToLower(cell) {
	case "", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", `\n`, "#value!", "#div/0!", "#ref!", "#num!", "#name?":
		return true
	}
	return false
}
