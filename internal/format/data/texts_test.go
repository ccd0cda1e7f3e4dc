package data

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

const wordPieces = `{"pre_tokenizer": {"type": "BertPreTokenizer"},
	"added_tokens": [{"id": 9, "content": "[PAD]"}],
	"post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 7], "sep": ["[SEP]", 8]},
	"model": {"type": "WordPiece", "unk_token": "?", "continuing_subword_prefix": "##", "max_input_chars_per_word": 9,
		"vocab": {"?": 0, "a": 1, "b": 2, "##b": 3, ",": 4, "\"": 5, "[CLS]": 7, "[SEP]": 8}}}`

var textFields = []graph.Field{
	field("x", tensor.I32, 2, 5), field("mask", tensor.Bool, 2, 5), field("y", tensor.I32, 2),
}

type sentence struct {
	Other []int32 `parquet:"other,list"`
	Text  *string `parquet:"text,optional,dict"`
	Label string  `parquet:"label,zstd"`
}

func parquetOf[T any](rows ...T) string {
	var file bytes.Buffer
	must(0, parquet.Write(&file, rows, parquet.MaxRowsPerRowGroup(2)))
	return file.String()
}

const (
	sentencesCSV  = "id,text,label\n1,a,pos\n2,\"\"\"ab\"\"\n,b\",neg\n3,b,pos\n"
	sentencesJSON = `{"text": "a", "label": "pos"}` + "\n" + `{"label": "neg", "text": "\"ab\"\n,b", "z": [1]}` +
		"\n\n" + `{"text": "b", "label": "pos"}`
)

var sentenceFiles = map[string]string{
	"CSV":        sentencesCSV,
	"gzip":       gzipped(sentencesCSV),
	"TSV":        "\ufeffA title\r\n\r\nLabel\tText\r\npos \ta\r\nneg\t\"\"\"ab\"\" ,b\"\r\nLabel\tText\r\npos\tb",
	"JSON Lines": sentencesJSON,
	"JSON":       "[\n" + strings.ReplaceAll(sentencesJSON, "}\n", "},") + "]\n",
	"Parquet": parquetOf(
		sentence{nil, new("a"), "pos"}, sentence{[]int32{1, 2}, new("\"ab\"\n,b"), "neg"},
		sentence{nil, new("b"), "pos"}),
}

func textsIn(t testing.TB, content string) program.Source {
	return program.Source{
		Format: program.Texts, Path: write(t, "rows", content), Text: "text", Target: "label",
		Tokenizer: write(t, "tokenizer.json", wordPieces),
	}
}

func TestTextsInEveryFormat(t *testing.T) {
	want := [][]float64{
		{7, 1, 8, 9, 9, 7, 5, 1, 3, 8, 7, 2, 8, 9, 9}, {1, 1, 1, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0}, {1, 0, 1},
	}
	for name, content := range sentenceFiles {
		s := open(t, textsIn(t, content), Options{}, textFields...)
		got, err := readBatches(s, textFields, 0, s.Batches())
		equal(t, name, got, want, err)
		if note := s.Notes()[0]; !strings.HasSuffix(note, `3 rows, 1 cut to 5 tokens; the classes are "neg", "pos"`) {
			t.Errorf("%s: the note is %q", name, note)
		}
	}
}

func TestTextsWithNumbersForTargets(t *testing.T) {
	type scored struct {
		Text  string  `parquet:"text"`
		Label float64 `parquet:"label"`
	}
	fields := []graph.Field{field("y", tensor.F32, 2), field("x", tensor.I32, 2, 3)}
	for _, content := range []string{
		parquetOf(scored{"a", 0.125}, scored{"b", -3}), "text,label\na,0.125\nb,-3",
		`{"text": "a", "label": 1.25e-1}` + "\n" + `{"text": "b", "label": -3}`,
	} {
		got, err := readPass(textsIn(t, content), Options{}, fields...)
		equal(t, "numbers", got, [][]float64{{0.125, -3}, {7, 1, 8, 7, 2, 8}}, err)
	}
}

