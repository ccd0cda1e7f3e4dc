package data

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Limits on a target column of text.
const (
	maxClasses        = 100_000
	maxClassNameBytes = 256
)

// A tally is what a first pass learns of a column that may be text.
type tally struct {
	firstLine      map[string]int // of each value, while there are at most maxClasses
	numbers, words int
	unit           string // what a line is called
}

func newTally() *tally { return &tally{firstLine: map[string]int{}, unit: "line"} }

// isText is false of a few words among numbers, which are mistakes and not classes.
func (t *tally) isText() bool { return t.words > t.numbers }

func (t *tally) add(cell string, line int) error {
	switch {
	case isMissing(cell):
		return errMissing
	case isNumber(cell):
		t.numbers++
	case isGarbled(cell):
		return errors.New("cannot be a class name")
	case len(cell) > maxClassNameBytes:
		return fmt.Errorf("is longer than a class name may be (%d bytes)", maxClassNameBytes)
	default:
		t.words++
	}
	name := className(cell)
	if t.firstLine[name] == 0 && len(t.firstLine) <= maxClasses && len(cell) <= maxClassNameBytes {
		t.firstLine[strings.Clone(name)] = line
	}
	return nil
}

// className evens out what the eye does not take for another class: the form of a letter, the
// width of a space, and a closing full stop.
func className(cell string) string {
	name := strings.Join(strings.FieldsFunc(norm.NFKC.String(cell), isPadding), " ")
	return cmp.Or(strings.TrimSuffix(name, "."), name)
}

// classes maps names to numbers.
type classes struct {
	names   []string
	numbers map[string]int
	folded  map[string]int // -1 where several names differ only in case
}

func newClasses(names []string) *classes {
	c := &classes{names, map[string]int{}, map[string]int{}}
	for i, name := range names {
		c.numbers[name] = i
		lower := strings.ToLower(name)
		if _, taken := c.folded[lower]; taken {
			i = -1
		}
		c.folded[lower] = i
	}
	return c
}

func (c *classes) number(cell string) (float64, error) {
	name := className(cell)
	if i, ok := c.numbers[name]; ok {
		return float64(i), nil
	}
	if i, ok := c.folded[strings.ToLower(name)]; ok && i >= 0 {
		return float64(i), nil
	}
	return 0, fmt.Errorf("is not one of the classes of the first file: %s", listNames(c.names))
}

// classesFor returns nil if the target is to be read as numbers.
func (s *Schema) classesFor(path string, t *tally) (*classes, error) {
	if s.Classes != nil {
		return newClasses(s.Classes), nil
	}
	if !t.isText() {
		s.numbered = path
		return nil, nil
	}
	if s.numbered != "" {
		return nil, fmt.Errorf("its classes are names, but those of %s are numbers", s.numbered)
	}
	c, err := t.classes()
	if err == nil {
		s.Classes = c.names
	}
	return c, err
}

// classes numbers the names that were seen.
func (t *tally) classes() (*classes, error) {
	if len(t.firstLine) > maxClasses {
		return nil, fmt.Errorf("the column has more than the limit of %d class names", maxClasses)
	}
	c := newClasses(slices.Sorted(maps.Keys(t.firstLine)))
	spelled := map[string]string{}
	for _, name := range c.names {
		// Single letters may well be classes in both cases.
		lower := strings.ToLower(name)
		if other, twice := spelled[lower]; twice && utf8.RuneCountInString(name) > 1 {
			return nil, fmt.Errorf("the classes %q (%s %d) and %q (%s %d) differ only in case; "+
				"spell them alike, or tell them apart",
				other, t.unit, t.firstLine[other], name, t.unit, t.firstLine[name])
		}
		spelled[lower] = name
	}
	return c, nil
}
