package eval

import (
	"math"
	"path/filepath"
	"strings"

	"tc/internal/base/diag"
)

// How a native reads its arguments. Each method panics if the argument is of the wrong kind.

// match returns a native's argument for each parameter, which is written "name" or "name = default". The default is
// only for messages: an argument that is left out has the value none.
func (c *call) match(params ...string) []*argument {
	param := func(i int) (name string, optional bool) {
		name, _, optional = strings.Cut(params[i], " = ")
		return name, optional
	}
	signature := func() string { return c.name + "(" + strings.Join(params, ", ") + ")" }
	given := match(c.at, c.args, len(params), signature, param)
	for i, arg := range given {
		named := argument{at: c.at}
		if arg != nil {
			named = *arg
		}
		named.name, _ = param(i)
		given[i] = &named
	}
	return given
}

// positional returns the arguments of a native that takes any number, and none by name.
func (c *call) positional() []Value {
	values := make([]Value, len(c.args))
	for i, arg := range c.args {
		values[i] = arg.value
		if arg.name != "" {
			panic(diag.Errorf(arg.at, "`%s` has no argument `%s`", c.name, arg.name))
		}
	}
	return values
}

func (a *argument) mustBe(what string) *diag.Diagnostic {
	return diag.Errorf(a.at, "`%s` must be %s, not %s", a.name, what, describe(a.value))
}

func (a *argument) integer() int64 {
	i, ok := intOf(a.value)
	if !ok {
		d := a.mustBe("an int")
		if is[float64](a.value) {
			d.Help = intHelp
		} else if isTensor(a.value) {
			d.Help = "it must be known at compile time, as a const or a size from `x.shape` is"
		}
		panic(d)
	}
	return i
}

// count returns an int from least up to what a run's 32-bit counters can hold, or `otherwise` for none.
func (a *argument) count(least int64, otherwise int) int {
	if a.value == nil {
		return otherwise
	}
	n := a.integer()
	if n < least || n > math.MaxInt32 {
		panic(a.mustBe("from " + show(least) + " to 2147483647"))
	}
	return int(n)
}

// with stands for one item of an argument that is a list.
func (a *argument) with(item Value) *argument { return &argument{name: a.name, value: item, at: a.at} }

// size returns an int of at least 1, which must be given.
func (a *argument) size() int {
	a.integer()
	return a.count(1, 0)
}

// flag returns a bool, or `otherwise` for none.
func (a *argument) flag(otherwise bool) bool {
	b, ok := a.value.(bool)
	if !ok && a.value != nil {
		panic(a.mustBe("`true` or `false`"))
	}
	return b || !ok && otherwise
}

func (a *argument) text() string {
	text, ok := textOf(a.value)
	if !ok {
		panic(a.mustBe("a string"))
	}
	return text
}

// texts takes a string, a list of strings, or none.
func (e *evaluator) texts(a *argument) (texts []string) {
	if a.value == nil {
		return nil
	}
	for _, v := range e.leaves(a.value) {
		text, ok := textOf(v)
		if !ok {
			panic(a.mustBe("a string or a list of strings"))
		}
		texts = append(texts, text)
	}
	return texts
}

// path resolves a path against the .tl file that passes it, unless --set gave it.
func (e *evaluator) path(a *argument) string {
	path := a.text()
	if path == "" {
		panic(a.mustBe("a path"))
	}
	if is[flagText](a.value) || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(e.originAt(a.at).Span.File.Name), path)
}

func (e *evaluator) optionalPath(a *argument) string {
	if a.value == nil {
		return ""
	}
	return e.path(a)
}
