package driver

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"tc/internal/base/diag"
	"tc/internal/format/safetensors"
	"tc/internal/ir/graph"
	"tc/internal/program"
)

// Weights are the open files that give variables their initial values.
type Weights struct {
	GivenMetadata map[string]string // of the file of --weights

	files []*safetensors.File
	// By the variable's name: what `load` gives, and what --weights gives.
	loaded, given map[string]*safetensors.Entry
}

// OpenWeights opens the files of a program's `load` calls, and the given one unless that is "". It
// checks that they fit the program. The result must be closed, even after an error.
func OpenWeights(p *program.Program, given string) (*Weights, error) {
	w, err := OpenGiven(p, given)
	if err != nil {
		return w, err
	}
	return w, w.OpenLoads(p)
}

// OpenGiven is the first half of OpenWeights, for a caller that must see the given file to choose its part of p.
func OpenGiven(p *program.Program, given string) (*Weights, error) {
	w := &Weights{loaded: map[string]*safetensors.Entry{}, given: map[string]*safetensors.Entry{}}
	if given != "" {
		if err := w.openGiven(p, given); err != nil {
			return w, fmt.Errorf("--weights: %w", err)
		}
	}
	return w, nil
}

// OpenLoads is the second half.
func (w *Weights) OpenLoads(p *program.Program) error {
	for _, load := range p.Loads {
		if err := w.openLoad(p, load); err != nil {
			return err
		}
	}
	return nil
}

// openLoad opens the file of one `load` call. Every variable that the call names must be in the file with
// the same shape, and every tensor of the file must be used or ignored.
func (w *Weights) openLoad(p *program.Program, load *program.Load) error {
	if load.IsExport {
		return w.openExport(p, load)
	}
	file, err := safetensors.Open(load.Path)
	if err != nil {
		return diag.Errorf(load.Span, "%v", err)
	}
	w.files = append(w.files, file)
	entries, err := renamed(file, load)
	if err != nil {
		return err
	}
	spare := map[string]bool{}
	for name, entry := range entries {
		ignores := func(glob string) bool { return matches(glob, name) || matches(glob, entry.Name) }
		if !slices.ContainsFunc(load.Ignore, ignores) && !isBatchCounter(name) {
			spare[name] = true
		}
	}
	for _, name := range load.Names {
		delete(spare, name)
	}
	var missing, misshapen []string
	for _, v := range p.Vars {
		name, loads := load.Names[v]
		if !loads {
			continue
		}
		switch entry := entries[name]; {
		case entry == nil:
			missing = append(missing, name)
		case !slices.Equal(entry.Shape, v.Shape):
			misshapen = append(misshapen, shapeDifference(entry, v))
		default:
			w.loaded[v.Name] = entry
		}
	}
	unused := slices.Sorted(maps.Keys(spare))
	switch {
	case len(missing) > 0:
		d := diag.Errorf(load.Span, "%s lacks %s%s",
			load.Path, diag.List(missing, ", "), diag.Suggest(missing[0], unused))
		if len(unused) > 0 {
			d = d.WithNote(diag.Span{}, "the model has no place for the file's %s", diag.List(unused, ", "))
		}
		if rename, ok := suggestRename(missing, unused); ok {
			return d.WithHelp("the file has other names for them: add `%s`", rename)
		}
		if prefix, ok := prefixOf(strings.TrimPrefix(missing[0], load.Prefix), unused); ok {
			return d.WithHelp("perhaps the file's names need `prefix = %q`", prefix)
		}
		return d.WithHelp("check `prefix` and `rename`, or name the tensors that keep their initial values in `fresh`")
	case len(misshapen) > 0:
		return diag.Errorf(load.Span, "%s does not fit the model: %s", load.Path, diag.List(misshapen, "; ")).
			WithHelp("change the model's sizes, or name these tensors in `fresh` and `ignore`")
	case len(unused) > 0:
		return diag.Errorf(load.Span, "the model has no place for %s of %s", diag.List(unused, ", "), load.Path).
			WithHelp("to leave a tensor out, add ignore = [%q]", unused[0])
	}
	return nil
}

// openGiven opens the file of --weights. It may leave variables out, but each of its tensors must match one.
func (w *Weights) openGiven(p *program.Program, path string) error {
	file, err := safetensors.Open(path)
	if err != nil {
		return err
	}
	w.files, w.GivenMetadata = append(w.files, file), file.Metadata
	byName := map[string]*graph.Var{}
	for _, v := range p.VarsOf(graph.Parameter, graph.State) {
		byName[v.Name] = v
	}
	var unknown, misshapen []string
	for _, entry := range file.Entries {
		switch v := byName[entry.Name]; {
		case v == nil && isBatchCounter(entry.Name):
		case v == nil:
			unknown = append(unknown, entry.Name)
		case !slices.Equal(entry.Shape, v.Shape):
			misshapen = append(misshapen, shapeDifference(entry, v))
		default:
			w.given[v.Name] = entry
		}
	}
	switch {
	case len(unknown) > 0:
		return fmt.Errorf("the program has no place for %s of %s%s",
			diag.List(unknown, ", "), path, diag.Suggest(unknown[0], slices.Sorted(maps.Keys(byName))))
	case len(misshapen) > 0:
		return fmt.Errorf("%s does not fit the program: %s", path, diag.List(misshapen, "; "))
	}
	return nil
}

// Has reports whether a variable's initial value comes from a file.
func (w *Weights) Has(v *graph.Var) bool { return w.loaded[v.Name] != nil || w.given[v.Name] != nil }

// Given is the tensor that the file of --weights has for a variable, or nil.
func (w *Weights) Given(v *graph.Var) *safetensors.Entry {
	return w.given[v.Name]
}

// Close closes the files.
func (w *Weights) Close() (err error) {
	if w != nil {
		for _, file := range w.files {
			err = errors.Join(err, file.Close())
		}
	}
	return err
}

// prefixOf finds the first name that ends in a dotted path, and returns what comes before the path.
func prefixOf(path string, names []string) (string, bool) {
	for _, name := range names {
		if strings.HasSuffix("."+name, "."+path) {
			return strings.TrimSuffix(name, path), true
		}
	}
	return "", false
}

// isBatchCounter recognises the counter that PyTorch's batch norms save.
func isBatchCounter(name string) bool { return strings.HasSuffix("."+name, ".num_batches_tracked") }

// matches is path.Match, except that `*` also matches a slash.
func matches(glob, name string) bool {
	ok, _ := path.Match(strings.ReplaceAll(glob, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
	return ok
}

func shapeDifference(entry *safetensors.Entry, v *graph.Var) string {
	return fmt.Sprintf("%s is %v in the file and %v here", entry.Name, entry.Shape, v.Shape)
}
