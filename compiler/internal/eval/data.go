package eval

import (
	"strconv"

	"tc/internal/base/diag"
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

// sourceFormats gives each function of the `data` module its own parameters.
var sourceFormats = []struct {
	format program.SourceFormat
	params []string
}{
	{program.Arrays, []string{"path"}},
	{program.CSV, []string{"path", "target"}},
	{program.PlainText, []string{"path", "tokenizer = none"}},
	{program.Tokens, []string{"path"}},
	{program.IDX, []string{"images", "labels"}},
}

// defineSources adds the functions of the `data` module to its scope.
func defineSources(s *scope) {
	for _, f := range sourceFormats {
		params := append(f.params[:len(f.params):len(f.params)], "holdout = 0", "shuffle = true")
		run := func(e *evaluator, c *call) Value { return e.newSource(f.format, c, c.match(params...)) }
		s.put(string(f.format), &native{"data." + string(f.format), run}, definition, diag.Span{})
	}
}

func (e *evaluator) newSource(format program.SourceFormat, c *call, args []*argument) *source {
	holdout, shuffle := args[len(args)-2], args[len(args)-1]
	s := program.Source{Format: format, Path: e.path(args[0]), Shuffle: shuffle.flag(true), Span: c.at}
	if holdout.value != nil {
		fraction, ok := floatOf(holdout.value)
		if !ok || !(0 <= fraction && fraction < 1) {
			panic(holdout.mustBe("a fraction from 0 up to, but not including, 1"))
		}
		s.Holdout = fraction
	}
	switch format {
	case program.CSV:
		if column, ok := args[1].value.(int64); ok {
			s.Target, s.ByNumber = strconv.FormatInt(column, 10), true
		} else {
			s.Target = args[1].text()
		}
	case program.PlainText:
		s.Tokenizer = e.optionalPath(args[1])
	case program.IDX:
		s.Labels = e.path(args[1])
	}
	return &source{s}
}
