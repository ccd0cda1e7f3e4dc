package eval

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tc/internal/base/diag"
	"tc/internal/ir/graph"
)

// A variable's name, such as `net.blocks.0.weight`, comes from the names that the program binds. A value exists
// before it is bound, so each variable and instance has a label, which the first binding fills in. The full name is
// the chain of labels up to the top level.

// A label is the last part of the path of a variable, an instance or a random formula.
type label struct {
	parent   *instance // nil at top level
	key      string    // such as "weight" or "blocks.0"
	priority namePriority
}

// A namePriority ranks labels: only a label of a higher priority replaces another.
type namePriority uint8

const (
	unnamed namePriority = iota // the key is only a fallback, such as the model's type
	// provisional is a name bound directly inside a loop. The next iteration binds it to another value, so the name
	// of a list that collects the values may replace it.
	provisional
	permanent
)

func (l *label) isNamed() bool { return l.priority != unnamed }

// isWithin reports whether m is on the label's path.
func (l *label) isWithin(m *instance) bool {
	for p := l.parent; p != nil; p = p.parent {
		if p == m {
			return true
		}
	}
	return false
}

func (l *label) path() string { return l.pathFrom(nil) }

// pathFrom joins the keys from just below root, or from the top level if root is nil, down to l.
func (l *label) pathFrom(root *instance) string {
	keys := []string{l.key}
	for p := l.parent; p != root; p = p.parent {
		keys = append(keys, p.key)
	}
	slices.Reverse(keys)
	return strings.Join(keys, ".")
}

// root is the first key of the path as an expression, such as `layers[0]`, or "" if it is only a fallback.
func (l *label) root() string {
	for l.parent != nil {
		l = &l.parent.label
	}
	if !l.isNamed() {
		return ""
	}
	return position.ReplaceAllString(l.key, "[$1]")
}

var position = regexp.MustCompile(`\.(\d+)`)

// pathOf is m.path, cached until any label changes.
func (e *evaluator) pathOf(m *instance) string {
	if m.cachedPath == "" || m.cachedAt != e.labelVersion {
		m.cachedPath, m.cachedAt = m.path(), e.labelVersion
		e.spend(len(m.cachedPath) / pathBytesPerStep)
	}
	return m.cachedPath
}

// nameAfter offers v the name that it has just been bound to, if that is a top-level name or a field.
func (e *evaluator) nameAfter(name string, v Value) {
	s := e.frame.scope
	if s.kind != moduleScope && s.kind != instanceScope {
		return
	}
	if s.kind == moduleScope && s.module.name != "" {
		name = s.module.name + "." + name
	}
	priority := permanent
	if e.frame.loops > 0 && !is[[]Value](v) {
		priority = provisional
	}
	e.offerLabel(v, label{s.instance, name, priority})
}

// offerLabel gives v the label l, unless it has one of the same or a higher priority. For a list, it offers each
// item the label with its index appended.
func (e *evaluator) offerLabel(v Value, l label) {
	if list, ok := v.([]Value); ok {
		e.descend()
		e.spend(len(list) / labelChecksPerStep)
		for i, item := range list {
			if is[[]Value](item) || e.replaceableLabel(item, l) != nil {
				e.offerLabel(item, label{l.parent, l.key + "." + strconv.Itoa(i), l.priority})
			}
		}
		e.spend(len(l.key) / bytesCopiedPerStep)
		e.depth--
		return
	}
	old := e.replaceableLabel(v, l)
	if old == nil {
		return
	}
	if m, ok := v.(*instance); ok && l.isWithin(m) {
		return // the path would be a cycle
	}
	*old = l
	e.labelVersion++
	if f, ok := v.(*formula); ok {
		// A named random formula is drawn once, so what is computed from it no longer counts as random.
		e.scratch.known[f.scratchNode] = 0
	}
}

// replaceableLabel returns v's label, if l may replace it.
func (e *evaluator) replaceableLabel(v Value, l label) *label {
	if old := e.labelOf(v); old != nil && old.priority < l.priority {
		return old
	}
	return nil
}

// labelOf returns v's label, or nil for a value that cannot have one.
func (e *evaluator) labelOf(v Value) *label {
	switch v := v.(type) {
	case *instance:
		return &v.label
	case *variable:
		return &v.label
	case *formula:
		if v.isNamed() || e.scratch.dependencies(v.scratchNode) == usesDraws {
			return &v.label
		}
	}
	return nil
}

