package eval

// The module `pytorch` makes a model of an archive from torch.export. This file makes its variables and its tree of
// modules. A call is checked in pytorch_call.go, and runs in pytorch_graph.go, with the operators of stdlib/pytorch.tl.

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"tc/internal/base/diag"
	"tc/internal/format/pt2"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

func definePyTorch(s *scope) {
	for name, run := range map[string]func(*evaluator, *call) Value{
		"model": importModel, "named": namedTensors, "on_examples": onExamples,
		"subscript": subscript, "split_mask": splitMask,
	} {
		s.put(name, &native{name, run}, definition, diag.Span{})
	}
}

// An imported is what a model from `pytorch.model` has beside its fields. Copies of the model share it.
type imported struct {
	prefix     string // is cut from the archives' names
	operators  *scope // where the program's own definitions of operators are
	training   *export
	evaluation *export            // may be nil
	exports    map[string]*export // by path
}

// An export is one archive of a model.
type export struct {
	*pt2.Model
	file      string
	operators map[*pt2.Node]*operator
}

// importModel is `pytorch.model`.
func importModel(e *evaluator, c *call) Value {
	args := c.match("path", "evaluation = none", `prefix = ""`, "tied = none")
	e.requireTopLevel(c.at, "`pytorch.model`")
	from := &imported{operators: e.frame.scope, exports: map[string]*export{}}
	if args[2].value != nil {
		from.prefix = args[2].text()
	}
	x := e.readExport(from, args[0])
	if from.training = x; args[1].value != nil {
		from.evaluation = e.readExport(from, args[1])
	}
	e.tie(x, from.prefix, args[3])

	load := &program.Load{Path: x.file, IsExport: true, Names: map[*graph.Var]string{}, Span: e.originAt(c.at).Span}
	e.program.Loads = append(e.program.Loads, load)
	root, variables, readers := &moduleTree{}, map[*pt2.Tensor]*variable{}, firstReaders(x.Model)
	for _, t := range x.lasting() {
		first := cmp.Or(t.TiedTo, t)
		if variables[first] == nil {
			origin := e.originAt(c.at)
			if n := readers[first]; n != nil {
				origin = &graph.Origin{Span: n.Lines[len(n.Lines)-1], Caller: origin}
			}
			v := e.importVariable(first, origin)
			variables[first], v.load, load.Names[v.Var] = v, load, first.Name
		}
		e.spend(len(t.Name))
		root.add(strings.Split(strings.TrimPrefix(t.Name, from.prefix), "."), variables[first])
	}
	m := e.instanceOf(root, c, false)
	m.imported = from
	return m
}

// readExport reads an archive once, and finds the definition of each of its operators.
func (e *evaluator) readExport(from *imported, arg *argument) *export {
	path := e.path(arg)
	if x := from.exports[path]; x != nil {
		return x
	}
	model, err := pt2.Read(path)
	if err != nil {
		panic(diag.Errorf(arg.at, "cannot read %s: %v", path, err))
	}
	x := &export{Model: model, file: path}
	e.findOperators(x, from, arg.at)
	from.exports[path] = x
	// A resume tells by this text whether the graph has changed.
	e.program.Documents = append(e.program.Documents, &diag.File{Name: path, Text: show(int64(model.Checksum))})
	e.program.Traced = append(e.program.Traced, model.Files...)
	return x
}

// tie applies the argument `tied`, which has a list of names for each tensor that has several.
func (e *evaluator) tie(x *export, prefix string, arg *argument) {
	if arg.value == nil {
		x.FindTies()
		return
	}
	for _, group := range e.items(arg.value, arg.at) {
		var first *pt2.Tensor
		for _, name := range e.texts(arg.with(group)) {
			e.spend(len(x.Tensors) / comparisonsPerStep)
			i := slices.IndexFunc(x.Tensors, func(t *pt2.Tensor) bool { return t.Name == prefix+name })
			if i < 0 {
				panic(diag.Errorf(arg.at, "%s has no tensor %q", x.file, name))
			}
			if first = cmp.Or(first, x.Tensors[i]); !x.Tie(first, x.Tensors[i]) {
				panic(diag.Errorf(arg.at, "%s and %s differ in type, so they cannot be tied", first.Name, name))
			}
		}
	}
}

