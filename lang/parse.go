package lang

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
	"golang.org/x/text/encoding/unicode"

	"tc/internal/base/diag"
)

// Limits on a source file.
const (
	MaxSourceBytes = 1 << 20
	MaxNesting     = 200  // of brackets and braces
	MaxExprDepth   = 1000 // of one expression's tree, which also limits the terms of one sum
)

const byteOrderMark = "\uFEFF"

// The phrases for what the parser expected, in error messages.
const (
	aName        = "a name"
	aBrace       = "`{`"
	aLineEnd     = "the end of the line"
	anExpression = "an expression"
	aStatement   = "a statement"
)

// Read reads a source, but stops once it has enough to tell that the source is too large, even if it is UTF-16.
func Read(r io.Reader) ([]byte, error) { return io.ReadAll(io.LimitReader(r, 4*MaxSourceBytes)) }

// ReadFile is Read for a file.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return Read(f)
}

// NewSource decodes a file's bytes, which are UTF-8 or UTF-16, with or without a byte-order mark.
func NewSource(name string, data []byte) *diag.File {
	order := unicode.LittleEndian
	if len(data) >= 2 && data[0] == 0 {
		order = unicode.BigEndian
	}
	// UTF-16 starts with a byte-order mark (fe ff or ff fe), or with an ASCII character, which has a zero byte.
	if len(data) >= 2 && (data[0] == 0 || data[1] == 0 || data[0] >= 0xfe && data[1] >= 0xfe) {
		if decoded, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data); err == nil {
			data = decoded
		}
	}
	return &diag.File{Name: name, Text: string(bytes.TrimPrefix(data, []byte(byteOrderMark)))}
}

// Parse returns a source's tree, or its first mistake as a *diag.Diagnostic.
func Parse(source *diag.File) (*File, error) {
	if len(source.Text) > MaxSourceBytes {
		top := diag.Span{File: source, Line: 1, Column: 1}
		return nil, diag.Errorf(top, "the file is larger than the limit of %d MiB", MaxSourceBytes>>20).
			WithHelp("split it and use `import \"part.tl\"`; numbers belong in a data or weights file")
	}
	s := scan(source.Text)
	stmts, err := parseTokens(s.tokens)
	if err != nil {
		// If the parser got as far as the invalidToken, the scanner's error is the first.
		if s.err != nil && err.Span.Start >= s.tokens[len(s.tokens)-2].Pos.Offset {
			err = s.err
		}
		err.Span.File = source
		for i := range err.Notes {
			err.Notes[i].Span.File = source
		}
		return nil, err
	}
	setFile := func(n Node) bool { n.setFile(source); return true }
	inspectAll(stmts, setFile)
	inspectAll(s.comments, setFile)
	return &File{source, stmts, s.comments}, nil
}

func parseTokens(tokens tokenStream) (stmts []Stmt, mistake *diag.Diagnostic) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case *diag.Diagnostic:
			mistake = r
		default:
			panic(r)
		}
	}()
	peeking, _ := lexer.Upgrade(&tokens) // a tokenStream never fails
	file, err := grammar().ParseFromLexer(peeking)
	if err == nil {
		return trees(file.Stmts), nil
	}
	var e *participle.UnexpectedTokenError
	if errors.As(err, &e) {
		return nil, unexpected(e.Unexpected, expectation(e))
	}
	return nil, unexpected(*peeking.Peek(), aStatement)
}

// expectation returns the phrase for what the parser expected. Participle's message ends in "(expected ...)" with
// the rest of the grammar's rule, of which only the first item matters.
func expectation(e *participle.UnexpectedTokenError) string {
	_, rule, _ := strings.Cut(strings.TrimPrefix(e.Message(), "unexpected token \""+e.Unexpected.Value), " (expected ")
	first, _, _ := strings.Cut(strings.TrimSuffix(rule, ")"), " ")
	first = strings.ToLower(strings.TrimLeft(first, "("))
	switch first {
	case "<name>", "target":
		return aName
	case "<end>":
		return aLineEnd
	case "single", "expression":
		return anExpression
	case "bodyrule", "ifrule":
		return aBrace
	case `"in"`, `"="`, `":"`:
		return strings.ReplaceAll(first, `"`, "`")
	}
	return aStatement
}
