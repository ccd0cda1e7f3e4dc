package eval

// A copier makes a deep copy of a model, with new variables. It also copies all that refers to the old variables:
// fields, formulas and functions. Its maps go from each original to its copy.
type copier struct {
	*evaluator
	inside    map[*instance]bool // the instances to copy; any other is shared with the original
	variables map[*variable]*variable
	instances map[*instance]*instance
	scopes    map[*scope]*scope
	recipes   map[*recipe]*recipe
	made      []*instance // the originals, in the order of their copying
}

// copyModel is `copy`.
func copyModel(e *evaluator, c *call) Value {
	original := e.modelArgument(c, c.match("m")[0])
	e.requireTopLevel(c.at, "`copy`")
	held, inside := e.variablesIn(original)
	k := &copier{
		evaluator: e,
		inside:    inside,
		variables: map[*variable]*variable{},
		instances: map[*instance]*instance{},
		scopes:    map[*scope]*scope{},
		recipes:   map[*recipe]*recipe{},
	}
	for _, h := range held {
		v := e.newVariable(h.Kind, h.Type, e.originAt(c.at))
		k.variables[h.variable], v.storedAt, v.frozen = v, h.storedAt, h.frozen
		e.initializers = append(e.initializers, initializer{v, h.variable})
	}
	result := k.value(original)

	// What was named inside the model keeps its path within the copy. The copies of what it shared with other
	// models start unnamed, and nameMembers names them after the fields that hold them.
	for _, h := range held {
		k.variables[h.variable].label = k.label(h.label)
	}
	for _, m := range k.made {
		k.instances[m].label = k.label(m.label)
	}
	if m, ok := result.(*instance); ok {
		m.label = label{key: m.typeName()}
	}
	for _, m := range k.made {
		e.nameMembers(k.instances[m])
	}
	return result
}

func (k *copier) label(l label) label {
	if parent := k.instances[l.parent]; parent != nil {
		return label{parent, l.key, l.priority}
	}
	return label{key: l.key}
}

func (k *copier) value(v Value) Value {
	k.descend()
	defer func() { k.depth-- }()
	switch v := v.(type) {
	case []Value:
		return k.mapLeaves(v, k.value)
	case *variable:
		if copied := k.variables[v]; copied != nil {
			return copied
		}
	case *instance:
		return k.instance(v)
	case *function:
		return &function{v.decl, k.scope(v.scope)}
	case *formula:
		if v.recipe.dependencies&usesVariables != 0 {
			return &formula{scratchNode: v.scratchNode, recipe: k.recipe(v.recipe), result: v.result}
		}
	}
	return v
}

func (k *copier) instance(m *instance) *instance {
	if !k.inside[m] {
		return m
	}
	if k.instances[m] == nil {
		copied := &instance{class: m.class, imported: m.imported}
		k.instances[m], k.made = copied, append(k.made, m)
		copied.items, copied.scope = k.value(m.items).([]Value), k.scope(m.scope)
	}
	return k.instances[m]
}

func (k *copier) scope(s *scope) *scope {
	if s == nil || s.kind == moduleScope || s.instance != nil && !k.inside[s.instance] {
		return s
	}
	if k.scopes[s] == nil {
		copied := &scope{kind: s.kind, module: s.module}
		k.scopes[s] = copied
		copied.parent, copied.instance = k.scope(s.parent), k.instance(s.instance)
		for _, b := range s.ordered {
			copied.put(b.name, k.value(b.value), b.kind, b.span)
		}
	}
	return k.scopes[s]
}

// recipe copies a recipe, with a new id so that the copy draws its own random numbers.
func (k *copier) recipe(r *recipe) *recipe {
	if k.recipes[r] == nil {
		copied := *r
		copied.args, copied.id = k.value(r.args).([]Value), mix(r.id, uint64(len(k.evaluator.variables)))
		k.recipes[r] = &copied
	}
	return k.recipes[r]
}
