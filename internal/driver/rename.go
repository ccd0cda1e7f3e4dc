package driver

import (
	"fmt"
	"slices"
	"strings"

	"tc/internal/base/diag"
	"tc/internal/format/safetensors"
	"tc/internal/program"
)

// renamed gives a file's tensors by their names after the `rename` of a load.
func renamed(file *safetensors.File, load *program.Load) (map[string]*safetensors.Entry, error) {
	entries := map[string]*safetensors.Entry{}
	for _, entry := range file.Entries {
		name := load.NameFor(entry.Name)
		if other := entries[name]; other != nil {
			return nil, diag.Errorf(load.Span, "`rename` makes both %s and %s of %s into %s",
				other.Name, entry.Name, load.Path, name)
		}
		entries[name] = entry
	}
	return entries, nil
}

// suggestRename finds the missing tensors that the file has under another framework's name.
func suggestRename(missing, unused []string) (string, bool) {
	var pairs []string
	for _, name := range missing {
		parent, want := cutLast(name)
		i := slices.IndexFunc(unused, func(other string) bool {
			otherParent, has := cutLast(other)
			return otherParent == parent && slices.Contains(synonyms[want], has)
		})
		if i < 0 {
			continue
		}
		_, has := cutLast(unused[i])
		if pair := fmt.Sprintf("[%q, %q]", has+"$", want); !slices.Contains(pairs, pair) {
			pairs = append(pairs, pair)
		}
	}
	return "rename = [" + strings.Join(pairs, ", ") + "]", pairs != nil
}

// synonyms are what other frameworks call PyTorch's tensors.
var synonyms = map[string][]string{
	"weight": {"gamma", "scale", "embedding", "embeddings"}, "bias": {"beta", "offset"},
	"running_mean": {"moving_mean"}, "running_var": {"moving_variance"},
}

func cutLast(name string) (parent, last string) {
	i := strings.LastIndexByte(name, '.') + 1
	return name[:i], name[i:]
}
