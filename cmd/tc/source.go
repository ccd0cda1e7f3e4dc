package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"tc/internal/driver"
)

// sourceFlags are the flags of every command that reads a program.
type sourceFlags struct {
	File string   `arg:"" optional:"" help:"The program: model.tl by default, or the only .tl file in the folder."`
	Set  []string `sep:"none" placeholder:"NAME=VALUE" help:"Give a const another value. Repeatable."`

	ShownAs string `hidden:"" placeholder:"NAME" help:"What to call a generated program, which is one file."`
}

func (f sourceFlags) open() (*driver.Source, error) {
	set := map[string]string{}
	for _, setting := range f.Set {
		name, value, ok := strings.Cut(setting, "=")
		name = strings.TrimSpace(name)
		if !ok || name == "" {
			return nil, usagef("--set takes NAME=VALUE, as in --set batch=32, not %q", setting)
		}
		set[name] = value
	}
	path, err := findProgram(f.File)
	if err != nil {
		return nil, err
	}
	s, err := driver.OpenSource(path, set)
	if err != nil {
		return nil, err
	}
	if f.ShownAs != "" {
		s.Path, s.ReadFile = f.ShownAs, func(string) ([]byte, error) { return os.ReadFile(path) }
	}
	s.Warn = printDiagnostic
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
	return "", usagef("there are several .tl files in %s, and none is model.tl; name one of %s",
		place, strings.Join(names, ", "))
}
