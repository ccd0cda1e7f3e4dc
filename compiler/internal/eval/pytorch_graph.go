package eval

// This file runs an exported graph, one node at a time. Each result must have the type that PyTorch recorded for it.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tc/compiler/internal/builtin"
	"tc/internal/base/diag"
	"tc/internal/format/pt2"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// An exportRun is one call of an imported model.
type exportRun struct {
	*evaluator
	*export
	model  *instance
	call   *call
	sizes  pt2.Bindings
	inputs cells

	caller  *graph.Origin // the call of the model
	outer   regions       // of that call
	current *pt2.Node
	count   uint64 // of the nodes so far, which identifies their random draws
}

// cells are the values of one graph.
type cells map[pt2.Name]*cell

func (e *evaluator) newExportRun(m *instance, x *export, c *call) *exportRun {
	return &exportRun{
		evaluator: e, export: x, model: m, call: c, sizes: pt2.Bindings{}, inputs: cells{}, outer: e.regions,
	}
}

// results runs the graph, whose arguments must be bound.
func (r *exportRun) results() []Value {
	r.checkGuards()
	r.bindTensors()
	frame := r.enter(r.call, r.frame.scope)
	if r.caller = frame.origin; r.call.name == "forward" {
		frame.receiver = r.model
	} else {
		frame.call = nil // a note on `on_examples` would say nothing about the user's code
	}
	warnings := len(r.warnings)
	defer r.noteOperator()
	r.runGraph(r.Graph, r.inputs)
	results := make([]Value, len(r.Outputs))
	for i, output := range r.Outputs {
		results[i] = r.snapshot(r.valueOf(output.Value, r.inputs))
	}
	for _, mutation := range r.Mutations {
		r.write(r.cellOf(mutation[0].Value, r.inputs), r.valueOf(mutation[1].Value, r.inputs))
	}
	r.current, r.warnings = nil, r.warnings[:warnings] // the built-ins' warnings are about slips in writing .tl
	r.leave()
	return results
}

// noteOperator, when deferred, adds to a mistake the operator that was running and its module.
func (r *exportRun) noteOperator() {
	if r.current == nil {
		return
	}
	mistake := recover()
	if misuse, ok := mistake.(graph.Misuse); ok {
		mistake = diag.Errorf(r.at, "%s", string(misuse))
	}
	if d, ok := mistake.(*diag.Diagnostic); ok {
		target := strings.TrimPrefix(r.current.Target, "torch.ops.")
		mistake = d.WithNote(diag.Span{}, "the operator is %s%s", target, inModule(r.pathOf(r.current)))
	}
	panic(mistake)
}

// pathOf is the model's path, followed by that of a node's module.
func (r *exportRun) pathOf(n *pt2.Node) string {
	inner := strings.TrimPrefix(n.Module()+".", r.model.imported.prefix)
	return strings.TrimRight(r.evaluator.pathOf(r.model)+"."+inner, ".")
}

// unnamedTensor is in the name that export makes up for a tensor outside the model. Its number means nothing in
// another export.
const unnamedTensor = "lifted_tensor_"

// bindTensors gives the graph the model's variables, and its own constants.
func (r *exportRun) bindTensors() {
	isVariable, shared := map[*pt2.Tensor]bool{}, map[any]*cell{}
	for _, t := range r.lasting() {
		isVariable[t] = true
	}
	for _, t := range r.Tensors {
		first := cmp.Or(t.TiedTo, t)
		var identity any = first
		c := &cell{constant: first.Values}
		v := r.model.variableAt(strings.TrimPrefix(t.Name, r.model.imported.prefix))
		// This export may only read a buffer that the one for training changes.
		if isVariable[t] || v != nil && !strings.Contains(t.Name, unnamedTensor) {
			if v == nil || !slices.Equal(v.Shape, t.Example()) {
				panic(diag.Errorf(r.call.at, "%s is not an export of the same model as %s, which has no %s of shape %v",
					r.file, r.model.imported.training.file, t.Name, t.Example()))
			}
			identity, c = v, &cell{value: v}
		}
		shared[identity] = cmp.Or(shared[identity], c)
		r.inputs[t.Input] = shared[identity]
	}
}

