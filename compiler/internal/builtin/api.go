package builtin

import "tc/internal/graph"

var errPending = &Error{Message: "not written yet"}

// Lookup finds a function of the table "Built-in functions", or a cast (f32, i32, u8, bool). The
// rest of that table is in the prelude, `encode` apart.
func Lookup(name string) (Func, bool) { return nil, false }

// Names lists what Lookup finds.
func Names() []string { return nil }

// Binary applies + - * / // % ** @ == != < <= > >= & or |, where at least one operand is a tensor.
func Binary(c *Context, op string, x, y Value) (Value, error) { return nil, errPending }

// Unary applies - + or ~ to a tensor.
func Unary(c *Context, op string, x *graph.Node) (Value, error) { return nil, errPending }

// Index is x[subscripts].
func Index(c *Context, x *graph.Node, subscripts []Subscript) (Value, error) { return nil, errPending }

// Attribute is x.shape, x.ndim, x.dtype or x.T. For any other name it returns false.
func Attribute(c *Context, x *graph.Node, name string) (Value, bool, error) {
	return nil, false, errPending
}

// Tensor makes a tensor of a number or a bool (f32, i32 or bool), and leaves a tensor as it is.
func Tensor(c *Context, v Value) (*graph.Node, error) { return nil, errPending }