// lasting lists the tensors that become parameters and states. The others are outside the state_dict, have
// values and never change, so they are constants of the graph.
func (x *export) lasting() []*pt2.Tensor {
	changed := x.changedInputs()
	isVariable := map[*pt2.Tensor]bool{}
	for _, t := range x.Tensors {
		if t.InStateDict || !t.HasValues || changed[t.Input] {
			isVariable[cmp.Or(t.TiedTo, t)] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(x.Tensors), func(t *pt2.Tensor) bool {
		return !isVariable[cmp.Or(t.TiedTo, t)]
	})
}

// firstReaders finds a line for each tensor: an archive does not record where one was made, only where it is used.
func firstReaders(m *pt2.Model) map[*pt2.Tensor]*pt2.Node {
	byInput, readers := map[any]*pt2.Tensor{}, map[*pt2.Tensor]*pt2.Node{}
	for _, t := range m.Tensors {
		byInput[t.Input] = cmp.Or(t.TiedTo, t)
	}
	m.Graph.Walk(func(_ *pt2.Graph, n *pt2.Node) {
		for _, in := range n.Inputs {
			for _, leaf := range pt2.Leaves(in.Arg) {
				if t := byInput[leaf]; t != nil && readers[t] == nil && len(n.Lines) > 0 {
					readers[t] = n
				}
			}
		}
	})
	return readers
}

func (e *evaluator) importVariable(t *pt2.Tensor, origin *graph.Origin) *variable {
	dtype, _ := t.DType.DType()
	kind := graph.State
	if t.IsParameter && dtype.Computed() == tensor.F32 {
		kind = graph.Parameter
	}
	v := e.newVariable(kind, tensor.Type{DType: dtype, Shape: t.Example()}, origin)
	v.frozen = !t.Trainable
	return v
}

// A moduleTree is the dotted names of a state_dict, as a tree with variables for leaves.
type moduleTree struct {
	keys     []string
	children map[string]*moduleTree
	variable *variable
}

func (t *moduleTree) add(path []string, v *variable) {
	for _, key := range path {
		if t.children == nil {
			t.children = map[string]*moduleTree{}
		}
		if t.children[key] == nil {
			t.keys, t.children[key] = append(t.keys, key), &moduleTree{}
		}
		t = t.children[key]
	}
	t.variable = v
}

// length is one more than the largest key if all are positions, as those of a ModuleList are, and otherwise 0.
func (t *moduleTree) length() (n int) {
	for _, key := range t.keys {
		i, err := strconv.Atoi(key)
		if err != nil || i < 0 || i >= maxVariables || strconv.Itoa(i) != key {
			return 0
		}
		n = max(n, i+1)
	}
	return n
}

// instanceOf makes a model with a field for each child, or a Sequential of them. Each is named as it is made, so a
// tied variable keeps the first of its names.
func (e *evaluator) instanceOf(t *moduleTree, c *call, mayBeList bool) *instance {
	e.descend()
	defer func() { e.depth-- }()
	m, keys := &instance{label: label{key: "Sequential"}}, t.keys
	if n := t.length(); mayBeList && n > 0 {
		keys = make([]string, n)
		for i := range keys {
			keys[i] = strconv.Itoa(i)
		}
	} else {
		m = e.construct(e.pytorchMember("Module").(*function), &call{name: "Module", at: c.at})
	}
	for _, key := range keys {
		var member Value
		if child := cmp.Or(t.children[key], &moduleTree{}); child.variable != nil {
			member = child.variable
		} else {
			member = e.instanceOf(child, c, true)
		}
		if m.isSequential() {
			m.items = append(m.items, member)
		} else {
			m.scope.put(key, member, declared, c.at)
		}
		e.offerLabel(member, label{m, key, permanent})
	}
	return m
}

// variableAt finds a model's variable by its dotted name, or returns nil.
func (m *instance) variableAt(name string) *variable {
	var at Value = m
	for key := range strings.SplitSeq(name, ".") {
		switch m, _ := at.(*instance); {
		case m == nil:
			return nil
		case m.isSequential():
			i, err := strconv.Atoi(key)
			if err != nil || i < 0 || i >= len(m.items) {
				return nil
			}
			at = m.items[i]
		case m.scope.own(key) == nil:
			return nil
		default:
			at = m.scope.own(key).value
		}
	}
	v, _ := at.(*variable)
	return v
}

// pytorchMember is a name of stdlib/pytorch.tl, or nil.
func (e *evaluator) pytorchMember(name string) Value {
	if b := e.modules["pytorch"].scope.own(name); b != nil {
		return b.value
	}
	return nil
}

// namedTensors is `pytorch.named`, which finds parameters and states by their names in the state_dict.
func namedTensors(e *evaluator, c *call) Value {
	args := c.match("m", "names")
	m, found := importedModel(args[0]), []Value{}
	for _, name := range e.texts(args[1]) {
		v := m.variableAt(name)
		if v == nil {
			panic(diag.Errorf(args[1].at, "the model has no parameter or state %q", name))
		}
		found = append(found, v)
	}
	return found
}

func importedModel(arg *argument) *instance {
	m, _ := arg.value.(*instance)
	if m == nil || m.imported == nil {
		panic(arg.mustBe("a model from `pytorch.model`"))
	}
	return m
}
