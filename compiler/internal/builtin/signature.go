package builtin

import (
	"slices"
	"strconv"
	"strings"

	"tc/internal/base/diag"
	"tc/internal/ir/tensor"
)

// A function is a built-in with its parsed signature.
type function struct {
	name, signature string
	params          []string
	defaults        []Value
	rest            int  // the parameter that takes all further positional arguments, or -1
	takesAnyName    bool // it takes named arguments that it does not declare
	body            func(*call) Value
}

// required is the default of a parameter that has none.
type required struct{}

// define parses signatures such as "zeros(*size, dtype = f32)", and returns the functions by name. As in Python,
// `*` marks a parameter that collects positional arguments, and `**` one that collects named ones.
func define(bodies map[string]func(*call) Value) map[string]*function {
	table := map[string]*function{}
	for signature, body := range bodies {
		name, params, _ := strings.Cut(strings.TrimSuffix(signature, ")"), "(")
		f := &function{name: name, signature: signature, rest: -1, body: body}
		for param := range strings.SplitSeq(params, ", ") {
			param, text, _ := strings.Cut(param, " = ")
			if strings.HasPrefix(param, "**") {
				f.takesAnyName = true
				continue
			}
			value := parseDefault(text)
			if param[0] == '*' {
				f.rest, param, value = len(f.params), param[1:], nil
			}
			f.params, f.defaults = append(f.params, param), append(f.defaults, value)
		}
		table[name] = f
	}
	return table
}

// parseDefault reads the text after a parameter's `=`. Any other word, such as none or training, gives nil.
func parseDefault(text string) Value {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	if x, err := strconv.ParseFloat(text, 64); err == nil {
		return x
	}
	if s, err := strconv.Unquote(text); err == nil {
		return s
	}
	return map[string]Value{"": required{}, "true": true, "false": false, "f32": tensor.F32, "i32": tensor.I32}[text]
}

// synonyms are PyTorch's names for arguments that the language names otherwise. Both are accepted.
var synonyms = map[string][]string{
	"input": {"x", "logits"}, "tensor": {"x", "ids"}, "x": {"logits"}, "num_classes": {"n"},
	"split_size": {"split_size_or_sections"},
}

// foreignNames maps other libraries' names for arguments to ours, for hints that a spelling check would not find.
var foreignNames = map[string]string{
	"axis": "dim", "axes": "dim", "is_causal": "causal", "attn_mask": "mask", "dropout_p": "dropout",
	"epsilon": "eps", "temperature": "tau", "shape": "size", "size": "shape", "rate": "p",
}

func (f *function) call(context *Context, args []Value, named []Named) (_ Value, err error) {
	defer catch(&err)
	c := &call{Context: context, name: f.name, params: f.params}
	f.bind(c, args, named)
	return f.body(c), nil
}

// bind matches the arguments with the parameters, and stores them in c.
func (f *function) bind(c *call, args []Value, named []Named) {
	if f.rest >= 0 && len(args) > f.rest+1 {
		args = append(args[:f.rest:f.rest], args[f.rest:])
	}
	if len(args) > len(f.params) {
		panic(mistake("%s takes at most %s, but %d were given", f.name, plural(len(f.params), "argument"), len(args)).
			withHelp("write %s", f.signature))
	}
	c.values = slices.Clone(f.defaults)
	given := make([]bool, len(f.params))
	for i, v := range args {
		c.values[i], given[i] = v, true
	}
	for _, arg := range named {
		i := f.position(arg.Name)
		switch {
		case i < 0 && f.takesAnyName:
			c.extra = append(c.extra, arg)
		case i < 0:
			panic(f.unknown(arg.Name))
		case given[i]:
			panic(mistake("%s got the argument `%s` twice", f.name, f.params[i]).withHelp("write %s", f.signature))
		default:
			c.values[i], given[i] = arg.Value, true
		}
	}
	for i, v := range c.values {
		if _, missing := v.(required); missing {
			e := mistake("%s needs the argument `%s`", f.name, f.params[i]).withHelp("write %s", f.signature)
			if f.params[i] == "dim" {
				e = e.withHelp("name the axis, as in %s(x, dim = -1)", f.name)
			}
			panic(e)
		}
	}
}

// position finds a parameter by its name or a synonym, or returns -1.
func (f *function) position(name string) int {
	return slices.IndexFunc(f.params, func(param string) bool {
		return param == name || slices.Contains(synonyms[name], param)
	})
}

func (f *function) unknown(name string) *Error {
	e := mistake("%s has no argument `%s`", f.name, name)
	meant := foreignNames[name]
	if !slices.Contains(f.params, meant) {
		meant = diag.Nearest(name, f.params)
	}
	if meant == "" {
		return e.withHelp("write %s", f.signature)
	}
	return e.withHelp("did you mean `%s`?", meant)
}
