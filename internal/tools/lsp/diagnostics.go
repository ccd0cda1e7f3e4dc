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
			for _, shown := range placed(found, d.latest.file) {
				uri, next := w.convert(shown)
				if !slices.ContainsFunc(byURI[uri], func(old protocol.Diagnostic) bool { return old.Range == next.Range && old.Message == next.Message }) {
					byURI[uri] = append(byURI[uri], next)
				}
			}
		}
	}
	for uri := range w.published {
		if byURI[uri] == nil {
			notify(protocol.ServerTextDocumentPublishDiagnostics, protocol.PublishDiagnosticsParams{URI: uri, Diagnostics: []protocol.Diagnostic{}})
		}
	}
	for uri, list := range byURI {
		if !reflect.DeepEqual(list, w.published[uri]) {
			notify(protocol.ServerTextDocumentPublishDiagnostics, protocol.PublishDiagnosticsParams{URI: uri, Diagnostics: list})
		}
	}
	w.published = byURI
}

func isUsers(s diag.Span) bool { return s.File != nil && !s.File.Stdlib }

func isIn(s diag.Span, path string) bool { return isUsers(s) && filepath.Clean(s.File.Name) == path }

// placed returns a diagnostic, and for an error in another file a second one in the program itself,
// which would otherwise look sound: at the call that led there, or else at its top.
func placed(d *diag.Diagnostic, program *diag.File) []diag.Diagnostic {
	if isIn(d.Span, program.Name) || isUsers(d.Span) && d.Severity != diag.Error {
		return []diag.Diagnostic{*d}
	}
	echo := *d
	echo.Span = diag.Span{File: program}
	if i := slices.IndexFunc(d.Notes, func(n diag.Note) bool { return isIn(n.Span, program.Name) }); i >= 0 {
		echo.Span = d.Notes[i].Span
	}
	if !isUsers(d.Span) {
		return []diag.Diagnostic{echo}
	}
	echo.Message = "in " + filepath.Base(d.Span.File.Name) + ": " + d.Message
	echo.Notes = []diag.Note{{Span: d.Span, Message: "the error is here"}}
	return []diag.Diagnostic{*d, echo}
}

func (w *workspace) convert(d diag.Diagnostic) (uri string, converted protocol.Diagnostic) {
	at := w.locate(d.Span)
	converted = protocol.Diagnostic{Range: at.Range, Severity: new(protocol.DiagnosticSeverityError), Source: new("tc"), Message: d.Message}
	if d.Severity == diag.Warning {
		converted.Severity = new(protocol.DiagnosticSeverityWarning)
	}
	for _, note := range d.Notes {
		if isUsers(note.Span) {
			converted.RelatedInformation = append(converted.RelatedInformation, protocol.DiagnosticRelatedInformation{Location: w.locate(note.Span), Message: note.Message})
		} else {
			converted.Message += "\nnote: " + note.Message
		}
	}
	if d.Help != "" {
		converted.Message += "\nhelp: " + d.Help
	}
	return at.URI, converted
}
