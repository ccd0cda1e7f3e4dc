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

// A tally is what a first pass learns of the target column.
type tally struct {
	firstLine      map[string]int // of each value, while there are at most maxClasses
	numbers, words int
}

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

// classesFor returns nil if the target is to be read as numbers. A few words among numbers are
// mistakes, not classes.
func (s *Schema) classesFor(path string, t *tally) (*classes, error) {
	if s.Classes != nil {
		return newClasses(s.Classes), nil
	}
	if t.words <= t.numbers {
		s.numbered = path
		return nil, nil
	}
	if s.numbered != "" {
		return nil, fmt.Errorf("its classes are names, but those of %s are numbers", s.numbered)
	}
	if len(t.firstLine) > maxClasses {
		return nil, fmt.Errorf("the target has more than the limit of %d class names", maxClasses)
	}
	c := newClasses(slices.Sorted(maps.Keys(t.firstLine)))
	spelled := map[string]string{}
	for _, name := range c.names {
		// Single letters may well be classes in both cases.
		lower := strings.ToLower(name)
		if other, twice := spelled[lower]; twice && utf8.RuneCountInString(name) > 1 {
			return nil, fmt.Errorf("the classes %q (line %d) and %q (line %d) differ only in case; "+
				"spell them alike, or tell them apart",
				other, t.firstLine[other], name, t.firstLine[name])
		}
		spelled[lower] = name
	}
	s.Classes = c.names
	return c, nil
}
