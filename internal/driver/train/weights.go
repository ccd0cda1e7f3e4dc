package train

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
)

// weights are the open files that give variables their initial values.
type weights struct {
	files []*safetensors.File
	// By the variable's name: what `load` gives, and what --weights gives.
	loaded, given map[string]*safetensors.Entry
}

func openWeights(p *graph.Program, given string) (*weights, error) {
	w := &weights{loaded: map[string]*safetensors.Entry{}, given: map[string]*safetensors.Entry{}}
	for _, load := range p.Loads {
		if err := w.openLoad(p, load); err != nil {
			return w, err
		}
	}
	if given != "" {
		if err := w.openGiven(p, given); err != nil {
			return w, fmt.Errorf("--weights: %w", err)
		}
	}
	return w, nil
}

func (w *weights) openLoad(p *graph.Program, load *graph.Load) error {
	file, err := safetensors.Open(load.Path)
	if err != nil {
		return diag.Errorf(load.Span, "%v", err)
	}
	w.files = append(w.files, file)
	spare := map[string]bool{}
	for _, entry := range file.Entries {
		if !countsBatches(entry.Name) && !slices.ContainsFunc(load.Ignore, func(glob string) bool { return matches(glob, entry.Name) }) {
			spare[entry.Name] = true
		}
	}
	var missing, misshapen []string
	for _, v := range p.Vars {
		if v.Load != load {
			continue
		}
		delete(spare, v.LoadName)
		switch entry := file.Lookup(v.LoadName); {
		case entry == nil:
			missing = append(missing, v.LoadName)
		case !slices.Equal(entry.Shape, v.Shape):
			misshapen = append(misshapen, shapeDifference(entry, v))
		default:
			w.loaded[v.Name] = entry
		}
	}
	unused := slices.Sorted(maps.Keys(spare))
	switch {
	case len(missing) > 0:
		d := diag.Errorf(load.Span, "%s lacks %s%s", load.Path, list(missing, ", "), suggest(missing[0], unused))
		if len(unused) > 0 {
			d = d.WithNote(diag.Span{}, "the model has no place for the file's %s", list(unused, ", "))
		}
		if prefix, ok := prefixOf(strings.TrimPrefix(missing[0], load.Prefix), unused); ok {
			return d.WithHelp("perhaps the file's names need `prefix = %q`", prefix)
		}
		return d.WithHelp("check `prefix`, or name the tensors that keep their initial values in `fresh`")
	case len(misshapen) > 0:
		return diag.Errorf(load.Span, "%s does not fit the model: %s", load.Path, list(misshapen, "; ")).
			WithHelp("change the model's sizes, or name these tensors in `fresh` and `ignore`")
	case len(unused) > 0:
		return diag.Errorf(load.Span, "the model has no place for %s of %s", list(unused, ", "), load.Path).
			WithHelp("to leave a tensor out, add ignore = [%q]", unused[0])
	}
	return nil
}

func (w *weights) openGiven(p *graph.Program, path string) error {
	file, err := safetensors.Open(path)
	if err != nil {
		return err
	}
	w.files = append(w.files, file)
	byName := map[string]*graph.Var{}
	for _, v := range variables(p, graph.Parameter, graph.State) {
		byName[v.Name] = v
	}
	var unknown, misshapen []string
	for _, entry := range file.Entries {
		switch v := byName[entry.Name]; {
		case v == nil && countsBatches(entry.Name):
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
		return fmt.Errorf("the program has no place for %s of %s%s", list(unknown, ", "), path, suggest(unknown[0], slices.Sorted(maps.Keys(byName))))
	case len(misshapen) > 0:
		return fmt.Errorf("%s does not fit the program: %s", path, list(misshapen, "; "))
	}
	return nil
}

func (w *weights) close() (err error) {
	if w != nil {
		for _, file := range w.files {
			err = errors.Join(err, file.Close())
		}
	}
	return err
}

// prefixOf finds what stands before a path in the first of the names that ends in it.
func prefixOf(path string, names []string) (string, bool) {
	for _, name := range names {
		if strings.HasSuffix("."+name, "."+path) {
			return strings.TrimSuffix(name, path), true
		}
	}
	return "", false
}

// countsBatches recognises the counter that PyTorch's batch norms save.
func countsBatches(name string) bool { return strings.HasSuffix("."+name, ".num_batches_tracked") }

// matches is path.Match with no character that `*` stops at.
func matches(glob, name string) bool {
	ok, _ := path.Match(strings.ReplaceAll(glob, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
	return ok
}

func shapeDifference(entry *safetensors.Entry, v *graph.Var) string {
	return fmt.Sprintf("%s is %v in the file and %v here", entry.Name, entry.Shape, v.Shape)
}

// list joins the first few items, and counts the rest.
func list(items []string, separator string) string {
	const shown = 4
	if len(items) <= shown+1 {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:shown], separator), separator, len(items)-shown)
}
