package eval

import (
	"maps"
	"math"
	"slices"
	"strings"

	"tc/internal/base/diag"
	"tc/internal/program"
	"tc/lang"
)

// `const` declarations, and the --set flags that replace their values.

const (
	maxSettingText = 1000    // about how many characters of a const's value the program records
	maxExactInt    = 1 << 53 // a float64 holds every integer below this
)

func (e *evaluator) defineConst(s *lang.Define) {
	scope := e.frame.scope
	if scope.kind != moduleScope {
		panic(diag.Errorf(s.Span(), "`const` is only allowed at top level").
			WithHelp("move it there, or leave out `const`"))
	}
	v := e.eval(s.Value)
	if slices.ContainsFunc(e.leaves(v), isTensor) {
		panic(diag.Errorf(s.Value.Span(), "a const must be known at compile time, and this is %s", describe(v)).
			WithHelp("leave out `const`"))
	}
	if inUserFile(s.Span()) {
		names := e.settingNames(s.Name.Text)
		if i := slices.IndexFunc(names, func(name string) bool { _, ok := e.Set[name]; return ok }); i >= 0 {
			v = e.setting(names[i], v, s)
		}
		for _, name := range names {
			e.usedSet[name] = true
		}
		setting := program.Setting{
			Name: names[len(names)-1], Value: formatValue(v, maxSettingText), IsInt: is[int64](v), Span: s.Name.Span(),
		}
		e.program.Consts = append(e.program.Consts, setting)
	}
	e.bind(s.Name, v, constant)
	e.nameAfter(s.Name.Text, v)
}

// settingNames returns the names by which --set can refer to a const of the current file. That of an imported file
// is `module.name`, and also plain `name` unless the main file has a const of that name.
func (e *evaluator) settingNames(name string) []string {
	m := e.frame.scope.module
	if m == e.main {
		return []string{name}
	}
	e.spend(len(e.main.stmts) / visitsPerStep)
	if slices.ContainsFunc(e.main.stmts, func(s lang.Stmt) bool {
		d, ok := s.(*lang.Define)
		return ok && d.Keyword == "const" && d.Name.Text == name
	}) {
		return []string{m.name + "." + name}
	}
	return []string{m.name + "." + name, name}
}

// setting reads the text of a --set as a value of the same kind as the const's own.
func (e *evaluator) setting(name string, original Value, s *lang.Define) Value {
	text := e.Set[name]
	v, ok := e.evalText(text)
	given, isQuoted := textOf(v)
	f, isNumeric := floatOf(v)
	want := ""
	switch {
	case isText(original) || original == nil:
		if ok && isQuoted && strings.HasPrefix(text, `"`) {
			return flagText(given)
		}
		if ok && (text == "none" || original == nil && (isNumeric || is[[]Value](v))) {
			return v
		}
		return flagText(text)
	case ok && v == nil:
		return nil
	case is[bool](original):
		spellings := map[string]bool{"true": true, "1": true, "false": false, "0": false}
		if b, known := spellings[strings.ToLower(text)]; known {
			return b
		}
		want = "`true` or `false`"
	case isNumber(original):
		if !isNumeric || is[bool](v) {
			want = "a number"
		} else if is[float64](original) {
			return f
		} else if is[float64](v) && f == math.Trunc(f) && math.Abs(f) < maxExactInt { // as in --set steps=1e4
			return int64(f)
		}
	case is[[]Value](original) && !is[[]Value](v):
		want = "a list, such as [1, 2]"
	case !ok:
		want = "a value like " + describe(original)
	}
	if want != "" {
		panic(diag.Errorf(s.Span(), "--set %s=%s: the const `%s` needs %s", name, text, s.Name.Text, want))
	}
	return e.mapLeaves(v, func(leaf Value) Value {
		if text, ok := leaf.(string); ok {
			return flagText(text)
		}
		return leaf
	})
}

// evalText evaluates a text. ok is false unless it is one expression, with a value known at compile time.
func (e *evaluator) evalText(text string) (v Value, ok bool) {
	file, err := lang.Parse(&diag.File{Name: "--set", Text: text})
	if err != nil || len(file.Stmts) != 1 || len(file.Comments) > 0 {
		return nil, false
	}
	stmt, ok := file.Stmts[0].(*lang.ExprStmt)
	scope := e.frame.scope
	if !ok || e.try(func() { v = e.eval(stmt.X) }) != nil || slices.ContainsFunc(e.leaves(v), isTensor) {
		e.frame.scope = scope
		return nil, false
	}
	return v, true
}

// checkSettingsUsed reports a --set that names no const.
func (e *evaluator) checkSettingsUsed() {
	for _, name := range slices.Sorted(maps.Keys(e.Set)) {
		if e.usedSet[name] {
			continue
		}
		d := diag.Errorf(diag.Span{}, "--set %s: %s has no const `%s`", name, e.main.file.Name, name)
		if b := e.main.scope.own(name); b != nil && b.kind == assigned {
			d.Span = b.span
			panic(d.WithHelp("write `const %s = ...` to let --set replace it", name))
		}
		panic(suggest(d, name, slices.Sorted(maps.Keys(e.usedSet)), "its consts are"))
	}
}