func (r *exportRun) runGraph(g *pt2.Graph, values cells) {
	for _, n := range g.Nodes {
		r.spend(stepsPerCall)
		r.count++
		r.moveTo(n)
		var results []*cell
		if op := r.operators[n]; op.function == nil {
			results = r.runRegion(n, op, values)
		} else {
			results = r.runOperator(g, n, op, values)
		}
		outputs := pt2.Leaves(n.Outputs...)
		if len(results) != len(outputs) && slices.ContainsFunc(outputs, is[pt2.Name]) {
			panic(diag.Errorf(r.at, "this gives %s, where PyTorch has %d", plural(len(results), "value"), len(outputs)))
		}
		for i, output := range outputs {
			if name, ok := output.(pt2.Name); ok {
				values[name] = results[i]
			}
		}
	}
}

// moveTo attributes what follows to a node's Python lines and its module.
func (r *exportRun) moveTo(n *pt2.Node) {
	f := r.frame
	r.current, r.at = n, lineOf(n, r.call.at)
	f.path, f.origin, f.library = r.pathOf(n), r.caller, nil
	for _, line := range n.Lines[:max(len(n.Lines)-1, 0)] {
		f.origin = &graph.Origin{Span: line, Path: f.path, Caller: f.origin}
	}
}

// runRegion runs a `with torch.no_grad()` or a `with torch.autocast()`. Its inputs are its options, its graph and
// that graph's inputs.
func (r *exportRun) runRegion(n *pt2.Node, op *operator, values cells) (results []*cell) {
	position, flag := 1, 0
	if op.name == autocastRegion {
		position, flag = 4, 2
	}
	var g *pt2.Graph
	if position < len(n.Inputs) {
		g, _ = n.Inputs[position].Arg.Value.(*pt2.Graph)
	}
	if g == nil || len(g.Inputs) != len(n.Inputs)-position-1 {
		panic(r.errDamaged("a region does not match its graph"))
	}
	inner := cells{}
	for i, input := range g.Inputs {
		if name, ok := input.Value.(pt2.Name); ok {
			inner[name] = r.cellOf(n.Inputs[position+1+i].Arg.Value, values)
		}
	}
	before, regions, enabled := r.regions, r.regions, n.Inputs[flag].Arg.Value == true
	if op.name == gradRegion {
		regions.noGrad = r.outer.noGrad || !enabled
	} else {
		regions.full = r.outer.full || !enabled
	}
	r.setRegions(regions)
	r.runGraph(g, inner)
	r.setRegions(before)
	for _, output := range pt2.Leaves(g.Outputs...) {
		results = append(results, r.cellOf(output, inner))
	}
	return results
}

func (r *exportRun) runOperator(g *pt2.Graph, n *pt2.Node, op *operator, values cells) (results []*cell) {
	at := r.at
	c := &call{at: at, id: mix(r.call.id, r.count)}
	for i, in := range n.Inputs {
		if op.arguments[i] != skipped {
			c.args = append(c.args, argument{op.arguments[i], r.valueOf(in.Arg.Value, values), at})
		}
	}
	var source *pt2.Meta // of the first argument
	if len(n.Inputs) > 0 {
		source = metaOf(g, n.Inputs[0].Arg.Value)
	}
	if strings.HasPrefix(op.name, "aten_as_strided") && (source == nil || !source.IsContiguous() ||
		source.Offset.Example != 0) {
		panic(diag.Errorf(at, "`as_strided` is supported only on a contiguous tensor that starts its storage"))
	}
	outputs := pt2.Leaves(n.Outputs...)
	for i, v := range r.leaves(r.invoke(op.function, c)) {
		var meta *pt2.Meta
		if i < len(outputs) {
			meta = metaOf(g, outputs[i])
		}
		result := &cell{value: r.conform(v, meta, at), noGrad: r.regions.noGrad}
		if meta != nil && meta.DType.IsInt64() {
			checkInt64(op, c, result.value)
		}
		if viewed := op.viewed(g, n, i); viewed != nil && len(c.args) > 0 {
			result.view = &view{op: op, call: c, output: i, meta: meta, of: r.cellOf(viewed, values)}
			result.version = result.base().version
		}
		results = append(results, result)
	}
	if op.writes >= 0 && len(results) == 1 {
		target := r.cellOf(n.Inputs[op.writes].Arg.Value, values)
		r.write(target, results[0].value)
		results[0] = target
	}
	return results
}

