package data

import (
	"fmt"
	"strings"
	"testing"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

// A reading is all that a user sees of a table.
type reading struct {
	X, Y    []float64
	Classes []string
	Note    string
}

func readWhole(spec program.Source, features int) (reading, error) {
	spec.Format, spec.ByNumber = program.CSV, isNumber(spec.Target)
	fields := []graph.Field{field("x", tensor.F32, 1, features), field("y", tensor.F32, 1)}
	var schema Schema
	s, err := Open(&spec, fields, Options{Schema: &schema})
	if err != nil {
		return reading{}, err
	}
	defer s.Close()
	values, err := readBatches(s, fields, 0, s.Batches())
	if err != nil {
		return reading{}, err
	}
	return reading{values[0], values[1], schema.Classes, strings.TrimPrefix(s.Notes()[0], spec.Path+": ")}, nil
}

func floats(values ...float32) (held []float64) {
	for _, v := range values {
		held = append(held, float64(v))
	}
	return held
}

func TestTablesThatAreEasilyMisread(t *testing.T) {
	yes, no := true, false
	pets := []string{"cat", "dog"}
	for _, c := range []struct {
		spec program.Source
		want reading
	}{
		{program.Source{Path: "noheader_two_words.csv", Target: "-1"}, reading{
			floats(1.5, 2.5, 3.5, 4.5, 5.5, 6.5), floats(0, 1, 0), pets, "3 rows, no header; left out: column 1"}},
		{program.Source{Path: "pandas_int_header.csv", Target: "-1", Header: &yes}, reading{
			floats(5, 6, 7, 8, 9, 10), floats(1, 0), nil, "2 rows, a header on line 1, no column left out"}},
		{program.Source{Path: "pandas_int_header.csv", Target: "-1", Header: &no}, reading{
			floats(0, 1, 2, 5, 6, 7, 8, 9, 10), floats(3, 1, 0), nil, "3 rows, no header, no column left out"}},
		{program.Source{Path: "semi_date.csv", Target: "label", Decimal: ","}, reading{
			floats(1.234, 12.5, 2.345, 1), floats(0, 1), nil, `2 rows, a header on line 1; left out: "id"`}},
		{program.Source{Path: "semi_date.csv", Target: "label", Decimal: "."}, reading{
			floats(1234, 12500, 2345, 1000), floats(0, 1), nil, `2 rows, a header on line 1; left out: "id"`}},
		{program.Source{Path: "hash_rows.csv", Target: "label"}, reading{
			floats(1, 2, 3, 4, 5, 6, 7, 8), floats(0, 1, 0, 1), pets, `4 rows, a header on line 1; left out: "title"`}},
		{program.Source{Path: "categorical_dropped.csv", Target: "label"}, reading{
			floats(30, 5, 40, 6), floats(0, 1), nil, `2 rows, a header on line 1; left out: "sex"`}},
		{program.Source{Path: "index_feature.csv", Target: "label"}, reading{
			floats(7.1, 20, 6.5, 21), floats(0, 1), nil, `2 rows, a header on line 1; left out: "Index"`}},
		{program.Source{Path: "cp1251.csv", Target: "label", Encoding: "windows-1251"}, reading{
			floats(1, 2, 3, 4), floats(0, 1), []string{"кот", "пёс"},
			"2 rows, a header on line 1, no column left out"}},
		{program.Source{Path: "r_write_table.csv", Target: "label"}, reading{
			floats(1.5, 2.5, 3.5, 4.5), floats(0, 1), nil, "2 rows, a header on line 1; left out: column 1"}},
		{program.Source{Path: "quoted_after_tab.data", Target: "0"}, reading{
			floats(4, 100, 6, 210, 2, 305, 8, 150), floats(12, 15.5, 11, 19), nil,
			"4 rows, no header; left out: column 4"}},
	} {
		c.spec.Path = "testdata/" + c.spec.Path
		got, err := readWhole(c.spec, len(c.want.X)/len(c.want.Y))
		equal(t, c.spec.Path, got, c.want, err)
	}
}

func TestDoubtfulTablesAreRefused(t *testing.T) {
	for _, c := range []struct {
		name, target string
		features     int
		want         string
	}{
		{"pandas_int_header.csv", "-1", 3, "line 1 may be the header or a row of data; give header ="},
		{"one_stray_comma.csv", "label", 2, `line 3, column 2 ("b"): "3,5" has a decimal comma`},
		{"semi_date.csv", "label", 2, "give decimal ="},
		{"cp1251.csv", "label", 2, "encoding ="},
		{"empty_cells.csv", "kind", 4, `line 4, column 3 ("height"): the empty cell is a missing value`},
	} {
		_, err := readWhole(program.Source{Path: "testdata/" + c.name, Target: c.target}, c.features)
		refused(t, err, c.want)
	}
}

// Tables without a header often have as many words as numbers in every row.
func TestAFirstRowWithWordsIsData(t *testing.T) {
	for _, c := range []struct {
		row      string // takes a number, and a class
		features int
	}{
		{"%d, Private, 77516, Bachelors, 13, Never-married, Adm-clerical, White, Male, %s", 3},
		{"A11 %d A34 A43 1169 A65 A75 4 A93 A101 %s", 3},
		{"AAT_%[1]d   0.49  0.29  0.%[1]d   %s", 3},
	} {
		var table strings.Builder
		for i := range 12 {
			fmt.Fprintf(&table, c.row+"\n", 39+i*7%5, []string{"cp", "im"}[i%2])
		}
		got, err := readWhole(program.Source{Path: write(t, "t.data", table.String()), Target: "-1"}, c.features)
		equal(t, c.row, len(got.Y), 12, err)
	}
}

func TestFirstRowsAndStrayCells(t *testing.T) {
	rows := func(format string) (text string) {
		for i := range 20 {
			text += fmt.Sprintf(format+"\n", 101+i*7%13)
		}
		return text
	}
	no := false
	for _, c := range []struct {
		text string
		spec program.Source
		want string // in the note or the error
	}{
		{"Country,1990,2000,2015\n" + rows("C%[1]d,1.%[1]d,2.5,3.5"), program.Source{}, "20 rows, a header"},
		{"0,1,2\n3,4,5\n" + rows("%d,7,1"), program.Source{}, "give header ="},
		{"alice,NA,NA,cat\n" + rows("bob,%d,2,cat"), program.Source{}, `"NA" is a missing value`},
		{"1,,\n" + rows("%d,2,0"), program.Source{Header: &no}, "line 1, column 3"},
		{rows("%d 2 0") + "# batch 2 follows\n", program.Source{}, "20 rows, no header, 1 other line"},
		{rows("1.%d,2,0") + "\"2,5\",2,0\n\"3,5\",2,0\n", program.Source{}, "decimal ="},
		{encode("windows-1251", "1,2,кот\n1,2,пёс\n"), program.Source{Encoding: "shift_jis"}, "encoding ="},
	} {
		c.spec.Path, c.spec.Target = write(t, "t.csv", c.text), "-1"
		got, err := readWhole(c.spec, 2)
		if said := fmt.Sprint(got.Note, err); !strings.Contains(said, c.want) {
			t.Errorf("%.40q: got %q, want %q", c.text, said, c.want)
		}
	}
}

func TestTheDelimiterCanBeGiven(t *testing.T) {
	path := write(t, "t.txt", "a:b:y\n1,5:2,5:0\n")
	got, err := readWhole(program.Source{Path: path, Target: "y", Delimiter: ":"}, 2)
	equal(t, "colons", got.X, floats(1.5, 2.5), err)
}

func BenchmarkNumbers(b *testing.B) {
	for _, cell := range []string{"1.25", "1.253", "1.2534"} {
		b.Run(cell, func(b *testing.B) {
			for b.Loop() {
				readNumber(cell)
			}
		})
	}
}
