package data

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

var tableFields = []graph.Field{field("x", tensor.F32, 2, 2), field("y", tensor.I32, 2)}

func readTable(t *testing.T, content, target string, schema *Schema) ([][]float64, error) {
	spec := program.Source{Format: program.CSV, Path: write(t, "t.csv", content), Target: target,
		ByNumber: isNumber(target)}
	return readPass(spec, Options{Schema: schema}, tableFields...)
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	const rows = "1.5,1234,1\n-2,0.25,0\n3.125,4,1\n"
	const clean = "a,b,my class\n" + rows
	want := [][]float64{{1.5, 1234, -2, 0.25, 3.125, 4}, {1, 0, 1}}
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, content := range map[string]string{
		"clean":              clean,
		"byte-order mark":    "\ufeff" + clean,
		"CRLF":               replace("\n", "\r\n"),
		"CR":                 replace("\n", "\r"),
		"UTF-16":             encode("utf-16le", "\ufeff"+replace(",", "\t", "\n", "\r\n")),
		"a title in Latin-1": "R\xe9sultats\n" + clean,
		"decimal commas":     replace(",", ";", ".", ",", "1234", "1.234"),
		"thousands":          replace("1234", `"1,234"`),
		"typography":         replace("1234", "1\u202f234", "-", "\u2212", ",4,", ",\uff14,"),
		"tabs":               replace(",", "\t"),
		"bars":               replace(",", "|"),
		"spaces":             replace(",", " , "),
		"space after commas": replace(",", ", "),
		"aligned":            replace(",", "   ", "my class", `"my class"`),
		"quotes":             `"` + strings.TrimSuffix(replace(",", `" , "`, "\n", "\"\n\""), `"`),
		"blank lines":        "\n" + replace("\n", "\n \n,,\n"),
		"title":              "My class,,\nSaved on 1 May, by \"us\"\n\n" + clean,
		"sep line":           "sep=;\n" + replace(",", ";"),
		"header's case":      replace("my class", "MY_CLASS"),
		"numpy's header":     "# " + clean + "# end\n",
		"numpy's defaults":   "# " + replace("my class", "my_class", ",", " ") + "# the end\n",
		"last delimiter":     replace("\n", ",\n"),
		"blank first column": "," + replace("\n", "\n,"),
		"row names":          ",a,b,my class\n0,1.5,1234,1\n1,-2,0.25,0\n2,3.125,4,1",
		"joined files":       replace("-2", "a,b,my class\n-2"),
		"class names":        replace(",1\n", ",dog\n", ",0\n", ",café\n"),
		"a name's forms":     replace("1234,1\n", "1234,dog.\n", ",1\n", ",\uff44og\n", ",0\n", ",cat\n"),
		"booleans":           replace(",1\n", ",TRUE\n", ",0\n", ",False\n"),
		"float classes":      replace(",1\n", ",1.000e+00\n"),
		"remarks": "a,b,my class,note,Id\n1.5,1234,1,\"two\n\"\"lines\"\"\",7\n" +
			"-2,0.25,0,,8\n3.125,4,1,ok,9\n",
	} {
		for _, target := range []string{"my class", "2"} {
			got, err := readTable(t, content, target, nil)
			equal(t, name+", target "+target, got, want, err)
		}
	}
	for _, content := range []string{rows, "Results\n\n" + rows, "0,1,label\n" + rows} {
		got, err := readTable(t, content, "-1", nil)
		equal(t, content, got, want, err)
	}
}

func TestCSVFaults(t *testing.T) {
	for _, c := range []struct{ content, target, want string }{
		{"a,b,y\n1,2,0\n\n1,,0\n", "y", `t.csv, line 4, column 2 ("b"): the empty cell is a missing value`},
		{"a,b,y\n1,2,0\n#N/A,2,0\n", "y", `line 3, column 1 ("a"): "#N/A" is a missing value`},
		{"a,b,y\n1,2,cat\n1,2,\n", "y", `line 3, column 3 ("y"): the empty cell is a missing value`},
		{"a,b,y\n1,2,0\n1,2,1\n1,2,l\n", "y", `line 4, column 3 ("y"): "l" is not a number`},
		{"a,b,y\n1,2,0.5\n", "y", `"0.5" does not fit input y, which is i32`},
		{"a,b,y\n1,1e39,0\n", "y", `"1e39" does not fit input x`},
		{"a,b,y\n1,0x10,0\n", "y", `"0x10" is not a number`},
		{"a;b;y\n1;1,234;0\n", "y", `line 2, column 2 ("b"): "1,234" is ambiguous`},
		{"a;b;y\n1;1.234;0\n", "y", `"1.234" is ambiguous`},
		{"a,b,y\n1,2,0\n1,5,2,0\n1,2,0\n", "y", "line 3 has values in 4 columns, but the table has 3"},
		{"a,b,y\nrow,1,2,0\n", "y", "line 2 has values in 4 columns"},
		{"a,b,y\n1,2,0\n1,\"2,0\n", "y", "line 3, column 2: a quote is never closed"},
		{"a,b,y\n1,2,cat\n1,2,Cat\n", "y", `"Cat" (line 3) and "cat" (line 2) differ only in case`},
		{"a,b,c,y\n1,2,3,0\n", "y", `takes 2 features, but there are 3 columns beside the target: "a", "b", "c"`},
		{"a,b,y\n1,2,0\n", "z", `no column is called "z"; there are "a", "b", "y"`},
		{"a,y,y\n1,2,0\n", "y", `columns 2 and 3 are both called "y"`},
		{"1,2,0\n", "y", "there is no header"},
		{"1,2,0\n", "3", "the table has 3 columns"},
		{"1,x,0\n1,2,0\n", "2", `line 1, column 2: "x" is not a number`},
		{"1,,\n1,2,0\n", "2", "line 1, column 3: the empty cell is a missing value"},
		{"a,b,y\n", "y", "no rows"},
		{"", "y", "the file is empty"},
		{zipMagic, "y", "export it as CSV"},
		{strings.Repeat(",", maxColumns), "y", "limit of 262144 columns"},
	} {
		_, err := readTable(t, c.content, c.target, nil)
		refused(t, err, c.want)
	}
}

