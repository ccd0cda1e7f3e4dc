package driver

import (
	"maps"
	"path/filepath"

	"tc/compiler"
	"tc/internal/base/diag"
	"tc/internal/format/tcx"
	"tc/internal/program"
)

// A Source is a program in .tl files or in a .tcx, with the values for its consts.
type Source struct {
	compiler.Source
	Path string // of the main .tl file

	// Assumed says what program stands in for a .pt2 that is given by itself. For other files it is "".
	Assumed string

	// Warn, if set, is given the warnings of the first evaluation.
	Warn func(*diag.Diagnostic)

	archive   *tcx.Archive // empty for a .tl file
	evaluated bool
}

// OpenSource takes a .tl, a .tcx or a .pt2 file. Set replaces consts, as --set does.
func OpenSource(path string, set map[string]string) (s *Source, err error) {
	s = &Source{Source: compiler.Source{Set: map[string]string{}}, Path: path, archive: &tcx.Archive{}}
	if filepath.Ext(path) == ".tcx" {
		if s.archive, err = tcx.Read(path); err != nil {
			return nil, err
		}
		s.Path, s.ReadFile = s.archive.Mount(path)
		maps.Copy(s.Set, s.archive.Set)
	}
	if filepath.Ext(path) == ".pt2" {
		if err := s.assumeTraining(); err != nil {
			return nil, err
		}
	}
	maps.Copy(s.Set, set)
	return s, nil
}

// Evaluate runs the program's compile-time part.
func (s *Source) Evaluate() (*program.Program, error) {
	p, warnings, err := compiler.Load(s.Path, s.Source, nil)
	if !s.evaluated && s.Warn != nil {
		for _, warning := range warnings {
			s.Warn(warning)
		}
	}
	s.evaluated = true
	return p, err
}
