package eval

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"tc/internal/base/diag"
)

func printed(err error) string {
	var d *diag.Diagnostic
	if !errors.As(err, &d) {
		return err.Error()
	}
	var text strings.Builder
	diag.Print(&text, d, false)
	return text.String()
}

func examples() []string {
	cases, _ := filepath.Glob("../../../tests/conformance/*/model.tl")
	workloads, _ := filepath.Glob("../../../bench/workloads/*.tl")
	return append(cases, workloads...)
}

func TestExamplesEvaluateWithoutWarnings(t *testing.T) {
	if len(examples()) == 0 {
		t.Fatal("found no programs")
	}
	for _, path := range examples() {
		program, warnings, err := Program(path, Options{ShortBatch: map[string]int{"validate": 3}})
		if err != nil {
			t.Errorf("%s", printed(err))
			continue
		}
		for _, w := range warnings {
			t.Errorf("%s", printed(w))
		}
		for _, g := range program.Graphs() {
			for _, n := range g.Nodes() {
				if n.Origin == nil || !inUserFile(n.Origin.Span) {
					t.Fatalf("%s: %v does not come from the user's files", path, n)
				}
			}
		}
	}
}

func TestManualsPrograms(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/language.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := regexp.MustCompile("(?s)```tl\n(.*?)```").FindAllSubmatch(manual, -1)
	if len(blocks) == 0 {
		t.Fatal("found no programs")
	}
	for _, block := range blocks {
		checkDiagnostics(t, "docs/language.md", string(block[1]))
	}
}

func BenchmarkRecurrence4096(b *testing.B) {
	opts := Options{Set: map[string]string{"length": "4096"}}
	for b.Loop() {
		if _, _, err := Program("../../../bench/workloads/recurrence.tl", opts); err != nil {
			b.Fatal(err)
		}
	}
}
