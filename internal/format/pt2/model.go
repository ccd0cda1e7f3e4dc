package pt2

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"tc/internal/base/diag"
)

// A Model is an exported program, without the values of its parameters and buffers.
type Model struct {
	Graph   *Graph
	Tensors []*Tensor // in the order of the graph's inputs

	Parameters []Parameter // of forward
	Outputs    []Argument  // what forward returns, flattened
	Structure  Tree        // of those
	// Mutations pairs a buffer's or a parameter's input with its new value, in a graph without in-place operators.
	Mutations [][2]Argument

	Ranges map[string]Range // by symbol
	Guards []string         // Python conditions on the inputs' sizes, under which the graph is right

	// Decomposed says that run_decompositions has rewritten it for inference, which drops `detach` and `no_grad`.
	Decomposed bool

	Files    []*diag.File // of the nodes' Lines
	Checksum uint32       // of the graph
}

// A Parameter is one argument of forward, which may hold several values.
type Parameter struct {
	Name   string
	Tree   Tree
	Values []Argument // Names of the graph's inputs, or the constants that export has fixed
}

// The parts of the schema that a Model is made from.
type (
	exportedProgram struct {
		Module struct {
			Graph     Graph
			Signature struct {
				Inputs  []map[string]spec `json:"input_specs"`
				Outputs []map[string]spec `json:"output_specs"`
			}
			Calls []struct{ Signature *callSignature } `json:"module_call_graph"`
		} `json:"graph_module"`
		Ranges    map[string]Range `json:"range_constraints"`
		Guards    []string         `json:"guards_code"`
		Verifiers []string
	}
	// A spec says what an input or an output is. At most one of its names is set.
	spec struct {
		Parameter  string `json:"parameter_name"`
		Buffer     string `json:"buffer_name"`
		Constant   string `json:"tensor_constant_name"`
		Persistent bool
	}
	callSignature struct {
		In    string   `json:"in_spec"`
		Out   string   `json:"out_spec"`
		Names []string `json:"forward_arg_names"`
	}
)

// Read reads an archive's graph and its constants, and no weights.
func Read(path string) (*Model, error) {
	a, file, err := open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return a.readModel()
}

func (a *archive) readModel() (*Model, error) {
	record := "models/" + a.model + ".json"
	text, err := a.read(record)
	if err != nil {
		return nil, err
	}
	if err := checkSchema(text); err != nil {
		return nil, err
	}
	var p exportedProgram
	if err := json.Unmarshal(text, &p); err != nil {
		return nil, fmt.Errorf("%s: %w", record, err)
	}
	m := &Model{Graph: &p.Module.Graph, Ranges: p.Ranges, Guards: p.Guards, Checksum: a.records[record].CRC32}
	if err := m.Graph.complete(0); err != nil {
		return nil, err
	}
	m.Decomposed = !slices.Contains(p.Verifiers, "TRAINING")
	m.Files = traceLines(m.Graph)
	if err := m.readSignature(&p); err != nil {
		return nil, err
	}
	return m, a.describeTensors(m)
}

func checkSchema(text []byte) error {
	var head struct {
		Schema *struct{ Major, Minor int } `json:"schema_version"`
		Torch  string                      `json:"torch_version"`
	}
	switch err := json.Unmarshal(text, &head); {
	case err != nil:
		return fmt.Errorf("its graph is damaged: %w", err)
	case head.Schema == nil:
		return errors.New("its graph has no schema_version")
	case head.Schema.Major != schemaMajor:
		return fmt.Errorf("it has schema version %d.%d, from PyTorch %.40s, and tc reads version %d",
			head.Schema.Major, head.Schema.Minor, head.Torch, schemaMajor)
	}
	return nil
}

var errSignature = errors.New("its signature does not match its graph")