// finalizeLoopNames makes permanent, after the outermost loop, the provisional names that are still bound.
func (e *evaluator) finalizeLoopNames() {
	s := e.frame.scope
	if e.frame.loops > 0 || s.kind != moduleScope && s.kind != instanceScope {
		return
	}
	e.spend(len(s.ordered) / visitsPerStep)
	for _, b := range s.ordered {
		if l := e.labelOf(b.value); l != nil && l.priority == provisional && l.parent == s.instance {
			l.priority = permanent
		}
	}
}

// A heldVariable is a variable, with its path within the model or list that holds it.
type heldVariable struct {
	*variable
	innerPath string
}

// variablesIn lists the variables in v, in the order of their creation. v may be a model, a variable or a list of
// those. It also returns the set of instances in v.
func (e *evaluator) variablesIn(v Value) (held []heldVariable, instances map[*instance]bool) {
	root, _ := v.(*instance)
	instances = map[*instance]bool{}
	seen := map[*variable]bool{}
	var visit func(v Value, path string)
	visit = func(v Value, path string) {
		e.descend()
		e.spend(len(path) / bytesCopiedPerStep)
		switch v := v.(type) {
		case []Value:
			for i, item := range v {
				visit(item, path+"."+strconv.Itoa(i))
			}
		case *variable:
			if !seen[v] {
				seen[v] = true
				if root != nil && v.isWithin(root) {
					path = v.pathFrom(root)
				}
				held = append(held, heldVariable{v, strings.TrimPrefix(path, ".")})
			}
		case *instance:
			if !instances[v] && !v.isOptimizer() {
				instances[v] = true
				for key, member := range v.members {
					visit(member, path+"."+key)
				}
			}
		}
		e.depth--
	}
	visit(v, "")
	slices.SortFunc(held, func(a, b heldVariable) int { return a.number - b.number })
	return held, instances
}

// nameVariables sets each variable's Name and Origin.Path from the current labels. A name that is already taken
// gets a suffix: _2, _3 and so on.
func (e *evaluator) nameVariables() {
	taken := map[string]int{}
	for _, v := range e.variables {
		name := v.path()
		if v.forParam != nil {
			name = v.parent.path() + "." + v.forParam.Name + "." + v.key
		}
		e.spend(1 + len(name)/bytesCopiedPerStep)
		for base := name; taken[name] > 0; name = fmt.Sprintf("%s_%d", base, taken[base]) {
			taken[base]++
		}
		taken[name]++
		v.Name, v.Root = name, v.root()
		if v.parent != nil {
			v.Origin = &graph.Origin{Span: v.Origin.Span, Path: v.parent.path(), Caller: v.Origin.Caller}
		} else if v.Origin.Path == "" && v.Kind != graph.Accumulator {
			v.Origin = &graph.Origin{Span: v.Origin.Span, Path: name, Caller: v.Origin.Caller}
		}
	}
}

// matchGlob reports whether name fits a pattern, in which `*` is any text and `?` any one byte.
func matchGlob(pattern, name string) bool {
	p, n, star, resume := 0, 0, -1, 0 // the last `*` is at star, and matches the name up to resume
	for n < len(name) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			star, resume = p, n
			p++
		case p < len(pattern) && (pattern[p] == '?' || pattern[p] == name[n]):
			p, n = p+1, n+1
		case star >= 0:
			resume++
			p, n = star+1, resume
		default:
			return false
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}

// selected returns the variables that one of an argument's globs matches, by any of the names that
// namesOf gives. A glob that matches nothing is an error.
func (e *evaluator) selected(
	globs *argument, held []heldVariable, namesOf func(heldVariable) []string,
) map[*variable]bool {
	chosen := map[*variable]bool{}
	for _, glob := range e.texts(globs) {
		var all []string
		matches := false
		for _, h := range held {
			names := namesOf(h)
			all = append(all, names[0])
			e.spend(1 + len(glob)*len(names[0])/bytesReadPerStep)
			if slices.ContainsFunc(names, func(name string) bool { return matchGlob(glob, name) }) {
				chosen[h.variable], matches = true, true
			}
		}
		if !matches {
			d := diag.Errorf(globs.at, "%q matches no name", glob).
				WithNote(diag.Span{}, "the names are: %s", joinFirstFew(all))
			if slices.ContainsFunc(all, func(name string) bool { return matchGlob("*"+glob+"*", name) }) {
				panic(d.WithHelp("a glob must match the whole name: write \"*%s*\"", strings.Trim(glob, "*")))
			}
			panic(suggest(d, glob, all, ""))
		}
	}
	return chosen
}
