package eval

import (
	"cmp"

	"tc/lang"
)

func init() { natives["print"] = &native{"print", printTensors} }

// printTensors is `print(name = tensor, ...)`. An argument without a name is called what is written there.
func printTensors(e *evaluator, c *call) Value {
	b := e.currentBlock(c)
	for _, arg := range c.args {
		name := cmp.Or(arg.name, arg.at.Text())
		b.Summarize(name, e.node(&arg, "what `print` shows"))
	}
	return nil
}

// isPrint reports whether a call is of the built-in `print`, in a file that has no function of that name.
func (u *unit) isPrint(c *lang.Call) bool {
	name, ok := c.Func.(*lang.Name)
	return ok && name.Text == "print" && !u.ownsPrint
}
