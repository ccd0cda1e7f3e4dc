package eval

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"tc/compiler/internal/builtin"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// A Value is one of:
//
//   - nil, bool, int64, float64, string, flagText, tensor.DType or []Value;
//   - a tensor: a *graph.Node of the current block, a *formula or a *variable;
//   - a *function, *native, *instance, *module, *source, *object or *reduction.
type Value = builtin.Value

// flagText is a string that comes from a --set, or starts with one that does. As a path, it is relative to the
// working directory, and not to the .tl file.
type flagText string

func textOf(v Value) (string, bool) {
	if given, ok := v.(flagText); ok {
		return string(given), true
	}
	s, ok := v.(string)
	return s, ok
}

// typeOf returns a tensor's type.
func typeOf(v Value) (tensor.Type, bool) {
	switch v := v.(type) {
	case *graph.Node:
		return v.Type, true
	case *formula:
		return v.scratchNode.Type, true
	case *variable:
		return v.Computed(), true
	}
	return tensor.Type{}, false
}

func isTensor(v Value) bool {
	_, ok := typeOf(v)
	return ok
}

// intOf converts an int or, as Python does, a bool.
func intOf(v Value) (int64, bool) {
	if b, ok := v.(bool); ok && b {
		return 1, true
	} else if ok {
		return 0, true
	}
	i, ok := v.(int64)
	return i, ok
}

func floatOf(v Value) (float64, bool) {
	if i, ok := intOf(v); ok {
		return float64(i), true
	}
	f, ok := v.(float64)
	return f, ok
}

func isNumber(v Value) bool {
	_, ok := floatOf(v)
	return ok
}

// itemsOf returns the items of a list or a Sequential, or the keys of an object.
func itemsOf(v Value) ([]Value, bool) {
	if m, ok := v.(*instance); ok && m.isSequential() {
		return m.items, true
	}
	if o, ok := v.(*object); ok {
		return o.keys, true
	}
	items, ok := v.([]Value)
	return items, ok
}

// describe returns the phrase for a value in a message: "the int 3", "a tensor f32[2]".
func describe(v Value) string {
	switch v := v.(type) {
	case nil, bool:
		return "`" + show(v) + "`"
	case int64:
		return "the int " + show(v)
	case float64:
		return "the float " + show(v)
	case string, flagText:
		return "the string " + show(v)
	case tensor.DType:
		return "the dtype " + show(v)
	case []Value:
		return "the list " + show(v)
	case *graph.Node, *formula:
		return "a tensor " + show(v)
	case *variable:
		return "a " + v.kindName() + " " + show(v)
	}
	return show(v)
}

// show formats a value briefly: a literal, a tensor's type, or what kind of thing it is.
func show(v Value) string {
	const room = 60 // characters, so that a message stays short
	return formatValue(v, room)
}

// formatValue is show, with lists and strings cut short after about room characters.
func formatValue(v Value, room int) string {
	if t, ok := typeOf(v); ok {
		return t.String()
	}
	switch v := v.(type) {
	case nil:
		return "none"
	case float64:
		return formatFloat(v)
	case string, flagText:
		text, _ := textOf(v)
		if len(text) > room {
			text = strings.ToValidUTF8(text[:room], "") + "..."
		}
		return strconv.Quote(text)
	case []Value:
		var parts []string
		for _, item := range v {
			room -= len(", ")
			if room <= 0 {
				parts = append(parts, "...")
				break
			}
			parts = append(parts, formatValue(item, room))
			room -= len(parts[len(parts)-1])
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case interface{ TypeName() string }:
		return v.TypeName()
	}
	return fmt.Sprint(v)
}

func formatFloat(f float64) string {
	if math.IsInf(f, 0) || math.IsNaN(f) {
		return strings.ToLower(strings.TrimPrefix(fmt.Sprint(f), "+"))
	}
	s := strconv.FormatFloat(f, 'g', -1, 64)
	if !strings.ContainsAny(s, ".e") {
		s += ".0"
	}
	return s
}

// mapLeaves applies replace to each value in v that is not a list, and keeps the structure of the lists.
func (e *evaluator) mapLeaves(v Value, replace func(Value) Value) Value {
	list, ok := v.([]Value)
	if !ok {
		return replace(v)
	}
	e.descend()
	e.spend(len(list))
	mapped := make([]Value, len(list))
	for i, item := range list {
		mapped[i] = e.mapLeaves(item, replace)
	}
	e.depth--
	return mapped
}

// leaves flattens nested lists. Any other value gives a list of one.
func (e *evaluator) leaves(v Value) (all []Value) {
	e.mapLeaves(v, func(leaf Value) Value {
		all = append(all, leaf)
		return nil
	})
	return all
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// joinFirstFew joins names with commas, and counts those that it leaves out.
func joinFirstFew(names []string) string {
	const few = 12
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}
