package lsp

import (
	"net/url"
	"path/filepath"
	"strings"
	"unicode/utf16"

	protocol "github.com/tliron/glsp/protocol_3_16"

	"tc/internal/base/diag"
)

// The protocol counts lines from 0, and columns in UTF-16 code units. The compiler counts bytes.

// advance moves a position over the character that starts rest.
func advance(p *protocol.Position, r rune, rest string) {
	if r == '\n' || r == '\r' && !strings.HasPrefix(rest, "\r\n") {
		*p = protocol.Position{Line: p.Line + 1}
	} else {
		p.Character += protocol.UInteger(utf16.RuneLen(r))
	}
}

func positionOf(text string, offset int) (p protocol.Position) {
	for i, r := range text[:min(offset, len(text))] {
		advance(&p, r, text[i:])
	}
	return p
}

// offsetOf takes a position past the end of its line, or of the text, as that end.
func offsetOf(text string, want protocol.Position) int {
	var p protocol.Position
	for i, r := range text {
		if p.Line == want.Line && (p.Character >= want.Character || r == '\n' || r == '\r') {
			return i
		}
		advance(&p, r, text[i:])
	}
	return len(text)
}

func rangeOf(s diag.Span) protocol.Range {
	return protocol.Range{Start: positionOf(s.File.Text, s.Start), End: positionOf(s.File.Text, s.End)}
}

// pathOf returns the name by which the compiler knows a file. One that is not on disk keeps its URI.
func pathOf(uri string) string {
	if u, err := url.Parse(uri); err == nil && u.Scheme == "file" {
		return filepath.Clean(u.Path)
	}
	return filepath.Clean(uri)
}

func fileURI(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }
