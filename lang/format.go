package lang

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"tc/internal/base/diag"
)

const (
	indentWidth = 4
	commentGap  = 2 // the fewest spaces between code and its comment
)

// Format returns a source in the standard layout, or its first mistake as a *diag.Diagnostic.
//
// Only white space changes. The author decides where a statement's lines break, and which runs of
// `=` and of comments are aligned.
func Format(source *diag.File) (string, error) {
	file, err := Parse(source)
	if err != nil {
		return "", err
	}
	tokens := withComments(scan(source.Text))
	l := layoutOf(file, tokens)
	l.align(l.print(tokens).columns) // a first printing finds the columns
	text := l.print(tokens).String()
	if first, _, _ := strings.Cut(source.Text, "\n"); strings.HasSuffix(first, "\r") {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}

	top := diag.Span{File: source, Line: 1, Column: 1}
	if len(text) > MaxSourceBytes {
		return "", diag.Errorf(top, "formatted, the file would be larger than the limit of %d MiB", MaxSourceBytes>>20)
	}
	// As a safeguard, the formatted text must scan to the same tokens.
	same := func(a, b token) bool { return a.Type == b.Type && a.Value == b.Value }
	if !slices.EqualFunc(tokens, withComments(scan(NewSource(source.Name, []byte(text)).Text)), same) {
		return "", diag.Errorf(top, "this file cannot be formatted without a change in how it is read")
	}
	return text, nil
}

// withComments returns a file's tokens and comments in source order, without the empty tokens that mark the end of
// a statement or of the file.
func withComments(s *scanner) []token {
	tokens := slices.DeleteFunc(s.tokens, func(t token) bool { return t.Value == "" })
	for _, c := range s.comments {
		t := token{Type: commentToken, Value: strings.TrimRightFunc(c.Text, unicode.IsSpace)}
		t.Pos.Offset, t.Pos.Line, t.Pos.Column = c.span.Start, c.span.Line, c.span.Column
		tokens = append(tokens, t)
	}
	slices.SortFunc(tokens, func(a, b token) int { return a.Pos.Offset - b.Pos.Offset })
	return tokens
}

// A layout says where lines break and what is aligned. It identifies tokens by their indices.
type layout struct {
	startsLine map[int]bool
	aligned    [][]int     // sets of `=` that the author has put one under another
	alignedAt  map[int]int // the column of each of those
}

// layoutOf starts a new line at each statement and closing brace, except in a body that is on one line and has no
// braces inside.
func layoutOf(file *File, tokens []token) *layout {
	l := &layout{startsLine: map[int]bool{}, alignedAt: map[int]int{}}
	index := func(offset int) int {
		i, _ := slices.BinarySearchFunc(tokens, offset, func(t token, offset int) int { return t.Pos.Offset - offset })
		return i
	}
	oneToALine := func(stmts []Stmt) {
		var paragraph []int // the `=` tokens since the last blank line or full-line comment
		for _, s := range stmts {
			first := index(s.Span().Start)
			l.startsLine[first] = true
			afterBlankLine := first > 0 && tokens[first].Pos.Line > tokens[first-1].Pos.Line+1
			if afterBlankLine || first > 0 && isFullLineComment(tokens, first-1) {
				l.findAligned(tokens, paragraph)
				paragraph = nil
			}
			if left := leftOfEquals(s); left != nil {
				if equals := index(left.Span().End); tokens[equals].Pos.Line == s.Span().Line {
					paragraph = append(paragraph, equals)
				}
			}
		}
		l.findAligned(tokens, paragraph)
	}
	oneToALine(file.Stmts)
	inspectAll(file.Stmts, func(n Node) bool {
		if b, ok := n.(*Body); ok {
			opener, closer := index(b.span.Start), index(b.span.End-1)
			nests := slices.ContainsFunc(tokens[opener+1:closer], func(t token) bool { return t.Value == "{" })
			if nests || tokens[closer].Pos.Line > b.span.Line {
				l.startsLine[closer] = true
				oneToALine(b.Stmts)
			}
		}
		return true
	})
	return l
}

func isFullLineComment(tokens []token, i int) bool {
	return tokens[i].Type == commentToken && (i == 0 || tokens[i-1].Pos.Line < tokens[i].Pos.Line)
}

// leftOfEquals returns the node before a statement's `=`, or nil.
func leftOfEquals(s Stmt) Node {
	switch s := s.(type) {
	case *Assign:
		return s.Target
	case *Define:
		return s.Name
	}
	return nil
}

// findAligned records each set of `=` tokens that share a column, if the author put extra spaces before one of
// them.
func (l *layout) findAligned(tokens []token, equals []int) {
	byColumn := map[int][]int{}
	for _, i := range equals {
		byColumn[tokens[i].Pos.Column] = append(byColumn[tokens[i].Pos.Column], i)
	}
	for _, set := range byColumn {
		if slices.ContainsFunc(set, func(i int) bool { return gap(tokens[i-1], tokens[i]) > 1 }) {
			l.aligned = append(l.aligned, set)
		}
	}
}

