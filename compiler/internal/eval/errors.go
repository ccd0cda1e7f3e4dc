package eval

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tc/compiler/internal/builtin"
	"tc/internal/base/diag"
	"tc/internal/ir/graph"
)

const (
	maxCallNotes = 8
	maxWarnings  = 100
)

// try runs f, and returns the mistake that stopped it, if any.
func (e *evaluator) try(f func()) (mistake *diag.Diagnostic) {
	frame, depth := e.frame, e.depth
	defer func() {
		switch r := recover().(type) {
		case nil:
			return
		case *diag.Diagnostic:
			mistake = r
		case graph.Misuse:
			mistake = diag.Errorf(e.at, "%s", string(r))
		default:
			mistake = diag.Errorf(e.at, "internal error: %v", r).WithHelp("this is a fault in tc, not in the program")
		}
		e.addCalls(mistake)
		e.frame, e.depth = frame, depth
	}()
	f()
	return nil
}

// must raises a built-in's error at the current operation.
func (e *evaluator) must(err error) {
	if err == nil {
		return
	}
	d := diag.Errorf(e.at, "%v", err)
	if b := (*builtin.Error)(nil); errors.As(err, &b) {
		d.Help = b.Help
	}
	panic(d)
}

// warn reports each warning once, however often its line runs.
func (e *evaluator) warn(d *diag.Diagnostic) {
	key := e.originAt(d.Span).Span.String() + d.Message
	if e.warned[key] || len(e.warnings) >= maxWarnings || e.block != nil && e.block.rows > 0 {
		return
	}
	e.warned[key], d.Severity = true, diag.Warning
	e.addCalls(d)
	e.warnings = append(e.warnings, d)
}

func isUsers(s diag.Span) bool { return s.File != nil && !s.File.Stdlib }

func contains(outer, inner diag.Span) bool {
	return outer.File == inner.File && outer.Start <= inner.Start && inner.End <= outer.End
}

// addCalls notes the calls that led to d, and moves it out of the standard library to the user's
// own line.
func (e *evaluator) addCalls(d *diag.Diagnostic) {
	d.Notes = slices.DeleteFunc(d.Notes, func(n diag.Note) bool { return n.Span.File != nil && n.Span.File.Stdlib })
	var calls []diag.Note
	for f := e.frame; f != nil; f = f.caller {
		if f.call == nil {
			continue
		}
		note := diag.Note{Span: f.call.at, Message: "in " + f.describe()}
		if !isUsers(d.Span) {
			d.Span = note.Span
		}
		if !isUsers(note.Span) || len(calls) == 0 && contains(note.Span, d.Span) || note.Span == d.Span {
			note.Span = diag.Span{}
		} else {
			note.Message += ", called here"
		}
		calls = append(calls, note)
	}
	if extra := len(calls) - maxCallNotes; extra > 0 {
		const half = maxCallNotes / 2
		calls = slices.Replace(calls, half, half+extra, diag.Note{Message: plural(extra, "more call") + " left out"})
	}
	d.Notes = append(d.Notes, calls...)
	if e.block != nil && e.block.rows > 0 {
		const note = "the last batch of `%s` has only %s; take the size from `x.shape[0]`, since a const stays as it is"
		d.Notes = append(d.Notes, diag.Note{Message: fmt.Sprintf(note, e.block.Name, plural(e.block.rows, "row"))})
	}
}

// describe words a call with its arguments, as in `net.up(f32[8, 64]), a Linear`.
func (f *frame) describe() string {
	args := make([]string, len(f.call.args))
	for i, arg := range f.call.args {
		if args[i] = show(arg.value); arg.name != "" {
			args[i] = arg.name + " = " + args[i]
		}
	}
	name, of := f.call.name, ""
	if m := f.receiver; m != nil && m.isNamed() {
		of = fmt.Sprintf(" of %s", m.typeName())
		if name = m.path(); f.call.name != "forward" {
			name += "." + f.call.name
		}
	} else if m != nil {
		name = m.typeName() + "." + name
	}
	return fmt.Sprintf("`%s(%s)`%s", name, strings.Join(args, ", "), of)
}

// suggest gives d the nearest spelling as its help or, failing that, a list of the choices, if
// they have a name.
func suggest(d *diag.Diagnostic, name string, choices []string, what string) *diag.Diagnostic {
	if nearest := diag.Nearest(name, choices); nearest != "" {
		return d.WithHelp("did you mean `%s`?", nearest)
	}
	if what != "" && len(choices) > 0 {
		return d.WithHelp("%s: %s", what, some(choices))
	}
	return d
}
