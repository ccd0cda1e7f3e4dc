package eval

import (
	"tc/internal/base/diag"
	"tc/internal/ir/graph"
)

// namedParam is `nn.named_param(name, initial = none)`, for a model whose fields' names are computed, as weight_ih_l0
// and weight_ih_l1 are. With an initial value it declares a parameter of the model. Without one it finds it.
func namedParam(e *evaluator, c *call) Value {
	args, owner := c.match("name", "initial = none"), e.frame.scope.owner()
	name := args[0].text()
	if owner == nil {
		panic(diag.Errorf(c.at, "`named_param` is only allowed in a model"))
	}
	switch old := owner.scope.own(name); {
	case args[1].value == nil && old != nil:
		return old.value
	case args[1].value == nil:
		panic(diag.Errorf(args[0].at, "%s has no field `%s`", owner.typeName(), name))
	case old != nil:
		panic(diag.Errorf(args[0].at, "`%s` is already %s", name, describe(old.value)))
	}
	e.requireTopLevel(c.at, "making a parameter")
	v := e.declare(graph.Parameter, name, args[1].value, c.at, args[1].at)
	owner.scope.put(name, v, declared, c.at)
	e.offerLabel(v, label{owner, name, permanent})
	return v
}