func metaOf(g *pt2.Graph, v any) *pt2.Meta {
	name, _ := v.(pt2.Name)
	return g.Tensors[name]
}

// conform casts a result to the element type that PyTorch gave it, so that the table need not know the rules of
// promotion, and checks its shape. A result of none is one that the table cannot give: see read.
func (r *exportRun) conform(v Value, meta *pt2.Meta, at diag.Span) Value {
	if meta == nil || v == nil {
		return r.snapshot(v)
	}
	v = r.snapshot(r.tensor(v, at, "the operator's result"))
	t, _ := typeOf(v)
	want := slices.Clone(meta.Example())
	for axis, size := range meta.Sizes {
		if value, known := r.sizes.Value(size); known {
			want[axis] = value
		} else if axis < len(t.Shape) {
			want[axis] = t.Shape[axis]
		}
	}
	if !slices.Equal(withoutOnes(t.Shape), withoutOnes(want)) {
		panic(diag.Errorf(at, "this gives %v, where PyTorch has the shape %v", t, want))
	} else if !slices.Equal(t.Shape, want) { // PyTorch 2.10 gives an LSTM's states one more axis when it exports
		v = r.apply(at, []Value{v}, func(c *builtin.Context, args []Value) (Value, error) {
			return c.Reshape(args[0].(*graph.Node), want), nil
		})
	}
	if dtype, _ := meta.DType.DType(); dtype.Computed() != t.DType {
		return r.invoke(dtype.Computed(), &call{at: at, args: []argument{{value: v, at: at}}})
	}
	return v
}

func withoutOnes(shape tensor.Shape) tensor.Shape {
	return slices.DeleteFunc(slices.Clone(shape), func(size int) bool { return size == 1 })
}

// valueOf converts an argument's value.
func (r *exportRun) valueOf(v any, values cells) Value {
	switch v := v.(type) {
	case pt2.Name:
		return r.read(r.cellOf(v, values))
	case pt2.ScalarType:
		dtype, _ := v.DType()
		return dtype.Computed()
	case []any:
		items := make([]Value, len(v))
		for i, item := range v {
			items[i] = r.valueOf(item, values)
		}
		return items
	case *pt2.Graph, pt2.Unsupported:
		panic(diag.Errorf(r.at, "this takes or gives a function or an object, which tc cannot pass on"))
	}
	return v
}

func (r *exportRun) cellOf(v any, values cells) *cell {
	name, isName := v.(pt2.Name)
	if !isName {
		return &cell{value: r.valueOf(v, values)}
	}
	if values[name] == nil {
		panic(r.errDamaged(fmt.Sprintf("nothing gives %s a value", name)))
	}
	return values[name]
}

func (r *exportRun) errDamaged(how string) *diag.Diagnostic {
	return diag.Errorf(r.call.at, "%s is damaged: %s", r.file, how)
}

// helper calls a function of the table.
func (r *exportRun) helper(name string, values ...Value) Value {
	c := &call{at: r.at}
	for _, v := range values {
		c.args = append(c.args, argument{value: v, at: r.at})
	}
	defer func() { r.at = c.at }()
	return r.invoke(r.pytorchMember(name), c)
}

func isFloat(v Value) bool {
	t, ok := typeOf(v)
	return ok && t.DType == tensor.F32
}