func TestTextsThatAreRefused(t *testing.T) {
	whole := sentenceFiles["Parquet"]
	for content, want := range map[string]string{
		"sentence,label\na,1":                     `line 1: no column is called "text"; there are "sentence", "label"`,
		"text,label\na, b,1":                      "line 2 has 3 cells, but the header has 2",
		"text\tlabel\n\"a\t1\nb\t0\n\"b\" a\t1":   "line 2, column 1: the text goes on after its closing quote",
		"text\tlabel\n\"a\t1\nb\"\t0":             "line 2 opens a quote that takes in further rows",
		"text,label\na,1\n,0":                     `line 3, column "text": the empty cell is a missing value`,
		"text,label\ncaf\xe9,1":                   "could not be decoded; name the file's encoding",
		"text,label\na,1\nb,0.5":                  `"0.5" does not fit input y`,
		"text,label\na,1\nb,0\nb,one":             `line 4, column "label": "one" is not a plain number`,
		"text,label\na,Pos\nb,pos":                "differ only in case",
		`{"Text": "a", "label": 1}`:               `no key "text"; it has "Text", "label"`,
		`{"text": ["a"], "label": 1}`:             `line 1: "text" is a list or an object`,
		sentencesJSON[:50]:                        "line 2 is not a whole JSON object",
		`[{"text": "a", "label": 1}`:              "item 2 is cut short",
		whole[:len(whole)-9]:                      "damaged or cut short",
		parquetOf(sentence{nil, nil, "pos"}):      `row 1, column "text": the empty cell is a missing value`,
		gzipped(sentencesCSV)[:30]:                "unpacking it: unexpected EOF",
		npy("|u1", "False", "2, 2", "\x00\x01ab"): "is a NumPy array, which data.texts does not read",
	} {
		_, err := readPass(textsIn(t, content), Options{}, textFields...)
		refused(t, err, want)
	}
}

func TestTextsWithoutATarget(t *testing.T) {
	read := func(content string) ([][]float64, error) {
		spec := program.Source{Format: program.Texts, Path: write(t, "rows", content), Text: "t"}
		return readPass(spec, Options{}, field("x", tensor.I32, 2, 5))
	}
	for content, want := range map[string]string{
		"\tt\n0\ta\n1\tb":        "a\x00\x00\x00\x00b\x00\x00\x00\x00", // pandas' row names
		"n\tt\n0\ta\n1\tb,t,c":   "a\x00\x00\x00\x00b,t,c",             // no header under commas
		"n\tt\n0\t\"a\" b\n1\tc": "\"a\" bc\x00\x00\x00\x00",
		"```\nt\na\n\"t\"\n```":  "a\x00\x00\x00\x00t\x00\x00\x00\x00",
	} {
		var ids []float64
		for _, b := range []byte(want) {
			ids = append(ids, float64(b))
		}
		got, err := read(content)
		equal(t, content, got, [][]float64{ids}, err)
	}
	// To skip either would put each later prediction beside another row.
	for content, want := range map[string]string{
		"t\na\n\"\"\nb": `line 3, column "t": the empty cell is a missing value`,
		"t\na\nt\nb":    "line 3 repeats the header",
	} {
		_, err := read(content)
		refused(t, err, want)
	}
}

func TestTextsDropMissingValues(t *testing.T) {
	spec := textsIn(t, "text,label\na,NA\n,gone\nNA,1\nb,0")
	spec.Missing = program.DropMissing
	got, err := readPass(spec, Options{}, field("x", tensor.I32, 2, 3), field("y", tensor.I32, 2))
	equal(t, "drop", got, [][]float64{{7, 0, 8, 7, 2, 8}, {1, 0}}, err)
}

