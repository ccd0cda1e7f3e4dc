package builtin

import (
	"fmt"
	"strconv"
	"strings"

	"tc/internal/ir/tensor"
)

// mistake makes an error for a built-in to panic with.
func mistake(format string, args ...any) *Error { return &Error{Message: fmt.Sprintf(format, args...)} }

func (e *Error) withHelp(format string, args ...any) *Error {
	e.Help = fmt.Sprintf(format, args...)
	return e
}

// catch, when deferred, turns a panic with an *Error into the function's result.
func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case *Error:
		*err = r
	default:
		panic(r)
	}
}

// plural returns, for example, "1 item" or "3 axes".
func plural(n int, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case noun == "axis":
		return fmt.Sprintf("%d axes", n)
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// describe returns the phrase for a value in an error message.
func describe(v Value) string {
	switch v := v.(type) {
	case nil:
		return "none"
	case node:
		return v.Type.String()
	case string:
		return "the string " + strconv.Quote(v)
	case float64:
		text := strconv.FormatFloat(v, 'g', -1, 64)
		if !strings.ContainsAny(text, ".eIN") {
			text += ".0"
		}
		return strings.ToLower(strings.TrimPrefix(text, "+"))
	case int64, bool:
		return fmt.Sprint(v)
	case []Value:
		return "a list of " + plural(len(v), "item")
	case tensor.DType:
		return "the dtype " + v.String()
	case interface{ TypeName() string }:
		return v.TypeName()
	}
	return "something else"
}
