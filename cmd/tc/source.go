package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"tc/compiler"
	"tc/internal/format/tcx"
	"tc/internal/ir/graph"
)

// sourceFlags are those of every command that reads a program.
type sourceFlags struct {
	File string   `arg:"" optional:"" help:"The program: model.tl by default, or the only .tl file in the folder."`
	Set  []string `sep:"none" placeholder:"NAME=VALUE" help:"Give a const another value. Repeatable."`
}

// A source is a program that has been found: in .tl files, or in a .tcx.
type source struct {
	compiler.Source
	path    string
	archive *tcx.Archive // empty for a .tl file
	warned  bool
}

func (f sourceFlags) open() (*source, error) {
	set := map[string]string{}
	for _, setting := range f.Set {
		name, value, ok := strings.Cut(setting, "=")
		if name = strings.TrimSpace(name); !ok || name == "" {
			return nil, usagef("--set takes NAME=VALUE, as in --set batch=32, not %q", setting)
		}
		set[name] = value
	}
	path, err := findProgram(f.File)
	if err != nil {
		return nil, err
	}
	s := &source{Source: compiler.Source{Set: map[string]string{}}, path: path, archive: &tcx.Archive{}}
	if filepath.Ext(path) == ".tcx" {
		if s.archive, err = tcx.Read(path); err != nil {
			return nil, err
		}
		s.path, s.ReadFile = s.archive.Mount(path)
		maps.Copy(s.Set, s.archive.Set)
	}
	maps.Copy(s.Set, set)
	return s, nil
}

// findProgram takes a file, or a folder to look in; "" is the working directory.
func findProgram(path string) (string, error) {
	folder := filepath.Clean(path)
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		return path, nil
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return "", err
	}
	var names []string
	for _, entry := range entries {
		switch name := entry.Name(); {
		case name == "model.tl":
			return filepath.Join(folder, name), nil
		case filepath.Ext(name) == ".tl" && !entry.IsDir() && !strings.HasPrefix(name, "."):
			names = append(names, name)
		}
	}
	place := fmt.Sprintf("the folder %s", folder)
	if folder == "." {
		place = "this folder"
	}
	switch len(names) {
	case 0:
		return "", usagef("there is no .tl file in %s; name one, or start one with `tc init`", place)
	case 1:
		return filepath.Join(folder, names[0]), nil
	}
	return "", usagef("there are several .tl files in %s, and none is model.tl; name one of %s", place, strings.Join(names, ", "))
}

// evaluate runs the program's compile-time part. The first call prints the warnings.
func (s *source) evaluate() (*graph.Program, error) {
	program, warnings, err := compiler.Evaluate(s.path, s.Source)
	if !s.warned {
		for _, warning := range warnings {
			show(warning)
		}
	}
	s.warned = true
	return program, err
}
