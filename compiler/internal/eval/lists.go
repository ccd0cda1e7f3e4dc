package eval

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"tc/internal/base/diag"
)

// The functions on compile-time values, which follow Python's.

func length(e *evaluator, c *call) Value {
	arg := c.match("xs")[0]
	if t, ok := typeOf(arg.value); ok && len(t.Shape) > 0 {
		return int64(t.Shape[0])
	}
	if text, ok := textOf(arg.value); ok {
		e.spend(len(text) / bytesReadPerStep)
		return int64(utf8.RuneCountInString(text))
	}
	if is[*source](arg.value) {
		panic(diag.Errorf(c.at, "a source's length is not known at compile time, since planning opens no data").
			WithHelp("use a const"))
	}
	return int64(len(e.items(arg.value, arg.at)))
}

func rangeList(e *evaluator, c *call) Value {
	var start, stop int64
	step := int64(1)
	if len(c.args) <= 1 {
		stop = c.match("stop")[0].integer()
	} else {
		args := c.match("start", "stop", "step = 1")
		start, stop = args[0].integer(), args[1].integer()
		if args[2].value != nil {
			step = args[2].integer()
		}
	}
	var n uint64 // the distances may not fit in an int64
	switch {
	case step == 0:
		panic(diag.Errorf(c.at, "the step of a `range` cannot be 0"))
	case step > 0 && start < stop:
		n = (uint64(stop-start)-1)/uint64(step) + 1
	case step < 0 && start > stop:
		n = (uint64(start-stop)-1)/uint64(-step) + 1
	}
	e.reserve(c.at, int(n))
	list := make([]Value, n)
	for i := range list {
		list[i] = start + int64(i)*step
	}
	return list
}

func zip(e *evaluator, c *call) Value {
	lists := make([][]Value, len(c.args))
	n := min(len(lists), 1) * maxLength // the shortest list's length, or 0 if there are no lists
	for i, v := range c.positional() {
		lists[i] = e.items(v, c.args[i].at)
		n = min(n, len(lists[i]))
	}
	e.spend(n * (stepsPerList + len(lists)))
	rows := make([]Value, n)
	for i := range rows {
		row := make([]Value, len(lists))
		for k, list := range lists {
			row[k] = list[i]
		}
		rows[i] = row
	}
	return rows
}

func enumerate(e *evaluator, c *call) Value {
	args := c.match("xs", "start = 0")
	items, start := e.items(args[0].value, args[0].at), int64(0)
	if args[1].value != nil {
		start = args[1].integer()
	}
	e.spend(len(items) * (stepsPerList + 2))
	pairs := make([]Value, len(items))
	for i, item := range items {
		pairs[i] = []Value{start + int64(i), item}
	}
	return pairs
}

func reversed(e *evaluator, c *call) Value {
	arg := c.match("xs")[0]
	items := append([]Value{}, e.items(arg.value, arg.at)...)
	e.spend(len(items))
	slices.Reverse(items)
	return items
}

// numberArgument returns the argument of `int` or `float`, and parses it if it is a string. cast names the function
// to suggest for a tensor.
func numberArgument(c *call, cast string) Value {
	arg := c.match("x")[0]
	const maxNumberText = 100 // bounds the time that parsing takes
	if text, ok := textOf(arg.value); ok && len(text) < maxNumberText {
		if i, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); err == nil {
			return i // which a float64 may not hold
		}
		if f, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil {
			return f
		}
	}
	if !isNumber(arg.value) {
		d := diag.Errorf(c.at, "`%s` takes a number known at compile time, not %s", c.name, describe(arg.value))
		if isTensor(arg.value) {
			d = d.WithHelp("cast a tensor with `%s(x)`", cast)
		}
		panic(d)
	}
	return arg.value
}

func toInt(_ *evaluator, c *call) Value {
	v := numberArgument(c, "i32")
	if i, ok := intOf(v); ok {
		return i
	}
	f := v.(float64)
	if !(math.Abs(f) < math.MaxInt64) {
		panic(diag.Errorf(c.at, "%s does not fit in an int", show(f)))
	}
	return int64(f)
}

func toFloat(_ *evaluator, c *call) Value {
	f, _ := floatOf(numberArgument(c, "f32"))
	return f
}

func toText(_ *evaluator, c *call) Value {
	v := c.match("x")[0].value
	if isText(v) {
		return v
	}
	const maxText = 200 // a longer list is cut short
	return formatValue(v, maxText)
}

// extreme returns `min` or `max`, of several numbers or of one list. An item replaces the best so far if `item
// comparison best` holds.
func extreme(comparison string) func(*evaluator, *call) Value {
	return func(e *evaluator, c *call) Value {
		if slices.ContainsFunc(c.args, func(a argument) bool { return isTensor(a.value) }) {
			panic(diag.Errorf(c.at, "`%s` takes numbers known at compile time, not tensors", c.name).
				WithHelp("%s", tensorHints[c.name]))
		}
		values := c.positional()
		if len(values) == 1 {
			values, _ = values[0].([]Value)
		}
		if len(values) == 0 || slices.ContainsFunc(values, func(v Value) bool { return !isNumber(v) }) {
			panic(diag.Errorf(c.at, "`%s` takes two or more numbers known at compile time, or a list of them", c.name))
		}
		e.spend(len(values))
		best := values[0]
		for _, v := range values[1:] {
			if arithmetic(c.at, comparison, v, best).(bool) {
				best = v
			}
		}
		return best
	}
}

// sum adds the items of a list. For any other arguments it calls the tensor function `sum`.
func sum(e *evaluator, c *call) Value {
	if len(c.args) != 1 || !is[[]Value](c.args[0].value) {
		return e.invoke(tensorFunctions()["sum"], c)
	}
	var total Value = int64(0)
	for i, item := range c.args[0].value.([]Value) {
		e.spend(1)
		if t, _ := typeOf(item); i == 0 && t.DType == f32Scalar.DType {
			total = e.snapshot(item) // saves adding it to 0
		} else {
			total = e.operate(c.at, "+", total, item)
		}
	}
	return total
}

func assert(_ *evaluator, c *call) Value {
	args := c.match("condition", "message = none")
	if truth(args[0].value, args[0].at) {
		return nil
	}
	if args[1].value == nil {
		panic(diag.Errorf(c.at, "assertion failed: %s", args[0].at.Text()))
	}
	panic(diag.Errorf(c.at, "%s", args[1].text()))
}
