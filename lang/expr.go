package lang

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/participle/v2/lexer"

	"tc/internal/base/diag"
)

// Precedence, loosest first, as in Python.
const (
	precOr = iota + 1
	precAnd
	precNot
	precCompare
	precBitOr
	precBitAnd
	precSum
	precProduct
	precUnary
	precPower
)

// precedence returns that of a binary operator, or 0 for any other token. "not" here is the start of "not in".
func precedence(op string) int {
	switch op {
	case "or":
		return precOr
	case "and":
		return precAnd
	case "==", "!=", "<", "<=", ">", ">=", "in", "not", "not in":
		return precCompare
	case "|":
		return precBitOr
	case "&":
		return precBitAnd
	case "+", "-":
		return precSum
	case "*", "/", "//", "%", "@":
		return precProduct
	case "**":
		return precPower
	}
	return 0
}

// An exprParser parses expressions by precedence climbing, in linear time. It reports a mistake by panicking with a
// *diag.Diagnostic, which Parse recovers.
type exprParser struct {
	*lexer.PeekingLexer
	depth int // of the tree, at this point
}

func startsExpr(t *token) bool {
	switch t.Value {
	case "(", "[", "-", "+", "~", "not", "true", "false", "none":
		return true
	}
	return t.Type == nameToken || t.Type == numberToken || t.Type == stringToken
}

func (p *exprParser) at(text string) bool { return p.Peek().Value == text }

func (p *exprParser) accept(text string) bool {
	found := p.at(text)
	if found {
		p.Next()
	}
	return found
}

func (p *exprParser) expect(text string) {
	if !p.accept(text) {
		panic(unexpected(*p.Peek(), "`"+text+"`"))
	}
}

func (p *exprParser) here() diag.Span { return spanOf(*p.Peek()) }

// nodeFrom returns a node that spans from start to the last token consumed.
func (p *exprParser) nodeFrom(start diag.Span) node {
	end := p.RawCursor()
	return node{start.To(spanOf(p.Range(end-1, end)[0]))}
}

// descend counts one more level of the tree against MaxExprDepth. A deferred restoreDepth undoes it.
func (p *exprParser) descend() {
	p.depth++
	if p.depth > MaxExprDepth {
		panic(diag.Errorf(p.here(), "this expression is more than %d operations deep", MaxExprDepth).
			WithHelp("split it into statements"))
	}
}

func (p *exprParser) restoreDepth(depth int) { p.depth = depth }

// bareList parses an item, or several with commas and no brackets.
func (p *exprParser) bareList(item func() Expr) Expr {
	first := item()
	if !p.at(",") {
		return first
	}
	items := []Expr{first}
	for p.accept(",") && startsExpr(p.Peek()) {
		items = append(items, item())
	}
	return &List{expr{p.nodeFrom(first.Span())}, "", items}
}

func (p *exprParser) expr() Expr {
	defer p.restoreDepth(p.depth)
	x := p.binary(precOr)
	if !p.accept("if") {
		return x
	}
	p.descend()
	cond := p.binary(precOr)
	p.expect("else")
	other := p.expr()
	return &Conditional{expr{p.nodeFrom(x.Span())}, x, cond, other}
}

// binary parses operators that bind at least as tightly as loosest.
func (p *exprParser) binary(loosest int) Expr {
	defer p.restoreDepth(p.depth)
	x := p.unary(loosest)
	for {
		op := p.Peek().Value
		prec := precedence(op)
		if prec < loosest {
			return x
		}
		p.Next()
		p.descend()
		if op == "not" {
			p.expect("in")
			op = "not in"
		}
		tighter := prec + 1
		if prec == precPower {
			tighter = precUnary
		}
		y := p.binary(tighter)
		b := &Binary{expr{p.nodeFrom(x.Span())}, x, op, y}
		if prec == precCompare {
			checkComparison(b)
		}
		x = b
	}
}

