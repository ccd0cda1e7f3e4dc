package diag

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestPrint(t *testing.T) {
	file := &File{Name: "m.tl", Text: "a = f(1)\r\n\t名 = x @ w\x1b\r\n"}
	start := strings.Index(file.Text, "x @")
	d := Errorf(Span{file, start, start + 5, 12, 6}, "shapes differ").
		WithNote(Span{file, 4, 8, 1, 5}, "f was called here").
		WithNote(Span{}, "x is f32[2]").
		WithHelp("transpose w")
	var got strings.Builder
	Print(&got, d, false)
	want := `error: shapes differ
  --> m.tl:12:6
   |
12 |     名 = x @ w�
   |          ^^^^^
   = note: x is f32[2]
   = help: transpose w
note: f was called here
  --> m.tl:1:5
   |
 1 | a = f(1)
   |     ----

`
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Error(diff)
	}
}

func TestPrintCutsLongLines(t *testing.T) {
	file := &File{Name: "m.tl", Text: strings.Repeat("x", 100_000)}
	var got strings.Builder
	Print(&got, Errorf(Span{file, 50_000, 90_000, 1, 50_001}, "long"), true)
	if got.Len() > 1000 {
		t.Errorf("printed %d bytes", got.Len())
	}
}

func TestNearest(t *testing.T) {
	candidates := []string{"Linear", "relu", "gelu", "batch", "weight", "lr"}
	for name, want := range map[string]string{
		"linear": "Linear", "rleu": "relu", "selu": "gelu", "batch_size": "batch", "wieght": "weight",
		"x": "", "optimizer": "",
	} {
		if got := Nearest(name, candidates); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", name, got, want)
		}
	}
}
