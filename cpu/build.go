package cpu

import (
	"bytes"
	_ "embed"
	"runtime"
	"slices"

	"tc/codegen/c"
	"tc/internal/base/cache"
	"tc/internal/ir/launch"
)

//go:embed runtime/runtime.c
var runtimeSource string

// Sources is all the C of a program: its kernels, their headers and the runtime.
func Sources(p *launch.Program) []c.File {
	return append(c.Files(p.Kernels), c.File{Name: "runtime.c", Text: runtimeSource})
}

// Build compiles a program, or finds it in the cache, and returns what Options.Objects takes.
func Build(p *launch.Program) ([]byte, error) {
	files := Sources(p)
	library, err := build(files)
	if err != nil {
		return nil, err
	}
	return slices.Concat(seal(files, library), library), nil
}

func build(files []c.File) ([]byte, error) {
	command, err := Compiler()
	if err != nil {
		return nil, err
	}
	return cache.Open().Get(keyOf(files, identity(command)), func() ([]byte, error) { return compile(command, files) })
}

// keyOf hashes sources, with how and for what they are built, and one thing more.
func keyOf(files []c.File, more string) cache.Key {
	parts := append(flags(), runtime.GOOS, runtime.GOARCH, processor(), more)
	for _, file := range files {
		parts = append(parts, file.Name, file.Text)
	}
	return cache.KeyOf(parts...)
}

// seal precedes the library in exported objects. It holds only for the same library, sources and
// processor, whatever compiler is installed.
func seal(files []c.File, library []byte) []byte {
	key := keyOf(files, string(library))
	return append([]byte("tc cpu objects 1\n"), key[:]...)
}

// load opens the exported objects if they are sound and for this machine, and otherwise builds the program.
func load(p *launch.Program, objects []byte) (*library, error) {
	files := Sources(p)
	if size := len(seal(nil, nil)); len(objects) > size && bytes.Equal(objects[:size], seal(files, objects[size:])) {
		if l, err := openLibrary(objects[size:]); err == nil {
			return l, nil
		}
	}
	code, err := build(files)
	if err != nil {
		return nil, err
	}
	return openLibrary(code)
}
