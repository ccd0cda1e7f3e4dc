package eval

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"tc/internal/base/diag"
	"tc/internal/format/filekind"
	"tc/lang"
	"tc/stdlib"
)

// A module is a file that has run, or is running.
type module struct {
	*unit
	name    string // empty for the main file
	scope   *scope
	file    *diag.File
	running bool
}

// TypeName describes the value in messages.
func (m *module) TypeName() string { return "the module `" + m.name + "`" }

// A unit is a parsed file.
type unit struct {
	stmts []lang.Stmt
	// callNumbers numbers the calls in source order, separately for each function, each block and the top level.
	// Random draws depend on these and not on positions, so that formatting a file changes no result.
	callNumbers map[*lang.Call]uint64
	ownsPrint   bool // it declares a function called print
}

func parse(file *diag.File) *unit {
	tree, err := lang.Parse(file)
	if err != nil {
		panic(err)
	}
	u := &unit{stmts: tree.Stmts, callNumbers: map[*lang.Call]uint64{}}
	u.ownsPrint = slices.ContainsFunc(u.stmts, func(s lang.Stmt) bool {
		f, ok := s.(*lang.Func)
		return ok && f.Name.Text == "print"
	})
	count := uint64(0)
	for _, stmt := range tree.Stmts {
		u.numberCalls(stmt, nil, &count)
	}
	return u
}

// numberCalls numbers the calls under root. Each function or block, other than `inside`, starts a count of its own.
func (u *unit) numberCalls(root, inside lang.Node, count *uint64) {
	lang.Inspect(root, func(n lang.Node) bool {
		switch n := n.(type) {
		case *lang.Call:
			if n != inside && u.isPrint(n) { // counted apart, so that adding one changes no draw
				u.numberCalls(n, n, new(mix(*count, hashName("print"))))
				return false
			}
			*count++
			u.callNumbers[n] = *count
		case *lang.Func, *lang.Block:
			if n != inside {
				u.numberCalls(n, n, new(uint64))
				return false
			}
		}
		return true
	})
}

// laterBinding finds a top-level statement that would have bound the name, had it run yet.
func (m *module) laterBinding(name *lang.Name) lang.Node {
	for _, stmt := range m.stmts {
		var target lang.Expr
		switch s := stmt.(type) {
		case *lang.Assign:
			target = s.Target
		case *lang.Define:
			target = s.Name
		default:
			continue
		}
		at, use := stmt.Span(), name.Span().Start
		if target.Span().Text() == name.Text && (use < at.Start || use > at.End) {
			return target
		}
	}
	return nil
}

// standardUnits parses each file of the standard library when it is first needed.
var standardUnits = sync.OnceValue(func() map[string]func() *unit {
	units := map[string]func() *unit{"data": func() *unit { return &unit{} }}
	files, _ := fs.Glob(stdlib.FS, "*.tl")
	for _, file := range files {
		units[strings.TrimSuffix(file, ".tl")] = sync.OnceValue(func() *unit {
			text, _ := stdlib.FS.ReadFile(file) // embedded, and just listed
			return parse(&diag.File{Name: "stdlib/" + file, Text: string(text), Stdlib: true})
		})
	}
	return units
})

func standardModules() (names []string) {
	for name := range standardUnits() {
		if name != "prelude" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (e *evaluator) importModule(s *lang.Import) {
	if e.frame.scope.kind != moduleScope {
		panic(diag.Errorf(s.Span(), "`import` is only allowed at top level"))
	}
	if s.Module != nil {
		name := s.Module.Text
		if !slices.Contains(standardModules(), name) {
			d := diag.Errorf(s.Module.Span(), "unknown module `%s`", name)
			if suggest(d, name, standardModules(), "").Help == "" {
				d = d.WithHelp("the standard modules are %s; tensor functions need no import; "+
					"for a file, write `import \"%s.tl\"`", joinFirstFew(standardModules()), name)
			}
			panic(d)
		}
		e.bind(s.Module, e.standardModule(name), definition)
		return
	}
	path, at := s.File.Value, s.File.Span()
	name, isSource := strings.CutSuffix(filepath.Base(path), ".tl")
	if !isSource || name == "" {
		panic(diag.Errorf(at, "an imported file's name ends in .tl").
			WithHelp("write `import \"layers.tl\"` for a file, or `import nn` for a standard module"))
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(at.File.Name), path)
	}
	m := e.fileModule(path, name, at)
	if old := e.frame.scope.own(name); old != nil && old.value != Value(m) {
		panic(diag.Errorf(at, "this file would be known as `%s`, which is taken", name).
			WithNote(old.span, "it is bound here").
			WithHelp("rename one of them"))
	}
	e.frame.scope.put(name, m, definition, diag.Span{File: m.file, Line: 1, Column: 1})
}

// standardModule runs a standard module once, after adding the members that are written in Go.
func (e *evaluator) standardModule(name string) *module {
	if m := e.modules[name]; m != nil {
		return m
	}
	m := e.newModule(name, name, standardUnits()[name]())
	switch name {
	case "nn":
		m.scope.put("Sequential", &native{"Sequential", sequential}, definition, diag.Span{})
		m.scope.put("named_param", &native{"named_param", namedParam}, definition, diag.Span{})
	case "data":
		defineSources(m.scope)
	case "pytorch":
		definePyTorch(m.scope)
	}
	e.runModule(m)
	return m
}

// fileModule runs a file once, however often it is imported.
func (e *evaluator) fileModule(path, name string, at diag.Span) *module {
	key := "file " + filepath.Clean(path)
	if m := e.modules[key]; m != nil && m.running {
		panic(diag.Errorf(at, "%s imports itself, directly or through other files", path).
			WithHelp("move what the files share to a third one"))
	} else if m != nil {
		return m
	}
	if len(e.program.Files) >= maxImports {
		panic(diag.Errorf(at, "the program has more than the limit of %d files", maxImports))
	}
	read := e.ReadFile
	if read == nil {
		read = lang.ReadFile
	}
	text, err := read(path)
	if err != nil {
		if inner := (*fs.PathError)(nil); errors.As(err, &inner) {
			err = inner.Err
		}
		panic(diag.Errorf(at, "cannot read %s: %v", path, err))
	}
	if kind := filekind.Of(text); kind != "" {
		if _, err := lang.Parse(lang.NewSource(path, text)); err != nil {
			panic(diag.Errorf(at, "%s is %s, not the source of a program", path, kind))
		}
	}
	file := lang.NewSource(path, text)
	e.program.Files = append(e.program.Files, file)
	m := e.newModule(key, name, parse(file))
	m.file = file
	e.runModule(m)
	return m
}

func (e *evaluator) newModule(key, name string, u *unit) *module {
	m := &module{unit: u, name: name}
	m.scope = &scope{kind: moduleScope, module: m}
	e.modules[key] = m
	return m
}

func (e *evaluator) runModule(m *module) {
	outer, id := e.regions, mix(hashName(m.name), uint64(len(e.program.Files)))
	e.frame, e.regions, m.running = &frame{caller: e.frame, scope: m.scope, id: id}, regions{}, true
	if m.name == "" {
		e.main = m
	}
	e.run(m.stmts)
	e.leave()
	e.regions, m.running = outer, false
}
