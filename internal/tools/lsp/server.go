// Package lsp serves editors by the Language Server Protocol.
//
// Each open file is evaluated as a program, in a goroutine that an edit cancels (analysis.go). The
// evaluator's errors become diagnostics (diagnostics.go), and the values that it gives to names become
// hovers and definitions (names.go). Nothing is planned or run.
package lsp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/sourcegraph/jsonrpc2"
	"github.com/tliron/glsp"
	protocol "github.com/tliron/glsp/protocol_3_16"

	"tc/internal/base/diag"
	"tc/lang"
)

// Serve answers one editor, until it disconnects. It returns an error if the editor did not ask for a shutdown first.
func Serve(in io.Reader, out io.Writer, version string) error {
	s := &server{version: version, workspace: newWorkspace()}
	s.methods = protocol.Handler{
		Initialize:             s.initialize,
		Shutdown:               func(*glsp.Context) error { s.shutDown = true; return nil },
		TextDocumentDidOpen:    s.didOpen,
		TextDocumentDidChange:  s.didChange,
		TextDocumentDidSave:    s.didSave,
		TextDocumentDidClose:   s.didClose,
		TextDocumentHover:      s.hover,
		TextDocumentDefinition: s.definition,
		TextDocumentFormatting: s.format,

		WorkspaceDidChangeWatchedFiles: s.didChangeWatchedFiles,
	}
	stream := jsonrpc2.NewBufferedStream(struct {
		io.ReadCloser
		io.Writer
	}{io.NopCloser(in), out}, jsonrpc2.VSCodeObjectCodec{})
	conn := jsonrpc2.NewConn(context.Background(), stream, s, jsonrpc2.SetLogger(log.New(os.Stderr, "", 0)))
	<-conn.DisconnectNotify()
	if !s.shutDown {
		return errors.New("the editor left without asking for a shutdown")
	}
	return nil
}

type server struct {
	*workspace
	methods  protocol.Handler
	version  string
	shutDown bool
}

// Handle answers messages in order, except hovers and definitions, which may have to wait for an analysis.
func (s *server) Handle(ctx context.Context, conn *jsonrpc2.Conn, request *jsonrpc2.Request) {
	respond := func() {
		// Writing fails only when the editor has gone, which ends Serve.
		switch result, failure := s.call(ctx, conn, request); {
		case request.Notif:
		case failure != nil:
			_ = conn.ReplyWithError(ctx, request.ID, failure)
		default:
			_ = conn.Reply(ctx, request.ID, result)
		}
	}
	switch request.Method {
	case protocol.MethodExit:
		_ = conn.Close()
	case protocol.MethodTextDocumentHover, protocol.MethodTextDocumentDefinition:
		go respond()
	default:
		respond()
	}
}

// call runs a request's handler, and turns its error or its panic into a JSON-RPC error.
func (s *server) call(
	ctx context.Context, conn *jsonrpc2.Conn, request *jsonrpc2.Request,
) (result any, failure *jsonrpc2.Error) {
	defer func() {
		if r := recover(); r != nil {
			failure = &jsonrpc2.Error{Code: jsonrpc2.CodeInternalError, Message: fmt.Sprint("a fault in tc: ", r)}
		}
	}()
	notify := func(method string, params any) { _ = conn.Notify(ctx, method, params) }
	c := &glsp.Context{Method: request.Method, Notify: notify}
	if request.Params != nil {
		c.Params = *request.Params
	}
	switch result, known, wellFormed, err := s.methods.Handle(c); {
	case !known:
		return nil, &jsonrpc2.Error{Code: jsonrpc2.CodeMethodNotFound, Message: "tc does not serve " + request.Method}
	case !wellFormed:
		return nil, &jsonrpc2.Error{Code: jsonrpc2.CodeInvalidParams, Message: fmt.Sprint(err)}
	case err != nil:
		return nil, &jsonrpc2.Error{Code: jsonrpc2.CodeInvalidRequest, Message: err.Error()}
	default:
		return result, nil
	}
}

func (s *server) initialize(*glsp.Context, *protocol.InitializeParams) (any, error) {
	return protocol.InitializeResult{
		Capabilities: s.methods.CreateServerCapabilities(),
		ServerInfo:   &protocol.InitializeResultServerInfo{Name: "tc", Version: &s.version},
	}, nil
}

func (s *server) didOpen(c *glsp.Context, p *protocol.DidOpenTextDocumentParams) error {
	s.edit(c.Notify, p.TextDocument.URI, p.TextDocument.Text)
	return nil
}

func (s *server) didChange(c *glsp.Context, p *protocol.DidChangeTextDocumentParams) error {
	text := s.text(p.TextDocument.URI)
	for _, change := range p.ContentChanges {
		switch change := change.(type) {
		case protocol.TextDocumentContentChangeEventWhole:
			text = change.Text
		case protocol.TextDocumentContentChangeEvent:
			start := offsetOf(text, change.Range.Start)
			text = text[:start] + change.Text + text[max(start, offsetOf(text, change.Range.End)):]
		}
	}
	s.edit(c.Notify, p.TextDocument.URI, text)
	return nil
}

func (s *server) didClose(c *glsp.Context, p *protocol.DidCloseTextDocumentParams) error {
	s.close(c.Notify, p.TextDocument.URI)
	return nil
}

func (s *server) didSave(c *glsp.Context, _ *protocol.DidSaveTextDocumentParams) error {
	s.refresh(c.Notify)
	return nil
}

func (s *server) didChangeWatchedFiles(c *glsp.Context, _ *protocol.DidChangeWatchedFilesParams) error {
	s.refresh(c.Notify)
	return nil
}

// format leaves a file with a syntax error alone; its diagnostic says why.
func (s *server) format(_ *glsp.Context, p *protocol.DocumentFormattingParams) ([]protocol.TextEdit, error) {
	text := s.text(p.TextDocument.URI)
	if formatted, err := lang.Format(&diag.File{Text: text}); err == nil && formatted != text {
		return []protocol.TextEdit{{Range: protocol.Range{End: positionOf(text, len(text))}, NewText: formatted}}, nil
	}
	return nil, nil
}
