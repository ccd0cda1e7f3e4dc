package cpu

// This file finds a program's compiled kernels: in the objects that a .tcx carries, in the cache, or by compiling them.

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
	return slices.Concat(objectsHeader(files, library), library), nil
}

// build returns the shared library of some sources, from the cache if it is there.
func build(files []c.File) ([]byte, error) {
	command, err := Compiler()
	if err != nil {
		return nil, err
	}
	key := keyOf(files, compilerIdentity(command))
	return cache.Open().Get(key, func() ([]byte, error) { return compile(command, files) })
}

// keyOf hashes the sources, the compiler's flags, the kind of host, and one extra string.
func keyOf(files []c.File, extra string) cache.Key {
	parts := append(flags(), runtime.GOOS, runtime.GOARCH, processor(), extra)
	for _, file := range files {
		parts = append(parts, file.Name, file.Text)
	}
	return cache.KeyOf(parts...)
}

// objectsHeader comes before the library in what Build returns. It has a fixed size, and matches only the same library,
// sources and processor. It does not depend on the compiler, since the host that loads it may have none.
func objectsHeader(files []c.File, library []byte) []byte {
	key := keyOf(files, string(library))
	return append([]byte("tc cpu objects 1\n"), key[:]...)
}

// load opens the objects if they are undamaged and for this machine, and otherwise builds the program.
func load(p *launch.Program, objects []byte) (*library, error) {
	files := Sources(p)
	size := len(objectsHeader(nil, nil))
	if len(objects) > size && bytes.Equal(objects[:size], objectsHeader(files, objects[size:])) {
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
