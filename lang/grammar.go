package lang

import (
	"errors"
	"io"
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"

	"tc/internal/base/diag"
)

// The grammar of statements, in participle's struct tags. One token of lookahead decides every choice.
type (
	fileRule struct {
		Stmts []statementRule `parser:"(@@ End)*"`
	}
	bodyRule struct {
		Tokens []token
		Stmts  []statementRule `parser:"'{' (@@ End)* '}'"`
	}
	simpleRule struct {
		Tokens []token
		Set    bool       `parser:"@'set':Keyword?"`
		Left   expression `parser:"@@"`
		Op     string     `parser:"(@('=' | '+=' | '-=' | '*=' | '/=' | '//=' | '%=' | '**=' | '@=' | '&=' | '|=')"`
		Right  expression `parser:"@@)?"`
	}
	returnRule struct {
		Tokens []token
		Value  expression `parser:"'return' @@?"`
	}
	funcRule struct {
		Tokens  []token
		Keyword string    `parser:"@('fn' | 'loss' | 'model' | 'optimizer')"`
		Name    token     `parser:"@Name"`
		Params  params    `parser:"@@?"`
		Result  single    `parser:"('->' @@)?"`
		Body    *bodyRule `parser:"@@"`
	}
	ifRule struct {
		Tokens []token
		Cond   single    `parser:"'if' @@"`
		Then   *bodyRule `parser:"@@"`
		ElseIf *ifRule   `parser:"('else' (@@"`
		Else   *bodyRule `parser:"| @@))?"`
	}
	forRule struct {
		Tokens []token
		Target target     `parser:"'for' @@"`
		X      expression `parser:"'in' @@"`
		Body   *bodyRule  `parser:"@@"`
	}
	defineRule struct {
		Tokens  []token
		Keyword string     `parser:"@('const' | 'param' | 'state')"`
		Name    token      `parser:"@Name"`
		Value   expression `parser:"'=' @@"`
	}
	regionRule struct {
		Tokens  []token
		Keyword string    `parser:"@('no_grad' | 'eval_mode' | 'full_precision' | 'checkpoint')"`
		Body    *bodyRule `parser:"@@"`
	}
	inputRule struct {
		Tokens []token
		Name   token  `parser:"'input' @Name"`
		Type   single `parser:"':' @@"`
	}
	blockRule struct {
		Tokens  []token
		Keyword string    `parser:"@('train' | 'eval')"`
		Name    token     `parser:"@Name"`
		Options arguments `parser:"@@?"`
		Body    *bodyRule `parser:"@@"`
	}
	importRule struct {
		Tokens []token
		What   token `parser:"'import' @(Name | String)"`
	}
)

type statementRule interface{ tree() Stmt }

// The parts that participle leaves to an exprParser. expectation, in parse.go, depends on these types' names.
type (
	single     Expr // one expression
	expression Expr // or several, with commas
	target     Expr // the names of a loop
	arguments  any  // []*Arg
	params     any  // []*Param
)

var grammar = sync.OnceValue(func() *participle.Parser[fileRule] {
	opensParenthesis := func(t *token) bool { return t.Value == "(" }
	return participle.MustBuild[fileRule](
		participle.Lexer(tokenKinds{}),
		participle.UseLookahead(0),
		participle.Union[statementRule](&simpleRule{}, &returnRule{}, &funcRule{}, &ifRule{}, &forRule{},
			&defineRule{}, &regionRule{}, &inputRule{}, &blockRule{}, &importRule{}),
		delegate(startsExpr, func(p *exprParser) single { return p.expr() }),
		delegate(startsExpr, func(p *exprParser) expression { return p.bareList(p.expr) }),
		delegate(startsExpr, func(p *exprParser) target { return p.loopTarget() }),
		delegate(opensParenthesis, func(p *exprParser) arguments { return p.arguments() }),
		delegate(opensParenthesis, func(p *exprParser) params { return p.params() }),
	)
})

// delegate has participle call parse wherever the grammar has a T, if starts accepts the next token.
func delegate[T any](starts func(*token) bool, parse func(*exprParser) T) participle.Option {
	return participle.ParseTypeWith(func(tokens *lexer.PeekingLexer) (none T, err error) {
		if !starts(tokens.Peek()) {
			return none, participle.NextMatch
		}
		return parse(&exprParser{PeekingLexer: tokens}), nil
	})
}

