package lang

import (
	"strings"
	"unicode/utf8"

	"tc/internal/base/diag"
)

// Syntax errors, with hints for those who come from Python, PyTorch or C.

// What to write instead of another language's words and operators.
var (
	foreignAnywhere = map[string]string{
		"True":  "write `true`",
		"False": "write `false`",
		"None":  "write `none`",
		"&&":    "write `and`, or `&` for tensors",
		"||":    "write `or`, or `|` for tensors",
		"!":     "write `not`, or `~` for tensors",
		"^":     "write `**` for a power, or `!=` for exclusive or",
		"<<":    "multiply by a power of two: `x * 2 ** n`",
		">>":    "divide by a power of two: `x // 2 ** n`",
		";":     "put each statement on a line of its own",
	}

	// These are ordinary names, unless they start a statement and an operand follows.
	foreignStatements = map[string]string{
		"def": "write `fn name(arguments) { ... }`",
		"class": "write `model Name(arguments) { ... }`: " +
			"its body is the constructor, and holds `fn forward(x) { ... }`",
		"elif":   "write `else if`",
		"with":   "write the region by itself: `no_grad { ... }`, `eval_mode { ... }` or `checkpoint { ... }`",
		"while":  "loops are unrolled when compiling, so write `for i in range(n) { ... }`",
		"from":   "write `import nn`, then use `nn.Linear`",
		"assert": "write `assert(condition, \"message\")`",
		"raise":  "write `assert(false, \"message\")`",
		"del":    "remove it: a tensor's memory is reused after its last use",
		"global": "to keep a value between steps, declare `state name = ...` and change it with `set`",
		"let":    "write `name = value`",
		"var":    "write `name = value`",
	}

	// These are ordinary names, unless they are a whole statement.
	foreignAlone = map[string]string{
		"pass":     "leave the braces empty: `{ }`",
		"break":    "loop over the items that you want, or move the loop to a function and `return`",
		"continue": "put the rest of the loop's body in an `if`",
	}
)

// foreignSyntax returns an error if the tokens, of which there are at least two, start with syntax from another
// language. first says whether they start a statement.
func foreignSyntax(tokens []token, first bool) *diag.Diagnostic {
	t, next := tokens[0], tokens[1]
	help := foreignAnywhere[t.Value]
	switch {
	case help != "":
	case t.Value == "self" && next.Value == ".":
		help = "a model's fields are plain names: write `" + tokens[2].Value + "` for `self." + tokens[2].Value + "`"
	case t.Value == "lambda" && next.Type == nameToken:
		help = "declare the function with `fn`, and pass its name"
	case t.Value == "f" && next.Type == stringToken:
		return diag.Errorf(spanOf(t), "there are no f-strings").
			WithHelp("join strings with `+`, and convert a value with `str(x)`")
	case t.Value == "__init__":
		help = "a model's body is its constructor: `model Name(arguments) { up = nn.Linear(...) ... }`"
	case !first:
	case (t.Value == "train" || t.Value == "eval") && next.Value == "{":
		return diag.Errorf(spanOf(t), "a block needs a name").WithHelp("write `%s name { ... }`", t.Value)
	case t.Value == "//":
		return diag.Errorf(spanOf(t), "`//` is division, not a comment").WithHelp("start a comment with `#`")
	case t.Value == "@":
		return diag.Errorf(spanOf(t), "there are no decorators").
			WithHelp("for `@torch.no_grad()`, put the body in `no_grad { ... }`")
	case next.Type == endToken:
		help = foreignAlone[t.Value]
	case next.Type != operatorToken || t.Value == "elif" && next.Value == "(":
		help = foreignStatements[t.Value]
	}
	if help == "" {
		return nil
	}
	return diag.Errorf(spanOf(t), "`%s` is not part of the language", t.Value).WithHelp("%s", help)
}

// strayCharacter explains the character at the start of rest, which starts no token.
func strayCharacter(at diag.Span, rest string) *diag.Diagnostic {
	r, size := utf8.DecodeRuneInString(rest)
	switch {
	case r == '\'':
		text, _, closed := strings.Cut(rest[1:], "'")
		if !closed || strings.ContainsAny(text, "\r\n") {
			text = "text"
		}
		return diag.Errorf(at, "strings use double quotes").WithHelp("write `\"%s\"`", text)
	case strings.ContainsRune("“”‘’", r):
		return diag.Errorf(at, "`%c` is a typographic quote", r).WithHelp("write a plain `\"`")
	case r == '\\':
		return diag.Errorf(at, "a backslash does not continue a line").
			WithHelp("put the expression in parentheses, where it may span lines")
	case r == 0 || r == utf8.RuneError && size == 1:
		return diag.Errorf(at, "the byte 0x%02x is not text", rest[0]).WithHelp("save the file as UTF-8")
	}
	return diag.Errorf(at, "unexpected character %#U", r)
}

// unexpected explains a token that is not what the grammar expects.
func unexpected(t token, expected string) *diag.Diagnostic {
	found := "`" + t.Value + "`"
	switch {
	case t.EOF():
		found = "the end of the file"
	case t.Type == endToken:
		found = "the end of the line"
	}
	d := diag.Errorf(spanOf(t), "expected %s, found %s", expected, found)
	brace, operand := expected == aBrace, expected == anExpression
	switch {
	case t.Value == ":" && brace:
		d.Help = "a block goes in braces, with no colon: `{ ... }`"
	case t.Value == ":" && expected == aLineEnd:
		d.Help = "a block goes in braces, with no colon, as in `no_grad { ... }`; " +
			"only arguments and an `input` have a type"
	case t.Value == "{" && expected == aLineEnd:
		d.Help = "a region has no parentheses, as in `no_grad { ... }`; " +
			"a block has a name, as in `train fit(steps = 100) { ... }`"
	case t.Value == "is":
		d.Help = "write `== none` or `!= none`"
	case t.Value == "as":
		d.Help = "a module keeps its own name; bind another with `name = module`"
	case t.Value == "=" && brace:
		d.Help = "write `==` to compare"
	case t.Value == "=" && expected == aLineEnd:
		d.Help = "bind one name at a time, or write `a, b = x, y`"
	case t.Value == "for":
		d.Help = "a comprehension goes in square brackets: `[f(x) for x in xs]`"
	case t.Type == endToken && brace:
		d.Help = "put the `{` on this line"
	case t.Type == endToken && operand:
		d.Help = "a newline ends the statement; put a long expression in parentheses"
	case (t.Value == "*" || t.Value == "**") && (operand || expected == aName):
		d.Help = "arguments are not unpacked: pass the list itself, as in `nn.Sequential(layers)` or `x.reshape(shape)`"
	case t.Value == "{" && operand:
		d.Help = "there are no dictionaries; use a list, or a model's fields"
	case t.Type == keywordToken && expected == aName:
		d.Help = "`" + t.Value + "` is reserved; choose another name"
	}
	return d
}
