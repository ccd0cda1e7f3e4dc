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
	"tc/internal/program"
)

// A csvFile is read twice: for what only the whole file can tell (its decimal marks and its class
// names), then to convert its rows.
type csvFile struct {
	*layout
	missing     program.Missing
	needsTarget bool
	decimals    decimals
	classes     map[int]*classes // of each column that is text

	dropped, nans int // rows and cells with a missing value
}

func (s *fileSource) openCSV() error {
	file, err := s.openFile(s.spec.Path)
	if err != nil {
		return err
	}
	if file, err = s.unpacked(file); err == nil {
		err = s.readCSV(textFile{file, s.spec.Encoding})
	}
	return s.inFile(err)
}

func (s *fileSource) readCSV(file textFile) (err error) {
	c := &csvFile{missing: s.spec.Missing, classes: map[int]*classes{}}
	c.needsTarget = slices.ContainsFunc(s.fields, func(f graph.Field) bool { return f.Name == "y" })
	if c.layout, err = findLayout(file, s.spec, c.needsTarget); err != nil {
		return err
	}
	for _, f := range s.fields {
		if f.Name == "x" {
			c.dropRemarks(f.Shape[1:].Elements())
		}
		if err := c.check(f, s.spec.Columns != nil); err != nil {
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
	// Only a column that the program has asked for by itself may be text. Any other is more likely a mistake.
	tallies := map[int]*tally{}
	for _, column := range c.features[:len(s.spec.Columns)] {
		tallies[column] = newTally()
	}
	if c.needsTarget {
		tallies[c.target] = newTally()
	}
	if err := c.survey(tallies); err != nil {
		return err
	}
	for i, column := range c.features[:len(s.spec.Columns)] {
		if c.classes[column], err = s.Schema.categoriesFor(i, tallies[column]); err != nil {
			return fmt.Errorf("%s: %w", c.nameOf(column), err)
		}
	}
	s.Schema.filled = true
	if c.needsTarget {
		if c.classes[c.target], err = s.Schema.classesFor(s.spec.Path, tallies[c.target]); err != nil {
			return err
		}
	}
	return s.convert(c)
}

func (c *csvFile) columnsOf(f graph.Field) []int {
	if f.Name == "y" {
		return []int{c.target}
	}
	return c.features
}

func (c *csvFile) check(f graph.Field, chosen bool) error {
	columns, want := c.columnsOf(f), f.Shape[1:].Elements()
	if len(columns) == want {
		return nil
	}
	if f.Name == "y" {
		return fmt.Errorf("the target is one column, but input y is %v", f.Type)
	}
	if chosen {
		return fmt.Errorf("input x is %v and takes %d features, but `columns` has %d", f.Type, want, len(columns))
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
	if len(columns) > want {
		err = fmt.Errorf("%w; choose among them with columns = [...]", err)
	}
	return explainGarbled(err, c.header...)
}

// survey is the first pass. It tallies the columns that may be text.
func (c *csvFile) survey(tallies map[int]*tally) error {
	columns := c.features
	if c.needsTarget {
		columns = append(slices.Clip(columns), c.target)
	}
	_, err := c.eachRow(func(r record) error {
		if c.drops(r) {
			return nil
		}
		for _, column := range columns {
			c.decimals.observe(r, column)
			if t := tallies[column]; t != nil && !c.isNaN(r.cell(column)) {
				if err := t.add(r.cell(column), r.line); err != nil {
					return c.fault(r, column, err)
				}
			}
		}
		return nil
	})
	return err
}

func (c *csvFile) isNaN(cell string) bool {
	return c.missing == program.NaNForMissing && isMissing(cell)
}

// convert spools each field's rows in the field's own type.
func (s *fileSource) convert(c *csvFile) error {
	lines, spools, rows := s.newSpool(), []*spool{}, [][]byte{}
	for _, f := range s.fields {
		spools, rows = append(spools, s.newSpool()), append(rows, make([]byte, f.Bytes()/s.batch))
	}
	count, last := 0, streak{}
	skipped, err := c.eachRow(func(r record) error {
		if c.drops(r) {
			c.dropped++
			return nil
		}
		for i, f := range s.fields {
			if err := c.convertRow(rows[i], f, r); err != nil {
				return err
			}
			if _, err := spools[i].Write(rows[i]); err != nil {
				return err
			}
		}
		if count++; c.needsTarget {
			last.add(r.cell(c.target))
		}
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
	s.length, s.notes = count, []string{s.spec.Path + ": " + c.describe(count, skipped) + c.describeChoices()}
	if held := s.heldOut(count); s.spec.Part == program.HoldoutPart && held >= leastForOneTarget && last.rows >= held {
		s.warnOfOneTarget()
	}
	s.lines, err = lines.finish()
	return err
}

func (c *csvFile) convertRow(dst []byte, f graph.Field, r record) error {
	row := tensor.Tensor{Type: f.Type, Data: dst}
	for i, column := range c.columnsOf(f) {
		v, err := c.value(r, column)
		if err == nil {
			err = checkFits(v, f)
		}
		if errors.Is(err, errAmbiguous) {
			return cmp.Or(c.decimals.blame(c.layout, r, column), c.fault(r, column, err))
		}
		if errors.Is(err, errNotNumber) && c.header != nil && slices.Contains(c.remarks, column) {
			err = fmt.Errorf("%w; a column of categories must be listed in columns = [...]", err)
		}
		if err != nil {
			return c.fault(r, column, err)
		}
		row.Set(i, v)
	}
	return nil
}

func checkFits(v float64, f graph.Field) error {
	if math.IsNaN(v) && f.DType != tensor.F32 {
		return fmt.Errorf(`is a missing value, and input %s is %s, which has no NaN; give missing = "drop"`,
			f.Name, f.DType)
	}
	if held := f.DType.Round(v); math.IsInf(held, 0) || held != v && f.DType != tensor.F32 {
		return fmt.Errorf("does not fit input %s, which is %s", f.Name, f.DType)
	}
	return nil
}

func (c *csvFile) value(r record, column int) (float64, error) {
	if c.isNaN(r.cell(column)) {
		c.nans++
		return math.NaN(), nil
	}
	if named := c.classes[column]; named != nil {
		return named.number(r.cell(column))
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
		if !used[column] && column != c.target {
			unused = append(unused, c.nameOf(column))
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
