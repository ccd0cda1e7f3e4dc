package lang

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tc/internal/base/diag"
)

func format(text string) (string, error) { return Format(NewSource("t.tl", []byte(text))) }

var formats = []struct{ name, text, want string }{
	{"empty", "\n \n", ""},
	{"operators", "x=-a**-2+b*( c-1 )if not(d)else~e", "x = -a ** -2 + b * (c - 1) if not (d) else ~e\n"},
	{"sign after a statement", "a\n- b\nif c{-d}", "a\n-b\nif c { -d }\n"},
	{"calls", "f (a ,b=[ 1,2, ]) . g [0]", "f(a, b = [1, 2,]).g[0]\n"},
	{"slices", "x[ : , 1 : -1 , :: 2 , ... , i+1: ]", "x[:, 1:-1, ::2, ..., i + 1:]\n"},
	{"declaration",
		"fn f(x:f32[B,_],n:int=1)->f32[]{\nreturn(x),-n}",
		"fn f(x: f32[B, _], n: int = 1) -> f32[] {\n    return (x), -n\n}\n"},
	{"numbered fields", "net . 0 . 1 .w + 1 .x + (a\n. 0)", "net.0.1.w + 1 .x + (a\n                    . 0)\n"},
	{"blank lines", "\n\nmodel M {\n\n\n\ta = 1\n\n\n\tb = 2\n\n}\n\n\n", "model M {\n    a = 1\n\n    b = 2\n}\n"},
	{"else", "if a {\n}\n\nelse if b {\n} # c\nelse {}", "if a {\n} else if b {\n}  # c\nelse {}\n"},
	{"nested on a line", "if a { if b { c } d } e", "if a {\n    if b { c }\n    d\n}\ne\n"},
	{"comments",
		"  #a \nif x { # b\n# c\ny = 1      # d\n  # e\n}",
		"#a\nif x {  # b\n    # c\n    y = 1  # d\n    # e\n}\n"},
	{"aligned comments", "a = 1      # é\nbcd = 2    # f\n", "a = 1      # é\nbcd = 2    # f\n"},
	{"hanging",
		"if x {\ny = f([\n1, # one\n\n2,\n  ], z)\n}",
		"if x {\n    y = f([\n        1,  # one\n\n        2,\n    ], z)\n}\n"},
	{"under the bracket",
		"fn f(a,\nb) {\ng(a,\nh(b,\nc))\n}",
		"fn f(a,\n     b) {\n    g(a,\n      h(b,\n        c))\n}\n"},
	{"aligned",
		"a     = f(1,\n2)\nb,c   = 2\nparam w = 3\nd = 4\n\ne     = 5",
		"a    = f(1,\n         2)\nb, c = 2\nparam w = 3\nd = 4\n\ne = 5\n"},
	{"strings", `x="a  #,b"+"\""`, `x = "a  #,b" + "\""` + "\n"},
	{"line ends", "\uFEFFa=1\r\nb=2\rc=3\n", "a = 1\r\nb = 2\r\nc = 3\r\n"},
}

func TestFormat(t *testing.T) {
	for _, c := range formats {
		if got, err := format(c.text); got != c.want || err != nil {
			t.Errorf("%s: got %v and\n%s\nwant\n%s", c.name, err, got, c.want)
		}
	}
}

func TestFormatRefusesToOutgrowTheLimit(t *testing.T) {
	_, err := format(strings.Repeat("f", 100_000) + "(1" + strings.Repeat(",\n1", 50_000) + ")")
	if d, ok := errors.AsType[*diag.Diagnostic](err); !ok || !strings.Contains(d.Message, "limit") {
		t.Errorf("got %v", err)
	}
}

// FuzzFormat checks that any text that parses can be formatted, that its tree stays the same, and that formatting
// it again changes nothing.
func FuzzFormat(f *testing.F) {
	for _, c := range formats {
		f.Add(c.text)
	}
	paths, _ := filepath.Glob("../bench/workloads/*.tl")
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(text))
		for seed := range uint64(10) {
			f.Add(scatter(string(text), rand.New(rand.NewPCG(seed, 0))))
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		before, err := parse(text)
		if err != nil || strings.ContainsRune(before.Source.Text, 0) { // a NUL at the start would read as UTF-16
			return
		}
		once, err := format(text)
		if err != nil {
			t.Fatal(err)
		}
		after, err := parse(once)
		if err != nil {
			t.Fatalf("%v in\n%s", err, once)
		}
		if skeleton(before) != skeleton(after) {
			t.Errorf("the tree has changed in\n%s", once)
		}
		if twice, err := format(once); twice != once {
			t.Errorf("first\n%s\nthen %v and\n%s", once, err, twice)
		}
	})
}

// skeleton is a file's tree and comments, with no white space.
func skeleton(f *File) string {
	var text string
	for _, s := range f.Stmts {
		text += outline(s) + ";"
	}
	for _, c := range f.Comments {
		text += c.Text
	}
	return strings.Join(strings.Fields(text), "")
}

// scatter puts random white space and comments between a program's tokens.
func scatter(text string, random *rand.Rand) string {
	var out strings.Builder
	depth := 0
	for _, t := range scan(text).tokens {
		spaces := []string{" ", " ", " ", "  ", "\t", "     "}
		switch t.Value {
		case "(", "[":
			depth++
		case ")", "]":
			depth--
		}
		if t.Type == endToken {
			spaces = nil
		}
		if t.Type == endToken || t.Value == "{" || depth > 0 {
			spaces = append(spaces, "\n", "\n\n\n", " # a\n", "     # b\n  # c\n")
		}
		out.WriteString(t.Value + spaces[random.IntN(len(spaces))])
	}
	return out.String()
}
