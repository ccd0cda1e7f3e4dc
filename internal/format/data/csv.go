package data

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"tc/internal/format/safetensors"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// A csvFile is read twice: for what only the whole file can tell (its decimal marks and its class
// names), then to convert its rows.
type csvFile struct {
	*layout
	decimals decimals
	classes  *classes // nil if the target is numbers
}

func (s *fileSource) openCSV() error {
	file, err := s.openFile(s.spec.Path)
	if err != nil {
		return err
	}
	if err := s.readCSV(textFile{file, s.spec.Encoding}); err != nil {
		separator := ": "
		if strings.HasPrefix(err.Error(), "line ") {
			separator = ", "
		}
		return fmt.Errorf("%s%s%w", s.spec.Path, separator, err)
	}
	return nil
}

func (s *fileSource) readCSV(file textFile) (err error) {
	c := &csvFile{}
	needsTarget := slices.ContainsFunc(s.fields, func(f graph.Field) bool { return f.Name == "y" })
	if c.layout, err = findLayout(file, s.spec, needsTarget); err != nil {
		return err
	}
	for _, f := range s.fields {
		if f.Name == "x" {
			c.dropRemarks(f.Shape[1:].Elements())
		}
		if err := c.check(f); err != nil {
			return err
		}
	}
	if c.features, err = s.Schema.arrange(c.features, c.header); err != nil {
		return err
	}
	c.decimals = decimals{
		given: map[string]marks{".": point, ",": comma}[s.spec.Decimal], delimiter: c.delimiter,
		byColumn: make([]evidence, c.width),
	}
	targets, err := c.survey(needsTarget)
	if err == nil && needsTarget {
		c.classes, err = s.Schema.classesFor(s.spec.Path, targets)
	}
	if err != nil {
		return err
	}
	return s.convert(c)
}

func (c *csvFile) columnsOf(f graph.Field) []int {
	if f.Name == "y" {
		return []int{c.target}
	}
	return c.features
}

func (c *csvFile) check(f graph.Field) error {
	columns, want := c.columnsOf(f), f.Shape[1:].Elements()
	if len(columns) == want {
		return nil
	}
	if f.Name == "y" {
		return fmt.Errorf("the target is one column, but input y is %v", f.Type)
	}
	var names []string
	for _, column := range columns {
		names = append(names, record{cells: c.header}.cell(column))
	}
	err := fmt.Errorf("input x is %v and takes %d features, but there are %d columns beside the target",
		f.Type, want, len(columns))
	if c.header != nil {
		err = fmt.Errorf("%w: %s", err, listNames(names))
	}
	return explainGarbled(err, c.header...)
}

// survey is the first pass.
func (c *csvFile) survey(needsTarget bool) (*tally, error) {
	targets := &tally{firstLine: map[string]int{}}
	_, err := c.eachRow(func(r record) error {
		for _, column := range c.features {
			c.decimals.observe(r, column)
		}
		if needsTarget {
			c.decimals.observe(r, c.target)
			if err := targets.add(r.cell(c.target), r.line); err != nil {
				return c.fault(r, c.target, err)
			}
		}
		return nil
	})
	return targets, err
}

// convert spools each field's rows in the field's own type.
func (s *fileSource) convert(c *csvFile) error {
	lines, spools, rows := s.newSpool(), []*spool{}, [][]byte{}
	for _, f := range s.fields {
		spools, rows = append(spools, s.newSpool()), append(rows, make([]byte, f.Bytes()/s.batch))
	}
	count := 0
	skipped, err := c.eachRow(func(r record) error {
		for i, f := range s.fields {
			if err := c.convertRow(rows[i], f, r); err != nil {
				return err
			}
			if _, err := spools[i].Write(rows[i]); err != nil {
				return err
			}
		}
		count++
		_, err := lines.Write(le.AppendUint64(nil, uint64(r.line)))
		return err
	})
	if err != nil {
		return err
	}
	for i, f := range s.fields {
		shape := tensor.Shape{count, len(c.columnsOf(f))}
		a := array{name: s.spec.Path, dtype: safetensors.Stored(f.DType), shape: shape}
		if a.data, err = spools[i].finish(); err != nil {
			return err
		}
		s.columns = append(s.columns, newColumn(a, f))
	}
	s.length, s.notes = count, []string{s.spec.Path + ": " + c.describe(count, skipped)}
	s.lines, err = lines.finish()
	return err
}

func (c *csvFile) convertRow(dst []byte, f graph.Field, r record) error {
	row := tensor.Tensor{Type: f.Type, Data: dst}
	for i, column := range c.columnsOf(f) {
		v, err := c.value(r, column)
		if held := f.DType.Round(v); err == nil && (math.IsInf(held, 0) || held != v && f.DType != tensor.F32) {
			err = fmt.Errorf("does not fit input %s, which is %s", f.Name, f.DType)
		}
		if errors.Is(err, errAmbiguous) {
			return cmp.Or(c.decimals.blame(c.layout, r, column), c.fault(r, column, err))
		}
		if err != nil {
			return c.fault(r, column, err)
		}
		row.Set(i, v)
	}
	return nil
}

func (c *csvFile) value(r record, column int) (float64, error) {
	if column == c.target && c.classes != nil {
		return c.classes.number(r.cell(column))
	}
	return c.decimals.read(r.cell(column), column)
}

// describe says what was read, and so shows any guess that went wrong.
func (c *csvFile) describe(rows, skipped int) string {
	text := english.Plural(rows, "row", "") + ", no header"
	if c.header != nil {
		text = fmt.Sprintf("%s, a header on line %d", english.Plural(rows, "row", ""), c.firstLine-1)
	}
	if slices.ContainsFunc(c.header, isGarbled) {
		text += " (not in UTF-8, so give its encoding)"
	}
	if others := c.titles + skipped; others > 0 {
		text += ", " + english.Plural(others, "other line", "") + " skipped"
	}
	used := make([]bool, c.width)
	for _, column := range slices.Concat(c.features, c.blank) {
		used[column] = true
	}
	var unused []string
	for column := range c.width {
		switch {
		case used[column] || column == c.target:
		case c.header == nil || c.header[column] == "":
			unused = append(unused, fmt.Sprint("column ", column+1))
		default:
			unused = append(unused, fmt.Sprintf("%.40q", c.header[column]))
		}
	}
	if unused == nil {
		return text + ", no column left out"
	}
	const mostNamed = 20
	if len(unused) > mostNamed {
		unused = append(unused[:mostNamed], fmt.Sprintf("and %d more", len(unused)-mostNamed))
	}
	return text + "; left out: " + strings.Join(unused, ", ")
}