// align takes each token's column when printed without padding, and moves each set to its rightmost column.
func (l *layout) align(unpadded []int) {
	for _, set := range l.aligned {
		column := 0
		for _, i := range set {
			column = max(column, unpadded[i])
		}
		for _, i := range set {
			l.alignedAt[i] = column
		}
	}
}

// gap is the number of columns between two tokens of one line.
func gap(a, b token) int { return b.Pos.Column - a.Pos.Column - utf8.RuneCountInString(a.Value) }

// A printer writes tokens, with the white space between them.
type printer struct {
	strings.Builder
	*layout
	tokens         []token
	columns        []int // from 0, of each token
	column, margin int   // the line's width so far, and its indentation
	open           []bracket
	lastCode       [2]token // the last two tokens that were not comments, the latest first
}

// A bracket is one that is not yet closed. Lines inside it are indented by inner, or by outer if they start with
// the closing bracket.
type bracket struct {
	text         string
	inner, outer int
}

func (l *layout) print(tokens []token) *printer {
	p := &printer{layout: l, tokens: tokens, columns: make([]int, len(tokens)), open: []bracket{{text: "{"}}}
	for i, t := range tokens {
		if p.Len() > MaxSourceBytes { // deep indentation could otherwise take any amount of memory
			break
		}
		switch {
		case i == 0:
		case p.breaksBefore(i):
			p.newLine(tokens[i-1], t)
		default:
			p.write(strings.Repeat(" ", p.spacesBefore(i)))
		}
		p.columns[i] = p.column
		p.write(t.Value)
		p.track(i)
	}
	if len(tokens) > 0 {
		p.write("\n")
	}
	return p
}

func (p *printer) write(text string) {
	p.WriteString(text)
	p.column += utf8.RuneCountInString(text)
}

func (p *printer) innermost() bracket { return p.open[len(p.open)-1] }

func (p *printer) breaksBefore(i int) bool {
	before, t := p.tokens[i-1], p.tokens[i]
	if t.Value == "else" && p.innermost().text == "{" {
		return before.Type == commentToken
	}
	return p.startsLine[i] || t.Pos.Line > before.Pos.Line
}

// newLine ends the line and indents the next. It keeps one blank line, except just inside a bracket.
func (p *printer) newLine(before, t token) {
	p.write("\n")
	if t.Pos.Line > before.Pos.Line+1 && !opens(before) && !closes(t) {
		p.write("\n")
	}
	p.column, p.margin = 0, p.innermost().inner
	if closes(t) {
		p.margin = p.innermost().outer
	}
	p.write(strings.Repeat(" ", p.margin))
}

// track updates the open brackets and lastCode, after token i has been printed.
func (p *printer) track(i int) {
	t := p.tokens[i]
	switch {
	case t.Type == commentToken:
		return
	case t.Value == "{":
		p.open = append(p.open, bracket{t.Value, p.innermost().inner + indentWidth, p.innermost().inner})
	case opens(t):
		b := bracket{t.Value, p.column, p.margin}
		if next := p.tokens[i+1]; next.Type == commentToken || next.Pos.Line > t.Pos.Line {
			b.inner = p.margin + indentWidth
		}
		p.open = append(p.open, b)
	case closes(t):
		p.open = p.open[:len(p.open)-1]
	}
	if p.startsLine[i] { // a sign that starts a statement is unary, whatever came before
		p.lastCode[0] = token{}
	}
	p.lastCode = [2]token{t, p.lastCode[0]}
}

// spacesBefore is the gap before token i. A comment that the author moved further right keeps its column.
func (p *printer) spacesBefore(i int) int {
	switch t := p.tokens[i]; {
	case t.Type == commentToken && gap(p.tokens[i-1], t) > commentGap:
		return max(commentGap, t.Pos.Column-1-p.column)
	case t.Type == commentToken:
		return commentGap
	case p.noSpaceBefore(i):
		return 0
	}
	return max(1, p.alignedAt[i]-p.column)
}

// noSpaceBefore reports whether token i directly follows the token before it.
func (p *printer) noSpaceBefore(i int) bool {
	before, t := p.lastCode[0], p.tokens[i]
	switch before.Value {
	case "{":
		return t.Value == "}"
	case "(", "[", "~":
		return true
	case ",":
		return closes(t) && t.Value != "}"
	case ":":
		return p.innermost().text == "["
	case ".": // `.0` is a field only where it touches a name or a bracket
		owner := p.tokens[i-2]
		followsOperand := owner.Pos.Line == before.Pos.Line && (owner.Type == nameToken || closes(owner))
		return !isDigit(rune(t.Value[0])) || followsOperand
	case "-", "+":
		return !endsOperand(p.lastCode[1])
	}
	switch t.Value {
	case ",", ":", ")", "]":
		return true
	case ".":
		return before.Type != numberToken
	case "(", "[":
		return endsOperand(before)
	}
	return false
}

func opens(t token) bool { return t.Value == "(" || t.Value == "[" || t.Value == "{" }

func closes(t token) bool { return t.Value == ")" || t.Value == "]" || t.Value == "}" }

func endsOperand(t token) bool {
	switch t.Value {
	case ")", "]", "true", "false", "none":
		return true
	}
	return t.Type == nameToken || t.Type == numberToken || t.Type == stringToken
}