func (m *Model) readSignature(p *exportedProgram) (err error) {
	signature, calls := p.Module.Signature, p.Module.Calls
	if len(signature.Inputs) != len(m.Graph.Inputs) || len(signature.Outputs) != len(m.Graph.Outputs) ||
		len(calls) == 0 || calls[0].Signature == nil {
		return errSignature
	}
	var given []Argument
	inputOf := map[string]Argument{}
	for i, union := range signature.Inputs {
		input := m.Graph.Inputs[i]
		name, _ := input.Value.(Name)
		switch kind, s := member(union); kind {
		case "user_input", "constant_input":
			given = append(given, input)
		case "parameter", "buffer", "tensor_constant":
			t := &Tensor{Input: name, Name: s.Parameter + s.Buffer + s.Constant, Meta: m.Graph.Tensors[name]}
			t.IsParameter, t.InStateDict = kind == "parameter", kind == "parameter" || s.Persistent
			if _, twice := inputOf[t.Name]; twice || t.Meta == nil || t.Name == "" {
				return errSignature
			}
			m.Tensors, inputOf[t.Name] = append(m.Tensors, t), input
		default:
			return fmt.Errorf("it has an input of the kind %.40q, which tc lacks", kind)
		}
	}
	for i, union := range signature.Outputs {
		switch kind, s := member(union); kind {
		case "user_output", "loss_output":
			m.Outputs = append(m.Outputs, m.Graph.Outputs[i])
		case "buffer_mutation", "parameter_mutation":
			m.Mutations = append(m.Mutations, [2]Argument{inputOf[s.Buffer+s.Parameter], m.Graph.Outputs[i]})
		case "user_input_mutation": // the caller's values never change
		default:
			return fmt.Errorf("it has an output of the kind %.40q: export the forward pass alone", kind)
		}
	}
	if m.Structure, err = parseTree(calls[0].Signature.Out); err != nil {
		return err
	} else if m.Structure.Leaves() != len(m.Outputs) {
		return errSignature
	}
	return m.readParameters(calls[0].Signature, given)
}

// member returns the one member of a union.
func member(union map[string]spec) (kind string, s spec) {
	if kinds := slices.Collect(maps.Keys(union)); len(kinds) == 1 {
		return kinds[0], union[kinds[0]]
	}
	return "", s
}

// readParameters shares the inputs out among forward's arguments, whose tree is (args, kwargs).
func (m *Model) readParameters(call *callSignature, given []Argument) error {
	tree, err := parseTree(call.In)
	if err != nil {
		return err
	}
	if len(tree.Children) != 2 || tree.Type == "" || tree.Leaves() != len(given) {
		return errSignature
	}
	positional, keywords := tree.Children[0].Children, tree.Children[1]
	for i, child := range slices.Concat(positional, keywords.Children) {
		p := Parameter{Name: fmt.Sprint("arg", i), Tree: child}
		if keys := keywords.Keys(); i >= len(positional) && keys != nil {
			p.Name = keys[i-len(positional)]
		} else if i < len(call.Names) {
			p.Name = call.Names[i]
		}
		if child.Leaves() > len(given) {
			return errSignature
		}
		p.Values, given = given[:child.Leaves()], given[child.Leaves():]
		m.Parameters = append(m.Parameters, p)
	}
	return nil
}

// An Input is a tensor that forward takes.
type Input struct {
	Name Name
	*Meta
}

// Inputs lists the tensors among forward's arguments.
func (m *Model) Inputs() (inputs []Input) {
	for _, p := range m.Parameters {
		for _, v := range p.Values {
			if name, ok := v.Value.(Name); ok && m.Graph.Tensors[name] != nil {
				inputs = append(inputs, Input{name, m.Graph.Tensors[name]})
			}
		}
	}
	return inputs
}

// A Dynamic is the first axis of the inputs that has some symbol.
type Dynamic struct {
	Input Name
	Axis  int
	Size
}

// DynamicAxes lists the axes whose sizes a caller is free to choose.
func (m *Model) DynamicAxes() (axes []Dynamic) {
	seen := map[string]bool{}
	for _, input := range m.Inputs() {
		for axis, size := range input.Sizes {
			if symbols := size.Symbols(); len(symbols) > 0 && !seen[symbols[0]] {
				seen[symbols[0]], axes = true, append(axes, Dynamic{input.Name, axis, size})
			}
		}
	}
	return axes
}
