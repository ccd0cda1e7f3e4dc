package eval

import (
	"math"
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

// TypeName describes the value in messages.
func (n *native) TypeName() string { return "the function `" + n.name + "`" }

// natives are the built-in functions that need the evaluator, and so cannot be in package builtin. This and
// tensorFunctions are set in init, since an initializer would be an initialization cycle.
var natives = map[string]*native{}

func init() {
	for name, run := range map[string]func(*evaluator, *call) Value{
		"len": length, "range": rangeList, "zip": zip, "enumerate": enumerate, "reversed": reversed,
		"int": toInt, "float": toFloat, "str": toText,
		"min": extreme("<"), "max": extreme(">"), "sum": sum, "assert": assert,
		"parameters": listVariables(graph.Parameter), "states": listVariables(graph.State),
		"copy": copyModel, "load": load, "read_json": readJSON, "is_file": isFile,
		"minimize": minimize, "grad": grad, "detach": detach,
		"report": report, "weighted": weighted, "summed": summed, "output": output,
		"print_text": printText, "encode": encode,
	} {
		natives[name] = &native{name, run}
	}
}

// tensorFunctions returns the functions of package builtin, as natives.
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

// global finds a built-in value or function, for a name that no scope has.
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
			panic(diag.Errorf(at, "`iteration` exists only in an eval block").
				WithHelp("`step` counts the finished training steps"))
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
