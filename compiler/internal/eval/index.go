package eval

import (
	"slices"

	"tc/compiler/internal/builtin"
	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/lang"
)

// Indexing and slicing, of lists, objects and tensors.

func (e *evaluator) index(x *lang.Index) Value {
	v := e.eval(x.X)
	if isTensor(v) && len(x.Items) > 0 {
		return e.indexTensor(v, x)
	}
	if o, ok := v.(*object); ok && len(x.Items) == 1 {
		key := &argument{name: "key", value: e.eval(x.Items[0]), at: x.Items[0].Span()}
		return o.member(key.text(), key.at)
	}
	items, ok := itemsOf(v)
	if !ok || len(x.Items) != 1 {
		d := diag.Errorf(x.Span(), "%s cannot be indexed", describe(v))
		if ok || isTensor(v) {
			d.Message += " by " + plural(len(x.Items), "item")
		} else if name, isName := x.X.(*lang.Name); isName && dtypes[name.Text] == v && v != nil {
			d = d.WithHelp("a type is only for annotations and `input`; "+
				"make a tensor with `zeros(..., dtype = %s)`", name.Text)
		}
		panic(d)
	}
	if s, ok := x.Items[0].(*lang.Slice); ok {
		part := e.slice(items, s)
		if _, ok := v.(*instance); ok {
			return e.newSequential(part)
		}
		return part
	}
	i := e.position(x.Items[0])
	if i < -len(items) || i >= len(items) {
		panic(diag.Errorf(x.Span(), "index %d is outside a list of %s", i, plural(len(items), "item")))
	}
	return items[(i+len(items))%len(items)]
}

func (e *evaluator) position(x lang.Expr) int {
	return asPosition(e.eval(x), x.Span())
}

func asPosition(v Value, at diag.Span) int {
	i, ok := intOf(v)
	if !ok {
		d := diag.Errorf(at, "a list's index must be an int, not %s", describe(v))
		if isTensor(v) {
			d.Help = "a list is indexed at compile time; `stack(xs)[i]` chooses at run time"
		} else if isNumber(v) {
			d.Help = intHelp
		}
		panic(d)
	}
	return int(i)
}

// slice follows Python's rules.
func (e *evaluator) slice(items []Value, s *lang.Slice) []Value {
	bounds := e.sliceBounds(s)
	n, step := len(items), 1
	if bounds[2] != nil {
		step = max(-n-1, min(asPosition(bounds[2], s.Step.Span()), n+1))
	}
	if step == 0 {
		panic(diag.Errorf(s.Span(), "a slice's step cannot be 0"))
	}
	low, high := 0, n
	ends := [2]int{low, high} // start and stop, which are clamped to [low, high]
	if step < 0 {
		low, high = -1, n-1
		ends = [2]int{high, low}
	}
	for k := range ends {
		if bounds[k] != nil {
			i := asPosition(bounds[k], s.Span())
			if i < 0 {
				i += n
			}
			ends[k] = max(low, min(i, high))
		}
	}
	if step == 1 {
		return slices.Clip(items[ends[0]:max(ends[0], ends[1])])
	}
	part := []Value{}
	for i := ends[0]; (ends[1]-i)*step > 0; i += step {
		part = append(part, items[i])
	}
	e.spend(len(part))
	return part
}

// sliceBounds evaluates a slice's start, stop and step. One that is left out is nil.
func (e *evaluator) sliceBounds(s *lang.Slice) []Value {
	bounds := make([]Value, 3)
	for i, part := range []lang.Expr{s.Start, s.Stop, s.Step} {
		if part != nil {
			bounds[i] = e.eval(part)
		}
	}
	return bounds
}

// indexTensor passes the subscripts to apply as plain values, so that tensors among them are converted to nodes,
// and only then makes builtin.Subscripts of them.
func (e *evaluator) indexTensor(v Value, x *lang.Index) Value {
	args := append(make([]Value, 0, 1+len(x.Items)), v)
	for _, item := range x.Items {
		switch item := item.(type) {
		case *lang.Ellipsis:
			args = append(args, nil)
		case *lang.Slice:
			args = append(args, e.sliceBounds(item))
		default:
			args = append(args, e.eval(item))
		}
	}
	return e.apply(x.Span(), args, func(c *builtin.Context, args []Value) (Value, error) {
		subscripts := make([]builtin.Subscript, len(x.Items))
		for i, arg := range args[1:] {
			switch x.Items[i].(type) {
			case *lang.Ellipsis:
				subscripts[i].Ellipsis = true
			case *lang.Slice:
				bounds := arg.([]Value)
				subscripts[i] = builtin.Subscript{IsSlice: true, Start: bounds[0], Stop: bounds[1], Step: bounds[2]}
			default:
				subscripts[i].Value = arg
			}
		}
		return builtin.Index(c, args[0].(*graph.Node), subscripts)
	})
}
