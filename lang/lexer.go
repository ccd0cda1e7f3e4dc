package lang

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/alecthomas/participle/v2/lexer"

	"tc/internal/base/diag"
)

type token = lexer.Token

// The kinds of token.
const (
	nameToken lexer.TokenType = iota + 1
	keywordToken
	numberToken
	stringToken
	operatorToken
	endToken     // exactly one follows each statement
	invalidToken // stands for the first mistake that the lexer found, and matches nothing
	commentToken // seen by the formatter alone
)

var (
	reserved = []string{
		"fn", "if", "else", "for", "in", "return", "and", "or", "not", "true", "false", "none", "import", "const",
	}
	// These are keywords only at the start of a statement: before a name, and before a brace.
	keywordsBeforeName  = []string{"model", "loss", "optimizer", "train", "eval", "param", "state", "input", "set"}
	keywordsBeforeBrace = []string{"no_grad", "eval_mode", "full_precision", "checkpoint"}

	// Longest first. Some are here only so that hints.go can say what to write instead.
	operators = strings.Fields(`... **= //= ** // == != <= >= += -= *= /= %= @= &= |= -> && || << >>
		( ) [ ] { } , : . = + - * / % @ < > & | ~ ! ^ ;`)
)

// A scanner cuts a whole file into tokens.
type scanner struct {
	text     string
	pos      lexer.Position
	tokens   []token
	comments []*Comment
	open     []token // brackets not yet closed
	err      *diag.Diagnostic
}

// scan stops at the first mistake and leaves an invalidToken there, so that the parser can still
// report an earlier one.
func scan(text string) *scanner {
	const bytesPerToken = 4 // an estimate, for the initial capacity
	s := &scanner{text: text, pos: lexer.Position{Line: 1, Column: 1}}
	s.tokens = make([]token, 0, len(text)/bytesPerToken)
	if strings.HasPrefix(text, byteOrderMark) {
		s.pos.Offset = len(byteOrderMark)
	}
	for s.err == nil && s.pos.Offset < len(text) {
		s.next()
	}
	if n := len(s.open); s.err == nil && n > 0 {
		s.err = diag.Errorf(spanOf(s.open[n-1]), "this `%s` is never closed", s.open[n-1].Value)
	}
	if s.err == nil {
		s.endStatement()
	} else {
		s.tokens = append(s.tokens, token{Type: invalidToken, Pos: s.pos})
	}
	s.tokens = append(s.tokens, lexer.EOFToken(s.pos))
	s.classify()
	return s
}

// classify marks the names that are keywords because of their position. At the first syntax from another language,
// it records an error and cuts the tokens short.
func (s *scanner) classify() {
	for i := range len(s.tokens) - 1 {
		t, next := &s.tokens[i], s.tokens[i+1]
		first := i == 0 || s.tokens[i-1].Type == endToken || s.tokens[i-1].Value == "{"
		if first && t.Type == nameToken && (next.Type == nameToken && slices.Contains(keywordsBeforeName, t.Value) ||
			next.Value == "{" && slices.Contains(keywordsBeforeBrace, t.Value)) {
			t.Type = keywordToken
		} else if err := foreignSyntax(s.tokens[i:], first); err != nil {
			s.err = err
			s.tokens = append(s.tokens[:i], token{Type: invalidToken, Pos: t.Pos}, lexer.EOFToken(t.Pos))
			return
		}
	}
}

// next consumes one token, comment or white-space character.
func (s *scanner) next() {
	rest := s.text[s.pos.Offset:]
	r, size := utf8.DecodeRuneInString(rest)
	switch {
	case r == '\n' || r == '\r' && !strings.HasPrefix(rest, "\r\n"):
		if n := len(s.open); n == 0 || s.open[n-1].Value == "{" {
			s.endStatement()
		}
		s.pos = lexer.Position{Offset: s.pos.Offset + 1, Line: s.pos.Line + 1, Column: 1}
	case unicode.IsSpace(r):
		s.take(size)
	case r == '#':
		t := s.take(lengthWhile(rest, func(r rune) bool { return r != '\n' && r != '\r' }))
		s.comments = append(s.comments, &Comment{node{spanOf(t)}, t.Value})
	case r == '_' || unicode.IsLetter(r):
		s.word(rest[:lengthWhile(rest, inName)])
	case isDigit(r) && s.last().Value == ".": // the 0 of net.0.weight
		s.emit(nameToken, lengthWhile(rest, isDigit))
	case isDigit(r) || r == '.' && len(rest) > 1 && isDigit(rune(rest[1])) && !s.touchesOperand():
		s.emit(numberToken, numberLength(rest))
	case r == '"':
		s.quoted(rest)
	default:
		for _, op := range operators {
			if op[0] == rest[0] && strings.HasPrefix(rest, op) {
				s.operator(op)
				return
			}
		}
		s.err = strayCharacter(spanOf(s.take(size)), rest)
	}
}

