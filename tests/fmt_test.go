package tests

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var untidy = strings.NewReplacer(
	" = ", "=", " + ", "+", " * ", "*", " - ", "  -", ", ", " ,", "(", " ( ", "]", "\t]", " {", "{",
)

// misformat spoils a program's spacing and indentation, in ways that the formatter must undo.
func misformat(text string) (spoiled string) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if start := strings.Index(line, " = ") + 1; !strings.ContainsAny(line, `"#`) {
			line = line[:start] + untidy.Replace(line[start:])
		}
		spoiled += "\t" + line + " \n"
	}
	return spoiled
}

func TestFmtRestoresEachProgramAndKeepsItsPlan(t *testing.T) {
	slow(t)
	t.Parallel()
	for _, folder := range append(glob(t, "conformance/*"), "../bench/workloads") {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			t.Parallel()
			originals, work := glob(t, folder+"/*.tl"), t.TempDir()
			var programs []string
			for _, original := range originals {
				text := string(read(t, original))
				path := write(t, filepath.Join(work, filepath.Base(original)), misformat(text))
				quick := strings.HasPrefix(folder, "conformance")
				if strings.Contains(text, "\ntrain ") && (quick || os.Getenv("TC_LONG_TESTS") != "") {
					programs = append(programs, path)
				}
			}
			plans := func() (plans []memoryPlan) {
				for _, program := range programs {
					plans = append(plans, planOf(t, program))
				}
				return plans
			}
			before := plans()
			if changed := succeed(t, work, nil, binary, "fmt"); len(strings.Fields(changed)) != len(originals) {
				t.Errorf("of %d files, these changed: %s", len(originals), changed)
			}
			if diff := cmp.Diff(before, plans()); diff != "" {
				t.Errorf("the plan has changed:\n%s", diff)
			}
			for _, original := range originals {
				requireSameFiles(t, folder, work, filepath.Base(original))
			}
			if changed := succeed(t, work, nil, binary, "fmt"); changed != "" {
				t.Errorf("a second run changes %s", changed)
			}
		})
	}
}

func TestOwnProgramsAreFormatted(t *testing.T) {
	t.Parallel()
	tc(t, "fmt", "--check", "../examples", "../stdlib")
}
