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
	maxCallNotes = 8 // calls shown under one message; the middle of a longer stack is left out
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

// must panics with a built-in's error, if there is one, at the position of the current operation.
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

// warn records a warning once, however often its line runs. A short batch's variant adds none, since the same lines
// have already run for the full batch.
func (e *evaluator) warn(d *diag.Diagnostic) {
	key := e.originAt(d.Span).Span.String() + d.Message
	if e.warned[key] || len(e.warnings) >= maxWarnings || e.block != nil && e.block.rows > 0 {
		return
	}
	e.warned[key], d.Severity = true, diag.Warning
	e.addCalls(d)
	e.warnings = append(e.warnings, d)
}

// inUserFile reports whether a span is in one of the user's files, rather than in the standard library.
func inUserFile(s diag.Span) bool { return s.File != nil && !s.File.Stdlib }

func contains(outer, inner diag.Span) bool {
	return outer.File == inner.File && outer.Start <= inner.Start && inner.End <= outer.End
}

// addCalls adds the call stack to d as notes. If d points into the standard library, it is moved to the user's call
// that led there.
func (e *evaluator) addCalls(d *diag.Diagnostic) {
	d.Notes = slices.DeleteFunc(d.Notes, func(n diag.Note) bool { return n.Span.File != nil && n.Span.File.Stdlib })
	var calls []diag.Note
	for f := e.frame; f != nil; f = f.caller {
		if f.call == nil {
			continue
		}
		note := diag.Note{Span: f.call.at, Message: "in " + f.describe()}
		if !inUserFile(d.Span) {
			d.Span = note.Span
		}
		if !inUserFile(note.Span) || len(calls) == 0 && contains(note.Span, d.Span) || note.Span == d.Span {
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

// describe formats the frame's call with its arguments, as in "`net.up(f32[8, 64])` of Linear".
func (f *frame) describe() string {
	args := make([]string, len(f.call.args))
	for i, arg := range f.call.args {
		args[i] = show(arg.value)
		if arg.name != "" {
			args[i] = arg.name + " = " + args[i]
		}
	}
	name, of := f.call.name, ""
	if m := f.receiver; m != nil && m.isNamed() {
		of = fmt.Sprintf(" of %s", m.typeName())
		name = m.path()
		if f.call.name != "forward" {
			name += "." + f.call.name
		}
	} else if m != nil {
		name = m.typeName() + "." + name
	}
	return fmt.Sprintf("`%s(%s)`%s", name, strings.Join(args, ", "), of)
}

// suggest sets d's help to the choice whose spelling is nearest to name. If none is near, it lists the choices
// after the words in `what`, unless that is empty.
func suggest(d *diag.Diagnostic, name string, choices []string, what string) *diag.Diagnostic {
	if nearest := diag.Nearest(name, choices); nearest != "" {
		return d.WithHelp("did you mean `%s`?", nearest)
	}
	if what != "" && len(choices) > 0 {
		return d.WithHelp("%s: %s", what, joinFirstFew(choices))
	}
	return d
}