func (s *scanner) take(n int) token {
	t := token{Value: s.text[s.pos.Offset : s.pos.Offset+n], Pos: s.pos}
	s.pos.Offset += n
	s.pos.Column += utf8.RuneCountInString(t.Value)
	return t
}

func (s *scanner) emit(kind lexer.TokenType, n int) {
	t := s.take(n)
	t.Type = kind
	s.tokens = append(s.tokens, t)
}

func (s *scanner) last() token {
	if len(s.tokens) == 0 {
		return token{Type: endToken}
	}
	return s.tokens[len(s.tokens)-1]
}

// touchesOperand reports whether a name or a closing bracket ends right here.
func (s *scanner) touchesOperand() bool {
	t := s.last()
	return spanOf(t).End == s.pos.Offset && (t.Type == nameToken || t.Value == ")" || t.Value == "]")
}

// endStatement adds an endToken, unless no statement has begun since the last one or since a `{`.
func (s *scanner) endStatement() {
	if t := s.last(); t.Type != endToken && t.Value != "{" {
		end := t.Pos
		end.Advance(t.Value)
		s.tokens = append(s.tokens, token{Type: endToken, Pos: end})
	}
}

func (s *scanner) word(word string) {
	// An `else` continues the statement that the `}` or the newline before it ended.
	if word == "else" && len(s.tokens) > 0 && s.last().Type == endToken {
		s.tokens = s.tokens[:len(s.tokens)-1]
	}
	if slices.Contains(reserved, word) {
		s.emit(keywordToken, len(word))
	} else {
		s.emit(nameToken, len(word))
	}
}

func (s *scanner) operator(op string) {
	if op == "}" {
		s.endStatement()
	}
	s.emit(operatorToken, len(op))
	switch op {
	case "(", "[", "{":
		s.open = append(s.open, s.last())
		if len(s.open) > MaxNesting {
			s.err = diag.Errorf(spanOf(s.last()), "brackets are nested more than %d deep", MaxNesting)
		}
	case ")", "]", "}":
		s.open = s.open[:max(0, len(s.open)-1)] // the parser reports a mismatch
		if op == "}" {
			s.endStatement()
		}
	}
}

func (s *scanner) quoted(rest string) {
	if strings.HasPrefix(rest, `"""`) {
		s.err = diag.Errorf(spanOf(s.take(3)), "there are no triple-quoted strings").
			WithHelp("start each line of a comment with `#`")
		return
	}
	for i := 1; i < len(rest) && rest[i] != '\n' && rest[i] != '\r'; i++ {
		switch {
		case rest[i] == '"':
			s.emit(stringToken, i+1)
			return
		case rest[i] == '\\' && i+1 < len(rest) && strings.IndexByte(`nt"\`, rest[i+1]) >= 0:
			i++
		case rest[i] == '\\':
			s.take(i)
			s.err = diag.Errorf(spanOf(s.take(1)), "unknown escape in a string").
				WithHelp(`the escapes are \n, \t, \" and \\; a path can use / on every system`)
			return
		}
	}
	s.err = diag.Errorf(spanOf(s.take(1)), "this string is never closed").WithHelp("end it with `\"` on the same line")
}

// numberLength is the length of the number that starts text. It includes any letters that follow, so that `10k` is
// reported as one bad number.
func numberLength(text string) int {
	n := lengthWhile(text, inName)
	if strings.HasPrefix(text[n:], ".") && !strings.HasPrefix(text[n:], "...") {
		n += 1 + lengthWhile(text[n+1:], inName)
	}
	if n < len(text) && (text[n] == '-' || text[n] == '+') && (text[n-1] == 'e' || text[n-1] == 'E') {
		n += 1 + lengthWhile(text[n+1:], inName)
	}
	return n
}

func lengthWhile(text string, holds func(rune) bool) int {
	for i, r := range text {
		if !holds(r) {
			return i
		}
	}
	return len(text)
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func inName(r rune) bool {
	return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)
}

// spanOf leaves out the file, which Parse fills in at the end.
func spanOf(t token) diag.Span {
	return diag.Span{Start: t.Pos.Offset, End: t.Pos.Offset + len(t.Value), Line: t.Pos.Line, Column: t.Pos.Column}
}

// A tokenStream hands scanned tokens to participle.
type tokenStream []token

func (s *tokenStream) Next() (token, error) {
	t := (*s)[0]
	if !t.EOF() {
		*s = (*s)[1:]
	}
	return t, nil
}
