package eval

// This file gives PyTorch's in-place operators their meaning, in a graph whose values never change. A write to a view
// makes a new value for the tensor that it is a view of. The other views of that tensor are made again when next read.

import (
	"slices"
	"strings"
	"unicode"

	"tc/compiler/internal/builtin"
	"tc/internal/base/diag"
	"tc/internal/format/pt2"
	"tc/internal/ir/tensor"
)

// A cell is one of PyTorch's tensors, or a number.
type cell struct {
	value  Value // a *variable, for a parameter or a buffer
	view   *view // nil unless it shares another cell's memory
	noGrad bool  // it was made without gradients
	// constant becomes the value at the first read, so that its bytes are traced to that line.
	constant *tensor.Tensor
	// version counts the writes to a cell that is not a view. A view has the count that its value is for.
	version int
}

// A view is the call that made a cell from another.
type view struct {
	op     *operator
	call   *call
	output int
	meta   *pt2.Meta // of that output
	of     *cell
}

func (c *cell) base() *cell {
	for c.view != nil {
		c = c.view.of
	}
	return c
}

// mayView returns the argument whose memory one of a node's results may share, or nil.
func (op *operator) mayView(n *pt2.Node, output int) any {
	switch {
	case op.view == neverView || len(n.Inputs) == 0:
		return nil
	case op.view != viewOfEach:
		return n.Inputs[0].Arg.Value
	}
	tensors, _ := givenAs(n, "tensors").([]any)
	if len(tensors) != len(pt2.Leaves(n.Outputs...)) {
		return nil
	}
	return tensors[output]
}

// viewed returns the argument whose memory one of a node's results does share, or nil.
func (op *operator) viewed(g *pt2.Graph, n *pt2.Node, output int) any {
	outputs := pt2.Leaves(n.Outputs...)
	if output >= len(outputs) || isGiven(n, "copy", true) {
		return nil
	}
	viewed := op.mayView(n, output)
	source, result := metaOf(g, viewed), metaOf(g, outputs[output])
	if source == nil || result == nil || op.view == viewIfItCan && !source.SamePlaces(result) {
		return nil
	}
	if equation, ok := givenAs(n, "equation").(string); ok && len(result.Sizes) < len(source.Sizes)-repeats(equation) {
		return nil // it has lost more axes than its diagonals account for, so it is a sum
	}
	return viewed
}

// repeats counts the letters in the term of a one-tensor einsum that have come before.
func repeats(equation string) (count int) {
	term, _, _ := strings.Cut(equation, "->")
	for i, label := range term {
		if unicode.IsLetter(label) && strings.ContainsRune(term[:i], label) {
			count++
		}
	}
	return count
}

// dropsNothing reports whether a dropout is off, and so returns its argument itself.
func dropsNothing(n *pt2.Node) bool { return isGiven(n, "p", 0.0) || isGiven(n, "train", false) }

// isGiven reports whether a node has an argument of that name and value.
func isGiven(n *pt2.Node, name string, value any) bool { return givenAs(n, name) == value }

// givenAs returns a node's argument of that name, or nil.
func givenAs(n *pt2.Node, name string) any {
	for _, in := range n.Inputs {
		if in.Name == name {
			return in.Arg.Value
		}
	}
	return nil
}

// read returns a cell's present value.
func (r *exportRun) read(c *cell) Value {
	if c.view != nil && c.version != c.base().version {
		r.descend()
		before, regions := r.regions, r.regions
		regions.noGrad = c.noGrad
		r.setRegions(regions)
		c.value, c.version = r.conform(r.viewOf(c.view, r.read(c.view.of)), c.view.meta, r.at), c.base().version
		r.setRegions(before)
		r.depth--
	}
	if c.value == nil && c.constant != nil {
		c.value = r.apply(r.at, nil, func(b *builtin.Context, _ []Value) (Value, error) {
			return b.Literal(*c.constant), nil
		})
	}
	if c.value == nil {
		panic(diag.Errorf(r.at, "this uses a result of an operator whose definition does not give it"))
	}
	return c.value
}

// viewOf takes the same view of another value.
func (r *exportRun) viewOf(v *view, source Value) Value {
	again := *v.call
	again.args = slices.Clone(again.args)
	if v.op.view == viewOfEach {
		for i, arg := range again.args {
			if tensors, ok := arg.value.([]Value); ok && v.output < len(tensors) {
				again.args[i].value = slices.Concat(tensors[:v.output], []Value{source}, tensors[v.output+1:])
			}
		}
	} else {
		again.args[0].value = source
	}
	return r.leaves(r.invoke(v.op.function, &again))[v.output]
}

// write gives a cell a new value, and through it the cells that it is a view of.
func (r *exportRun) write(c *cell, value Value) {
	noGrad := r.regions.noGrad
	for ; c.view != nil; c = c.view.of {
		noGrad = noGrad || c.view.op.name == "aten_detach"
		value = r.writtenThrough(c.view, value)
	}
	c.version++
	v, isVariable := c.value.(*variable)
	switch {
	case isVariable && v.key == "num_batches_tracked" && !r.training(): // its batch norm follows `training`
	case isVariable:
		r.helper("assign", v, value)
	case noGrad && !c.noGrad && isFloat(value):
		// Autograd does not see this write, so the gradient goes on to the old value.
		before := r.regions
		r.setRegions(r.outer)
		c.value = r.helper("with_gradient_of", c.value, value)
		r.setRegions(before)
	default:
		c.value, c.noGrad = value, c.noGrad && noGrad
	}
}

// writtenThrough is the value of a view's source, after a write to the view.
func (r *exportRun) writtenThrough(v *view, value Value) Value {
	old := r.read(v.of)
	if v.op.view == viewIfItCan || v.op.name == "aten_detach" {
		return r.helper("aten_reshape_as", value, old)
	}
	if inverse := r.pytorchMember("undo_" + strings.TrimPrefix(v.op.name, "aten_")); inverse != nil {
		c := *v.call
		c.args = slices.Insert(slices.Clone(c.args), 1, argument{value: value, at: c.at})
		c.args[0].value = old
		return r.invoke(inverse, &c)
	}
	return r.helper("put", old, r.viewOf(v, r.helper("places", old)), value)
}

// changedInputs finds the inputs of the graph that it may write to.
func (x *export) changedInputs() map[pt2.Name]bool {
	changed, sourceOf := map[pt2.Name]bool{}, map[any]any{}
	mark := func(v any) {
		for name, ok := v.(pt2.Name); ok && !changed[name]; name, ok = sourceOf[name].(pt2.Name) {
			changed[name] = true
		}
	}
	x.Graph.Walk(func(_ *pt2.Graph, n *pt2.Node) {
		op := x.operators[n]
		if op.writes >= 0 {
			mark(n.Inputs[op.writes].Arg.Value)
		}
		learns := isGiven(n, "training", true) || isGiven(n, "use_input_stats", true)
		for _, in := range n.Inputs {
			if learns && (in.Name == "running_mean" || in.Name == "running_var") {
				mark(in.Arg.Value)
			}
		}
		for i, output := range pt2.Leaves(n.Outputs...) {
			if source := op.mayView(n, i); source != nil {
				sourceOf[output] = source
			}
		}
	})
	for _, mutation := range x.Mutations {
		mark(mutation[0].Value)
	}
	return changed
}