// checkComparison rejects `a < b < c` and `a < b & c`, which would not mean what they seem to.
func checkComparison(c *Binary) {
	for _, side := range []Expr{c.X, c.Y} {
		b, ok := side.(*Binary)
		switch {
		case ok && (b.Op == "&" || b.Op == "|"):
			panic(diag.Errorf(c.span, "`%s` binds tighter than `%s`", b.Op, c.Op).
				WithHelp("add parentheses around each comparison: `(a %s b) %s c`", c.Op, b.Op))
		case ok && precedence(b.Op) == precCompare:
			panic(diag.Errorf(c.span, "comparisons cannot be chained").
				WithHelp("write `a %[1]s b and b %[2]s c`, or `(a %[1]s b) & (b %[2]s c)` for tensors", b.Op, c.Op))
		}
	}
}

func (p *exprParser) unary(loosest int) Expr {
	start, op := p.here(), p.Peek().Value
	var prec int
	switch {
	case op == "not" && loosest <= precNot:
		prec = precNot
	case op == "-" || op == "+" || op == "~":
		prec = precUnary
	default:
		return p.postfix()
	}
	p.Next()
	p.descend()
	x := p.binary(prec)
	return &Unary{expr{p.nodeFrom(start)}, op, x}
}

// postfix parses an operand, and the calls, indexes and fields that follow it.
func (p *exprParser) postfix() Expr {
	defer p.restoreDepth(p.depth)
	for x := p.operand(); ; p.descend() {
		switch start := x.Span(); p.Peek().Value {
		case "(":
			args := p.arguments()
			x = &Call{expr{p.nodeFrom(start)}, x, args}
		case "[":
			var items []Expr
			p.bracketed("]", func() { items = append(items, p.subscript()) })
			x = &Index{expr{p.nodeFrom(start)}, x, items}
		case ".":
			p.Next()
			name := p.name()
			x = &Field{expr{p.nodeFrom(start)}, x, name}
		default:
			return x
		}
	}
}

func (p *exprParser) name() *Name {
	t := *p.Next()
	if t.Type != nameToken {
		panic(unexpected(t, aName))
	}
	return nameOf(t)
}

func nameOf(t token) *Name { return &Name{expr{node{spanOf(t)}}, t.Value} }

// bracketed parses the opening bracket, items with commas, and the closing one. It reports whether
// there was a comma.
func (p *exprParser) bracketed(closer string, item func()) (comma bool) {
	opener := *p.Next()
	for !p.at(closer) {
		item()
		if !p.accept(",") {
			break
		}
		comma = true
	}
	if t := *p.Next(); t.Value != closer {
		d := unexpected(t, "`,` or `"+closer+"`")
		if t.Pos.Line > opener.Pos.Line {
			d = d.WithNote(spanOf(opener), "this `%s` is still open", opener.Value)
		}
		panic(d)
	}
	return comma
}

func (p *exprParser) arguments() (args []*Arg) {
	p.bracketed(")", func() {
		arg := &Arg{Value: p.expr()}
		start := arg.Value.Span()
		if name, ok := arg.Value.(*Name); ok && p.accept("=") {
			arg.Name, arg.Value = name, p.expr()
		} else if n := len(args); n > 0 && args[n-1].Name != nil {
			panic(diag.Errorf(start, "an argument without a name follows a named one").
				WithHelp("name it, or move it before the named arguments"))
		}
		arg.node = p.nodeFrom(start)
		args = append(args, arg)
	})
	return args
}

// subscript parses one item of an index: `...`, a slice or an expression.
func (p *exprParser) subscript() Expr {
	start := p.here()
	if p.accept("...") {
		return &Ellipsis{expr{node{start}}}
	}
	s := &Slice{}
	if !p.at(":") {
		s.Start = p.expr()
	}
	if !p.accept(":") {
		return s.Start
	}
	if startsExpr(p.Peek()) {
		s.Stop = p.expr()
	}
	if p.accept(":") && startsExpr(p.Peek()) {
		s.Step = p.expr()
	}
	s.node = p.nodeFrom(start)
	return s
}

