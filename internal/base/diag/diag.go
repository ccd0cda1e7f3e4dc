// Package diag holds diagnostics as data, and prints them.
package diag

import (
	"fmt"
	"strings"
)

// A File is a source text.
type File struct {
	Name   string // as shown to the user
	Text   string
	Stdlib bool // part of tc, so errors point at the user's call instead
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

// Errorf returns an error at a span.
func Errorf(at Span, format string, args ...any) *Diagnostic {
	return &Diagnostic{Span: at, Message: fmt.Sprintf(format, args...)}
}

// WithHelp sets what to write instead, and returns d.
func (d *Diagnostic) WithHelp(format string, args ...any) *Diagnostic {
	d.Help = fmt.Sprintf(format, args...)
	return d
}

// WithNote adds a note, whose span may be the zero one, and returns d.
func (d *Diagnostic) WithNote(at Span, format string, args ...any) *Diagnostic {
	d.Notes = append(d.Notes, Note{at, fmt.Sprintf(format, args...)})
	return d
}

// Text is the source that s covers.
func (s Span) Text() string {
	if s.File == nil {
		return ""
	}
	return s.File.Text[s.Start:s.End]
}

// To returns the span from the start of s to the end of last.
func (s Span) To(last Span) Span {
	s.End = last.End
	return s
}

// WholeLine is the line on which the span starts.
func (s Span) WholeLine() string {
	if s.File == nil {
		return ""
	}
	start := strings.LastIndexByte(s.File.Text[:s.Start], '\n') + 1
	line, _, _ := strings.Cut(s.File.Text[start:], "\n")
	return line
}

// List joins the first few items, and counts the rest.
func List(items []string, separator string) string {
	const shown = 4
	if len(items) <= shown+1 {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:shown], separator), separator, len(items)-shown)
}
