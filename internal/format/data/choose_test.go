package data

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

const voyage = `Id,Saved,Name,Sex,Age,Cabin
1,no,"Ash, Mr. A",male,22,
2,yes,"Birch, Mrs. B",female,,C85
3,yes,"Cedar, Miss C",female,26.5,
4,no,"Damson, Mr. D",NA,35,E46
`

var voyageFields = []graph.Field{field("x", tensor.F32, 2, 2), field("y", tensor.I32, 2)}

func voyageIn(t testing.TB, content string, missing program.Missing) program.Source {
	return program.Source{
		Format: program.CSV, Path: write(t, "t.csv", content), Target: "saved", Missing: missing,
		Columns: []program.Column{{Name: "age"}, {Name: "3", ByNumber: true}},
	}
}

func TestColumnsAndMissingValues(t *testing.T) {
	for missing, want := range map[program.Missing]string{
		program.DropMissing: "[[22 1 26.5 0] [0 1]]", program.NaNForMissing: "[[22 1 NaN 0 26.5 0 35 NaN] [0 1 1 0]]",
	} {
		for _, content := range []string{voyage, gzipped(voyage)} {
			got, err := readPass(voyageIn(t, content, missing), Options{}, voyageFields...)
			equal(t, string(missing), fmt.Sprint(got), want, err)
		}
	}
	spec := voyageIn(t, voyage, program.DropMissing)
	equal(t, "the note", open(t, spec, Options{}, voyageFields...).Notes(), []string{spec.Path +
		`: 2 rows, a header on line 1; left out: "Id", "Name", "Cabin"; dropped 2 rows with a missing value; ` +
		`"Sex" is numbered from 0: "female", "male"`}, nil)
}

func TestCategoriesLastBetweenFiles(t *testing.T) {
	first, saved := &Schema{}, &Schema{}
	open(t, voyageIn(t, voyage, program.DropMissing), Options{Schema: first}, voyageFields...)
	must(0, json.Unmarshal(must(json.Marshal(first)), saved))
	const header = "Id,Age,Name,Sex\n"
	got, err := readPass(voyageIn(t, header+"1,40,E,male", ""), Options{Schema: saved}, voyageFields[0])
	equal(t, "a later file", got, [][]float64{{40, 1}}, err)
	_, err = readPass(voyageIn(t, header+"1,40,E,other", ""), Options{Schema: saved}, voyageFields[0])
	refused(t, err, `line 2, column 4 ("Sex"): "other" is not one of the classes`)
}

func TestChoicesThatAreRefused(t *testing.T) {
	_, err := readPass(voyageIn(t, voyage, ""), Options{}, voyageFields...)
	refused(t, err, `line 3, column 5 ("Age"): the empty cell is a missing value; fill it in, or give missing = "drop"`)
	_, err = readPass(voyageIn(t, voyage, program.NaNForMissing), Options{}, field("x", tensor.I32, 2, 2))
	refused(t, err, "input x is i32, which has no NaN")
	_, err = readPass(voyageIn(t, voyage, program.DropMissing), Options{}, field("x", tensor.F32, 2, 3))
	refused(t, err, "takes 3 features, but `columns` has 2")
	for column, want := range map[string]string{"Saved": "is the target", "Fare": `no column is called "Fare"`} {
		spec := voyageIn(t, voyage, program.DropMissing)
		spec.Columns[0].Name = column
		_, err = readPass(spec, Options{}, voyageFields...)
		refused(t, err, want)
	}
}

func TestColumnsOfText(t *testing.T) {
	got, err := readPass(voyageIn(t, "Saved;Name;Age;Sex\nno;A B;old;m\nyes;C;young;f", ""), Options{}, voyageFields...)
	equal(t, "no numbers at all", got, [][]float64{{0, 1, 1, 0}, {0, 1}}, err)
	_, err = readPass(voyageIn(t, "Saved,Id,Age,Fare\nno,1,2,$7.25\nyes,2,3,$10", ""), Options{}, voyageFields...)
	refused(t, err, `"Fare": "$10", on line 3, is an amount and no category`)
	spec := voyageIn(t, "Saved,Age,Sex\nno,1,m\nyes,2,f", "")
	spec.Columns = nil
	_, err = readPass(spec, Options{}, voyageFields...)
	refused(t, err, "a column of categories must be listed in columns")
}

func TestASortedTableIsWarnedOf(t *testing.T) {
	const header, no, yes = "Saved,Id,Age,Sex\n", "no,1,2,m\n", "yes,1,2,f\n"
	for content, notes := range map[string]int{
		strings.Repeat(no, 20) + strings.Repeat(yes, 20): 2, strings.Repeat(no+yes, 20): 1,
	} {
		spec := voyageIn(t, header+content, "")
		spec.Holdout, spec.Part = 0.5, program.HoldoutPart
		equal(t, "notes", len(open(t, spec, Options{}, voyageFields...).Notes()), notes, nil)
	}
}

func TestAFileOfTheWrongKindIsNamed(t *testing.T) {
	for content, want := range map[string]string{
		sentenceFiles["Parquet"]: "a Parquet file", sentencesJSON[:30] + sentencesJSON[:30]: "JSON",
		grey(1): "an image",
	} {
		_, err := readPass(voyageIn(t, content, ""), Options{}, voyageFields...)
		refused(t, err, "t.csv is "+want+", which data.csv does not read")
	}
	_, err := readPass(program.Source{Format: program.Tokens, Path: write(t, "t.bin", sentenceFiles["Parquet"])},
		Options{}, pairs...)
	refused(t, err, "t.bin is a Parquet file")
}

func FuzzCSVWithChoices(f *testing.F) {
	fuzz(f, "t.csv", voyageIn(f, "", program.NaNForMissing), voyageFields, voyage, gzipped(voyage))
}