// tokenKinds names the kinds of token for the grammar. Its Lex is never called, since scan makes the tokens.
type tokenKinds struct{}

func (tokenKinds) Symbols() map[string]lexer.TokenType {
	return map[string]lexer.TokenType{
		"EOF": lexer.EOF, "Name": nameToken, "Keyword": keywordToken, "String": stringToken, "End": endToken,
	}
}

func (tokenKinds) Lex(string, io.Reader) (lexer.Lexer, error) { return nil, errors.ErrUnsupported }

func (p *exprParser) params() (list []*Param) {
	seen := map[string]bool{}
	p.bracketed(")", func() {
		param := &Param{Name: p.name()}
		switch name := param.Name; {
		case name.Text == "self" && len(list) == 0:
			panic(diag.Errorf(name.span, "`self` is not part of the language").
				WithHelp("remove it: a model's functions see its fields as plain names"))
		case p.at(".") && (name.Text == "nn" || name.Text == "torch"):
			panic(diag.Errorf(name.span, "a model has no base class").
				WithHelp("list the model's own arguments here, or leave out the parentheses"))
		case seen[name.Text]:
			panic(diag.Errorf(name.span, "two arguments are named `%s`", name.Text))
		}
		seen[param.Name.Text] = true
		if p.accept(":") {
			param.Type = p.expr()
		}
		if p.accept("=") {
			param.Default = p.expr()
		}
		param.node = p.nodeFrom(param.Name.span)
		list = append(list, param)
	})
	return list
}

func covering(tokens []token) node {
	return node{spanOf(tokens[0]).To(spanOf(tokens[len(tokens)-1]))}
}

func trees(rules []statementRule) []Stmt {
	stmts := make([]Stmt, len(rules))
	for i, rule := range rules {
		stmts[i] = rule.tree()
	}
	return stmts
}

func (r *bodyRule) tree() *Body {
	if r == nil {
		return nil
	}
	return &Body{covering(r.Tokens), trees(r.Stmts)}
}

func (r *simpleRule) tree() Stmt {
	at := stmt{covering(r.Tokens)}
	switch _, several := r.Left.(*List); {
	case r.Op == "" && r.Set:
		panic(diag.Errorf(at.span, "`set` needs a new value").WithHelp("write `set name = value`"))
	case r.Op == "":
		return &ExprStmt{at, r.Left}
	case several && r.Op != "=":
		panic(diag.Errorf(r.Left.Span(), "`%s` takes one name", r.Op))
	case !r.Set:
		checkTarget(r.Left)
	}
	return &Assign{at, r.Set, r.Left, r.Op, r.Right}
}

func (r *returnRule) tree() Stmt { return &Return{stmt{covering(r.Tokens)}, r.Value} }

func (r *funcRule) tree() Stmt {
	list, _ := r.Params.([]*Param)
	return &Func{stmt{covering(r.Tokens)}, r.Keyword, nameOf(r.Name), list, r.Result, r.Body.tree()}
}

func (r *ifRule) tree() Stmt {
	s := &If{stmt: stmt{covering(r.Tokens)}}
	for ; r != nil; r = r.ElseIf {
		then := r.Then.tree()
		s.Branches = append(s.Branches, &Branch{node{spanOf(r.Tokens[0]).To(then.span)}, r.Cond, then})
		s.Else = r.Else.tree()
	}
	return s
}

func (r *forRule) tree() Stmt { return &For{stmt{covering(r.Tokens)}, r.Target, r.X, r.Body.tree()} }

func (r *defineRule) tree() Stmt {
	return &Define{stmt{covering(r.Tokens)}, r.Keyword, nameOf(r.Name), r.Value}
}

func (r *regionRule) tree() Stmt { return &Region{stmt{covering(r.Tokens)}, r.Keyword, r.Body.tree()} }

func (r *inputRule) tree() Stmt { return &Input{stmt{covering(r.Tokens)}, nameOf(r.Name), r.Type} }

func (r *blockRule) tree() Stmt {
	options, _ := r.Options.([]*Arg)
	return &Block{stmt{covering(r.Tokens)}, r.Keyword, nameOf(r.Name), options, r.Body.tree()}
}

func (r *importRule) tree() Stmt {
	if r.What.Type == stringToken {
		return &Import{stmt: stmt{covering(r.Tokens)}, File: stringOf(r.What)}
	}
	return &Import{stmt: stmt{covering(r.Tokens)}, Module: nameOf(r.What)}
}
