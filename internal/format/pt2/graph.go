package pt2

// This file has the graph, as the schema defines it.

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"tc/internal/base/diag"
)

// A Graph is a list of calls. Its inputs and outputs are Names, or constants.
type Graph struct {
	Inputs, Outputs []Argument
	Nodes           []*Node
	Tensors         map[Name]*Meta `json:"tensor_values"`
}

// A Node is one call of an operator.
type Node struct {
	Target string // such as torch.ops.aten.add.Tensor
	Inputs []struct {
		Name string // in the operator's schema. One that keeps its default is left out
		Arg  Argument
	}
	Outputs  []Argument
	Metadata struct {
		Trace   string `json:"stack_trace"`
		Modules string `json:"nn_module_stack"`
	}

	// Lines are the Python lines that led to the call, outermost first. The last is the one to show.
	Lines []diag.Span `json:"-"`
}

// Module is the path of the innermost module that was running, as in a state_dict's names.
func (n *Node) Module() string {
	stack := n.Metadata.Modules // "key,path,class;key,path,class"
	fields := strings.Split(stack[strings.LastIndexByte(stack, ';')+1:], ",")
	if len(fields) != 3 || strings.HasPrefix(fields[1], "_empty_nn_module_stack") {
		return ""
	}
	return fields[1]
}

// A Name refers to a tensor or to a symbolic number of the same graph.
type Name string

// Unsupported names a kind of argument that has no counterpart in tc, such as a complex number.
type Unsupported string

// An Argument's Value is nil, a bool, an int64, a float64, a string, a ScalarType, a Name, a *Graph, an Unsupported,
// or a []any of those. A device, a layout and a memory format are nil, since the compiler chooses those.
type Argument struct {
	Value any
	graph json.RawMessage // decoded later, so that nesting can be limited
}

// UnmarshalJSON decodes the schema's union, which is an object of one member.
func (a *Argument) UnmarshalJSON(text []byte) (err error) {
	var union map[string]json.RawMessage
	if err := json.Unmarshal(text, &union); err != nil || len(union) != 1 {
		return fmt.Errorf("%.60s is not an argument", text)
	}
	for kind, value := range union {
		if kind == "as_graph" {
			a.graph = value
			return nil
		}
		a.Value, err = decodeArgument(kind, value)
	}
	return err
}

// listsOf gives the kind of the items, for each kind of list.
var listsOf = map[string]string{
	"as_tensors": "as_tensor", "as_ints": "as_int", "as_floats": "as_float", "as_strings": "as_string",
	"as_bools": "as_bool", "as_sym_ints": "as_sym_int", "as_sym_floats": "as_sym_float", "as_sym_bools": "as_sym_bool",
	"as_optional_tensors": "as_optional_tensor", "as_nested_tensors": "as_tensors", "as_int_lists": "as_ints",
	"as_float_lists": "as_floats",
}

func decodeArgument(kind string, text json.RawMessage) (any, error) {
	switch kind {
	case "as_none", "as_device", "as_layout", "as_memory_format":
		return nil, nil
	case "as_bool":
		return decoded[bool](text)
	case "as_int":
		return decoded[int64](text)
	case "as_float": // one that is not finite is a string
		return strconv.ParseFloat(strings.Trim(string(text), `"`), 64)
	case "as_string":
		return decoded[string](text)
	case "as_scalar_type":
		return decoded[ScalarType](text)
	case "as_name":
		return decoded[Name](text)
	case "as_tensor":
		named, err := decoded[struct{ Name Name }](text)
		return named.Name, err
	case "as_sym_int", "as_sym_float", "as_sym_bool", "as_optional_tensor":
		const longest = 1 << 10 // such a union holds only a name or a number
		if len(text) > longest {
			return nil, fmt.Errorf("%.60s is not a name or a number", text)
		}
		inner, err := decoded[Argument](text)
		return inner.Value, err
	}
	if listsOf[kind] == "" {
		return Unsupported(strings.TrimPrefix(kind, "as_")), nil
	}
	items, err := decoded[[]json.RawMessage](text)
	values := make([]any, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		values[i], err = decodeArgument(listsOf[kind], items[i])
	}
	return values, err
}

func decoded[T any](text []byte) (v T, err error) {
	err = json.Unmarshal(text, &v)
	return v, err
}

// Leaves lists the values of some arguments, with lists flattened.
func Leaves(arguments ...Argument) (leaves []any) {
	for _, a := range arguments {
		items, isList := a.Value.([]any)
		if !isList {
			leaves = append(leaves, a.Value)
		}
		for _, item := range items {
			leaves = append(leaves, Leaves(Argument{Value: item})...)
		}
	}
	return leaves
}

// complete decodes the graphs inside g, and checks that nothing is null.
func (g *Graph) complete(depth int) error {
	if depth > maxNesting {
		return fmt.Errorf("its graphs are nested more than the limit of %d deep", maxNesting)
	}
	for name, meta := range g.Tensors {
		if err := meta.check(); err != nil {
			return fmt.Errorf("the tensor %s: %w", name, err)
		}
	}
	for _, n := range g.Nodes {
		if n == nil {
			return errors.New("a node is null")
		}
		for i := range n.Inputs {
			arg := &n.Inputs[i].Arg
			if arg.graph == nil {
				continue
			}
			inner, err := decoded[struct{ Graph Graph }](arg.graph)
			if err == nil {
				err = inner.Graph.complete(depth + 1)
			}
			if err != nil {
				return err
			}
			*arg = Argument{Value: &inner.Graph}
		}
	}
	return nil
}

// Walk calls visit with each node and its graph, those of inner graphs included.
func (g *Graph) Walk(visit func(*Graph, *Node)) {
	for _, n := range g.Nodes {
		visit(g, n)
		for _, in := range n.Inputs {
			if inner, ok := in.Arg.Value.(*Graph); ok {
				inner.Walk(visit)
			}
		}
	}
}
