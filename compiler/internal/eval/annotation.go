package eval

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"tc/internal/base/diag"
	"tc/internal/ir/tensor"
	"tc/lang"
)

// Type annotations, such as `x: f32[B, ..., D]` or `n: int`, which are checked when a function is called.

var (
	dtypes    = map[string]Value{"f32": tensor.F32, "i32": tensor.I32, "u8": tensor.U8, "bool": tensor.Bool}
	f32Scalar = tensor.Type{DType: tensor.F32}
)

// plainTypes are the annotations of compile-time values.
var plainTypes = map[string]func(Value) bool{
	"int":    is[int64],
	"float":  func(v Value) bool { return is[int64](v) || is[float64](v) },
	"bool":   is[bool],
	"string": isText,
	"str":    isText,
	"list":   is[[]Value],
}

func is[T any](v Value) bool {
	_, ok := v.(T)
	return ok
}

func isText(v Value) bool { return is[string](v) || is[flagText](v) }

// axesOf returns the axis that each item of a shape annotation describes, or -1 for `...`. fits is false if the
// annotation cannot describe a tensor of this rank.
func axesOf(items []lang.Expr, rank int) (axes []int, fits bool) {
	isEllipsis := func(x lang.Expr) bool { return is[*lang.Ellipsis](x) }
	dots := slices.IndexFunc(items, isEllipsis)
	if dots >= 0 && slices.ContainsFunc(items[dots+1:], isEllipsis) {
		panic(diag.Errorf(items[dots].Span(), "a shape has at most one `...`"))
	}
	if dots < 0 && len(items) != rank || len(items)-1 > rank {
		return nil, false
	}
	axes = make([]int, len(items))
	for i := range axes {
		switch {
		case i == dots:
			axes[i] = -1
		case dots >= 0 && i > dots:
			axes[i] = rank - len(items) + i
		default:
			axes[i] = i
		}
	}
	return axes, true
}

// bindSizes gives each unbound capitalised name of an annotation the size of its axis.
func (e *evaluator) bindSizes(annotation lang.Expr, v Value) {
	shaped, ok := annotation.(*lang.Index)
	t, isTensor := typeOf(v)
	if !ok || !isTensor {
		return
	}
	axes, _ := axesOf(shaped.Items, len(t.Shape))
	for i, axis := range axes {
		if item := shaped.Items[i]; e.isNewSize(item) {
			e.bind(item.(*lang.Name), int64(t.Shape[axis]), argumentName)
		}
	}
}

// isNewSize reports whether an item of a shape is a capitalised name that is not yet bound.
func (e *evaluator) isNewSize(item lang.Expr) bool {
	name, ok := item.(*lang.Name)
	if !ok {
		return false
	}
	first, _ := utf8.DecodeRuneInString(name.Text)
	b, _ := e.frame.scope.find(name.Text)
	return unicode.IsUpper(first) && b == nil
}

// checkType panics unless v matches an annotation. The error points to `at`, and calls the value `what`.
func (e *evaluator) checkType(annotation lang.Expr, v Value, at diag.Span, what string) {
	mismatch := func(want string) *diag.Diagnostic {
		d := diag.Errorf(at, "%s must be %s, not %s", what, want, describe(v))
		if annotation.Span().Line != at.Line || annotation.Span().File != at.File {
			d = d.WithNote(annotation.Span(), "as declared here")
		}
		return d
	}
	written := annotation.Span().Text()
	switch a := annotation.(type) {
	case *lang.List:
		items, ok := v.([]Value)
		if !ok || len(items) != len(a.Items) {
			panic(mismatch(written))
		}
		for i, item := range items {
			e.checkType(a.Items[i], item, at, fmt.Sprintf("item %d of %s", i, what))
		}
	case *lang.Index:
		e.checkShape(a, v, mismatch)
	default:
		t, isTensor := typeOf(v)
		holds, isPlain := plainTypes[written]
		if isPlain && holds(v) {
			return
		}
		// `bool` is also an element type, so it accepts a bool tensor too.
		if isPlain && written != "bool" || e.elementType(annotation) != t.DType || !isTensor {
			d := mismatch(written)
			if written == "int" && is[float64](v) {
				d.Help = intHelp
			}
			panic(d)
		}
	}
}

// checkShape is checkType for an annotation with a shape.
func (e *evaluator) checkShape(a *lang.Index, v Value, mismatch func(want string) *diag.Diagnostic) {
	dtype := e.elementType(a.X)
	t, isTensor := typeOf(v)
	axes, fits := axesOf(a.Items, len(t.Shape))
	if !isTensor || !fits {
		panic(mismatch(a.Span().Text()))
	}
	e.bindSizes(a, v)
	var wrong []string
	for i, axis := range axes {
		item := a.Items[i]
		if axis < 0 || item.Span().Text() == "_" {
			continue
		}
		if size := e.size(item); size != t.Shape[axis] && is[*lang.Int](item) {
			wrong = append(wrong, fmt.Sprintf("axis %d has size %d, not %d", axis, t.Shape[axis], size))
		} else if size != t.Shape[axis] {
			wrong = append(wrong,
				fmt.Sprintf("axis %d has size %d, and `%s` is %d", axis, t.Shape[axis], item.Span().Text(), size))
		}
	}
	if wrong != nil {
		panic(mismatch(e.resolved(dtype, a)).WithNote(diag.Span{}, "%s", strings.Join(wrong, "; ")))
	}
	if t.DType != dtype {
		panic(mismatch(a.Span().Text()).WithHelp("cast it with `%v(x)`", dtype))
	}
}

// resolved formats a shape annotation with numbers in place of its names.
func (e *evaluator) resolved(dtype tensor.DType, a *lang.Index) string {
	sizes := make([]string, len(a.Items))
	for i, item := range a.Items {
		sizes[i] = item.Span().Text()
		if sizes[i] != "_" && sizes[i] != "..." {
			sizes[i] = fmt.Sprint(e.size(item))
		}
	}
	return dtype.String() + "[" + strings.Join(sizes, ", ") + "]"
}

func (e *evaluator) elementType(x lang.Expr) tensor.DType {
	if v, ok := dtypes[x.Span().Text()]; ok {
		return v.(tensor.DType)
	}
	var v Value
	if e.try(func() { v = e.eval(x) }) != nil || !is[tensor.DType](v) {
		panic(diag.Errorf(x.Span(), "`%s` is not a type of tensor", x.Span().Text()).
			WithHelp("write f32, i32, u8 or bool with a shape, as in `f32[B, 64]` or `i32[...]`; " +
				"other values are `int`, `float`, `bool`, `string` or `list`"))
	}
	return v.(tensor.DType)
}

func (e *evaluator) size(x lang.Expr) int {
	v := e.eval(x)
	if n, ok := v.(int64); ok && n >= 0 {
		return int(n)
	}
	d := diag.Errorf(x.Span(), "a size must be an int that is not negative, not %s", describe(v))
	if is[float64](v) {
		d.Help = intHelp
	}
	panic(d)
}
