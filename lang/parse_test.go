package lang

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"tc/internal/base/diag"
)

func parse(text string) (*File, error) { return Parse(NewSource("t.tl", []byte(text))) }

// outline shows a tree's structure: leaves as they are spelled, and other nodes in brackets.
func outline(n Node) string {
	var parts []string
	Inspect(n, func(child Node) bool {
		if child != n {
			parts = append(parts, outline(child))
		}
		return child == n
	})
	label := strings.TrimPrefix(fmt.Sprintf("%T", n), "*lang.")
	switch n := n.(type) {
	case *Binary:
		label = n.Op
	case *Unary:
		label = n.Op
	case *ExprStmt, *Paren:
		return parts[0]
	}
	if parts == nil {
		return n.Span().Text()
	}
	return "(" + label + " " + strings.Join(parts, " ") + ")"
}

func outlineFile(t *testing.T, text string) string {
	t.Helper()
	file, err := parse(text)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	var stmts []string
	for _, s := range file.Stmts {
		stmts = append(stmts, outline(s))
	}
	return strings.Join(stmts, "; ")
}

func TestTrees(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "",
		"a - b - c * d":                          "(- (- a b) (* c d))",
		"-a ** -b ** c * d":                      "(* (- (** a (- (** b c)))) d)",
		"not a == b or c and d":                  "(or (not (== a b)) (and c d))",
		"~(a < 0) | b & c":                       "(| (~ (< a 0)) (& b c))",
		"a not in b":                             "(not in a b)",
		"a if b else c if d else e":              "(Conditional a b (Conditional c d e))",
		"x[..., 0::2, :, none].T":                "(Field (Index x ... (Slice 0 2) : none) T)",
		"net.0.1.weight":                         "(Field (Field (Field net 0) 1) weight)",
		"[1., .5, 1e-3, 50_257,\n]":              "(List 1. .5 1e-3 50_257)",
		"f(a,\n b = (1, 2),)":                    "(Call f (Arg a) (Arg b (List 1 2)))",
		"[i for i, (a, b) in xs if a]":           "(Comprehension i (Clause (List i (List a b)) xs) (Clause a))",
		"a, b = b, c":                            "(Assign (List a b) (List b c))",
		"set a.b += 1":                           "(Assign (Field a b) 1)",
		"model = loss\nloss if a else set":       "(Assign model loss); (Conditional loss a set)",
		"checkpoint = 1\ncheckpoint { a }":       "(Assign checkpoint 1); (Region (Body a))",
		"if a { return }\n#\nelse if b {}\nc":    "(If (Branch a (Body return)) (Branch b {})); c",
		"fn f(x: f32[], n = 1) -> int {\n\n}":    "(Func f (Param x (Index f32)) (Param n 1) int {\n\n})",
		"eval e { input x: i32[2] }":             "(Block e (Body (Input x (Index i32 2))))",
		"import nn\r\nimport \"a.tl\"\rx # \xe9": `(Import nn); (Import "a.tl"); x`,
	} {
		if got := outlineFile(t, text); got != want {
			t.Errorf("%q is %s, want %s", text, got, want)
		}
	}
}

func TestMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"def f(x):\n  return 'a'":  "1:1: `def` is not part of the language; write `fn",
		"x = True":                 "1:5: `True` is not part of the language; write `true`",
		"if a {\n} elif b {\n}":    "2:3: `elif` is not part of the language; write `else if`",
		"y = self.up(x)":           "write `up` for `self.up`",
		"fn f(self, x) {}":         "1:6: `self` is not",
		"x = 'abc'":                "write `\"abc\"`",
		"with torch.no_grad():":    "`no_grad { ... }`",
		"if a:\n  b":               "1:5: expected `{`, found `:`; a block goes in braces",
		"if a {} else:":            "1:13: expected `{`, found `:`",
		"fn f(x):":                 "1:8: expected `{`, found `:`",
		"no_grad:":                 "a block goes in braces",
		"fn f()\n{\n}":             "1:7: expected `{`, found the end of the line; put the `{` on this line",
		"a < b & c":                "1:1: `&` binds tighter than `<`; add parentheses",
		"a < b | c < d":            "`|` binds tighter",
		"a < b < c":                "cannot be chained",
		"if a is none {}":          "`== none`",
		"x = f(1\ny = 2":           "2:1: expected `,` or `)`, found `y`",
		"fn f() {\n  x = 1\n":      "1:8: this `{` is never closed",
		"x = 1\n}":                 "2:1: expected a statement, found `}`",
		"fn f() { ) }":             "1:10: expected a statement, found `)`",
		"x = 1 +\n  2":             "1:8: expected an expression, found the end of the line",
		"x =":                      "1:4: expected an expression",
		"x = {}":                   "no dictionaries",
		"x[0] = 1":                 "cannot be assigned",
		"f(a = 1, 2)":              "follows a named one",
		"f(*xs)":                   "not unpacked",
		"const in = 1":             "`in` is reserved",
		"input x":                  "expected `:`",
		"for x of y {}":            "expected `in`, found `of`",
		"x = 10k":                  "`10k` is not a number",
		"x = 99999999999999999999": "64 bits",
		`x = "a\q"`:                "1:7: unknown escape",
		"é = \"a":                  "1:5: this string is never closed",
		"x = ) $":                  "1:5: expected an expression, found `)`",
		strings.Repeat("(", 5000):  "nested more than",
		strings.Repeat("-", 5000):  "operations deep",
		strings.Repeat("a+", 5000): "operations deep",
		strings.Repeat("a.", 5000): "operations deep",
		strings.Repeat(" ", 1<<21): "larger than the limit",
	} {
		var d *diag.Diagnostic
		if _, err := parse(text); !errors.As(err, &d) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		} else if got := d.Error() + "; " + d.Help; !strings.Contains(got, want) {
			t.Errorf("%.40q: got %s, want %s", text, got, want)
		}
	}
}

func TestEncodings(t *testing.T) {
	const text = "x = \"é😀\"\r\n\ty = 2"
	want := outlineFile(t, text)
	for _, mark := range []string{"", byteOrderMark} {
		var little, big []byte
		for _, unit := range utf16.Encode([]rune(mark + text)) {
			little = append(little, byte(unit), byte(unit>>8))
			big = append(big, byte(unit>>8), byte(unit))
		}
		for _, encoded := range []string{mark + text, string(little), string(big)} {
			if got := outlineFile(t, encoded); got != want {
				t.Errorf("%q is %s, want %s", encoded, got, want)
			}
		}
	}
}

func TestComments(t *testing.T) {
	file, err := parse("# a\r\nx = [\"#\", # b\n]")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, c := range file.Comments {
		got = append(got, c.Span().String()+c.Text)
	}
	if want := "t.tl:1:1# a|t.tl:2:11# b"; strings.Join(got, "|") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}

func programs(tb testing.TB, patterns ...string) (texts []string) {
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				tb.Fatal(err)
			}
			texts = append(texts, string(data))
		}
	}
	return texts
}

func FuzzParse(f *testing.F) {
	for _, text := range programs(f, "../tests/conformance/*/*.tl", "../bench/workloads/*.tl") {
		if _, err := parse(text); err != nil {
			f.Fatal(err)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		file, err := parse(text)
		var d *diag.Diagnostic
		if errors.As(err, &d) {
			diag.Print(&strings.Builder{}, d, false) // must not panic
			if d.Span.Line < 1 || len(d.Span.Text()) != d.Span.End-d.Span.Start {
				t.Fatalf("%v has no place", d)
			}
			return
		}
		inspectAll(file.Stmts, func(n Node) bool {
			if n.Span().Text() == "" {
				t.Fatalf("%T at %v covers nothing", n, n.Span())
			}
			return true
		})
	})
}

func BenchmarkParse(b *testing.B) {
	text := strings.Join(programs(b, "../tests/conformance/*/*.tl"), "\n")
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if _, err := parse(text); err != nil {
			b.Fatal(err)
		}
	}
}
