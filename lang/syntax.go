// Package lang turns the text of a .tl file into a syntax tree, and formats it. It knows nothing of tensors.
//
// The scanner (lexer.go) decides where statements end and which words are keywords, so the grammar needs no
// backtracking. The participle library parses statements (grammar.go), and hands expressions to a
// precedence-climbing parser (expr.go).
package lang

import "tc/internal/base/diag"

// A File is a parsed source.
type File struct {
	Source   *diag.File
	Stmts    []Stmt
	Comments []*Comment // in source order
}

// A Node is any part of the tree.
type Node interface {
	Span() diag.Span
	setFile(*diag.File)
}

// A Stmt is a statement or a declaration.
type Stmt interface {
	Node
	isStmt()
}

// An Expr is an expression. Type annotations and assignment targets are expressions too.
type Expr interface {
	Node
	isExpr()
}

type node struct{ span diag.Span }

func (n *node) Span() diag.Span      { return n.span }
func (n *node) setFile(f *diag.File) { n.span.File = f }

type stmt struct{ node }

func (*stmt) isStmt() {}

type expr struct{ node }

func (*expr) isExpr() {}

// Parts of statements and expressions.
type (
	// A Comment runs from its # to the end of the line.
	Comment struct {
		node
		Text string
	}

	// A Body is statements in braces.
	Body struct {
		node
		Stmts []Stmt
	}

	// A Param is `name: Type = Default`; the last two may be nil.
	Param struct {
		node
		Name          *Name
		Type, Default Expr
	}

	// An Arg is `Value` or `Name = Value`.
	Arg struct {
		node
		Name  *Name
		Value Expr
	}

	// A Branch is the `if Cond { }` of an If, or one of its `else if`s.
	Branch struct {
		node
		Cond Expr
		Body *Body
	}

	// A Clause of a comprehension is `for Target in X`, or `if X` where Target is nil.
	Clause struct {
		node
		Target, X Expr
	}
)

// Statements.
type (
	// Import is `import Module` or `import "File"`; the other one is nil.
	Import struct {
		stmt
		Module *Name
		File   *String
	}

	// Define is `const`, `param` or `state`, then `Name = Value`.
	Define struct {
		stmt
		Keyword string
		Name    *Name
		Value   Expr
	}

	// Func declares a `fn`, `loss`, `model` or `optimizer`.
	Func struct {
		stmt
		Keyword string
		Name    *Name
		Params  []*Param
		Result  Expr // may be nil
		Body    *Body
	}

	// Block declares a `train` or an `eval` block.
	Block struct {
		stmt
		Keyword string
		Name    *Name
		Options []*Arg
		Body    *Body
	}

	// Input is `input Name: Type`.
	Input struct {
		stmt
		Name *Name
		Type Expr
	}

	// Region is `no_grad`, `eval_mode`, `full_precision` or `checkpoint`, and its body.
	Region struct {
		stmt
		Keyword string
		Body    *Body
	}

	// If runs the first branch whose condition holds, or else Else, which may be nil.
	If struct {
		stmt
		Branches []*Branch
		Else     *Body
	}

	// For is `for Target in X { }`.
	For struct {
		stmt
		Target, X Expr
		Body      *Body
	}

	// Return has a nil Value if it stands alone.
	Return struct {
		stmt
		Value Expr
	}

	// Assign is `Target Op Value`, where Op is "=", "+=" and so on. With Set, `set` comes first.
	Assign struct {
		stmt
		Set    bool
		Target Expr
		Op     string
		Value  Expr
	}

	// ExprStmt is an expression evaluated for its effects.
	ExprStmt struct {
		stmt
		X Expr
	}
)

// Expressions. A literal's spelling is Span().Text().
type (
	// Name is an identifier.
	Name struct {
		expr
		Text string
	}

	// Int is a whole number.
	Int struct {
		expr
		Value int
	}

	// Float is a number with a point or an exponent.
	Float struct {
		expr
		Value float64
	}

	// String is a text in double quotes.
	String struct {
		expr
		Value string
	}

	// Bool is `true` or `false`.
	Bool struct {
		expr
		Value bool
	}

	// None is `none`.
	None struct{ expr }

	// Ellipsis is `...`, in an index.
	Ellipsis struct{ expr }

	// List is items in Open, which is "[" or "(", or "" for the bare `a, b` of a statement.
	List struct {
		expr
		Open  string
		Items []Expr
	}

	// Comprehension is `[Item for ... if ...]`.
	Comprehension struct {
		expr
		Item    Expr
		Clauses []*Clause
	}

	// Paren is `(X)`.
	Paren struct {
		expr
		X Expr
	}

	// Unary is "-", "+", "~" or "not", then X.
	Unary struct {
		expr
		Op string
		X  Expr
	}

	// Binary is `X Op Y`, with "and", "or", "in" and "not in" among the operators.
	Binary struct {
		expr
		X  Expr
		Op string
		Y  Expr
	}

	// Conditional is `Then if Cond else Else`.
	Conditional struct {
		expr
		Then, Cond, Else Expr
	}

	// Call is `Func(Args)`.
	Call struct {
		expr
		Func Expr
		Args []*Arg
	}

	// Field is `X.Name`.
	Field struct {
		expr
		X    Expr
		Name *Name
	}

	// Index is `X[Items]`. There may be no items, as in the type `f32[]`.
	Index struct {
		expr
		X     Expr
		Items []Expr
	}

	// Slice is `Start:Stop:Step`, in an index; each part may be nil.
	Slice struct {
		expr
		Start, Stop, Step Expr
	}
)
