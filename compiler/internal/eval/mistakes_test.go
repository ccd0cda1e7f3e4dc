package eval

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tc/internal/base/diag"
	"tc/internal/program"
)

// files is a folder in memory.
type files map[string]string

func (f files) read(path string) ([]byte, error) {
	text, ok := f[path]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return []byte(text), nil
}

func evaluate(text string, opts Options) (*program.Program, []*diag.Diagnostic, error) {
	opts.ReadFile = files{"model.tl": text}.read
	return Program("model.tl", opts)
}

// programsIn splits a file into programs at each line `---`. The first part is a prefix of every program. Blank
// lines are added so that each line keeps its number in the file.
func programsIn(tb testing.TB, path string) (programs []string) {
	data, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	parts := strings.Split(string(data), "\n---\n")
	skipped := 2
	for _, part := range parts[1:] {
		programs = append(programs, parts[0]+strings.Repeat("\n", skipped)+part+"\n")
		skipped += strings.Count(part, "\n") + 2
	}
	return programs
}

// TestPrograms runs the programs in testdata. A line that ends in `### text ~ more` must get a
// diagnostic that prints each of those texts, and no other line may get one.
func TestPrograms(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.tl")
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			for _, text := range programsIn(t, path) {
				checkDiagnostics(t, path, text)
			}
		})
	}
}

func checkDiagnostics(t *testing.T, path, text string) {
	expected := map[int]string{}
	for i, line := range strings.Split(text, "\n") {
		if _, want, ok := strings.Cut(line, " ### "); ok {
			expected[i+1] = want
			text = strings.Replace(text, " ### "+want+"\n", "\n", 1)
		}
	}
	_, got, err := evaluate(text, Options{})
	if d := (*diag.Diagnostic)(nil); errors.As(err, &d) {
		got = append(got, d)
	}
	for _, d := range got {
		message := printed(d)
		t.Log(message)
		want, ok := expected[d.Span.Line]
		delete(expected, d.Span.Line)
		for part := range strings.SplitSeq(want, " ~ ") {
			ok = ok && strings.Contains(message, part)
		}
		if !ok || !inUserFile(d.Span) || (d.Severity == diag.Warning) != strings.HasPrefix(want, "warning") {
			t.Errorf("%s:%d: want %q, got\n%s", path, d.Span.Line, want, message)
		}
	}
	for line, want := range expected {
		t.Errorf("%s:%d: want %q, got nothing", path, line, want)
	}
}

// FuzzProgram looks for panics, and for errors with no place in the user's file.
func FuzzProgram(f *testing.F) {
	paths, _ := filepath.Glob("testdata/*.tl")
	for _, path := range paths {
		if filepath.Base(path) != "limits.tl" { // those take seconds
			for _, text := range programsIn(f, path) {
				f.Add(text)
			}
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _, err := evaluate(text, Options{ShortBatch: map[string]int{"test": 1}})
		d, ok := errors.AsType[*diag.Diagnostic](err)
		if ok && (strings.HasPrefix(d.Message, "internal error") || !inUserFile(d.Span)) {
			t.Fatal(printed(err))
		}
	})
}
