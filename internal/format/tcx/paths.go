package tcx

// An archive holds sources but no data or weights, and a program names those by paths relative to its source.
// This file records where they were, and finds them again after the archive has been moved.

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"tc/internal/program"
)

// New starts the archive of a program that was evaluated with the given --set values, for a file
// at path. A value that names one of the program's files is made absolute, since the archive may
// be run from another working directory.
func New(p *program.Program, set map[string]string, path string) *Archive {
	folder := filepath.Dir(p.Files[0].Name)
	a := &Archive{Sources: map[string][]byte{}}
	a.Main, a.Set = filepath.Base(p.Files[0].Name), maps.Clone(set)
	a.Folders = []string{relative(filepath.Dir(path), folder), absolute(folder)}
	for _, file := range p.Files {
		a.Sources[relative(folder, file.Name)] = []byte(file.Text)
	}
	for _, need := range p.Inputs() {
		given := false
		for name, value := range set {
			// The program may have added a file's name to a folder.
			if _, err := os.Stat(value); err == nil && filepath.IsLocal(relative(value, need)) {
				a.Set[name], given = absolute(value), true
			}
		}
		if !given {
			a.Needs = append(a.Needs, relative(folder, need))
		}
	}
	return a
}

// Mount chooses a folder for the sources of the archive at path. It returns the main source's path there, and
// a function that reads the sources as if they were on disk. The folder is the one from which the program finds
// the most of its files, out of: the original folder relative to the archive; the archive's own folder; and the
// original absolute folder.
func (a *Archive) Mount(path string) (main string, readFile func(string) ([]byte, error)) {
	beside := filepath.Dir(path)
	var candidates []string
	for _, folder := range a.Folders {
		folder = filepath.FromSlash(folder)
		if filepath.IsAbs(folder) {
			candidates = append(candidates, beside, folder)
		} else {
			candidates = append(candidates, filepath.Join(beside, folder))
		}
	}
	candidates = append(candidates, beside)
	home := slices.MaxFunc(candidates, func(x, y string) int { return a.countFound(x) - a.countFound(y) })
	return filepath.Join(home, a.Main), func(name string) ([]byte, error) {
		if text, ok := a.Sources[relative(home, name)]; ok {
			return text, nil
		}
		return os.ReadFile(name)
	}
}

// countFound counts the needed files that exist if the main source is in folder.
func (a *Archive) countFound(folder string) (count int) {
	for _, need := range a.Needs {
		if _, err := os.Stat(filepath.Join(folder, need)); err == nil {
			count++
		}
	}
	return count
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

func relative(folder, path string) string {
	if rel, err := filepath.Rel(absolute(folder), absolute(path)); err == nil {
		return filepath.ToSlash(rel)
	}
	return path
}
