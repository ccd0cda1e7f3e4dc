package eval

// This file finds the definition of each operator in an export, and lists all that is missing.

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"tc/compiler/internal/builtin"
	"tc/internal/base/diag"
	"tc/internal/format/pt2"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// An operator is how a node is computed.
type operator struct {
	name     string // such as aten_add, also for aten.add_.Tensor
	function Value  // nil for a region
	// arguments has the name under which each of the node's inputs is passed: "" for by position, or skipped.
	arguments []string
	writes    int // the input that takes the result, or -1
	view      viewKind
}

const skipped = "-"

// A viewKind says whether a result shares an argument's memory in PyTorch.
type viewKind int

const (
	neverView   viewKind = iota
	alwaysView           // the table's `views`
	viewIfItCan          // the table's `reshapes`, which keep the order of the elements
	viewOfEach           // the table's `views_of_each`
)

// The operators that run a graph of their own.
const (
	gradRegion     = "higher_order_wrap_with_set_grad_enabled"
	autocastRegion = "higher_order_wrap_with_autocast"
)

// A table has the lists of stdlib/pytorch.tl, and the scope of the program's own definitions.
type table struct {
	*evaluator
	own   *scope
	lists map[string][]string
}

func (t *table) has(list, name string) bool {
	if t.lists[list] == nil {
		t.lists[list] = t.texts(&argument{value: t.pytorchMember(list)})
	}
	return slices.Contains(t.lists[list], name)
}

// find returns the function of a name, or nil. The program's own comes first.
func (t *table) find(name string) Value {
	if b, _ := t.own.find(name); b != nil && is[*function](b.value) {
		return b.value
	}
	if plain, ok := strings.CutPrefix(name, "aten_"); ok && t.has("built_in", plain) {
		f, _ := t.callable(plain)
		return f
	}
	if f, ok := t.pytorchMember(name).(*function); ok {
		return f
	}
	return nil
}

// namesOf turns torch.ops.aten.add_.Tensor into aten_add and _Tensor, and _operator.mul into operator_mul.
func namesOf(target string) (name, overload string, inPlace bool) {
	parts := strings.Split(strings.TrimPrefix(strings.TrimPrefix(target, "torch.ops."), "_"), ".")
	if len(parts) == 3 && strings.HasPrefix(target, "torch.ops.") {
		parts, overload = parts[:2], "_"+parts[2]
		if rest, ok := strings.CutPrefix(parts[1], "__i"); ok && strings.HasSuffix(rest, "__") {
			parts[1], inPlace = "__"+rest, true
		} else if !strings.HasSuffix(parts[1], "__") {
			parts[1], inPlace = strings.CutSuffix(parts[1], "_")
		}
	}
	return strings.Join(parts, "_"), overload, inPlace
}

// resolve returns a node's operator, or else says what is missing and how it could be defined.
func (t *table) resolve(n *pt2.Node) (op *operator, missing, definition string) {
	name, overload, inPlace := namesOf(n.Target)
	op = &operator{name: name, function: cmp.Or(t.find(name+overload), t.find(name)), writes: -1}
	if name == gradRegion || name == autocastRegion {
		return op, "", ""
	}
	if plain := strings.TrimPrefix(name, "aten_"); t.has("views", plain) {
		op.view = alwaysView
	} else if t.has("views_of_each", plain) {
		op.view = viewOfEach
	} else if t.has("reshapes", plain) || strings.HasSuffix(plain, "dropout") && dropsNothing(n) {
		op.view = viewIfItCan
	} else if inPlace && len(n.Inputs) > 0 { // a view that is in place, such as squeeze_, changes no element
		op.writes = 0
	}
	params, required := parametersOf(op.function)
	var passed []string
	for i, in := range n.Inputs {
		arg := cmp.Or(in.Name, fmt.Sprint("arg", i))
		if arg == "self" {
			arg = "x"
		}
		switch {
		case arg == "out":
			op.writes, arg = i, skipped
		case i > 0 && t.has("ignored", arg) && !slices.Contains(params, arg):
			arg = skipped
		case i == 0 || in.Name == "" || !strings.HasPrefix(n.Target, "torch.ops."):
			passed, arg = append(passed, arg), ""
		default:
			passed = append(passed, arg)
			if !slices.Contains(params, arg) {
				missing = " with the argument `" + in.Name + "`"
			}
		}
		op.arguments = append(op.arguments, arg)
	}
	if op.function != nil && missing == "" && len(passed) >= required && len(passed) <= len(params) {
		return op, "", ""
	}
	if op.function == nil {
		missing, overload = "", ""
	}
	definition = fmt.Sprintf("fn %s%s(%s) { ... }", name, overload, strings.Join(passed, ", "))
	return nil, strings.TrimPrefix(n.Target, "torch.ops.") + missing, definition
}

var parameterPattern = regexp.MustCompile(`(?:\(|, )\*?(\w+)( =)?`)

// parametersOf names a function's parameters, and counts those without a default.
func parametersOf(f Value) (names []string, required int) {
	var signature string
	switch f := f.(type) {
	case *function:
		for _, p := range f.decl.Params {
			if names = append(names, p.Name.Text); p.Default == nil {
				required++
			}
		}
	case *native:
		signature = builtin.Signature(f.name)
	}
	for _, match := range parameterPattern.FindAllStringSubmatch(signature, -1) {
		names = append(names, match[1])
	}
	return names, required
}

