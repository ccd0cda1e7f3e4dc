// Package builtin turns the language's tensor functions, operators and indexing into graph nodes.
// It checks what the user wrote, so that each mistake has a message in the user's terms.
//
// table.go lists the functions. Each takes a *call, and reads its arguments with the methods in arguments.go.
package builtin

import "tc/internal/ir/graph"

// A Value is an int64, a float64, a bool, a string, nil (none), a []Value, a tensor.DType or a *graph.Node. The
// evaluator replaces parameters and states with nodes that read them, in lists too. Anything else is an error,
// whose message calls the value by its TypeName method.
type Value = any

// A Context is the graph that a call adds to, and what the call needs from the evaluator.
type Context struct {
	*graph.Builder
	Training bool
	Ranks    int
	// Draw returns a new identity for a random draw each time that it is called.
	Draw func() uint64
	// Warn reports something that is legal but seldom meant.
	Warn func(message, help string)
}

// An Error is a mistake in a call. The evaluator adds the source position. A call may also panic with a
// graph.Misuse, if a tensor exceeds the graph's limits.
type Error struct{ Message, Help string }

func (e *Error) Error() string { return e.Message }

// A Named is an argument given by name.
type Named struct {
	Name  string
	Value Value
}

// A Func is a built-in function. An elementwise one that is given only compile-time numbers returns a number.
type Func func(c *Context, args []Value, named []Named) (Value, error)

// A Subscript is one item between brackets: `...`, a slice, or Value (an int, none or an i32 tensor).
type Subscript struct {
	Ellipsis, IsSlice bool
	Value             Value
	Start, Stop, Step Value // nil where absent
}
