package eval

import (
	"tc/internal/base/diag"
	"tc/lang"
)

// A scope holds the names of a module, an instance, a call, a block or a comprehension.
type scope struct {
	parent   *scope
	kind     scopeKind
	instance *instance // of an instanceScope
	module   *module
	ordered  []*binding
	index    map[string]*binding // nil until there are too many names for a linear search
}

type scopeKind uint8

const (
	localScope scopeKind = iota
	moduleScope
	instanceScope
	blockScope
)

type binding struct {
	name  string
	value Value
	kind  bindingKind
	span  diag.Span
	// unread is set when an argument that held a variable is assigned to, until the name is read. See warnUnread.
	unread bool
}

// A bindingKind says what bound a name last.
type bindingKind uint8

const (
	assigned bindingKind = iota // `=`
	declared                    // `param` or `state`
	constant
	definition // `fn`, `model` and the like, and `import`
	argumentName
	loopName         // while its loop runs
	finishedLoopName // after it
)

func (s *scope) child(kind scopeKind) *scope { return &scope{parent: s, kind: kind, module: s.module} }

// own finds a name in this scope alone, and not in its parents.
func (s *scope) own(name string) *binding {
	if s.index != nil {
		return s.index[name]
	}
	for _, b := range s.ordered {
		if b.name == name {
			return b
		}
	}
	return nil
}

// find returns the innermost binding of a name, and the scope that has it.
func (s *scope) find(name string) (*binding, *scope) {
	for ; s != nil; s = s.parent {
		if b := s.own(name); b != nil {
			return b, s
		}
	}
	return nil, nil
}

func (s *scope) put(name string, v Value, kind bindingKind, at diag.Span) *binding {
	const maxLinearSearch = 12 // names; a larger scope gets a map
	b := s.own(name)
	if b == nil {
		b = &binding{name: name}
		s.ordered = append(s.ordered, b)
		if s.index != nil {
			s.index[name] = b
		} else if len(s.ordered) > maxLinearSearch {
			s.index = map[string]*binding{}
			for _, b := range s.ordered {
				s.index[b.name] = b
			}
		}
	}
	b.value, b.kind, b.span = v, kind, at
	return b
}

// isMember reports whether a name of an instance or a module can be reached from outside.
func (b *binding) isMember() bool { return b.kind != loopName && b.kind != finishedLoopName }

func (s *scope) members() (names []string) {
	for _, b := range s.ordered {
		if b.isMember() {
			names = append(names, b.name)
		}
	}
	return names
}

// owner is the instance in whose body s lies, if any.
func (s *scope) owner() *instance {
	for ; s != nil; s = s.parent {
		if s.instance != nil {
			return s.instance
		}
	}
	return nil
}

// bind gives a name a value in the current scope. It rejects binding a const, a parameter or a state again, and a
// local name that would hide a model's field.
func (e *evaluator) bind(name *lang.Name, v Value, kind bindingKind) *binding {
	s, at := e.frame.scope, name.Span()
	old, home := s.find(name.Text)
	switch {
	case old == nil || old.span == at:
	case home == s && old.kind == constant:
		panic(diag.Errorf(at, "the const `%s` cannot be bound again", name.Text).
			WithNote(old.span, "it is declared here").WithHelp("choose another name"))
	case home == s && old.kind == declared:
		panic(diag.Errorf(at, "`%s` is already %s", name.Text, describe(old.value)).
			WithNote(old.span, "it is declared here").WithHelp("choose another name"))
	case s.kind == localScope && home.kind == instanceScope && (old.kind == assigned || old.kind == declared):
		panic(diag.Errorf(at, "`%s` would hide a field of %s", name.Text, home.instance.typeName()).
			WithNote(old.span, "the field is bound here").
			WithHelp("choose another name; " +
				"for a value that changes from step to step, declare a `state` and use `set`"))
	}
	e.observe(at, at, v)
	return s.put(name.Text, v, kind, at)
}

// lookup evaluates a name.
func (e *evaluator) lookup(name *lang.Name) Value {
	if b, _ := e.frame.scope.find(name.Text); b != nil {
		b.unread = false
		e.observe(name.Span(), b.span, b.value)
		return b.value
	}
	v, ok := e.global(name.Text, name.Span())
	if !ok {
		panic(e.errUnknownName(name))
	}
	e.observe(name.Span(), diag.Span{}, v)
	return v
}