func TestCSVWithoutLabels(t *testing.T) {
	for _, content := range []string{"a,b\n1,2\n", "a,y,b\n1,,2\n"} {
		got, err := readPass(program.Source{Format: program.CSV, Path: write(t, "t.csv", content), Target: "y"},
			Options{}, tableFields[0])
		equal(t, content, got, [][]float64{{1, 2}}, err)
	}
}

func TestSourcesShareASchema(t *testing.T) {
	var first, restored Schema
	must(readTable(t, "a,b,y\n1,2,fox\n1,2,cat\n1,2,dog\n", "y", &first))
	saved := must(json.Marshal(first))
	equal(t, "saved", string(saved), `{"version":1,"classes":["cat","dog","fox"],"features":["a","b"]}`,
		json.Unmarshal(saved, &restored))

	got, err := readTable(t, "y,B,A\nFox,2,1\ndog,4,3\n", "y", &restored)
	equal(t, "another order, fewer classes", got, [][]float64{{1, 2, 3, 4}, {2, 1}}, err)
	_, err = readTable(t, "a,b,y\n1,2,owl\n", "y", &restored)
	refused(t, err, `line 2, column 3 ("y"): "owl" is not one of the classes`)
	_, err = readTable(t, "b,c,y\n1,2,cat\n", "y", &restored)
	refused(t, err, `none is called "a"`)
	refused(t, json.Unmarshal([]byte(`{"version":2}`), &restored), "version 2")

	var undecoded Schema
	must(readTable(t, encode("windows-1251", "вес,год,y\n1,2,0\n"), "y", &undecoded))
	got, err = readTable(t, encode("windows-1251", "год,вес,y\n2,1,0\n"), "y", &undecoded)
	equal(t, "names that are not UTF-8", got, [][]float64{{1, 2}, {0}}, err)

	var numbered Schema
	must(readTable(t, "a,b,y\n1,2,0\n", "y", &numbered))
	_, err = readTable(t, "a,b,y\n1,2,cat\n", "y", &numbered)
	refused(t, err, "its classes are names, but those of")
}

func TestWhereNamesTheLine(t *testing.T) {
	path := write(t, "t.csv", "a,b,y\n\n3,0,0\n4,0,0\n\n6,0,0\n7,0,0\n")
	s := open(t, program.Source{Format: program.CSV, Path: path, Target: "y", Shuffle: true}, Options{Training: true},
		tableFields...)
	for k := range 6 {
		line := must(readBatches(s, tableFields, k, k+1))[0][2]
		equal(t, "where", s.Where(k, 1), path+", line "+string('0'+rune(line)), nil)
	}
}

func TestDigits(t *testing.T) {
	const path = "../../../../shared/data/digits_test.csv"
	text, err := os.ReadFile(path)
	if err != nil {
		t.Skip(err)
	}
	got := must(readPass(program.Source{Format: program.CSV, Path: path, Target: "Class"}, Options{},
		field("x", tensor.U8, 100, 8, 8), field("y", tensor.I32, 100)))
	lines := strings.Fields(string(text[strings.Index(string(text), "\n"):]))
	equal(t, "rows", len(got[1]), len(lines), nil)
	for i, line := range lines {
		var want []float64
		err := json.Unmarshal([]byte("["+line+"]"), &want)
		equal(t, line, append(got[0][i*64:i*64+64:i*64+64], got[1][i]), want, err)
	}
}

func TestAccountantsNegatives(t *testing.T) {
	for cell, want := range map[string]number{
		"(0.25)": {point, -0.25, 0}, "1,234.50-": {point, -1234.5, 0}, "(1.234,5)": {comma, 0, -1234.5},
		"(1.234)": {point | comma, -1.234, -1234},
		"(1)":     {}, "1-": {}, "(-0.5)": {}, "(0.5": {}, "1.2.3-": {},
	} {
		if got := readNumber(cell); got != want {
			t.Errorf("%s is read as %v, want %v", cell, got, want)
		}
	}
}
