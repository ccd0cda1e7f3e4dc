// Package builtin is the language's tensor functions, operators and indexing, as graph nodes.
// It checks what the user wrote, so that each mistake has a message in the user's terms.
package builtin

import "tc/internal/ir/graph"

// A Value is an int64, a float64, a bool, a string, nil (none), a []Value, a tensor.DType or a
// *graph.Node. The evaluator reads parameters and states, in lists too, before it passes them.
// Anything else is refused, by the name that its TypeName method gives.
type Value = any

// A Context is what a call may know of its place in the program.
type Context struct {
	*graph.Builder
	Training bool
	// Draw returns the identity of a random call, and another each time it is called.
	Draw func() uint64
	// Warn reports something that is legal but seldom meant.
	Warn func(message, help string)
}

// An Error is a mistake in a call. The evaluator adds the place. A call may also panic with a
// graph.Misuse, for a tensor over the limits.
type Error struct{ Message, Help string }

func (e *Error) Error() string { return e.Message }

// A Named is an argument given by name.
type Named struct {
	Name  string
	Value Value
}

// A Func is a built-in function. Elementwise ones fold on compile-time numbers.
type Func func(c *Context, args []Value, named []Named) (Value, error)

// A Subscript is one item between brackets: `...`, a slice, or Value (an int, none or an i32 tensor).
type Subscript struct {
	Ellipsis, IsSlice bool
	Value             Value
	Start, Stop, Step Value // nil where absent
}
