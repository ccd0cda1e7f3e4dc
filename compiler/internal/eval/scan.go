package eval

import (
	"slices"

	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

func init() { natives["scan"] = &native{"scan", scan} }

const maxScanLength = 1<<31 - 1

// scan is `carry, ys = scan(f, carry, xs)`. It calls f once, and makes a graph.Loop of what that computes.
func scan(e *evaluator, c *call) Value {
	args, b := c.match("f", "carry", "xs = none", "length = none", "reverse = false"), e.currentBlock(c)
	f, xs := args[0], e.tensors(args[2], "`xs`")
	if !isCallable(f.value) {
		panic(diag.Errorf(f.at, "`scan` takes a function first, not %s", describe(f.value)).WithHelp(scanHelp))
	}
	count := e.scanLength(c, xs, args[2], args[3])
	var loop *graph.OpenLoop
	var first, next, y Value
	for start := *args[1]; ; loop.Abandon() {
		first = e.tensors(&start, "`carry`")
		b.Site.Origin = e.originAt(c.at)
		loop = b.OpenLoop(count, args[4].flag(false))
		carry, x := e.mapNodes(first, loop.Carry), e.mapNodes(xs, loop.Slice)
		loop.DrawAnew(c.id)
		next, y = e.iterate(c, f, carry, x)
		next, _ = floated(next, first)
		next = e.tensors(&argument{value: next, at: f.at}, "the carry that the function returns")
		y = e.tensors(&argument{value: y, at: f.at}, "the `y` that the function returns")
		var again bool
		if start.value, again = floated(start.value, next); !again {
			break
		}
	}
	if !e.alike(first, next) {
		panic(diag.Errorf(f.at, "the carry of this `scan` starts as %s, but the function returns %s",
			show(first), show(next)).
			WithHelp("a carry keeps its types and shapes: start it with `zeros` of the shape that it will have"))
	}

	both := []Value{next, y}
	var results []*graph.Node
	e.mapNodes(both, func(n *graph.Node) *graph.Node {
		results = append(results, n)
		return n
	})
	outputs := loop.Close(results, 0)
	stacked := e.mapNodes(both, func(*graph.Node) *graph.Node {
		n := outputs[0]
		outputs = outputs[1:]
		return n
	})
	if e.regions.noGrad {
		return e.detached(b.Builder, stacked, "no_grad")
	}
	return stacked
}

// iterate calls the function of a scan.
func (e *evaluator) iterate(c *call, f *argument, carry, x Value) (next, y Value) {
	outer := e.scanAt
	e.scanAt = e.originAt(c.at).Span
	given := []argument{{value: carry, at: c.at}, {value: x, at: c.at}}
	result := e.invoke(f.value, &call{at: c.at, id: c.id, args: given})
	e.scanAt = outer
	pair, ok := result.([]Value)
	if !ok || len(pair) != 2 {
		panic(diag.Errorf(f.at, "the function of a `scan` must return `carry, y`, not %s", describe(result)).
			WithHelp("write `return carry, none` if there is nothing to stack; several tensors go in a list"))
	}
	return pair[0], pair[1]
}

// floated makes a float of each plain int of a carry that is an f32 tensor in like, as JAX does. So a sum may start
// from 0. It reports whether there was one.
func floated(carry, like Value) (_ Value, changed bool) {
	switch like := like.(type) {
	case *graph.Node:
		if n, isInt := carry.(int64); isInt && like.DType == tensor.F32 {
			return float64(n), true
		}
	case []Value:
		if list, ok := carry.([]Value); ok && len(list) == len(like) {
			list = slices.Clone(list)
			for i := range list {
				var found bool
				list[i], found = floated(list[i], like[i])
				changed = changed || found
			}
			return list, changed
		}
	}
	return carry, false
}

const scanHelp = "write `carry, ys = scan(f, carry, xs)`, where `f(carry, x)` returns `carry, y`"

// tensors converts an argument to nested lists of nodes, in which `none` may stand too.
func (e *evaluator) tensors(arg *argument, what string) Value {
	return e.mapLeaves(arg.value, func(v Value) Value {
		if v == nil {
			return nil
		}
		return e.node(&argument{value: v, at: arg.at}, what)
	})
}

// mapNodes replaces each node of what tensors has returned.
func (e *evaluator) mapNodes(v Value, replace func(*graph.Node) *graph.Node) Value {
	return e.mapLeaves(v, func(v Value) Value {
		if n, ok := v.(*graph.Node); ok {
			return replace(n)
		}
		return v
	})
}

// alike reports whether two results of tensors have the same lists, with nodes of the same types.
func (e *evaluator) alike(a, b Value) bool {
	switch a := a.(type) {
	case *graph.Node:
		n, ok := b.(*graph.Node)
		return ok && n.Equal(a.Type)
	case []Value:
		list, ok := b.([]Value)
		for i := 0; ok && i < min(len(a), len(list)); i++ {
			ok = e.alike(a[i], list[i])
		}
		return ok && len(a) == len(list)
	}
	return b == nil
}

// scanLength is the number of iterations, on which `length` and the first axis of each of xs must agree.
func (e *evaluator) scanLength(c *call, xs Value, given, length *argument) int {
	count, from := length.count(0, -1), "`length` is "+show(length.value)
	e.mapNodes(xs, func(n *graph.Node) *graph.Node {
		switch {
		case n.Rank() == 0:
			panic(diag.Errorf(given.at, "`scan` slices `xs` on the first axis, and %v has none", n.Type).
				WithHelp("the function may read any value outside it, so leave this one out of `xs`"))
		case count < 0:
			count, from = n.Shape[0], "the first of `xs` is "+show(n)
		case count != n.Shape[0]:
			panic(diag.Errorf(given.at, "%s, so `scan` cannot slice %v on its first axis", from, n.Type).
				WithHelp("move the axis of the steps to the front, with `transpose`"))
		}
		return n
	})
	if count < 0 {
		panic(diag.Errorf(c.at, "`scan` needs `xs` or a `length`").WithHelp(scanHelp))
	}
	if count > maxScanLength {
		panic(diag.Errorf(c.at, "this `scan` has %d iterations, more than the limit of %d", count, maxScanLength))
	}
	return count
}

// refuseInScan rejects what may happen only once in a step.
func (e *evaluator) refuseInScan(at diag.Span, what, help string) {
	if e.scanAt.File != nil {
		panic(diag.Errorf(at, "%s is not allowed in the function of a `scan`", what).
			WithNote(e.scanAt, "the `scan` is here").WithHelp("%s", help))
	}
}

// onceHelp is for the functions that give a block its results.
const onceHelp = "return the value from the function, and use what `scan` gives"
