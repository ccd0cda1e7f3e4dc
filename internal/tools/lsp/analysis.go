package lsp

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"tc/compiler"
	"tc/internal/base/diag"
	"tc/lang"
)

// maxValues is how many of a name's different values a hover lists.
const maxValues = 6

// An analysis is the result of evaluating one file as a program. Once made, it never changes.
type analysis struct {
	file        *diag.File
	diagnostics []*diag.Diagnostic
	names       map[place]*name
	read        map[string]bool // the paths of the files that it tried to read
	readDisk    bool            // some of those were not open in the editor
}

type place struct {
	file  *diag.File
	start int
}

// A name is one occurrence of a name in a source, with the values that it had. A name in a function or
// a loop may have many.
type name struct {
	span, definition diag.Span
	values           []value
	more             bool // it had more than maxValues
}

type value struct {
	description string
	bytes       int // -1 unless it is a tensor
}

// analyse evaluates the file at path. unsaved has the editor's text of each open file, by path. If the
// context ends, analyse returns early with an incomplete result.
func analyse(ctx context.Context, path string, unsaved map[string]string) (a *analysis) {
	a = &analysis{file: &diag.File{Name: path, Text: unsaved[path]}, names: map[place]*name{}, read: map[string]bool{}}
	defer func() {
		if r := recover(); r != nil {
			a.diagnostics = []*diag.Diagnostic{diag.Errorf(diag.Span{}, "a fault in tc: %v", r)}
		}
	}()
	_, warnings, err := compiler.Load(path, compiler.Source{
		Context:  ctx,
		PlanOnly: true,
		Observe:  a.observe,
		ReadFile: func(path string) ([]byte, error) {
			a.read[filepath.Clean(path)] = true
			if text, ok := unsaved[filepath.Clean(path)]; ok {
				return []byte(text), nil
			}
			a.readDisk = true
			return readRegular(path)
		},
	}, nil)
	a.diagnostics = warnings
	if d, ok := errors.AsType[*diag.Diagnostic](err); ok {
		a.diagnostics = append(a.diagnostics, d)
	}
	return a
}

// readRegular refuses what could take for ever to read, such as a pipe.
func readRegular(path string) ([]byte, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	}
	return lang.ReadFile(path)
}

func (a *analysis) observe(o compiler.Observation) {
	at := place{o.Span.File, o.Span.Start}
	n := a.names[at]
	if n == nil {
		n = &name{span: o.Span, definition: o.Definition}
		a.names[at] = n
	}
	if o.Type != nil {
		n.add(value{o.Description, o.Type.Bytes()})
	} else {
		n.add(value{o.Description, -1})
	}
}

func (n *name) add(v value) {
	switch {
	case slices.Contains(n.values, v):
	case len(n.values) < maxValues:
		n.values = append(n.values, v)
	default:
		n.more = true
	}
}
