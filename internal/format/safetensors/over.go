package safetensors

import (
	"os"
	"slices"
	"strings"
)

// Over makes a File of tensors that lie in a file of another format. Messages call it by the given name. Closing the
// result closes that file, unless it is nil.
func Over(name string, file *os.File, entries []*Entry) *File {
	f := &File{Entries: entries}
	if file != nil {
		f.shards = []*os.File{file}
	}
	for _, e := range entries {
		e.path = name
	}
	slices.SortFunc(f.Entries, func(a, b *Entry) int { return strings.Compare(a.Name, b.Name) })
	return f
}
