// Package diag holds diagnostics as data, and prints them.
package diag

import "fmt"

// A File is a source text.
type File struct {
	Name   string // as shown to the user
	Text   string
	Stdlib bool // part of tc, so never the place that a user is sent to
}

// A Span is a range of bytes in a file, with the line and column (from 1, in characters) of its start.
type Span struct {
	File         *File
	Start, End   int
	Line, Column int
}

func (s Span) String() string {
	if s.File == nil {
		return "?"
	}
	return fmt.Sprintf("%s:%d:%d", s.File.Name, s.Line, s.Column)
}

// Severity says whether a diagnostic stops the compilation.
type Severity int

// The severities.
const (
	Error Severity = iota
	Warning
)

// A Diagnostic is one message about a program.
type Diagnostic struct {
	Severity Severity
	Span     Span
	Message  string
	Notes    []Note // related places, such as the calls that led here, innermost first
	Help     string // what to write instead
}

// A Note adds a fact, with or without a place.
type Note struct {
	Span    Span
	Message string
}

func (d *Diagnostic) Error() string { return d.Span.String() + ": " + d.Message }
