package eval

import (
	"math"
	"path/filepath"
	"strings"
	"sync"

	"tc/compiler/internal/builtin"
	"tc/internal/base/diag"
	"tc/internal/ir/graph"
)

// A native is a function written in Go.
type native struct {
	name string
	run  func(*evaluator, *call) Value
}

// TypeName words it for messages.
func (n *native) TypeName() string { return "the function `" + n.name + "`" }

// natives are the built-in functions that know more of the program than their tensors.
var natives = map[string]*native{}

func init() {
	for name, run := range map[string]func(*evaluator, *call) Value{
		"len": length, "range": rangeList, "zip": zip, "enumerate": enumerate, "reversed": reversed,
		"int": toInt, "float": toFloat, "str": toText, "min": extreme("<"), "max": extreme(">"), "sum": sum, "assert": assert,
		"parameters": listVariables(graph.Parameter), "states": listVariables(graph.State), "copy": copyModel, "load": load,
		"minimize": minimize, "grad": grad, "detach": detach,
		"report": report, "weighted": weighted, "summed": summed, "output": output, "print_text": printText, "encode": encode,
	} {
		natives[name] = &native{name, run}
	}
}

// tensorFunctions are those of package builtin.
var tensorFunctions func() map[string]*native

func init() {
	tensorFunctions = sync.OnceValue(func() map[string]*native {
		functions := map[string]*native{}
		for _, name := range builtin.Names() {
			f, _ := builtin.Lookup(name)
			functions[name] = &native{name, func(e *evaluator, c *call) Value { return e.callBuiltin(f, c) }}
		}
		return functions
	})
}

func (e *evaluator) callBuiltin(f builtin.Func, c *call) Value {
	values := make([]Value, len(c.args))
	for i, arg := range c.args {
		values[i] = arg.value
	}
	return e.applyAs(c.id, c.at, values, func(context *builtin.Context, values []Value) (Value, error) {
		var named []builtin.Named
		for i, arg := range c.args {
			if arg.name != "" {
				named = append(named, builtin.Named{Name: arg.name, Value: values[i]})
			}
		}
		return f(context, values[:len(values)-len(named)], named)
	})
}

// global finds a name that no scope has.
func (e *evaluator) global(name string, at diag.Span) (Value, bool) {
	switch name {
	case "pi":
		return math.Pi, true
	case "inf":
		return math.Inf(1), true
	case "training":
		return e.training(), true
	case "step":
		return e.apply(at, nil, func(c *builtin.Context, _ []Value) (Value, error) { return c.Step(), nil }), true
	case "iteration":
		if e.block == nil || e.block.isTrain {
			panic(diag.Errorf(at, "`iteration` exists only in an eval block").WithHelp("`step` counts the finished training steps"))
		}
		return e.apply(at, nil, func(c *builtin.Context, _ []Value) (Value, error) { return c.Batch(), nil }), true
	}
	return e.callable(name)
}

// callable finds a built-in function or a cast.
func (e *evaluator) callable(name string) (Value, bool) {
	if dtype, ok := dtypes[name]; ok {
		return dtype, true
	}
	if f, ok := natives[name]; ok {
		return f, true
	}
	if f, ok := tensorFunctions()[name]; ok {
		return f, true
	}
	if e.prelude != nil {
		if b := e.prelude.scope.own(name); b != nil {
			return b.value, true
		}
	}
	return nil, false
}

// method finds the f of `x.f(a)`. It leaves out the names that mean something else on PyTorch's tensors.
func (e *evaluator) method(name string) (Value, bool) {
	if natives[name] != nil && tensorHints[name] != "" {
		return nil, false
	}
	return e.callable(name)
}

// isBuiltIn reports whether a name means a built-in function here.
func (e *evaluator) isBuiltIn(name string) bool {
	b, _ := e.frame.scope.find(name)
	_, ok := e.callable(name)
	return ok && b == nil
}

// match pairs a native's arguments with its parameters, each a name or "name = default". One that
// is left out has the value none.
func (c *call) match(params ...string) []*argument {
	param := func(i int) (name string, optional bool) {
		name, _, optional = strings.Cut(params[i], " = ")
		return name, optional
	}
	given := match(c.at, c.args, len(params), func() string { return c.name + "(" + strings.Join(params, ", ") + ")" }, param)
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
		if values[i] = arg.value; arg.name != "" {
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

// count is an int that a run's 32-bit counters can hold.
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
	if is[givenText](a.value) || filepath.IsAbs(path) {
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
