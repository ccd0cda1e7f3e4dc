package data

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"tc/internal/format/safetensors"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// A csvFile is read twice: for what only the whole file can tell (its decimal mark and its class
// names), then to convert its rows.
type csvFile struct {
	*layout
	file    *io.SectionReader
	marks   marks
	classes *classes // nil if the target is numbers
}

func (s *fileSource) openCSV() error {
	file, err := s.openFile(s.spec.Path)
	if err != nil {
		return err
	}
	if err := s.readCSV(&csvFile{file: file}); err != nil {
		separator := ": "
		if strings.HasPrefix(err.Error(), "line ") {
			separator = ", "
		}
		return fmt.Errorf("%s%s%w", s.spec.Path, separator, err)
	}
	return nil
}

func (s *fileSource) readCSV(c *csvFile) (err error) {
	needsTarget := slices.ContainsFunc(s.fields, func(f graph.Field) bool { return f.Name == "y" })
	if c.layout, err = findLayout(c.file, s.spec, needsTarget); err != nil {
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
	err := fmt.Errorf("input x is %v and takes %d features, but there are %d columns beside the target", f.Type, want, len(columns))
	if c.header != nil {
		err = fmt.Errorf("%w: %s", err, listNames(names))
	}
	return err
}

func (c *csvFile) survey(needsTarget bool) (*tally, error) {
	targets := &tally{firstLine: map[string]int{}}
	err := c.eachRow(c.file, func(r record) error {
		for _, cell := range r.cells {
			if strings.ContainsAny(cell, ".,") {
				if m := readNumber(cell).marks; m != point|comma {
					c.marks |= m
				}
			}
		}
		if needsTarget {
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
	err := c.eachRow(c.file, func(r record) error {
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
		a := array{name: s.spec.Path, dtype: safetensors.Stored(f.DType), shape: tensor.Shape{count, len(c.columnsOf(f))}}
		if a.data, err = spools[i].finish(); err != nil {
			return err
		}
		s.columns = append(s.columns, newColumn(a, f))
	}
	s.length = count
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
	cell := r.cell(column)
	if c.marks != comma && c.delimiter != ';' && !strings.Contains(cell, ",") {
		return parseNumber(cell, point) // 1.234 is in doubt only where decimal commas are at home
	}
	return parseNumber(cell, c.marks)
}
