package lsp

import (
	"maps"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/tliron/glsp"
	protocol "github.com/tliron/glsp/protocol_3_16"

	"tc/internal/base/diag"
)

// publish sends the diagnostics of each file where they have changed. Those of an imported file come
// from every program that imports it. The caller holds the lock.
func (w *workspace) publish(notify glsp.NotifyFunc) {
	byURI := map[string][]protocol.Diagnostic{}
	for _, path := range slices.Sorted(maps.Keys(w.documents)) {
		d := w.documents[path]
		if d.latest.file != nil && byURI[d.uri] == nil {
			byURI[d.uri] = []protocol.Diagnostic{}
		}
		for _, found := range d.latest.diagnostics {
			for _, shown := range withEcho(found, d.latest.file) {
				uri, next := w.convert(shown)
				same := func(old protocol.Diagnostic) bool {
					return old.Range == next.Range && old.Message == next.Message
				}
				if !slices.ContainsFunc(byURI[uri], same) {
					byURI[uri] = append(byURI[uri], next)
				}
			}
		}
	}
	send := func(uri string, list []protocol.Diagnostic) {
		params := protocol.PublishDiagnosticsParams{URI: uri, Diagnostics: list}
		notify(protocol.ServerTextDocumentPublishDiagnostics, params)
	}
	for uri := range w.published {
		if byURI[uri] == nil {
			send(uri, []protocol.Diagnostic{})
		}
	}
	for uri, list := range byURI {
		if !reflect.DeepEqual(list, w.published[uri]) {
			send(uri, list)
		}
	}
	w.published = byURI
}

func isInUserFile(s diag.Span) bool { return s.File != nil && !s.File.Stdlib }

func isIn(s diag.Span, path string) bool {
	return isInUserFile(s) && filepath.Clean(s.File.Name) == path
}

// withEcho returns a diagnostic, and for an error in another file a copy of it in the program itself,
// which would otherwise show no error. The copy is at the call that led there, or else at the top of the file.
// A diagnostic that is not in a user's file has only the copy.
func withEcho(d *diag.Diagnostic, program *diag.File) []diag.Diagnostic {
	if isIn(d.Span, program.Name) || isInUserFile(d.Span) && d.Severity != diag.Error {
		return []diag.Diagnostic{*d}
	}
	echo := *d
	echo.Span = diag.Span{File: program}
	if i := slices.IndexFunc(d.Notes, func(n diag.Note) bool { return isIn(n.Span, program.Name) }); i >= 0 {
		echo.Span = d.Notes[i].Span
	}
	if !isInUserFile(d.Span) {
		return []diag.Diagnostic{echo}
	}
	echo.Message = "in " + filepath.Base(d.Span.File.Name) + ": " + d.Message
	echo.Notes = []diag.Note{{Span: d.Span, Message: "the error is here"}}
	return []diag.Diagnostic{*d, echo}
}

func (w *workspace) convert(d diag.Diagnostic) (uri string, converted protocol.Diagnostic) {
	at := w.locate(d.Span)
	converted = protocol.Diagnostic{
		Range: at.Range, Severity: new(protocol.DiagnosticSeverityError), Source: new("tc"), Message: d.Message,
	}
	if d.Severity == diag.Warning {
		converted.Severity = new(protocol.DiagnosticSeverityWarning)
	}
	for _, note := range d.Notes {
		if isInUserFile(note.Span) {
			related := protocol.DiagnosticRelatedInformation{Location: w.locate(note.Span), Message: note.Message}
			converted.RelatedInformation = append(converted.RelatedInformation, related)
		} else {
			converted.Message += "\nnote: " + note.Message
		}
	}
	if d.Help != "" {
		converted.Message += "\nhelp: " + d.Help
	}
	return at.URI, converted
}