// lacking says what a node takes or gives that tc cannot hold, or is "".
func lacking(g *pt2.Graph, n *pt2.Node) string {
	for _, in := range n.Inputs {
		for _, leaf := range pt2.Leaves(in.Arg) {
			if kind, ok := leaf.(pt2.Unsupported); ok {
				return "an argument of the kind " + string(kind)
			} else if name, _ := leaf.(pt2.Name); g.Tensors[name] != nil && g.Tensors[name].Lacking() != "" {
				return skipped // the node that made it is listed
			}
		}
	}
	for _, leaf := range pt2.Leaves(n.Outputs...) {
		if name, _ := leaf.(pt2.Name); g.Tensors[name] != nil && g.Tensors[name].Lacking() != "" {
			return g.Tensors[name].Lacking()
		}
	}
	return ""
}

// findOperators fills in x.operators, or fails with all that tc lacks.
func (e *evaluator) findOperators(x *export, from *imported, at diag.Span) {
	t := &table{e, from.operators, map[string][]string{}}
	x.operators = map[*pt2.Node]*operator{}
	var notes []diag.Note
	var names, definitions []string
	add := func(what string, span diag.Span, where string) {
		if note := (diag.Note{Span: span, Message: what}); !slices.ContainsFunc(notes, func(other diag.Note) bool {
			return other.Span == span && strings.HasPrefix(other.Message, what)
		}) {
			note.Message += where
			notes = append(notes, note)
		}
		if !slices.Contains(names, what) {
			names = append(names, what)
		}
	}
	for _, input := range x.Inputs() {
		if what := input.Lacking(); what != "" {
			add(what+" as the input "+string(input.Name), diag.Span{}, "")
		}
	}
	x.Graph.Walk(func(g *pt2.Graph, n *pt2.Node) {
		e.spend(stepsPerCall + len(notes))
		op, missing, definition := t.resolve(n)
		if what := lacking(g, n); what == skipped {
			return
		} else if what != "" {
			missing = what + ", in " + strings.TrimPrefix(n.Target, "torch.ops.")
		} else if missing != "" && !slices.Contains(definitions, definition) {
			definitions = append(definitions, definition)
		}
		if x.operators[n] = op; missing != "" {
			add(missing, lineOf(n, diag.Span{}), inModule(strings.TrimPrefix(n.Module(), from.prefix)))
		}
	})
	if notes == nil {
		return
	}
	d := diag.Errorf(at, "%s needs what tc lacks: %s", x.file, strings.Join(names, "; "))
	if d.Notes = notes; definitions != nil {
		d.Help = "rewrite these lines, or define the operators in the program:\n" + strings.Join(definitions, "\n")
	}
	panic(d)
}

// lineOf is the Python line of a node, if it has one.
func lineOf(n *pt2.Node, otherwise diag.Span) diag.Span {
	if len(n.Lines) == 0 {
		return otherwise
	}
	return n.Lines[len(n.Lines)-1]
}

func inModule(path string) string {
	if path == "" {
		return ""
	}
	return ", in `" + path + "`"
}

// subscript is x[indices[0], indices[1], ...], for the table. An index of none takes its whole axis, and one below 0
// counts from the end.
func subscript(e *evaluator, c *call) Value {
	args := c.match("x", "indices")
	given := []Value{e.tensor(args[0].value, c.at, "`x`"), e.items(args[1].value, c.at)}
	return e.apply(c.at, given, func(c *builtin.Context, given []Value) (Value, error) {
		x := given[0].(*graph.Node)
		var subscripts []builtin.Subscript
		for axis, index := range given[1].([]Value) {
			if n, ok := index.(*graph.Node); ok && n.DType == tensor.I32 && axis < x.Rank() && !counts(n) {
				isNegative := c.Apply(graph.Less, n, c.Scalar(tensor.I32, 0))
				wrapped := c.Apply(graph.Add, n, c.Scalar(tensor.I32, float64(x.Shape[axis])))
				index = c.Apply(graph.Where, isNegative, wrapped, n)
			}
			subscripts = append(subscripts, builtin.Subscript{IsSlice: index == nil, Value: index})
		}
		return builtin.Index(c, x, subscripts)
	})
}

// counts reports whether a node is a view of 0, 1, 2, and so on.
func counts(n *graph.Node) bool {
	for graph.IsView(n) {
		n = n.In[0]
	}
	return graph.Is[graph.Iota](n)
}

// splitMask is builtin.SplitMask, for the table. It returns `causal, rest`.
func splitMask(e *evaluator, c *call) Value {
	mask := e.tensor(c.match("mask")[0].value, c.at, "`mask`")
	return e.apply(c.at, []Value{mask}, func(c *builtin.Context, given []Value) (Value, error) {
		causal, rest := builtin.SplitMask(c.Builder, given[0].(*graph.Node))
		if rest == nil {
			return []Value{causal, nil}, nil
		}
		return []Value{causal, rest}, nil
	})
}