func TestCompletions(t *testing.T) {
	const no = ignored
	spec := program.Source{
		Format: program.Completions, Text: "q", Target: "a", Prefix: "<", Separator: ">", End: ".",
		Path: write(t, "rows.csv", "q,a\np, a\nlong prompt,a\nqq,abcd\n"),
	}
	fields := []graph.Field{field("x", tensor.I32, 2, 6), field("y", tensor.I32, 2, 6)}
	s := open(t, spec, Options{}, fields...)
	got, err := readBatches(s, fields, 0, 1)
	equal(t, "bytes", got, [][]float64{
		{'<', 'p', '>', ' ', 'a', 0, '<', 'q', 'q', '>', 'a', 'b'},
		{no, no, ' ', 'a', '.', no, no, no, no, 'a', 'b', 'c'},
	}, err)
	const note = ": 2 rows, 1 cut to 6 tokens; left out 1 row whose completion would be cut off whole"
	equal(t, "the note", s.Notes()[0], spec.Path+note, nil)
	equal(t, "the place", s.Where(0, 1), spec.Path+", line 4", nil)

	spec.Path = write(t, "rows.csv", "q, a\np,  a")
	got, err = readPass(spec, Options{}, fields[0])
	equal(t, "spaces after the delimiters", got, [][]float64{{'<', 'p', '>', ' ', 'a', 0}}, err)

	spec = textsIn(t, "text,label\na,b\n")
	spec.Format = program.Completions
	got, err = readPass(spec, Options{}, fields...)
	equal(t, "special tokens", got, [][]float64{{7, 1, 2, 9, 9, 9}, {no, 2, 8, no, no, no}}, err)
}

func TestBatchesAreGroupedByLength(t *testing.T) {
	const rows, batch = 42, 4
	content := "text,label\n"
	for i := range rows {
		content += fmt.Sprintf("%s,%d\n", strings.Repeat("a", 1+i*5%16), i)
	}
	spec := textsIn(t, content)
	spec.Tokenizer, spec.Lengths, spec.Shuffle = "", []int{4, 8}, true
	fields := []graph.Field{field("mask", tensor.U8, batch, 16), field("y", tensor.I32, batch)}
	s, ever := open(t, spec, Options{Training: true}, fields...).(Padded), map[float64]bool{}
	for pass := range 4 {
		var lengths []int
		seen, mixed := map[float64]bool{}, 0
		for k := pass * s.Batches(); k < (pass+1)*s.Batches(); k++ {
			var needs []int
			for row, y := range must(readBatches(s, fields, k, k+1))[1] {
				seen[y], ever[y] = true, true
				needs = append(needs, []int{4, 8, 16, 16}[int(y)*5%16/4])
				equal(t, "the row's place", s.Where(k, row), fmt.Sprintf("%s, line %v", spec.Path, y+2), nil)
			}
			equal(t, "the batch's length", s.Length(k), slices.Max(needs), nil)
			lengths, mixed = append(lengths, s.Length(k)), mixed+min(slices.Max(needs)-slices.Min(needs), 1)
		}
		if len(seen) != rows/batch*batch || mixed > len(spec.Lengths) || slices.IsSorted(lengths) {
			t.Errorf("pass %d has %d rows, %d mixed batches, and the lengths %v", pass, len(seen), mixed, lengths)
		}
	}
	equal(t, "the rows of all passes", len(ever), rows, nil)
	later := open(t, spec, Options{Training: true}, fields...)
	got, err := readBatches(later, fields, 23, 25)
	equal(t, "a batch by its number alone", got, must(readBatches(s, fields, 23, 25)), err)
}

func FuzzTexts(f *testing.F) {
	var seeds []string
	for _, content := range sentenceFiles {
		seeds = append(seeds, content)
	}
	fuzz(f, "rows", program.Source{Format: program.Texts, Text: "text", Target: "label", Lengths: []int{2}},
		textFields, seeds...)
}
