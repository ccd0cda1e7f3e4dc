package pt2

// This file turns the nodes' stack traces into spans. A file's text is made of the lines that the traces quote, with
// the others empty. So no source needs to be on this machine, and an archive cannot make tc read one.

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tc/internal/base/diag"
)

// maxTracedLines limits the sum of the files' lengths. Frames beyond it are dropped.
const maxTracedLines = 1 << 22

var (
	framePattern   = regexp.MustCompile(`File "([^"\n]*)", line (\d+), in .*(?:\n {4,}(.*))?`)
	libraryPattern = regexp.MustCompile(`^.*/(?:site|dist)-packages/|^.*/lib/python3[.\d]*/`)
)

// An owner is who wrote a file. The innermost frame of the highest owner is the one to show.
type owner int

const (
	byPyTorch owner = iota
	byLibrary
	byUser
)

type frame struct {
	file, code string
	line       int
	owner      owner
}

// framesOf returns the frames of a trace that belong to its highest owner.
func framesOf(trace, folder string) (frames []frame) {
	highest := byPyTorch
	for _, match := range framePattern.FindAllStringSubmatch(trace, -1) {
		line, err := strconv.Atoi(match[2])
		if err != nil || line < 1 || line > maxTracedLines {
			continue
		}
		f := frame{file: strings.ReplaceAll(match[1], `\`, "/"), code: strings.TrimSpace(match[3]), line: line}
		short := libraryPattern.ReplaceAllString(f.file, "")
		switch near, err := filepath.Rel(folder, f.file); {
		case strings.HasPrefix(short, "torch/") || strings.HasPrefix(short, "<eval_with_key>"):
			f.file = short
		case short != f.file:
			f.file, f.owner = short, byLibrary
		case err == nil && filepath.IsLocal(near):
			f.file, f.owner = near, byUser
		default:
			f.owner = byUser
		}
		frames, highest = append(frames, f), max(highest, f.owner)
	}
	return slices.DeleteFunc(frames, func(f frame) bool { return f.owner < highest })
}

// traceLines fills in each node's Lines, and returns their files. A file under the working directory has its
// relative path, and a library's its path in the package.
func traceLines(g *Graph) (files []*diag.File) {
	folder, _ := os.Getwd()
	traces := map[string][]frame{}
	quoted := map[string]map[int]string{} // by file and line
	g.Walk(func(_ *Graph, n *Node) {
		if _, known := traces[n.Metadata.Trace]; known {
			return
		}
		traces[n.Metadata.Trace] = framesOf(n.Metadata.Trace, folder)
		for _, f := range traces[n.Metadata.Trace] {
			if quoted[f.file] == nil {
				quoted[f.file] = map[int]string{}
			}
			quoted[f.file][f.line] = cmp.Or(quoted[f.file][f.line], f.code)
		}
	})
	spans, room := map[frame]diag.Span{}, maxTracedLines
	for _, name := range slices.Sorted(maps.Keys(quoted)) {
		lines := slices.Sorted(maps.Keys(quoted[name]))
		if lines[len(lines)-1] > room {
			continue
		}
		room -= lines[len(lines)-1]
		file, last := &diag.File{Name: name}, 1
		var text strings.Builder
		for _, line := range lines {
			text.WriteString(strings.Repeat("\n", line-last))
			start := text.Len()
			text.WriteString(quoted[name][line])
			spans[frame{file: name, line: line}] = diag.Span{
				File: file, Start: start, End: text.Len(), Line: line, Column: 1,
			}
			last = line
		}
		file.Text = text.String() + "\n"
		files = append(files, file)
	}
	g.Walk(func(_ *Graph, n *Node) {
		for _, f := range traces[n.Metadata.Trace] {
			if span, ok := spans[frame{file: f.file, line: f.line}]; ok {
				n.Lines = append(n.Lines, span)
			}
		}
	})
	return files
}
