package eval

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestSet(t *testing.T) {
	for _, c := range []struct{ original, text, want string }{
		{"1", "2", "2"}, {"1", "1e3", "1000"}, {"0", "0.5", "0.5"}, {"0.5", "2", "2.0"},
		{"1", "-2 ** 3", "-8"}, {"1", "none", "none"}, {"false", "True", "true"},
		{"[1]", "[2, 3]", "[2, 3]"}, {"[1]", "2,3", "[2, 3]"}, {"relu", "tanh", "the function `tanh`"},
		{`"a"`, "12", `"12"`}, {`"a"`, "my dir/b.csv", `"my dir/b.csv"`}, {`"a"`, `"b\n"`, `"b\n"`},
		{`"a"`, "", `""`}, {`"a"`, "none # 1", `"none # 1"`},
		{"none", "3", "3"}, {"none", "relu", `"relu"`}, {"none", "1/w.safetensors", `"1/w.safetensors"`},
		{"1", "big", "error: --set c=big: the const `c` needs a number"},
		{"true", "2", "error: --set c=2: the const `c` needs `true` or `false`"},
	} {
		program, _, err := evaluate("const c = "+c.original, Options{Set: map[string]string{"c": c.text}})
		var got string
		if err != nil {
			got, _, _ = strings.Cut(printed(err), "\n")
		} else {
			got = program.Consts[0].Value
		}
		if got != c.want {
			t.Errorf("const c = %s with --set c=%s gives %s, want %s", c.original, c.text, got, c.want)
		}
	}
}

func TestUnknownSet(t *testing.T) {
	for name, want := range map[string]string{
		"btach": "did you mean `batch`?",
		"width": "write `const width = ...`",
		"z":     "its consts are: batch",
	} {
		_, _, err := evaluate("const batch = 1\nwidth = 2", Options{Set: map[string]string{name: "1"}})
		if err == nil || !strings.Contains(printed(err), want) {
			t.Errorf("--set %s: got %v, want %s", name, err, want)
		}
	}
}

func TestImportsAndPaths(t *testing.T) {
	folder := files{
		"p/model.tl": `
			import data
			import "lib/a.tl"
			import "lib/b.tl"
			const n = 1
			const dir = "d"
			assert([n, a.n, a.m] == [5, 6, 7] and a.b == b)
			eval own(data = data.arrays("x.npz")) { }
			eval given(data = data.arrays(dir + "/x.npz")) { }
			eval imported(data = a.rows) { }`,
		"p/lib/a.tl": "import data\nimport \"b.tl\"\nconst n = 2\nconst m = 3\nrows = data.arrays(\"x.npz\")",
		"p/lib/b.tl": "param w = 0",
	}
	set := map[string]string{"n": "5", "a.n": "6", "m": "7", "dir": "e"}
	program, _, err := Program("p/model.tl", Options{ReadFile: folder.read, Set: set})
	if err != nil {
		t.Fatal(printed(err))
	}
	var got []string
	for _, b := range program.Evals {
		got = append(got, b.Source.Path)
	}
	for _, f := range program.Files {
		got = append(got, f.Name)
	}
	for _, v := range program.Vars {
		got = append(got, v.Name)
	}
	want := []string{"p/x.npz", "e/x.npz", "p/lib/x.npz", "p/model.tl", "p/lib/a.tl", "p/lib/b.tl", "b.w"}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestObserve(t *testing.T) {
	var got []string
	_, _, err := evaluate("fn f(a) { return a }\ny = f(zeros(2))", Options{Observe: func(o Observation) {
		got = append(got, fmt.Sprintf("%s %d:%d %s %t",
			o.Span.Text(), o.Definition.Line, o.Definition.Column, o.Description, o.Type != nil))
	}})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"f 1:4 fn f(a) false",
		"a 1:6 f32[2] true",
		"y 2:1 f32[2] true",
		"zeros 0:0 zeros(*size, dtype = f32) false",
	} {
		if !slices.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}
