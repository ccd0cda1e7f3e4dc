package eval

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"tc/internal/base/diag"
	"tc/internal/ir/tensor"
	"tc/internal/program"
	"tc/lang"
)

// A source is a value of the `data` module: a description of a data set. The evaluator opens no data file.
type source struct{ program.Source }

// TypeName describes the value in messages.
func (*source) TypeName() string { return "a data source" }

// part is `source.train` or `source.holdout`. For any other name it returns false.
func (s *source) part(name *lang.Name) (Value, bool) {
	part, ok := map[string]program.Part{"train": program.TrainPart, "holdout": program.HoldoutPart}[name.Text]
	if !ok {
		return nil, false
	}
	if s.Part != program.Whole {
		panic(diag.Errorf(name.Span(), "this is already one part of a source"))
	}
	if part == program.HoldoutPart && s.Holdout == 0 {
		panic(diag.Errorf(name.Span(), "this source holds nothing out").
			WithNote(s.Span, "it is made here").WithHelp("give it a fraction, as in `holdout = 0.1`"))
	}
	narrowed := *s
	narrowed.Part = part
	return &narrowed, true
}

// sourceParams are the parameters of each function of the `data` module.
var sourceParams = map[program.SourceFormat][]string{
	program.Arrays: {"path", "holdout = 0", "shuffle = true"},
	program.CSV: {
		"path", "target", "holdout = 0", "shuffle = true",
		"header = none", "delimiter = none", "decimal = none", "encoding = none", "columns = none", `missing = "error"`,
	},
	program.PlainText: {"path", "tokenizer = none", "holdout = 0", "shuffle = true", "encoding = none"},
	program.Tokens:    {"path", "holdout = 0", "shuffle = true", "dtype = none"},
	program.IDX:       {"images", "labels", "holdout = 0", "shuffle = true"},
	program.Images:    {"folder", "size", "holdout = 0", "shuffle = true"},
	program.Texts: {
		"path", "text", "target = none", "tokenizer = none", "holdout = 0", "shuffle = true", "lengths = none",
		`missing = "error"`, "delimiter = none", "encoding = none",
	},
	program.Completions: {
		"path", "prompt", "completion", "tokenizer = none", "holdout = 0", "shuffle = true", "lengths = none",
		`prefix = ""`, `separator = ""`, `end = ""`, `missing = "error"`, "delimiter = none", "encoding = none",
	},
}

// defineSources adds the functions of the `data` module to its scope.
func defineSources(s *scope) {
	for _, format := range slices.Sorted(maps.Keys(sourceParams)) {
		run := func(e *evaluator, c *call) Value { return e.newSource(format, c) }
		s.put(string(format), &native{"data." + string(format), run}, definition, diag.Span{})
	}
}

func (e *evaluator) newSource(format program.SourceFormat, c *call) *source {
	s := program.Source{Format: format, Shuffle: true, Span: c.at}
	for i, arg := range c.match(sourceParams[format]...) {
		if arg.value != nil || !strings.Contains(sourceParams[format][i], "=") {
			e.setSourceOption(&s, arg)
		}
	}
	return &source{s}
}

func (e *evaluator) setSourceOption(s *program.Source, arg *argument) {
	switch arg.name {
	case "path", "images", "folder":
		s.Path = e.path(arg)
	case "labels":
		s.Labels = e.path(arg)
	case "tokenizer":
		s.Tokenizer = e.path(arg)
	case "target":
		if s.Format != program.CSV {
			arg.text() // only a table of numbers may lack a header
		}
		column := columnOf(arg)
		s.Target, s.ByNumber = column.Name, column.ByNumber
	case "columns":
		for _, item := range e.leaves(arg.value) {
			s.Columns = append(s.Columns, columnOf(arg.with(item)))
		}
		if s.Columns == nil {
			panic(arg.mustBe("a list of names or positions"))
		}
	case "missing":
		s.Missing = missingOf(arg, s.Format)
	case "size":
		sides := e.leaves(arg.value)
		if len(sides) != 1 && len(sides) != 2 {
			panic(arg.mustBe("an int, or [height, width]"))
		}
		s.Height = arg.with(sides[0]).size()
		s.Width = arg.with(sides[len(sides)-1]).size()
	case "text", "prompt":
		s.Text = arg.text()
	case "completion":
		s.Target = arg.text()
	case "prefix":
		s.Prefix = arg.text()
	case "separator":
		s.Separator = arg.text()
	case "end":
		s.End = arg.text()
	case "lengths":
		s.Lengths = e.lengthsOf(arg)
	case "holdout":
		fraction, ok := floatOf(arg.value)
		if !ok || !(0 <= fraction && fraction < 1) {
			panic(arg.mustBe("a fraction from 0 up to, but not including, 1"))
		}
		s.Holdout = fraction
	case "shuffle":
		s.Shuffle = arg.flag(true)
	case "header":
		header := arg.flag(false)
		s.Header = &header
	case "delimiter":
		s.Delimiter = arg.text()
		if len(s.Delimiter) != 1 || strings.ContainsAny(s.Delimiter, "\"\r\n") {
			panic(arg.mustBe(`one ASCII character, such as ";" or "\t"`))
		}
	case "decimal":
		s.Decimal = arg.text()
		if s.Decimal != "." && s.Decimal != "," {
			panic(arg.mustBe(`"." or ","`))
		}
	case "encoding":
		s.Encoding = arg.text()
	case "dtype":
		if dtype, ok := arg.value.(tensor.DType); ok {
			s.DType = dtype.String()
		} else {
			s.DType = arg.text()
		}
	}
}

func columnOf(arg *argument) program.Column {
	if position, ok := arg.value.(int64); ok {
		return program.Column{Name: strconv.FormatInt(position, 10), ByNumber: true}
	}
	return program.Column{Name: arg.text()}
}

func missingOf(arg *argument, format program.SourceFormat) program.Missing {
	switch choice := program.Missing(arg.text()); {
	case choice == "error":
		return ""
	case choice == program.DropMissing, choice == program.NaNForMissing && format == program.CSV:
		return choice
	case format == program.CSV:
		panic(arg.mustBe(`"error", "drop" or "nan"`))
	}
	panic(arg.mustBe(`"error" or "drop"`))
}