func (p *exprParser) operand() Expr {
	if p.at("(") || p.at("[") {
		return p.group()
	}
	t := *p.Next()
	at := expr{node{spanOf(t)}}
	switch {
	case t.Type == nameToken:
		return nameOf(t)
	case t.Type == numberToken:
		return numberOf(t)
	case t.Type == stringToken:
		return stringOf(t)
	case t.Value == "true" || t.Value == "false":
		return &Bool{at, t.Value == "true"}
	case t.Value == "none":
		return &None{at}
	}
	panic(unexpected(t, anExpression))
}

// group parses a list, a comprehension, or an expression in parentheses.
func (p *exprParser) group() Expr {
	start, open, closer := p.here(), p.Peek().Value, ")"
	if open == "[" {
		closer = "]"
	}
	var items []Expr
	var clauses []*Clause
	comma := p.bracketed(closer, func() {
		if clauses != nil {
			panic(unexpected(*p.Peek(), "`]`"))
		}
		items = append(items, p.expr())
		if open == "[" && len(items) == 1 {
			clauses = p.clauses()
		}
	})
	at := expr{p.nodeFrom(start)}
	switch {
	case clauses != nil:
		return &Comprehension{at, items[0], clauses}
	case open == "(" && len(items) == 1 && !comma:
		return &Paren{at, items[0]}
	}
	return &List{at, open, items}
}

func (p *exprParser) clauses() (clauses []*Clause) {
	for p.at("for") || p.at("if") {
		p.descend()
		start, c := p.here(), &Clause{}
		if p.Next().Value == "for" {
			c.Target = p.loopTarget()
			p.expect("in")
		}
		c.X = p.binary(precOr)
		c.node = p.nodeFrom(start)
		clauses = append(clauses, c)
	}
	return clauses
}

func (p *exprParser) loopTarget() Expr {
	target := p.bareList(p.postfix)
	checkTarget(target)
	return target
}

// checkTarget accepts a name, or a list of targets.
func checkTarget(target Expr) {
	switch t := target.(type) {
	case *Name:
	case *List:
		for _, item := range t.Items {
			checkTarget(item)
		}
	case *Field:
		panic(diag.Errorf(t.span, "a field cannot be bound from outside its model").
			WithHelp("change a state with `set a.b = ...`; " +
				"to share or replace a layer, pass it to the model as an argument"))
	case *Index:
		panic(errPartAssigned(t))
	default:
		panic(diag.Errorf(t.Span(), "only names can be bound"))
	}
}

func errPartAssigned(t *Index) *diag.Diagnostic {
	return diag.Errorf(t.span, "values never change, so a part of one cannot be assigned").
		WithHelp("make a new value with `where(mask, new, old)`, `masked_fill` or `cat`; for a list, `xs + [x]`")
}

var numberSyntax = regexp.MustCompile(`^(\d+(_\d+)*\.?|(\d+(_\d+)*)?\.\d+(_\d+)*)([eE][-+]?\d+)?$`)

func numberOf(t token) (number Expr) {
	at := expr{node{spanOf(t)}}
	if !numberSyntax.MatchString(t.Value) {
		panic(diag.Errorf(at.span, "`%s` is not a number", t.Value).
			WithHelp("numbers look like 12, 50_257, 0.5 or 1e-3"))
	}
	digits := strings.ReplaceAll(t.Value, "_", "")
	var err error
	if strings.ContainsAny(digits, ".eE") {
		f := &Float{expr: at}
		f.Value, err = strconv.ParseFloat(digits, 64)
		number = f
	} else {
		i := &Int{expr: at}
		i.Value, err = strconv.Atoi(digits)
		number = i
	}
	if errors.Is(err, strconv.ErrRange) {
		panic(diag.Errorf(at.span, "this number does not fit in 64 bits"))
	}
	return number
}

var escapes = strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\"`, `"`, `\\`, `\`)

func stringOf(t token) *String {
	if !utf8.ValidString(t.Value) {
		panic(diag.Errorf(spanOf(t), "this string is not UTF-8").WithHelp("save the file as UTF-8"))
	}
	return &String{expr{node{spanOf(t)}}, escapes.Replace(t.Value[1 : len(t.Value)-1])}
}
