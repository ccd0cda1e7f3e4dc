package c

// This file gathers the kernels' sources into the files that the C compiler is given.

import (
	"embed"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
)

//go:embed include
var include embed.FS

func included(name string) string {
	data, err := include.ReadFile("include/" + name)
	if err != nil {
		panic(err) // the names are constants
	}
	return string(data)
}

// A File is a header, or a .c file that compiles on its own.
type File struct{ Name, Text string }

// kernelsPerFile is a compromise: each file pays for the C compiler's start-up, but files compile in parallel.
const kernelsPerFile = 6

// Files prints kernels, with the headers that they need. Linked together, the files export
// tc_kernels: a tc_kernel of abi.h for each kernel, in order.
func Files(kernels []*kernel.Kernel) []File {
	var files []File
	// Consecutive kernels often take about as long to compile, so they go to the files round-robin.
	count := clike.CeilDiv(len(kernels), kernelsPerFile)
	for first := range count {
		headers := []string{"elementwise.h"}
		var body, head text
		for i := first; i < len(kernels); i += count {
			s := printerOf(kernels[i]).source(kernels[i])
			for _, header := range s.headers {
				if !slices.Contains(headers, header) {
					headers = append(headers, header)
				}
			}
			body.WriteString(s.numbered(i, kernels[i]))
		}
		for _, header := range headers {
			head.Line("#include %q", header)
		}
		files = append(files, File{fmt.Sprintf("kernels%d.c", first), head.String() + body.String()})
	}
	files = append(files, File{"table.c", table(len(kernels))})

	// Add the headers that the files include, and then those that the headers include.
	headers := map[string]bool{}
	for i := 0; i < len(files); i++ {
		for _, quoted := range directives(files[i].Text, `#include "`) {
			if name := strings.TrimSuffix(quoted, `"`); !headers[name] {
				headers[name] = true
				files = append(files, File{name, included(name)})
			}
		}
	}
	return files
}

// directives lists the first word after each use of a preprocessor directive, once, in order.
func directives(text, directive string) (words []string) {
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(strings.TrimSpace(line), directive); ok {
			if word := rest[:strings.IndexAny(rest+" ", "( ")]; !slices.Contains(words, word) {
				words = append(words, word)
			}
		}
	}
	return words
}

// prefixed replaces the k_ at the start of each identifier with a prefix.
func prefixed(text, prefix string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "k_")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		last, _ := utf8.DecodeLastRuneInString(out.String())
		if last == '_' || unicode.IsLetter(last) || unicode.IsDigit(last) {
			out.WriteString("k_")
		} else {
			out.WriteString(prefix)
		}
		text = after
	}
}

// numbered prints a source as kernel number i, fit to share a file with others: its names get their own prefix, and
// its macros are undefined at its end.
func (s source) numbered(i int, k *kernel.Kernel) string {
	var t text
	t.Line("")
	t.Line("// Kernel %d: %s", i, strings.ReplaceAll(strings.TrimSpace(k.String()), "\n", "\n// "))
	t.WriteString(s.text)
	t.Line("const tc_phase k_phases[] = {")
	for _, p := range s.phases {
		t.Line("{%s, %s, %s},", p.run, p.tasks, p.together)
	}
	t.Line("{0, 0},")
	t.Line("};")
	for _, macro := range directives(s.text, "#define ") {
		t.Line("#undef %s", macro)
	}
	return prefixed(t.String(), fmt.Sprintf("k%d_", i))
}

// table prints tc_kernels, through which the runtime finds each kernel by its number.
func table(kernels int) string {
	var t text
	t.Line(`#include "abi.h"`)
	for i := range kernels {
		t.Line("extern const tc_phase k%d_phases[];", i)
	}
	t.Line(`__attribute__((visibility("default"))) const tc_kernel tc_kernels[] = {`)
	for i := range kernels {
		t.Line("k%d_phases,", i)
	}
	t.Line("0,")
	t.Line("};")
	return t.String()
}
