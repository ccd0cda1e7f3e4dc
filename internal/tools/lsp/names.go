package lsp

import (
	"slices"
	"strings"

	"github.com/tliron/glsp"
	protocol "github.com/tliron/glsp/protocol_3_16"

	"tc/internal/base/diag"
	"tc/internal/base/host"
)

// nameAt merges the values that the name at a position had in every open program, or returns nil.
func (w *workspace) nameAt(p protocol.TextDocumentPositionParams) (found *name) {
	analyses := w.analyses()
	path, text := pathOf(p.TextDocument.URI), w.text(p.TextDocument.URI)
	offset := offsetOf(text, p.Position)
	for _, a := range analyses {
		for _, n := range a.names {
			if offset < n.span.Start || offset > n.span.End || !isIn(n.span, path) || n.span.File.Text != text {
				continue
			}
			if found == nil {
				found = &name{span: n.span, definition: n.definition}
			}
			found.more = found.more || n.more
			for _, v := range n.values {
				found.add(v)
			}
		}
	}
	return found
}

func (w *workspace) hover(_ *glsp.Context, p *protocol.HoverParams) (*protocol.Hover, error) {
	n := w.nameAt(p.TextDocumentPositionParams)
	if n == nil {
		return nil, nil
	}
	lines := []string{"```tl"}
	for _, v := range n.values {
		if v.bytes >= 0 {
			v.description += "  # " + host.Size(v.bytes)
		}
		lines = append(lines, v.description)
	}
	if n.more {
		lines = append(lines, "...")
	}
	lines = append(append(lines, "```"), commentAbove(n.definition)...)
	return &protocol.Hover{
		Contents: protocol.MarkupContent{Kind: protocol.MarkupKindMarkdown, Value: strings.Join(lines, "\n")},
		Range:    new(rangeOf(n.span)),
	}, nil
}

// commentAbove returns the comment lines over a function's or a model's name.
func commentAbove(definition diag.Span) (comment []string) {
	if definition.File == nil {
		return nil
	}
	lines := strings.Split(definition.File.Text[:definition.Start], "\n")
	if !slices.Contains([]string{"fn", "loss", "model", "optimizer", "const"}, strings.TrimSpace(lines[len(lines)-1])) {
		return nil
	}
	for _, line := range slices.Backward(lines[:len(lines)-1]) {
		text, ok := strings.CutPrefix(strings.TrimSpace(line), "#")
		if !ok {
			break
		}
		comment = append(comment, strings.TrimSpace(text))
	}
	slices.Reverse(comment)
	return comment
}

func (w *workspace) definition(_ *glsp.Context, p *protocol.DefinitionParams) (any, error) {
	n := w.nameAt(p.TextDocumentPositionParams)
	if n == nil || n.definition.File == nil {
		return nil, nil
	}
	if n.definition.File.Stdlib {
		path, err := w.library.export(n.definition.File)
		return protocol.Location{URI: fileURI(path), Range: rangeOf(n.definition)}, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.locate(n.definition), nil
}
